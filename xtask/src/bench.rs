//! `cargo xtask bench`

use std::process::Command;

use anyhow::Result;

use crate::shell::{cargo, command, run, target};

const SUITES: [&str; 8] =
    ["library", "render", "server", "growth", "floods", "cluster", "resumable", "peers"];

pub(crate) fn execute(arguments: &[String]) -> Result<()> {
    let names = |word: &str| arguments.iter().any(|argument| argument == word);
    let with_peers = names("peers") || !(names("--help") || SUITES.into_iter().any(names));
    run(&mut cargo(
        "build --release --locked --no-default-features -p runstream-cli -p runstream-bench",
    ))?;
    if with_peers || names("resumable") {
        run(command("npm ci --no-audit --no-fund").current_dir("bench/peers/node"))?;
    }
    if with_peers {
        install_peers()?;
    }
    run(Command::new(target("release/runstream-bench")).args(arguments))
}

/// Each comes from its registry, and our Python package is installed as a user would install it.
fn install_peers() -> Result<()> {
    let mut build = cargo("build --release --locked --ignore-rust-version --target-dir");
    run(build.arg(target("peers")).current_dir("bench/peers/rust"))?;
    run(command("python3 -m venv").arg(target("peers/python")))?;
    let mut pip = Command::new(target("peers/python/bin/pip"));
    pip.args(["install", "-qr", "bench/peers/python/requirements.txt", "./sdk/python"]);
    run(pip.env("CARGO_TARGET_DIR", target("")))
}
