use crate::support::*;

#[tokio::test]
async fn a_run_is_model_tools_model_in_one_stream() {
    let first = Reply::new().reasoning("Let me see").text("On it.").call("act", what("it"));
    let model = two_steps(first, "All done.");
    let agent = Agent::builder(model.clone()).tool(Effects::default().tool("act"));
    let played = play(agent.instructions("Be brief.").build().unwrap().run_stream("Go")).await;

    let types: Vec<_> = played.events.iter().map(|event| event.kind.type_name()).collect();
    assert_eq!(
        types.join(" "),
        "run_started step_started reasoning_delta reasoning_delta reasoning_delta \
         reasoning_completed text_delta text_delta tool_input_delta assistant_message tool_called \
         tool_output_delta tool_completed step_started text_delta text_delta assistant_message \
         run_summary run_completed"
    );
    assert_eq!(played.each("assistant_message", "/finish"), json!(["tool_calls", "stop"]));
    assert_eq!(played.each("tool_input_delta", "/call_id"), played.each("tool_called", "/call_id"));
    assert_eq!(played.response().output, "All done.");
    assert_eq!(model.requests()[1].instructions, "Be brief.");
    assert_eq!(model.requests()[1].messages, played.response().history[..3]);
}

#[tokio::test(start_paused = true)]
async fn blocking_and_streaming_give_the_same_response() {
    let mut cached = Usage::new(100, 30);
    (cached.cache_read_tokens, cached.reasoning_tokens) = (60, 20);
    let agent = || {
        let model =
            Script::new().priced(1e6).reply(Reply::new().call("act", what("it")).usage(cached));
        let model = model.reply(Reply::new().text("Done.").usage(cached));
        Agent::builder(model).tool(Effects::default().tool("act")).build().unwrap()
    };
    let streamed = play(agent().run_stream("Go")).await.outcome.unwrap();
    let awaited = agent().run("Go").await.unwrap();

    assert_eq!((&streamed.output, streamed.summary), (&awaited.output, awaited.summary));
    let roles: Vec<_> = awaited.new_messages.iter().map(|message| message.role).collect();
    assert_eq!(roles, [Role::Assistant, Role::Tool, Role::Assistant]);
    assert_eq!(
        json!(awaited.usage()),
        json!({"input_tokens": 200, "output_tokens": 60, "cache_read_tokens": 120,
               "cache_write_tokens": 0, "reasoning_tokens": 40, "cost_usd": 260.0})
    );
}

#[tokio::test]
async fn only_this_turn_is_logged_and_new_messages_extend_the_history() {
    let agent = Agent::builder(Script::new().says("Fine.")).build().unwrap();
    let mut history =
        vec![Message::user("Hi"), Message::assistant("Hello"), Message::user("And you?")];
    let played = play(agent.run_stream(&history)).await;
    assert_eq!(played.each("run_started", "/input"), json!([[Message::user("And you?")]]));
    history.extend(played.response().new_messages.clone());
    assert_eq!(history, played.response().history);
}

#[tokio::test]
async fn a_broken_history_is_made_legal_before_the_model_sees_it() {
    let model = Script::new().says("Fine.");
    let calls = Message::assistant("")
        .with(ToolCall::new("a", "act", json!("not an object")))
        .with(ToolCall::new("b", "act", json!({})));
    let results = Message::new(Role::Tool, Vec::new())
        .with(ToolResult::new("b", "act", "B", false))
        .with(ToolResult::new("z", "act", "stray", false));
    let history =
        [Message::user("Hi"), Message::assistant(" "), calls, Message::user("Wait"), results];
    play(Agent::builder(model.clone()).build().unwrap().run_stream(&history)).await;

    let sent = model.requests().remove(0).messages;
    assert_eq!(sent[1].tool_calls().next().unwrap().arguments, json!({}));
    let answered: Vec<_> =
        sent[2].tool_results().map(|r| (r.call_id.as_str(), r.is_error)).collect();
    assert_eq!(answered, [("a", true), ("b", false)]);
    assert_eq!(sent[3..], [Message::user("Wait"), Message::user("Result of act: stray")]);
}

#[tokio::test]
async fn blank_input_fails_without_a_model_call() {
    let played = play(Agent::builder(Script::new()).build().unwrap().run_stream(" \n")).await;
    assert_eq!(played.outline(), "run_started run_summary run_completed");
    assert_eq!(played.error().code(), "empty_input");
}

#[tokio::test]
async fn the_step_limit_ends_with_the_fallback_message_in_the_stream() {
    let model = Script::from_fn(|_| Reply::new().call("act", what("again")));
    let agent = Agent::builder(model.clone()).tool(Effects::default().tool("act"));
    let played =
        play(agent.max_steps_message("Out of steps.").build().unwrap().run_stream("Go")).await;

    assert_eq!((model.requests().len(), played.response().summary.steps), (50, 50));
    assert_eq!(played.ending(), (Status::Completed, StopReason::MaxSteps));
    assert_eq!(played.joined("text_delta", "/text"), "Out of steps.");
    assert_eq!(played.each("assistant_message", "/synthetic")[50], true);
    assert_eq!(played.response().output, "Out of steps.");
    assert_eq!(played.response().history.last(), Some(&Message::assistant("Out of steps.")));
}

