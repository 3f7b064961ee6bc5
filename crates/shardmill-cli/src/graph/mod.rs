//! The commands for graphs.

mod adjacency;
mod convert;
mod describe;
mod select;
mod walk;

pub use convert::{convert, is_graph_conversion};
pub use describe::describe;

use shardmill::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Walk(walk::Walk),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Walk(walk) => walk.run(),
        }
    }
}
