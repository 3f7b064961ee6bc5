//! A thread pool that survives `fork`, which PyTorch's DataLoader and `multiprocessing` call.
//!
//! A child inherits its parent's pool without the threads, and possibly a lock that is never
//! released. Pools are therefore keyed by process id, and looked up without a lock.

use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering};
use std::{env, process, ptr, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result, system};

const MAX_THREADS: usize = 4096;

/// What Open MPI, MPICH, torchrun and Slurm call the number of processes on this node.
const LOCAL_SIZE_VARIABLES: [&str; 4] = [
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "LOCAL_WORLD_SIZE",
    "SLURM_STEP_TASKS_PER_NODE",
];

static REQUESTED_THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);
static PROCESS_COUNT: AtomicUsize = AtomicUsize::new(1);
/// The process id in the upper half, and its default thread count in the lower.
static CACHED_DEFAULT: AtomicU64 = AtomicU64::new(0);
static POOLS: AtomicPtr<PoolEntry> = AtomicPtr::new(ptr::null_mut());

struct PoolEntry {
    process: u32,
    pool: ThreadPool,
    previous: *mut PoolEntry,
}

/// The number of threads that a parallel loop uses.
///
/// [`set_num_threads`] decides it, else `SHARDMILL_NUM_THREADS`, else the cores that this process
/// may use, shared with the other ranks that a launcher started on the node.
pub fn num_threads() -> usize {
    match REQUESTED_THREAD_COUNT.load(Ordering::Relaxed) {
        0 => get_default_thread_count(),
        requested => requested,
    }
}

/// Sets the number of threads for later calls; `None` restores the default.
///
/// # Errors
/// If `threads` is not in `1..=4096`.
pub fn set_num_threads(threads: Option<usize>) -> Result<()> {
    if let Some(threads) = threads.filter(|threads| !(1..=MAX_THREADS).contains(threads)) {
        return Err(Error::usage(format!(
            "the number of threads must be 1 to {MAX_THREADS}, not {threads}"
        )));
    }
    REQUESTED_THREAD_COUNT.store(threads.unwrap_or(0), Ordering::Relaxed);
    Ok(())
}

/// Divides the default number of threads by `process_count`, the processes that share this one's cores.
pub fn share_cores_among(process_count: usize) {
    PROCESS_COUNT.store(process_count.max(1), Ordering::Relaxed);
    CACHED_DEFAULT.store(0, Ordering::Relaxed);
}

fn get_default_thread_count() -> usize {
    let (cached, process) = (CACHED_DEFAULT.load(Ordering::Relaxed), u64::from(process::id()));
    if cached >> 32 == process {
        return cached as u32 as usize;
    }
    let threads = parse_count_variable("SHARDMILL_NUM_THREADS").unwrap_or_else(|| {
        let local_rank_count =
            LOCAL_SIZE_VARIABLES.into_iter().find_map(parse_count_variable).unwrap_or(1);
        let allowed = thread::available_parallelism().map_or(1, usize::from);
        // If the launcher pins its ranks, `allowed` is already this rank's fraction of the node.
        allowed.min(system::get_online_cpu_count() / local_rank_count)
            / PROCESS_COUNT.load(Ordering::Relaxed)
    });
    let threads = threads.clamp(1, MAX_THREADS);
    CACHED_DEFAULT.store(process << 32 | threads as u64, Ordering::Relaxed);
    threads
}

/// Parses the leading positive integer of an environment variable: Slurm writes `4(x2),3`.
fn parse_count_variable(variable: &str) -> Option<usize> {
    let value = env::var(variable).ok()?;
    value.split(['(', ',']).next()?.trim().parse().ok().filter(|&count| count > 0)
}

pub(super) fn get_current_pool() -> Result<&'static ThreadPool> {
    let (process, threads) = (process::id(), num_threads());
    loop {
        let newest = POOLS.load(Ordering::Acquire);
        let mut next = newest;
        // SAFETY: a published entry is never changed or freed.
        while let Some(entry) = unsafe { next.as_ref() } {
            if entry.process == process && entry.pool.current_num_threads() == threads {
                return Ok(&entry.pool);
            }
            next = entry.previous;
        }
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("shardmill-{index}"))
            .build()
            .map_err(|error| Error::TooLarge(format!("cannot start {threads} threads: {error}")))?;
        let entry = Box::into_raw(Box::new(PoolEntry { process, pool, previous: newest }));
        if POOLS.compare_exchange(newest, entry, Ordering::Release, Ordering::Relaxed).is_err() {
            // SAFETY: the entry came from `Box::into_raw` and was not published.
            drop(unsafe { Box::from_raw(entry) });
        }
    }
}
