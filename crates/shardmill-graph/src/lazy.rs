//! Fallible lazy initialization that is safe across `fork`.

use std::sync::OnceLock;

use shardmill_core::Result;

/// Returns the value in `cell`, calling `init` if it is empty.
///
/// `init` runs outside the lock, so two threads may both call it. A lock held during a long `init`
/// would never be released in a child process forked meanwhile.
pub fn get_or_try_init<T>(cell: &OnceLock<T>, init: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => init().map(|value| cell.get_or_init(|| value)),
    }
}
