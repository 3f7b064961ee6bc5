//! The binary itself. The Python tests cover the commands in depth, through the same function.

use std::fs;
use std::process::Command;

#[test]
fn exit_status_distinguishes_success_data_error_and_usage_error() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("valid.csv"), "1,3\n2,2\n").unwrap();
    fs::write(directory.path().join("invalid.csv"), "1,3\n2\n").unwrap();
    let run_sweep = |source: &str, op: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shardmill"));
        command.args(["sweep", source, "out.csv", "--op", op, "--aggregate", "sum"]);
        command.current_dir(&directory).output().unwrap().status.code()
    };
    assert_eq!(
        [run_sweep("valid.csv", "/"), run_sweep("invalid.csv", "/"), run_sweep("valid.csv", "?")],
        [0, 1, 2].map(Some)
    );
    assert_eq!(
        fs::read_to_string(directory.path().join("out.csv")).unwrap(),
        "0.25,0.75\n0.5,0.5\n"
    );
}
