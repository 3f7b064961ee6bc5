//! Writes a stream of walks to a file, in constant memory.

use std::path::Path;

use shardmill_core::{DType, Error, Part, Result, job, memory};
use shardmill_io::{CompressedOutput, get_format_suffix, npy};

use super::options::WalkOptions;
use super::stream::WalkStream;
use super::tokenizer::WalkTokenizer;
use super::walker::Walker;
use crate::original_ids::OriginalIds;

const IDS_PER_CHUNK: usize = 1 << 16;

impl WalkStream {
    /// Writes `part` of the walks: as a matrix if `path` ends in `.npy`, and otherwise as text.
    ///
    /// # Errors
    /// As [`write_npy`](Self::write_npy) or [`write_text`](Self::write_text) does.
    pub fn save(&self, path: impl AsRef<Path>, part: Part) -> Result<()> {
        match &*get_format_suffix(path.as_ref()) {
            "npy" => self.write_npy(path, part),
            _ => self.write_text(path, part),
        }
    }

    /// Writes `part` of the walks as a `.npy` matrix, padded with -1. Integer original ids replace
    /// the node ids.
    ///
    /// # Errors
    /// If `path` cannot be written, or if the original ids are invalid or include -1.
    pub fn write_npy(&self, path: impl AsRef<Path>, part: Part) -> Result<()> {
        let column_count = self.walker()?.length() + 1;
        let tokenizer = WalkTokenizer::new(self)?;
        let mut has_integer_ids = false;
        for original_ids in tokenizer.original_ids() {
            let OriginalIds::Integers(ids) = original_ids else { continue };
            if ids.iter().any(|id| id == -1) {
                return Err(Error::usage(
                    "a node has the original id -1, which is the padding value in a .npy file; \
                     write the walks as text",
                ));
            }
            has_integer_ids = true;
        }
        let dtype = if has_integer_ids { DType::I64 } else { self.graph().id_type() };
        let header = npy::format_header(dtype, &[part.indices(self.len()).len(), column_count])?;
        self.write_walks(path.as_ref(), &header, part, |walk, bytes| {
            if has_integer_ids {
                tokenizer.restore_integer_ids(walk);
            }
            match dtype {
                DType::I64 => bytes.extend_from_slice(bytemuck::cast_slice(walk)),
                _ => bytes.extend(walk.iter().flat_map(|&node| (node as i32).to_le_bytes())),
            }
        })
    }

    /// Writes `part` of the walks as text, in the format of [`WalkTokenizer::write_line`].
    ///
    /// # Errors
    /// If `path` cannot be written, or if the original ids are invalid.
    pub fn write_text(&self, path: impl AsRef<Path>, part: Part) -> Result<()> {
        let tokenizer = WalkTokenizer::new(self)?;
        self.write_walks(path.as_ref(), &[], part, |walk, text| tokenizer.write_line(walk, text))
    }

    fn write_walks(
        &self,
        path: &Path,
        header: &[u8],
        part: Part,
        encode_walk: impl Fn(&mut [i64], &mut Vec<u8>) + Sync,
    ) -> Result<()> {
        let options = WalkOptions { return_eids: false, ..self.options().clone() };
        let walker = Walker::new(self.graph(), &options)?;
        let part_range = part.indices(self.len());
        let column_count = walker.length() + 1;
        let walks_per_chunk = (IDS_PER_CHUNK / column_count).max(1);
        let mut output = CompressedOutput::create(path)?;
        output.write(header)?;
        job::begin_stage("walking", Some(part_range.len() as u64));
        output.write_chunks(part_range.clone().step_by(walks_per_chunk), |first_walk, bytes| {
            let walk_count = walks_per_chunk.min(part_range.end - first_walk);
            let mut traces = memory::allocate_zeroed(walk_count * column_count)?;
            walker.fill_traces(first_walk, &|index| self.get_start(index), &mut traces, &mut [])?;
            traces.chunks_mut(column_count).for_each(|walk| encode_walk(walk, bytes));
            job::report_progress(walk_count as u64);
            Ok(())
        })?;
        output.commit()
    }
}
