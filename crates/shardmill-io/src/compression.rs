//! Compressed text: detected by content when reading, and by suffix when writing.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::gzip::GzipDecoder;

/// The lowercase suffix of `path` before any compression suffix: `csv` for `Data.CSV.gz`.
pub fn get_format_suffix(path: &Path) -> String {
    let is_compressed = Compression::from_suffix(path).is_some();
    let uncompressed = if is_compressed { path.with_extension("") } else { path.into() };
    uncompressed.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// A compression format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Compression {
    /// `.gz`
    Gzip,
    /// `.bz2`
    Bzip2,
    /// `.zst`
    Zstd,
    /// `.xz`
    Xz,
}

impl Compression {
    /// The format that a file's first ten bytes show.
    pub fn detect(prefix: &[u8]) -> Option<Self> {
        match prefix {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The first three are letters, so the start of a block or of the trailer must follow.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..] => [b"1AY&", b"\x17rE8"]
                .iter()
                .any(|start| start.iter().zip(rest).all(|(a, b)| a == b))
                .then_some(Self::Bzip2),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ => None,
        }
    }

    /// The format that a path's last suffix asks for.
    pub fn from_suffix(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Some(Self::Gzip),
            "bz2" => Some(Self::Bzip2),
            "zst" | "zstd" => Some(Self::Zstd),
            "xz" => Some(Self::Xz),
            _ => None,
        }
    }

    /// The format's usual name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Bzip2 => "bzip2",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
        }
    }

    /// Decodes every member of `input`, as the formats' own tools do.
    ///
    /// # Errors
    /// If the decoder cannot be initialized.
    pub fn create_decoder(
        self,
        input: impl BufRead + Send + 'static,
    ) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Gzip => Box::new(GzipDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
        })
    }

    /// Replaces `member` with `text` as one complete member. Members can be made on many threads, and
    /// concatenated they are a valid file.
    pub(crate) fn encode(self, text: &[u8], member: &mut Vec<u8>) -> io::Result<()> {
        member.clear();
        match self {
            Self::Gzip => {
                let mut encoder =
                    flate2::write::GzEncoder::new(member, flate2::Compression::default());
                encoder.write_all(text).and_then(|()| encoder.try_finish())
            }
            Self::Bzip2 => {
                let mut encoder = bzip2::write::BzEncoder::new(member, bzip2::Compression::best());
                encoder.write_all(text).and_then(|()| encoder.try_finish())
            }
            Self::Xz => {
                // Higher presets only widen the dictionary beyond a member's size.
                let mut encoder = liblzma::write::XzEncoder::new(member, 2);
                encoder.write_all(text).and_then(|()| encoder.try_finish())
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(member, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                encoder.set_pledged_src_size(Some(text.len() as u64))?;
                encoder.write_all(text).and_then(|()| encoder.do_finish())
            }
        }
    }
}
