use reqwest::Method;
use runstream_server::Server;
use serde_json::{Value, json};

use crate::support::*;

async fn send(site: &Api, session: &str, body: Value) -> String {
    run_path(&site.post(&format!("{session}/messages"), body).expect(202).await)
}

#[tokio::test]
async fn a_session_keeps_its_history_and_context_across_a_restart_until_deleted() {
    let site = Site::open().await;
    let session = site.session(json!({"user": 7})).await;
    let first = send(&site, &session, json!({"input": "hello"})).await;
    site.log(&first).await;
    let site = Site::in_folder(site.stop().await, Server::builder).await;
    let messages = format!("{session}/messages");
    for (input, output) in [("count", "3"), ("who", r#"got {"user":7}"#)] {
        let mut feed = site.post(&messages, json!({"input": input})).stream().await;
        assert_eq!(feed.until("run_completed").await["output"], output);
    }
    let page = site.get(&messages).expect(200).await;
    let roles: Vec<_> = page["data"].as_array().unwrap().iter().map(|it| &it["role"]).collect();
    let expected = "user assistant user assistant user assistant tool assistant";
    assert_eq!(roles, expected.split(' ').collect::<Vec<_>>());
    assert_eq!(site.get("/v1/sessions").expect(200).await["data"][0]["title"], "hello");
    site.request(Method::DELETE, &session).expect(204).await;
    site.get(&session).refused(404, "session_not_found").await;
    site.get(&first).refused(404, "run_not_found").await;
}

#[tokio::test]
async fn a_message_to_a_busy_session_follows_on_busy() {
    let site = Site::open().await;
    let session = site.session(Value::Null).await;
    let busy = send(&site, &session, json!({"input": "hang"})).await;
    site.follow(&busy).await.until("text_delta").await;
    let rejected = json!({"input": "no", "on_busy": "reject"});
    site.post(&format!("{session}/messages"), rejected).refused(409, "session_busy").await;
    let queued = send(&site, &session, json!({"input": "later"})).await;
    assert_eq!(site.get(&queued).expect(200).await["status"], "queued");
    let urgent = send(&site, &session, json!({"input": "work", "on_busy": "interrupt"})).await;
    assert_eq!(site.ending(&busy).await["status"], "cancelled");
    site.follow(&urgent).await.until("tool_called").await;
    assert_eq!(send(&site, &session, json!({"input": "also", "on_busy": "steer"})).await, urgent);
    site.gate.add_permits(1);
    assert_eq!(site.ending(&urgent).await["output"], "also");
    assert_eq!(site.ending(&queued).await["output"], "later");
}

#[tokio::test]
async fn cancelling_a_session_stops_whichever_run_is_live() {
    let site = Site::open().await;
    let session = site.session(Value::Null).await;
    let cancel = || site.request(Method::POST, &format!("{session}/cancel"));
    assert_eq!(cancel().expect(200).await, json!({"run": null}));
    let run = send(&site, &session, json!({"input": "hang"})).await;
    assert_eq!(run_path(&cancel().expect(200).await["run"]), run);
    assert_eq!(site.ending(&run).await["status"], "cancelled");
}
