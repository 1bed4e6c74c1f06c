//! Agents that run elsewhere: what their responses leave in the log, and what they are sent.

mod endings;
pub(crate) mod script;

use script::*;

use crate::support::*;

async fn answer(response: Vec<Vec<Move>>) -> Played {
    play(Endpoint::new([response]).agent().run_stream("Go")).await
}

#[tokio::test(start_paused = true)]
async fn steps_calls_and_data_keep_their_order_in_the_history() {
    let usage = send(UpstreamEvent::Usage(Usage::new(30, 7)));
    let first = [data("early", 0), step(), text(0, "Look."), data("mid", 1), call(1, "a")].concat();
    let second = [step(), text(3, "Found "), text(3, "it."), data("late", 3)].concat();
    let calls = [call(2, "b"), result("b", "2"), result("a", "1"), data("between", 2)].concat();
    let played = answer(vec![first, calls, second, usage, finish()]).await;
    let response = played.response();
    assert_eq!(
        in_outline(&response.new_messages),
        ["<early> Look. <mid> a() b() <between>", "a=1 b=2", "Found it. <late>"]
    );
    assert_eq!(played.each("step_started", "/step"), json!([1, 1, 2]));
    assert_eq!(played.each("step_started", "/continues"), json!([null, true, null]));
    assert_eq!(played.each("data", "/name"), json!(["early", "mid", "between", "late"]));
    assert_eq!((&*response.output, played.ending().1), ("Found it.", StopReason::Answer));
    assert_eq!(played.each("run_summary", "/usage"), json!([Usage::new(30, 7)]));
    assert_eq!(played.each("run_summary", "/steps"), json!([2]));
}

#[tokio::test(start_paused = true)]
async fn a_result_waits_for_a_call_that_is_half_written() {
    let calls = [open(0, "a"), open(1, "b"), close(0), result("a", "1"), close(1)].concat();
    let played = answer(vec![calls, result("b", "2"), result("b", "again"), finish()]).await;
    assert_eq!(in_outline(&played.response().new_messages), ["a() b()", "a=1 b=2"]);
    assert_eq!(played.each("run_summary", "/usage/estimated"), json!([true]));
}

#[tokio::test(start_paused = true)]
async fn an_id_that_is_used_again_is_unique_in_the_log_and_goes_back_as_it_was() {
    let twice =
        vec![call(0, "a"), result("a", "1"), step(), call(1, "a"), result("a", "2"), finish()];
    let endpoint = Endpoint::new([twice, vec![finish()]]);
    let played = play(endpoint.agent().run_stream("Go")).await;
    let ids = played.each("tool_completed", "/call_id");
    assert!(ids[0] == "a" && ids[1] != "a", "{ids}");
    let history = played.response().history.clone();
    play(endpoint.agent().start(RunRequest::new("More").history(history))).await;
    assert_eq!(endpoint.requests()[1][0], json!(["Go", "a()", "a=1", "a()", "a=2", "More"]));
}

#[tokio::test(start_paused = true)]
async fn an_approval_pauses_the_run_and_the_next_request_brings_the_decision() {
    for (decision, result, sent) in [
        (Decision::approve(), "paid", "a=done"),
        (Decision::deny("No."), "Denied: No.", "a=done b!"),
    ] {
        let endpoint = approving();
        let paused = play(endpoint.agent().run_stream("Go")).await;
        assert_eq!(paused.response().status, Status::Paused);
        assert_eq!(paused.each("tool_called", "/call_id"), json!(["a"]));
        let played = paused.resume(&endpoint.agent(), vec![decision.clone()]).await;
        assert_eq!(played.results(), ["done", result]);
        assert_eq!(played.response().output, "All done.");
        let messages = ["Go", "On it. <plan> a() b() <decision>", sent];
        assert_eq!(endpoint.requests()[1..], [json!([messages, [["b", decision]]])]);
    }
}

