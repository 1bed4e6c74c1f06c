//! Questions, changing tools and resources, from servers on the official SDKs.

use runstream_agent::{Agent, AgentBuilder, Response, RunRequest, Script};
use runstream_protocol::{AskMode, Decision};
use runstream_tools::{McpConnection, McpServer};
use serde_json::{Value, json};

use crate::{mcp_python::python, support::node_folder};

async fn shop() -> Option<McpConnection> {
    let server = McpServer::stdio("shop", "node").args(["shop.mjs"]).cwd(node_folder()?);
    Some(server.connect().await.unwrap())
}

fn agent(connection: &McpConnection, model: Script) -> AgentBuilder {
    Agent::builder(model.says("Done.")).toolset(connection.clone()).allow("*")
}

fn calling(connection: &McpConnection, tool: &str) -> Agent {
    agent(connection, Script::new().calls(tool, json!({}))).build().unwrap()
}

fn results(response: &Response) -> Vec<&str> {
    let results = response.history.iter().flat_map(|message| message.tool_results());
    results.map(|result| result.output.as_str()).collect()
}

async fn resume(agent: &Agent, paused: Response, decision: Decision) -> Response {
    let request = RunRequest::resume(paused.checkpoint.unwrap());
    agent.start(request.decide(paused.pending[0].call_id.clone(), decision)).finish().await.unwrap()
}

#[tokio::test]
async fn a_run_pauses_for_a_question_and_the_open_call_gets_the_answer() {
    let Some(shop) = shop().await else { return };
    for (tool, decision, result) in [
        (
            "ship",
            Decision::answer(json!({"name": "Ada"})),
            r#"{"action":"accept","content":{"name":"Ada","boxes":1}}"#,
        ),
        ("ship", Decision::deny(""), r#"{"action":"decline"}"#),
        ("pay", Decision::cancel(), r#"{"action":"cancel"}"#),
        ("pay", Decision::approve(), r#"{"action":"accept"}"#),
        ("verify", Decision::approve(), "Verified."),
    ] {
        let agent = calling(&shop, &format!("shop__{tool}"));
        let paused = agent.run("Go").await.unwrap();
        let prompt = &paused.pending[0].prompt;
        assert_eq!(
            (prompt.schema.is_some(), prompt.url.is_none()),
            (tool == "ship", tool == "ship")
        );
        assert_eq!(results(&resume(&agent, paused, decision).await), [result]);
    }
}

#[tokio::test]
async fn a_question_that_the_server_gives_up_is_taken_back() {
    let Some(shop) = shop().await else { return };
    let run = calling(&shop, "shop__hurry").start(RunRequest::new("Go").ask(AskMode::Wait));
    assert!(results(&run.finish().await.unwrap())[0].contains("timed out"));
}

/// Over stdio, nothing says which call a question belongs to.
#[tokio::test]
async fn a_question_that_could_be_another_runs_is_shown_to_neither() {
    let Some(shop) = shop().await else { return };
    let first = calling(&shop, "shop__ship");
    let paused = first.run("Go").await.unwrap();
    let second = calling(&shop, "shop__pay").run("Go").await.unwrap();
    assert!(results(&second)[0].contains("cannot tell whom to ask"));
    assert_eq!(
        results(&resume(&first, paused, Decision::deny("")).await),
        [r#"{"action":"decline"}"#]
    );
}

#[tokio::test]
async fn the_next_step_has_the_changed_tools_and_resources_can_be_read() {
    let Some(shop) = shop().await else { return };
    let model = ["open_cellar", "wine", "open_cellar", "list_resources"]
        .iter()
        .fold(Script::new(), |model, name| model.calls(format!("shop__{name}"), json!({})))
        .calls("shop__read_resource", json!({"uri": "shop://hours"}));
    let response = agent(&shop, model).build().unwrap().run("Go").await.unwrap();
    let [_, wine, gone, listed, read] = results(&response)[..] else { panic!("{response:?}") };
    assert_eq!((wine, read), ("Red.", "[shop://hours]\nNine to five."));
    assert!(gone.starts_with("There is no tool"), "{gone}");
    let hours = json!({"uri": "shop://hours", "name": "hours", "description": "When we open"});
    assert_eq!(serde_json::from_str::<Value>(listed).unwrap(), hours);
}

#[tokio::test]
async fn a_question_of_2026_is_answered_after_a_restart_of_both_sides() {
    let Some(fixture) = python("2.4.1") else { return };
    let mut fixture = fixture.over_http(&[]).await;
    let model = Script::new().calls("all__wrap", json!({}));
    let first = fixture.server.connect().await.unwrap();
    let paused = agent(&first, model).build().unwrap().run("Go").await.unwrap();
    assert_eq!(paused.pending[0].prompt.message.as_deref(), Some("all: Which paper?"));
    first.shutdown().await;
    fixture.restart().await;

    let second = agent(&fixture.server.connect().await.unwrap(), Script::new()).build().unwrap();
    let done = resume(&second, paused, Decision::answer(json!({"paper": "gold"}))).await;
    assert_eq!(results(&done), ["Wrapped in gold."]);
}

#[tokio::test]
async fn a_server_of_2026_tells_of_its_changed_tools() {
    let Some(fixture) = python("2.4.1") else { return };
    let fixture = fixture.over_http(&[]).await;
    let connection = fixture.server.connect().await.unwrap();
    calling(&connection, "all__grow").run("Go").await.unwrap();
    let has_grown = async {
        while results(&calling(&connection, "all__grown").run("Go").await.unwrap()) != ["New."] {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    // With no notice, the tools would be listed again only after a minute.
    tokio::time::timeout(std::time::Duration::from_secs(40), has_grown).await.unwrap();
}
