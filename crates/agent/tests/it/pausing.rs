use crate::support::*;

/// One step calls `look`, and then `pay`, which needs approval.
fn shop(effects: &Effects) -> AgentBuilder {
    let reply = Reply::new().call("look", slow("look", 3)).call("pay", what("pay 5"));
    let builder = Agent::builder(two_steps(reply, "Done."));
    builder.tool(effects.tool("pay").needs_approval()).tool(effects.tool("look"))
}

#[tokio::test(start_paused = true)]
async fn a_run_pauses_once_nothing_else_can_go_on_and_another_process_continues_it() {
    let effects = Effects::default();
    let paused = play(shop(&effects).build().unwrap().run_stream("Go")).await;
    assert!(paused.outline().ends_with("tool_called input_requested tool_completed run_paused"));
    assert_eq!((paused.response().status, paused.response().pending.len()), (Status::Paused, 1));
    assert_eq!(paused.response().history, [Message::user("Go")], "no call without its result");

    let done = paused.resume(&shop(&effects).build().unwrap(), vec![Decision::approve()]).await;
    assert!(done.outline().contains("run_paused run_resumed input_received tool_called"));
    assert_eq!(effects.all(), ["look", "pay 5"]);
    assert_eq!(done.results(), ["did look", "did pay 5"]);
}

#[tokio::test(start_paused = true)]
async fn each_decision_has_its_outcome() {
    for (decision, result, paid) in [
        (Decision::deny("Too much."), "Denied: Too much.", None),
        (Decision::deny(""), "Denied: The user refused this call.", None),
        (Decision::approve_with(what("pay 1")), "did pay 1", Some("pay 1")),
        (Decision::approve_with(what("pay 999")), "Denied: The rule `pay(* 999)`", None),
        (Decision::approve_with(json!({"what": 1})), "Invalid arguments: at /what", None),
        (Decision::approve_with(json!("pay")), "The edited arguments are not a JSON object", None),
    ] {
        let effects = Effects::default();
        let agent = shop(&effects).deny("pay(* 999)").build().unwrap();
        let done = play(agent.run_stream("Go")).await.resume(&agent, vec![decision]).await;
        assert!(done.results()[1].starts_with(result), "{:?}", done.results());
        assert_eq!(effects.all().get(1).map(String::as_str), paid);
    }
}

