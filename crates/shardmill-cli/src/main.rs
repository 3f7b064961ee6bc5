//! The `shardmill` command. The Python package installs the same one.

use std::process::ExitCode;

use shardmill_cli::Launch;

fn main() -> ExitCode {
    shardmill_cli::run(std::env::args_os(), &Launch::default()).into()
}
