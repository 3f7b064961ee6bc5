//! The two stages that a format supplies to a pipeline.

use shardmill_core::Result;
use shardmill_core::memory::PrefaultRange;

use crate::block::Block;
use crate::error::ParseError;

/// Converts a block to a chunk, independently of all other blocks.
pub trait BlockParser: Sync {
    /// Buffers that one thread reuses between blocks.
    type Scratch: Default + Send;
    /// The result for one block.
    type Chunk: Default + Send;

    /// Replaces the content of `chunk`.
    ///
    /// # Errors
    /// Any one of the block's errors. The pipeline finds the earliest.
    fn parse(
        &self,
        block: &Block,
        scratch: &mut Self::Scratch,
        chunk: &mut Self::Chunk,
    ) -> Result<(), ParseError>;

    /// Whether each chunk has a significant fixed cost, so that fewer chunks are faster.
    fn prefers_large_blocks(&self) -> bool {
        false
    }

    /// Moves what the sink needs out of a chunk that will be queued.
    fn detach_chunk(&self, chunk: &mut Self::Chunk) -> Self::Chunk {
        std::mem::take(chunk)
    }

    /// Frees a chunk that was queued.
    fn discard_chunk(_chunk: Self::Chunk) {}
}

/// Consumes chunks in order.
pub trait ChunkSink<Chunk>: Send {
    /// Returns false if the sink is full. The chunk is then offered again, as the sink left it.
    ///
    /// # Errors
    /// An error ends the pipeline.
    fn consume(&mut self, chunk: &mut Chunk) -> Result<bool>;

    /// The memory that the next chunks will be written to.
    fn take_prefault_ranges(&mut self) -> [PrefaultRange; 2] {
        Default::default()
    }
}
