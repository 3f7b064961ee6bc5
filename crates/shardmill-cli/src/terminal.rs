//! The command's job monitor: a progress bar on a terminal, and signals that cancel the job.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use indicatif::{ProgressBar, ProgressStyle};
use shardmill_core::sanitize_for_terminal;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use shardmill::job::Monitor;
use shardmill::{Error, Result};

/// It draws on standard error, and only if that is a terminal.
static PROGRESS_BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::no_length);

pub struct Terminal {
    shows_progress: bool,
    signal: Arc<AtomicUsize>,
}

impl Terminal {
    pub fn new(shows_progress: bool) -> Self {
        let signal = Arc::default();
        let is_stopping = Arc::new(AtomicBool::new(false));
        for number in [SIGINT, SIGTERM] {
            // The first signal lets the job remove its unfinished files. A second ends it at once.
            flag::register_conditional_default(number, is_stopping.clone()).ok();
            flag::register(number, is_stopping.clone()).ok();
            flag::register_usize(number, Arc::clone(&signal), number as usize).ok();
        }
        Self { shows_progress, signal }
    }

    /// The signal that asked the command to stop.
    pub fn signal(&self) -> Option<u8> {
        Some(self.signal.load(Ordering::Relaxed) as u8).filter(|&signal| signal != 0)
    }
}

impl Monitor for Terminal {
    fn is_cancelled(&self) -> bool {
        self.signal().is_some()
    }

    fn begin_stage(&self, stage: &str, step_count: Option<u64>) {
        if !self.shows_progress {
            return;
        }
        let template = match step_count {
            Some(_) => "{msg:12} {wide_bar} {percent:>3}%, {eta} left",
            None => "{msg:12} {spinner} {elapsed}",
        };
        PROGRESS_BAR
            .set_style(ProgressStyle::with_template(template).expect("both templates are valid"));
        PROGRESS_BAR.set_message(stage.to_owned());
        PROGRESS_BAR.set_length(step_count.unwrap_or(u64::MAX));
        PROGRESS_BAR.reset();
    }

    fn report_progress(&self, step_count: u64) {
        if self.shows_progress {
            PROGRESS_BAR.inc(step_count);
        }
    }
}

pub fn clear_progress() {
    PROGRESS_BAR.finish_and_clear();
}

/// Prints a result on standard output.
pub fn print_result(text: &str) -> Result<()> {
    clear_progress();
    writeln!(io::stdout(), "{text}").map_err(|error| Error::io("standard output", error))
}

/// Prints a message on standard error.
pub fn print_message(text: &str) {
    clear_progress();
    writeln!(io::stderr(), "{}", sanitize_for_terminal(text)).ok();
}
