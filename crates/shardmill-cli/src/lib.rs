//! The `shardmill` command, as a function that the binary and the Python package both call.
//!
//! Results go to standard output or the named file; progress and messages go to standard error.

mod convert;
mod convert_arguments;
mod graph;
mod hints;
mod info;
mod launch;
mod matrix;
#[cfg_attr(not(feature = "hdf5"), path = "particles/disabled.rs")]
mod particles;
mod read_arguments;
mod report;
mod rows;
mod terminal;

use std::ffi::OsString;
use std::io;
use std::sync::Arc;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
pub use launch::Launch;
use terminal::Terminal;

use shardmill::{Error, Result, job};

/// Turns big ML and simulation data files into training-ready arrays.
#[derive(Parser)]
#[command(name = "shardmill", bin_name = "shardmill", version)]
#[command(after_help = "Example:\n  shardmill info train.libsvm")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Threads to use [default: SHARDMILL_NUM_THREADS, or this process's cores]
    #[arg(long, global = true, value_name = "N", help_heading = "General options")]
    threads: Option<usize>,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one value in a run")]
enum Command {
    Info(info::Info),
    Convert(convert_arguments::Convert),
    #[command(flatten)]
    Graph(graph::Command),
    #[command(flatten)]
    Particles(particles::ParticleCommand),
    #[command(flatten)]
    Matrix(matrix::Command),
}

impl Arguments {
    fn run(self, launch: &Launch) -> Result<()> {
        shardmill::set_num_threads(self.threads)?;
        match self.command {
            Command::Info(info) => info.run(),
            Command::Convert(request) => convert::run(&request),
            Command::Graph(command) => command.run(),
            Command::Particles(command) => command.run(launch),
            Command::Matrix(command) => command.run(),
        }
    }
}

/// Runs the command with `arguments`, the program's name first, and returns its exit status: 0,
/// 1 for bad data, 2 for bad usage, or 128 plus the signal that stopped it.
pub fn run(arguments: impl IntoIterator<Item = OsString>, launch: &Launch) -> u8 {
    let mut definition = Arguments::command();
    let parsed = definition
        .try_get_matches_from_mut(arguments)
        .and_then(|matches| Ok((Arguments::from_arg_matches(&matches)?, matches)));
    let (arguments, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => {
            error.print().ok();
            return error.exit_code() as u8;
        }
    };
    if matches!(arguments.command, Command::Particles(_)) {
        launch.mark_collective();
    }
    let terminal = Arc::new(Terminal::new(launch.is_reporter()));
    let outcome = job::run_with_monitor(terminal.clone(), || arguments.run(launch));
    terminal::clear_progress();
    match (outcome, terminal.signal()) {
        (Ok(()), _) => 0,
        (Err(_), Some(signal)) => 128 + signal,
        // The consumer, such as `head`, has read all that it needs.
        (Err(Error::Io { source, .. }), _) if source.kind() == io::ErrorKind::BrokenPipe => 0,
        (Err(error), _) => {
            if launch.is_reporter() {
                let subcommand =
                    matches.subcommand_name().and_then(|name| definition.find_subcommand(name));
                let message = error.render(&hints::FlagSyntax(subcommand.unwrap_or(&definition)));
                terminal::print_message(&format!("shardmill: {message}"));
            }
            launch.wait_for_reporter();
            if matches!(error, Error::Usage(_)) { 2 } else { 1 }
        }
    }
}
