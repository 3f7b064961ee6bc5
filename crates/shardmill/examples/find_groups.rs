//! Finds the friends-of-friends groups of a snapshot.
//!
//! `cargo run --release --example find_groups -- SNAPSHOT`

use std::env;
use std::error::Error;

use shardmill::comm::SingleProcess;
use shardmill::particles::groups::{GroupOptions, find_groups};
use shardmill::particles::snapshot::Snapshot;

fn main() -> Result<(), Box<dyn Error>> {
    let snapshot = Snapshot::open(env::args().nth(1).ok_or("usage: find_groups SNAPSHOT")?)?;
    // With the `mpi` feature, pass `shardmill::mpi::Mpi` to divide the work among ranks.
    let groups = find_groups(&snapshot, &GroupOptions::default(), &SingleProcess)?;
    println!("{} groups", groups.table().len());
    for group in groups.table().iter().take(5) {
        println!("{} particles at {:?}", group.size, group.center);
    }
    Ok(())
}
