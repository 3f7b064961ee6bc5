//! Large allocations that return an error instead of aborting, and that request huge pages: page
//! faults on small pages can take a third of a fast kernel's time.

mod allocation;
mod limit;

pub use allocation::*;
pub use limit::{get_available, get_limit};
