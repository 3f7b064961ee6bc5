//! Reads the box, time, units and cosmology from the attributes in which each code stores them.

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Hint, Result};

use super::convention::Convention;
use crate::hdf5::{self, File};
use crate::space::{Bounds, Point, Space, map_axes};

const MEGAPARSEC_CM: f64 = 3.085678e24;

/// The file's units in CGS, before any factors of *a* and *h*.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Units {
    /// The length unit in cm.
    pub length: Option<f64>,
    /// The mass unit in g.
    pub mass: Option<f64>,
    /// The velocity unit in cm/s.
    pub velocity: Option<f64>,
    /// Whether lengths and masses must also be divided by *h*, as in Mpc/h.
    pub include_h: bool,
}

/// Density parameters at redshift 0, and the Hubble constant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cosmology {
    /// All matter.
    pub omega_matter: Option<f64>,
    /// Baryons.
    pub omega_baryon: Option<f64>,
    /// Dark energy.
    pub omega_lambda: Option<f64>,
    /// The Hubble constant in 100 km/s/Mpc.
    pub h: Option<f64>,
}

/// A snapshot's global attributes. Values that the file does not state are `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Header {
    /// `BoxSize` along each axis, as stated.
    pub box_size: Point,
    /// The periodic box: `BoxSize`, unless the simulation's settings or the caller override it.
    pub space: Space,
    /// True if neither the file nor the caller states whether space wraps. `space` then assumes
    /// that it does, and a position that contradicts this is an error.
    pub is_period_assumed: bool,
    /// `Time`: the scale factor in cosmological runs of the Gadget family, else a time.
    pub time: Option<f64>,
    /// Whether the run is in comoving coordinates.
    pub cosmological: Option<bool>,
    /// *a*; 1 in a run that is not cosmological.
    pub scale_factor: Option<f64>,
    /// *z*.
    pub redshift: Option<f64>,
    /// The units.
    pub units: Units,
    /// The cosmology.
    pub cosmology: Cosmology,
    /// The particle mass of each type, or 0 if the type has per-particle masses.
    pub mass_table: Vec<f64>,
    /// `NumPart_Total`, by type. If the datasets' shapes disagree, the shapes are used.
    pub declared_counts: Vec<u64>,
    /// The fraction of each type's particles that a subsampled SWIFT snapshot holds, or NaN if it
    /// does not state one. Empty for any other snapshot.
    pub sample_fractions: Vec<f64>,
}

