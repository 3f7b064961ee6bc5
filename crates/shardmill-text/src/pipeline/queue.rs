//! The text that remains to be delivered, and its division into tasks.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use shardmill_core::Error;

use crate::block::Block;
use crate::split::{SplitPoint, get_file_range};
use crate::stream::DecodedStream;
use crate::text_file::TextFile;

/// The text, its token positions and its values fit in one core's L2 cache.
pub const BLOCK_BYTES: u64 = 128 << 10;
/// Larger, because a decoder is idle each time it passes from one thread to the next.
pub const DECODED_BLOCK_BYTES: usize = 1 << 20;

pub enum Task<Chunk> {
    /// The lines that start in a byte range of a seekable file.
    Range {
        file_index: usize,
        range: Range<u64>,
    },
    /// A compressed file or a pipe.
    Unopened {
        file_index: usize,
    },
    /// The remainder of a compressed file or a pipe.
    Stream {
        file_index: usize,
        stream: DecodedStream,
    },
    Decoded(Block),
    Parsed(Chunk),
    Failed(Error),
}

/// Tasks in the order of the text.
pub struct TaskQueue<Chunk> {
    files: Arc<[TextFile]>,
    tasks: VecDeque<Task<Chunk>>,
}

/// How one parallel loop takes tasks from the queue.
pub struct Round {
    /// Whether the round is one task, on the calling thread.
    pub is_serial: bool,
    block_bytes: u64,
    /// Whether each of several consecutive compressed files goes to a worker of its own.
    assigns_full_files: bool,
    was_full_file: bool,
}

impl<Chunk> TaskQueue<Chunk> {
    pub fn new(files: Arc<[TextFile]>, points: Range<SplitPoint>) -> Self {
        let create_task = |file_index: usize| {
            let Some(mut range) = files[file_index].seekable_range() else {
                return Some(Task::Unopened { file_index });
            };
            if file_index == points.start.file_index {
                range.start = range.start.max(points.start.offset);
            }
            if file_index == points.end.file_index {
                range.end = points.end.offset;
            }
            (!range.is_empty()).then_some(Task::Range { file_index, range })
        };
        Self { tasks: get_file_range(&points).filter_map(create_task).collect(), files }
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn clear(&mut self) {
        self.tasks.clear();
    }

    /// Returns undelivered `tasks` to the front, in their order.
    pub fn requeue(&mut self, tasks: Vec<Task<Chunk>>) {
        tasks.into_iter().rev().for_each(|task| self.tasks.push_front(task));
    }

    /// The size of the remaining text, if all of it is seekable.
    pub fn count_bytes(&self) -> Option<u64> {
        let get_size = |task: &Task<_>| match task {
            Task::Range { range, .. } => Some(range.end - range.start),
            _ => None,
        };
        self.tasks.iter().map(get_size).sum()
    }

    /// A high estimate of the size of the remaining text.
    pub fn estimate_bytes(&self) -> u64 {
        let estimate = |task: &Task<_>| match task {
            Task::Range { range, .. } => range.end - range.start,
            Task::Unopened { .. } if self.is_pipe(task) => 256 << 20,
            Task::Unopened { file_index } => 8 * self.files[*file_index].stored_size(),
            _ => 0,
        };
        self.tasks.iter().map(estimate).sum()
    }

    fn is_pipe(&self, task: &Task<Chunk>) -> bool {
        matches!(task, Task::Unopened { file_index } | Task::Stream { file_index, .. }
            if self.files[*file_index].is_pipe())
    }

    /// Plans a round. The queue must not be empty.
    pub fn start_round(&self, block_bytes: u64, thread_count: usize) -> Round {
        let is_serial = match &self.tasks[0] {
            Task::Range { range, .. } => {
                self.tasks.len() == 1 && range.end - range.start <= BLOCK_BYTES
            }
            // Only the calling thread receives Python's signals, so only it may block on a pipe.
            task @ (Task::Unopened { .. } | Task::Stream { .. }) => self.is_pipe(task),
            _ => true,
        };
        let assigns_full_files = !is_serial && thread_count > 1;
        Round { is_serial, block_bytes, assigns_full_files, was_full_file: false }
    }

    /// The next task of `round`. `None` at the end, or at a pipe, which needs a serial round.
    pub fn pop_task(
        &mut self,
        round: &mut Round,
        get_block: impl FnOnce() -> Block,
    ) -> Option<Task<Chunk>> {
        let front = self.tasks.front().filter(|task| round.is_serial || !self.is_pipe(task))?;
        let is_unopened = |task: &Task<_>| matches!(task, Task::Unopened { .. });
        round.was_full_file = round.assigns_full_files
            && is_unopened(front)
            && (round.was_full_file || self.tasks.get(1).is_some_and(is_unopened));
        if round.was_full_file {
            self.tasks.pop_front()
        } else {
            self.pop_block(round.block_bytes, get_block)
        }
    }

    /// Splits one block off the front. A stream is decoded here, while other threads parse its
    /// earlier blocks.
    fn pop_block(
        &mut self,
        block_bytes: u64,
        get_block: impl FnOnce() -> Block,
    ) -> Option<Task<Chunk>> {
        let (file_index, stream) = match self.tasks.pop_front()? {
            Task::Range { file_index, range } if range.end - range.start > block_bytes => {
                let middle = range.start + block_bytes;
                self.tasks.push_front(Task::Range { file_index, range: middle..range.end });
                return Some(Task::Range { file_index, range: range.start..middle });
            }
            Task::Unopened { file_index } => (file_index, self.files[file_index].open_stream()),
            Task::Stream { file_index, stream } => (file_index, Ok(stream)),
            other => return Some(other),
        };
        let mut block = get_block();
        block.file_index = file_index;
        let decoded = stream.and_then(|mut stream| {
            stream.read_block(&mut block, DECODED_BLOCK_BYTES)?;
            if !stream.is_finished() {
                self.tasks.push_front(Task::Stream { file_index, stream });
            }
            Ok(block)
        });
        Some(decoded.map_or_else(Task::Failed, Task::Decoded))
    }
}

#[cfg(test)]
mod tests {
    use shardmill_core::Part;
    use shardmill_io::{CompressedOutput, MemoryStore};

