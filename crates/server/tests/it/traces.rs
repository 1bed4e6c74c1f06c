use std::{
    env,
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use futures_util::{SinkExt, StreamExt};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{
        KeyValue,
        any_value::Value::{IntValue, StringValue},
    },
    trace::v1::{ResourceSpans, Span},
};
use prost::Message;
use reqwest::RequestBuilder;
use runstream::{Agent, HttpTool, Reply, Role, Script};
use runstream_host::HostBuilder;
use runstream_server::{Server, ServerBuilder};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_tungstenite::{connect_async, tungstenite::ClientRequestBuilder};

use crate::support::*;

const TRACE: &str = "0123456789abcdef0123456789abcdef";

fn value(attributes: &[KeyValue], key: &str) -> String {
    let found = attributes.iter().find(|attribute| attribute.key == key);
    match found.and_then(|attribute| attribute.value.clone()?.value) {
        Some(StringValue(text)) => text,
        Some(IntValue(number)) => number.to_string(),
        other => panic!("{key} is {other:?}"),
    }
}

fn attribute(span: &Span, key: &str) -> String {
    value(&span.attributes, key)
}

fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The caller's span number `span`, in a trace that is sampled.
fn traceparent(span: usize) -> String {
    format!("00-{TRACE}-{span:016x}-01")
}

fn under(span: usize, request: RequestBuilder) -> RequestBuilder {
    request.header("traceparent", traceparent(span))
}

/// It is also the back end of a tool, which answers with the trace headers that it got.
struct Collector {
    url: String,
    received: Arc<Mutex<Vec<Bytes>>>,
}

impl Collector {
    async fn start() -> Self {
        let received = Arc::<Mutex<Vec<Bytes>>>::default();
        let record = received.clone();
        let collect = async move |body: Bytes| record.lock().unwrap().push(body);
        let echo = async |headers: HeaderMap| {
            let text = |name| headers.get(name).map_or("none", |it| it.to_str().unwrap());
            format!("{} {}", text("traceparent"), text("tracestate"))
        };
        let routes = Router::new().route("/v1/traces", post(collect)).route("/tool", post(echo));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, received }
    }

    /// Adds the agent `shop`, which calls the tool, and `boss`, which has `shop` do so.
    fn with_agents(&self, host: HostBuilder) -> HostBuilder {
        let calling = |tool: &'static str| {
            let model = Script::from_fn(move |request| match request.messages.last().unwrap() {
                last if last.role == Role::Tool => {
                    Reply::new().text(&last.tool_results().next().unwrap().output)
                }
                _ => Reply::new().call(tool, json!({"task": "Go."})),
            });
            Agent::builder(model.named("mistral:small"))
        };
        let tool =
            HttpTool::new("stock", "", json!({"type": "object"}), format!("{}/tool", self.url));
        let shop = calling("stock").name("shop").description("Sells.").tool(tool.build().unwrap());
        let shop = shop.build().unwrap();
        host.agent(calling("shop").name("boss").delegate(shop.clone()).build().unwrap()).agent(shop)
    }

    fn server(&self, host: HostBuilder) -> ServerBuilder {
        Server::builder(self.with_agents(host)).export_traces(format!("{}/v1/traces", self.url))
    }

    fn exports(&self) -> Vec<ResourceSpans> {
        let decode = |body: &Bytes| ExportTraceServiceRequest::decode(&body[..]).unwrap();
        self.received.lock().unwrap().iter().flat_map(|body| decode(body).resource_spans).collect()
    }

    fn spans(&self) -> Vec<Span> {
        self.exports().into_iter().flat_map(|it| it.scope_spans).flat_map(|it| it.spans).collect()
    }

    /// The numbers of the caller's spans that have a run under them. All spans are in its trace.
    fn parents(&self) -> Vec<usize> {
        let spans = self.spans();
        assert!(spans.iter().all(|span| hex(&span.trace_id) == TRACE), "{spans:#?}");
        let runs = spans.iter().filter(|span| span.name.starts_with("invoke_agent"));
        let number = |span: &Span| usize::from_str_radix(&hex(&span.parent_span_id), 16).unwrap();
        let mut parents: Vec<_> = runs.map(number).collect();
        parents.sort_unstable();
        parents
    }
}

