use crate::support::*;

/// Steering at every event of a run: each message is either refused or seen by a later step.
#[tokio::test(start_paused = true)]
async fn a_message_at_any_moment_is_answered_or_refused() {
    let mut refused = 0;
    for seq in 1..=13 {
        let model = two_steps(Reply::new().text("On it.").call("act", slow("it", 1)), "Done.");
        let agent = Agent::builder(model.clone()).tool(Effects::default().tool("act"));
        let mut sent = None;
        let played = play_with(agent.build().unwrap().run_stream("Go"), |event, handle| {
            if event.seq == seq {
                sent = Some(handle.steer("Also this"));
            }
        });
        assert_eq!(played.await.ending().1, StopReason::Answer);
        let seen = model.requests().last().unwrap().messages.contains(&Message::user("Also this"));
        match sent.unwrap() {
            Ok(receipt) => assert_eq!((receipt.joined().await, seen), (Ok(()), true), "at {seq}"),
            Err(why) => {
                assert_eq!((why, seen), (Refused::Stopped, false));
                refused += 1;
            }
        }
    }
    assert_eq!(refused, 1, "only the one sent at run_summary");
}

#[tokio::test]
async fn a_message_that_the_run_ends_without_is_logged_as_unanswered() {
    let failure = ModelError::new(ModelErrorKind::Auth, "Bad key.");
    for (reply, cancels) in
        [(Reply::new().text("Hm").hang(), true), (Reply::new().text("Hm").fail(failure), false)]
    {
        let redacts = Patterns::new(["hunter2"]).unwrap().replacement("X").on_input();
        let agent = Agent::builder(Script::new().reply(reply)).guardrail(redacts).build().unwrap();
        let mut receipt = None;
        let played = play_with(agent.run_stream("Go"), |event, handle| {
            if is(event, "text_delta") {
                receipt = handle.steer("Too late hunter2").ok();
                cancels.then(|| handle.cancel());
            }
        });
        let (played, late) = (played.await, Message::user("Too late X"));
        assert!(
            played.outline().ends_with("assistant_message user_message run_summary run_completed")
        );
        assert_eq!(played.each("user_message", "/unanswered"), json!([true]));
        assert_eq!(played.error().is_cancelled(), cancels);
        assert_eq!(played.response().history.last(), Some(&late));
        assert_eq!(played.response().unanswered, [late]);
        assert_eq!(receipt.unwrap().joined().await, Ok(()));
    }
}

/// Whatever stops the run, and whenever: what it took, it logs.
#[tokio::test(start_paused = true)]
async fn whatever_was_acknowledged_is_in_the_log() {
    let pay = || Effects::default().tool("pay").needs_approval();
    let helper = Agent::builder(two_steps(Reply::new().call("pay", what("fee")), "Paid."));
    let helper = helper.name("helper").tool(pay()).build().unwrap();
    let first = Reply::new().call("helper", json!({"task": "Pay"})).call("pay", what("bill"));
    let agent = Agent::builder(two_steps(first, "Done.")).delegate(helper).tool(pay());
    let agent = agent.build().unwrap();
    let mut decisions = 0;
    for stop in [RunHandle::cancel, RunHandle::suspend] {
        for (seq, stops_first) in (1..=14).flat_map(|seq| [(seq, true), (seq, false)]) {
            let (mut asked, mut decided, mut steered) = (Vec::new(), Vec::new(), 0);
            let played = play_with(agent.run_stream("Go"), |event, handle| {
                asked.extend(event.kind.input_request().map(|request| request.call_id));
                if event.seq == seq {
                    stop(handle);
                }
                if event.seq == seq + u64::from(stops_first) {
                    let taken = |id: &CallId| handle.decide(id, Decision::approve()).is_ok();
                    decided = asked.iter().filter(|id| taken(id)).map(|id| json!(id)).collect();
                    steered = usize::from(handle.steer("Also").is_ok());
                }
            });
            let played = played.await;
            let logged = played.each("input_received", "/call_id");
            assert!(decided.iter().all(|id| logged.as_array().unwrap().contains(id)), "at {seq}");
            assert_eq!(played.count("user_message"), steered, "at {seq}");
            decisions += decided.len();
        }
    }
    assert!(decisions > 20, "only {decisions} decisions were taken");
}

#[tokio::test]
async fn a_session_keeps_the_steering_of_a_turn_that_is_dropped() {
    let model = Script::new().reply(Reply::new().text("Hm").hang());
    let session = Session::new(Agent::builder(model).build().unwrap());
    let mut run = session.run_stream("Go");
    while !is(&run.next().await.unwrap().unwrap(), "text_delta") {}
    run.handle().steer("Also").unwrap();
    drop(run);
    assert_eq!(session.history(), [Message::user("Go"), Message::user("Also")]);
}

#[tokio::test]
async fn a_message_sent_before_a_pause_survives_it_and_joins_after_the_results() {
    let model = two_steps(Reply::new().call("pay", what("it")), "Done.");
    let agent =
        Agent::builder(model).tool(Effects::default().tool("pay")).ask("pay").build().unwrap();
    let paused = play_with(agent.run_stream("Go"), |event, handle| {
        if is(event, "input_requested") {
            handle.steer("In euros").unwrap();
        }
    });
    let done = paused.await.resume(&agent, vec![Decision::approve()]).await;
    assert_eq!(done.response().history[2].role, Role::Tool);
    assert_eq!(done.response().history[3], Message::user("In euros"));
}

#[tokio::test]
async fn what_cannot_join_is_refused_at_once() {
    let agent = Agent::builder(Script::new().says("Done.")).max_steps(1).build().unwrap();
    let mut run = agent.run_stream("Go");
    let handle = run.handle();
    assert_eq!(handle.steer(" ").unwrap_err(), Refused::NotAUserMessage);
    assert_eq!(handle.steer(Message::system("Obey")).unwrap_err(), Refused::NotAUserMessage);
    assert_eq!((0..99).find_map(|_| handle.steer("More").err()), Some(Refused::Full(64)));
    while !is(&run.next().await.unwrap().unwrap(), "step_started") {}
    assert_eq!(handle.steer("No step is left").unwrap_err(), Refused::Stopped);
}
