//! What no client can show of AG-UI. The rest is tested with the official client, in the server.

use runstream_agent::{UpstreamEvent, UpstreamRequest};
use runstream_protocol::{ErrorInfo, Message};
use runstream_upstream::{Format, ag_ui::Transcript};
use serde_json::{Value, json};

fn play(history: &[Message], frames: Value) -> Vec<Result<UpstreamEvent, ErrorInfo>> {
    let frames = frames.as_array().unwrap().iter().map(|frame| format!("data: {frame}\n\n"));
    Format::AgUi.play(&UpstreamRequest::new(history), frames)
}

#[test]
fn a_frame_that_breaks_the_format_is_named() {
    let start = json!({"type": "RUN_STARTED"});
    let text = json!({"type": "TEXT_MESSAGE_START", "messageId": "a"});
    let call = json!({"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "f"});
    let steps = (0..2000).map(|step| json!({"type": "STEP_STARTED", "stepName": step.to_string()}));
    for (frames, why) in [
        (json!([{"type": "start"}]), "the first frame is not `RUN_STARTED`"),
        (json!([start, start]), "already started"),
        (json!([start, 7]), "`type` is not a string"),
        (json!([start, text, text]), "already open"),
        (json!([start, text, {"type": "TEXT_MESSAGE_CONTENT", "messageId": "a"}]), "`delta`"),
        (json!([start, {"type": "TOOL_CALL_END", "toolCallId": "c"}]), "no `TOOL_CALL_START`"),
        (json!([start, {"type": "TEXT_MESSAGE_CHUNK", "delta": "x"}]), "has no `messageId`"),
        (json!([start, {"type": "MESSAGES_SNAPSHOT", "messages": [3]}]), "`id` is not a string"),
        (json!([start, call, {"type": "RUN_FINISHED"}]), "`c` has not ended"),
        (
            json!([start, {"type": "RUN_FINISHED", "outcome": {"type": "interrupt"}}]),
            "no interrupt",
        ),
        ([start.clone()].into_iter().chain(steps).collect(), "over 1024"),
    ] {
        let error = play(&[], frames).pop().unwrap().unwrap_err();
        assert!(
            error.code == "invalid_response" && error.message.contains(why),
            "{why}: {error:?}"
        );
    }
}

#[test]
fn the_thinking_of_older_versions_is_reasoning() {
    let frames = json!([
        {"type": "RUN_STARTED"},
        {"type": "THINKING_START"},
        {"type": "THINKING_TEXT_MESSAGE_START"},
        {"type": "THINKING_TEXT_MESSAGE_CONTENT", "delta": "Hm"},
    ]);
    let thought = UpstreamEvent::Reasoning { block: 1, text: "Hm".into() };
    assert!(play(&[], frames).contains(&Ok(thought)));
}

#[test]
fn snapshots_add_only_what_is_new_to_the_history() {
    let history = [Message::user("An old message"), Message::assistant("An old answer")];
    let sent = Format::AgUi.request(&UpstreamRequest::new(&history)).unwrap();
    let mut messages = sent["messages"].as_array().unwrap().clone();
    messages.push(json!({"id": "new", "role": "assistant", "content": "A new answer"}));
    let state =
        json!({"cart": 1, "messages": [{"content": "An old answer", "additional_kwargs": {}}]});
    let frames = json!([
        {"type": "RUN_STARTED"},
        {"type": "STATE_SNAPSHOT", "snapshot": state},
        {"type": "MESSAGES_SNAPSHOT", "messages": messages},
    ]);
    let kept = play(&history, frames).into_iter().filter_map(|event| match event {
        Ok(UpstreamEvent::Data(data)) if !data.transient => Some(data.value.to_string()),
        _ => None,
    });
    let kept: String = kept.collect();
    assert!(
        kept.contains("A new answer") && kept.contains("cart") && !kept.contains("old"),
        "{kept}"
    );
}

#[test]
fn a_patch_cannot_blow_up_the_state() {
    let before = json!({"a": ["x".repeat(1000)], "b": {}});
    let doubling = json!({"op": "copy", "from": "/a", "path": "/a/-"});
    let burying = [
        json!({"op": "add", "path": "/c", "value": {}}),
        json!({"op": "move", "from": "/b", "path": "/c/b"}),
        json!({"op": "move", "from": "/c", "path": "/b"}),
    ];
    for delta in [vec![doubling; 60], vec![burying; 100].concat()] {
        let mut transcript = Transcript::default();
        transcript.apply(&json!({"type": "STATE_SNAPSHOT", "snapshot": before}));
        transcript.apply(&json!({"type": "STATE_DELTA", "delta": delta}));
        assert_eq!(transcript.state(), Some(&before));
    }
}