impl Header {
    pub(super) fn read(file: &File, convention: Convention, period: Option<Space>) -> Result<Self> {
        let groups = ["Header", "Cosmology", "Parameters", "Units"];
        let groups: Vec<_> = groups.iter().filter_map(|name| file.group(name).ok()).collect();
        let read_number =
            |names: &[&str]| groups.iter().find_map(|group| hdf5::read_number(group, names));
        let read_list = |name| groups.first().and_then(|header| hdf5::read_numbers(header, name));

        let sides = match read_list("BoxSize").as_deref() {
            Some(&[side]) => [side; 3],
            Some(&[x, y, z]) => [x, y, z],
            None => period.map(|space| space.sides()).ok_or_else(|| {
                Error::data("the header has no BoxSize").with_hint(
                    Hint::new("period")
                        .explain("equal to the side of the box, or 0 if it is not periodic"),
                )
            })?,
            Some(other) => {
                return Err(Error::data(format!(
                    "expected 1 or 3 values in BoxSize, found {other:?}"
                )));
            }
        };
        let is_periodic = read_periodic_flag(file);
        let periods =
            period.map_or_else(|| read_periods(file, sides, is_periodic), |space| space.sides());
        let space = Space::periodic(sides).and(Space::periodic(periods)).map_err(|_| {
            Error::data(format!("invalid periodic box: BoxSize={sides:?}, period={periods:?}; each value must be finite and >= 0"))
        })?;

        let time = read_number(&["Time"]);
        let redshift = read_number(&["Redshift"]);
        let omega_baryon = read_number(&["OmegaBaryon", "Omega_b", "Omega_Baryon"]);
        let omega_sum =
            read_number(&["Omega_cdm"]).zip(omega_baryon).map(|(cold, baryon)| cold + baryon);
        let omega_matter = read_number(&["Omega0", "Omega_m", "Omega_Matter"]).or(omega_sum);
        let is_time_scale_factor =
            time.zip(redshift).map(|(a, z)| (a * (1.0 + z) - 1.0).abs() < 1e-3);
        let cosmological = match read_number(&["Cosmological run", "ComovingIntegrationOn"]) {
            Some(flag) => Some(flag != 0.0),
            None if convention.is_swift() => None,
            // Without comoving integration, Gadget writes a true time and a redshift of 0.
            None if redshift == Some(0.0) && omega_matter == Some(0.0) => Some(false),
            None if is_time_scale_factor == Some(true) => Some(true),
            None if redshift == Some(0.0) && read_number(&["ExpansionFactor"]).is_none() => {
                is_time_scale_factor
            }
            None => None,
        };
        let from_redshift = redshift.map(|z| 1.0 / (1.0 + z));
        let scale_factor = match cosmological {
            Some(false) => Some(1.0),
            _ if convention.is_swift() => read_number(&["Scale-factor"]).or(from_redshift),
            Some(true) => time.or(from_redshift),
            None => read_number(&["ExpansionFactor"]).or(from_redshift),
        };

        let hubble_param = read_number(&["HubbleParam", "h"]);
        // GIZMO's units are already divided by h.
        let find_gizmo_unit =
            |name| Some(read_number(&[name])? * hubble_param.filter(|&h| h > 0.0).unwrap_or(1.0));
        let length = read_number(&["UnitLength_in_cm", "Unit length in cgs (U_L)"])
            .or_else(|| find_gizmo_unit("UnitLength_In_CGS"));
        let mass = read_number(&["UnitMass_in_g", "Unit mass in cgs (U_M)"])
            .or_else(|| find_gizmo_unit("UnitMass_In_CGS"));
        let derived_velocity =
            length.zip(read_number(&["Unit time in cgs (U_t)"])).map(|(cm, s)| cm / s);
        let velocity =
            read_number(&["UnitVelocity_in_cm_per_s", "UnitVelocity_In_CGS"]).or(derived_velocity);
        // With HubbleParam=1, Gadget-4 takes H0 from Hubble, in the file's units, which then have no h.
        let explicit_h = read_number(&["Hubble"])
            .filter(|_| cosmological == Some(true) && hubble_param == Some(1.0))
            .map(|hubble| {
                hubble
                    * (velocity.unwrap_or(1e5) / 1e5)
                    * (MEGAPARSEC_CM / length.unwrap_or(MEGAPARSEC_CM))
                    / 100.0
            })
            .filter(|h| (h - 1.0).abs() > 1e-3);
        let output_type = groups.first().and_then(|header| hdf5::read_string(header, "OutputType"));
        let sample_fractions = match output_type.as_deref().map(str::trim) {
            Some("SubSampled") => read_list("SubSampleFractions").unwrap_or(vec![f64::NAN]),
            _ => Vec::new(),
        };
        let high_words = read_list("NumPart_Total_HighWord").unwrap_or_default();
        let totals = read_list("NumPart_Total").unwrap_or_default().into_iter().enumerate();
        Ok(Self {
            box_size: sides,
            space,
            is_period_assumed: period.is_none() && is_periodic.is_none(),
            time,
            cosmological,
            scale_factor,
            redshift,
            units: Units {
                length,
                mass,
                velocity,
                include_h: !convention.is_swift() && explicit_h.is_none(),
            },
            cosmology: Cosmology {
                omega_matter,
                omega_baryon,
                omega_lambda: read_number(&["OmegaLambda", "Omega_lambda", "Omega_Lambda"]),
                h: explicit_h.or(hubble_param),
            },
            mass_table: read_list("MassTable").unwrap_or_default(),
            declared_counts: totals
                .map(|(ptype, low)| combine_count_words(low, high_words.get(ptype)))
                .collect(),
            sample_fractions,
        })
    }

    /// The mass of every particle of `ptype`, if `MassTable` states one.
    pub(crate) fn get_table_mass(&self, ptype: u8) -> Option<f64> {
        self.mass_table.get(usize::from(ptype)).copied().filter(|&mass| mass > 0.0)
    }

