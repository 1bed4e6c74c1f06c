//! One caller takes all that it can, while two other users go on with their chats.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use axum::body::Bytes;
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::try_join_all, stream};
use reqwest::{Body, RequestBuilder, Response};
use serde_json::json;
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};

use super::{
    load::{Api, document, read_run},
    services::{KEYS, SQLITE, Server},
};
use crate::{
    Bench,
    process::{self, Service},
    report::Series,
    workload::{Content, Workload},
};

/// Each user begins a probe this often, whether or not the one before has ended.
const PROBE_INTERVAL: Duration = Duration::from_millis(50);
/// With this many unanswered, no more begin, so that the flood can end on a machine that is too slow.
const MOST_PROBES: usize = 100;
const QUIET_TIME: Duration = Duration::from_secs(2);
const SHORTEST_FLOOD: Duration = Duration::from_secs(4);
/// How many requests a flood has in flight.
const AT_ONCE: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Flood {
    Messages,
    Bodies,
    Readers,
    Runs,
}

const FLOODS: [(Flood, &str); 4] = [
    (Flood::Messages, "10,000 messages behind paused runs"),
    (Flood::Bodies, "50 bodies of 30 MB"),
    (Flood::Readers, "20,000 readers"),
    (Flood::Runs, "200 runs for 20 places"),
];

pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    // The users have a mock of their own, so that they do not wait while one reads a large request.
    let upstream = Service::start(process::this(&["upstream"])?)?;
    for (flood, name) in FLOODS {
        for (is_by_key, sender) in [(false, "a token"), (true, "a key")] {
            let name = format!("{name}, from {sender}");
            let case = measure_one(bench, &upstream, flood, is_by_key, &name);
            case.await.with_context(|| name.clone())?;
        }
    }
    Ok(())
}

async fn measure_one(
    bench: &mut Bench,
    upstream: &Service,
    flood: Flood,
    is_by_key: bool,
    name: &str,
) -> Result<()> {
    let [(first, first_key), (second, second_key)] = KEYS;
    let settings = format!(
        "ask = ['glob']\n\
         [providers.own]\napi = 'openai-chat'\nbase_url = '{}/v1'\n\
         [agents.chat]\nmodel = 'own:bench'\ntools = ['glob']\nask = ['glob']\n\
         [server]\nkeys = {{ first = '{first}', second = '{second}' }}\n{}",
        upstream.url,
        if flood == Flood::Runs { "max_running = 20" } else { "" },
    );
    let server = Server::on(bench, SQLITE, &settings)?;
    let mut users = [User::new(&server, first_key).await?, User::new(&server, second_key).await?];
    let shrink = bench.shrink;
    let quiet = probe_while(&users, shrink, sleep(QUIET_TIME / shrink as u32)).await.0;

    let credential = match is_by_key {
        true => first_key.into(),
        false => mint(&server.api.holding(first_key), "flooder", "default").await?,
    };
    let api = Api::new(&server.service.url)?.holding(&credential);
    // On a thread of its own, so that its work is not in the users' times.
    let flooding = tokio::task::spawn_blocking(move || {
        process::one_thread()?.block_on(flood.pour(&api, shrink))
    });
    let (flooded, taken) = probe_while(&users, shrink, flooding).await;
    let (taken, peak_mb) = (taken??, server.service.peak_kb()? / 1000.0);
    let mut failures: Vec<_> = quiet.iter().chain(&flooded).flat_map(|it| &it.failures).collect();
    let restarted;
    if flood == Flood::Messages {
        let server = server.reopen(bench)?;
        users.iter_mut().for_each(|user| user.api = user.api.at(&server.service.url));
        restarted = probe_while(&users, shrink, sleep(PROBE_INTERVAL)).await.0;
        failures.extend(restarted.iter().flat_map(|it| &it.failures));
    }
    failures.iter().take(3).for_each(|failure| eprintln!("{name}: {failure:#}"));

    let report = &mut bench.report;
    let one = |figure: f64| Series(vec![figure]);
    report.show(&format!("{name}: how many were taken"), &one(taken as f64));
    report.judge(&format!("{name}: others refused"), &one(failures.len() as f64), 0.0);
    for ((quiet, flooded), owner) in quiet.iter().zip(&flooded).zip(["the same", "another"]) {
        let (quiet, flooded) = (quiet.times.quantile(0.99), flooded.times.quantile(0.99));
        let measure = format!("{name}: a user of {owner} owner, p99 ms (quiet: {quiet:.1})");
        report.judge(&measure, &one(flooded), (3.0 * quiet).floor().max(50.0));
    }
    report.judge(&format!("{name}: peak MB"), &one(peak_mb), 300.0);
    Ok(())
}

