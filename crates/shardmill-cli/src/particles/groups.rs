//! `shardmill groups`.

use std::path::PathBuf;

use serde_json::json;
use shardmill::particles::groups::{GroupOptions, find_groups};
use shardmill::particles::snapshot::TypeSet;
use shardmill::{Communicator, Error, Result, comm};
use shardmill_io::is_input;

use super::arguments::{ExchangeArguments, LinkingArguments, SnapshotSource, validate_output};
use super::plot;
use crate::report;

/// Find a snapshot's friends-of-friends groups, and write their catalog
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shardmill groups snapdir_099 -o groups.hdf5 --plot masses.png\n  \
                        mpirun -n 64 shardmill groups snapdir_099 -o groups.hdf5 --min-size 32"
)]
pub struct GroupsCommand {
    #[command(flatten)]
    source: SnapshotSource,
    /// The catalog, with Gadget-4's dataset names
    #[arg(short, long, value_name = "OUT.hdf5")]
    output: PathBuf,
    /// The linking types: type numbers, or dark, gas, stars or all, with commas
    #[arg(long, default_value_t = GroupOptions::default().types)]
    types: TypeSet,
    /// Omit the member ids from the catalog
    #[arg(long)]
    no_members: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Plot the mass function
    #[arg(long, value_name = "OUT.png")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    linking: LinkingArguments,
    #[command(flatten)]
    exchange: ExchangeArguments,
}

impl GroupsCommand {
    pub fn run(self, comm: &dyn Communicator) -> Result<()> {
        let snapshot = self.source.open(comm)?;
        let plot_file = plot::create_output(self.plot.as_deref(), &snapshot, comm)?;
        comm::broadcast_from_root(comm, || {
            if let Some(plot) = &self.plot
                && (*plot == self.output || is_input(plot, [&self.output]))
            {
                return Err(Error::usage(format!("--plot and --output both name {plot:?}")));
            }
            validate_output(&snapshot, &self.output, "hdf5")
        })?;
        let mut options = self.linking.into_options();
        options.types = self.types;
        options.members = !self.no_members;
        options.exchange = self.exchange.to_options();
        let groups = find_groups(&snapshot, &options, comm)?;
        groups.save(&self.output, comm)?;
        comm::broadcast_from_root(comm, || {
            plot_file.map_or(Ok(()), |plot_file| plot::draw_mass_function(plot_file, &groups))?;
            let sizes = groups.table().iter().map(|group| group.size);
            let summary = json!({
                "groups": sizes.len(),
                "members": sizes.clone().sum::<u64>(),
                "largest": sizes.max(),
                "linking_length": groups.linking_length(),
            });
            report::print(&summary, self.json)
        })
    }
}
