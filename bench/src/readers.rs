//! The subjects that are part of this program: the Rust library, and two floors.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use runstream::{Agent, Dialect, EventKind, Provider, dynamic_tool};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{floor, process::Cost, subject::Job, upstream::path_of, workload::Workload};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Reader {
    /// `reqwest`, counting bytes.
    Bytes,
    /// That, and one borrowed `serde_json` parse of each event.
    Parse,
    /// An agent's run.
    Library,
}

pub(crate) async fn read(reader: Reader, dialect: Dialect, job: Job) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    let save = dynamic_tool("save", "Saves text.", schema, |_, _| async { Ok("Saved.") });
    let model =
        Provider::new("bench", dialect, &job.upstream).api_key("bench-key").model("bench")?;
    let agent = Agent::builder(model).tool(save).max_steps(10_000).build()?;
    let url = format!("{}{}", job.upstream, path_of(dialect));
    let one = |workload: Workload, stall_ms: u64| {
        let (request, agent) = (request(&client, &url, workload), agent.clone());
        async move {
            match reader {
                Reader::Bytes => count_bytes(request.send().await?, workload).await,
                Reader::Parse => floor::parse(request.send().await?, dialect).await,
                Reader::Library => run(&agent, workload, stall_ms).await,
            }
        }
    };
    one(job.warm_up, 0).await?;
    let before = Cost::so_far()?;
    let tasks: JoinSet<_> = (0..job.streams).map(|_| one(job.workload, job.stall_ms)).collect();
    before.print_since(tasks.join_all().await.into_iter().sum::<Result<usize>>()? as u64)
}

fn request(client: &reqwest::Client, url: &str, prompt: impl ToString) -> reqwest::RequestBuilder {
    let body =
        json!({"stream": true, "messages": [{"role": "user", "content": prompt.to_string()}]});
    client.post(url).body(body.to_string())
}

/// It cannot tell text from envelope, so it checks the sum of both.
async fn count_bytes(mut response: reqwest::Response, workload: Workload) -> Result<usize> {
    let mut bytes = 0;
    while let Some(chunk) = response.chunk().await? {
        bytes += chunk.len() as u64;
    }
    ensure!(bytes > 100 * workload.deltas, "read {bytes} bytes");
    Ok(workload.text_bytes() as usize)
}

async fn run(agent: &Agent, workload: Workload, stall_ms: u64) -> Result<usize> {
    let (mut run, mut bytes) = (agent.run_stream(workload.to_string()), 0);
    while let Some(event) = run.next().await {
        match event?.kind {
            EventKind::TextDelta { text, .. } if stall_ms > 0 => {
                tokio::time::sleep(Duration::from_millis(stall_ms)).await;
                return Ok(text.len());
            }
            EventKind::TextDelta { text, .. } => bytes += text.len(),
            EventKind::ToolCalled { arguments, .. } => {
                bytes += arguments["text"].as_str().map_or(0, str::len)
            }
            _ => {}
        }
    }
    Ok(bytes)
}
