//! A run as the UI messages that a client holds once it has read the run's chunks.

use std::collections::HashMap;

use runstream_host::{HostError, Tenant};
use runstream_protocol::{EventKind, Message, RunId, api::SessionMessage};
use serde_json::{Value, json};

use super::chunks::{Chunks, parts_of};
use crate::{
    formats::{
        follow::Format,
        log::{Load, Stored, load_strings},
        thread::run_of,
    },
    references::Expander,
};

/// The run whose input has the message with this id, if the client loaded that from here.
pub(super) fn input_run(id: &str) -> Option<RunId> {
    run_of(id.strip_prefix("input-")?.split_once('-')?.1)
}

fn input_messages(run: &RunId, input: &[Message]) -> Vec<Value> {
    let messages = input.iter().enumerate().filter_map(|(index, message)| {
        let (id, parts) = (format!("input-{index}-{run}"), parts_of(message));
        (!parts.is_empty()).then(|| json!({"id": id, "role": message.role, "parts": parts}))
    });
    messages.collect()
}

/// The input of a run that has no log yet, from its messages as they were read by reference.
pub(super) async fn waiting_input(
    tenant: &Tenant,
    turn: &[SessionMessage],
) -> Result<Vec<Value>, HostError> {
    let input = turn.iter().filter(|it| it.waiting && it.steering_id.is_none());
    let mut input: Value = input.map(|it| json!(it.message)).collect();
    load_strings(&Expander::new(tenant), &mut input, Load::AllText).await?;
    let input: Vec<Message> = serde_json::from_value(input).unwrap_or_default();
    Ok(turn.first().map(|first| input_messages(&first.run_id, &input)).unwrap_or_default())
}

/// The run's input, and then its answer as far as it has come. Files stay references.
pub(super) async fn messages_of(tenant: &Tenant, run: &RunId) -> Result<Vec<Value>, HostError> {
    let mut log = Stored::open(tenant, run, Load::AllText).await?;
    let mut chunks = Chunks::new(log.run());
    let (mut messages, mut parts, mut frames) = (Vec::new(), Parts::default(), Vec::new());
    while let Some(event) = log.next().await? {
        if let EventKind::RunStarted { input, .. } = &event.kind {
            messages.extend(input_messages(run, input));
        }
        chunks.event(&event, &mut frames).map_err(|error| HostError::Store(error.message))?;
        for frame in frames.drain(..) {
            parts.apply(frame);
        }
    }
    // The SDK's validator takes no approval on a call that has yet to end.
    let unfinished = parts.all.iter_mut().filter(|part| part["state"] == "input-available");
    for part in unfinished.filter_map(Value::as_object_mut) {
        part.shift_remove("approval");
    }
    if !parts.all.is_empty() {
        let (parts, metadata) = (parts.all, chunks.metadata());
        messages
            .push(json!({"id": run, "role": "assistant", "parts": parts, "metadata": metadata}));
    }
    Ok(messages)
}

#[derive(Default)]
struct Parts {
    all: Vec<Value>,
    /// Where the part of each block and call is.
    places: HashMap<String, usize>,
}

impl Parts {
    fn apply(&mut self, mut chunk: Value) -> Option<()> {
        let kind = chunk["type"].as_str()?.to_owned();
        let id = ["toolCallId", "approvalId", "id"].iter().find_map(|name| chunk[name].as_str());
        let id = id.unwrap_or_default().to_owned();
        let part = match kind.as_str() {
            "start-step" => json!({"type": "step-start"}),
            "steering-message" | "data-notice" => chunk,
            "text-start" => json!({"type": "text", "text": "", "state": "streaming"}),
            "reasoning-start" => {
                json!({"type": "reasoning", "id": id, "text": "", "state": "streaming"})
            }
            "tool-input-start" => {
                let kind = format!("tool-{}", chunk["toolName"].as_str()?);
                json!({"type": kind, "toolCallId": id, "state": "input-streaming"})
            }
            "reset-step" => {
                let start = self.all.iter().rposition(|part| part["type"] == "step-start")?;
                self.all.truncate(start + 1);
                return Some(());
            }
            _ => return update(self.all.get_mut(*self.places.get(&id)?)?, &kind, &mut chunk),
        };
        self.places.extend((!id.is_empty()).then_some((id, self.all.len())));
        self.all.push(part);
        Some(())
    }
}

fn update(part: &mut Value, kind: &str, chunk: &mut Value) -> Option<()> {
    let mut copy = |into: &mut Value, names: &[&str]| {
        for name in names {
            if let Some(value) = chunk.get_mut(name) {
                into[name] = value.take();
            }
        }
    };
    let state = match kind {
        "text-delta" | "reasoning-delta" => {
            if let Value::String(text) = &mut part["text"] {
                text.push_str(chunk["delta"].as_str()?);
            }
            return Some(());
        }
        "text-end" | "reasoning-end" => "done",
        "tool-input-available" | "tool-output-available" | "tool-output-error" => {
            copy(part, &["input", "output", "errorText", "providerExecuted"]);
            kind.trim_start_matches("tool-")
        }
        "tool-approval-request" => {
            part["approval"] = json!({"id": part["toolCallId"]});
            copy(&mut part["approval"], &["isAutomatic"]);
            "approval-requested"
        }
        "tool-approval-response" => {
            copy(&mut part["approval"], &["approved", "reason"]);
            "approval-responded"
        }
        "tool-output-denied" => "output-denied",
        _ => return None,
    };
    // The SDK's validator takes an error only with no approval, or one that was granted.
    if state == "output-error" && part["approval"]["approved"] != true {
        part.as_object_mut()?.shift_remove("approval");
    }
    part["state"] = state.into();
    Some(())
}
