//! Invariants that hold for arbitrary input. `scripts/fuzz` searches for input that violates them,
//! and the tests replay its findings and the seeds, truncated and with flipped bits.

mod checks;
mod chunks;
mod graphs;
mod matrices;
mod rows;

use checks::read_files;

/// One parser.
#[derive(Debug)]
pub struct Target {
    /// Its name for `scripts/fuzz`, and its directory in `regressions`.
    pub name: &'static str,
    /// Panics if the parser violates an invariant on the input.
    pub check: fn(&[u8]),
    create_seeds: fn() -> Vec<Vec<u8>>,
}

/// All fuzz targets.
pub const TARGETS: [Target; 8] = [
    Target::new("libsvm", rows::check_libsvm, rows::create_libsvm_seeds),
    Target::new("csv", rows::check_csv, rows::create_csv_seeds),
    Target::new("uri", rows::check_uri, rows::create_uri_seeds),
    Target::new("dgl", graphs::check_dgl, graphs::load_seeds),
    Target::new("entries", matrices::check_text, matrices::create_text_seeds),
    Target::new("blocks", matrices::check_binary, matrices::create_block_seeds),
    Target::new("numpy", matrices::check_binary, matrices::create_numpy_seeds),
    Target::new("chunk", chunks::check_chunk, chunks::create_seeds),
];

impl Target {
    const fn new(name: &'static str, check: fn(&[u8]), create_seeds: fn() -> Vec<Vec<u8>>) -> Self {
        Self { name, check, create_seeds }
    }

    /// Returns the valid seeds and the regression inputs.
    pub fn load_inputs(&self) -> Vec<Vec<u8>> {
        [(self.create_seeds)(), read_files(&format!("regressions/{}", self.name), "")].concat()
    }
}
