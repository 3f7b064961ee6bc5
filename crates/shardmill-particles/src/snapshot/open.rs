//! Opens a snapshot: scans each file's header, checks that the files agree, and lists the fields.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use shardmill_core::comm::{self, SingleProcess};
use shardmill_core::{Communicator, Error, Result, collective, job};
use shardmill_io::FileMeta;

use super::convention::Convention;
use super::field::list_fields;
use super::header::Header;
use super::locate;
use super::metadata::{Snapshot, SnapshotMetadata, TypeMetadata};
use super::roles::infer_roles;
use crate::hdf5::{self, Hdf5ResultExt};
use crate::space::Space;

/// The options of [`Snapshot::open_with`].
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SnapshotOptions {
    /// Overrides the convention that is detected from the file.
    #[serde(deserialize_with = "deserialize_convention")]
    pub convention: Option<Convention>,
    /// Overrides the period of each axis that the file states or implies. 0 means no wrapping.
    pub period: Option<[f64; 3]>,
    /// Opens only the named file, even if its header declares it one of many.
    pub single_file: bool,
}

/// Options name a convention as text. Its derived form is the variant index in pickled snapshots.
fn deserialize_convention<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Convention>, D::Error> {
    let name = Option::<String>::deserialize(deserializer)?;
    name.map(|name| name.parse().map_err(serde::de::Error::custom)).transpose()
}

/// The row counts and header values of one file.
#[derive(Serialize, Deserialize)]
struct FileSummary {
    /// The row count of each non-empty type.
    row_counts: BTreeMap<u8, u64>,
    /// The types that have a dataset, even an empty one.
    written_types: Vec<u8>,
    /// `NumPart_ThisFile`.
    declared_row_counts: Vec<f64>,
    declared_file_count: f64,
    /// The header attributes that must be equal in all files, as text.
    shared_attributes: String,
}

impl Snapshot {
    /// Opens a snapshot. `path` is any of its files, its virtual file, its base name or its
    /// directory.
    ///
    /// # Errors
    ///
    /// Fails if `path` does not identify exactly one snapshot, or if a file is missing, corrupt,
    /// incomplete or from another snapshot.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &SnapshotOptions::default(), &SingleProcess)
    }

    /// Like [`open`](Self::open), with options. It is collective: each file's header is read by one
    /// rank of `comm`.
    ///
    /// # Errors
    ///
    /// Fails like [`open`](Self::open), if a period is negative or not finite, or if the ranks pass
    /// different options or snapshots.
    pub fn open_with(
        path: impl AsRef<Path>,
        options: &SnapshotOptions,
        comm: &dyn Communicator,
    ) -> Result<Self> {
        let period = comm::agree_on_success(comm, options.period.map(Space::periodic).transpose())?;
        let files = locate_on_all_ranks(path.as_ref(), options, comm)?;
        // The first file is opened many times below. That is cheap while libhdf5 has it open.
        let _first_file = (comm.part().index() == 0).then(|| hdf5::open_file(&files[0]));
        let local_files = &files[comm.part().indices(files.len())];
        job::begin_stage("opening", Some(local_files.len() as u64));
        let local_summaries: Result<Vec<_>> = local_files.iter().map(summarize_file).collect();
        let summaries = Vec::from_iter(comm::gather(comm, local_summaries)?.into_iter().flatten());
        let metadata = comm::broadcast_from_root(comm, || {
            let mut snapshot = Self(Arc::new(read_metadata(files, &summaries, options, period)?));
            let roles = infer_roles(&snapshot)?;
            Arc::make_mut(&mut snapshot.0).roles = roles;
            Ok(snapshot.0)
        })?;
        Ok(Self(metadata))
    }

    /// Whether `path` refers to HDF5 files, which only [`open`](Self::open) can read.
    ///
    /// # Errors
    ///
    /// Fails if a directory cannot be listed or a file cannot be read.
    pub fn is_hdf5(path: &Path) -> Result<bool> {
        locate::is_hdf5(path)
    }
}

