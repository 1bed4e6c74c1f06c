use ModelErrorKind::*;

use crate::support::*;

fn failing(kind: ModelErrorKind) -> Script {
    Script::from_fn(move |_| Reply::new().fail(ModelError::new(kind, "It broke.")))
}

#[tokio::test(start_paused = true)]
async fn a_cut_stream_is_voided_counted_and_tried_again() {
    let whole = Reply::new().text("Whole answer.").usage(Usage::new(7, 3));
    let model = Script::new().reply(Reply::new().text("Half an ans").cut()).reply(whole);
    let played = play(Agent::builder(model.clone()).build().unwrap().run_stream("Go")).await;
    assert_eq!(
        played.outline(),
        "run_started step_started step_discarded step_started assistant_message run_summary run_completed"
    );
    assert_eq!(played.each("step_discarded", "/error/code"), json!(["truncated"]));
    assert_eq!(played.response().new_messages, [Message::assistant("Whole answer.")]);
    assert_eq!(model.requests()[0], model.requests()[1]);
    let usage = played.response().usage();
    assert_eq!((usage.input_tokens, usage.output_tokens, usage.estimated), (5 + 7, 3 + 3, true));
}

#[tokio::test(start_paused = true)]
async fn only_passing_faults_are_retried() {
    for (kind, attempts) in [
        (Connection, 4),
        (Timeout, 4),
        (RateLimited, 9),
        (Server, 4),
        (InvalidResponse, 4),
        (Auth, 1),
        (InvalidRequest, 1),
        (Quota, 1),
        (ContextTooLong, 1),
        (ResponseTooLarge, 1),
    ] {
        let played = play(Agent::builder(failing(kind)).build().unwrap().run_stream("Go")).await;
        assert_eq!(played.count("step_started"), attempts, "{kind}");
        assert_eq!(played.error().code(), kind.to_string());
        assert_eq!(played.ending(), (Status::Failed, StopReason::Error));
        assert!(played.response().usage().estimated, "never a silent zero");
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_fails_for_good_keeps_its_text_and_no_calls() {
    let model = Script::new().reply(Reply::new().text("So far").call("act", what("it")).cut());
    let played = play(Agent::builder(model).max_retries(0).build().unwrap().run_stream("Go")).await;
    assert_eq!(played.each("assistant_message", "/finish"), json!(["error"]));
    assert_eq!(played.error().partial().new_messages, [Message::assistant("So far")]);
}

#[tokio::test(start_paused = true)]
async fn waits_double_and_retry_after_is_honoured_up_to_a_cap() {
    let asks =
        |wait| Reply::new().fail(ModelError::new(RateLimited, "Slow.").retry_after(seconds(wait)));
    let model = Script::new().fails(Server, "").fails(Server, "").reply(asks(7)).reply(asks(9_999));
    let agent = Agent::builder(model.says("Done.")).max_retries(4).build().unwrap();
    let played = play(agent.run_stream("Go")).await;
    let waits: Vec<u64> =
        serde_json::from_value(played.each("step_discarded", "/retry_in_ms")).unwrap();
    for (wait, range) in waits.iter().zip([375..=500, 750..=1000, 7000..=7700, 60_000..=66_000]) {
        assert!(range.contains(wait), "{waits:?}");
    }
    assert!(played.response().summary.duration_ms.abs_diff(waits.iter().sum()) < 10);
}

#[tokio::test(start_paused = true)]
async fn runs_that_fail_together_do_not_retry_together() {
    let error = ModelError::new(RateLimited, "Slow.");
    for error in [error.clone(), error.retry_after(seconds(7))] {
        let mut waits = Vec::new();
        for _ in 0..10 {
            let model = Script::new().reply(Reply::new().fail(error.clone())).says("Done.");
            let played = play(Agent::builder(model).build().unwrap().run_stream("Go")).await;
            waits.push(played.each("step_discarded", "/retry_in_ms"));
        }
        assert!(waits.iter().any(|wait| *wait != waits[0]), "{waits:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_step_has_its_own_retries() {
    let model =
        Script::new().fails(Server, "").calls("act", what("it")).fails(Server, "").says("Done.");
    let agent = Agent::builder(model).tool(Effects::default().tool("act")).max_retries(1);
    let played = play(agent.build().unwrap().run_stream("Go")).await;
    assert_eq!(played.each("step_started", "/step"), json!([1, 1, 2, 2]));
    assert_eq!(played.response().summary.steps, 2);
}

#[tokio::test(start_paused = true)]
async fn fallbacks_take_over_in_order_for_the_rest_of_the_run() {
    let last = Script::new().named("c").calls("act", what("it")).says("Done.");
    let agent = Agent::builder(failing(Server).named("a")).max_retries(1);
    let agent = agent.fallback(failing(Quota).named("b")).fallback(last);
    let played =
        play(agent.tool(Effects::default().tool("act")).build().unwrap().run_stream("Go")).await;
    assert_eq!(played.joined("step_started", "/model"), "aabcc");
    assert_eq!(played.response().output, "Done.");
}

#[tokio::test]
async fn a_fallback_does_not_hide_a_wrong_key() {
    let agent =
        Agent::builder(failing(Auth)).fallback(Script::new().says("Done.")).build().unwrap();
    assert_eq!(agent.run("Go").await.unwrap_err().code(), "auth");
}

#[tokio::test(start_paused = true)]
async fn a_limit_for_the_minute_is_outlasted_whatever_wait_it_names() {
    for asked in [None, Some(seconds(0))] {
        let lifts = tokio::time::Instant::now() + seconds(60);
        let model = Script::from_fn(move |_| {
            let mut error = ModelError::new(RateLimited, "Slow.");
            error.retry_after = asked;
            match tokio::time::Instant::now() < lifts {
                true => Reply::new().fail(error),
                false => Reply::new().text("Done."),
            }
        });
        let played = play(Agent::builder(model).build().unwrap().run_stream("Go")).await;
        assert_eq!(played.response().output, "Done.");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_not_waited_out_past_a_set_limit_or_with_a_fallback_to_hand() {
    let limited = || Agent::builder(failing(RateLimited));
    let played = play(limited().max_retries(1).build().unwrap().run_stream("Go")).await;
    assert_eq!(played.count("step_started"), 2);
    let spare = Script::new().says("Done.");
    let played = play(limited().fallback(spare).build().unwrap().run_stream("Go")).await;
    assert_eq!((played.count("step_started"), &*played.response().output), (5, "Done."));
}

#[tokio::test(start_paused = true)]
async fn an_empty_response_is_tried_again_and_is_a_failure_if_it_stays_so() {
    for empty in [Reply::new(), Reply::new().text(" \n"), Reply::new().reasoning("Hm")] {
        let model = Script::new().reply(empty.clone()).reply(empty.clone()).says("Done.");
        let played = play(Agent::builder(model.clone()).build().unwrap().run_stream("Go")).await;
        assert_eq!(played.response().output, "Done.");
        let asked: Vec<_> = model.requests().iter().map(|request| request.messages.len()).collect();
        assert_eq!(asked, [1, 1, 2], "the third request says what was wrong");

        let silent = Agent::builder(Script::from_fn(move |_| empty.clone())).build().unwrap();
        let played = play(silent.run_stream("Go")).await;
        assert_eq!((played.error().code(), played.count("step_started")), ("empty_response", 4));
        assert!(played.response().usage().input_tokens > 0);
    }
    let model = Script::new().reply(Reply::new().reasoning("Hm").finish(Finish::Length));
    let error = Agent::builder(model).build().unwrap().run("Go").await.unwrap_err();
    assert!(error.code() == "empty_response" && error.message().contains("max_output_tokens"));
}

#[tokio::test]
async fn an_attempt_that_a_crash_loses_counts_its_instructions() {
    let model = Script::new().reply(Reply::new().text("Half").hang()).says("Done.");
    let agent = Agent::builder(model).instructions("abc ".repeat(4000)).build().unwrap();
    let (mut run, mut events) = (agent.run_stream("Go"), Vec::new());
    while !events.last().is_some_and(|event| is(event, "text_delta")) {
        events.push(run.next().await.unwrap().unwrap());
    }
    let run = agent.start(RunRequest::resume(Checkpoint::new(Vec::new(), events.clone())));
    let played = play_after(events, run, |_, _| {}).await;
    assert_eq!(played.each("run_resumed", "/usage/input_tokens"), json!([4005]));
}
