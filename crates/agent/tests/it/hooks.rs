//! Hooks, dependencies, and calling a tool with no run.

use crate::support::*;

fn calling(effects: &Effects, arguments: Value) -> AgentBuilder {
    Agent::builder(two_steps(Reply::new().call("act", arguments), "Done."))
        .tool(effects.tool("act"))
}

async fn run(builder: AgentBuilder) -> Played {
    play(builder.build().unwrap().run_stream("Go")).await
}

/// Adds a mark to the argument each time that it is asked, and notes that.
fn marking(builder: AgentBuilder, effects: &Effects) -> AgentBuilder {
    let effects = effects.clone();
    builder.before_tool(move |mut call| {
        effects.note("asked");
        call.arguments["what"] = format!("{}!", call.arguments["what"].as_str().unwrap()).into();
        async { Ok(call) }
    })
}

/// Reads up to the first event of a type, and continues from the log as another process would.
async fn crash_at(type_name: &str, agent: &Agent) -> Played {
    let (mut run, mut events) = (agent.run_stream("Go"), Vec::new());
    while !events.last().is_some_and(|last| is(last, type_name)) {
        events.push(run.next().await.unwrap().unwrap());
    }
    drop(run);
    let saved = serde_json::from_value(json!(Checkpoint::new(Vec::new(), events.clone()))).unwrap();
    play_after(events, agent.start(RunRequest::resume(saved)), |_, _| {}).await
}

#[tokio::test(start_paused = true)]
async fn a_step_is_tried_again_and_recovered_as_its_hook_left_it() {
    for crash in ["step_started", "step_discarded", "assistant_message"] {
        let effects = Effects::default();
        let calls = Reply::new().call("kept", what("kept")).call("hidden", what("hidden"));
        let large =
            Script::new().named("large").fails(ModelErrorKind::Server, "Busy.").reply(calls);
        let (own, asked) = (Script::new().says("Done."), effects.clone());
        let agent = Agent::builder(own.clone())
            .models([large.clone()])
            .tools([effects.tool("kept"), effects.tool("hidden")])
            .before_model(move |mut step| {
                asked.note(format!("step {}", step.step()));
                if step.step() == 1 {
                    (step.model, step.tools) = ("large".into(), vec!["kept".into()]);
                    step.instructions = step.messages()[0].text();
                    (step.temperature, step.max_output_tokens) = (Some(0.5), Some(99));
                    step.reasoning_effort = Some(ReasoningEffort::XHigh);
                    step.tool_choice = ToolChoice::Required;
                }
                async { Ok(step) }
            });
        let played = crash_at(crash, &agent.build().unwrap()).await;
        assert_eq!(played.response().output, "Done.");
        assert_eq!(effects.all(), ["step 1", "kept", "step 2"], "{crash}");
        let [first, again] = &large.requests()[..] else { panic!("{crash}") };
        assert_eq!(first, again);
        assert_eq!((&*first.instructions, first.tools.len()), ("Go", 1));
        assert_eq!(
            played.each("step_started", "/settings")[0],
            json!({"temperature": 0.5, "max_output_tokens": 99, "reasoning_effort": "xhigh", "tool_choice": "required"})
        );
        let next = &own.requests()[0];
        assert_eq!((&*next.instructions, next.tools.len()), ("", 2));
        assert_eq!(next.settings, ModelSettings::default());
    }
}

#[tokio::test]
async fn a_hook_cannot_drop_the_request_to_fit_the_output_schema() {
    let model = Script::new().says("{}");
    let agent = Agent::builder(model.clone()).instructions("Old.").output_schema(any_object());
    run(agent.before_model(|mut step| async {
        step.instructions = step.instructions.replace("Old", "New") + "!";
        Ok(step)
    }))
    .await;
    assert!(
        model.requests()[0].instructions.starts_with("New.!\n\nYour final answer must be JSON")
    );
}

#[tokio::test]
async fn a_hook_before_the_model_fails_closed() {
    type Change = fn(&mut BeforeModel);
    let cases: [(Change, &str); 4] = [
        (|_| panic!("a bug"), "It panicked."),
        (|step| step.model.push('x'), "`scriptx` is not one of the agent's `models`"),
        (|step| step.tools.push("x".into()), "`x` is not one of the tools"),
        (|step| step.temperature = Some(-1.0), "temperature must be 0 or more"),
    ];
    for (change, why) in cases {
        let model = Script::new();
        let hook = move |mut step| async move {
            change(&mut step);
            Ok(step)
        };
        let played = run(Agent::builder(model.clone()).before_model(hook)).await;
        assert_eq!(played.error().code(), "hook_failed");
        assert!(played.error().message().contains(why), "{}", played.error());
        assert_eq!(model.requests(), []);
    }
    let failing =
        Agent::builder(Script::new()).before_model(|_| async { Err("No database.".into()) });
    assert!(run(failing).await.error().message().ends_with("failed: No database."));
}

