//! Detects which simulation code wrote a snapshot.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result};

use crate::hdf5::{self, File};

macro_rules! define_conventions {
    ($($variant:ident $name:literal $description:literal,)*) => {
        /// A family of snapshots with the same dataset names and units.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Convention {
            $(#[doc = $description] $variant),*
        }

        impl Convention {
            const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that [`FromStr`] accepts.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }
    };
}

define_conventions! {
    Illustris "illustris" "AREPO, as in Illustris and IllustrisTNG.",
    GadgetX "gadget-x" "Gadget-2, -3 and -X, and any file that matches no other convention.",
    Gadget4 "gadget-4" "Gadget-4.",
    Eagle "eagle" "EAGLE's Gadget-3.",
    Gizmo "gizmo" "GIZMO.",
    Simba "simba" "GIZMO with SIMBA's models.",
    Mufasa "mufasa" "GIZMO with MUFASA's models.",
    Swift "swift" "SWIFT with no subgrid model that has a convention of its own.",
    SwiftOld "swift-old" "SWIFT from before its names became plural.",
    SwiftEagle "swift-eagle" "SWIFT with the EAGLE model.",
    SwiftFlamingo "swift-flamingo" "SWIFT with the FLAMINGO model.",
}

impl fmt::Display for Convention {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Convention {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let normalize = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
        let requested = normalize(text).replace("arepo", "illustris");
        Self::ALL
            .iter()
            .copied()
            .find(|convention| normalize(convention.name()) == requested)
            .ok_or_else(|| {
                let names: Vec<_> = Self::ALL.iter().map(|convention| convention.name()).collect();
                Error::usage(format!(
                    "unknown convention {text:?}; expected one of {}",
                    names.join(", ")
                ))
            })
    }
}

impl Convention {
    /// Whether SWIFT wrote the file, whose units have no factors of *h*.
    pub fn is_swift(self) -> bool {
        matches!(self, Self::Swift | Self::SwiftOld | Self::SwiftEagle | Self::SwiftFlamingo)
    }

    /// Whether GIZMO wrote the file.
    pub(crate) fn is_gizmo(self) -> bool {
        matches!(self, Self::Gizmo | Self::Simba | Self::Mufasa)
    }

    /// `fields` has the dataset names of all particle types.
    pub(super) fn detect(file: &File, fields: &[&str]) -> Self {
        let has_any = |names: &[&str]| names.iter().any(|name| fields.contains(name));
        let has_attribute =
            |group, name| file.group(group).is_ok_and(|group| group.attr(name).is_ok());
        let read_string = |group, name| hdf5::read_string(&*file.group(group).ok()?, name);
        if read_string("Header", "Code").is_some_and(|code| code.trim() == "SWIFT") {
            let run_name = read_string("Header", "RunName").unwrap_or_default().to_uppercase();
            let has_singular_names =
                has_any(&["Density", "InternalEnergy", "SFR"]) && !has_any(&["Densities"]);
            // FLAMINGO's model is EAGLE's with neutrinos and outputs for cluster observations.
            let has_cluster_outputs = has_any(&["ComptonYParameters", "XrayLuminosities"]);
            return match () {
                () if has_singular_names => Self::SwiftOld,
                () if run_name.contains("FLAMINGO") || has_cluster_outputs => Self::SwiftFlamingo,
                () if has_any(&["MetalMassFractions", "BirthScaleFactors"]) => Self::SwiftEagle,
                () => Self::Swift,
            };
        }
        let has_eagle_scaling = (0..6).any(|ptype| {
            let positions = file.dataset(&format!("PartType{ptype}/Coordinates"));
            positions.is_ok_and(|positions| positions.attr("aexp-scale-exponent").is_ok())
        });
        let is_arepo = has_attribute("Config", "VORONOI")
            || has_attribute("Header", "Composition_vector_length");
        let is_gadget4 = has_attribute("Header", "Git_commit")
            && !has_attribute("Header", "NumPart_Total_HighWord");
        match () {
            () if is_arepo || fields.iter().any(|name| name.starts_with("GFM_")) => Self::Illustris,
            () if has_any(&["Dust_Masses"]) => Self::Simba,
            () if has_any(&["NWindLaunches"]) && has_any(&["BH_Mass", "BH_Mdot"]) => Self::Simba,
            () if has_any(&["NWindLaunches"]) => Self::Mufasa,
            () if has_attribute("Header", "GIZMO_version") => Self::Gizmo,
            () if has_any(&["ParticleIDGenerationNumber", "Metallicity_00"]) => Self::Gizmo,
            () if has_eagle_scaling || has_any(&["Velocity", "Mass"]) => Self::Eagle,
            () if is_gadget4 => Self::Gadget4,
            () => Self::GadgetX,
        }
    }
}
