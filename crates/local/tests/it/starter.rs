//! The starter model with the built-in tools, through the real loop.

use runstream_agent::{Agent, Model, dynamic_tool};
use runstream_local::LocalModel;
use runstream_protocol::{EventKind, Status, StopReason};
use runstream_tools::Workspace;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::support::{assert_says, calls, finish};

async fn model() -> LocalModel {
    static MODEL: OnceCell<LocalModel> = OnceCell::const_new();
    let load = async || LocalModel::load("HuggingFaceTB/SmolLM2-135M-Instruct").await.unwrap();
    MODEL.get_or_init(load).await.clone()
}

fn agent(model: impl Model, root: impl AsRef<std::path::Path>) -> Agent {
    // As a configuration gives them to an embedded model.
    let tools = Workspace::open(root).unwrap().shell_background(0).tools();
    Agent::builder(model).tools(tools).max_output_tokens(60).build().unwrap()
}

async fn agent_in_this_repository() -> Agent {
    agent(model().await, concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

#[tokio::test]
async fn the_first_command_reads_the_file_and_streams_an_answer_from_it() {
    let run = agent_in_this_repository().await.run_stream("Read examples/plan.txt");
    let (events, response) = finish(run).await;
    assert_eq!(calls(&response), [("read_file", &json!({"path": "examples/plan.txt"}))]);
    assert_says(&response.output, "Friday");
    assert_eq!(response.stop_reason, Some(StopReason::Answer));
    let deltas = events.iter().filter(|event| matches!(event.kind, EventKind::TextDelta { .. }));
    assert!(deltas.count() > 5);
}

#[tokio::test]
async fn the_answer_follows_the_file() {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("note.txt"), "The meeting has moved to Lisbon.\n").unwrap();
    let (_, response) =
        finish(agent(model().await, &root).run_stream("What is in note.txt?")).await;
    assert_says(response.output, "Lisbon");
}

#[tokio::test]
async fn it_uses_a_tool_of_the_callers_own() {
    let schema =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    let weather = dynamic_tool("weather", "Get the weather in a city.", schema, |_, _| async {
        Ok("Sunny, 21 degrees")
    });
    let agent = Agent::builder(model().await).tool(weather).max_output_tokens(60).build().unwrap();
    let (_, response) = finish(agent.run_stream("What is the weather in Paris?")).await;
    assert_eq!(calls(&response), [("weather", &json!({"city": "Paris"}))]);
    assert_says(response.output, "21");
}

#[tokio::test]
async fn simple_prompts_get_an_answer_without_a_tool() {
    let agent = agent_in_this_repository().await;
    for (prompt, word) in [
        ("What is the capital of France?", "Paris"),
        ("Hello", "Hello"),
        ("Write a haiku about rain", "Rain"),
    ] {
        let (_, response) = finish(agent.run_stream(prompt)).await;
        assert_eq!(calls(&response), []);
        assert_says(response.output, word);
    }
}

#[tokio::test]
async fn its_calls_pass_the_permission_gate() {
    let run = agent_in_this_repository().await.run_stream("Run a bash command: ls");
    let response = run.finish().await.unwrap();
    assert_eq!(response.status, Status::Paused);
    assert_eq!(response.pending[0].tool, "bash");
}

#[tokio::test]
async fn a_cancel_stops_it_and_keeps_the_usage() {
    let mut run = Agent::builder(model().await).build().unwrap().run_stream("Tell a long story.");
    while !matches!(run.next().await.unwrap().unwrap().kind, EventKind::TextDelta { .. }) {}
    run.handle().cancel();
    let error = run.finish().await.unwrap_err();
    assert!(error.is_cancelled());
    let usage = error.partial().usage();
    assert!(usage.input_tokens > 0 && usage.output_tokens < 10, "{usage:?}");
}