async fn mint(owner: &Api, user: &str, agent: &str) -> Result<String> {
    let token = document(owner.post("/v1/tokens", &json!({"user": user, "agents": [agent]})));
    Ok(token.await?["token"].as_str().context("no token")?.into())
}

/// Gives its path.
async fn new_session(api: &Api, agent: &str) -> Result<String> {
    let session = document(api.post("/v1/sessions", &json!({"agent": agent}))).await?;
    Ok(format!("/v1/sessions/{}", session["id"].as_str().context("no id")?))
}

/// Gives the path of a session whose run waits for an approval.
async fn paused_session(api: &Api, agent: &str) -> Result<String> {
    let session = new_session(api, agent).await?;
    let input = json!({"input": Workload::burst(Content::Steps, 1).to_string()});
    let run = document(api.post(&format!("{session}/messages"), &input)).await?;
    let run = format!("/v1/runs/{}", run["id"].as_str().context("no id")?);
    loop {
        match document(api.get(&run)).await?["status"].as_str() {
            Some("paused") => return Ok(session),
            status => ensure!(matches!(status, Some("queued" | "running")), "it is {status:?}"),
        }
        sleep(Duration::from_millis(10)).await;
    }
}

fn short_answer() -> Workload {
    Workload::burst(Content::Words, 10)
}

impl Flood {
    /// Gives how many of its requests the server took.
    async fn pour(self, api: &Api, shrink: u64) -> Result<usize> {
        let shortest = sleep(SHORTEST_FLOOD / shrink as u32);
        let own_sessions = async |count: u64| {
            let sessions = stream::iter(0..count).map(|_| new_session(api, "default"));
            sessions.buffered(AT_ONCE).try_collect::<Vec<_>>().await
        };
        let send = |session: &str, workload: Workload| {
            api.post(&format!("{session}/messages"), &json!({"input": workload.to_string()}))
        };
        let taken = match self {
            Self::Messages => {
                // One session queues no more than 1,000, and the flood is to fill the whole queue.
                let sessions =
                    try_join_all((0..11).map(|_| paused_session(api, "default"))).await?;
                let sessions = sessions.iter().cycle().take(10_000 / shrink as usize);
                all(sessions.map(|session| send(session, short_answer()))).await?.len()
            }
            Self::Bodies => {
                let (sessions, file) = (own_sessions(50).await?, file(30_000_000 / shrink));
                let requests = sessions.iter().enumerate().map(|(number, session)| {
                    let (length, body) = message_with(&file, number);
                    send(session, short_answer()).header("content-length", length).body(body)
                });
                let taken = all(requests).await?;
                let count = taken.len();
                for answer in taken {
                    let run = answer.headers()["runstream-run-id"].to_str()?;
                    api.await_end(&format!("/v1/runs/{run}")).await?;
                }
                count
            }
            Self::Readers => {
                let session = paused_session(api, "default").await?;
                let readers = all((0..20_000 / shrink).map(|_| api.attach(&session))).await?;
                shortest.await;
                return Ok(readers.len());
            }
            Self::Runs => {
                let (sessions, a_second) =
                    (own_sessions(200).await?, Workload::paced(Content::Words, 50));
                all(sessions.iter().map(|session| send(session, a_second))).await?.len()
            }
        };
        shortest.await;
        Ok(taken)
    }
}

