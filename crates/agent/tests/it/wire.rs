//! The form of events outside Rust, and the log checker itself.

use crate::support::*;

async fn sample() -> Played {
    let model = two_steps(Reply::new().call("act", what("it")), "Done.");
    play(
        Agent::builder(model)
            .tool(Effects::default().tool("act"))
            .build()
            .unwrap()
            .run_stream("Go"),
    )
    .await
}

#[test]
fn an_event_is_one_flat_object() {
    let kind = EventKind::new_input_received("call_1".into(), Decision::deny("No."));
    let event = Event::new(7, "run_1".into(), Timestamp::from_unix_millis(1_700_000_000_000), kind);
    assert_eq!(
        serde_json::to_string(&event).unwrap(),
        r#"{"seq":7,"run_id":"run_1","time":"2023-11-14T22:13:20.000Z","type":"input_received","call_id":"call_1","action":"deny","reason":"No."}"#
    );
}

#[test]
fn unknown_types_and_fields_are_tolerated_and_wrong_ones_are_not() {
    let read = |rest: &str| {
        let line = format!(r#"{{"seq":1,"run_id":"r","time":"2030-01-01T00:00:00.000Z",{rest}}}"#);
        serde_json::from_str::<Event>(&line).map(|event| (event, line))
    };
    let (novel, line) = read(r#""type":"audio_delta","pcm":[1,2]"#).unwrap();
    assert_eq!(
        (novel.kind.type_name(), serde_json::to_string(&novel).unwrap()),
        ("audio_delta", line)
    );
    let (known, _) = read(r#""type":"text_delta","text":"Hi","voice":"alto""#).unwrap();
    assert_eq!(known.kind, EventKind::new_text_delta("Hi"));
    assert!(
        read(r#""type":"text_delta""#).unwrap_err().to_string().contains("missing field `text`")
    );
}

#[tokio::test]
async fn a_description_is_one_short_line_whatever_the_text() {
    let lines: Vec<_> = sample().await.events.iter().map(ToString::to_string).collect();
    assert_eq!(lines[4], "Tool called: act");
    assert_eq!(lines.last().unwrap(), "Run completed (answer)");
    let hostile =
        EventKind::new_text_delta(format!("a\n\x1b[2J\u{202e}{}", "é".repeat(999))).to_string();
    assert!(hostile.starts_with(r"Text: a\n\u{1b}[2J\u{202e}é") && hostile.chars().count() < 150);
}

#[tokio::test]
async fn the_checker_finds_each_kind_of_broken_log() {
    let events = sample().await.events;
    let at = |name| events.iter().position(|event| is(event, name)).unwrap();
    for (name, twice, problem) in [
        ("run_started", false, "run_started must be first"),
        ("tool_called", true, "may not start"),
        ("tool_called", false, "not running"),
        ("tool_completed", true, "no such call is open"),
        ("tool_completed", false, "the step before is not over"),
        ("assistant_message", true, "calls are open"),
        ("run_summary", false, "no run_summary"),
        ("run_completed", true, "follows run_completed"),
        ("run_completed", false, "does not end"),
    ] {
        let mut broken = events.clone();
        if twice {
            broken.insert(at(name), events[at(name)].clone())
        } else {
            drop(broken.remove(at(name)))
        }
        broken.iter_mut().zip(1..).for_each(|(event, seq)| event.seq = seq);
        let fault = check_finished_log(&broken).unwrap_err();
        assert!(fault.problem.contains(problem), "{name}: {fault}");
    }
    let gap = [&events[..2], &events[3..]].concat();
    assert_eq!(check_log(&gap).unwrap_err().seq, 4);
}

#[test]
fn an_unknown_price_makes_the_total_unknown_and_never_zero() {
    let mut priced = Usage::new(10, 1);
    priced.cost_usd = Some(0.5);
    let total = |all: &[Usage]| {
        let mut total = Usage::default();
        all.iter().for_each(|usage| total += *usage);
        total.cost_usd
    };
    assert_eq!(total(&[priced, Usage::default(), priced]), Some(1.0));
    assert_eq!(total(&[priced, Usage::new(1, 1), priced]), None);
}

/// `play` checks that the log parses back.
#[tokio::test]
async fn no_json_is_logged_that_is_too_deep_to_read_back() {
    let nested = |levels| (1..levels).fold(json!({}), |inner, _| json!({"a": inner}));
    let noisy = dynamic_tool("noisy", "", any_object(), move |_, call| async move {
        call.output_with("x", nested(127));
        Ok("Done.")
    });
    let calls = Reply::new().call("noisy", nested(100)).call("noisy", nested(126));
    let data = ProviderData::new("p", nested(126));
    let model = Script::new()
        .reply(calls)
        .reply(Reply::new().event(ModelEvent::ProviderData { block: 0, data }));
    let agent = Agent::builder(model).tool(noisy).ask("noisy").build().unwrap();

    let run = agent.start(RunRequest::new("Go").ask(AskMode::Wait));
    let played = play_with(run, |event, handle| {
        if let Some(InputRequest { call_id, .. }) = event.kind.input_request() {
            let refusal = handle.decide(&call_id, Decision::approve_with(nested(101)));
            assert_eq!(refusal, Err(Refused::TooDeep));
            handle.decide(&call_id, Decision::approve()).unwrap();
        }
    })
    .await;
    assert_eq!((&*played.results()[0], played.error().code()), ("Done.", "response_too_large"));
    assert!(played.results()[1].contains("at most 100 levels"));
    let refused = agent.start(RunRequest::new("Go").context(nested(101))).finish().await;
    assert_eq!(refused.unwrap_err().code(), "invalid_run");
}

#[test]
fn a_damaged_log_with_the_largest_numbers_is_still_folded_and_closed() {
    let started =
        EventKind::new_run_started("a", vec![Message::user("Go")], Box::default(), None, None);
    let call = Message::assistant("").with(ToolCall::new("c", "helper", json!({})));
    let usage = Usage::new(u64::MAX, u64::MAX);
    let last = |kind| Event::new(u64::MAX, "run".into(), Timestamp::default(), kind);
    let mut state = RunState::new("run".into(), Vec::new());
    for kind in [
        EventKind::new_assistant_message(call, Finish::ToolCalls, usage, false, Vec::new(), None),
        started.clone(),
        EventKind::new_delegation_started("d".into(), "c".into(), "helper", "Help"),
        EventKind::new_delegation_event("d".into(), Box::new(last(started))),
    ] {
        state.apply(&last(kind));
    }
    state.close(Ending::because(StopReason::Cancelled), Timestamp::default());
    assert_eq!((state.status(), state.view_tokens()), (Status::Cancelled, u64::MAX));
}

#[test]
fn every_provisional_event_of_the_shared_logs_is_superseded() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../testkit/transcripts");
    let mut seen = 0;
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let is_log = path.extension().is_some_and(|it| it == "jsonl");
        let text = if is_log { std::fs::read_to_string(&path).unwrap() } else { continue };
        let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let events: Vec<Event> =
            lines.map(|line| serde_json::from_value(line["event"].clone()).unwrap()).collect();
        let mut open = Vec::new();
        for kind in events.iter().map(|event| &event.kind) {
            if let Some(ended) = kind.supersedes().map(Supersedes::scope) {
                open.retain(|scope| ended != Scope::Run && ended != *scope);
            }
            assert!(open.is_empty() || !kind.supersedes_all(), "{path:?}: {open:?} at {kind}");
            open.extend(kind.provisional_scope());
            seen += usize::from(kind.is_provisional());
        }
        assert_eq!(open, [], "{path:?}");
    }
    assert!(seen > 50, "only {seen} provisional events");
}