/// What the tool's back end got, in a run of `agent` that was started with these headers.
async fn passed_on(site: &Site, agent: &str, headers: &[(&str, &str)]) -> String {
    let request = site.post(&format!("/v1/agents/{agent}/runs"), json!({"input": "Go."}));
    let request = headers.iter().fold(request, |request, (name, it)| request.header(*name, *it));
    let run = run_path(&request.expect(202).await);
    site.log(&run).await;
    site.get(&run).expect(200).await["output"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_collector_gets_a_tree_of_genai_spans_with_no_content() {
    let collector = Collector::start().await;
    let site = Site::with(|host| collector.server(host)).await;
    let body = json!({"input": "helper who", "context": "private"});
    site.log(&run_path(&site.post(START, body).expect(202).await)).await;
    site.log(&site.start("fail").await).await;
    site.stop().await;

    let received = collector.received.lock().unwrap().concat();
    assert!(!String::from_utf8_lossy(&received).contains("private"));
    let spans = collector.spans();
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

#[tokio::test]
async fn every_route_that_starts_a_run_continues_the_callers_trace() {
    let collector = Collector::start().await;
    let site = Site::with(|host| collector.server(host)).await;
    let session = site.session(Value::Null).await;
    let message = json!([{"id": "m", "role": "user", "content": "Hi"}]);
    let parts = json!([{"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}]);
    let plain = json!([{"role": "user", "content": "Hi"}]);
    let routes = [
        (START, json!({"input": "Hi"})),
        (&format!("{session}/messages"), json!({"input": "Hi"})),
        ("/v1/chat/completions", json!({"model": "default", "messages": plain})),
        ("/v1/agents/default/chat", json!({"id": "chat", "messages": parts})),
        ("/v1/agents/default/ag-ui", json!({"threadId": "t", "runId": "r", "messages": message})),
    ];
    for (index, (path, body)) in routes.into_iter().enumerate() {
        let response = under(index + 1, site.post(path, body)).stream().await.response;
        soon(response.bytes()).await.unwrap();
    }
    let address = format!("ws://{}/v1/ws", site.address).parse().unwrap();
    let request = ClientRequestBuilder::new(address).with_header("traceparent", traceparent(6));
    let mut socket = connect_async(request).await.unwrap().0;
    let start = json!({"type": "start", "agent": "default", "body": {"input": "Hi"}});
    socket.send(start.to_string().into()).await.unwrap();
    while !soon(socket.next()).await.unwrap().unwrap().to_string().contains("run_completed") {}
    drop(socket);
    site.stop().await;
    assert_eq!(collector.parents(), [1, 2, 3, 4, 5, 6]);
}

#[tokio::test]
async fn a_run_keeps_its_parent_through_a_queue_a_pause_and_a_restart() {
    let collector = Collector::start().await;
    let site = Site::with(|host| collector.server(host)).await;
    let messages = format!("{}/messages", site.session(Value::Null).await);
    let paying = under(1, site.post(&messages, json!({"input": "pay"}))).expect(202).await;
    let paused = site.follow(&run_path(&paying)).await.until("run_paused").await;
    let next = json!({"input": "Hi", "on_busy": "queue"});
    let queued = under(2, site.post(&messages, next)).expect(202).await;
    assert_eq!(queued["status"], "queued");

    let site = Site::in_folder(site.stop().await, |host| collector.server(host)).await;
    let approval = decide(&paused, json!({"action": "approve"}));
    under(3, site.post(&format!("{}/resume", run_path(&paying)), approval)).expect(200).await;
    site.log(&run_path(&queued)).await;
    site.stop().await;
    assert_eq!(collector.parents(), [1, 1, 2]);
}

#[tokio::test]
async fn another_span_neither_makes_another_request_nor_keeps_a_message_from_steering() {
    let site = Site::open().await;
    let messages = format!("{}/messages", site.session(Value::Null).await);
    let start = || site.post(&messages, json!({"input": "work"})).header("idempotency-key", "k");
    let first = under(1, start()).expect(202).await;
    site.follow(&run_path(&first)).await.until("tool_called").await;
    let steering = site.post(&messages, json!({"input": "Hi", "on_busy": "steer"}));
    for request in [under(2, start()), start(), under(3, steering)] {
        let answer = request.send().await.unwrap().text().await.unwrap();
        assert_eq!(answer.parse::<Value>().unwrap()["id"], first["id"], "{answer}");
    }
}

#[tokio::test]
async fn an_http_tool_is_sent_its_span_and_an_unsampled_trace_is_not_exported() {
    let collector = Collector::start().await;
    let site = Site::with(|host| collector.server(host)).await;
    let (sampled, unsampled) = (traceparent(1), traceparent(2).replace("2-01", "2-00"));
    let mut sent = Vec::new();
    for agent in ["shop", "boss"] {
        let headers = [("traceparent", &*sampled), ("tracestate", "a=1"), ("tracestate", "b=2")];
        sent.push(passed_on(&site, agent, &headers).await);
    }
    let own = passed_on(&site, "shop", &[]).await;
    let silent = passed_on(&site, "shop", &[("traceparent", &unsampled)]).await;
    assert!(
        silent.starts_with(&format!("00-{TRACE}-")) && silent.ends_with("-00 none"),
        "{silent}"
    );
    site.stop().await;

    let spans = collector.spans();
    let calls = spans.iter().filter(|span| span.name == "execute_tool stock");
    let headers = calls.map(|span| {
        let state = if span.trace_state.is_empty() { "none" } else { &span.trace_state };
        format!("00-{}-{}-01 {state}", hex(&span.trace_id), hex(&span.span_id))
    });
    assert_eq!(headers.collect::<Vec<_>>(), [&*sent[0], &sent[1], &own]);
    assert!(sent.iter().all(|it| it.contains(TRACE) && it.ends_with(" a=1,b=2")), "{sent:?}");
    for span in spans.iter().filter(|span| !span.name.starts_with("execute_tool")) {
        assert_eq!(attribute(span, "gen_ai.provider.name"), "mistral_ai");
    }
}

#[tokio::test]
async fn with_no_exporter_valid_headers_pass_through_and_others_are_ignored() {
    let collector = Collector::start().await;
    let site = Site::with(|host| Server::builder(collector.with_agents(host))).await;
    let (good, entry) = (traceparent(0xa), format!("k={}", "v".repeat(200)));
    let long = [&*entry; 3].join(",");
    for (parent, state, wanted) in [
        (good.clone(), "a=1 ,, B=2,c,d=", format!("{good} a=1")),
        (good.clone(), &long, format!("{good} {entry},{entry}")),
        (format!("07-{TRACE}-000000000000000a-f1-more"), "", format!("{good} none")),
        (format!("{good}-more"), "a=1", "none none".into()),
        (format!("{good},{good}"), "", "none none".into()),
        (good.to_uppercase(), "", "none none".into()),
        (good.replacen("00", "ff", 1), "", "none none".into()),
        (traceparent(0), "", "none none".into()),
        (String::new(), "a=1", "none none".into()),
    ] {
        let headers = [("traceparent", &*parent), ("tracestate", state)];
        assert_eq!(passed_on(&site, "shop", &headers).await, wanted, "{parent}");
    }
}

/// It runs itself again in a process for each set of variables.
#[tokio::test]
async fn the_variables_describe_the_service() {
    const WANTED: &str = "WANTED_RESOURCE";
    let Ok(wanted) = env::var(WANTED) else {
        for (name, attributes, wanted) in [
            ("", "", "service.name=runstream"),
            ("", "service.name=shop, team = a%2Cb+c", "service.name=shop;team=a,b+c"),
            ("till", "service.name=shop,team=a", "service.name=till;team=a"),
            ("", "service.name=shop,oops", "service.name=runstream"),
        ] {
            let mut again = Command::new(env::current_exe().unwrap());
            again.args(["--exact", std::thread::current().name().unwrap()]).env(WANTED, wanted);
            again.env("OTEL_SERVICE_NAME", name).env("OTEL_RESOURCE_ATTRIBUTES", attributes);
            let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
            assert!(report.contains("1 passed"), "{report}");
        }
        return;
    };
    let collector = Collector::start().await;
    let site = Site::with(|host| collector.server(host)).await;
    site.log(&site.start("Hi").await).await;
    site.stop().await;
    let resource = collector.exports().remove(0).resource.unwrap();
    for (key, wanted) in wanted.split(';').filter_map(|pair| pair.split_once('=')) {
        assert_eq!(value(&resource.attributes, key), wanted);
    }
}

#[tokio::test]
async fn a_token_is_not_shown_the_trace() {
    let site = Site::with(with_keys).await;
    let owner = site.holding(ALICE);
    let run = run_path(&under(1, owner.post(START, json!({"input": "Hi"}))).expect(202).await);
    assert_eq!(owner.log(&run).await[0]["trace"], json!({"traceparent": traceparent(1)}));
    let holder = site.holding(&crate::access::mint(&owner, &run, json!({})).await);
    assert_eq!(holder.log(&run).await[0].get("trace"), None);
}
