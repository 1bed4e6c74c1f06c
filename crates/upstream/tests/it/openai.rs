//! The two OpenAI formats. The mock refuses a request that a provider would.

use runstream_agent::{RunRequest, UpstreamEvent, UpstreamRequest};
use runstream_protocol::{Decision, InputReason, StopReason, ToolDefinition};
use runstream_testkit::{MockUpstream, Reply};
use runstream_upstream::{Format, OutsideAgent};
use serde_json::{Value, json};

use crate::transport::built;

const BOTH: [(Format, &str); 2] =
    [(Format::OpenAiChat, "chat/completions"), (Format::OpenAiResponses, "responses")];

#[tokio::test]
async fn a_call_is_the_client_s_and_its_result_goes_back_under_the_agent_s_id() {
    for (format, path) in BOTH {
        let first = Reply::new().reasoning("Hm.").text("Where?").call("locate", json!({"a": 1}));
        let mock =
            MockUpstream::start([first.usage(10, 5), Reply::new().text("Oslo.").usage(20, 2)]);
        let agent =
            built(OutsideAgent::new(format!("{}/{path}", mock.url()), format).model("support"));
        let fields =
            json!({"seed": 7, "model": "other", "user": "eve", "metadata": {"runstream": "x"}});
        let request = RunRequest::new("Go").fields(serde_json::from_value(fields).unwrap());
        let request = request.user("ada").session("chat-1").context(json!({"plan": "pro"}));
        let tool = ToolDefinition::new("locate", "Finds.", json!({"type": "object"}));
        let paused = agent.start(request.client_tool(tool)).finish().await.unwrap();
        let [call] = &paused.pending[..] else { panic!("{paused:?}") };
        assert_eq!((call.reason, &call.arguments), (InputReason::ClientTool, &json!({"a": 1})));

        let request = RunRequest::resume(paused.checkpoint.clone().unwrap());
        let request = request.decide(call.call_id.clone(), Decision::answer("59N"));
        let done = agent.start(request).finish().await.unwrap();
        let usage = done.summary.usage;
        assert_eq!((&*done.output, usage.total_tokens(), usage.estimated), ("Oslo.", 37, false));

        let sent = &mock.requests()[1];
        assert_eq!(
            (sent.tools(), sent.tool_results()),
            (vec!["locate".into()], vec!["59N".into()])
        );
        assert!(sent.mentions(call.call_id.as_str()) && sent.mentions("Where?"));
        let body = &sent.body;
        assert_eq!(
            json!([body["model"], body["user"], body["seed"]]),
            json!(["support", "ada", 7])
        );
        let caller: Value = body["metadata"]["runstream"].as_str().unwrap().parse().unwrap();
        assert_eq!(
            json!([caller["session_id"], caller["context"]]),
            json!(["chat-1", {"plan": "pro"}])
        );
    }
}

#[tokio::test]
async fn an_answer_that_is_cut_at_the_output_limit_says_so() {
    for (format, path) in BOTH {
        let mock = MockUpstream::start([Reply::new().text("Half").length()]);
        let agent = built(OutsideAgent::new(format!("{}/{path}", mock.url()), format));
        assert_eq!(agent.run("Go").await.unwrap().stop_reason, Some(StopReason::Length));
    }
}

#[test]
fn the_agent_s_own_calls_and_sources_are_kept() {
    let done = |item| json!({"type": "response.output_item.done", "item": item});
    let frames = [
        done(
            json!({"type": "function_call", "id": "i", "call_id": "c", "name": "f", "arguments": "{}"}),
        ),
        done(json!({"type": "function_call_output", "id": "o", "call_id": "c", "output": "1"})),
        done(json!({"type": "web_search_call", "id": "w", "status": "completed"})),
        json!({"type": "response.output_text.annotation.added", "annotation": {"type": "url_citation"}}),
        json!({"type": "response.completed", "response": {"status": "completed"}}),
    ];
    let frames = frames.map(|frame| format!("data: {frame}\n\n"));
    let events = Format::OpenAiResponses.play(&UpstreamRequest::new(&[]), frames);
    let seen = events.into_iter().filter_map(|event| match event.unwrap() {
        UpstreamEvent::Call { id, .. } => Some(format!("call {id}")),
        UpstreamEvent::Result { id, .. } => Some(format!("result {id}")),
        UpstreamEvent::Ask { id, .. } => Some(format!("ask {id}")),
        UpstreamEvent::Data(data) => Some(data.name),
        _ => None,
    });
    assert_eq!(seen.collect::<Vec<_>>(), ["call c", "result c", "web_search_call", "annotation"]);
}
