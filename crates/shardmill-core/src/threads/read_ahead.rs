//! Overlaps a serial producer with a serial consumer.

use std::sync::mpsc::{self, RecvTimeoutError};

use super::loops::POLL_INTERVAL;
use super::pool::num_threads;
use crate::job::{self, Job};
use crate::{Error, Result};

/// Runs `consume` on each item while another thread produces the next one.
///
/// # Errors
/// The first error of `items` or `consume`, or [`Error::TooLarge`] if no thread can be started.
pub fn for_each_with_read_ahead<T: Send>(
    mut items: impl Iterator<Item = Result<T>> + Send,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    if num_threads() == 1 {
        return items.try_for_each(|item| consume(item?));
    }
    let job = Job::current();
    std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(1);
        std::thread::Builder::new()
            .spawn_scoped(scope, move || job.enter(|| items.all(|item| sender.send(item).is_ok())))
            .map_err(|error| Error::TooLarge(format!("cannot start a thread: {error}")))?;
        loop {
            // Python delivers signals only to the calling thread, and only when it polls.
            job::check_cancelled()?;
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(item) => consume(item?)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    })
}
