//! However a response is lost, the log says so, and the agent is not asked again unless that is safe.

use proptest::prelude::*;

use super::script::*;
use crate::support::*;

fn working() -> Vec<Vec<Move>> {
    vec![text(0, "First."), call(1, "a"), text(2, "Half"), data("plan", 1), open(3, "b")]
}

/// The run's process dies after `count` events, and another takes up the log.
async fn crashed(
    agent: &Agent,
    request: RunRequest,
    mut events: Vec<Event>,
    count: usize,
) -> Played {
    let mut run = agent.start(request);
    for _ in 0..count {
        events.push(run.next().await.unwrap().unwrap());
    }
    drop(run);
    let run = agent.start(RunRequest::resume(Checkpoint::new(Vec::new(), events.clone())));
    play_after(events, run, |_, _| {}).await
}

#[tokio::test(start_paused = true)]
async fn a_cut_a_crash_and_a_cancel_keep_what_was_said_and_leave_open_calls_unknown() {
    let slow = || Endpoint::new([[working(), vec![wait(60)]].concat()]);
    let endpoints = [Endpoint::new([working()]), slow(), slow()];
    let [cut, crash, cancel] = endpoints.each_ref().map(Endpoint::agent);
    for (played, code) in [
        (play(cut.run_stream("Go")).await, "interrupted"),
        (crashed(&crash, RunRequest::new("Go"), Vec::new(), 8).await, "interrupted"),
        (play_with(cancel.run_stream("Go"), cancel_on("data")).await, "cancelled"),
    ] {
        assert_eq!(played.error().code(), code);
        assert_eq!(in_outline(&played.response().new_messages), ["First. a() Half <plan>", "a!"]);
        assert_eq!(played.each("tool_failed", "/kind"), json!(["outcome_unknown"]));
    }
    assert_eq!(endpoints.map(|it| it.requests().len()), [1, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_event_repeats_no_request() {
    let first = play(approving().agent().run_stream("Go")).await.events.len();
    for count in 1..first {
        let endpoint = approving();
        let played = crashed(&endpoint.agent(), RunRequest::new("Go"), Vec::new(), count).await;
        assert!(endpoint.requests().len() <= 1, "after {count}");
        assert!(
            played.response().status == Status::Paused || played.error().code() == "interrupted"
        );
    }
    let mut codes = Vec::new();
    for count in 2..9 {
        let (endpoint, approve) = (approving(), Decision::approve());
        let paused = play(endpoint.agent().run_stream("Go")).await;
        let checkpoint = paused.response().checkpoint.clone().unwrap();
        let request = RunRequest::resume(checkpoint).decide("b", approve);
        let played = crashed(&endpoint.agent(), request, paused.events, count).await;
        assert!(endpoint.requests().len() <= 2, "after {count}");
        codes.push(played.outcome.as_ref().map_or_else(RunError::code, |_| "ok").to_owned());
    }
    assert_eq!(codes.join(" "), format!("ok{} ok", " interrupted".repeat(5)));
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_is_safe_to_retry_goes_on_from_what_was_whole() {
    let endpoint = || Endpoint::new([working(), vec![text(0, "Again."), finish()]]).retry_safe();
    let (cut, crash) = (endpoint(), endpoint());
    for (played, endpoint) in [
        (play(cut.agent().run_stream("Go")).await, &cut),
        (crashed(&crash.agent(), RunRequest::new("Go"), Vec::new(), 8).await, &crash),
    ] {
        assert_eq!(played.response().output, "Again.");
        assert_eq!(endpoint.requests()[1][0], json!(["Go", "First. a()", "a!"]));
    }
    let hopeless = Endpoint::default().retry_safe();
    assert_eq!(play(hopeless.agent().run_stream("Go")).await.error().code(), "interrupted");
    assert_eq!(hopeless.requests().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_suspension_lets_the_response_finish_and_a_time_budget_does_not() {
    let slow = || Endpoint::new([vec![text(0, "A"), wait(60), text(0, "B"), finish()]]);
    let suspend = |event: &Event, handle: &RunHandle| {
        if is(event, "step_started") {
            handle.suspend();
        }
    };
    let played = play_with(slow().agent().run_stream("Go"), suspend).await;
    assert_eq!((&*played.response().output, played.ending().0), ("AB", Status::Completed));
    let request = RunRequest::new("Go").budget(Budget::new().time(seconds(5)));
    let played = play(slow().agent().start(request)).await;
    assert_eq!((&*played.response().output, played.ending().1), ("A", StopReason::Budget));
}

fn any_move() -> impl Strategy<Value = Vec<Move>> {
    (0..14, 0..4_usize, prop::sample::select(vec!["a", "b", ""])).prop_map(|(kind, block, id)| {
        match kind {
            0 => step(),
            1 => text(block, id),
            2 => send(UpstreamEvent::Reasoning { block, text: id.into() }),
            3 => open(block, id),
            4 => close(block),
            5 => call(block, id),
            6 => result(id, "out"),
            7 => ask(id, InputReason::Approval),
            8 => ask(id, InputReason::ClientTool),
            9 => data(id, 1),
            10 => send(UpstreamEvent::Provider { block, data: json!(1) }),
            11 => send(UpstreamEvent::BlockEnd { block }),
            12 => send(UpstreamEvent::Progress { id: id.into(), text: "…".into() }),
            _ => wait(1),
        }
    })
}

fn any_response() -> impl Strategy<Value = Vec<Vec<Move>>> {
    let parts = (prop::collection::vec(any_move(), 0..16), prop::bool::weighted(0.8));
    parts.prop_map(|(moves, is_whole)| moves.into_iter().chain(is_whole.then(finish)).collect())
}

proptest! {
    #![proptest_config(seeded(400))]

    /// `play` checks each log, and that the history is legal.
    #[test]
    fn any_responses_make_a_sound_log(
        responses in prop::collection::vec(any_response(), 3),
        is_retry_safe: bool,
    ) {
        let endpoint = Endpoint::new(responses);
        let agent = if is_retry_safe { endpoint.retry_safe() } else { endpoint }.agent();
        block_on(async {
            let mut played = play(agent.run_stream("Go")).await;
            while played.response().checkpoint.is_some() {
                let decisions = played.response().pending.iter().map(|it| match it.reason {
                    InputReason::Approval => Decision::approve(),
                    _ => Decision::answer("given"),
                });
                let decisions: Vec<_> = decisions.collect();
                assert!(!decisions.is_empty());
                played = played.resume(&agent, decisions).await;
            }
        });
    }
}
