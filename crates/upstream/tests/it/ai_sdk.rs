//! Requests for a history that no AI SDK client made. The rest of this format is judged by the
//! real SDK, in the server's tests.

use runstream_agent::UpstreamRequest;
use runstream_protocol::{Data, Message, Part, Role, ToolCall, ToolResult};
use runstream_upstream::Format;
use serde_json::json;

#[test]
fn steps_from_elsewhere_are_one_ui_message() {
    let call = |id: &str| Part::from(ToolCall::new(id, "look", json!({"n": 1})));
    let result =
        |id: &str, output: &str, failed| ToolResult::new(id, "look", output, failed).into();
    let history = [
        Message::user("Go").with(Data::new("selection", json!([1]))),
        Message::new(Role::Assistant, vec![Part::reasoning("Hm."), call("a"), call("b")]),
        Message::new(
            Role::Tool,
            vec![result("a", r#"{"ok":true}"#, false), result("b", "No.", true)],
        ),
        Message::assistant("Done."),
        Message::user("More"),
    ];
    let mut request = UpstreamRequest::new(&history);
    request.session_id = Some("chat");
    let body = Format::AiSdk.request(&request).unwrap();
    let look = |id: &str, state: &str| {
        let input = json!({"n": 1});
        json!({"type": "tool-look", "toolCallId": id, "state": state, "input": input})
    };
    let (mut found, mut failed) = (look("a", "output-available"), look("b", "output-error"));
    (found["output"], failed["errorText"]) = (json!({"ok": true}), json!("No."));
    let expected = json!([
        {"id": "chat-0", "role": "user", "parts": [
            {"type": "text", "text": "Go"},
            {"type": "data-selection", "data": [1]},
        ]},
        {"id": "chat-1", "role": "assistant", "parts": [
            {"type": "step-start"},
            {"type": "reasoning", "id": "0", "text": "Hm.", "state": "done"},
            found,
            failed,
            {"type": "step-start"},
            {"type": "text", "text": "Done.", "state": "done"},
        ]},
        {"id": "chat-2", "role": "user", "parts": [{"type": "text", "text": "More"}]},
    ]);
    assert_eq!(body["messages"], expected);
    assert_eq!((&body["id"], &body["trigger"]), (&json!("chat"), &json!("submit-message")));
}
