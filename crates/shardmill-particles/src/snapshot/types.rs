//! Resolves type selectors to the type numbers of a snapshot.

use shardmill_core::{Error, Result};

use super::metadata::{Role, Snapshot};
use super::selector::{ResolvedType, TypeSelector, format_selectors};

impl Snapshot {
    /// A description of the particles of `ptype`, such as `dark matter`.
    pub fn type_name(&self, ptype: u8) -> &'static str {
        match (self.0.roles.get(&ptype), ptype) {
            (Some(Role::Tracers), _) => "tracers",
            (Some(Role::DarkMatter), _) | (_, 1) => "dark matter",
            (Some(Role::HeavyDarkMatter), _) => "heavy dark matter",
            (Some(Role::Neutrinos), _) => "neutrinos",
            (_, 0) => "gas",
            (_, 3) if self.convention().is_swift() => "sinks",
            (_, 4) => "stars",
            (_, 5) => "black holes",
            _ => "other",
        }
    }

    /// Returns the non-empty types that match any of `selectors`, in ascending order.
    pub fn select_types(&self, selectors: &[TypeSelector]) -> Vec<u8> {
        let types = self.0.types.keys().copied();
        types
            .filter(|&ptype| selectors.iter().any(|&selector| self.matches_type(selector, ptype)))
            .collect()
    }

    /// Like [`select_types`](Self::select_types), but requires at least one type.
    ///
    /// # Errors
    ///
    /// Fails if no non-empty type matches.
    pub fn require_types(&self, selectors: &[TypeSelector]) -> Result<Vec<u8>> {
        let types = self.select_types(selectors);
        if types.is_empty() {
            let available =
                self.0.types.keys().map(|&ptype| format!("{ptype} ({})", self.type_name(ptype)));
            return Err(Error::usage(format!(
                "the snapshot has no particles of type {:?}; its types are {}",
                format_selectors(selectors),
                Vec::from_iter(available).join(", ")
            )));
        }
        Ok(types)
    }

    /// Returns the only type that matches `selectors`. [`TypeSelector::Stars`] excludes wind
    /// particles.
    ///
    /// # Errors
    ///
    /// Fails unless exactly one non-empty type matches.
    pub fn resolve_type(&self, selectors: &[TypeSelector]) -> Result<ResolvedType> {
        match self.require_types(selectors)?[..] {
            [ptype] => Ok(self.resolve_wind(ptype, selectors)),
            ref types => Err(Error::usage(format!(
                "{:?} matches types {types:?}; choose one",
                format_selectors(selectors)
            ))),
        }
    }

    /// Excludes wind particles from `ptype`, unless a selector other than `Stars` matches type 4 or
    /// gas.
    pub(crate) fn resolve_wind(&self, ptype: u8, selectors: &[TypeSelector]) -> ResolvedType {
        let selects_wind = selectors.iter().any(|&selector| {
            selector != TypeSelector::Stars
                && self.select_types(&[selector]).iter().any(|ptype| matches!(ptype, 0 | 4))
        });
        ResolvedType { ptype, excludes_wind: self.has_wind(ptype) && !selects_wind }
    }

    fn matches_type(&self, selector: TypeSelector, ptype: u8) -> bool {
        let has_role = |role| self.0.roles.get(&ptype) == Some(&role);
        let is_dark = has_role(Role::DarkMatter) || has_role(Role::HeavyDarkMatter);
        match selector {
            TypeSelector::Number(number) => ptype == number,
            TypeSelector::All => !has_role(Role::Tracers),
            TypeSelector::Dark => is_dark,
            TypeSelector::Baryons => has_role(Role::Baryons),
            TypeSelector::Gas => ptype == 0,
            TypeSelector::DarkMatter => ptype == 1,
            TypeSelector::Stars => ptype == 4 && !is_dark,
            TypeSelector::BlackHoles => ptype == 5 && !is_dark,
            TypeSelector::Tracers => has_role(Role::Tracers),
            TypeSelector::Neutrinos => {
                has_role(Role::Neutrinos) || (ptype == 6 && has_role(Role::Other))
            }
        }
    }
}
