//! Converts walks to sentences of tokens, for word2vec and similar models.

use shardmill_core::Result;

use super::stream::WalkStream;
use crate::original_ids::{OriginalIds, percent_encode};

/// Formats the nodes of a stream's walks as tokens.
///
/// A token is the node's original id if it has one, and its node id otherwise. If the graph has
/// several node types, the type is a prefix, as in `paper:12`.
#[derive(Debug)]
pub struct WalkTokenizer {
    /// The prefix and the original ids for the start column, then for each step of the metapath.
    columns: Vec<(String, OriginalIds)>,
}

impl WalkTokenizer {
    /// Reads the original ids of the node types that `stream` visits.
    ///
    /// # Errors
    /// As [`OriginalIds::from_graph`] does.
    pub fn new(stream: &WalkStream) -> Result<Self> {
        let graph = stream.graph();
        let walker = stream.walker()?;
        let ntypes = graph.schema().ntypes();
        let columns = walker.metapath_types().map(|ntype| {
            let prefix =
                if ntypes.len() > 1 { format!("{}:", ntypes[ntype]) } else { String::new() };
            Ok((prefix, OriginalIds::from_graph(graph, ntype)?))
        });
        Ok(Self { columns: columns.collect::<Result<_>>()? })
    }

    /// The original ids of the visited node types.
    pub(super) fn original_ids(&self) -> impl Iterator<Item = &OriginalIds> {
        self.columns.iter().map(|(_, ids)| ids)
    }

    fn cycle_columns(&self) -> impl Iterator<Item = &(String, OriginalIds)> {
        self.columns[..1].iter().chain(self.columns[1..].iter().cycle())
    }

    /// Appends the token of each node of `walk` to `text`. After each token, calls `on_token` with
    /// `text` and the token's offset in it.
    ///
    /// # Panics
    /// If a node id is out of range for the original ids of its column.
    #[inline]
    pub fn write_tokens(
        &self,
        walk: &[i64],
        text: &mut Vec<u8>,
        mut on_token: impl FnMut(&mut Vec<u8>, usize),
    ) {
        walk.iter()
            .zip(self.cycle_columns())
            .for_each(|(&node, (_, ids))| ids.prefetch(node as usize));
        for (&node, (prefix, ids)) in
            walk.iter().take_while(|&&node| node >= 0).zip(self.cycle_columns())
        {
            let start = text.len();
            text.extend_from_slice(prefix.as_bytes());
            ids.write_id(node as usize, text);
            on_token(text, start);
        }
    }

    /// Appends the tokens of `walk` as one line. Whitespace, control characters and `%` within a
    /// token are percent-encoded, so that splitting the line recovers the tokens.
    pub fn write_line(&self, walk: &[i64], text: &mut Vec<u8>) {
        self.write_tokens(walk, text, |text, start| {
            if text[start..].iter().any(|&byte| !byte.is_ascii_graphic() || byte == b'%') {
                percent_encode(
                    &text.split_off(start),
                    |c| c.is_whitespace() || c.is_control(),
                    text,
                );
            }
            text.push(b' ');
        });
        text.pop();
        text.push(b'\n');
    }

    /// Replaces each node id of `walk` with its original id, if that is an integer.
    pub(super) fn restore_integer_ids(&self, walk: &mut [i64]) {
        for (node, (_, ids)) in walk.iter_mut().zip(self.cycle_columns()) {
            if let (OriginalIds::Integers(ids), 0..) = (ids, *node) {
                *node = ids.at(*node as usize);
            }
        }
    }
}
