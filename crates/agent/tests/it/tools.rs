use tokio::time::Instant;

use crate::support::*;

async fn call_once(agent: impl FnOnce(AgentBuilder) -> AgentBuilder, reply: Reply) -> Played {
    let builder = Agent::builder(Script::new().reply(reply).says("Done."));
    let played = play(agent(builder).build().unwrap().run_stream("Go")).await;
    assert_eq!(played.response().output, "Done.", "the model goes on");
    played
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Divide {
    /// What is divided.
    a: i64,
    b: i64,
}

fn divide() -> FunctionTool {
    tool("divide", "Divides.", |Divide { a, b }| async move {
        if a < 0 { Err("negative numbers are not supported".into()) } else { Ok(a / b) }
    })
}

#[tokio::test]
async fn a_typed_function_is_a_tool() {
    let schema = divide().spec().definition.parameters.clone();
    assert_eq!(schema["properties"]["a"]["description"], "What is divided.");
    assert_eq!(schema["required"], json!(["a", "b"]));
    let played =
        call_once(|a| a.tool(divide()), Reply::new().call("divide", json!({"a": 6, "b": 2})));
    assert_eq!(played.await.results(), ["3"]);
}

#[tokio::test]
async fn every_kind_of_failure_is_a_result_that_the_model_reads() {
    for (tool, arguments, kind, said, starts) in [
        ("divide", r#"{"a": -1, "b": 1}"#, "error", "negative numbers", 1),
        ("divide", r#"{"a": 1, "b": 0}"#, "error", "panicked: attempt to divide by zero", 1),
        ("multiply", "{}", "unknown_tool", "The tools are: divide.", 0),
        ("divide", r#"{"a": "6", "b": 2}"#, "invalid_arguments", "at /a", 0),
        ("divide", "", "invalid_arguments", "\"a\" is a required property", 0),
        ("divide", r#"{"a": 6, "b": 2"#, "invalid_arguments", "not a JSON object", 0),
        ("divide", "[6, 2]", "invalid_arguments", "not a JSON object: [6, 2]", 0),
    ] {
        let played = call_once(|a| a.tool(divide()), Reply::new().raw_call(tool, arguments)).await;
        assert_eq!(played.each("tool_failed", "/kind"), json!([kind]), "{arguments}");
        assert!(played.results()[0].contains(said), "{:?}", played.results());
        assert_eq!(played.count("tool_called"), starts, "{arguments}");
    }
}

#[tokio::test]
async fn no_arguments_are_an_empty_object() {
    for written in ["", " ", "null", "{}"] {
        let echo = dynamic_tool("echo", "", any_object(), |arguments, _| async { Ok(arguments) });
        let played = call_once(|a| a.tool(echo), Reply::new().raw_call("echo", written)).await;
        assert_eq!(played.results(), ["{}"]);
    }
}

#[tokio::test(start_paused = true)]
async fn results_are_reported_when_ready_and_kept_in_call_order() {
    for (limit, took, order) in
        [(8, 3, "did cdid bdid a"), (2, 3, "did b"), (1, 6, "did adid bdid c")]
    {
        let reply = Reply::new().call("act", slow("a", 3)).call("act", slow("b", 2));
        let (reply, started) = (reply.call("act", slow("c", 1)), Instant::now());
        let tool = Effects::default().tool("act").read_only();
        let played = call_once(|a| a.tool(tool).max_parallel_tools(limit), reply).await;
        assert_eq!(started.elapsed().as_secs(), took);
        assert!(played.joined("tool_completed", "/output").starts_with(order));
        assert_eq!(played.results(), ["did a", "did b", "did c"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_out_stops_one_call_and_keeps_its_output() {
    let reply = Reply::new().call("quick", slow("a", 60)).call("patient", slow("b", 60));
    let effects = Effects::default();
    let tools = [effects.tool("quick"), effects.tool("patient").timeout(seconds(90))];
    let played = call_once(|a| a.tools(tools).tool_timeout(seconds(5)), reply).await;
    assert_eq!(played.each("tool_failed", "/kind"), json!(["timeout"]));
    assert_eq!(played.each("tool_failed", "/duration_ms"), json!([5000]));
    assert_eq!(
        played.results(),
        ["The call ran for 5s and was stopped.\n\nIts output so far:\na", "did b"]
    );
}

#[tokio::test(start_paused = true)]
async fn progress_extends_an_idle_deadline() {
    let ticking = dynamic_tool("tick", "", any_object(), |_, context| async move {
        for pause in [4, 4, 4, 60] {
            context.output(".");
            tokio::time::sleep(seconds(pause)).await;
        }
        Ok(())
    });
    let tool = ticking.idle_timeout(seconds(5));
    let played = call_once(|a| a.tool(tool), Reply::new().call("tick", json!({}))).await;
    assert_eq!(played.each("tool_failed", "/duration_ms"), json!([17_000]));
}

#[tokio::test]
async fn a_streaming_tool_shows_pieces_and_the_model_gets_one_result() {
    let load = dynamic_tool("load", "", any_object(), |_, context| async move {
        context.output_with("10 rows\n", json!({"rows": 10}));
        context.log(Level::Info, "Halfway", "So far so good");
        context.output("20 rows\n");
        Ok(())
    });
    let played = call_once(|a| a.tool(load), Reply::new().call("load", json!({}))).await;
    assert_eq!(played.each("tool_output_delta", "/metadata"), json!([{"rows": 10}, null]));
    assert_eq!(played.each("log", "/title"), json!(["Halfway"]));
    assert_eq!(played.results(), ["10 rows\n20 rows\n"]);
}

fn flood(chunks: usize) -> FunctionTool {
    dynamic_tool("flood", "", any_object(), move |_, context| async move {
        context.output("START");
        let chunk = "é".repeat(500);
        (0..chunks).for_each(|_| context.output(&chunk));
        Ok(ToolOutput::streamed("END"))
    })
}

#[tokio::test]
async fn huge_output_is_capped_in_the_log_and_for_the_model() {
    let played = call_once(|a| a.tool(flood(100_000)), Reply::new().call("flood", json!({}))).await;
    let result = played.results().remove(0);
    let (head, rest) = result.split_once("\n[… ").unwrap();
    let (left_out, tail) = rest.split_once(" bytes left out …]\n").unwrap();
    assert!(head.starts_with("STARTé") && tail.ends_with("éEND") && result.len() <= 64 << 10);
    assert_eq!(head.len() + left_out.parse::<usize>().unwrap() + tail.len(), 100_000_008);
    assert!(played.joined("tool_output_delta", "/text").len() <= 1 << 20);
    assert_eq!(played.each("log", "/title"), json!(["Further output is not shown"]));
}

#[tokio::test]
async fn the_calls_of_a_step_share_one_output_limit() {
    let reply = (0..16).fold(Reply::new(), |reply, _| reply.call("flood", json!({})));
    let played = call_once(|a| a.tool(flood(2_000)), reply).await;
    assert!((250 << 10..=256 << 10).contains(&played.results().concat().len()));
    assert!(played.joined("tool_output_delta", "/text").len() <= 4 << 20);
}

#[tokio::test(start_paused = true)]
async fn a_started_tool_runs_on_while_the_reader_is_away() {
    let model = Script::new().calls("act", slow("it", 2)).says("Done.");
    let agent = Agent::builder(model).tool(Effects::default().tool("act").timeout(seconds(5)));
    let mut run = agent.build().unwrap().run_stream("Go");
    while !is(&run.next().await.unwrap().unwrap(), "tool_output_delta") {}
    tokio::time::sleep(seconds(60)).await;
    assert_eq!(run.next().await.unwrap().unwrap().to_string(), "Tool completed: act (2000 ms)");
}

#[tokio::test]
async fn the_context_reaches_tools_and_not_the_model() {
    let who = dynamic_tool("who", "", any_object(), |_, context| async move {
        Ok(context.context().unwrap()["user"] == "ada")
    });
    let model = Script::new().calls("who", json!({})).says("Done.");
    let agent = Agent::builder(model.clone()).tool(who).build().unwrap();
    let played = play(agent.start(RunRequest::new("Go").context(json!({"user": "ada"})))).await;
    assert_eq!(played.results(), ["true"]);
    assert!(!format!("{:?}", model.requests()).contains("\"ada\""));
}
