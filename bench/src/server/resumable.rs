//! Chats that can be resumed: one AI SDK app in four forms, a DBOS app, and the server alone. The apps are
//! in `peers/`.

use std::{
    net::TcpListener,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use reqwest::RequestBuilder;
use runstream_testkit::Postgres;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use super::{
    load::Api,
    services::{SQLITE, Server, folder},
};
use crate::{
    Bench, frames, peers,
    process::{self, Service},
    report::Series,
    workload::{Content, Workload},
};

const APP: &str = "/api/chat";

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Bare,
    /// The AI SDK's own recipe, `resumable-stream` on Redis.
    Recipe,
    DurableStreams,
    BehindServer,
    Dbos,
    Server,
}

#[derive(Default)]
struct Figures {
    /// Of CPU for a delta, in the app and in whatever keeps its stream.
    app_micros: Series,
    keeper_micros: Series,
    /// Until the last of the answers was read.
    seconds: Series,
}

/// DBOS takes long to install, so it is left out when the benchmark itself is being tried.
pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    let forms = [
        (Form::Bare, "`ai`, bare"),
        (Form::Recipe, "`ai` with `resumable-stream`"),
        (Form::DurableStreams, "`ai` with Durable Streams"),
        (Form::BehindServer, "`ai` behind Runstream"),
        (Form::Dbos, "DBOS"),
        (Form::Server, "Runstream alone"),
    ];
    let forms = forms.into_iter().filter(|(form, _)| bench.shrink == 1 || *form != Form::Dbos);
    let mut rows: Vec<_> = forms.map(|(form, name)| (form, name, Figures::default())).collect();
    for _ in 0..bench.rounds.min(3) {
        for (form, _, figures) in &mut rows {
            add_round(bench, *form, figures).await?;
        }
    }
    bench.report.append(
        ["App, µs a delta", "Store or server, µs a delta", "Seconds for 5 s of answer"],
        rows.iter().map(|(_, name, it)| (*name, [&it.app_micros, &it.keeper_micros, &it.seconds])),
    );
    let in_all = |wanted: Form| {
        let (.., it) = rows.iter().find(|(form, ..)| *form == wanted).context("not measured")?;
        anyhow::Ok(it.app_micros.combine(&it.keeper_micros, |app, keeper| app + keeper))
    };
    let (recipe, report) = (in_all(Form::Recipe)?, &mut bench.report);
    let (alone, behind) = (in_all(Form::Server)?, in_all(Form::BehindServer)?);
    report.judge_at_least("50 chats: the recipe ÷ Runstream alone", &recipe.over(&alone), 5.0);
    report.judge("50 chats: `ai` behind Runstream ÷ the recipe", &behind.over(&recipe), 1.0);
    Ok(())
}

