//! Measures Runstream beside floors that do the least possible with the same bytes. Every subject
//! is a process of its own, and every comparison is a ratio of interleaved runs.

mod floor;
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
use runstream::Dialect;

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

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    Bursts,
    Library,
    Render,
    Server,
    Delay,
    Readers,
    Growth,
    Floods,
    Cluster,
    Takeover,
    Resumable,
    Peers,
}

/// The processes that the benchmark starts.
#[derive(Subcommand)]
enum Role {
    #[command(hide = true)]
    Upstream { certificates: Option<PathBuf> },
    #[command(hide = true)]
    Relay { upstream: String },
    #[command(hide = true)]
    Read {
        reader: readers::Reader,
        dialect: Dialect,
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
        Some(Role::Upstream { certificates }) => {
            process::one_thread()?.block_on(upstream::serve(certificates))
        }
        Some(Role::Relay { upstream }) => {
            tokio::runtime::Runtime::new()?.block_on(server::relay::serve(upstream))
        }
        Some(Role::Read { reader, dialect, job }) => {
            process::one_thread()?.block_on(readers::read(reader, dialect, job))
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
    let suites = if cli.suites.is_empty() { Suite::value_variants() } else { &cli.suites };
    for suite in suites {
        suite.measure(&mut bench)?;
    }
    bench.report.finish()
}

impl Suite {
    fn measure(self, bench: &mut Bench) -> Result<()> {
        let runtime = process::one_thread()?;
        match self {
            Self::Bursts => library::bursts(bench),
            Self::Library => library::paced(bench),
            Self::Render => render::measure(bench),
            Self::Server => runtime.block_on(server::paced::cpu_and_disk(bench)),
            Self::Delay => runtime.block_on(server::paced::delay(bench)),
            Self::Readers => runtime.block_on(server::reading::measure(bench)),
            Self::Growth => runtime.block_on(server::growth::measure(bench)),
            Self::Floods => runtime.block_on(server::floods::measure(bench)),
            Self::Cluster => runtime.block_on(server::cluster::measure(bench)),
            Self::Takeover => runtime.block_on(server::takeover::measure(bench)),
            Self::Resumable => runtime.block_on(server::resumable::measure(bench)),
            Self::Peers => peers::measure(bench),
        }
    }
}