    /// How many of the simulation's particles one stored particle of `ptype` represents.
    pub(crate) fn get_sample_weight(&self, ptype: u8) -> Result<f64> {
        match self.sample_fractions.get(usize::from(ptype)) {
            None if self.sample_fractions.is_empty() => Ok(1.0),
            Some(&fraction) if fraction > 0.0 && fraction <= 1.0 => Ok(fraction.recip()),
            _ => Err(Error::data(format!(
                "OutputType is SubSampled, but SubSampleFractions has no fraction in (0, 1] for type \
                 {ptype}, so group masses cannot be rescaled; use a full snapshot"
            ))),
        }
    }

    /// Fails if positions within `bounds` contradict an assumed period.
    pub(crate) fn ensure_period_plausible(&self, bounds: &Bounds) -> Result<()> {
        // Tools may recenter a cosmological box without wrapping it. Other runs are often isolated.
        let tolerance = if self.cosmological == Some(false) { 0.01 } else { 1.0 };
        for (axis, side) in self.space.sides().into_iter().enumerate() {
            let low = bounds.low[axis];
            let high = bounds.high[axis];
            if self.is_period_assumed && side > 0.0 && (-low).max(high - side) > tolerance * side {
                let coordinate = if -low > high - side { low } else { high };
                return Err(Error::usage(format!(
                    "a coordinate of {coordinate} lies outside BoxSize={side}, and the snapshot does \
                     not state whether it is periodic"
                ))
                .with_hint(Hint::set("period", 0).explain("for an isolated system"))
                .with_hint(Hint::new("period").explain(format!("equal to {side} to wrap positions"))));
            }
        }
        Ok(())
    }
}

/// A numeric setting, which SWIFT stores as a string.
pub(super) fn read_setting(file: &File, group: &str, name: &str) -> Option<f64> {
    let group = file.group(group).ok()?;
    hdf5::read_number(&group, &[name])
        .or_else(|| hdf5::read_string(&group, name)?.trim().parse().ok())
}

fn read_build_options(file: &File) -> Vec<String> {
    file.group("Config").and_then(|config| config.attr_names()).unwrap_or_default()
}

/// Whether the run was periodic, if the file states it.
fn read_periodic_flag(file: &File) -> Option<bool> {
    let settings = [
        ("Parameters", "InitialConditions:periodic"),
        ("Parameters", "PeriodicBoundariesOn"),
        ("RuntimePars", "PeriodicBoundariesOn"),
    ];
    if let Some(flag) = settings.iter().find_map(|(group, name)| read_setting(file, group, name)) {
        return Some(flag != 0.0);
    }
    let options = read_build_options(file);
    if options.iter().any(|option| option == "PERIODIC") {
        return Some(true);
    }
    (!options.is_empty() && Convention::detect(file, &[]) == Convention::Gadget4).then_some(false)
}

/// The length at which each axis wraps, or 0. Runs that are not periodic state a `BoxSize` too, and
/// AREPO and Gadget-4 state one side even where they were built with a stretched box.
fn read_periods(file: &File, sides: Point, is_periodic: Option<bool>) -> Point {
    let read_option = |group: &str, name: &str| read_setting(file, group, name);
    let options = read_build_options(file);
    let has_option = |option: &str| options.iter().any(|name| name == option);
    let is_open = is_periodic == Some(false);
    map_axes(|axis| {
        let name = ["X", "Y", "Z"][axis];
        if is_open || has_option(&format!("REFLECTIVE_{name}")) {
            return 0.0;
        }
        let scale_from_bits =
            read_option("Config", &format!("LONG_{name}_BITS")).map(|bits| (-bits).exp2());
        let scale = read_option("Config", &format!("LONG_{name}")).or(scale_from_bits);
        sides[axis] * scale.filter(|_| sides == [sides[0]; 3]).unwrap_or(1.0)
    })
}

fn combine_count_words(low: f64, high: Option<&f64>) -> u64 {
    // Some writers store the low word as a signed number.
    let low = if low < 0.0 { u64::from(low as i32 as u32) } else { low as u64 };
    if low >> 32 == 0 { low | (*high.unwrap_or(&0.0) as u64) << 32 } else { low }
}
