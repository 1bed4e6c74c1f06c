//! The Rust library beside two floors.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use runstream::{Agent, Dialect, EventKind, Provider, dynamic_tool};
use serde::Deserialize;
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    Bench, frames,
    process::Cost,
    report::Series,
    workload::{Content, WORD_BYTES, Workload},
};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Reader {
    /// `reqwest`, counting bytes.
    Bytes,
    /// That, and one borrowed `serde_json` parse of each event.
    Parse,
    /// An agent's run.
    Library,
}

pub(crate) fn measure(bench: &mut Bench) -> Result<()> {
    let burst = Workload::burst(Content::Words, 500_000 / bench.shrink);
    compare(bench, "Burst", 1, burst)?;
    let paced = Workload { content: Content::Words, deltas: 250 / bench.shrink, gap_ms: 20 };
    compare(bench, "Paced", 500 / bench.shrink, paced)?;

    for (name, content) in [("text", Content::Words), ("arguments", Content::Arguments)] {
        let cpu = |deltas: u64| {
            let workload = Workload::burst(content, deltas / bench.shrink);
            cost(bench, "library", 1, workload).map(|cost| cost.cpu_micros)
        };
        let ratios = (0..bench.rounds * 3).map(|_| Ok(cpu(1_000_000)? / cpu(100_000)?));
        let ratios = Series(ratios.collect::<Result<_>>()?);
        bench.report.judge(&format!("Library: CPU for 5 MB of {name} ÷ for 0.5 MB"), &ratios, 11.0);
    }
    Ok(())
}

fn compare(bench: &mut Bench, name: &str, streams: u64, workload: Workload) -> Result<()> {
    let (mut cpu, mut memory): ([Series; 3], [Series; 3]) = Default::default();
    for _ in 0..bench.rounds * if streams == 1 { 3 } else { 1 } {
        for (index, reader) in ["bytes", "parse", "library"].into_iter().enumerate() {
            let cost = cost(bench, reader, streams, workload)?;
            cpu[index].0.push(cost.cpu_micros / (streams * workload.deltas) as f64);
            memory[index].0.push(cost.peak_kb / streams as f64);
        }
    }
    for (reader, series) in ["bytes floor", "parsing floor", "library"].iter().zip(&cpu) {
        bench.report.show(&format!("{name}: {reader}, µs a delta"), series);
    }
    bench.report.judge(&format!("{name}: library ÷ parsing floor"), &cpu[2].over(&cpu[1]), 1.5);
    if workload.gap_ms > 0 {
        bench.report.show(&format!("{name}: parsing floor, KB a stream"), &memory[1]);
        bench.report.show(&format!("{name}: library, KB a run"), &memory[2]);
    }
    Ok(())
}

fn cost(bench: &Bench, reader: &str, streams: u64, workload: Workload) -> Result<Cost> {
    Cost::of(&["read", reader, &bench.upstream, &streams.to_string(), &workload.to_string()])
}

/// The subject's side. A short stream first takes start-up out of the figures.
pub(crate) async fn read(
    reader: Reader,
    upstream: &str,
    streams: u64,
    workload: Workload,
) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    let save = dynamic_tool("save", "Saves text.", schema, |_, _| async { Ok("Saved.") });
    let model = Provider::new("bench", Dialect::OpenAiChat, upstream).model("bench")?;
    let agent = Agent::builder(model).tool(save).build()?;
    let one = |workload: Workload| {
        let (request, agent) = (request(&client, upstream, workload), agent.clone());
        async move {
            let text_bytes = match reader {
                Reader::Bytes => return count_bytes(request.send().await?, workload).await,
                Reader::Parse => parse(request.send().await?).await?,
                Reader::Library => run(&agent, workload).await?,
            };
            ensure!(text_bytes as u64 == workload.deltas * WORD_BYTES, "read {text_bytes} bytes");
            Ok(())
        }
    };
    one(Workload::burst(workload.content, 10)).await?;
    let before = Cost::so_far()?;
    let tasks: JoinSet<_> = (0..streams).map(|_| one(workload)).collect();
    tasks.join_all().await.into_iter().collect::<Result<()>>()?;
    before.print_since()
}

fn request(
    client: &reqwest::Client,
    upstream: &str,
    prompt: impl ToString,
) -> reqwest::RequestBuilder {
    let body =
        json!({"stream": true, "messages": [{"role": "user", "content": prompt.to_string()}]});
    client.post(format!("{upstream}/chat/completions")).body(body.to_string())
}

async fn count_bytes(mut response: reqwest::Response, workload: Workload) -> Result<()> {
    let mut bytes = 0;
    while let Some(chunk) = response.chunk().await? {
        bytes += chunk.len() as u64;
    }
    ensure!(bytes > 250 * workload.deltas, "read {bytes} bytes");
    Ok(())
}

async fn parse(response: reqwest::Response) -> Result<usize> {
    #[derive(Deserialize)]
    struct Chunk<'a> {
        #[serde(borrow)]
        choices: Vec<Choice<'a>>,
    }
    #[derive(Deserialize)]
    struct Choice<'a> {
        #[serde(borrow)]
        delta: Delta<'a>,
    }
    #[derive(Deserialize)]
    struct Delta<'a> {
        #[serde(borrow, default)]
        content: Cow<'a, str>,
    }
    let mut bytes = 0;
    let each = |frame: &[u8]| {
        if let Some(json) = frame.strip_prefix(b"data: ").filter(|json| *json != b"[DONE]") {
            let chunk: Chunk<'_> = serde_json::from_slice(json)?;
            bytes += chunk.choices.first().map_or(0, |choice| choice.delta.content.len());
        }
        Ok(())
    };
    frames::read(response, each).await?;
    Ok(bytes)
}

async fn run(agent: &Agent, workload: Workload) -> Result<usize> {
    let (mut run, mut bytes) = (agent.run_stream(workload.to_string()), 0);
    while let Some(event) = run.next().await {
        match event?.kind {
            EventKind::TextDelta { text, .. } => bytes += text.len(),
            EventKind::ToolCalled { arguments, .. } => {
                bytes += arguments["text"].as_str().map_or(0, str::len)
            }
            _ => {}
        }
    }
    Ok(bytes)
}
