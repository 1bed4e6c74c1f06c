//! Measures Runstream beside floors that do the least possible with the same bytes. Every subject
//! is a process of its own, and every comparison is a ratio of interleaved runs.

mod frames;
mod library;
mod peers;
mod process;
mod readers;
mod render;
mod report;
mod server;
mod subject;
mod upstream;
mod workload;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};

use crate::{process::Service, report::Report};

#[derive(Parser)]
struct Cli {
    /// What to measure [default: all]
    suites: Vec<Suite>,
    /// Interleaved rounds for each comparison
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Divide every workload by this, to try the benchmark itself; targets are then not judged
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=100))]
    shrink: u64,
    /// The `runstream` binary [default: the one beside this]
    #[arg(long)]
    binary: Option<PathBuf>,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    Library,
    Render,
    Server,
    Growth,
    Floods,
    Cluster,
    Resumable,
    Peers,
}

/// The processes that the benchmark starts.
#[derive(Subcommand)]
enum Role {
    #[command(hide = true)]
    Upstream,
    #[command(hide = true)]
    Relay { upstream: String },
    #[command(hide = true)]
    Read {
        reader: readers::Reader,
        #[command(flatten)]
        job: subject::Job,
    },
    #[command(hide = true)]
    Draw { text: render::Text, bytes: u64 },
}

/// What the suites share.
struct Bench {
    upstream: String,
    binary: PathBuf,
    rounds: u32,
    shrink: u64,
    report: Report,
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    process::allow_many_sockets()?;
    match cli.role {
        Some(Role::Upstream) => process::one_thread()?.block_on(upstream::serve()),
        Some(Role::Relay { upstream }) => {
            tokio::runtime::Runtime::new()?.block_on(server::relay::serve(upstream))
        }
        Some(Role::Read { reader, job }) => {
            process::one_thread()?.block_on(readers::read(reader, job))
        }
        Some(Role::Draw { text, bytes }) => render::draw(text, bytes),
        None => measure(cli),
    }
}

fn measure(cli: Cli) -> Result<()> {
    let upstream = Service::start(process::this(&["upstream"])?)?;
    let mut bench = Bench {
        upstream: format!("{}/v1", upstream.url),
        binary: cli.binary.unwrap_or(std::env::current_exe()?.with_file_name("runstream")),
        rounds: cli.rounds,
        shrink: cli.shrink,
        report: Report::start(cli.shrink == 1),
    };
    let wanted = |suite| cli.suites.is_empty() || cli.suites.contains(&suite);
    if wanted(Suite::Library) {
        library::measure(&mut bench)?;
    }
    if wanted(Suite::Render) {
        render::measure(&mut bench)?;
    }
    if wanted(Suite::Server) {
        process::one_thread()?.block_on(server::measure(&mut bench))?;
    }
    if wanted(Suite::Growth) {
        process::one_thread()?.block_on(server::measure_growth(&mut bench))?;
    }
    if wanted(Suite::Floods) {
        process::one_thread()?.block_on(server::floods::measure(&mut bench))?;
    }
    if wanted(Suite::Cluster) {
        process::one_thread()?.block_on(server::cluster::measure(&mut bench))?;
    }
    if wanted(Suite::Resumable) {
        process::one_thread()?.block_on(server::resumable::measure(&mut bench))?;
    }
    if wanted(Suite::Peers) {
        let built = std::env::current_exe()?.with_file_name("../peers");
        peers::measure(&mut bench, &built)?;
    }
    bench.report.finish()
}
