//! Divides each row of a matrix file by its sum, in bounded memory.
//!
//! `cargo run --release --example sweep_file -- SOURCE TARGET`

use std::env;
use std::error::Error;

use shardmill::Part;
use shardmill::matrix::{Aggregate, Axis, Op, Sweep, open_matrix, sweep_file};
use shardmill::rows::ReadOptions;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, source_path, target_path] = &Vec::from_iter(env::args())[..] else {
        return Err("usage: sweep_file SOURCE TARGET".into());
    };
    let source = open_matrix(source_path, &ReadOptions::default())?;
    let sweep = Sweep::new(Op::Divide, Aggregate::Sum, Axis::Row);
    let summary = sweep_file(&sweep, &source, Part::FULL, target_path, None)?;
    println!("wrote {} x {} as {}", summary.row_count, summary.column_count, summary.format);
    Ok(())
}
