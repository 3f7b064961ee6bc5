//! Parallel loops whose outcome does not depend on the number of threads.
//!
//! Tasks start in order and results are returned in order. Of several errors, that of the earliest
//! task is reported, as in a serial loop. The calling thread runs tasks too, so a loop of one task
//! wakes no other thread. Aim for tasks of 0.1 to 100 ms: cancellation is polled between them.

mod loops;
mod ordered;
mod pool;
mod read_ahead;

pub use loops::{for_each, for_each_with, map};
pub use ordered::{OrderedPermit, for_each_ordered};
pub use pool::{num_threads, set_num_threads, share_cores_among};
pub use read_ahead::for_each_with_read_ahead;
