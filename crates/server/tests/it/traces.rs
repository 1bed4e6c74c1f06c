use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::any_value::Value::{IntValue, StringValue},
    trace::v1::Span,
};
use prost::Message;
use runstream_server::Server;
use serde_json::json;
use tokio::net::TcpListener;

use crate::support::*;

fn attribute(span: &Span, key: &str) -> String {
    let found = span.attributes.iter().find(|attribute| attribute.key == key);
    match found.and_then(|attribute| attribute.value.clone()?.value) {
        Some(StringValue(text)) => text,
        Some(IntValue(number)) => number.to_string(),
        other => panic!("{key} of {} is {other:?}", span.name),
    }
}

#[tokio::test]
async fn a_collector_gets_a_tree_of_genai_spans_with_no_content() {
    let received = Arc::<Mutex<Vec<Bytes>>>::default();
    let record = received.clone();
    let collect = async move |body: Bytes| record.lock().unwrap().push(body);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1/traces", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/traces", post(collect))).into_future(),
    );

    let site = Site::with(|host| Server::builder(host).export_traces(url)).await;
    let body = json!({"input": "helper who", "context": "private"});
    site.log(&run_path(&site.post(START, body).expect(202).await)).await;
    site.log(&site.start("fail").await).await;
    site.stop().await;

    let received = received.lock().unwrap();
    assert!(!String::from_utf8_lossy(&received.concat()).contains("private"));
    let exports = received.iter().map(|body| ExportTraceServiceRequest::decode(&body[..]).unwrap());
    let scopes = exports.flat_map(|it| it.resource_spans).flat_map(|it| it.scope_spans);
    let spans: Vec<_> = scopes.flat_map(|scope| scope.spans).collect();
    let parent = |span: &Span| spans.iter().find(|it| it.span_id == span.parent_span_id);
    let tree = spans
        .iter()
        .map(|span| format!("{} < {}", span.name, parent(span).map_or("", |it| &it.name)));
    assert_eq!(
        tree.collect::<Vec<_>>(),
        [
            "chat script < invoke_agent default",
            "chat script < invoke_agent helper",
            "execute_tool who < invoke_agent helper",
            "chat script < invoke_agent helper",
            "invoke_agent helper < execute_tool helper",
            "execute_tool helper < invoke_agent default",
            "chat script < invoke_agent default",
            "invoke_agent default < ",
            "chat script < invoke_agent default",
            "invoke_agent default < ",
        ]
    );
    assert_eq!(attribute(&spans[0], "gen_ai.provider.name"), "lab");
    assert_eq!(attribute(&spans[0], "gen_ai.usage.input_tokens"), "7");
    assert!(attribute(&spans[2], "gen_ai.tool.call.id").starts_with("call_"));
    assert_eq!(attribute(&spans[9], "error.type"), "auth");
}