/// Lists the snapshot's files. Fails on all ranks unless their paths resolve to the same files.
fn locate_on_all_ranks(
    path: &Path,
    options: &SnapshotOptions,
    comm: &dyn Communicator,
) -> Result<Vec<FileMeta>> {
    let locate_files = || match options.single_file {
        true => Ok(vec![locate::locate_single_file(path)?]),
        false => locate::locate_files(path),
    };
    if comm.part().count() > 1 {
        collective::ensure_same_request(comm, format!("{options:?}"))?;
        let paths = comm::gather(comm, Ok(format!("{:?}", locate::resolve_path(path))))?;
        // Different paths may name one snapshot. Only then does every rank list its files.
        if paths.iter().any(|path| *path != paths[0]) {
            let first_file =
                locate::resolve_path(comm::agree_on_success(comm, locate_files())?[0].absolute());
            collective::ensure_same_request(comm, format!("snapshot {first_file:?}"))?;
        }
    }
    comm::broadcast_from_root(comm, locate_files)
}

fn summarize_file(meta: &FileMeta) -> Result<FileSummary> {
    job::check_cancelled()?;
    job::report_progress(1);
    let path = meta.path();
    let file = hdf5::open_file(meta)?;
    let mut row_counts = BTreeMap::new();
    for name in file.member_names().or_data_error(path)? {
        let Some(Ok(ptype)) = name.strip_prefix("PartType").map(str::parse) else { continue };
        let group = file.group(&name).or_data_error(path)?;
        let preferred_name = ["Coordinates", "IntCoordinates", "ParticleIDs"]
            .into_iter()
            .find(|name| group.link_exists(name));
        let dataset = match preferred_name {
            Some(name) => Some(group.dataset(name).or_data_error(path)?),
            None => group.datasets().or_data_error(path)?.into_iter().next(),
        };
        if let Some(row_count) = dataset.and_then(|dataset| dataset.shape().first().copied()) {
            row_counts.insert(ptype, row_count as u64);
        }
    }
    let written_types = row_counts.keys().copied().collect();
    row_counts.retain(|_, count| *count > 0);
    let header = file.group("Header").or_data_error(path)?;
    let read_values = |name| hdf5::read_numbers(&header, name).unwrap_or_default();
    let shared_attributes = ["BoxSize", "Time", "NumFilesPerSnapshot"]
        .map(|name| format!("{name}={:?}", read_values(name)))
        .join(", ");
    Ok(FileSummary {
        row_counts,
        written_types,
        declared_row_counts: read_values("NumPart_ThisFile"),
        declared_file_count: hdf5::read_number(&header, &["NumFilesPerSnapshot"]).unwrap_or(1.0),
        shared_attributes,
    })
}

/// Returns everything except `roles`, which are inferred by reading from the snapshot.
fn read_metadata(
    files: Vec<FileMeta>,
    summaries: &[FileSummary],
    options: &SnapshotOptions,
    period: Option<Space>,
) -> Result<SnapshotMetadata> {
    let first_file = hdf5::open_file(&files[0])?;
    let mut types = read_types(&files, summaries)?;
    ensure_files_complete(&files, summaries)?;
    let fields = types.values().flat_map(|metadata| &metadata.fields);
    let field_names = Vec::from_iter(fields.map(|field| field.name.as_str()));
    let convention =
        options.convention.unwrap_or_else(|| Convention::detect(&first_file, &field_names));
    let header = Header::read(&first_file, convention, period)
        .map_err(|error| error.in_file(files[0].path()))?;
    if !header.units.include_h && !convention.is_swift() {
        // Gadget-4 writes the same h_scaling whether or not its units have h.
        for field in types.values_mut().flat_map(|metadata| &mut metadata.fields) {
            field.h_exponent = field.h_exponent.map(|_| 0.0);
        }
    }
    Ok(SnapshotMetadata {
        linked_files: collect_linked_files(&files, &types)?,
        files,
        convention,
        header,
        types,
        roles: BTreeMap::new(),
        is_partial: options.single_file && summaries[0].declared_file_count > 1.0,
    })
}

