//! Templates, options and functions that make an agent differ from run to run.

use crate::support::*;

fn always(text: &'static str) -> Script {
    Script::from_fn(move |_| Reply::new().text(text))
}

fn offered(model: &Script) -> Vec<String> {
    let names =
        |tools: Vec<ToolDefinition>| tools.into_iter().map(|it| it.name).collect::<Vec<_>>();
    model.requests().into_iter().map(|request| names(request.tools).join(" ")).collect()
}

#[tokio::test]
async fn a_template_s_values_are_inserted_as_text() {
    let model = always("Hi.");
    let template = r#"{{user}} of {{ context.org.name }}, {{ context.seats.1 }} {{ context.org }} {{ "{{" }}x}}
{{ today }}"#;
    let agent = Agent::builder(model.clone()).instructions("Be {{ brief }}.");
    let agent = agent.instructions_template(template).build().unwrap();
    let context = json!({"org": {"name": "{{ user }}"}, "seats": [1, 2]});
    let played =
        play(agent.start(RunRequest::new("Go").user("{{ today }}").context(context))).await;
    let today = &played.events[1].time.to_string()[..10];
    let filled = r#"{{ today }} of {{ user }}, 2 {"name":"{{ user }}"} {{x}}"#;
    let wanted = format!("Be {{{{ brief }}}}.\n\n{filled}\n{today}");
    assert_eq!(model.requests()[0].instructions, wanted);
    assert_eq!(played.each("step_started", "/instructions"), json!([wanted]));
    assert_eq!(played.each("run_started", "/user"), json!(["{{ today }}"]));
}

#[tokio::test]
async fn a_missing_value_fails_that_run_before_the_model_is_asked() {
    let model = always("Hi.");
    let agent = Agent::builder(model.clone()).instructions_template("{{ context.a.b }} {{ user }}");
    let agent = agent.build().unwrap();
    for (context, name) in [
        (json!({}), "context.a.b"),
        (json!({"a": {"b": null}}), "context.a.b"),
        (json!({"a": "text"}), "context.a.b"),
        (json!({"a": {"b": 1}}), "user"),
    ] {
        let played = play(agent.start(RunRequest::new("Go").context(context))).await;
        assert_eq!(played.error().code(), "missing_value");
        assert!(played.error().message().ends_with(&format!("the run has no `{name}`.")));
    }
    assert_eq!(model.requests(), []);
}

#[test]
fn a_bad_template_is_refused_with_its_path_and_line() {
    for (template, why) in [
        ("One\n{{ user", "Line 2 of instructions_template has a `{{` with no `}}`"),
        ("{{ name }}", "`{{ name }}`, which names no value"),
        ("{{ secrets.KEY }}", "names no value"),
        ("{{ context.a | upper }}", "names no value"),
        ("{{ context. }}", "names no value"),
        ("{% if user %}", "templates have no statements"),
    ] {
        let error = Agent::builder(always("")).instructions_template(template).build().unwrap_err();
        assert_eq!(error.path().to_string(), "instructions_template");
        assert!(error.to_string().contains(why), "{error}");
    }
}

#[tokio::test]
async fn a_run_s_instructions_do_not_pile_up_over_turns() {
    let model = always("Hi.");
    let session =
        Session::new(Agent::builder(model.clone()).instructions("Base.").build().unwrap());
    for request in
        [RunRequest::new("1").instructions("A."), RunRequest::new("2").instructions("B.")]
    {
        play(session.start(request)).await;
    }
    play(session.run_stream("3")).await;
    let given: Vec<_> = model.requests().into_iter().map(|it| it.instructions).collect();
    assert_eq!(given, ["Base.\n\nA.", "Base.\n\nB.", "Base."]);
    assert_eq!(session.history().len(), 6);
}

