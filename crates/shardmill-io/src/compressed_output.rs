//! Atomic output that is formatted and compressed on all threads.

use std::path::Path;

use shardmill_core::{Error, Result, threads};

use crate::compression::Compression;
use crate::output::{OutputFile, PendingRenames};

/// A sequentially written file, compressed if its suffix names a compression format. `-` is
/// standard output.
#[derive(Debug)]
pub struct CompressedOutput {
    file: OutputFile,
    compression: Option<Compression>,
    is_empty: bool,
}

impl CompressedOutput {
    /// Starts a file that replaces `path` at [`commit`](Self::commit).
    ///
    /// # Errors
    /// As [`OutputFile::create`].
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self {
            file: OutputFile::create(path)?,
            compression: Compression::from_suffix(path),
            is_empty: true,
        })
    }

    /// Appends `bytes`.
    ///
    /// # Errors
    /// If the write fails.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_chunks([bytes], |bytes, buffer| {
            buffer.extend_from_slice(bytes);
            Ok(())
        })
    }

    /// Runs `format_chunk` on each item, on all threads, and appends the results in order. Each is
    /// compressed separately, so aim for about a megabyte.
    ///
    /// # Errors
    /// The first error of `format_chunk` or of a write.
    pub fn write_chunks<I: IntoIterator<IntoIter: Send>>(
        &mut self,
        chunks: I,
        format_chunk: impl Fn(I::Item, &mut Vec<u8>) -> Result<()> + Sync,
    ) -> Result<()> {
        let (compression, path) = (self.compression, self.file.path().to_owned());
        let scratch = <(Vec<u8>, Vec<u8>)>::default;
        let written =
            threads::for_each_ordered(chunks, self, scratch, |(bytes, member), chunk, permit| {
                bytes.clear();
                format_chunk(chunk, bytes)?;
                if let Some(compression) = compression {
                    compression.encode(bytes, member).map_err(|error| Error::io(&path, error))?;
                }
                permit.run(|output| {
                    output.is_empty = false;
                    output.file.append(if compression.is_some() { member } else { bytes })
                })
            });
        written.map(drop)
    }

    /// Makes the file visible at its target.
    ///
    /// # Errors
    /// As [`OutputFile::commit`].
    pub fn commit(self) -> Result<()> {
        self.prepare_commit()?.commit()
    }

    /// Does all of [`commit`](Self::commit) that is slow or needs space.
    ///
    /// # Errors
    /// As [`OutputFile::prepare_commit`].
    pub fn prepare_commit(mut self) -> Result<PendingRenames> {
        if self.is_empty {
            // An empty file is not a valid compressed file.
            self.write(b"")?;
        }
        self.file.prepare_commit()
    }
}