    use super::*;
    use crate::split::split_by_bytes;

    /// The tasks of the first round over files with these names and numbers of 2-byte lines.
    fn describe_round(files: &[(&str, usize)], thread_count: usize) -> Vec<String> {
        let store = MemoryStore::new();
        let files = Arc::from_iter(files.iter().map(|&(name, line_count)| {
            let mut output = CompressedOutput::create(store.root().join(name)).unwrap();
            output.write(&b"1\n".repeat(line_count)).unwrap();
            output.commit().unwrap();
            TextFile::open(store.root().join(name)).unwrap()
        }));
        let points = split_by_bytes(&files, Part::FULL).unwrap();
        let mut queue = TaskQueue::<()>::new(files, points);
        let mut round = queue.start_round(100, thread_count);
        let tasks = std::iter::from_fn(|| queue.pop_task(&mut round, Block::default));
        let describe = |task| match task {
            Task::Range { file_index, range } => format!("{file_index}: {range:?}"),
            Task::Unopened { file_index } => format!("{file_index}: file"),
            Task::Decoded(block) => format!("{}: decoded", block.file_index()),
            _ => panic!("unexpected task"),
        };
        tasks.map(describe).collect()
    }

    #[test]
    fn uncompressed_files_are_split_into_blocks_and_empty_ones_omitted() {
        let tasks = describe_round(&[("a", 110), ("b", 0), ("c", 5)], 2);
        assert_eq!(tasks, ["0: 0..100", "0: 100..200", "0: 200..220", "2: 0..10"]);
    }

    #[test]
    fn consecutive_compressed_files_go_to_separate_workers() {
        let files = [("a.gz", 5), ("b.gz", 5), ("c", 5), ("d.gz", 5)];
        assert_eq!(describe_round(&files, 2), ["0: file", "1: file", "2: 0..10", "3: decoded"]);
        assert_eq!(describe_round(&files[..2], 1), ["0: decoded", "1: decoded"]);
    }
}
