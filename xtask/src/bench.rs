//! `cargo xtask bench`

use std::process::Command;

use anyhow::Result;

use crate::shell::{cargo, command, run, target};

pub(crate) fn execute(arguments: &[String]) -> Result<()> {
    let names = |word: &str| arguments.iter().any(|argument| argument == word);
    let names_a_suite = arguments.iter().any(|it| it.bytes().all(|byte| byte.is_ascii_lowercase()));
    let wants = |suite| names(suite) || !(names("--help") || names_a_suite);
    run(&mut cargo(
        "build --release --locked --no-default-features -p runstream-cli -p runstream-bench",
    ))?;
    if wants("peers") || wants("resumable") {
        run(command("npm ci --no-audit --no-fund").current_dir("bench/peers/node"))?;
    }
    if wants("resumable") {
        run(&mut pip_install("dbos", "requirements-dbos.txt")?)?;
    }
    if wants("peers") {
        install_peers()?;
    }
    run(Command::new(target("release/runstream-bench")).args(arguments))
}

/// Each comes from its registry, and our Python package is installed as a user would install it.
fn install_peers() -> Result<()> {
    let mut build = cargo("build --release --locked --ignore-rust-version --target-dir");
    run(build.arg(target("peers")).current_dir("bench/peers/rust"))?;
    let mut pip = pip_install("python", "requirements.txt")?;
    run(pip.arg("./sdk/python").env("CARGO_TARGET_DIR", target("")))
}

/// Makes a virtual environment of this name, and gives the command that fills it.
fn pip_install(environment: &str, requirements: &str) -> Result<Command> {
    let environment = target("peers").join(environment);
    run(command("python3 -m venv").arg(&environment))?;
    let mut pip = Command::new(environment.join("bin/pip"));
    pip.args(["install", "-qr", &format!("bench/peers/python/{requirements}")]);
    Ok(pip)
}
