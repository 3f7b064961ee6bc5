//! The options of a group search.

use serde::{Deserialize, Serialize};

use crate::domains::ExchangeOptions;
use crate::snapshot::{TypeSelector, TypeSet};

/// The options of [`find_groups`](super::find_groups).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct GroupOptions {
    /// The linking length, in mean particle separations. The default is 0.2.
    pub b: f64,
    /// The linking length in the file's units. It overrides `b`.
    pub linking_length: Option<f64>,
    /// The minimum member count of a group, over all types. The default is 20.
    pub min_size: u64,
    /// The *linking* types, whose particles link to each other. The default is dark matter.
    pub types: TypeSet,
    /// The *attached* types, whose particles join the group of the nearest linking particle. The
    /// default is baryons.
    pub attach: TypeSet,
    /// The maximum distance to that linking particle, in the file's units. The default is the rule
    /// of the code that wrote the snapshot.
    pub attach_length: Option<f64>,
    /// Whether to keep the member ids. The default is true.
    pub members: bool,
    /// The memory budget of one process in bytes, met by processing several domains in sequence.
    /// The default is the process's fraction of the machine's memory.
    pub memory_limit: Option<usize>,
    /// How ranks distribute the reading.
    pub exchange: ExchangeOptions,
}

impl Default for GroupOptions {
    fn default() -> Self {
        Self {
            b: 0.2,
            linking_length: None,
            min_size: 20,
            types: TypeSelector::Dark.into(),
            attach: TypeSelector::Baryons.into(),
            attach_length: None,
            members: true,
            memory_limit: None,
            exchange: ExchangeOptions::default(),
        }
    }
}