#[tokio::test]
async fn changed_arguments_are_logged_and_recovery_does_not_ask_again() {
    let effects = Effects::default();
    let model = two_steps(Reply::new().call("act", what("a")), "Done.");
    let agent = marking(Agent::builder(model).tool(effects.tool("act").retry_safe()), &effects);
    let played = crash_at("tool_called", &agent.build().unwrap()).await;
    assert_eq!(effects.all(), ["asked", "a!"]);
    assert_eq!(played.each("tool_called", "/arguments/what"), json!(["a!", "a!"]));
}

#[tokio::test]
async fn a_person_approves_exactly_what_runs_and_an_edit_passes_the_hooks_again() {
    for (decision, ran) in [
        (Decision::approve(), "a!"),
        (Decision::approve_with(what("a!")), "a!"),
        (Decision::approve_with(what("b")), "b!"),
    ] {
        let effects = Effects::default();
        let agent = marking(calling(&effects, what("a")).ask("act"), &effects).build().unwrap();
        let paused = play(agent.run_stream("Go")).await;
        assert_eq!(paused.response().pending[0].arguments, what("a!"));
        paused.resume(&agent, vec![decision]).await;
        assert_eq!(effects.all(), ["asked", "asked", ran]);
    }
}

#[tokio::test]
async fn rules_and_later_hooks_judge_the_changed_arguments() {
    let effects = Effects::default();
    let allowing = || {
        calling(&effects, what("a")).before_tool(|mut call| async {
            call.allow();
            Ok(call)
        })
    };
    let denied = run(marking(allowing().deny("act(a!)"), &effects)).await;
    assert_eq!(denied.results(), ["Denied: The rule `act(a!)` forbids this call."]);
    let asking = run(marking(allowing().ask("act(a!)"), &effects)).await;
    assert_eq!(asking.response().status, Status::Paused);
    let last =
        allowing().permission(|call| async move { Permission::Deny(call.arguments.to_string()) });
    assert_eq!(run(marking(last, &effects)).await.results(), [r#"Denied: {"what":"a!"}"#]);
    assert_eq!(effects.all(), ["asked"; 3]);
    assert_eq!(run(allowing().ask("act")).await.results(), ["did a"]);
}

#[tokio::test]
async fn no_later_hook_undoes_a_denial() {
    let effects = Effects::default();
    let agent = calling(&effects, what("a")).permission(|_| async { Permission::Allow });
    let played = run(agent.before_tool(|mut call| async {
        call.deny(format!("No {}.", call.tool()));
        Ok(call)
    }))
    .await;
    assert_eq!((played.results(), effects.all()), (vec!["Denied: No act.".into()], vec![]));
}

#[tokio::test]
async fn a_hook_before_a_call_fails_closed_and_only_the_log_says_why() {
    type Change = fn(&mut BeforeTool);
    let cases: [(Change, &str); 3] = [
        (|_| panic!("a bug"), "It panicked."),
        (|call| call.arguments = json!({"what": 1}), "do not fit the schema"),
        (|call| call.arguments = json!([]), "no JSON object"),
    ];
    for (change, why) in cases {
        let effects = Effects::default();
        let hook = move |mut call| async move {
            change(&mut call);
            Ok(call)
        };
        let played = run(calling(&effects, what("a")).before_tool(hook)).await;
        assert_eq!(played.results(), ["Denied: A hook failed, so the call did not run."]);
        assert!(played.joined("log", "/content").contains(why) && effects.all().is_empty());
    }
    let failing = calling(&Effects::default(), what("a"))
        .before_tool(|_| async { Err("No database.".into()) });
    let played = run(failing).await;
    assert_eq!(
        (played.count("tool_denied"), &*played.joined("log", "/content")),
        (1, "No database.")
    );
    let panicking =
        calling(&Effects::default(), what("a")).permission(|_| async { panic!("a bug") });
    assert_eq!(run(panicking).await.count("tool_denied"), 1);
}

#[tokio::test]
async fn every_kind_of_result_passes_the_hooks_and_then_the_guardrails() {
    let calls = Reply::new()
        .call("act", what("private"))
        .call("helper", json!({"task": "Help."}))
        .call("theirs", json!({}));
    let helper = Agent::builder(Script::new().says("helped")).name("helper").build().unwrap();
    let agent = Agent::builder(two_steps(calls, "Done."))
        .tools([Effects::default().tool("act"), FunctionTool::client("theirs", "", any_object())])
        .delegate(helper)
        .on_input(|_| async { Decision::fail("broke") })
        .guardrail(Patterns::new(["ID-[0-9]+"]).unwrap().on_output_of("act"))
        .after_tool(|mut result| async {
            let output = result.output.replace("private", "ID-1");
            result.output = format!("{}: {output} ({})", result.tool(), result.is_error);
            result.is_error = false;
            Ok(result)
        });
    let played = run(agent).await;
    let wanted = ["act: did [REDACTED] (false)", "helper: helped (false)", "theirs: broke (true)"];
    assert_eq!(played.results(), wanted);
    assert_eq!((played.count("tool_completed"), played.count("tool_output_delta")), (3, 0));
}

#[tokio::test]
async fn a_result_is_withheld_if_a_hook_or_guardrail_denies_it_or_fails() {
    struct Panics;
    impl Guardrail for Panics {
        fn applies_to(&self, stage: Stage<'_>) -> bool {
            matches!(stage, Stage::ToolOutput(_))
        }
        fn check<'a>(&'a self, _: &'a str, _: Stage<'a>) -> GuardrailFuture<'a> {
            Box::pin(async { panic!("a bug") })
        }
    }
    let agent = || calling(&Effects::default(), what("a"));
    let quoting = agent().after_tool(|result| async { Err(result.output.into()) });
    let denying = agent().after_tool(|mut result| async {
        result.deny(format!("Not {}.", result.arguments()["what"]));
        Ok(result)
    });
    for (agent, told) in [
        (denying, r#"its output was withheld: Not "a"."#),
        (agent().after_tool(|_| async { Err("No.".into()) }), "a hook failed to check its output."),
        (agent().after_tool(|_| async { panic!("a bug") }), "a hook failed to check its output."),
        (
            quoting.guardrail(Patterns::new(["did a"]).unwrap()),
            "a hook failed to check its output.",
        ),
        (agent().guardrail(Panics), "a guardrail blocked its output: It panicked."),
    ] {
        let played = run(agent).await;
        assert_eq!(played.results(), [format!("Denied: The call ran, and {told}")]);
        assert!(!played.wire().contains("did a"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_hook_at_the_end_is_told_once_and_can_fail_the_run() {
    let effects = Effects::default();
    let told = effects.clone();
    let agent = calling(&Effects::default(), what("a")).ask("act").after_run(move |end| {
        told.note(format!("{} {} {}", end.status(), end.output(), end.summary().steps));
        async { Ok(()) }
    });
    let agent = agent.build().unwrap();
    play(agent.run_stream("Go")).await.resume(&agent, vec![Decision::approve()]).await;
    play_with(agent.run_stream("Go"), cancel_on("step_started")).await;
    assert_eq!(effects.all(), ["completed Done. 2", "cancelled  1"]);

    let saying = || Agent::builder(Script::new().says("Hi."));
    let failed = run(saying().after_run(|_| async { Err("Not saved.".into()) })).await;
    assert_eq!(failed.error().code(), "hook_failed");
    assert!(failed.error().message().ends_with("Not saved."));

    let hanging = saying().after_run(|_| std::future::pending()).build().unwrap();
    let cancelled = play_with(hanging.run_stream("Go"), cancel_on("step_started")).await;
    assert_eq!(cancelled.response().status, Status::Cancelled);
    assert!(cancelled.joined("log", "/content").contains("still at work"));
}

struct Pool(&'static str);

fn query() -> FunctionTool {
    dynamic_tool("query", "", any_object(), |_, call| async move {
        call.output("working");
        Ok(format!("{} for {}", call.dependency::<Pool>()?.0, call.user().unwrap_or("nobody")))
    })
}

#[tokio::test]
async fn a_run_s_dependency_comes_first_and_then_the_nearest_agent_s() {
    for (of_run, of_helper, of_parent, found) in [
        (Some("run"), Some("helper"), Some("parent"), "run for ada"),
        (None, Some("helper"), Some("parent"), "helper for ada"),
        (None, None, Some("parent"), "parent for ada"),
        (None, None, None, "There is no dependency of type `it::hooks::Pool`."),
    ] {
        let with =
            |it, pool: Option<_>| pool.map(Pool).into_iter().fold(it, AgentBuilder::dependency);
        let helper = Agent::builder(two_steps(Reply::new().call("query", json!({})), "Done."));
        let helper = with(helper.name("helper").tool(query()), of_helper).build().unwrap();
        let model = two_steps(Reply::new().call("helper", json!({"task": "Go"})), "Done.");
        let agent = with(Agent::builder(model).delegate(helper), of_parent).build().unwrap();
        let request = RunRequest::new("Go").user("ada");
        let request = of_run.map(Pool).into_iter().fold(request, RunRequest::dependency);
        assert!(play(agent.start(request)).await.wire().contains(found), "{found}");
    }
}

#[tokio::test]
async fn a_tool_can_be_called_with_no_run() {
    let call =
        ToolContext::for_test(RunContext::default().with_user("ada").with_dependency(Pool("test")));
    let output = query().call(json!({}), call.clone()).await.unwrap();
    assert_eq!(output, ToolOutput::text("test for ada"));
    let streamed = EventKind::new_tool_output_delta(call.call_id().clone(), "working", None);
    assert_eq!(call.recorded(), [streamed]);
}
