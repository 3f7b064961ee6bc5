//! Dataset metadata, and the common field names that work in every convention.

use serde::{Deserialize, Serialize};
use shardmill_core::DType;

use crate::hdf5::{self, Group};

/// The fields that nearly every snapshot has.
pub const COMMON_FIELDS: [&str; 4] = ["position", "velocity", "mass", "id"];

/// Each common name and its possible dataset names, in order of preference.
const COMMON_NAMES: &[(&str, &[&str])] = &[
    ("position", &["Coordinates", "IntCoordinates"]),
    ("velocity", &["Velocities", "Velocity"]),
    ("mass", &["Masses", "Mass", "DynamicalMasses"]),
    ("id", &["ParticleIDs", "TracerID"]),
    ("potential", &["Potential", "Potentials"]),
    ("density", &["Density", "Densities"]),
    ("internal_energy", &["InternalEnergy", "InternalEnergies"]),
    ("temperature", &["Temperature", "Temperatures"]),
    ("smoothing_length", &["SmoothingLength", "SmoothingLengths"]),
    ("star_formation_rate", &["StarFormationRate", "StarFormationRates", "SFR"]),
    ("metallicity", &["GFM_Metallicity", "MetalMassFractions", "Metallicity", "Metallicity_00"]),
    ("birth_time", &["GFM_StellarFormationTime", "StellarFormationTime", "BirthScaleFactors"]),
];

/// One dataset of one particle type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// The dataset name.
    pub name: String,
    /// The element type of the arrays that are read from it.
    pub dtype: DType,
    /// The shape of one particle's value.
    pub shape: Vec<usize>,
    /// The power of *a* that makes a value physical, if the dataset states it.
    pub a_exponent: Option<f64>,
    /// The power of *h*, likewise.
    pub h_exponent: Option<f64>,
    /// The factor to CGS units, excluding the powers of *a* and *h*.
    pub to_cgs: Option<f64>,
}

/// Returns the index of the dataset called `name`, or else of the dataset for that common name.
pub(super) fn find_field(fields: &[Field], name: &str) -> Option<usize> {
    let find_dataset = |name: &str| fields.iter().position(|field| field.name == name);
    find_dataset(name).or_else(|| {
        let (_, aliases) = COMMON_NAMES.iter().find(|(common_name, _)| *common_name == name)?;
        aliases.iter().find_map(|alias| find_dataset(alias))
    })
}

/// Lists the numeric datasets of `group`, with `prefix` before each name.
pub(super) fn list_fields(group: &Group, prefix: &str) -> hdf5_metno::Result<Vec<Field>> {
    let mut fields = Vec::new();
    for name in group.member_names()? {
        match group.dataset(&name) {
            Ok(dataset) => {
                let (Some(dtype), [_, shape @ ..]) =
                    (hdf5::get_dtype(&dataset), &dataset.shape()[..])
                else {
                    continue;
                };
                let read_attribute = |names: [&str; 3]| hdf5::read_number(&dataset, &names);
                let swift_cgs_name =
                    "Conversion factor to CGS (not including cosmological corrections)";
                // SWIFT states the exponent of the comoving quantity even for a physical value.
                let is_physical = hdf5::read_number(&dataset, &["Value stored as physical"])
                    .is_some_and(|flag| flag != 0.0);
                let a_exponent =
                    read_attribute(["a_scaling", "aexp-scale-exponent", "a-scale exponent"]);
                let to_cgs = read_attribute(["to_cgs", "CGSConversionFactor", swift_cgs_name]);
                fields.push(Field {
                    name: format!("{prefix}{name}"),
                    dtype,
                    shape: shape.into(),
                    a_exponent: if is_physical { Some(0.0) } else { a_exponent },
                    h_exponent: read_attribute([
                        "h_scaling",
                        "h-scale-exponent",
                        "h-scale exponent",
                    ]),
                    // AREPO writes 0 for a dimensionless quantity.
                    to_cgs: to_cgs.map(|factor| if factor == 0.0 { 1.0 } else { factor }),
                });
            }
            // EAGLE stores element abundances in a subgroup.
            Err(error) if prefix.is_empty() => {
                let subgroup = group.group(&name).map_err(|_| error)?;
                fields.extend(list_fields(&subgroup, &format!("{name}/"))?);
            }
            Err(_) => {}
        }
    }
    Ok(fields)
}
