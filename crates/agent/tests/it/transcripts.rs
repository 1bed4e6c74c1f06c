//! The logs in `testkit/transcripts`, which hold the TypeScript SDK's reducer to this fold.
//!
//! Each line is an `event` and the parts of the state that it `changes`. To record them anew from
//! the loop, run `cargo test -p runstream-agent record_the_shared_logs -- --ignored`.

use std::{
    fs,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use crate::support::*;

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../testkit/transcripts")
}

/// What both folds must agree on.
fn outline(state: &RunState) -> Value {
    let open = state.calls().iter().filter(|call| call.is_open()).map(|call| {
        let phase = match &call.phase {
            CallPhase::Waiting(_) => json!("waiting"),
            CallPhase::Running { .. } => json!("running"),
            CallPhase::Delegated(delegation) => {
                let inner = outline(&delegation.state);
                json!([inner["output"], inner["open"]])
            }
            _ => json!("queued"),
        };
        json!([call.request.tool, call.arguments(), phase])
    });
    let summary = state.summary();
    json!({
        "status": state.status(),
        "output": state.output(),
        "pending": state.pending().iter().map(|request| &request.call_id).collect::<Vec<_>>(),
        "open": open.collect::<Vec<_>>(),
        "steps": summary.steps,
        "tool_calls": summary.tool_calls,
        "usage": summary.usage,
        "duration_ms": summary.duration_ms,
        "conversation": state.ending().map(|_| conversation(state.clone().into_messages().1)),
    })
}

fn conversation(messages: Vec<Message>) -> Vec<Value> {
    let lines = |message: &Message| match message.role {
        Role::Tool => message.tool_results().map(|it| json!([it.tool, it.output])).collect(),
        role => vec![json!([role, message.text()])],
    };
    messages.iter().flat_map(lines).collect()
}

fn lines(events: &[Event]) -> Vec<Value> {
    let mut state = RunState::new(events[0].run_id.clone(), Vec::new());
    let mut before = Value::Null;
    let line = |event| {
        state.apply(event);
        let now = outline(&state);
        let mut changes = now.as_object().unwrap().clone();
        changes.retain(|name, value| before[name] != *value);
        before = now;
        json!({"event": event, "changes": changes})
    };
    events.iter().map(line).collect()
}

#[test]
fn the_fold_gives_what_the_shared_logs_expect() {
    let files: Vec<_> = fs::read_dir(folder()).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let expected: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
        let events = expected.iter().map(|line| serde_json::from_value(line["event"].clone()));
        let events: Vec<Event> = events.map(Result::unwrap).collect();
        assert_eq!(check_finished_log(&events), Ok(()), "{file:?}");
        for (line, expected) in lines(&events).iter().zip(&expected) {
            let seq = &line["event"]["seq"];
            assert_eq!(line["changes"], expected["changes"], "{file:?} at {seq}");
        }
    }
}

/// Sub-agents two deep, with an approval at the top and at the bottom. The price is a power of
/// two for each token, so that costs add up exactly.
fn team() -> Agent {
    let effects = Effects::default();
    let agent = |name: &str, first, then| {
        let model = two_steps(first, then).priced(976.5625);
        let tools = [effects.tool("act"), effects.tool("pay").needs_approval()];
        Agent::builder(model).name(name).tools(tools)
    };
    let clerk = agent("clerk", Reply::new().call("pay", what("fee")), "Fee paid.");
    let helper = agent("helper", Reply::new().call("clerk", json!({"task": "Pay"})), "Helped.");
    let first = Reply::new()
        .reasoning("Plan it")
        .text("On it.")
        .call("act", slow("work", 1))
        .call("helper", json!({"task": "Help"}))
        .call("missing", json!({}))
        .call("pay", what("bill"));
    let helper = helper.delegate(clerk.build().unwrap()).build().unwrap();
    agent("lead", first, "All done.").delegate(helper).build().unwrap()
}

async fn decide_to_the_end(mut played: Played, agent: &Agent) -> Vec<Event> {
    let mut decisions = [Decision::approve_with(what("less")), Decision::deny("No.")].into_iter();
    while played.response().checkpoint.is_some() {
        let asks = !played.response().pending.is_empty();
        let decision = if asks { decisions.next() } else { None };
        played = played.resume(agent, decision.into_iter().collect()).await;
    }
    played.events
}

