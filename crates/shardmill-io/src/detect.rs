//! Detects a file's type from its magic number. Delimited and LibSVM text have none.

use std::io::{BufReader, Read};
use std::path::Path;

use shardmill_core::Result;

use crate::compression::Compression;
use crate::input::{FileMeta, FileReader, InputFile};
use crate::location::Location;
use crate::npy;
use crate::store::EntryKind;

/// The first bytes of a file of DGL's `save_graphs`, as a little-endian integer.
pub const DGL_GRAPHS_MAGIC: u64 = 0xDD2E_4FF0_46B4_A13F;
/// The first bytes of a file of DGL's `save_tensors`, as a little-endian integer.
pub const DGL_TENSORS_MAGIC: u64 = 0xDD5A_9FBE_3FA2_443F;
/// The first bytes of a Hadoop sequence file.
pub const SEQUENCE_FILE_MAGIC: &[u8] = b"SEQ\x06";
/// The optional first bytes of UTF-8 text.
pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

const HDF5_MAGIC: &[u8; 8] = b"\x89HDF\r\n\x1a\n";
const PREFIX_BYTES: usize = 4096;

/// A type of file that its first bytes identify.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileType {
    /// Graphs in DGL's format.
    DglGraphs,
    /// Tensors in DGL's format.
    DglTensors,
    /// HDF5 without a user block. See [`has_hdf5_signature`].
    Hdf5,
    /// Matrix Market text.
    MatrixMarket,
    /// A NumPy array.
    Npy,
    /// Apache Parquet.
    Parquet,
    /// The output of `pickle.dump` or `torch.save`.
    Pickle,
    /// A Hadoop sequence file, in which SystemDS stores binary blocks.
    SequenceFile,
    /// Any other zip archive, such as `.npz`.
    Zip,
}

impl FileType {
    /// The type of a file that starts with `prefix`.
    pub fn from_prefix(prefix: &[u8]) -> Option<Self> {
        const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
        let magic_numbers = [
            (&DGL_GRAPHS_MAGIC.to_le_bytes()[..], Self::DglGraphs),
            (&DGL_TENSORS_MAGIC.to_le_bytes(), Self::DglTensors),
            (HDF5_MAGIC, Self::Hdf5),
            (npy::MAGIC, Self::Npy),
            (b"PAR1", Self::Parquet),
            (SEQUENCE_FILE_MAGIC, Self::SequenceFile),
            (ZIP_MAGIC, Self::Zip),
        ];
        let is_torch_archive = prefix.starts_with(ZIP_MAGIC)
            && prefix[..prefix.len().min(256)].array_windows().any(|name| name == b"/data.pkl");
        if is_torch_archive || matches!(prefix, [0x80, 2..=5, ..]) {
            return Some(Self::Pickle);
        }
        let matched = magic_numbers.into_iter().find(|(magic, _)| prefix.starts_with(magic));
        let banner_type = has_matrix_market_banner(prefix).then_some(Self::MatrixMarket);
        matched.map(|(_, file_type)| file_type).or(banner_type)
    }

    /// The type of an open file. Only Matrix Market text is detected through compression.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn detect(file: &InputFile) -> Result<Option<Self>> {
        let prefix = file.read_prefix(PREFIX_BYTES)?;
        let Some(compression) = Compression::detect(&prefix) else {
            return Ok(Self::from_prefix(&prefix));
        };
        let mut decoded = Vec::new();
        let input = BufReader::new(FileReader::new(file.meta().open()?));
        // The file's reader reports corrupt data, with a line number.
        let decoder = compression.create_decoder(input);
        decoder
            .and_then(|decoder| decoder.take(PREFIX_BYTES as u64).read_to_end(&mut decoded))
            .ok();
        Ok(has_matrix_market_banner(&decoded).then_some(Self::MatrixMarket))
    }

    /// Like [`detect`](Self::detect). `None` if `path` is not a regular file.
    ///
    /// # Errors
    /// If the file exists and cannot be read.
    pub fn detect_at(path: impl AsRef<Path>) -> Result<Option<Self>> {
        let location = Location::new(path);
        match location.get_status() {
            Ok(status) if status.kind == EntryKind::File => {
                Self::detect(&FileMeta::from_status(location, status)?.open()?)
            }
            _ => Ok(None),
        }
    }
}

fn has_matrix_market_banner(prefix: &[u8]) -> bool {
    let text = prefix.strip_prefix(BYTE_ORDER_MARK).unwrap_or(prefix).trim_ascii_start();
    // A banner that was written with `printf` has lost one percent sign. SciPy accepts it.
    let ([b'%', b'%', banner @ ..] | [b'%', banner @ ..]) = text else { return false };
    banner.get(..12).is_some_and(|name| name.eq_ignore_ascii_case(b"MatrixMarket"))
}

/// Whether the file has HDF5's signature, at offset 0 or after a user block of any content.
///
/// # Errors
/// If the file cannot be read.
pub fn has_hdf5_signature(file: &InputFile) -> Result<bool> {
    let offsets = std::iter::successors(Some(0_u64), |&offset| Some((2 * offset).max(512)));
    for offset in offsets.take_while(|offset| offset + 8 <= file.size()) {
        let mut bytes = [0; 8];
        file.read_at(offset, &mut bytes)?;
        if &bytes == HDF5_MAGIC {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CompressedOutput, MemoryStore};

    #[test]
    fn prefixes_identify_their_types() {
        let cases: [(&[u8], _); 7] = [
            (b"\x93NUMPY\x01\x00", Some(FileType::Npy)),
            (b"PK\x03\x04 indices.npy", Some(FileType::Zip)),
            (b"PK\x03\x04 model/data.pkl", Some(FileType::Pickle)),
            (b"\xef\xbb\xbf\n%matrixmarket matrix", Some(FileType::MatrixMarket)),
            (b"% a comment", None),
            (b"1,2,3\n", None),
            (b"", None),
        ];
        for (prefix, expected) in cases {
            assert_eq!(FileType::from_prefix(prefix), expected, "{prefix:?}");
        }
    }

    #[test]
    fn matrix_market_is_detected_through_compression() {
        let store = MemoryStore::new();
        let path = store.root().join("matrix.gz");
        let mut output = CompressedOutput::create(&path).unwrap();
        output.write(b"%%MatrixMarket matrix coordinate real general\n").unwrap();
        output.commit().unwrap();
        assert_eq!(FileType::detect_at(&path).unwrap(), Some(FileType::MatrixMarket));
        assert_eq!(FileType::detect_at(store.root()).unwrap(), None);
    }
}
