//! Runs histories, each of which a seed decides, and checks Runstream's promises after each.
//! `docs/simulation.md` says how.

mod agents;
mod checks;
mod cluster;
mod commands;
mod deletions;
mod faults;
mod history;
mod ledger;
mod machine;
mod messages;
mod readers;
mod runner;
mod scenario;

use std::{env, ops::Range, process::ExitCode};

const USAGE: &str = "\
simulate            run the histories of the seeds 0..100000, on all cores
simulate FROM..TO   run those from one seed up to, and not including, another
simulate SEED       run one, and tell all that happens in it";

fn main() -> ExitCode {
    if !cfg!(target_os = "linux") {
        eprintln!("The simulation runs only on Linux.");
        return ExitCode::from(2);
    }
    let outcome = match &Vec::from_iter(env::args().skip(1))[..] {
        [] => Some(runner::run_all(0..100_000)),
        [one] if one == "--help" || one == "-h" => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        [one] => one.parse().ok().map(runner::tell).or_else(|| range(one).map(runner::run_all)),
        _ => None,
    };
    match outcome {
        Some(Ok(true)) => return ExitCode::SUCCESS,
        Some(Ok(false)) => return ExitCode::FAILURE,
        Some(Err(error)) => eprintln!("A history could not be started: {error}."),
        None => eprintln!("Give one seed, or a range that holds some.\n{USAGE}"),
    }
    ExitCode::from(2)
}

fn range(text: &str) -> Option<Range<u64>> {
    let (from, to) = text.split_once("..")?;
    Some(from.parse().ok()?..to.parse().ok()?).filter(|seeds| !seeds.is_empty())
}