#[tokio::test(start_paused = true)]
async fn decisions_are_sent_together_and_another_open_call_outlasts_the_pause() {
    let asks = [ask("b", InputReason::Question), ask("c", InputReason::ClientTool)].concat();
    let endpoint = Endpoint::new([
        vec![call(0, "a"), wait(1), call(1, "b"), call(2, "c"), asks, finish()],
        vec![call(0, "a"), result("a", "1"), finish()],
    ]);
    let agent = endpoint.agent();
    let paused =
        play(agent.run_stream("Go")).await.resume(&agent, vec![Decision::answer("2")]).await;
    assert_eq!((paused.response().pending.len(), endpoint.requests().len()), (1, 1));
    let played = paused.resume(&agent, vec![Decision::answer("3")]).await;
    assert_eq!(
        (played.results(), played.count("tool_called")),
        (vec!["1".into(), "2".into(), "3".into()], 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_handler_or_nobody_decides_with_no_pause() {
    let endpoint = approving();
    let agent = endpoint.builder().on_input(async |_| Decision::approve()).build().unwrap();
    assert_eq!(play(agent.run_stream("Go")).await.results(), ["done", "paid"]);
    let denying = approving().agent().start(RunRequest::new("Go").ask(AskMode::Deny));
    assert_eq!(play(denying).await.results(), ["done", "Denied: There is nobody to ask."]);
}

#[tokio::test(start_paused = true)]
async fn as_a_sub_agent_it_pauses_its_parent_and_gives_it_the_answer() {
    let endpoint = approving();
    let lead =
        Agent::builder(two_steps(Reply::new().call("billing", json!({"task": "Pay"})), "Ok."));
    let lead = lead.delegate(endpoint.builder().name("billing").build().unwrap()).build().unwrap();
    let played = play(lead.run_stream("Go")).await.resume(&lead, vec![Decision::approve()]).await;
    assert_eq!(played.results(), ["All done."]);
    assert_eq!(
        endpoint.requests()[1][0],
        json!(["Pay", "On it. <plan> a() b() <decision>", "a=done"])
    );
}

#[tokio::test(start_paused = true)]
async fn it_takes_no_steering_once_it_has_been_asked() {
    let endpoint = approving();
    let run = endpoint.agent().run_stream("Go");
    run.handle().steer("In time.").unwrap();
    let refuse = |event: &Event, handle: &RunHandle| {
        assert!(!is(event, "text_delta") || handle.steer("Late.").is_err());
    };
    let paused = play_with(run, refuse).await;
    assert_eq!(endpoint.requests()[0][0], json!(["Go", "In time."]));
    let resumed =
        endpoint.agent().start(RunRequest::resume(paused.response().checkpoint.clone().unwrap()));
    assert!(resumed.handle().steer("Late.").is_err());
}

#[tokio::test(start_paused = true)]
async fn secrets_and_what_guardrails_catch_reach_no_event() {
    for (hidden, guarded) in [("a-long-secret", false), ("4111-1111", true)] {
        let (start, end) = hidden.split_at(4);
        let said = [text(0, start), text(0, end), data("state", json!({"a": [hidden]}))].concat();
        let endpoint = Endpoint::new([vec![said, call(1, "a"), result("a", hidden), finish()]]);
        let guardrail = guarded.then(|| Patterns::new([hidden]).unwrap());
        let agent = guardrail.into_iter().fold(endpoint.builder(), AgentBuilder::guardrail);
        let request =
            RunRequest::new("Go").secrets(Secrets::of("ada").with("KEY", "a-long-secret"));
        let played = play(agent.build().unwrap().start(request)).await;
        assert_eq!(played.joined("text_delta", "/text").to_lowercase(), "[redacted]");
        assert!(!played.wire().contains(hidden), "{}", played.wire());
    }
}

#[tokio::test(start_paused = true)]
async fn much_data_in_one_step_is_all_kept() {
    let many = (0..5000).flat_map(|number| data("delta", number)).collect();
    let played = answer(vec![text(0, "A"), many, text(0, "B"), finish()]).await;
    let parts = played.response().new_messages.iter().map(|it| it.parts.len());
    assert_eq!((parts.sum::<usize>(), &*played.response().output), (5002, "AB"));
}

#[tokio::test]
async fn what_it_cannot_honour_is_refused_by_name() {
    let endpoint = Endpoint::default();
    let refusal = endpoint.builder().instructions("Be brief.").build().unwrap_err();
    assert!(refusal.to_string().starts_with("`instructions` cannot be set"), "{refusal}");
    let refusal = endpoint.agent().start(RunRequest::new("Go").max_steps(1)).finish().await;
    assert!(refusal.unwrap_err().message().starts_with("`max_steps` cannot be set"));
    assert!(endpoint.requests().is_empty());
}
