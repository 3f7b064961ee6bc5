//! The ids that nodes had before renumbering, stored as a feature that DGL can load.

use std::io::Write;

use shardmill_core::memory::prefetch;
use shardmill_core::{Buffer, DType, Error, Ids, Result, with_ids};

use crate::graph::{FeatureOwner, Graph};

/// The node feature that holds original ids: integers, or rows of UTF-8 bytes padded with zeros.
pub const ORIGINAL_ID: &str = "original_id";

/// The external ids of the nodes of one type.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum OriginalIds {
    /// There are no original ids, so the node ids are used.
    NodeIds,
    /// Integer ids.
    Integers(Ids),
    /// String ids.
    Text {
        /// One zero-padded row of UTF-8 per node.
        bytes: Buffer<u8>,
        /// The length of a row in bytes.
        row_bytes: usize,
    },
}

impl OriginalIds {
    /// Reads the feature [`ORIGINAL_ID`] of `ntype`, if it has one.
    ///
    /// # Errors
    /// If the feature cannot be read, or is neither integers nor rows of bytes.
    pub fn from_graph(graph: &Graph, ntype: usize) -> Result<Self> {
        let Some(feature) = graph.features(FeatureOwner::Nodes(ntype)).get(ORIGINAL_ID) else {
            return Ok(Self::NodeIds);
        };
        let array = feature.read()?;
        match (array.ids(), array.dtype(), array.shape()) {
            (Some(ids), _, [_] | [_, 1]) => Ok(Self::Integers(ids)),
            (_, DType::U8, &[_, row_bytes]) => {
                Ok(Self::Text { bytes: array.bytes().clone(), row_bytes })
            }
            _ => Err(Error::data(format!(
                "{ORIGINAL_ID:?} of {} must be integers or rows of bytes, found {array:?}",
                graph.describe_owner(FeatureOwner::Nodes(ntype))
            ))),
        }
    }

    /// Appends the original id of `node` to `text`.
    ///
    /// # Panics
    /// If `node` is out of range.
    #[inline]
    pub fn write_id(&self, node: usize, text: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        text.extend_from_slice(match self {
            Self::NodeIds => digits.format(node).as_bytes(),
            Self::Integers(ids) => digits.format(ids.at(node)).as_bytes(),
            Self::Text { bytes, row_bytes } => {
                let row = &bytes[node * row_bytes..][..*row_bytes];
                &row[..row.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
            }
        });
    }

    /// Prefetches the original id of `node`.
    #[inline]
    pub(crate) fn prefetch(&self, node: usize) {
        match self {
            Self::NodeIds => {}
            Self::Integers(ids) => with_ids!(ids, ids => prefetch(ids, node)),
            Self::Text { bytes, row_bytes } => prefetch(bytes, node.wrapping_mul(*row_bytes)),
        }
    }
}

/// Appends `name` to `text`, with `%XX` for each byte of `%`, of invalid UTF-8 and of the
/// characters that `needs_encoding` selects.
pub(crate) fn percent_encode(
    name: &[u8],
    needs_encoding: impl Fn(char) -> bool,
    text: &mut Vec<u8>,
) {
    let encode_bytes = |bytes: &[u8], text: &mut Vec<u8>| {
        bytes
            .iter()
            .for_each(|byte| write!(text, "%{byte:02X}").expect("writing to a Vec cannot fail"));
    };
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            let mut bytes = [0; 4];
            let bytes = character.encode_utf8(&mut bytes).as_bytes();
            if character == '%' || needs_encoding(character) {
                encode_bytes(bytes, text)
            } else {
                text.extend(bytes)
            }
        }
        encode_bytes(chunk.invalid(), text);
    }
}
