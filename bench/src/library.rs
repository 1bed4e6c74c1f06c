//! The Rust library beside two floors.

use anyhow::Result;
use runstream::Dialect;

use crate::{
    Bench,
    process::{self, Service},
    report::Series,
    subject::Subject,
    upstream::tls,
    workload::{Content, Workload},
};

const READERS: [(&str, &str); 3] =
    [("bytes", "bytes floor"), ("parse", "parsing floor"), ("library", "library")];

/// What each of the [`READERS`] spent, in each round.
#[derive(Default)]
struct Costs {
    micros_a_delta: [Series; 3],
    kb_a_stream: [Series; 3],
}

/// A burst in each dialect. The dialects take turns within a round, so that they can be compared too.
pub(crate) fn bursts(bench: &mut Bench) -> Result<()> {
    let workload = Workload::burst(Content::Words, 500_000 / bench.shrink);
    let mut costs: Vec<_> = Dialect::ALL.iter().map(|it| (*it, Costs::default())).collect();
    for _ in 0..bench.rounds {
        for (dialect, costs) in &mut costs {
            costs
                .add_round(1, workload, |reader| Subject::own(&bench.upstream, reader, *dialect))?;
        }
    }
    let chat = &costs[0].1.micros_a_delta[2];
    for (dialect, costs) in &costs {
        let (name, [_, floor, library]) = (format!("Burst, {dialect}"), &costs.micros_a_delta);
        costs.show(bench, &name);
        // A dialect with shorter events has a lower floor, and one with longer events is further from Chat.
        let over_chat = library.over(chat);
        let is_near_chat = *dialect != Dialect::OpenAiChat && over_chat.median() <= 1.25;
        let measure = format!("{name}: library ÷ parsing floor");
        // Bedrock's floor leaves out the checksums of its frames, so it is no target.
        match is_near_chat || *dialect == Dialect::Bedrock {
            true => bench.report.show(&measure, &library.over(floor)),
            false => bench.report.judge(&measure, &library.over(floor), 1.2),
        }
        if *dialect != Dialect::OpenAiChat {
            bench.report.show(&format!("{name}: library ÷ that for openai-chat"), &over_chat);
        }
    }

    let library = Subject::own(&bench.upstream, "library", Dialect::OpenAiChat)?;
    for (name, content) in [("text", Content::Words), ("arguments", Content::Arguments)] {
        let cpu = |deltas: u64| {
            let workload = Workload::burst(content, deltas / bench.shrink);
            library.cost(1, workload).map(|cost| cost.cpu_micros)
        };
        let ratios = (0..bench.rounds).map(|_| Ok(cpu(1_000_000)? / cpu(100_000)?));
        let ratios = Series(ratios.collect::<Result<_>>()?);
        bench.report.judge(&format!("Library: CPU for 5 MB of {name} ÷ for 0.5 MB"), &ratios, 11.0);
    }
    Ok(())
}

/// Many runs at a model's pace, without TLS and with it.
pub(crate) fn paced(bench: &mut Bench) -> Result<()> {
    let (streams, workload) =
        (500 / bench.shrink, Workload::paced(Content::Words, 250 / bench.shrink));
    let certificates = tls::make_certificates()?;
    let mut mock = process::this(&["upstream"])?;
    mock.arg(certificates.path());
    let mock = Service::start(mock)?;
    let secure = format!("{}/v1", mock.url.replacen("http", "https", 1));
    for (name, upstream) in [("Paced", bench.upstream.clone()), ("Paced, with TLS", secure)] {
        let mut costs = Costs::default();
        for _ in 0..bench.rounds {
            costs.add_round(streams, workload, |reader| {
                let subject = Subject::own(&upstream, reader, Dialect::OpenAiChat)?;
                Ok(subject.trusting(certificates.path().join(tls::AUTHORITY)))
            })?;
        }
        costs.show(bench, name);
        let ([_, floor, library], report) = (&costs.micros_a_delta, &mut bench.report);
        report.judge(&format!("{name}: library ÷ parsing floor"), &library.over(floor), 1.15);
        let [_, floor, library] = &costs.kb_a_stream;
        report.show(&format!("{name}: parsing floor, KB a stream"), floor);
        match upstream == bench.upstream {
            true => report.judge(&format!("{name}: library, KB a run"), library, 40.0),
            false => report.show(&format!("{name}: library, KB a run"), library),
        }
    }
    Ok(())
}

impl Costs {
    fn add_round(
        &mut self,
        streams: u64,
        workload: Workload,
        subject: impl Fn(&str) -> Result<Subject>,
    ) -> Result<()> {
        for (index, (reader, _)) in READERS.into_iter().enumerate() {
            let cost = subject(reader)?.cost(streams, workload)?;
            self.micros_a_delta[index].0.push(cost.cpu_micros / (streams * workload.deltas) as f64);
            self.kb_a_stream[index].0.push(cost.peak_kb / streams as f64);
        }
        Ok(())
    }

    fn show(&self, bench: &Bench, name: &str) {
        for ((_, reader), series) in READERS.iter().zip(&self.micros_a_delta) {
            bench.report.show(&format!("{name}: {reader}, µs a delta"), series);
        }
    }
}
