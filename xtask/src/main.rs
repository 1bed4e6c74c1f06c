//! The project's chores.

mod bench;
mod picture;
mod release;
mod shell;
mod test;

use anyhow::{Result, bail};

use crate::shell::{cargo, run};

const USAGE: &str = "\
cargo xtask test [STAGE]...     lint and test everything, or only: lint, rust, python, web
cargo xtask bench [ARGUMENT]... measure a release build; see `cargo xtask bench --help`
cargo xtask chaos [KILLS [SEED]] kill the server in mid-run, 200 times by default
cargo xtask chaos cluster [FAULTS [SEED]] trouble three nodes and their database, 50 times by default
cargo xtask simulate [SEED | FROM..TO] check 100,000 simulated histories, those of a range, or tell one
cargo xtask release             make the crates and the wheel, and try each way to install
cargo xtask picture [FLAG]...   make docs/run.svg from a real run, with more flags for `runstream run`";

fn main() -> Result<()> {
    std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first().map(|(task, rest)| (task.as_str(), rest)) {
        Some(("test", stages)) => test::execute(stages),
        Some(("bench", rest)) => bench::execute(rest),
        Some(("chaos", rest)) => chaos(rest),
        Some(("simulate", rest)) => {
            run(cargo("run --profile simulation --package runstream-simulation --").args(rest))
        }
        Some(("release", [])) => release::execute(),
        Some(("picture", rest)) => picture::execute(rest),
        Some(("help" | "--help" | "-h", _)) | None => {
            println!("{USAGE}");
            Ok(())
        }
        Some((other, _)) => bail!("there is no task `{other}`\n{USAGE}"),
    }
}

fn chaos(arguments: &[String]) -> Result<()> {
    let (round, faults, arguments) = match arguments {
        [first, rest @ ..] if first == "cluster" => ("chaos::cluster", "50", rest),
        _ => ("chaos::killed_servers", "200", arguments),
    };
    let mut test =
        cargo(&format!("test --workspace --all-features --test it -- {round} --nocapture"));
    test.env("RUNSTREAM_CHAOS_FAULTS", arguments.first().map_or(faults, String::as_str));
    run(test.envs(arguments.get(1).map(|seed| ("RUNSTREAM_CHAOS_SEED", seed))))
}
