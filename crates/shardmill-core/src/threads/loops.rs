//! The basic parallel loops.

use std::cell::Cell;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::pool::{get_current_pool, num_threads};
use crate::job::Job;
use crate::{Error, Result};

/// How often a blocked thread polls for cancellation.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// The ordered permits that this thread holds. While it holds one, other threads may be blocked
    /// on it, so its loops run serially: waiting on the pool could run one of their tasks here, and
    /// deadlock.
    pub(super) static HELD_PERMIT_COUNT: Cell<usize> = const { Cell::new(0) };
}

/// Runs `task` on every item.
///
/// # Errors
/// The error of the earliest task that failed, or [`Error::Cancelled`].
pub fn for_each<I>(items: I, task: impl Fn(I::Item) -> Result<()> + Sync) -> Result<()>
where
    I: IntoIterator<IntoIter: Send>,
{
    for_each_with(items, || (), |(), item| task(item)).map(drop)
}

/// Runs `task` on every item and returns the results in the items' order.
///
/// # Errors
/// The error of the earliest task that failed, or [`Error::Cancelled`].
pub fn map<I, R: Send>(items: I, task: impl Fn(I::Item) -> Result<R> + Sync) -> Result<Vec<R>>
where
    I: IntoIterator<IntoIter: Send>,
{
    let results_by_thread =
        for_each_with(items.into_iter().enumerate(), Vec::new, |results, (index, item)| {
            results.push((index, task(item)?));
            Ok(())
        })?;
    let mut results: Vec<_> = results_by_thread.into_iter().flatten().collect();
    results.sort_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Runs `task` on every item with scratch space that each thread creates once, and returns the
/// scratch spaces. The assignment of tasks to threads is nondeterministic, so merge them only with
/// exact, commutative operations, such as adding counts.
///
/// # Errors
/// The error of the earliest task that failed, or [`Error::Cancelled`].
pub fn for_each_with<I, S: Send>(
    items: I,
    create_scratch: impl Fn() -> S + Sync,
    task: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
) -> Result<Vec<S>>
where
    I: IntoIterator<IntoIter: Send>,
{
    let items = items.into_iter().fuse().enumerate();
    let worker_count = match items.size_hint().1 {
        Some(tasks @ (0 | 1)) => tasks,
        _ if HELD_PERMIT_COUNT.get() > 0 => 1,
        tasks => num_threads().min(tasks.unwrap_or(usize::MAX)),
    };
    let job = Job::current();
    let queue = Mutex::new(items);
    let failure = Mutex::new(None::<(usize, Error)>);
    let finished = Mutex::new(Vec::new());
    run_on_pool(worker_count, &job, &|| {
        let mut thread_scratch = None;
        while lock(&failure).is_none() {
            let Some((index, item)) = lock(&queue).next() else { break };
            let outcome = task(thread_scratch.get_or_insert_with(&create_scratch), item);
            if let Err(error) = outcome.and_then(|()| job.check_cancelled()) {
                let mut first = lock(&failure);
                if first.as_ref().is_none_or(|&(earliest, _)| index < earliest) {
                    *first = Some((index, error));
                }
            }
        }
        lock(&finished).extend(thread_scratch);
    })?;
    match into_inner(failure) {
        Some((_, error)) => Err(error),
        None => Ok(into_inner(finished)),
    }
}

fn run_on_pool(worker_count: usize, job: &Job, work: &(dyn Fn() + Sync)) -> Result<()> {
    if worker_count <= 1 {
        work();
        return Ok(());
    }
    let (pool, (sender, receiver)) = (get_current_pool()?, mpsc::channel::<()>());
    pool.in_place_scope(|scope| {
        for sender in std::iter::repeat_n(sender, worker_count - 1) {
            scope.spawn(move |_| {
                let _dropped_when_done = sender;
                job.enter(work);
            });
        }
        work();
        // A thread of the pool must stay free to run what it has spawned.
        if pool.current_thread_index().is_none() {
            wait_and_poll(&receiver, job);
        }
    });
    Ok(())
}

/// Python delivers signals only to the calling thread, and only when it polls, so this polls while
/// it waits. The other threads then see that the job is cancelled.
fn wait_and_poll(receiver: &Receiver<()>, job: &Job) {
    while receiver.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        job.check_cancelled().ok();
    }
}

/// Ignores poisoning: a task's panic already reaches the caller through the pool.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn into_inner<T>(mutex: Mutex<T>) -> T {
    mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;
    use crate::job;

    #[test]
    fn results_keep_their_order_in_nested_loops() {
        let sums = map(0..50_u64, |n| Ok(map(0..n, Ok)?.iter().sum::<u64>())).unwrap();
        assert_eq!(sums, (0..50).map(|n| (0..n).sum()).collect::<Vec<u64>>());
    }

    #[test]
    fn earliest_error_is_reported() {
        let outcome = for_each(0..100, |task| {
            if task == 3 {
                std::thread::sleep(Duration::from_millis(20));
            }
            if task >= 3 { Err(Error::usage(task.to_string())) } else { Ok(()) }
        });
        assert_eq!(outcome.unwrap_err().to_string(), "3");
    }

    #[test]
    fn cancellation_stops_an_infinite_loop() {
        let stop = Arc::new(AtomicBool::new(false));
        let outcome = job::run_with_monitor(stop.clone(), || {
            for_each(0_u64.., |task| {
                stop.fetch_or(task == 1000, Ordering::Relaxed);
                Ok(())
            })
        });
        assert!(matches!(outcome, Err(Error::Cancelled)));
        assert!(job::check_cancelled().is_ok());
    }
}
