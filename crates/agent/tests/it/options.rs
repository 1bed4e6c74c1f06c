//! What a run's options change.

use crate::support::*;

fn with(options: Value) -> RunRequest {
    RunRequest::new("Go").options(serde_json::from_value(options).unwrap())
}

#[tokio::test]
async fn settings_hold_within_the_agents_own_limits() {
    for (asked, sent) in [(10, 10), (999, 100)] {
        let model = Script::new().says("Done.");
        let agent = Agent::builder(model.clone()).temperature(1.0).max_output_tokens(100);
        let request = with(json!({"temperature": 0.2, "max_output_tokens": asked}));
        play(agent.build().unwrap().start(request)).await.outcome.unwrap();
        let settings = &model.requests()[0].settings;
        assert_eq!((settings.temperature, settings.max_output_tokens), (Some(0.2), Some(sent)));
    }
}

#[tokio::test]
async fn options_that_cannot_be_honoured_are_refused_by_name() {
    let agent = Agent::builder(Script::new()).build().unwrap();
    for (name, value) in [
        ("temperature", json!(-1)),
        ("max_output_tokens", json!(0)),
        ("stop", json!([""])),
        ("tool_choice", json!("required")),
        ("tool_choice", json!({"tool": "missing"})),
    ] {
        let error = agent.start(with(json!({name: value}))).finish().await.unwrap_err();
        assert!(error.code() == "invalid_run" && error.message().starts_with(name), "{error}");
    }
}

#[tokio::test]
async fn a_response_ends_before_a_stop_sequence_wherever_deltas_divide_it() {
    for (text, expected) in
        [("één END twee", "één "), ("één EN twee EN", "één EN twee EN"), ("a\n\nb END", "a")]
    {
        for size in 1..=6 {
            let characters: Vec<_> = text.chars().collect();
            let reply = Reply::new().deltas(characters.chunks(size).map(String::from_iter));
            let reply = if text == expected { reply } else { reply.hang() };
            let agent = Agent::builder(Script::new().reply(reply)).build().unwrap();
            let played = play(agent.start(with(json!({"stop": ["END", "\n\n"]})))).await;
            assert_eq!(played.joined("text_delta", "/text"), expected);
            assert_eq!(
                (&*played.response().output, played.ending().1),
                (expected, StopReason::Answer)
            );
        }
    }
}

#[tokio::test]
async fn a_tool_choice_binds_a_model_that_ignores_it() {
    let calls = |tool| Reply::new().call(tool, what(tool));
    let says = || Reply::new().text("Done.");
    for (choice, replies, ran) in [
        (json!("none"), vec![calls("a"), says()], Some(&[][..])),
        (json!("required"), vec![says(), calls("a"), says()], Some(&["a"])),
        (json!({"tool": "b"}), vec![calls("a"), calls("b"), calls("a"), says()], Some(&["b", "a"])),
        (json!("required"), vec![says(), says(), says()], None),
    ] {
        let effects = Effects::default();
        let model = replies.into_iter().fold(Script::new(), Script::reply);
        let agent = Agent::builder(model).tools([effects.tool("a"), effects.tool("b")]);
        let played = play(agent.build().unwrap().start(with(json!({"tool_choice": choice})))).await;
        match ran {
            Some(ran) => assert!(played.outcome.is_ok() && effects.all() == ran, "{choice}"),
            None => assert_eq!(played.error().code(), "invalid_output"),
        }
    }
}

#[tokio::test]
async fn the_answer_fits_the_runs_schema_and_the_agents() {
    let model = Script::new().says(r#"{"a": 1}"#).says(r#"{"b": 1}"#).says(r#"{"a": 1, "b": 1}"#);
    let agent = Agent::builder(model.clone()).output_schema(json!({"required": ["a"]}));
    let request = with(json!({"output_schema": {"required": ["b"]}}));
    let played = play(agent.build().unwrap().start(request)).await;
    assert_eq!(played.outcome.unwrap().output, r#"{"a": 1, "b": 1}"#);
    assert!(model.requests()[0].instructions.ends_with(r#"{"required":["b"]}"#));
}

#[tokio::test]
async fn a_callers_tool_may_take_a_name_and_the_rules_stay_with_the_agents_own() {
    let reply = Reply::new().call("agent_act", what("secret")).call("agent_act", what("rm"));
    let (model, effects) = (two_steps(reply.call("act", what("rm")), "Done."), Effects::default());
    let redacts = Patterns::new(["secret"]).unwrap().replacement("X").on_output_of("act");
    let agent = Agent::builder(model.clone()).tool(effects.tool("act")).deny("act(rm)");
    let agent = agent.guardrail(redacts).build().unwrap();
    let theirs = ToolDefinition::new("act", "The caller's.", json!({"required": ["what"]}));
    let paused = play(agent.start(RunRequest::new("Go").client_tool(theirs.clone()))).await;
    assert_eq!(paused.each("input_requested", "/reason"), json!(["client_tool"]));
    let done = paused.resume(&agent, vec![Decision::answer("Theirs")]).await;
    assert_eq!(
        done.results(),
        ["did X", "Denied: The rule `act(rm)` forbids this call.", "Theirs"]
    );
    let offered: Vec<_> = model.requests().remove(0).tools.into_iter().map(|it| it.name).collect();
    assert_eq!(
        (offered, effects.all()),
        (vec!["agent_act".into(), "act".into()], vec!["secret".into()])
    );

    let twice = RunRequest::new("Go").client_tool(theirs.clone()).client_tool(theirs);
    assert!(agent.start(twice).finish().await.unwrap_err().message().starts_with("Two tools"));
}

#[tokio::test]
async fn a_continued_run_refuses_other_options_by_name_and_takes_its_own() {
    let model = two_steps(Reply::new().call("pay", what("it")), "Done.");
    let agent = Agent::builder(model).tool(Effects::default().tool("pay")).ask("pay");
    let agent = agent.build().unwrap();
    let own = |request: RunRequest| request.max_steps(5).context(json!("ada")).run_id("run_1");
    let paused = agent.start(own(RunRequest::new("Go"))).finish().await.unwrap();
    let resume = || {
        let request = RunRequest::resume(paused.checkpoint.clone().unwrap());
        own(request).decide(paused.pending[0].call_id.clone(), Decision::approve())
    };
    for (request, names) in [
        (resume().max_steps(6).budget(Budget::new().tokens(1)), "`max_steps`, `budget`"),
        (resume().ask(AskMode::Deny), "`ask`"),
        (resume().approved(["pay".into()]), "`approved`"),
        (resume().input("More"), "`input`"),
        (resume().context(json!("bob")), "`context`"),
        (resume().history(vec![Message::user("Hi")]), "`history`"),
        (resume().run_id("run_2").session("ses_1"), "`run_id`, `session`"),
    ] {
        let error = agent.start(request).finish().await.unwrap_err();
        assert_eq!(error.code(), "invalid_run");
        assert!(error.message().ends_with(&format!("Leave out {names}.")), "{error}");
    }
    assert_eq!(agent.start(resume()).finish().await.unwrap().output, "Done.");
}
