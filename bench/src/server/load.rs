//! The clients' side: starting runs, and reading them with a check on what came.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    frames, process,
    report::Series,
    workload::{Content, Workload},
};

/// Readers connect this far apart, so that no listen queue overflows.
const STAGGER: Duration = Duration::from_millis(1);
pub(super) const RUNS: &str = "/v1/agents/default/runs";

#[derive(Clone)]
pub(super) struct Api {
    client: Client,
    url: String,
    credential: Option<String>,
}

impl Api {
    pub(super) fn new(url: &str) -> Result<Self> {
        // By default a request fails if the server leaves its body unread for 30 s.
        let client = Client::builder().no_proxy().tcp_user_timeout(None).build()?;
        Ok(Self { client, url: url.into(), credential: None })
    }

    /// Each of its requests opens a connection.
    pub(super) fn unpooled(url: &str) -> Result<Self> {
        let client = Client::builder().no_proxy().pool_max_idle_per_host(0).build()?;
        Ok(Self { client, url: url.into(), credential: None })
    }

    pub(super) fn at(&self, url: &str) -> Self {
        Self { url: url.into(), ..self.clone() }
    }

    pub(super) fn holding(&self, credential: &str) -> Self {
        Self { credential: Some(credential.into()), ..self.clone() }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        self.credential.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub(super) fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub(super) fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        let request = self.request(Method::POST, path);
        request.header("content-type", "application/json").body(body.to_string())
    }

    /// Posts the workload as input, and asks for the run's events.
    pub(super) fn stream(&self, path: &str, workload: Workload) -> RequestBuilder {
        streamed(self.post(path, &json!({"input": workload.to_string()})))
    }

    /// Starts a run with no reader, and gives its path.
    pub(super) async fn start(&self, workload: Workload) -> Result<String> {
        self.start_with(&json!({"input": workload.to_string()})).await
    }

    pub(super) async fn start_with(&self, body: &Value) -> Result<String> {
        let run = document(self.post(RUNS, body)).await?;
        Ok(format!("/v1/runs/{}", run["id"].as_str().context("no id")?))
    }

    pub(super) fn attach(&self, run: &str) -> RequestBuilder {
        streamed(self.get(&format!("{run}/events")))
    }

    pub(super) async fn await_end(&self, run: &str) -> Result<()> {
        loop {
            match document(self.get(run)).await?["status"].as_str() {
                Some("completed") => return Ok(()),
                Some("queued" | "running") => sleep(Duration::from_millis(100)).await,
                status => bail!("the run is {status:?}"),
            }
        }
    }

    /// Starts runs and reads each to its end, as [`read_all`] does.
    pub(super) async fn load(&self, runs: u64, workload: Workload) -> Result<Series> {
        read_all((0..runs).map(|_| self.stream(RUNS, workload)), workload).await
    }
}

fn streamed(request: RequestBuilder) -> RequestBuilder {
    request.header("accept", "text/event-stream")
}

pub(super) async fn document(request: RequestBuilder) -> Result<Value> {
    Ok(serde_json::from_slice(&request.send().await?.error_for_status()?.bytes().await?)?)
}

/// Reads the streams together, and gives the delay in milliseconds of every clock delta.
pub(super) async fn read_all(
    requests: impl Iterator<Item = RequestBuilder>,
    workload: Workload,
) -> Result<Series> {
    let (mut readers, mut starts) = (JoinSet::new(), tokio::time::interval(STAGGER));
    for request in requests {
        starts.tick().await;
        readers.spawn(read_run(request, workload));
    }
    let delays = readers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(Series(delays.concat()))
}

/// Gives the delays of the clock deltas that were sent after it had attached.
pub(super) async fn read_run(request: RequestBuilder, workload: Workload) -> Result<Vec<f64>> {
    let counted = match workload.content {
        Content::Steps => [r#""type":"tool_completed""#; 2],
        _ => [r#""text_delta","text":""#, r#"{"content":""#],
    };
    let openings = counted.map(memmem::Finder::new);
    let (mut deltas, mut delays, attached) = (0, Vec::new(), process::clock_micros());
    let each = |frame: &[u8]| {
        let start = openings.iter().find_map(|it| Some(it.find(frame)? + it.needle().len()));
        deltas += u64::from(start.is_some());
        if let Some(stamp) = start.and_then(|start| frame[start..].strip_prefix(b"@")) {
            let sent: i64 = str::from_utf8(stamp)?.split('"').next().unwrap_or_default().parse()?;
            let delay = (process::clock_micros() - sent) as f64 / 1000.0;
            delays.extend((sent > attached).then_some(delay));
        }
        Ok(())
    };
    frames::read(request.send().await?, each).await?;
    ensure!(deltas == workload.deltas, "a reader got {deltas} of {workload}");
    Ok(delays)
}
