use tokio::time::Instant;

use crate::support::*;

fn task(task: &str) -> Value {
    json!({"task": task})
}

fn manager(name: &str, of: Agent) -> AgentBuilder {
    let model = two_steps(Reply::new().call(of.name(), task("Do it")), "Managed.");
    Agent::builder(model).name(name).delegate(of)
}

fn worker(effects: &Effects, call: Value) -> AgentBuilder {
    let model = two_steps(Reply::new().call("act", call), "Worked.");
    Agent::builder(model).name("worker").tool(effects.tool("act"))
}

#[tokio::test(start_paused = true)]
async fn a_sub_agents_events_are_wrapped_and_its_usage_counts() {
    let agent = manager("top", worker(&Effects::default(), what("it")).build().unwrap());
    let played = play(agent.build().unwrap().run_stream("Go")).await;
    assert_eq!(
        played.outline(),
        "run_started step_started assistant_message tool_called delegation_started >run_started \
         >step_started >assistant_message >tool_called >tool_completed >step_started \
         >assistant_message >run_summary >run_completed delegation_completed tool_completed \
         step_started assistant_message run_summary run_completed"
    );
    assert_eq!(
        (played.results(), &*played.response().output),
        (vec!["Worked.".into()], "Managed.")
    );
    let summary = played.response().summary;
    assert_eq!((summary.steps, summary.tool_calls, summary.usage.total_tokens()), (4, 2, 66));
}

#[tokio::test(start_paused = true)]
async fn sub_agents_run_side_by_side_past_the_tool_time_out() {
    let reply = Reply::new().call("worker", task("A")).call("worker", task("B"));
    let worker = worker(&Effects::default(), slow("it", 10)).build().unwrap();
    let agent = Agent::builder(two_steps(reply, "Done.")).delegate(worker).tool_timeout(seconds(1));
    let started = Instant::now();
    assert_eq!(
        play(agent.build().unwrap().run_stream("Go")).await.results(),
        ["Worked.", "Worked."]
    );
    assert_eq!(started.elapsed().as_secs(), 10);
}

/// The test runs itself again to be the new process, which finds the paused run in this variable.
const PAUSED: &str = "RUNSTREAM_TEST_PAUSED";

#[tokio::test(start_paused = true)]
async fn a_nested_approval_pauses_the_top_run_and_a_new_process_resumes_it_in_place() {
    let effects = Effects::default();
    let middle = manager("middle", worker(&effects, what("deep")).ask("act").build().unwrap());
    let reply = Reply::new().call("act", what("top")).call("middle", task("Go"));
    let top = Agent::builder(two_steps(reply, "Done.")).tool(effects.tool("act"));
    let team = top.delegate(middle.build().unwrap()).build().unwrap();

    if let Ok(saved) = std::env::var(PAUSED) {
        let (log, checkpoint, call): (_, _, CallId) = serde_json::from_str(&saved).unwrap();
        let request = RunRequest::resume(checkpoint).decide(call, Decision::approve());
        let done = play_after(log, team.start(request), |_, _| {}).await;
        assert!(done.outline().contains("run_resumed >run_resumed >>run_resumed >>input_received"));
        assert_eq!((done.count("step_started"), &*done.response().output), (6, "Done."));
        return println!("The new process ran {:?}", effects.all());
    }

    let paused = play(team.run_stream("Go")).await;
    let Response { status, pending, checkpoint, .. } = paused.response();
    assert!(paused.outline().contains(">>input_requested >>run_paused >run_paused"));
    assert_eq!((*status, &pending[0].arguments), (Status::Paused, &what("deep")));
    assert_eq!(effects.all(), ["top"]);

    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
    again.env(PAUSED, json!([paused.events, checkpoint, pending[0].call_id]).to_string());
    let output = again.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains(r#"The new process ran ["deep"]"#), "{output:?}");
}

#[tokio::test(start_paused = true)]
async fn a_paused_sub_agent_goes_on_while_its_parent_is_still_busy() {
    let effects = Effects::default();
    let reply = Reply::new().call("worker", task("Go")).call("act", slow("top", 60));
    let top = Agent::builder(two_steps(reply, "Done.")).tool(effects.tool("act"));
    let top = top.delegate(worker(&effects, what("deep")).ask("act").build().unwrap());
    let played = play_with(top.build().unwrap().run_stream("Go"), |event, handle| {
        if let EventKind::RunPaused { pending, .. } = event.kind.innermost() {
            handle.decide(&pending[0].call_id, Decision::approve()).unwrap();
        }
    });
    assert_eq!(
        played.await.each("tool_completed", "/output"),
        json!(["did deep", "Worked.", "did top"])
    );
}

#[tokio::test(start_paused = true)]
async fn a_parents_cancel_budget_rules_and_handler_reach_its_sub_agents() {
    let effects = Effects::default();
    let team = || {
        manager(
            "top",
            manager("middle", worker(&effects, slow("it", 60)).allow("act").build().unwrap())
                .build()
                .unwrap(),
        )
    };

    let cancelled =
        play_with(team().build().unwrap().run_stream("Go"), cancel_on("tool_output_delta")).await;
    assert_eq!(
        cancelled.each("tool_failed", "/kind"),
        json!(["cancelled", "cancelled", "cancelled"])
    );
    assert_eq!(cancelled.response().summary.duration_ms, 0);

    let spent =
        play(team().budget(Budget::new().tokens(30)).build().unwrap().run_stream("Go")).await;
    assert_eq!(
        (spent.ending().1, spent.response().usage().total_tokens()),
        (StopReason::Budget, 33)
    );

    let denied = play(team().deny("act").build().unwrap().run_stream("Go")).await;
    assert_eq!(denied.each("tool_denied", "/tool"), json!(["act"]));
    assert_eq!(effects.all().len(), 1, "only the cancelled run started the tool");

    let asking = manager("top", worker(&effects, what("it")).ask("act").build().unwrap());
    let handled = asking.on_input(|_| async { Decision::approve() }).build().unwrap();
    assert_eq!(play(handled.run_stream("Go")).await.count("run_paused"), 0);
    assert_eq!(effects.all().len(), 2);
}

#[tokio::test]
async fn a_sub_agent_that_does_not_answer_is_a_failed_call() {
    for (reply, said) in [
        (Reply::new().fail(ModelError::new(ModelErrorKind::Auth, "Bad key.")), "failed: Bad key."),
        (Reply::new().text("Half").finish(Finish::Length), "stopped early (length). It said: Half"),
    ] {
        let worker = Agent::builder(Script::new().reply(reply)).name("worker").build().unwrap();
        let played = play(manager("top", worker).build().unwrap().run_stream("Go")).await;
        assert!(played.joined("tool_failed", "/error/message").ends_with(said));
        assert_eq!(played.response().output, "Managed.");
    }
}

#[tokio::test(start_paused = true)]
async fn four_levels_run_and_five_are_refused() {
    let bottom = worker(&Effects::default(), what("it")).build().unwrap();
    let four = (0..4).fold(bottom, |below, _| manager("level", below).build().unwrap());
    assert!(play(four.run_stream("Go")).await.outline().contains(" >>>>tool_completed"));
    assert!(manager("top", four).build().unwrap_err().to_string().contains("the limit is 4"));
}
