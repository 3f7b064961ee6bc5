//! Opens a data set once, and scans its parts in parallel workers.
//!
//! `cargo run --release --example scan_rows -- FILE [WORKER_COUNT]`

use std::error::Error;
use std::{env, thread};

use shardmill::Part;
use shardmill::rows::{DEFAULT_BATCH_BYTES, ReadOptions, RowSource, open_rows};

fn count_rows(source: &RowSource, part: Part) -> shardmill::Result<usize> {
    source.scan(part, DEFAULT_BATCH_BYTES)?.map(|batch| Ok(batch?.len())).sum()
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("usage: scan_rows FILE [WORKER_COUNT]")?;
    let worker_count = env::args().nth(2).map_or(Ok(4), |text| text.parse())?;

    let source = &open_rows(path.as_str(), &ReadOptions::default())?;
    println!("{} with {} features", source.format(), source.schema().feature_count);

    // For workers in other processes, send `source.to_bytes()`.
    thread::scope(|scope| {
        let spawn_worker = |part| scope.spawn(move || count_rows(source, part));
        let workers = Vec::from_iter(Part::all(worker_count).map(spawn_worker));
        for (index, worker) in workers.into_iter().enumerate() {
            println!("part {index}: {} rows", worker.join().expect("a worker panicked")?);
        }
        Ok(())
    })
}
