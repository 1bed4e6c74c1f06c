//! No input ends a conversation: random ones, against providers that refuse at random.

use fastrand::Rng;
use runstream_agent::ToolOutput;
use runstream_models::Provider;
use runstream_testkit::{MockUpstream, Reply, Request, Route, check_with_headers};

use crate::{faulty::*, support::*};

const SEEDS: u64 = 48;
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const PDF: &str = "JVBERi0xLjQKJSVFT0YK";
const POISON: &str = "zugzwang";

/// What one provider refuses, and how it says so.
#[derive(Clone, Debug)]
struct Quirks {
    route: Route,
    /// Text that no request may hold, with the status of the refusal.
    refuses: Vec<(&'static str, u16)>,
    most_bytes: usize,
    overflow: (u16, &'static str),
    /// It tells of a refusal inside a successful stream.
    in_stream: bool,
}

impl Quirks {
    fn new(rng: &mut Rng) -> Self {
        let mut refuses = Vec::new();
        for text in [PNG, PDF, POISON, Reply::SIGNATURE] {
            let is_file = [PNG, PDF].contains(&text);
            let status = [400, 404, 415, 422, 500][rng.usize(..if is_file { 5 } else { 4 })];
            refuses.extend(rng.bool().then_some((text, status)));
        }
        let overflows =
            [(400, "E_SIZE"), (413, "No."), (400, "The prompt is too long."), (422, "?")];
        Self {
            route: rng.choice(Route::all()).unwrap(),
            refuses,
            most_bytes: [6_000, 20_000, 1 << 20][rng.usize(..3)],
            overflow: overflows[rng.usize(..4)],
            in_stream: rng.u8(..4) == 0,
        }
    }

    fn refusal(&self, request: &Request) -> Option<Reply> {
        let held = self.refuses.iter().find(|(text, _)| request.mentions(text));
        let too_large = request.body.to_string().len() > self.most_bytes;
        let (status, words) = too_large.then_some(self.overflow).or(held.map(|it| (it.1, "E1")))?;
        Some(match self.in_stream && status != 500 {
            true => Reply::new().error_event(400, words),
            false => Reply::error(status, words),
        })
    }
}

/// What the mock does with the requests that it takes.
struct World {
    quirks: Quirks,
    rng: Rng,
    /// One request in five fails for no reason.
    is_flaky: bool,
    /// The tool's arguments, until a request shows that it has been called with them.
    wanted_call: Option<(String, &'static str)>,
    stalls: bool,
}

impl World {
    fn reply(&mut self, request: &Request) -> Reply {
        if let Some(refusal) = self.quirks.refusal(request) {
            return refusal;
        }
        if self.is_flaky && self.rng.u8(..5) == 0 {
            let failures = [
                Reply::error(400, "E2"),
                Reply::error(503, "E3"),
                Reply::new(),
                Reply::new().text("Ha").cut(),
            ];
            return self.rng.choice(failures).unwrap();
        }
        let reply = Reply::new().no_usage().reasoning("Hm.");
        match &self.wanted_call {
            _ if request.tools().is_empty() => reply.text("A summary."),
            Some((id, what)) if !request.mentions(id) => {
                reply.call("fetch", json!({"id": id, "what": what}))
            }
            _ if self.stalls => reply.text("Let me").stall(),
            _ => reply.text("Fine."),
        }
    }
}

fn agent(route: Route, mock: &MockUpstream) -> Agent {
    let fetch =
        dynamic_tool("fetch", "Fetches.", json!({"type": "object"}), async |arguments, _| {
            Ok(match arguments["what"].as_str().unwrap() {
                "image" => ToolOutput::text("").with_file(File::new("image/png", PNG)),
                "document" => {
                    ToolOutput::text("Here.").with_file(File::new("application/pdf", PDF))
                }
                "dump" => ToolOutput::text("row ".repeat(4000)),
                _ => ToolOutput::text(POISON),
            })
        });
    let variables = mock.cloud_variables();
    let provider = Provider::preset(route.preset).unwrap().base_url(mock.url());
    let provider = provider.environment(move |name| variables.get(name).cloned());
    let model = provider.model(route.model).unwrap();
    Agent::builder(model)
        .name("a")
        .tool(fetch)
        .max_steps(4)
        .retry_delay(Duration::ZERO)
        .build()
        .unwrap()
}

fn message(rng: &mut Rng) -> Message {
    match rng.u8(..7) {
        0 => Message::user("Look").with(File::new("image/png", PNG)),
        1 => Message::user("Read")
            .with(File::new("application/pdf", PDF))
            .with(File::new("image/png", PNG)),
        2 => Message::user("pasted ".repeat(rng.usize(300..6000))),
        3 => Message::user(format!("What is {POISON}?")),
        _ => Message::user("Tell me more. ".repeat(rng.usize(1..100))),
    }
}

/// A host that dies at its nth commit from when `fuse` is set to n.
async fn mortal(
    disk: &Disk,
    agent: Agent,
    fuse: &Arc<AtomicUsize>,
) -> (Arc<Faulty>, (Host, Tenant)) {
    let fuse = fuse.clone();
    let store = Faulty::new(disk, move |op| match op {
        Op::Commit(_) if fuse.fetch_update(SeqCst, SeqCst, |n| n.checked_sub(1)) == Ok(1) => {
            Fault::Dies { after: false }
        }
        _ => Fault::None,
    });
    (store.clone(), serve(Host::builder(store).agent(agent)).await)
}

/// Gives how many parts were set aside.
async fn converse(seed: u64) -> usize {
    let mut rng = Rng::with_seed(seed);
    let quirks = Quirks::new(&mut rng);
    let world = World { quirks, rng: rng.fork(), is_flaky: true, wanted_call: None, stalls: false };
    let world = Arc::new(Mutex::new(world));
    let mock = MockUpstream::with({
        let world = world.clone();
        move |request| world.lock().reply(request)
    });
    let (mut disk, fuse, mut set_aside) = (Disk::new(), Arc::new(AtomicUsize::new(0)), 0);
    let agent = || agent(world.lock().quirks.route, &mock);
    let (mut store, mut served) = mortal(&disk, agent(), &fuse).await;

    for turn in 0..rng.usize(3..10) {
        if rng.u8(..4) == 0 {
            stop(served).await;
            world.lock().quirks = Quirks::new(&mut rng);
            (store, served) = mortal(&disk, agent(), &fuse).await;
        }
        let (stops, crashes) = (rng.u8(..6) == 0, rng.u8(..5) == 0);
        let what = ["image", "document", "dump", "page"][rng.usize(..4)];
        world.lock().wanted_call = rng.bool().then(|| (format!("fetch-{turn}"), what));
        world.lock().stalls = stops;
        fuse.store(if crashes && !stops { rng.usize(1..6) } else { 0 }, SeqCst);
        let requests = mock.requests().len();
        let id =
            served.1.start(NewRun::new("a", message(&mut rng)).session("s")).await.unwrap().run.id;
        if stops {
            mock.wait_for_requests(requests + 1).await;
            served.1.steer(&id, message(&mut rng)).await.ok();
            served.1.cancel(&id).await.unwrap();
        }
        tokio::select! {
            biased;
            () = store.dead.cancelled() => {
                disk = disk.after_kill().await;
                (store, served) = mortal(&disk, agent(), &fuse).await;
            }
            _ = served.1.wait(&id) => {}
        }
        fuse.store(0, SeqCst);
        set_aside += count(&log(&served.1, &id).await, "context_set_aside");
    }

    let quirks = {
        let mut world = world.lock();
        (world.is_flaky, world.wanted_call, world.stalls) = (false, None, false);
        world.quirks.clone()
    };
    let id = say(&served.1, "Hi", OnBusy::Queue).await;
    let (events, run) = (log(&served.1, &id).await, served.1.run(&id).await.unwrap());
    assert_eq!(
        run.output.as_deref(),
        Some("Fine."),
        "seed {seed}: {:?} {quirks:?} {}",
        run.error,
        outline(&events)
    );
    for request in mock.requests() {
        assert_eq!(check_with_headers(&request), Ok(()), "seed {seed}");
    }
    set_aside + count(&events, "context_set_aside")
}

#[tokio::test]
async fn after_any_conversation_a_plain_message_gets_an_answer() {
    let seeds = std::env::var("RUNSTREAM_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let mut set_aside = 0;
    for seed in 0..seeds {
        set_aside += converse(seed).await;
    }
    assert!(set_aside as u64 > seeds, "only {set_aside} parts were set aside");
}
