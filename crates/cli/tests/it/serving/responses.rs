//! OpenAI's Responses API on several nodes.

use runstream_testkit::{Gate, MockUpstream, Postgres, Reply};
use serde_json::{Value, json};

use super::node::*;
use crate::support::Project;

const KEY: &str = "a-key-of-some-length";

/// Posts the body, if there is one.
async fn ask(node: &Node, path: &str, body: Option<Value>) -> reqwest::Response {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let url = format!("{}/v1/responses{path}", node.url());
    let request = match body {
        Some(body) => {
            http.post(url).header("content-type", "application/json").body(body.to_string())
        }
        None => http.get(url),
    };
    soon(request.bearer_auth(KEY).send()).await.unwrap().error_for_status().unwrap()
}

async fn frames(stream: reqwest::Response) -> Vec<Value> {
    let text = soon(stream.text()).await.unwrap();
    let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
    data.map(|data| serde_json::from_str(data).unwrap()).collect()
}

#[tokio::test]
async fn a_response_has_the_same_events_on_every_node_and_goes_on_at_any() {
    let Some(cluster) = Postgres::shared() else { return };
    let gate = Gate::new();
    let answer = Reply::new().reasoning("Hm.").text("One").hold(&gate).text(" two");
    let project = Project::served(MockUpstream::start([answer, Reply::new().text("Three")]), "");
    let variables =
        [("RUNSTREAM_STORE", cluster.new_database()), ("RUNSTREAM_API_KEY", KEY.into())];
    let [first, second] =
        [(); 2].map(|()| Node::start(project.serve_command().envs(variables.clone())));

    let request =
        json!({"model": "default", "input": "Count.", "background": true, "stream": true});
    let made = ask(&first, "", Some(request)).await;
    let id = made.headers()["runstream-run-id"].to_str().unwrap().replace("run_", "resp_");
    let resumed = ask(&second, &format!("/{id}?stream=true&starting_after=2"), None).await;
    gate.open();
    let all = frames(made).await;
    assert_eq!(all.last().unwrap()["type"], "response.completed");
    assert_eq!(frames(resumed).await, all[3..]);

    drop(first);
    assert_eq!(frames(ask(&second, &format!("/{id}?stream=true"), None).await).await, all);
    let next = json!({"model": "default", "input": "More.", "previous_response_id": id});
    ask(&second, "", Some(next)).await;
    assert!(project.upstream.requests()[1].mentions("One two"));
}
