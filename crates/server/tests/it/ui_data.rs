//! Data from our own tools, and fields from the page, in the AI SDK's format.

use runstream_agent::{Agent, Reply, Script, dynamic_tool};
use runstream_protocol::{Data, Role};
use serde_json::{Value, json};

use crate::support::*;

const CHAT: &str = "/v1/agents/cards/chat";

fn agent() -> Agent {
    let card = dynamic_tool("card", "", json!({"type": "object"}), async |_, call| {
        call.emit(Data::new("card", json!("loading")).id("only"));
        call.emit(Data::new("toast", json!("Nearly")).transient());
        call.emit(Data::new("card", json!(call.fields())).id("only"));
        Ok("Shown.")
    });
    let model = Script::from_fn(|request| match request.messages.last().unwrap().role {
        Role::Tool => Reply::new().text("Here."),
        _ => Reply::new().call("card", json!({})),
    });
    Agent::builder(model).name("cards").tool(card).build().unwrap()
}

#[tokio::test]
async fn a_tool_reads_the_pages_fields_and_its_data_becomes_parts() {
    let site = Site::with(|host| with_keys(host.agent(agent()))).await;
    let token = site.holding(ALICE).token(json!({"user": "ann", "agents": ["cards"]})).await;
    let page = site.holding(&token);
    let messages = [json!({"id": "1", "role": "user", "parts": [{"type": "text", "text": "Go"}]})];
    let body = json!({"id": "chat", "messages": messages, "theme": "dark"});
    let stream = soon(page.post(CHAT, body).stream().await.response.text()).await.unwrap();
    let chunks =
        stream.lines().filter_map(|it| serde_json::from_str(it.strip_prefix("data: ")?).ok());
    let is_data = |it: &Value| it["type"].as_str().unwrap().starts_with("data-");
    let card = json!({"type": "data-card", "id": "only", "data": {"theme": "dark"}});
    let expected = [
        json!({"type": "data-card", "id": "only", "data": "loading"}),
        json!({"type": "data-toast", "data": "Nearly", "transient": true}),
        card.clone(),
    ];
    assert_eq!(chunks.filter(is_data).collect::<Vec<_>>(), expected);

    let stored = page.get(&format!("{CHAT}/chat/messages")).expect(200).await;
    let parts = stored["data"][1]["parts"].as_array().unwrap();
    assert_eq!(parts.iter().filter(|it| is_data(it)).collect::<Vec<_>>(), [&card]);
}