/// The answers to those that were taken. The others must have been told to slow down.
async fn all(requests: impl Iterator<Item = RequestBuilder>) -> Result<Vec<Response>> {
    let answers = stream::iter(requests).map(RequestBuilder::send).buffer_unordered(AT_ONCE);
    let taken = answers.try_filter_map(async |answer| match answer.status().as_u16() {
        429 => Ok(None),
        _ => answer.error_for_status().map(Some),
    });
    Ok(taken.try_collect().await?)
}

/// Base64 of random bytes, which is how a PDF looks to a compressor.
fn file(length: u64) -> Bytes {
    let mut random = fastrand::Rng::with_seed(1);
    (0..length / 4 * 4).map(|_| random.alphanumeric() as u8).collect()
}

/// A body and its length. Each file ends in its own way, or the store would keep only one.
fn message_with(file: &Bytes, number: usize) -> (usize, Body) {
    let parts = json!([
        {"type": "text", "text": short_answer().to_string()},
        {"type": "file", "media_type": "application/pdf", "name": "a.pdf", "data": format!("@{number:04}")},
    ]);
    let json = json!({"input": [{"role": "user", "parts": parts}]}).to_string();
    let (before, after) = json.split_once('@').unwrap_or_default();
    let pieces = [before.to_owned().into(), file.clone(), after.to_owned().into()];
    let length = pieces.iter().map(Bytes::len).sum();
    (length, Body::wrap_stream(stream::iter(pieces.map(Ok::<_, Infallible>))))
}

/// A browser with a user's token.
#[derive(Clone)]
struct User {
    api: Api,
    busy_session: String,
}

#[derive(Default)]
struct Probes {
    /// Of each request, in milliseconds.
    times: Series,
    failures: Vec<anyhow::Error>,
}

impl User {
    async fn new(server: &Server, key: &str) -> Result<Self> {
        let token = mint(&server.api.holding(key), "customer", "chat").await?;
        let api = Api::unpooled(&server.service.url)?.holding(&token);
        let user = Self { busy_session: paused_session(&api, "chat").await?, api };
        user.clone().probe().await.map(|_| user)
    }

    /// Makes a chat, reads a whole answer in it, queues a message in its busy chat, and withdraws
    /// that. Gives the time of each.
    async fn probe(self) -> Result<[f64; 4]> {
        let (api, mut last) = (&self.api, Instant::now());
        let mut lap = || std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64() * 1e3;
        let session = new_session(api, "chat").await?;
        let made = lap();
        read_run(api.stream(&format!("{session}/messages"), short_answer()), short_answer())
            .await?;
        let answered = lap();
        let input = json!({"input": short_answer().to_string()});
        let run = document(api.post(&format!("{}/messages", self.busy_session), &input)).await?;
        let queued = lap();
        let cancel = format!("/v1/runs/{}/cancel", run["id"].as_str().context("no id")?);
        document(api.post(&cancel, &json!({}))).await?;
        Ok([made, answered, queued, lap()])
    }
}

async fn probe_while<T>(
    users: &[User; 2],
    shrink: u64,
    work: impl Future<Output = T>,
) -> ([Probes; 2], T) {
    let (mut probes, room) = (JoinSet::new(), Arc::new(Semaphore::new(MOST_PROBES)));
    let probing = async {
        let mut ticks = tokio::time::interval(PROBE_INTERVAL / 2 * shrink.min(10) as u32);
        for (index, user) in users.iter().cloned().enumerate().cycle() {
            let place = room.clone().acquire_owned().await;
            probes.spawn(user.probe().inspect(|_| drop(place)).map(move |probe| (index, probe)));
            ticks.tick().await;
        }
        std::future::pending().await
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = probing => never,
    };
    let mut results: [Probes; 2] = Default::default();
    for (index, probe) in probes.join_all().await {
        match probe {
            Ok(times) => results[index].times.0.extend(times),
            Err(failure) => results[index].failures.push(failure),
        }
    }
    (results, outcome)
}
