//! The Rust library beside two floors.

use anyhow::Result;

use crate::{
    Bench,
    report::Series,
    subject::Subject,
    workload::{Content, Workload},
};

pub(crate) fn measure(bench: &mut Bench) -> Result<()> {
    let burst = Workload::burst(Content::Words, 500_000 / bench.shrink);
    compare(bench, "Burst", 1, burst, 1.2)?;
    let paced = Workload::paced(Content::Words, 250 / bench.shrink);
    compare(bench, "Paced", 500 / bench.shrink, paced, 1.1)?;

    let library = Subject::own(&bench.upstream, "library")?;
    for (name, content) in [("text", Content::Words), ("arguments", Content::Arguments)] {
        let cpu = |deltas: u64| {
            let workload = Workload::burst(content, deltas / bench.shrink);
            library.cost(1, workload).map(|cost| cost.cpu_micros)
        };
        let ratios = (0..bench.rounds * 3).map(|_| Ok(cpu(1_000_000)? / cpu(100_000)?));
        let ratios = Series(ratios.collect::<Result<_>>()?);
        bench.report.judge(&format!("Library: CPU for 5 MB of {name} ÷ for 0.5 MB"), &ratios, 11.0);
    }
    Ok(())
}

fn compare(
    bench: &mut Bench,
    name: &str,
    streams: u64,
    workload: Workload,
    target: f64,
) -> Result<()> {
    let (mut cpu, mut memory): ([Series; 3], [Series; 3]) = Default::default();
    for _ in 0..bench.rounds * if streams == 1 { 3 } else { 1 } {
        for (index, reader) in ["bytes", "parse", "library"].into_iter().enumerate() {
            let cost = Subject::own(&bench.upstream, reader)?.cost(streams, workload)?;
            cpu[index].0.push(cost.cpu_micros / (streams * workload.deltas) as f64);
            memory[index].0.push(cost.peak_kb / streams as f64);
        }
    }
    for (reader, series) in ["bytes floor", "parsing floor", "library"].iter().zip(&cpu) {
        bench.report.show(&format!("{name}: {reader}, µs a delta"), series);
    }
    bench.report.judge(&format!("{name}: library ÷ parsing floor"), &cpu[2].over(&cpu[1]), target);
    if workload.gap_ms > 0 {
        bench.report.show(&format!("{name}: parsing floor, KB a stream"), &memory[1]);
        bench.report.judge(&format!("{name}: library, KB a run"), &memory[2], 40.0);
    }
    Ok(())
}
