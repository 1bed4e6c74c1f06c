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
async fn a_message_that_a_stopped_run_cannot_answer_goes_back_to_the_sender() {
    let agent =
        Agent::builder(Script::new().reply(Reply::new().text("Hm").hang())).build().unwrap();
    let mut receipt = None;
    let played = play_with(agent.run_stream("Go"), |event, handle| {
        if is(event, "text_delta") {
            receipt = handle.steer("Too late").ok();
            handle.cancel();
        }
    });
    assert_eq!(played.await.response().unanswered, [Message::user("Too late")]);
    assert_eq!(receipt.unwrap().joined().await, Err(Refused::Stopped));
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
