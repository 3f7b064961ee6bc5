//! Connects the queue, the workers and the delivery.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shardmill_core::memory::PrefaultRange;
use shardmill_core::{Part, Result, job, threads};

use super::delivery::Delivery;
use super::queue::{BLOCK_BYTES, TaskQueue};
use super::stages::{BlockParser, ChunkSink};
use super::worker::{Worker, WorkerContext};
use crate::block::Block;
use crate::error::ParseError;
use crate::split::{SplitPoint, split_by_bytes};
use crate::text_file::TextFile;

/// The lines between two split points that have not been delivered yet.
pub struct Pipeline<P: BlockParser> {
    context: WorkerContext<P>,
    queue: TaskQueue<P::Chunk>,
}

impl<P: BlockParser> Pipeline<P> {
    /// A thread may decode `read_ahead_bytes` of a compressed file before that file is delivered.
    pub fn new(
        files: Arc<[TextFile]>,
        points: Range<SplitPoint>,
        parser: P,
        read_ahead_bytes: usize,
    ) -> Self {
        let queue = TaskQueue::new(files.clone(), points);
        Self { context: WorkerContext { files, parser, read_ahead_bytes }, queue }
    }

    /// The parser.
    pub fn parser(&self) -> &P {
        &self.context.parser
    }

    /// The size of the remaining text, unless some of it is compressed.
    pub fn count_bytes(&self) -> Option<u64> {
        self.queue.count_bytes()
    }

    /// A high estimate of the size of the remaining text, for reserving capacity.
    pub fn estimate_bytes(&self) -> u64 {
        self.queue.estimate_bytes()
    }

    /// Fills `sink`, and returns whether any text remains.
    ///
    /// # Errors
    /// The first error in the order of the text. No text remains after it.
    pub fn run(&mut self, sink: &mut impl ChunkSink<P::Chunk>) -> Result<bool> {
        let mut delivery = Delivery::new(sink);
        let mut idle_worker = None;
        while !delivery.is_sink_full && !self.queue.is_empty() {
            let outcome = self.run_round(&mut delivery, idle_worker);
            idle_worker = outcome.inspect_err(|_| self.queue.clear())?;
            self.queue.requeue(std::mem::take(&mut delivery.deferred));
        }
        Ok(delivery.is_sink_full)
    }

    /// Runs one parallel loop, which ends when a task is deferred. It reuses the buffers of
    /// `idle_worker`, and returns a worker for the next round.
    fn run_round<S: ChunkSink<P::Chunk>>(
        &mut self,
        delivery: &mut Delivery<P::Chunk, S>,
        idle_worker: Option<Worker<P>>,
    ) -> Result<Option<Worker<P>>> {
        let Self { context, queue } = self;
        let block_bytes = BLOCK_BYTES * if context.parser.prefers_large_blocks() { 8 } else { 1 };
        let mut round = queue.start_round(block_bytes, threads::num_threads());
        let max_task_count = if round.is_serial { 1 } else { usize::MAX };
        let has_deferred = AtomicBool::new(false);
        let free_blocks = Mutex::new(Vec::new());
        let tasks = std::iter::from_fn(|| {
            if has_deferred.load(Ordering::Relaxed) {
                return None;
            }
            queue.pop_task(&mut round, || lock(&free_blocks).pop().unwrap_or_default())
        });
        let idle_worker = Mutex::new(idle_worker);
        let mut workers = threads::for_each_ordered(
            tasks.take(max_task_count),
            delivery,
            || lock(&idle_worker).take().unwrap_or_default(),
            |worker, task, permit| {
                let output = worker.run(context, task, |block| lock(&free_blocks).push(block));
                let prefault_ranges = permit.run(|delivery| {
                    delivery.deliver(output, P::discard_chunk)?;
                    has_deferred.store(!delivery.deferred.is_empty(), Ordering::Relaxed);
                    Ok(delivery.sink.take_prefault_ranges())
                })?;
                prefault_ranges.into_iter().for_each(PrefaultRange::populate);
                Ok(())
            },
        )?;
        Ok(workers.pop())
    }
}

impl<P: BlockParser> fmt::Debug for Pipeline<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("files", &self.context.files).finish_non_exhaustive()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `parse` on the blocks of one part of `files`, on all threads, and passes the results to
/// `consume` in order.
///
/// # Errors
/// The first error of a read, `parse` or `consume`. Before an error of `parse`, `consume` receives
/// the lines that precede it.
pub fn for_each_block<T: Send>(
    files: &[TextFile],
    part: Part,
    parse: impl Fn(&Block) -> Result<T, ParseError> + Sync,
    consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    const READ_AHEAD_BYTES: usize = 16 << 20;

    struct Stage<F, T>(F, PhantomData<fn() -> T>);

    impl<T: Send, F: Fn(&Block) -> Result<T, ParseError> + Sync> BlockParser for Stage<F, T> {
        type Scratch = ();
        type Chunk = Option<T>;

        fn parse(
            &self,
            block: &Block,
            (): &mut (),
            chunk: &mut Option<T>,
        ) -> Result<(), ParseError> {
            *chunk = (block.start() < block.end()).then(|| self.0(block)).transpose()?;
            Ok(())
        }
    }

    impl<T, F: FnMut(T) -> Result<()> + Send> ChunkSink<Option<T>> for Stage<F, T> {
        fn consume(&mut self, chunk: &mut Option<T>) -> Result<bool> {
            chunk.take().map_or(Ok(()), &mut self.0).map(|()| true)
        }
    }

    let points = split_by_bytes(files, part)?;
    let parser = Stage(parse, PhantomData);
    let mut pipeline = Pipeline::new(files.into(), points, parser, READ_AHEAD_BYTES);
    job::begin_stage("reading", pipeline.count_bytes());
    pipeline.run(&mut Stage(consume, PhantomData)).map(drop)
}
