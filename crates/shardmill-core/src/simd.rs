//! Chooses vector instructions at run time, so that one build is fast on every CPU.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use fearless_simd::Level;

/// The levels that this CPU can run, best first, ending with `"portable"`. Tests run each.
pub fn list_levels() -> Vec<(&'static str, Level)> {
    let mut levels = Vec::new();
    #[cfg(target_arch = "x86_64")]
    {
        let best = Level::new();
        levels.extend(best.as_avx512().map(|token| ("avx512", Level::Avx512(token))));
        levels.extend(best.as_avx2().map(|token| ("avx2", Level::Avx2(token))));
    }
    levels.push(("portable", Level::baseline()));
    levels
}

/// The index in [`list_levels`] of the level in use, and the levels.
fn get_selection() -> &'static (AtomicUsize, Vec<(&'static str, Level)>) {
    static SELECTION: OnceLock<(AtomicUsize, Vec<(&str, Level)>)> = OnceLock::new();
    SELECTION.get_or_init(|| {
        let (levels, requested) =
            (list_levels(), std::env::var("SHARDMILL_SIMD").unwrap_or_default());
        (levels.iter().position(|(name, _)| *name == requested).unwrap_or(0).into(), levels)
    })
}

/// The name and the level that kernels use: the best, unless `SHARDMILL_SIMD` names another that
/// is in [`list_levels`]. Results never depend on it.
pub fn get_selected() -> (&'static str, Level) {
    let (selected_index, levels) = get_selection();
    levels[selected_index.load(Ordering::Relaxed)]
}

/// Runs `work` at each level of [`list_levels`], so that tests can compare the results.
pub fn run_at_each_level<R>(mut work: impl FnMut() -> R) -> Vec<R> {
    let (selected_index, levels) = get_selection();
    let previous_index = selected_index.load(Ordering::Relaxed);
    let run = |level| {
        selected_index.store(level, Ordering::Relaxed);
        work()
    };
    let results = (0..levels.len()).map(run).collect();
    selected_index.store(previous_index, Ordering::Relaxed);
    results
}

/// The level of [`get_selected`], for `fearless_simd::dispatch!`.
pub fn get_level() -> Level {
    get_selected().1
}
