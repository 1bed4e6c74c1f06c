//! Candle takes minutes to build, and is built again if a feature of any crate below it changes.

use std::{collections::BTreeSet, process::Command};

/// The crates below candle-core, each with the features that `selection` gives it.
fn below_candle(selection: &str) -> BTreeSet<String> {
    let arguments = format!("tree --prefix=depth --no-dedupe --prune=runstream-agent {selection}");
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(arguments.split(' ')).arg("--format= {p} {f}").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    let rows = tree.lines().filter_map(|line| {
        let (depth, package) = line.split_once(' ')?;
        Some((depth.parse::<u32>().ok()?, package))
    });
    let mut rows = rows.skip_while(|(_, package)| !package.starts_with("candle-core "));
    let (top, _) = rows.next().unwrap();
    rows.take_while(|(depth, _)| *depth > top).map(|(_, package)| package.into()).collect()
}

#[test]
fn cargo_run_and_the_tests_share_one_build_of_candle() {
    let run = below_candle("-p runstream-cli --edges=no-dev");
    assert!(run.iter().any(|package| package.starts_with("gemm ")));
    for tests in ["--workspace", "-p runstream-cli", "-p runstream-local"] {
        let tested = below_candle(tests);
        let differences: Vec<_> = run.symmetric_difference(&tested).collect();
        assert!(
            differences.is_empty(),
            "`cargo test {tests}` would build candle again. Name the extra features in \
             crates/local/Cargo.toml: {differences:#?}"
        );
    }
}
