//! Runs one task: reads or decodes its text, and parses it.

use std::ops::Range;

use shardmill_core::{Error, Result, job};

use super::queue::{DECODED_BLOCK_BYTES, Task};
use super::stages::BlockParser;
use crate::block::Block;
use crate::lines::LinePosition;
use crate::text_file::{SeekableText, TextFile};

/// What all workers of a pipeline share.
pub struct WorkerContext<P> {
    pub files: std::sync::Arc<[TextFile]>,
    pub parser: P,
    /// The text that a worker may decode from one compressed file before it is delivered.
    pub read_ahead_bytes: usize,
}

/// One thread's buffers and open file.
pub struct Worker<P: BlockParser> {
    block: Block,
    scratch: P::Scratch,
    chunk: P::Chunk,
    open_file: Option<(usize, SeekableText)>,
}

/// The results of one task, in order.
pub struct TaskOutput<'a, Chunk> {
    /// The worker's own chunk, whose buffers it reuses.
    pub chunk: Option<&'a mut Chunk>,
    /// Detached chunks, followed by any error or undecoded remainder.
    pub rest: Vec<Task<Chunk>>,
}

impl<P: BlockParser> Default for Worker<P> {
    fn default() -> Self {
        Self {
            block: Block::default(),
            scratch: Default::default(),
            chunk: Default::default(),
            open_file: None,
        }
    }
}

impl<P: BlockParser> Worker<P> {
    /// `recycle_block` receives the buffer that a decoded block displaces.
    pub fn run(
        &mut self,
        context: &WorkerContext<P>,
        task: Task<P::Chunk>,
        recycle_block: impl FnOnce(Block),
    ) -> TaskOutput<'_, P::Chunk> {
        let mut rest = Vec::new();
        let has_block = match task {
            Task::Range { file_index, range } => {
                self.read_range(&context.files, file_index, range).map(|()| true)
            }
            Task::Decoded(block) => {
                recycle_block(std::mem::replace(&mut self.block, block));
                Ok(true)
            }
            Task::Unopened { file_index } => {
                self.parse_file(context, file_index, &mut rest).map(|()| false)
            }
            finished => return TaskOutput { chunk: None, rest: vec![finished] },
        };
        let has_chunk = matches!(has_block, Ok(true));
        let outcome = if has_chunk { self.parse_block(context) } else { has_block.map(drop) };
        rest.extend(outcome.err().map(Task::Failed));
        TaskOutput { chunk: has_chunk.then_some(&mut self.chunk), rest }
    }

    fn read_range(
        &mut self,
        files: &[TextFile],
        file_index: usize,
        range: Range<u64>,
    ) -> Result<()> {
        let file = &files[file_index];
        let text = match self.open_file.take() {
            Some((open_index, text)) if open_index == file_index => text,
            _ => file.open_seekable()?,
        };
        let (_, text) = self.open_file.insert((file_index, text));
        job::report_progress(range.end - range.start);
        self.block.file_index = file_index;
        let last_byte = LinePosition::Offset(range.end - 1);
        text.read_block(&mut self.block, range).map_err(|error| match &error {
            Error::Data(details) if details.path.is_none() => file.locate(last_byte, error),
            _ => error,
        })
    }

    /// Parses the block into `self.chunk`. On an error, the chunk has the lines before the earliest
    /// malformed one.
    fn parse_block(&mut self, context: &WorkerContext<P>) -> Result<()> {
        let Self { block, scratch, chunk, .. } = self;
        let mut earliest = None;
        while let Err(error) = context.parser.parse(block, scratch, chunk) {
            let line_start = block.find_line(error.offset).start.max(block.start());
            earliest = Some((block.track_positions()(line_start), error));
            block.truncate_before(line_start);
        }
        let Some((position, error)) = earliest else { return Ok(()) };
        Err(context.files[block.file_index].locate(position, error.into_error()))
    }

    /// Decodes and parses a compressed file, up to the read-ahead limit.
    fn parse_file(
        &mut self,
        context: &WorkerContext<P>,
        file_index: usize,
        results: &mut Vec<Task<P::Chunk>>,
    ) -> Result<()> {
        let mut stream = context.files[file_index].open_stream()?;
        let mut decoded_bytes = 0;
        self.block.file_index = file_index;
        while !stream.is_finished() {
            if decoded_bytes >= context.read_ahead_bytes.max(1) {
                results.push(Task::Stream { file_index, stream });
                break;
            }
            stream.read_block(&mut self.block, DECODED_BLOCK_BYTES)?;
            decoded_bytes += self.block.end() - self.block.start();
            let outcome = self.parse_block(context);
            results.push(Task::Parsed(context.parser.detach_chunk(&mut self.chunk)));
            outcome?;
            job::check_cancelled()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use shardmill_io::{CompressedOutput, MemoryStore};

    use super::*;
    use crate::ParseError;

    /// Counts the lines, and reports the last one that is `x`.
    struct LineCounter;

    impl BlockParser for LineCounter {
        type Scratch = ();
        type Chunk = usize;

        fn parse(&self, block: &Block, (): &mut (), count: &mut usize) -> Result<(), ParseError> {
            *count = block.lines().count();
            let malformed = block.lines().filter(|(_, line)| line == b"x").last();
            malformed.map_or(Ok(()), |(offset, _)| Err(ParseError::new(offset, "malformed")))
        }
    }

    fn create_context(store: &MemoryStore, name: &str, text: &[u8]) -> WorkerContext<LineCounter> {
        let path = store.root().join(name);
        let mut output = CompressedOutput::create(&path).unwrap();
        output.write(text).unwrap();
        output.commit().unwrap();
        let files = [TextFile::open(path).unwrap()].into();
        WorkerContext { files, parser: LineCounter, read_ahead_bytes: 1 }
    }

    #[test]
    fn lines_before_the_earliest_error_are_kept() {
        let store = MemoryStore::new();
        let context = create_context(&store, "a", b"1\n2\n3\nx\n5\nx\n");
        let mut worker = Worker::default();
        let output = worker.run(&context, Task::Range { file_index: 0, range: 1..12 }, drop);
        assert_eq!(output.chunk, Some(&mut 2));
        let [Task::Failed(error)] = &output.rest[..] else { panic!("expected one error") };
        assert!(error.to_string().ends_with("a:4: malformed"), "{error}");
    }

    #[test]
    fn decoding_stops_at_the_read_ahead_limit() {
        let store = MemoryStore::new();
        let context = create_context(&store, "a.zst", &b"1\n".repeat(DECODED_BLOCK_BYTES));
        let mut worker = Worker::default();
        let output = worker.run(&context, Task::Unopened { file_index: 0 }, drop);
        assert!(output.chunk.is_none());
        assert!(matches!(output.rest[..], [Task::Parsed(1..), Task::Stream { .. }]));
    }
}
