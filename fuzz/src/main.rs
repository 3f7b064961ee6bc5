//! The entry point for libFuzzer. One binary serves all targets, so that it is linked once.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use shardmill_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("SHARDMILL_FUZZ_TARGET").expect("scripts/fuzz names the target");
    TARGETS.iter().find(|target| target.name == name).expect("there is no such target")
});

fn write_seeds() {
    let corpus = format!("{}/corpus/{}", env!("CARGO_MANIFEST_DIR"), TARGET.name);
    for (index, seed) in TARGET.load_inputs().iter().enumerate() {
        fs::write(format!("{corpus}/seed-{index}"), seed)
            .expect("scripts/fuzz creates the directory");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |bytes: &[u8]| (TARGET.check)(bytes));
