//! What opening a snapshot determines: its files, header, particle types and fields.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_core::Result;
use shardmill_io::FileMeta;

use super::convention::Convention;
use super::field::{COMMON_FIELDS, Field, find_field};
use super::header::Header;
use super::locate;

/// An opened snapshot. It holds no file open, is cheap to clone, and can be serialized.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot(pub(super) Arc<SnapshotMetadata>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SnapshotMetadata {
    pub files: Vec<FileMeta>,
    /// The files that external links, virtual datasets and external storage refer to.
    pub linked_files: Vec<FileMeta>,
    pub convention: Convention,
    pub header: Header,
    pub types: BTreeMap<u8, TypeMetadata>,
    pub roles: BTreeMap<u8, Role>,
    /// Whether `files` is one file of a snapshot that has several.
    pub is_partial: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TypeMetadata {
    /// The first row of each file, followed by the total row count.
    pub row_starts: Vec<u64>,
    pub fields: Vec<Field>,
}

/// What the particles of a type represent. Codes and runs use the type numbers differently.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Role {
    DarkMatter,
    /// The low-resolution particles around a zoom region.
    HeavyDarkMatter,
    Baryons,
    Neutrinos,
    Tracers,
    Other,
}

/// Where the values of a field come from.
#[derive(Clone, Copy)]
pub(super) enum FieldSource {
    /// An index into [`TypeMetadata::fields`].
    Dataset(usize),
    /// The mass of every particle, from the header.
    MassTable(f64),
}

impl Snapshot {
    /// The snapshot's files, in order.
    pub fn files(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.0.files.iter().map(FileMeta::path)
    }

    /// The convention for dataset names and units.
    pub fn convention(&self) -> Convention {
        self.0.convention
    }

    /// The box, time, units and cosmology.
    pub fn header(&self) -> &Header {
        &self.0.header
    }

    /// The particle count of each non-empty type.
    pub fn counts(&self) -> BTreeMap<u8, u64> {
        self.0.types.keys().map(|&ptype| (ptype, self.count(ptype))).collect()
    }

    /// The particle count of `ptype`.
    pub fn count(&self, ptype: u8) -> u64 {
        let row_starts = self.0.types.get(&ptype).map(|metadata| &metadata.row_starts);
        row_starts.and_then(|starts| starts.last().copied()).unwrap_or(0)
    }

    /// The datasets of `ptype`.
    pub fn fields(&self, ptype: u8) -> &[Field] {
        self.0.types.get(&ptype).map_or(&[], |metadata| &metadata.fields)
    }

    /// Whether `ptype` has the field `name`, which is a common name or a dataset name.
    pub fn has_field(&self, ptype: u8, name: &str) -> bool {
        self.count(ptype) > 0 && self.find_field_source(ptype, name).is_some()
    }

    /// Returns those of [`COMMON_FIELDS`] that `ptype` has. If it has none, returns `position`, so
    /// that reading reports the missing field.
    pub fn list_default_fields(&self, ptype: u8) -> Vec<&'static str> {
        let fields =
            Vec::from_iter(COMMON_FIELDS.into_iter().filter(|name| self.has_field(ptype, name)));
        if fields.is_empty() { vec!["position"] } else { fields }
    }

    /// Checks that writing to `target` would not replace a file of this snapshot.
    ///
    /// # Errors
    ///
    /// Fails if `target` is one of the snapshot's files, under any name or link.
    pub fn ensure_not_snapshot_file(&self, target: &Path) -> Result<()> {
        locate::ensure_not_snapshot_file(
            target,
            &self.0.files,
            &self.0.linked_files,
            self.0.is_partial,
        )
    }

    /// Whether only one of the snapshot's files was opened.
    pub(crate) fn is_partial(&self) -> bool {
        self.0.is_partial
    }

    /// Returns a string that is equal on two ranks only if they opened the same snapshot with the
    /// same options.
    pub(crate) fn describe_identity(&self) -> String {
        let first_file = &self.0.files[0];
        format!(
            "snapshot {:?} ({} bytes, {}, time {:?}, period {:?}, counts {:?})",
            locate::resolve_path(first_file.absolute()),
            first_file.size(),
            self.convention(),
            self.header().time,
            self.header().space.sides(),
            self.counts()
        )
    }

    /// `MassTable` overrides the datasets for `mass`, but only replaces a missing `Masses`.
    pub(super) fn find_field_source(&self, ptype: u8, name: &str) -> Option<FieldSource> {
        let dataset = find_field(self.fields(ptype), name).map(FieldSource::Dataset);
        let mass_table = self.header().get_table_mass(ptype).map(FieldSource::MassTable);
        match name {
            "mass" => mass_table.or(dataset),
            "Masses" => dataset.or(mass_table),
            _ => dataset,
        }
    }
}
