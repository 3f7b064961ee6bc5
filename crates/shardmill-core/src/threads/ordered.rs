//! Parallel tasks with one step that runs in task order, such as appending to a file.
//!
//! A task blocks until that step can run instead of queueing its result, so memory is bounded by
//! the threads' scratch space however uneven the tasks are.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use super::loops::{HELD_PERMIT_COUNT, POLL_INTERVAL, for_each_with, lock};
use crate::{Error, Result, job};

/// Most waits are shorter than the cost of sleeping and waking.
const YIELDS_BEFORE_SLEEP: usize = 400;

#[derive(Debug)]
struct OrderedQueue<'a, T> {
    state: Mutex<&'a mut T>,
    completed_count: AtomicUsize,
    /// The earliest task that dropped its permit unused. No later task may run its step.
    first_failed_index: AtomicUsize,
    changed: Condvar,
}

/// A task's right to access the shared state once all earlier tasks have.
#[derive(Debug)]
pub struct OrderedPermit<'a, 'b, T> {
    queue: &'a OrderedQueue<'b, T>,
    index: usize,
    not_send: PhantomData<*const ()>,
}

impl<T> OrderedPermit<'_, '_, T> {
    /// Waits until all earlier tasks have used their permits, then runs `step` on the shared state.
    ///
    /// # Errors
    /// The error of `step`, or [`Error::Cancelled`] if an earlier task failed.
    pub fn run<R>(self, step: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let Self { queue, index, .. } = self;
        let is_next = || queue.completed_count.load(Ordering::Acquire) == index;
        let must_wait = || !is_next() && queue.first_failed_index.load(Ordering::Acquire) > index;
        (0..YIELDS_BEFORE_SLEEP).take_while(|_| must_wait()).for_each(|_| std::thread::yield_now());
        let mut state = loop {
            let wakeup =
                queue
                    .changed
                    .wait_timeout_while(lock(&queue.state), POLL_INTERVAL, |_| must_wait());
            match wakeup.unwrap_or_else(PoisonError::into_inner) {
                (state, wait) if !wait.timed_out() => break state,
                (state, _) => drop(state),
            }
            job::check_cancelled()?;
        };
        if !is_next() {
            // The loop reports the earlier task's error instead of this one.
            return Err(Error::Cancelled);
        }
        let result = step(&mut state)?;
        queue.completed_count.store(index + 1, Ordering::Release);
        Ok(result)
    }
}

impl<T> Drop for OrderedPermit<'_, '_, T> {
    fn drop(&mut self) {
        HELD_PERMIT_COUNT.set(HELD_PERMIT_COUNT.get() - 1);
        if self.queue.completed_count.load(Ordering::Acquire) <= self.index {
            let _no_lost_wakeup = lock(&self.queue.state);
            self.queue.first_failed_index.fetch_min(self.index, Ordering::Release);
        }
        self.queue.changed.notify_all();
    }
}

/// Like [`for_each_with`], but each task also gets an [`OrderedPermit`] for `state`, which it must
/// use unless it fails. Until then, loops inside the task run serially.
///
/// # Errors
/// The error of the earliest task that failed, or [`Error::Cancelled`].
pub fn for_each_ordered<I, T: Send, S: Send>(
    items: I,
    state: &mut T,
    scratch: impl Fn() -> S + Sync,
    task: impl Fn(&mut S, I::Item, OrderedPermit<'_, '_, T>) -> Result<()> + Sync,
) -> Result<Vec<S>>
where
    I: IntoIterator<IntoIter: Send>,
{
    let queue = OrderedQueue {
        state: Mutex::new(state),
        completed_count: AtomicUsize::new(0),
        first_failed_index: AtomicUsize::new(usize::MAX),
        changed: Condvar::new(),
    };
    for_each_with(items.into_iter().enumerate(), scratch, |scratch, (index, item)| {
        HELD_PERMIT_COUNT.set(HELD_PERMIT_COUNT.get() + 1);
        task(scratch, item, OrderedPermit { queue: &queue, index, not_send: PhantomData })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn append_until(failing_task: usize) -> (Vec<usize>, Result<()>) {
        let mut order = Vec::new();
        let outcome = for_each_ordered(
            0..2000,
            &mut order,
            || (),
            |(), task, permit| {
                if task == failing_task {
                    return Err(Error::usage("failed"));
                }
                permit.run(|order| {
                    order.push(task);
                    Ok(())
                })
            },
        );
        (order, outcome.map(drop))
    }

    #[test]
    fn ordered_steps_run_in_task_order() {
        assert_eq!(append_until(usize::MAX).0, Vec::from_iter(0..2000));
    }

    #[test]
    fn no_ordered_step_runs_after_a_failure() {
        let (order, outcome) = append_until(700);
        assert_eq!(order, Vec::from_iter(0..700));
        assert_eq!(outcome.unwrap_err().to_string(), "failed");
    }
}
