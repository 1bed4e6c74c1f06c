//! Our Rust library and Python package beside other agent runtimes, whose programs are in `peers/`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use runstream::Dialect;

use crate::{
    Bench,
    report::Series,
    subject::Subject,
    workload::{Content, Workload},
};

const COLUMNS: [&str; 6] = [
    "Burst, µs a delta",
    "1 MB argument, ms",
    "Paced, µs a delta",
    "Paced, KB a run",
    "Stalled, MB",
    "500 steps, ms a step",
];
const BURST: usize = 0;
const STEPS: usize = 5;

struct Entrant {
    name: &'static str,
    subject: Subject,
    /// As many paced runs as one core keeps up with.
    paced_runs: u64,
    figures: [Series; COLUMNS.len()],
}

/// The folder of the peers' programs, and the one where `cargo xtask bench` builds and installs them.
pub(crate) fn folders() -> Result<(PathBuf, PathBuf)> {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("peers");
    Ok((sources, std::env::current_exe()?.with_file_name("../peers")))
}

pub(crate) fn measure(bench: &mut Bench) -> Result<()> {
    let (sources, built) = folders()?;
    let upstream = &bench.upstream;
    let rust = |name: &str| Subject::new(upstream, [built.join("release").join(name)]);
    let python = |file: &str| {
        Subject::new(upstream, [built.join("python/bin/python"), sources.join("python").join(file)])
    };
    let mut entrants = [
        ("Runstream, Rust", Subject::own(upstream, "library", Dialect::OpenAiChat)?, 500),
        ("kova-sdk", rust("kova"), 500),
        ("rig", rust("rig"), 500),
        ("ai", Subject::new(upstream, ["node".into(), sources.join("node/ai.js")]), 50),
        ("Runstream, Python", python("runstream_sync.py"), 50),
        ("Runstream, asyncio", python("runstream_async.py"), 50),
        ("openai-agents", python("openai_agents.py"), 50),
        ("pydantic-ai", python("pydantic_agents.py"), 50),
    ]
    .map(|(name, subject, paced_runs)| Entrant {
        name,
        subject,
        paced_runs,
        figures: Default::default(),
    });
    let measures: [fn(&mut Entrant, u64) -> Result<()>; 5] = [burst, argument, paced, stall, steps];
    for measure in measures {
        for _ in 0..bench.rounds.min(3) {
            entrants.iter_mut().try_for_each(|entrant| measure(entrant, bench.shrink))?;
        }
    }

    let [ours, kova, rig, ai, python, asyncio, agents, pydantic] =
        entrants.each_ref().map(|entrant| &entrant.figures[BURST]);
    let python_peer = agents.combine(pydantic, f64::min);
    let any_peer =
        kova.combine(rig, f64::min).combine(ai, f64::min).combine(&python_peer, f64::min);
    let report = &mut bench.report;
    report.judge_at_least("Burst: fastest peer ÷ library", &any_peer.over(ours), 1.0);
    for (name, ours) in [("stream", python), ("astream", asyncio)] {
        let measure = format!("Burst: faster Python peer ÷ our `{name}`");
        report.judge_at_least(&measure, &python_peer.over(ours), 15.0);
    }
    let step = entrants[0].figures[STEPS].over(&entrants[1].figures[STEPS]);
    report.judge("A step of a 500-step run: library ÷ kova-sdk", &step, 1.0);
    report.append(COLUMNS, entrants.iter().map(|it| (it.name, it.figures.each_ref())));
    for entrant in &entrants[4..6] {
        stalled_growth(bench, entrant)?;
    }
    Ok(())
}

fn burst(entrant: &mut Entrant, shrink: u64) -> Result<()> {
    let workload = Workload::burst(Content::Words, 20_000 / shrink);
    let cost = entrant.subject.cost(1, workload)?;
    entrant.figures[BURST].0.push(cost.cpu_micros / workload.deltas as f64);
    Ok(())
}

fn argument(entrant: &mut Entrant, shrink: u64) -> Result<()> {
    let cost = entrant.subject.cost(1, Workload::burst(Content::WideArguments, 20_000 / shrink))?;
    entrant.figures[1].0.push(cost.cpu_micros / 1000.0);
    Ok(())
}

fn paced(entrant: &mut Entrant, shrink: u64) -> Result<()> {
    let runs = entrant.paced_runs.div_ceil(shrink);
    let workload = Workload::paced(Content::Words, 150 / shrink);
    let cost = entrant.subject.cost(runs, workload)?;
    entrant.figures[2].0.push(cost.cpu_micros / (runs * workload.deltas) as f64);
    entrant.figures[3].0.push(cost.peak_kb / runs as f64);
    Ok(())
}

fn stall(entrant: &mut Entrant, shrink: u64) -> Result<()> {
    entrant.figures[4].0.push(entrant.subject.stalled(1_000_000 / shrink)?.peak_kb / 1000.0);
    Ok(())
}

fn steps(entrant: &mut Entrant, shrink: u64) -> Result<()> {
    let workload = Workload::burst(Content::Steps, 500 / shrink);
    let cost = entrant.subject.cost(1, workload)?;
    entrant.figures[STEPS].0.push(cost.cpu_micros / 1000.0 / workload.deltas as f64);
    Ok(())
}

/// A reader's buffers take some memory whatever waits behind them, so this compares two backlogs.
fn stalled_growth(bench: &mut Bench, entrant: &Entrant) -> Result<()> {
    let peak = |deltas: u64| entrant.subject.stalled(deltas / bench.shrink).map(|it| it.peak_kb);
    let growth = (0..bench.rounds.min(3)).map(|_| Ok(peak(1_000_000)? - peak(20_000)?));
    let growth = Series(growth.collect::<Result<_>>()?);
    let measure =
        format!("{}, stalled: KB more with a million deltas waiting than 20,000", entrant.name);
    bench.report.judge(&measure, &growth, 500.0);
    Ok(())
}
