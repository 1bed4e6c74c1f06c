//! One AI SDK app in three forms: bare, made resumable by the AI SDK's own recipe, and with the
//! server in front. The app is `peers/node/chat-app.js`.

use std::{
    net::TcpListener,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Result, ensure};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use super::{
    load::Api,
    services::{SQLITE, Server},
};
use crate::{
    Bench, frames,
    process::Service,
    report::Series,
    workload::{Content, Workload},
};

const APP: &str = "/api/chat";
const IN_FRONT: &str = "/v1/agents/app/chat";

pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    let (mut bare, mut recipe, mut in_front): (Series, [Series; 2], [Series; 2]) =
        Default::default();
    for _ in 0..bench.rounds {
        {
            let app = app(bench, None)?;
            bare.0.extend(cpu(bench, &app, APP, [&app]).await?);
        }
        {
            let redis = redis()?;
            let app = app(bench, Some(&redis))?;
            record(&mut recipe, cpu(bench, &app, APP, [&app, &redis]).await?);
            check_resuming(&app).await?;
        }
        let app = app(bench, None)?;
        let agent = format!("[agents.app]\nurl = '{}{APP}'\nformat = 'ai-sdk'\n", app.url);
        let server = Server::on(bench, SQLITE, &agent)?;
        let front = &server.service;
        record(&mut in_front, cpu(bench, front, IN_FRONT, [&app, front]).await?);
    }
    let report = &mut bench.report;
    report.show("AI SDK app, bare: µs a delta", &bare);
    let forms = [("`resumable-stream`", "Redis", recipe), ("the server", "server", in_front)];
    let [recipe, in_front] = forms.map(|(with, other, [of_app, of_other])| {
        let in_all = of_app.combine(&of_other, |app, other| app + other);
        for (part, series) in [("app", &of_app), (other, &of_other), ("in all", &in_all)] {
            report.show(&format!("AI SDK app with {with}: {part}, µs a delta"), series);
        }
        in_all
    });
    report.judge("AI SDK app: with the server ÷ with the recipe", &in_front.over(&recipe), 1.0);
    Ok(())
}

fn record(series: &mut [Series; 2], figures: [f64; 2]) {
    series.iter_mut().zip(figures).for_each(|(series, figure)| series.0.push(figure));
}

/// What each of `services` spends on a delta, while 50 chats are read from `front`.
async fn cpu<const N: usize>(
    bench: &Bench,
    front: &Service,
    path: &str,
    services: [&Service; N],
) -> Result<[f64; N]> {
    let (api, runs) = (Api::new(&front.url)?, 50_u64.div_ceil(bench.shrink));
    let load = async |name: &str, workload: Workload| {
        let chats = (0..runs).map(|run| send(&api, path, &format!("{name}-{run}"), workload));
        let readers: JoinSet<_> = chats.map(|chat| read(chat, workload)).collect();
        readers.join_all().await.into_iter().collect::<Result<()>>()?;
        // Sealing a run's log follows its end, and is part of its cost.
        sleep(Duration::from_secs(2) / bench.shrink as u32).await;
        anyhow::Ok(())
    };
    // Node compiles the app's hot paths during the first of these.
    load("warm", Workload::paced(Content::Words, 200 / bench.shrink)).await?;
    let workload = Workload::paced(Content::Words, 500 / bench.shrink);
    let before = services.map(Service::cpu_micros);
    load("chat", workload).await?;
    let mut figures = [0.0; N];
    for ((figure, service), before) in figures.iter_mut().zip(services).zip(before) {
        *figure = (service.cpu_micros()? - before?) / (runs * workload.deltas) as f64;
    }
    Ok(figures)
}

/// What `useChat` posts.
fn send(api: &Api, path: &str, chat: &str, workload: Workload) -> RequestBuilder {
    let parts = [json!({"type": "text", "text": workload.to_string()})];
    let messages = [json!({"id": "question", "role": "user", "parts": parts})];
    api.post(path, &json!({"id": chat, "trigger": "submit-message", "messages": messages}))
}

async fn read(request: RequestBuilder, workload: Workload) -> Result<()> {
    let mut bytes = 0;
    let each = |frame: &[u8]| {
        if let Some(json) = frame.strip_prefix(b"data: ").filter(|json| *json != b"[DONE]") {
            let chunk: Value = serde_json::from_slice(json)?;
            bytes += chunk["delta"].as_str().map_or(0, str::len) as u64;
        }
        Ok(())
    };
    frames::read(request.send().await?, each).await?;
    ensure!(bytes == workload.text_bytes(), "a reader got {bytes} bytes of {workload}");
    Ok(())
}

/// The recipe is measured only if it works: a second reader gets the whole answer through Redis.
async fn check_resuming(app: &Service) -> Result<()> {
    let (api, workload) = (Api::new(&app.url)?, Workload::paced(Content::Words, 100));
    let mut first = send(&api, APP, "resumed", workload).send().await?;
    while first.chunk().await?.is_some_and(|chunk| !chunk.windows(5).any(|it| it == b"delta")) {}
    read(api.get(&format!("{APP}/resumed/stream")), workload).await
}

fn app(bench: &Bench, redis: Option<&Service>) -> Result<Service> {
    let mut node = Command::new("node");
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("peers/node/chat-app.js"));
    node.arg(&bench.upstream).env_remove("REDIS_URL");
    node.envs(redis.map(|redis| ("REDIS_URL", redis.url.replacen("http", "redis", 1))));
    Service::start(node)
}

/// It saves nothing to disk.
fn redis() -> Result<Service> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut redis = Command::new("redis-server");
    redis.args(["--bind", "127.0.0.1", "--port", &address.port().to_string(), "--save", ""]);
    redis.stdout(Stdio::null());
    Service::start_on(redis, address)
}
