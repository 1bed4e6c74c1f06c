//! Kills servers at random while runs, their drivers and their readers carry on.
//!
//! `RUNSTREAM_CHAOS_FAULTS` and `RUNSTREAM_CHAOS_SEED` set the length of a round and its choices.

mod chat;
mod cluster;

use std::{
    collections::{BTreeMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use fastrand::Rng;
use futures_util::{FutureExt, future::join_all};
use runstream::{
    Decision, Event, EventKind, NewRun, RunId, RunQuery, Status,
    client::{Client, ClientError},
};
use runstream_protocol::check_finished_log;
use runstream_testkit::{Faults, Gate, MockUpstream, Proxy, Reply, Request};
use serde_json::json;
use tokio::{task::block_in_place, time::sleep};

use super::node::*;
use crate::support::Project;
use chat::{Chat, has_only_its_branch};

const DRIVERS: u64 = 6;
const SETTINGS: &str = "
allow = ['bash']
ask = ['bash(printf*)']
delegates = ['helper']

[agents.helper]
description = 'Helps.'
model = 'lab:mock'
tools = ['bash']
allow = ['bash']
ask = ['bash(printf*)']

[server]
heartbeat = '1s'
max_crashes = 1000
";

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

/// A prompt is a plan, a letter for each step: an effect, one that needs approval, both at once, a
/// delegation, or a wait. No two calls have the same mark, so a mark written twice is a call run twice.
fn play(request: &Request, marks: &AtomicU64, gate: &Gate) -> Reply {
    if !has_only_its_branch(request) {
        return Reply::error(401, "The history is of another branch.");
    }
    let messages = request.body["messages"].as_array().unwrap();
    let turn = messages.iter().rposition(|message| message["role"] == "user").unwrap();
    let step = messages[turn..].iter().filter(|message| message["role"] == "assistant").count();
    let plan = messages[turn]["content"].to_string();
    let effect = |reply: Reply, program: &str| {
        let mark = marks.fetch_add(1, SeqCst);
        reply.call(
            "bash",
            json!({"command": format!("{program} mark-{mark} >> effects; sleep 0.03")}),
        )
    };
    let (free, guarded) = ("echo", r"printf '%s\n'");
    let talk =
        (0..8).fold(Reply::new(), |it, n| it.text(format!("{n} ")).pause(Duration::from_millis(4)));
    match plan
        .rsplit_once("plan:")
        .unwrap()
        .1
        .chars()
        .take_while(char::is_ascii_alphabetic)
        .nth(step)
    {
        Some('e') => effect(talk, free),
        Some('a') => effect(talk, guarded),
        Some('b') => effect(effect(talk, guarded), free),
        Some('w') => talk.hold(gate),
        Some(_) => talk.call("helper", json!({"task": "plan:ea"})),
        None => talk,
    }
}

/// Repeats a request until a server that has its store has answered it.
async fn insist<T>(request: impl AsyncFn() -> Result<T, ClientError>) -> Result<T, ClientError> {
    loop {
        match request().await {
            Err(error) if matches!(error.status(), None | Some(502..=504)) => {
                sleep(Duration::from_millis(20)).await
            }
            answer => return answer,
        }
    }
}

struct Job {
    id: RunId,
    /// What each of its readers got.
    readings: [Vec<Event>; 2],
    was_cancelled: bool,
}

/// What drivers have done.
#[derive(Default)]
struct Work {
    jobs: Vec<Job>,
    /// The runs that went with their sessions.
    deleted: Vec<RunId>,
    tally: BTreeMap<String, u64>,
}

/// Runs one job after another, as a user would, with two drivers of three in a session.
async fn drive(client: &Client, driver: u64, mut random: Rng, is_over: &AtomicBool) -> Work {
    let (mut chat, mut jobs) = (Chat::open(client, driver).await, Vec::new());
    while !is_over.load(SeqCst) || jobs.len() < 3 {
        let plan: String = (0..3).filter_map(|_| random.choice(['e', 'a', 'b', 'd'])).collect();
        let (request, expected) = match driver % 3 {
            0 => (NewRun::new("default", format!("plan:{plan}")), None),
            _ => {
                let number = jobs.len() + driver as usize;
                let (request, expected) = chat.next(number, &plan, &mut random).await;
                (request, Some(expected))
            }
        };
        let request = request.idempotency_key(format!("{driver}-{}", jobs.len()));
        let mut run = insist(async || client.start(request.clone()).await).await.unwrap();
        if let Some(expected) = expected {
            chat.started(run.id(), expected).await;
        }
        let (id, cancel_at) = (run.id().clone(), random.u64(1..400));
        let acting = async {
            let mut events = Vec::new();
            while let Some(Ok(event)) = soon(run.next()).await {
                if event.seq == cancel_at {
                    insist(async || client.cancel(&id).await).await.unwrap();
                }
                if let Some(request) = event.kind.input_request() {
                    sleep(Duration::from_millis(random.u64(..100))).await;
                    let decision = if random.u8(..5) == 0 {
                        Decision::deny("no")
                    } else {
                        Decision::approve()
                    };
                    let decisions = [(request.call_id, decision)];
                    let decided =
                        insist(async || client.decide(&id, decisions.clone()).await).await;
                    assert!(
                        decided.as_ref().err().is_none_or(|it| it.status() == Some(409)),
                        "{decided:?}"
                    );
                }
                events.push(event);
            }
            events
        };
        let mut onlooker = client.attach(&id);
        let readings: [_; 2] = tokio::join!(acting, until(&mut onlooker, "run_completed")).into();
        jobs.push(Job { was_cancelled: cancel_at <= readings[0].len() as u64, id, readings });
    }
    chat.delete_others().await;
    let tally = chat.actions.into_iter().map(|(action, count)| (action.into(), count));
    Work { jobs, deleted: chat.deleted, tally: tally.collect() }
}

/// Each effect must have been announced, and each call that completed must have had its effect.
fn check_effects(logs: &[Vec<Event>], effects: &str) {
    let mut done = HashSet::new();
    effects.lines().for_each(|mark| assert!(done.insert(mark), "{mark} happened twice"));
    let mut announced = BTreeMap::new();
    for event in logs.iter().flatten() {
        match event.kind.innermost() {
            EventKind::ToolCalled { call_id, tool, arguments, .. } if tool == "bash" => {
                let mut words = arguments["command"].as_str().unwrap().split(' ');
                let mark = words.find(|word| word.starts_with("mark-")).unwrap();
                assert_eq!(announced.insert(call_id, mark), None, "{call_id} started twice");
            }
            EventKind::ToolCompleted { call_id, tool, .. } if tool == "bash" => {
                assert!(done.contains(announced[call_id]), "{call_id} had no effect");
            }
            _ => {}
        }
    }
    let announced: HashSet<_> = announced.into_values().collect();
    assert!(done.is_subset(&announced), "not in any log: {:?}", done.difference(&announced));
}

/// The work of one round, which reaches the servers through a proxy that cuts connections.
struct Round {
    seed: u64,
    random: Rng,
    project: Arc<Project>,
    /// How many calls the model has made.
    marks: Arc<AtomicU64>,
    /// Ends the waiting of the plan `w`.
    gate: Gate,
    proxy: Proxy,
    client: Client,
}

impl Round {
    fn new() -> Self {
        let seed = setting("RUNSTREAM_CHAOS_SEED", 1);
        let (marks, gate) = (Arc::new(AtomicU64::new(0)), Gate::new());
        let (issued, held) = (marks.clone(), gate.clone());
        let upstream = MockUpstream::with(move |request| play(request, &issued, &held));
        let project = Arc::new(Project::served(upstream, SETTINGS));
        let proxy = Proxy::start([], seed, Faults { cut_within: Some(8_000), ..Faults::default() });
        let hurried = Client::builder(proxy.url()).poll_interval(Duration::from_millis(50));
        let hurried = hurried.reconnect_delays([5, 10, 20, 40, 50].map(Duration::from_millis));
        let (random, client) = (Rng::with_seed(seed), hurried.build().unwrap());
        Self { seed, random, project, marks, gate, proxy, client }
    }

    /// Keeps the drivers going for as long as `trouble` lasts.
    async fn drive_through<T>(&self, trouble: impl Future<Output = T>) -> (Work, T) {
        let (is_over, mut random) = (AtomicBool::new(false), self.random.clone());
        let drivers = (0..DRIVERS).map(|n| drive(&self.client, n, random.fork(), &is_over));
        let trouble = trouble.inspect(|_| is_over.store(true, SeqCst));
        let ((each, outcome), mut all) =
            (tokio::join!(join_all(drivers), trouble), Work::default());
        for Work { jobs, deleted, tally } in each {
            all.jobs.extend(jobs);
            all.deleted.extend(deleted);
            tally
                .into_iter()
                .for_each(|(name, count)| *all.tally.entry(name).or_default() += count);
        }
        (all, outcome)
    }

    /// Compares what the jobs saw and did with what is stored.
    async fn check(&self, Work { jobs, deleted, mut tally }: Work, direct: &Client) {
        for id in &deleted {
            // A deletion that a kill cut short is finished in the background.
            eventually(async || direct.run(id).await.is_err_and(|it| it.status() == Some(404)))
                .await;
        }
        let (kept, mut logs) =
            (jobs.iter().filter(|it| !deleted.contains(&it.id)).count(), Vec::new());
        for Job { id, readings, was_cancelled } in jobs {
            let log = match deleted.contains(&id) {
                true => check_finished_log(&readings[0]).map(|_| readings[0].clone()).unwrap(),
                false => stored_log(direct, &id).await,
            };
            assert!(readings.iter().all(|read| *read == log), "a reader of {id} got other events");
            let EventKind::RunCompleted { status, error, .. } = &log[log.len() - 1].kind else {
                panic!()
            };
            let is_right =
                *status == Status::Completed || (was_cancelled && *status == Status::Cancelled);
            assert!(is_right, "{id} is {status}: {error:?}");
            logs.push(log);
        }
        let (mut query, mut stored) = (RunQuery::default(), 0);
        while stored == 0 || query.cursor.is_some() {
            let page = direct.runs(&query).await.unwrap();
            (stored, query.cursor) = (stored + page.data.len(), page.next_cursor);
        }
        assert_eq!(stored, kept, "a repeated start made a second run");
        check_effects(&logs, &self.project.read("effects"));

        tally.insert("cuts".into(), self.proxy.interruptions() as u64);
        for event in logs.iter().flatten() {
            let name = match event.kind.innermost() {
                EventKind::RunResumed { reason, .. } => reason.to_string(),
                EventKind::ToolFailed { kind, .. } => kind.to_string(),
                other => other.type_name().to_owned(),
            };
            *tally.entry(name).or_default() += 1;
        }
        println!("seed {}, {stored} runs kept and {} deleted: {tally:?}", self.seed, deleted.len());
        let faults = ["cuts", "crash", "run_paused", "delegation_completed", "tool_completed"];
        for needed in faults.into_iter().chain(["edit", "regenerate", "switch", "fork"]) {
            assert!(tally.get(needed) > Some(&0), "the round had no {needed}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn killed_servers_lose_no_run_and_repeat_no_effect() {
    let (mut round, kills) = (Round::new(), setting("RUNSTREAM_CHAOS_FAULTS", 6));
    let mut random = round.random.fork();
    let serve = || {
        let node = block_in_place(|| round.project.serve());
        round.proxy.set_targets([node.address]);
        node
    };
    let mut node = serve();
    let killer = async {
        for _ in 0..kills {
            // Counting calls keeps a slow machine from killing servers that did nothing.
            let busy = round.marks.load(SeqCst) + random.u64(..4);
            eventually(async || round.marks.load(SeqCst) >= busy).await;
            sleep(Duration::from_millis(random.u64(..500))).await;
            round.proxy.set_targets([]);
            drop(node);
            node = serve();
        }
        node
    };
    let (work, node) = round.drive_through(killer).await;
    println!("{kills} kills");
    round.check(work, &node.client()).await;
}