#[tokio::test]
async fn what_comes_next_follows_from_the_content_not_the_label() {
    for (label, reply, runs, reason) in [
        (Finish::Stop, Reply::new().call("act", what("it")), 1, StopReason::Answer),
        (Finish::Length, Reply::new().call("act", what("it")), 1, StopReason::Answer),
        (Finish::ToolCalls, Reply::new().text("No call."), 0, StopReason::Answer),
        (Finish::Length, Reply::new().text("Cut sh"), 0, StopReason::Length),
        (Finish::Refusal, Reply::new().text("No.").call("act", what("it")), 0, StopReason::Refusal),
        (Finish::Continue, Reply::new().text("Searching."), 0, StopReason::Answer),
    ] {
        let (effects, model) =
            (Effects::default(), Script::new().reply(reply.finish(label)).says("Done."));
        let agent = Agent::builder(model).tool(effects.tool("act")).build().unwrap();
        let played = play(agent.run_stream("Go")).await;
        assert_eq!((effects.all().len(), played.ending().1), (runs, reason), "{label}");
        let goes_on = runs == 1 || label == Finish::Continue;
        assert_eq!(played.response().output == "Done.", goes_on, "{label}");
    }
}

#[tokio::test]
async fn a_call_cut_off_by_the_limit_never_runs_and_the_model_is_told() {
    for cut in [r#"{"what": "hal"#, ""] {
        let reply =
            Reply::new().call("act", what("whole")).raw_call("act", cut).finish(Finish::Length);
        let (effects, model) = (Effects::default(), Script::new().reply(reply).says("Done."));
        let agent = Agent::builder(model.clone()).tool(effects.tool("act")).build().unwrap();
        let played = play(agent.run_stream("Go")).await;
        assert_eq!(effects.all(), ["whole"]);
        assert_eq!(played.response().summary.tool_calls, 1);
        assert!(model.requests()[1].messages[3].text().contains("`act` was cut off"));
    }
}

#[tokio::test]
async fn a_model_that_is_always_cut_off_does_not_spin() {
    let model = Script::from_fn(|_| Reply::new().raw_call("act", "{").finish(Finish::Length));
    let played = play(Agent::builder(model).build().unwrap().run_stream("Go")).await;
    assert_eq!((played.response().summary.steps, played.error().code()), (3, "empty_response"));
}

#[tokio::test]
async fn a_required_call_is_asked_of_the_first_step_only() {
    let model = Script::new().calls("act", what("it")).says("Done.");
    let agent = Agent::builder(model.clone()).tool(Effects::default().tool("act"));
    agent.tool_choice(ToolChoice::Required).build().unwrap().run("Go").await.unwrap();
    let choices: Vec<_> = model.requests().into_iter().map(|r| r.settings.tool_choice).collect();
    assert_eq!(choices, [ToolChoice::Required, ToolChoice::Auto]);
}

#[tokio::test(start_paused = true)]
async fn nothing_announced_starts_before_the_next_event_is_asked_for() {
    let (effects, inner) =
        (Effects::default(), two_steps(Reply::new().call("act", what("it")), "Did."));
    let helper = Agent::builder(inner.clone()).name("helper").tool(effects.tool("act"));
    let outer = two_steps(Reply::new().call("helper", json!({"task": "Act"})), "Done.");
    let agent = Agent::builder(outer.clone()).delegate(helper.build().unwrap()).build().unwrap();
    let started = || outer.requests().len() + inner.requests().len() + effects.all().len();

    let (mut run, mut announced) = (agent.run_stream("Go"), 0);
    while let Some(event) = run.next().await {
        let event = event.unwrap();
        tokio::time::sleep(seconds(1)).await;
        assert_eq!(started(), announced, "after {event}");
        let is_act = event.to_string().ends_with("Tool called: act");
        announced += usize::from(is(&event, "step_started") || is_act);
    }
    assert_eq!(announced, 5);
}

#[test]
fn mistakes_in_an_agent_are_named_when_it_is_built() {
    let (agent, act) = (|| Agent::builder(Script::new()), |name| Effects::default().tool(name));
    let with_schema = |schema| dynamic_tool("t", "", schema, |_, _| async { Ok(()) });
    for (builder, complaint) in [
        (agent().tool(act("a")).tool(act("a")), "Two tools are named `a`"),
        (agent().tool(act("read file")), "\"read file\" cannot name a tool"),
        (agent().tool(with_schema(json!({"type": "string"}))), "of type `object`"),
        (agent().tool(with_schema(json!({"required": 3}))), "no valid schema"),
        (agent().allow("bash(ls"), "lacks its `)`"),
        (agent().max_steps(0), "max_steps must be at least 1"),
        (agent().temperature(f64::NAN), "temperature"),
        (agent().tool_choice(ToolChoice::Tool("x".into())), "no such tool"),
        (agent().budget(Budget::new().cost_usd(1.0)), "price of `script` is not known"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[tokio::test]
async fn a_run_can_move_to_another_task() {
    let run = Agent::builder(Script::new().says("Hi.")).build().unwrap().run_stream("Go");
    assert_eq!(tokio::spawn(run.finish()).await.unwrap().unwrap().output, "Hi.");
}

#[test]
fn debug_output_shows_no_header_values() {
    let mut settings = ModelSettings::default();
    settings.extra_headers.push(("x-key".into(), "hunter2".into()));
    let shown = format!("{settings:?}");
    assert!(shown.contains("x-key") && !shown.contains("hunter2"));
}
