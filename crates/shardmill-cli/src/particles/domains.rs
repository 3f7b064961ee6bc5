//! `shardmill domains`.

use std::path::PathBuf;

use serde_json::{Value, json};
use shardmill::particles::domains::{DomainMethod, DomainOptions, Domains, decompose};
use shardmill::particles::snapshot::TypeSet;
use shardmill::{Communicator, Result, comm};

use super::arguments::{ExchangeArguments, SnapshotSource};
use super::plot;
use crate::report;

/// Split a snapshot's box into domains, and count the particles in each
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shardmill domains snapdir_099 -n 64 --plot domains.png\n  \
                        mpirun -n 4 shardmill domains snapdir_099 --types dark --baryons")]
pub struct DomainsCommand {
    #[command(flatten)]
    source: SnapshotSource,
    /// The number of domains [default: the number of MPI ranks]
    #[arg(short = 'n', long = "domains", value_name = "P")]
    domain_count: Option<usize>,
    /// curve (equal loads) or grid (equal volumes)
    #[arg(long, default_value_t = DomainOptions::default().method)]
    method: DomainMethod,
    /// Type numbers, or all, dark, gas, stars or black_holes, with commas
    #[arg(long, default_value_t = DomainOptions::default().types)]
    types: TypeSet,
    /// Count baryons separately, and balance only the other types
    #[arg(long)]
    baryons: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Plot the projected density and the domain boundaries
    #[arg(long, value_name = "OUT.png")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    exchange: ExchangeArguments,
}

impl DomainsCommand {
    pub fn run(self, comm: &dyn Communicator) -> Result<()> {
        let snapshot = self.source.open(comm)?;
        let plot_file = plot::create_output(self.plot.as_deref(), &snapshot, comm)?;
        let mut options = DomainOptions::default();
        options.types = self.types;
        options.baryons = self.baryons;
        options.method = self.method;
        options.exchange = self.exchange.to_options();
        let domains =
            decompose(&snapshot, self.domain_count.unwrap_or(comm.part().count()), &options, comm)?;
        let density = self
            .plot
            .map(|_| domains.compute_projection(plot::get_histogram_shape(&domains), comm))
            .transpose()?;
        comm::broadcast_from_root(comm, || {
            if let Some((plot_file, density)) = plot_file.zip(density) {
                plot::draw_domains(plot_file, &domains, &density)?;
            }
            report::print(&build_report(&domains), self.json)
        })
    }
}

fn build_report(domains: &Domains) -> Value {
    let counts = domains.counts();
    let rows = counts.iter().enumerate().map(|(domain, count)| {
        let mut row = json!({"domain": domain, "particles": count});
        for (ptype, counts) in domains.counts_by_type() {
            row[format!("type_{ptype}")] = counts[domain].into();
        }
        row
    });
    json!({
        "method": domains.method().name(),
        "grid": domains.grid(),
        "types": domains.types(),
        "particles": counts.iter().sum::<u64>(),
        "domains": rows.collect::<Vec<_>>(),
        "imbalance": (domains.imbalance() * 1e6).round() / 1e6,
    })
}