#[tokio::test]
async fn a_run_keeps_its_user_model_and_tools_across_a_pause() {
    let effects = Effects::default();
    let calls = Reply::new().call("kept", what("a")).call("other", what("b"));
    let (own, large) = (always("Wrong."), two_steps(calls, "Done.").named("large").priced(1.0));
    let agent = Agent::builder(own.clone()).models([large.clone()]);
    let agent = agent.tool(effects.tool("kept").needs_approval()).tool(effects.tool("other"));
    let agent = agent.instructions_template("For {{ user }}.").build().unwrap();
    let request = RunRequest::new("Go").user("ada").model("large").tools(["kept"]);
    let paused = play(agent.start(request)).await;

    let checkpoint = paused.response().checkpoint.clone().unwrap();
    let error = agent.start(RunRequest::resume(checkpoint).user("bob")).finish().await.unwrap_err();
    assert!(error.message().ends_with("Leave out `user`."), "{error}");

    let played = paused.resume(&agent, vec![Decision::approve()]).await;
    assert_eq!(played.results()[1], "There is no tool named `other`. The tools are: kept.");
    assert_eq!((effects.all(), own.requests()), (vec!["a".into()], vec![]));
    assert_eq!(offered(&large), ["kept", "kept"]);
    assert_eq!(large.requests()[1].instructions, "For ada.");
    assert!(played.response().usage().cost_usd.is_some());
}

#[tokio::test]
async fn a_model_or_tool_that_the_agent_lacks_is_refused_by_name() {
    let agent = Agent::builder(always("")).models([always("").named("large")]);
    let agent = agent.fallback(always("").named("spare")).tool(Effects::default().tool("a"));
    let (agent, go) = (agent.build().unwrap(), || RunRequest::new("Go"));
    for (request, why) in [
        (go().model("spare"), "model: `spare` is not one of the agent's `models`: script, large."),
        (go().tools(["a", "b"]), "tools: `b` is not one of the tools, which are: a."),
    ] {
        let error = agent.start(request).next().await.unwrap().unwrap_err();
        assert_eq!((error.code(), error.message()), ("invalid_run", why));
    }
    let twice = Agent::builder(always("")).models([always("").named("m"), always("").named("m")]);
    assert_eq!(twice.build().unwrap_err().path().to_string(), "models[1]");
}

#[tokio::test]
async fn functions_choose_within_what_the_options_leave() {
    let (small, large) = (always("Small."), always("Large.").named("large"));
    let is_pro = |run: &RunContext| run.context().is_some_and(|it| it["plan"] == "pro");
    let agent = Agent::builder(small.clone())
        .models([large.clone()])
        .tools(["a", "b", "c"].map(|name| Effects::default().tool(name)))
        .instructions("Base.")
        .instructions_fn(|run| async move { Ok(format!("For {}.", run.user().ok_or("No user.")?)) })
        .model_fn(
            move |run| async move { Ok(if is_pro(&run) { "large" } else { "script" }.into()) },
        )
        .tools_fn(|_| async { Ok(vec!["b".into(), "a".into()]) })
        .build()
        .unwrap();
    let pro = || RunRequest::new("Go").user("ada").context(json!({"plan": "pro"}));
    assert_eq!(play(agent.start(pro())).await.response().output, "Large.");
    assert_eq!(large.requests()[0].instructions, "Base.\n\nFor ada.");
    let theirs = ToolDefinition::new("b", "", any_object());
    play(agent.start(pro().model("script").tools(["b", "c"]).client_tool(theirs))).await;
    assert_eq!([offered(&large), offered(&small)].concat(), ["a b", "agent_b b"]);
}

#[tokio::test]
async fn what_the_model_is_given_is_logged_when_it_changes() {
    let model = Script::new().calls("a", what("1")).calls("a", what("2")).says("Done.");
    let agent =
        Agent::builder(model.clone()).instructions("Base.").tool(Effects::default().tool("a"));
    let steady = agent.before_model(|mut step| async {
        if step.step() == 3 {
            (step.instructions, step.tools) = Default::default();
        }
        Ok(step)
    });
    let played = play(steady.build().unwrap().run_stream("Go")).await;
    let tools = json!(model.requests()[0].tools).to_string();
    assert_eq!(played.each("step_started", "/instructions"), json!(["Base.", null, ""]));
    assert_eq!(played.each("step_started", "/tool_definitions"), json!([tools, null, "[]"]));

    let bare = play(Agent::builder(always("Hi.")).build().unwrap().run_stream("Go")).await;
    assert!(!bare.wire().contains("instructions") && !bare.wire().contains("tool_definitions"));
}