/// Reads each type's fields from the first file that has particles of that type.
fn read_types(files: &[FileMeta], summaries: &[FileSummary]) -> Result<BTreeMap<u8, TypeMetadata>> {
    let mut types = BTreeMap::new();
    let expected = &summaries[0].shared_attributes;
    for (meta, summary) in files.iter().zip(summaries) {
        if summary.shared_attributes != *expected {
            let message = format!(
                "the file belongs to another snapshot: expected {expected} as in file 0, found {}",
                summary.shared_attributes
            );
            return Err(Error::data(message).in_file(meta.path()));
        }
        for &ptype in summary.row_counts.keys() {
            if types.contains_key(&ptype) {
                continue;
            }
            let row_starts = compute_row_starts(summaries, ptype).ok_or_else(|| {
                Error::data(format!("PartType{ptype} has 2^56 rows or more")).in_file(meta.path())
            })?;
            let group = hdf5::open_file(meta)?.group(&format!("PartType{ptype}"));
            let fields =
                group.and_then(|group| list_fields(&group, "")).or_data_error(meta.path())?;
            types.insert(ptype, TypeMetadata { row_starts, fields });
        }
    }
    Ok(types)
}

/// Returns `None` if the total is 2^56 or more.
fn compute_row_starts(summaries: &[FileSummary], ptype: u8) -> Option<Vec<u64>> {
    let mut row_starts = vec![0];
    let mut total = 0_u64;
    for summary in summaries {
        let row_count = summary.row_counts.get(&ptype).copied().unwrap_or(0);
        total = total.checked_add(row_count).filter(|total| total >> 56 == 0)?;
        row_starts.push(total);
    }
    Some(row_starts)
}

/// Fails for a file whose writer stopped after the header, or before one of the particle types.
///
/// Tools that trim a snapshot also leave stale counts. So a file that has some particles is rejected
/// only if it omits a type whose declared count is exact in every file that has that type.
fn ensure_files_complete(files: &[FileMeta], summaries: &[FileSummary]) -> Result<()> {
    let type_count =
        summaries.iter().map(|summary| summary.declared_row_counts.len()).max().unwrap_or(0);
    for (type_index, ptype) in (0..type_count).zip(0..=u8::MAX) {
        let get_declared = |summary: &FileSummary| {
            summary.declared_row_counts.get(type_index).map_or(0, |&count| count as u64)
        };
        let mut matches = summaries
            .iter()
            .filter_map(|summary| Some(*summary.row_counts.get(&ptype)? == get_declared(summary)))
            .peekable();
        let is_header_reliable = matches.peek().is_some() && matches.all(|is_match| is_match);
        for (meta, summary) in files.iter().zip(summaries) {
            let declared_count = get_declared(summary);
            if declared_count > 0
                && !summary.written_types.contains(&ptype)
                && (is_header_reliable || summary.written_types.is_empty())
            {
                let message = format!(
                    "the file is incomplete: NumPart_ThisFile declares {declared_count} particles of \
                     type {ptype}, but there is no PartType{ptype} data"
                );
                return Err(Error::data(message).in_file(meta.path()));
            }
        }
    }
    Ok(())
}

/// Lists the other files that datasets refer to. A broken dataset is skipped here: it is an error
/// only when it is read.
fn collect_linked_files(
    files: &[FileMeta],
    types: &BTreeMap<u8, TypeMetadata>,
) -> Result<Vec<FileMeta>> {
    let mut linked_files = Vec::new();
    for (ptype, metadata) in types {
        let previous_count = linked_files.len();
        for (meta, [start, end]) in files.iter().zip(metadata.row_starts.array_windows()) {
            if start == end {
                continue;
            }
            job::check_cancelled()?;
            let file = hdf5::open_file(meta)?;
            for field in &metadata.fields {
                if let Ok(dataset) = file.dataset(&format!("PartType{ptype}/{}", field.name)) {
                    linked_files
                        .extend(hdf5::list_linked_files(&dataset, meta).unwrap_or_default());
                }
            }
            // A snapshot's files share one structure, so if the first has no links, skip the rest.
            if linked_files.len() == previous_count {
                break;
            }
        }
    }
    linked_files.sort_by(|a, b| a.absolute().cmp(b.absolute()));
    linked_files.dedup();
    Ok(linked_files)
}
