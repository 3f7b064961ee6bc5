//! Resolves a text source together with other workers.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use shardmill_core::comm::{self, SingleProcess};
use shardmill_core::hint::HintValue;
use shardmill_core::{Communicator, DType, Error, Hint, Part, Result, job, threads};
use shardmill_io::SpillFile;
use shardmill_text::split::{get_file_range, split_by_bytes};

use super::scan::{ScanOptions, scan_source};
use super::unresolved::{ReadMode, UnresolvedSource};

/// How several workers open a data set together.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct DistributedOptions<'a> {
    /// The workers. Each scans one part, and all get the same schema.
    pub comm: &'a dyn Communicator,
    /// The part that this worker will read, if not the one of its rank. Only if all workers have
    /// one may their files differ.
    pub part: Option<Part>,
    /// A directory for decoded copies of this worker's compressed files and pipes, if it will read
    /// them more than once. The copies have no name, and are deleted with the source.
    pub cache_directory: Option<&'a Path>,
}

impl Default for DistributedOptions<'_> {
    fn default() -> Self {
        Self { comm: &SingleProcess, part: None, cache_directory: None }
    }
}

impl fmt::Debug for DistributedOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DistributedOptions")
            .field("rank", &self.comm.part())
            .field("part", &self.part)
            .field("cache_directory", &self.cache_directory)
            .finish()
    }
}

impl UnresolvedSource {
    /// Completes the schema, unless that needs a scan of a pipe.
    pub(crate) fn resolve_distributed(&mut self, options: &DistributedOptions) -> Result<()> {
        let DistributedOptions { comm, part, cache_directory } = *options;
        let has_same_files = self.compare_files(options)?;
        if !has_same_files {
            self.compare_syntax(comm)?;
        }
        if let Some(directory) = cache_directory {
            let scanned_part = if has_same_files { comm.part() } else { Part::FULL };
            let parts = [scanned_part, part.unwrap_or(scanned_part)];
            comm::agree_on_success(comm, self.cache_decoded_text(parts, directory))?;
        }
        self.infer_dtype();
        let needs_scan =
            self.find_scan_reason(ReadMode::Parts).is_some() && !self.source.has_pipe();
        let by_rank = comm::gather(comm, Ok((needs_scan, self.schema.clone())))?;
        let needs_float64 = by_rank.iter().any(|(_, schema)| schema.dtype == Some(DType::F64));
        if needs_float64 && self.source.settings.dtype.is_none() {
            self.schema.dtype = Some(DType::F64);
        }
        if by_rank.iter().any(|&(needs_scan, _)| needs_scan) {
            let options = ScanOptions { comm, has_same_files, checks_values: false };
            return scan_source(&mut self.source, &mut self.schema, options).map(drop);
        }
        let local = &self.schema;
        if by_rank.iter().any(|(_, remote)| {
            remote.feature_count != local.feature_count || remote.categories != local.categories
        }) {
            return Err(Error::usage(
                "the workers' data sets differ in their number of features or their categories; open them together, with the same options",
            ));
        }
        Ok(())
    }

    /// Returns whether all workers have the same files, which may be at different paths.
    fn compare_files(&self, options: &DistributedOptions) -> Result<bool> {
        if options.comm.part().count() == 1 {
            return Ok(true);
        }
        let files = &self.source.files;
        let mut checksum = flate2::Crc::new();
        for file in files.iter() {
            checksum.update(&file.stored_size().to_le_bytes());
            checksum.update(&file.prefix_checksum().to_le_bytes());
        }
        let fingerprint = (files.len(), self.source.sum_file_sizes(), checksum.sum());
        let fingerprint = (!self.source.has_pipe()).then_some(fingerprint);
        let by_rank = comm::gather(options.comm, Ok((fingerprint, options.part.is_some())))?;
        let differing_rank = by_rank
            .iter()
            .position(|&(fingerprint, _)| fingerprint.is_none() || fingerprint != by_rank[0].0);
        match differing_rank {
            Some(rank) if by_rank.iter().any(|&(_, has_part)| !has_part) => {
                let message = format!(
                    "rank {rank} sees different files from the other ranks, so taking one part each would lose rows"
                );
                let hint = Hint::set("part", [0, 1].map(HintValue::Integer).to_vec()).explain(
                    "for each rank to read all of its own files, or give all ranks the same files",
                );
                Err(Error::usage(message).with_hint(hint))
            }
            rank => Ok(rank.is_none()),
        }
    }

    /// Checks that the workers' rows have the same columns. A worker without rows adopts the others'.
    fn compare_syntax(&mut self, comm: &dyn Communicator) -> Result<()> {
        let by_rank = comm::gather(comm, Ok(self.source.syntax.clone()))?;
        let Some(expected) = by_rank.iter().find(|syntax| syntax.is_observed) else {
            return Ok(());
        };
        let differing_rank = by_rank
            .iter()
            .position(|syntax| syntax.is_observed && !syntax.is_compatible_with(expected));
        if let Some(rank) = differing_rank {
            return Err(Error::data(format!(
                "the rows of rank {rank} have other columns or fields than those of the ranks before it"
            )));
        }
        if !self.source.syntax.is_observed {
            self.source.syntax = expected.clone();
            self.schema.feature_count = self.source.settings.num_features;
            self.schema.categories = None;
        }
        Ok(())
    }

    /// Decodes the compressed files and pipes of `parts` into spill files in `directory`.
    fn cache_decoded_text(&mut self, parts: [Part; 2], directory: &Path) -> Result<()> {
        let mut is_selected = vec![false; self.source.files.len()];
        for part in parts {
            is_selected[get_file_range(&split_by_bytes(&self.source.files, part)?)].fill(true);
        }
        let files = Arc::make_mut(&mut self.source.files).iter_mut().zip(is_selected);
        let selected = files.filter_map(|(file, is_selected)| {
            (is_selected && file.splittable_range().is_none()).then_some(file)
        });
        job::begin_stage("decoding", None);
        let decode =
            |spill: &mut Option<Arc<SpillFile>>, file: &mut shardmill_text::TextFile| match spill {
                Some(spill) => file.decode_into(spill),
                None => file.decode_into(spill.insert(Arc::new(SpillFile::create_in(directory)?))),
            };
        threads::for_each_with(Vec::from_iter(selected), || None, decode).map(drop)
    }
}
