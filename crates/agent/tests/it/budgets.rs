use crate::support::*;

fn busy(effects: &Effects) -> AgentBuilder {
    let step = Reply::new().text("Working.").call("act", slow("it", 10)).usage(Usage::new(90, 10));
    Agent::builder(Script::from_fn(move |_| step.clone()).priced(1e4)).tool(effects.tool("act"))
}

#[tokio::test(start_paused = true)]
async fn each_budget_ends_the_run_and_says_which() {
    for (budget, said, starts, last_call) in [
        (Budget::new().tokens(250), "250 tokens", 2, "not_started"),
        (Budget::new().cost_usd(1.5), "$1.5", 1, "not_started"),
        (Budget::new().time(seconds(25)), "25s", 3, "cancelled"),
    ] {
        let effects = Effects::default();
        let played = play(busy(&effects).budget(budget).build().unwrap().run_stream("Go")).await;
        assert_eq!(played.ending(), (Status::Failed, StopReason::Budget));
        assert!(played.error().message().contains(said), "{}", played.error());
        assert_eq!(effects.all().len(), starts);
        assert_eq!(played.each("tool_failed", "/kind"), json!([last_call]));
    }
}

#[tokio::test(start_paused = true)]
async fn time_runs_out_in_the_middle_of_a_response() {
    let agent =
        Agent::builder(Script::new().reply(Reply::new().text("So far").hang())).build().unwrap();
    let played =
        play(agent.start(RunRequest::new("Go").budget(Budget::new().time(seconds(2))))).await;
    assert_eq!(
        (played.ending().1, played.response().summary.duration_ms),
        (StopReason::Budget, 2000)
    );
    assert_eq!(played.response().output, "So far");
}

#[tokio::test]
async fn an_answer_that_has_been_paid_for_is_kept() {
    let model = Script::new().reply(Reply::new().text("Done.").usage(Usage::new(500, 5)));
    let agent = Agent::builder(model).budget(Budget::new().tokens(100)).build().unwrap();
    assert_eq!(agent.run("Go").await.unwrap().stop_reason, Some(StopReason::Answer));
}

#[tokio::test(start_paused = true)]
async fn time_spent_paused_does_not_count() {
    let model = two_steps(Reply::new().wait(seconds(2)).call("pay", slow("it", 2)), "Done.");
    let agent = Agent::builder(model).tool(Effects::default().tool("pay")).ask("pay");
    let agent = agent.budget(Budget::new().time(seconds(5))).build().unwrap();
    let mut paused = play(agent.run_stream("Go")).await;
    for event in &mut paused.events {
        event.time = Timestamp::from_unix_millis(event.time.unix_millis() - 86_400_000);
    }
    let request = RunRequest::resume(Checkpoint::new(Vec::new(), paused.events.clone()))
        .decide(paused.response().pending[0].call_id.clone(), Decision::approve());
    let done = play_after(paused.events, agent.start(request), |_, _| {}).await;
    assert_eq!((done.ending().1, done.response().summary.duration_ms), (StopReason::Answer, 4000));
}

#[tokio::test]
async fn a_cost_that_cannot_be_known_is_not_taken_for_the_tokens_price_or_for_nothing() {
    let searches = Reply::new().call("act", what("it")).event(ModelEvent::Unpriced);
    let agent = Agent::builder(two_steps(searches, "Done.").priced(1.0));
    let agent = agent.tool(Effects::default().tool("act")).build().unwrap();
    assert_eq!(agent.run("Go").await.unwrap().usage().cost_usd, None);
    let played = play(agent.start(RunRequest::new("Go").budget(Budget::new().cost_usd(9.0)))).await;
    assert!(played.error().message().contains("no known price"), "{}", played.error());
}

#[tokio::test]
async fn ending_a_log_in_mid_step_keeps_its_cost() {
    let model = two_steps(Reply::new().call("act", what("it")), "Done.").priced(1e6);
    let agent = Agent::builder(model).tool(Effects::default().tool("act")).build().unwrap();
    let mut events = play(agent.run_stream("Go")).await.events;
    events.truncate(events.iter().rposition(|event| is(event, "text_delta")).unwrap() + 1);
    let is_all_priced = |usage: Usage| {
        assert!(usage.estimated && usage.total_tokens() > 11);
        assert_eq!(usage.cost_usd, Some(usage.total_tokens() as f64));
    };

    let mut with_no_agent = RunState::new(events[0].run_id.clone(), Vec::new());
    events.iter().for_each(|event| with_no_agent.apply(event));
    with_no_agent.close(Ending::because(StopReason::Cancelled), events[0].time);
    is_all_priced(with_no_agent.summary().usage);

    let run = agent.start(RunRequest::resume(Checkpoint::new(Vec::new(), events)));
    run.handle().cancel();
    is_all_priced(run.finish().await.unwrap_err().partial().usage());

    let session = Session::new(agent);
    session.run("Go").await.unwrap();
    let mut dropped = session.run_stream("Again");
    while !is(&dropped.next().await.unwrap().unwrap(), "text_delta") {}
    drop(dropped);
    is_all_priced(session.usage());
}
