//! A tool's data in a front end's format.

use runstream_agent::{Agent, Script, dynamic_tool};
use runstream_protocol::Data;
use runstream_server::Server;
use serde_json::{Value, json};

use crate::support::Site;

#[tokio::test]
async fn a_tool_s_data_is_a_custom_event_in_ag_ui_and_a_reload_repeats_it() {
    let tool = dynamic_tool("show", "", json!({"type": "object"}), |_, call| {
        call.emit(Data::new("cart", call.fields()["state"].clone()).id("one"));
        call.emit(Data::new("progress", json!(1)).transient());
        async { Ok("Shown.") }
    });
    let model = Script::new().calls("show", json!({})).says("Done.");
    let agent = Agent::builder(model).name("shop").tool(tool).build().unwrap();
    let site = Site::with(|host| Server::builder(host.agent(agent))).await;
    let custom_events = async |messages: Value| {
        let body =
            json!({"threadId": "t", "runId": "r", "messages": messages, "state": {"tea": 2}});
        let response = site.post("/v1/agents/shop/ag-ui", body).send().await.unwrap();
        let stream = response.text().await.unwrap();
        let frames = stream.lines().filter_map(|line| line.strip_prefix("data: ")?.parse().ok());
        let custom = frames.filter(|frame: &Value| frame["type"] == "CUSTOM");
        custom.map(|it| json!([it["name"], it["value"], it["metadata"]["id"]])).collect::<Value>()
    };
    let cart = json!(["cart", {"tea": 2}, "one"]);
    let live = custom_events(json!([{"id": "u", "role": "user", "content": "Go"}])).await;
    assert_eq!(live, json!([cart, ["progress", 1, null]]));
    assert_eq!(custom_events(json!([])).await, json!([cart]));
}
