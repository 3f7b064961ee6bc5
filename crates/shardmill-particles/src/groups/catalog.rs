//! The result of a group search.

use shardmill_core::{Array, Communicator, Element, Error, Hint, Result, collective};

use super::members::MemberStore;
use super::plan::GroupPlan;
use super::summary::Group;
use crate::snapshot::Snapshot;

/// A catalog of groups, ordered by descending size and then by minimum member id.
#[derive(Debug)]
pub struct Groups {
    pub(super) snapshot: Snapshot,
    pub(super) plan: GroupPlan,
    /// `None` if the caller passed a linking length.
    pub(super) b: Option<f64>,
    pub(super) table: Vec<Group>,
    pub(super) members: Option<MemberStore>,
}

/// A catalog as arrays with one row per group. Sizes are `int64`, and the rest `float64`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GroupColumns {
    /// The member counts.
    pub sizes: Array,
    /// The total masses.
    pub masses: Array,
    /// The centers of mass, with 3 columns.
    pub centers: Array,
    /// The mass-weighted mean velocities, with 3 columns.
    pub velocities: Array,
    /// The member counts, with one column per type number.
    pub sizes_by_type: Array,
    /// The masses, with one column per type number.
    pub masses_by_type: Array,
}

impl Groups {
    /// The snapshot that was searched.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// One row per group.
    pub fn table(&self) -> &[Group] {
        &self.table
    }

    /// The linking types, followed by the attached types.
    pub fn types(&self) -> &[u8] {
        &self.plan.types
    }

    /// The linking length, in the file's units.
    pub fn linking_length(&self) -> f64 {
        self.plan.linking_length
    }

    /// Converts the table to arrays. The arrays by type have a column for each type that the
    /// snapshot has or its header declares.
    pub fn to_columns(&self) -> GroupColumns {
        self.to_padded_columns(self.snapshot.header().declared_counts.len().min(256))
    }

    /// Like [`to_columns`](Self::to_columns), with `min_type_count` in place of the number of types
    /// that the header declares.
    pub fn to_padded_columns(&self, min_type_count: usize) -> GroupColumns {
        let max_type = self.snapshot.counts().into_keys().max().unwrap_or(0);
        let type_count = min_type_count.max(usize::from(max_type) + 1);
        let mut sizes_by_type = vec![0_i64; self.table.len() * type_count];
        let mut masses_by_type = vec![0.0; self.table.len() * type_count];
        for (row, group) in self.table.iter().enumerate() {
            for (&ptype, totals) in self.types().iter().zip(&group.by_type) {
                let index = row * type_count + usize::from(ptype);
                sizes_by_type[index] = totals.size as i64;
                masses_by_type[index] = totals.mass;
            }
        }
        GroupColumns {
            sizes: Vec::from_iter(self.table.iter().map(|group| group.size as i64)).into(),
            masses: Vec::from_iter(self.table.iter().map(|group| group.mass)).into(),
            centers: self.collect_vectors(|group| group.center),
            velocities: self.collect_vectors(|group| group.velocity),
            sizes_by_type: self.reshape_rows(sizes_by_type, type_count),
            masses_by_type: self.reshape_rows(masses_by_type, type_count),
        }
    }

    pub(super) fn collect_vectors(&self, get_vector: impl Fn(&Group) -> [f64; 3]) -> Array {
        self.reshape_rows(self.table.iter().flat_map(get_vector).collect(), 3)
    }

    fn reshape_rows<T: Element>(&self, values: Vec<T>, column_count: usize) -> Array {
        Array::new(values, &[self.table.len(), column_count])
            .expect("there are `column_count` values per group")
    }

    /// Returns the member ids of a group: in the order of [`types`](Self::types), and ascending
    /// within each type. If the snapshot has no ids, they are row numbers. It is collective.
    ///
    /// # Errors
    ///
    /// Fails if `group_index` is out of range or differs between ranks, the member ids were not
    /// kept, or the spill file cannot be read.
    pub fn read_member_ids(&self, group_index: usize, comm: &dyn Communicator) -> Result<Vec<u64>> {
        collective::ensure_same_request(comm, format!("the members of group {group_index}"))?;
        if group_index >= self.table.len() {
            return Err(Error::usage(format!(
                "group index {group_index} is out of range for {} groups",
                self.table.len()
            )));
        }
        let members = self.members.as_ref().ok_or_else(|| {
            Error::usage("the member ids were not kept")
                .with_hint(Hint::set("members", true).explain("when finding the groups"))
        })?;
        members.read_group(group_index as u64, comm)
    }
}