/// The process dies just after the first event that `when` picks.
async fn crashed(agent: &Agent, when: impl Fn(&Event) -> bool) -> Vec<Event> {
    let (mut run, mut events) = (agent.run_stream("Go"), Vec::new());
    while !events.last().is_some_and(&when) {
        events.push(run.next().await.unwrap().unwrap());
    }
    let run = agent.start(RunRequest::resume(Checkpoint::new(Vec::new(), events.clone())));
    decide_to_the_end(play_after(events, run, |_, _| {}).await, agent).await
}

async fn scenarios() -> Vec<(&'static str, Vec<Event>)> {
    let team = team();
    let solo = |model| Agent::builder(model).tool(Effects::default().tool("act"));
    let go = |agent: AgentBuilder| agent.build().unwrap().run_stream("Go");
    let acts = || Reply::new().text("First this.").call("act", slow("work", 1));

    let cut = Reply::new().reasoning("Hm").text("Half an ans").cut();
    let flaky = Script::new().reply(cut).reply(acts()).fails(ModelErrorKind::Auth, "Bad key.");
    let steer_and_suspend = |event: &Event, handle: &RunHandle| match event.kind.type_name() {
        "tool_called" => drop(handle.steer("Be brief.").unwrap()),
        "tool_completed" => handle.suspend(),
        _ => {}
    };
    let steered = solo(two_steps(acts(), "Brief.")).build().unwrap();
    let suspended = play_with(steered.run_stream("Go"), steer_and_suspend).await;
    let failed_once = AtomicBool::new(false);
    let long = Script::from_fn(move |request| match request.tools.is_empty() {
        true if failed_once.swap(true, Ordering::Relaxed) => Reply::new().text("So far."),
        true => Reply::new().fail(ModelError::new(ModelErrorKind::Quota, "No summary.")),
        false => acts().deltas(["word ".repeat(120)]).usage(Usage::new(700, 150)),
    });
    let in_a_sub_agent = |event: &Event| {
        is(event, "tool_input_delta") && event.kind.type_name() == "delegation_event"
    };
    let talker = solo(Script::new().reply(Reply::new().text("Cut short").hang()));
    let picky = (0..2)
        .fold(Script::new(), |it, _| it.fails(ModelErrorKind::InvalidRequest, "No images."))
        .reply(acts());
    let picky = solo(picky).build().unwrap();
    let attached = Message::user("Go").with(File::new("image/png", "AAAA"));
    let steer_and_cancel = |event: &Event, handle: &RunHandle| {
        if is(event, "tool_output_delta") {
            handle.steer("Too late.").unwrap();
            handle.cancel();
        }
    };
    let outside = crate::outside::script::approving().agent();
    vec![
        ("outside-agent", decide_to_the_end(play(outside.run_stream("Go")).await, &outside).await),
        ("approvals", decide_to_the_end(play(team.run_stream("Go")).await, &team).await),
        ("crash-in-a-sub-agent", crashed(&team, in_a_sub_agent).await),
        ("crash-in-a-tool", crashed(&steered, |event| is(event, "tool_output_delta")).await),
        ("crash-in-a-step", crashed(&steered, |event| is(event, "text_delta")).await),
        (
            "cancel-in-a-team",
            play_with(team.run_stream("Go"), cancel_on("tool_called")).await.events,
        ),
        ("cancel-in-a-step", play_with(go(talker), cancel_on("text_delta")).await.events),
        (
            "set-aside-and-unanswered",
            play_with(picky.run_stream(attached), steer_and_cancel).await.events,
        ),
        ("retry-then-failure", play(go(solo(flaky))).await.events),
        ("steering-and-handover", decide_to_the_end(suspended, &steered).await),
        (
            "compaction-and-step-limit",
            play(go(solo(long).context_window(1000).max_steps(4))).await.events,
        ),
    ]
}

/// Puts the events 10 ms apart, so that every kind of wait shows in the working time.
fn set_time(event: &mut Event, time: Timestamp) {
    event.time = time;
    if let EventKind::DelegationEvent { event, .. } = &mut event.kind {
        set_time(event, time);
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "rewrites the shared logs"]
async fn record_the_shared_logs() {
    for (name, mut events) in scenarios().await {
        for (event, index) in events.iter_mut().zip(0..) {
            set_time(event, Timestamp::from_unix_millis(1_800_000_000_000 + index * 10));
        }
        let text: String = lines(&events).iter().map(|line| format!("{line}\n")).collect();
        fs::write(folder().join(format!("{name}.jsonl")), text).unwrap();
    }
}