/// In fresh processes.
async fn add_round(bench: &Bench, form: Form, figures: &mut Figures) -> Result<()> {
    let (sources, built) = peers::folders()?;
    let node = |script: &str| {
        let mut node = Command::new("node");
        node.arg(sources.join("node").join(script));
        node.env_remove("REDIS_URL").env_remove("DURABLE_STREAMS_URL");
        node
    };
    let app = |store: Option<(&str, &str)>| {
        let mut app = node("chat-app.js");
        app.arg(&bench.upstream).envs(store);
        Service::start(app)
    };
    let mut load = async |front: &Service, path, spent: &dyn Fn() -> Result<[f64; 2]>| {
        figures.add(bench, &Api::new(&front.url)?, path, spent).await
    };
    match form {
        Form::Bare => {
            let app = app(None)?;
            load(&app, APP, &|| Ok([app.cpu_micros()?, 0.0])).await
        }
        Form::Recipe => {
            let redis = redis()?;
            let app = app(Some(("REDIS_URL", &redis.url.replacen("http", "redis", 1))))?;
            load(&app, APP, &|| Ok([app.cpu_micros()?, redis.cpu_micros()?])).await?;
            check_resuming(&app).await
        }
        Form::DurableStreams => {
            let (data, mut streams) = (folder(bench)?, node("durable-streams-server.js"));
            streams.arg(data.path());
            let streams = Service::start(streams)?;
            let app = app(Some(("DURABLE_STREAMS_URL", &streams.url)))?;
            load(&app, APP, &|| Ok([app.cpu_micros()?, streams.cpu_micros()?])).await?;
            check_resuming(&app).await
        }
        Form::BehindServer => {
            let app = app(None)?;
            let agent = format!("[agents.app]\nurl = '{}{APP}'\nformat = 'ai-sdk'\n", app.url);
            let server = Server::on(bench, SQLITE, &agent)?;
            let spent = || Ok([app.cpu_micros()?, server.service.cpu_micros()?]);
            load(&server.service, "/v1/agents/app/chat", &spent).await
        }
        Form::Dbos => {
            let postgres =
                Postgres::start_with(&["fsync=on"]).context("PostgreSQL is not installed")?;
            let mut python = Command::new(built.join("dbos/bin/python"));
            python.arg(sources.join("python/dbos_app.py")).arg(&bench.upstream);
            python.arg(postgres.new_database().replacen("postgres:", "postgresql:", 1));
            let app = Service::start(python)?;
            let spent = || Ok([app.cpu_micros()?, process::family_cpu_micros(postgres.pid())?]);
            load(&app, APP, &spent).await?;
            check_resuming(&app).await
        }
        Form::Server => {
            let server = Server::start(bench).await?;
            let spent = || Ok([0.0, server.service.cpu_micros()?]);
            load(&server.service, "/v1/agents/default/chat", &spent).await
        }
    }
}

impl Figures {
    /// Reads 50 chats. `spent` gives the CPU time so far of the app and of the keeper.
    async fn add(
        &mut self,
        bench: &Bench,
        api: &Api,
        path: &str,
        spent: &dyn Fn() -> Result<[f64; 2]>,
    ) -> Result<()> {
        let runs = 50_u64.div_ceil(bench.shrink);
        let load = async |name: &str, workload: Workload| {
            let began = Instant::now();
            let chats = (0..runs).map(|run| send(api, path, &format!("{name}-{run}"), workload));
            let readers: JoinSet<_> = chats.map(|chat| read(chat, workload)).collect();
            readers.join_all().await.into_iter().collect::<Result<()>>()?;
            let seconds = began.elapsed().as_secs_f64();
            // Sealing a run's log follows its end, and is part of its cost.
            sleep(Duration::from_millis(1500) / bench.shrink as u32).await;
            anyhow::Ok(seconds)
        };
        // Node compiles the app's hot paths during the first of these.
        load("warm", Workload::paced(Content::Words, 100 / bench.shrink)).await?;
        let (workload, before) = (Workload::paced(Content::Words, 250 / bench.shrink), spent()?);
        self.seconds.0.push(load("chat", workload).await?);
        let (after, deltas) = (spent()?, (runs * workload.deltas) as f64);
        self.app_micros.0.push((after[0] - before[0]) / deltas);
        self.keeper_micros.0.push((after[1] - before[1]) / deltas);
        Ok(())
    }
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

/// A peer counts only if it works: a second reader gets the whole answer.
async fn check_resuming(app: &Service) -> Result<()> {
    let (api, workload) = (Api::new(&app.url)?, Workload::paced(Content::Words, 100));
    let mut first = send(&api, APP, "resumed", workload).send().await?;
    while first.chunk().await?.is_some_and(|chunk| !chunk.windows(5).any(|it| it == b"delta")) {}
    read(api.get(&format!("{APP}/resumed/stream")), workload).await
}

/// It saves nothing to disk.
fn redis() -> Result<Service> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut redis = Command::new("redis-server");
    redis.args(["--bind", "127.0.0.1", "--port", &address.port().to_string(), "--save", ""]);
    redis.stdout(Stdio::null());
    Service::start_on(redis, address)
}
