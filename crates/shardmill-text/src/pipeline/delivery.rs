//! Passes results to the sink in order, and defers those that it cannot take yet.

use shardmill_core::{Error, Result};

use super::queue::Task;
use super::stages::ChunkSink;
use super::worker::TaskOutput;

pub struct Delivery<'a, Chunk, S> {
    pub sink: &'a mut S,
    pub is_sink_full: bool,
    /// Once one task is deferred, all later ones are, to preserve their order.
    pub deferred: Vec<Task<Chunk>>,
}

impl<'a, Chunk: Default, S: ChunkSink<Chunk>> Delivery<'a, Chunk, S> {
    pub fn new(sink: &'a mut S) -> Self {
        Self { sink, is_sink_full: false, deferred: Vec::new() }
    }

    pub fn deliver(&mut self, output: TaskOutput<Chunk>, discard: impl Fn(Chunk)) -> Result<()> {
        if let Some(chunk) = output.chunk {
            self.offer_chunk(chunk)?;
        }
        for task in output.rest {
            match task {
                Task::Parsed(mut chunk) => {
                    self.offer_chunk(&mut chunk)?;
                    discard(chunk);
                }
                Task::Failed(error)
                    if self.deferred.is_empty() || matches!(error, Error::Cancelled) =>
                {
                    return Err(error);
                }
                other => self.deferred.push(other),
            }
        }
        Ok(())
    }

    fn offer_chunk(&mut self, chunk: &mut Chunk) -> Result<()> {
        if self.deferred.is_empty() {
            self.is_sink_full = !self.sink.consume(chunk)?;
        }
        if self.is_sink_full || !self.deferred.is_empty() {
            self.deferred.push(Task::Parsed(std::mem::take(chunk)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has capacity for two chunks.
    impl ChunkSink<u8> for Vec<u8> {
        fn consume(&mut self, chunk: &mut u8) -> Result<bool> {
            let has_capacity = self.len() < 2;
            self.extend(has_capacity.then_some(*chunk));
            Ok(has_capacity)
        }
    }

    fn create_output(chunks: &[u8], error: Error) -> TaskOutput<'static, u8> {
        let parsed = chunks.iter().map(|&chunk| Task::Parsed(chunk));
        TaskOutput { chunk: None, rest: parsed.chain([Task::Failed(error)]).collect() }
    }

    #[test]
    fn error_is_returned_after_the_chunks_before_it() {
        let mut sink = Vec::new();
        let output = create_output(&[1, 2], Error::data("malformed"));
        assert!(Delivery::new(&mut sink).deliver(output, drop).is_err());
        assert_eq!(sink, [1, 2]);
    }

    #[test]
    fn full_sink_defers_later_chunks_and_errors() {
        let mut sink = Vec::new();
        let mut delivery = Delivery::new(&mut sink);
        delivery.deliver(create_output(&[1, 2, 3, 4], Error::data("malformed")), drop).unwrap();
        assert!(delivery.is_sink_full);
        assert!(matches!(
            delivery.deferred[..],
            [Task::Parsed(3), Task::Parsed(4), Task::Failed(_)]
        ));
    }

    #[test]
    fn cancellation_is_never_deferred() {
        let output = create_output(&[1, 2, 3], Error::Cancelled);
        let outcome = Delivery::new(&mut Vec::new()).deliver(output, drop);
        assert!(matches!(outcome, Err(Error::Cancelled)));
    }
}
