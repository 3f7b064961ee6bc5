//! Progress reports and cancellation, without a parameter on every function.
//!
//! The caller of a long operation wraps it in [`run_with_monitor`]. The operation reports to that
//! monitor through the free functions here, which do nothing without one. The loops in
//! [`threads`](crate::threads) pass the monitor to their threads and poll it between tasks.

use std::cell::RefCell;
use std::fmt;
use std::mem::DropGuard;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

/// Receives a job's progress and can cancel it. It is called often, from any thread.
pub trait Monitor: Send + Sync {
    /// Whether the job should end with [`Error::Cancelled`].
    fn is_cancelled(&self) -> bool;

    /// Called when a stage starts, with its number of steps if that is known.
    fn begin_stage(&self, _stage: &str, _step_count: Option<u64>) {}

    /// Called when the current stage has completed `step_count` more steps.
    fn report_progress(&self, _step_count: u64) {}
}

/// A cancellation flag.
impl Monitor for AtomicBool {
    fn is_cancelled(&self) -> bool {
        self.load(Ordering::Relaxed)
    }
}

thread_local! {
    static CURRENT_JOB: RefCell<Job> = const { RefCell::new(Job(None)) };
}

/// A handle to the running job, for threads that [`threads`](crate::threads) does not start.
#[derive(Clone)]
pub struct Job(Option<Arc<dyn Monitor>>);

impl Job {
    /// The job of the calling thread.
    pub fn current() -> Self {
        CURRENT_JOB.with_borrow(Self::clone)
    }

    /// Runs `work` on this thread as part of the job.
    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        let previous = CURRENT_JOB.replace(self.clone());
        let _restore = DropGuard::new(previous, |previous| drop(CURRENT_JOB.replace(previous)));
        work()
    }

    /// Polls the job's monitor.
    ///
    /// # Errors
    /// [`Error::Cancelled`] if the job has been cancelled.
    pub fn check_cancelled(&self) -> Result<()> {
        match &self.0 {
            Some(monitor) if monitor.is_cancelled() => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("has_monitor", &self.0.is_some()).finish()
    }
}

/// Runs `work` with `monitor` as the monitor of this thread's job.
pub fn run_with_monitor<R>(monitor: Arc<dyn Monitor>, work: impl FnOnce() -> R) -> R {
    Job(Some(monitor)).enter(work)
}

/// Polls this thread's job. A long serial loop calls it periodically.
///
/// # Errors
/// [`Error::Cancelled`] if the job has been cancelled.
pub fn check_cancelled() -> Result<()> {
    Job::current().check_cancelled()
}

/// [`check_cancelled`] for a loop of very cheap steps: it polls once every 65,536 steps.
///
/// # Errors
/// [`Error::Cancelled`] if it polls and the job has been cancelled.
#[inline]
pub fn check_cancelled_at(step: usize) -> Result<()> {
    if step as u16 == u16::MAX { check_cancelled() } else { Ok(()) }
}

/// Starts a stage, such as "reading", of `step_count` steps.
pub fn begin_stage(stage: &str, step_count: Option<u64>) {
    if let Job(Some(monitor)) = Job::current() {
        monitor.begin_stage(stage, step_count);
    }
}

/// Reports that the current stage has completed `step_count` more steps.
pub fn report_progress(step_count: u64) {
    if let Job(Some(monitor)) = Job::current() {
        monitor.report_progress(step_count);
    }
}
