//! Names for particle types. A snapshot resolves them to type numbers.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result};

/// Selects particle types by number or by physical meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TypeSelector {
    /// One type number.
    Number(u8),
    /// Every type except tracers.
    All,
    /// All dark matter, including a zoom run's low-resolution particles.
    Dark,
    /// Gas, stars, black holes and other baryonic types.
    Baryons,
    /// Type 0.
    Gas,
    /// Type 1.
    DarkMatter,
    /// Type 4, unless it is dark matter. Reads omit AREPO's wind particles.
    Stars,
    /// Type 5, unless it is dark matter.
    BlackHoles,
    /// Types without positions or masses, or with a `TracerID` dataset.
    Tracers,
    /// Type 6, and light particles of type 2 or 3.
    Neutrinos,
}

const SELECTOR_NAMES: [(TypeSelector, &str); 9] = [
    (TypeSelector::All, "all"),
    (TypeSelector::Dark, "dark"),
    (TypeSelector::Baryons, "baryons"),
    (TypeSelector::Gas, "gas"),
    (TypeSelector::DarkMatter, "dm"),
    (TypeSelector::Stars, "stars"),
    (TypeSelector::BlackHoles, "black_holes"),
    (TypeSelector::Tracers, "tracers"),
    (TypeSelector::Neutrinos, "neutrinos"),
];

/// Ignores case, separators and the plural `s`.
fn normalize_name(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', ' '], "").trim_end_matches('s').to_owned()
}

impl FromStr for TypeSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let normalized = normalize_name(text);
        let normalized = normalized.trim_start_matches("parttype");
        let mut named = SELECTOR_NAMES
            .into_iter()
            .chain([(Self::DarkMatter, "dark_matter"), (Self::BlackHoles, "bh")]);
        if let Some((selector, _)) = named.find(|(_, name)| normalize_name(name) == normalized) {
            return Ok(selector);
        }
        // Normalizing removed any minus sign.
        let number = normalized.parse().ok().filter(|_| !text.contains('-'));
        number.map(Self::Number).ok_or_else(|| {
            let names = SELECTOR_NAMES.map(|(_, name)| name).join(", ");
            Error::usage(format!(
                "unknown particle type {text:?}; expected a number or one of {names}"
            ))
        })
    }
}

impl fmt::Display for TypeSelector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Number(number) = self {
            return number.fmt(formatter);
        }
        let named = SELECTOR_NAMES.iter().find(|(selector, _)| selector == self);
        formatter.pad(named.expect("every selector except `Number` has a name").1)
    }
}

/// A union of selectors. Its text form is a comma-separated list such as `gas,4`, or `none`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TypeSet(Vec<TypeSelector>);

impl Deref for TypeSet {
    type Target = [TypeSelector];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl From<TypeSelector> for TypeSet {
    fn from(selector: TypeSelector) -> Self {
        Self(vec![selector])
    }
}

impl FromIterator<TypeSelector> for TypeSet {
    fn from_iter<I: IntoIterator<Item = TypeSelector>>(selectors: I) -> Self {
        Self(selectors.into_iter().collect())
    }
}

impl FromStr for TypeSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "none" { Ok(Self::default()) } else { text.split(',').map(str::parse).collect() }
    }
}

impl TryFrom<String> for TypeSet {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for TypeSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format_selectors(self))
    }
}

impl From<TypeSet> for String {
    fn from(types: TypeSet) -> Self {
        types.to_string()
    }
}

pub(super) fn format_selectors(selectors: &[TypeSelector]) -> String {
    if selectors.is_empty() {
        return "none".into();
    }
    Vec::from_iter(selectors.iter().map(TypeSelector::to_string)).join(",")
}

/// One particle type to read. A type number converts to all rows of that type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResolvedType {
    /// The type number.
    pub ptype: u8,
    /// Whether to omit AREPO's wind particles, which are gas but are stored among the stars.
    pub excludes_wind: bool,
}

impl From<u8> for ResolvedType {
    fn from(ptype: u8) -> Self {
        Self { ptype, excludes_wind: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn test_type_set_parses_aliases_and_formats_canonical_names() {
        for (text, expected) in [
            ("Gas, black holes", "gas,black_holes"),
            ("PartType4,bh,dark-matter", "4,black_holes,dm"),
            ("star,baryon", "stars,baryons"),
            ("none", "none"),
        ] {
            let types: TypeSet = text.parse().unwrap();
            assert_eq!(types.to_string(), expected);
            assert_eq!(expected.parse::<TypeSet>().unwrap(), types);
        }
    }

    #[test]
    fn test_invalid_selector_is_rejected() {
        for text in ["", "-1", "256", "quarks", "gas,"] {
            assert!(text.parse::<TypeSet>().is_err(), "{text:?}");
        }
    }
}
