//! Keeps the benchmark working. Its figures mean nothing at this size, and are not judged.

use std::process::Command;

#[test]
fn every_suite_runs_on_a_small_workload() -> std::io::Result<()> {
    // `cargo test --workspace` has built the `runstream` binary beside it.
    let mut bench = Command::new(env!("CARGO_BIN_EXE_runstream-bench"));
    let output = bench.args(["--shrink", "100", "--rounds", "1"]).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let table = String::from_utf8_lossy(&output.stdout);
    for row in
        ["library ÷ parsing floor", "code block ÷ 100 KB", "server ÷ relay", "stalled reader"]
    {
        assert!(table.contains(row), "{table}");
    }
    Ok(())
}
