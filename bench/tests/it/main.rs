//! Keeps the benchmark working. Its figures mean nothing at this size, and are not judged.

use std::process::Command;

use runstream_testkit::{Postgres, skip};

/// `cargo test --workspace` has built the `runstream` binary beside the benchmark.
fn shows(suites: &[&str], rows: &[&str]) -> std::io::Result<()> {
    let mut bench = Command::new(env!("CARGO_BIN_EXE_runstream-bench"));
    let output = bench.args(suites).args(["--shrink", "100", "--rounds", "1"]).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let table = String::from_utf8_lossy(&output.stdout);
    assert!(rows.iter().all(|row| table.contains(row)), "{table}");
    Ok(())
}

#[test]
fn the_library_is_measured() -> std::io::Result<()> {
    let rows = ["gemini: library ÷", "bedrock: library ÷", "TLS: library ÷", "code block ÷ 100 KB"];
    shows(&["bursts", "library", "render"], &rows)
}

#[test]
fn growth_is_measured() -> std::io::Result<()> {
    shows(&["growth"], &["The last step of 1000", "turn 1,000 ÷ turn 100", "time for a list"])
}

#[test]
fn the_server_is_measured() -> std::io::Result<()> {
    if Command::new("nginx").arg("-v").output().is_err() {
        skip("nginx is not installed");
        return Ok(());
    }
    shows(
        &["server", "delay", "readers"],
        &["server ÷ relay", "beyond one fsync", "stalled reader", "22 MB file"],
    )
}

#[test]
fn floods_are_measured() -> std::io::Result<()> {
    shows(
        &["floods"],
        &["30 MB, from a token: peak MB", "20 places, from a key: others refused | 0"],
    )
}

#[test]
fn a_cluster_is_measured() -> std::io::Result<()> {
    let rows = ["another node: p99", "write-ahead log", "until all go on"];
    Postgres::start().map_or(Ok(()), |_| shows(&["cluster", "takeover"], &rows))
}

#[test]
fn an_ai_sdk_app_is_measured() -> std::io::Result<()> {
    let packages = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/node/node_modules");
    if Command::new("redis-server").arg("-v").output().is_err() || !std::fs::exists(packages)? {
        skip("this needs redis-server, and `npm ci` in bench/peers/node");
        return Ok(());
    }
    shows(&["resumable"], &["with Durable Streams", "the recipe ÷ Runstream alone"])
}