#[tokio::test(start_paused = true)]
async fn the_model_learns_that_its_arguments_were_edited() {
    let agent = shop(&Effects::default()).build().unwrap();
    let edit = vec![Decision::approve_with(what("pay 1"))];
    let done = play(agent.run_stream("Go")).await.resume(&agent, edit).await;
    let history = &done.response().history;
    assert_eq!(history[1].tool_calls().nth(1).unwrap().arguments, what("pay 5"));
    assert!(history[3].text().ends_with(r#"`pay` call to {"what":"pay 1"}"#));
}

#[tokio::test(start_paused = true)]
async fn resuming_with_no_decision_pauses_again_and_repeats_nothing() {
    let effects = Effects::default();
    let agent = shop(&effects).build().unwrap();
    let again = play(agent.run_stream("Go")).await.resume(&agent, Vec::new()).await;
    assert!(again.outline().ends_with("run_paused run_resumed run_paused"));
    assert_eq!(effects.all(), ["look"]);
}

#[tokio::test(start_paused = true)]
async fn the_first_fitting_decision_through_the_handle_wins() {
    let run = shop(&Effects::default()).build().unwrap().run_stream("Go");
    let played = play_with(run, |event, handle| {
        let Some(InputRequest { call_id, .. }) = event.kind.input_request() else { return };
        let unfit = handle.decide(&call_id, Decision::answer("paid"));
        assert_eq!(unfit, Err(Refused::WrongAction(InputReason::Approval)));
        assert_eq!(handle.decide(&call_id, Decision::approve()), Ok(()));
        assert_eq!(handle.decide(&call_id, Decision::deny("")), Err(Refused::NotPending(call_id)));
    });
    assert_eq!(played.await.results()[1], "did pay 5");
}

#[tokio::test(start_paused = true)]
async fn a_waiting_run_stays_open_for_a_late_decision() {
    let run =
        shop(&Effects::default()).build().unwrap().start(RunRequest::new("Go").ask(AskMode::Wait));
    let played = play_with(run, |event, handle| {
        let (Some(request), handle) = (event.kind.input_request(), handle.clone()) else { return };
        tokio::spawn(async move {
            tokio::time::sleep(seconds(3600)).await;
            handle.decide(&request.call_id, Decision::approve()).unwrap();
        });
    });
    let played = played.await;
    assert_eq!((played.count("run_paused"), played.results()[1].as_str()), (0, "did pay 5"));
    assert_eq!(
        played.response().summary.duration_ms,
        3000,
        "waiting for input is not working time"
    );
}

#[tokio::test(start_paused = true)]
async fn a_handler_decides_while_other_calls_go_on() {
    for (reply, status, effects_seen) in [
        (Some(Decision::approve()), Status::Completed, 2),
        (Some(Decision::answer("unfit")), Status::Completed, 1),
        (None, Status::Paused, 1),
    ] {
        let effects = Effects::default();
        let agent = shop(&effects).on_input(move |_| {
            let reply = reply.clone();
            async {
                tokio::time::sleep(seconds(60)).await;
                reply
            }
        });
        let played = play(agent.build().unwrap().run_stream("Go")).await;
        assert_eq!((played.response().status, effects.all().len()), (status, effects_seen));
        assert_eq!(played.each("tool_completed", "/tool")[0], "look");
    }
}

#[tokio::test]
async fn approving_always_covers_later_calls_and_later_turns() {
    let model = Script::new().calls("pay", what("a")).calls("pay", what("b")).says("Done.");
    let model = model.calls("pay", what("c")).says("Done.");
    let agent =
        Agent::builder(model).tool(Effects::default().tool("pay")).ask("pay").build().unwrap();
    let first =
        play(agent.run_stream("Go")).await.resume(&agent, vec![Decision::approve_always()]).await;
    assert_eq!(first.results(), ["did a", "did b"]);
    let next = RunRequest::new("Again").approved(first.response().approved.clone());
    assert_eq!(play(agent.start(next)).await.results(), ["did c"]);
}

#[tokio::test]
async fn a_plain_approval_does_not_cover_the_same_call_again() {
    let model = Script::new().calls("pay", what("a")).calls("pay", what("a"));
    let effects = Effects::default();
    let agent = Agent::builder(model).tool(effects.tool("pay")).ask("pay").build().unwrap();
    let again = play(agent.run_stream("Go")).await.resume(&agent, vec![Decision::approve()]).await;
    assert_eq!((again.count("input_requested"), again.response().pending.len()), (2, 1));
    assert_eq!(effects.all(), ["a"]);
}

#[tokio::test]
async fn questions_and_client_tools_pause_for_an_answer_after_any_approval() {
    let reply =
        Reply::new().call("ask", json!({})).call("locate", json!({})).call("copy", json!({}));
    let agent = Agent::builder(two_steps(reply, "Done."))
        .tool(FunctionTool::client("ask", "", any_object()).as_question())
        .tool(FunctionTool::client("locate", "", any_object()).needs_approval());
    let agent = agent.build().unwrap();
    let request = RunRequest::new("Go").client_tool(ToolDefinition::new("copy", "", any_object()));
    let decisions = vec![Decision::answer("Blue"), Decision::approve()];
    let half = play(agent.start(request)).await.resume(&agent, decisions).await;
    let results = vec![Decision::answer(json!({"lat": 1})), Decision::fail("No clipboard")];
    let done = half.resume(&agent, results).await;
    let reasons = json!(["question", "approval", "client_tool", "client_tool"]);
    assert_eq!(done.each("input_requested", "/reason"), reasons);
    assert_eq!(done.results(), ["Blue", r#"{"lat":1}"#, "No clipboard"]);
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_that_cannot_be_continued_is_refused_whole() {
    let effects = Effects::default();
    let agent = shop(&effects).build().unwrap();
    let good = agent.run("Go").await.unwrap().checkpoint.unwrap();
    let (mut newer, mut shuffled) = (good.clone(), good.clone());
    newer.version += 1;
    shuffled.events.swap(2, 3);
    for (request, complaint) in [
        (RunRequest::resume(newer), "Upgrade"),
        (RunRequest::resume(shuffled), "out of order"),
        (RunRequest::resume(Checkpoint::new(Vec::new(), Vec::new())), "run_started"),
        (RunRequest::resume(good).decide("call_x", Decision::approve()), "`call_x` is not waiting"),
    ] {
        let error = agent.start(request).next().await.unwrap().unwrap_err();
        assert!(error.message().contains(complaint), "{error}");
    }
    assert_eq!(effects.all(), ["look"]);
}

#[tokio::test]
async fn a_suspended_run_says_so() {
    let agent = Agent::builder(Script::new().says("Done.")).build().unwrap();
    let suspended = play_with(agent.run_stream("Go"), |_, handle| handle.suspend()).await;
    assert_eq!(suspended.response().status, Status::Suspended);
    assert_eq!(suspended.resume(&agent, Vec::new()).await.response().status, Status::Completed);
}
