//! A log from a later version, whose names this one does not all know.

use runstream_protocol::api::{RunInfo, SessionMessage};

use crate::support::*;

const NAMED: [&str; 8] =
    ["finish", "stop_reason", "kind", "level", "source", "reason", "code", "ask"];

/// Puts a new name in every place where a later version may.
fn renew(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(renew),
        Value::Object(fields) => {
            for (name, value) in fields.iter_mut().filter(|(name, _)| *name != "arguments") {
                match value {
                    Value::String(text) if NAMED.contains(&&**name) => *text = "novel".into(),
                    Value::Object(options) if name == "options" => {
                        options.insert("ask".into(), "novel".into());
                    }
                    Value::Array(parts) if name == "parts" => {
                        parts.push(json!({"type": "audio", "pcm": [1, 2]}));
                    }
                    _ => renew(value),
                }
            }
        }
        _ => {}
    }
}

fn fold(events: impl IntoIterator<Item = Value>) -> RunState {
    let mut state = RunState::new("".into(), Vec::new());
    for event in events {
        let event = serde_json::from_value::<Event>(event.clone())
            .unwrap_or_else(|error| panic!("{error}: {event}"));
        assert!(!matches!(event.kind, EventKind::Unknown(_)), "{event}");
        state.apply(&event);
    }
    state
}

#[test]
fn new_names_in_a_log_change_neither_its_ending_nor_its_text() {
    let mut statuses = std::collections::HashSet::new();
    for file in std::fs::read_dir("../../testkit/transcripts").unwrap() {
        let lines = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let events: Vec<_> = lines.map(|mut line| line["event"].take()).collect();
        let mut newer = events.clone();
        newer.iter_mut().for_each(renew);
        let (ours, theirs) = (fold(events), fold(newer));
        assert_eq!(
            (ours.status(), ours.output(), ours.summary()),
            (theirs.status(), theirs.output(), theirs.summary())
        );
        statuses.insert(ours.status());
    }
    assert!(statuses.is_superset(&[Status::Completed, Status::Failed, Status::Cancelled].into()));
}

#[test]
fn a_new_kind_of_decision_is_an_unknown_event() {
    let written = json!({"type": "input_received", "call_id": "c", "action": "defer"});
    let kind: EventKind = serde_json::from_value(written.clone()).unwrap();
    assert!(matches!(kind, EventKind::Unknown(_)));
    assert_eq!(json!(kind), written);
}

#[test]
fn new_names_are_read_in_answers_and_refused_in_requests() {
    let run = json!({
        "id": "r", "agent": "a", "status": "paused", "last_seq": 9, "stop_reason": "novel",
        "summary": Summary::default(), "created_at": "2030-01-01T00:00:00Z",
        "pending": [{"call_id": "c", "tool": "t", "arguments": {}, "reason": "novel"}],
    });
    let run: RunInfo = serde_json::from_value(run).unwrap();
    assert_eq!((run.stop_reason, run.pending[0].reason), (Some(StopReason::Other), InputReason::Other));

    let parts = json!([{"type": "audio"}, {"type": "text", "text": "Hi"}]);
    let said = json!({"run_id": "r", "role": "user", "parts": parts});
    let read: SessionMessage = serde_json::from_value(said.clone()).unwrap();
    assert_eq!((&read.message.parts[0].kind, &*read.message.text()), (&PartKind::Opaque, "Hi"));

    assert!(serde_json::from_value::<Message>(said).is_err());
    assert!(serde_json::from_value::<Decision>(json!({"action": "defer"})).is_err());
    assert!(serde_json::from_value::<RunOptions>(json!({"ask": "novel"})).is_err());
}
