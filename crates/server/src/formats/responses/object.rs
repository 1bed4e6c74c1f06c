//! The response object, and what is stored with a run so that every reading gives the same one.

use axum::http::StatusCode;
use runstream_protocol::{ErrorInfo, RunOptions, Timestamp, Usage, api::RunInfo};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::ids::response_id;
use crate::formats::openai::{common::required_call_note, errors::status_of};

/// Where the notes are in a run's `metadata`.
const NOTES: &str = "openai_response";

/// What a request asked of its response, beyond the run. A run that another route began has the
/// defaults.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Notes {
    /// Text goes out as it comes. Otherwise it goes out by whole steps, which nothing takes back.
    pub(super) streamed: bool,
    pub(super) background: bool,
    /// The run is deleted once its response has been given.
    pub(super) transient: bool,
    /// The caller takes one call at a time.
    pub(super) one_call: bool,
    /// The answer must fit a schema, so no text is sent until it is known to.
    pub(super) only_output: bool,
    /// Fields of the request that the response repeats.
    pub(super) echo: Map<String, Value>,
}

impl Notes {
    pub(super) fn of(options: &RunOptions) -> Self {
        let stored = options.metadata.get(NOTES).and_then(|notes| Self::deserialize(notes).ok());
        let notes = stored.unwrap_or_default();
        Self { only_output: notes.only_output || options.output_schema.is_some(), ..notes }
    }

    pub(super) fn store_in(&self, options: &mut RunOptions) {
        options.metadata.insert(NOTES.into(), json!(self));
        options.no_retry_after_text = self.streamed && !self.only_output;
    }
}

/// How a response ends.
pub(super) enum Outcome {
    Completed(Timestamp),
    /// It was cut short, for this reason.
    Incomplete(&'static str),
    Cancelled,
    Failed(ErrorInfo),
}

impl Outcome {
    /// The format has no event for a cancel, and clients need one that ends the stream.
    pub(super) fn event(&self) -> &'static str {
        match self {
            Self::Completed(_) => "response.completed",
            Self::Incomplete(_) | Self::Cancelled => "response.incomplete",
            Self::Failed(_) => "response.failed",
        }
    }

    pub(super) fn write_to(&self, response: &mut Value, usage: &Usage) {
        let (status, field, value) = match self {
            Self::Completed(time) => ("completed", "completed_at", seconds(*time).into()),
            Self::Incomplete(why) => ("incomplete", "incomplete_details", json!({"reason": why})),
            Self::Cancelled => ("cancelled", "error", Value::Null),
            Self::Failed(error) => ("failed", "error", failure(error)),
        };
        (response["status"], response[field]) = (status.into(), value);
        response["usage"] = json!({
            "input_tokens": usage.input_tokens,
            "input_tokens_details": {
                "cached_tokens": usage.cache_read_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
            },
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
            "total_tokens": usage.total_tokens(),
        });
    }
}

/// The format allows only its own codes, so the run's code goes in `type`.
fn failure(error: &ErrorInfo) -> Value {
    let code = match status_of(error) {
        StatusCode::BAD_REQUEST => "invalid_prompt",
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_exceeded",
        _ => "server_error",
    };
    json!({"code": code, "message": error.message, "type": error.code})
}

fn seconds(time: Timestamp) -> i64 {
    time.unix_millis() / 1000
}

/// The response before its run has begun.
pub(super) fn initial(run: &RunInfo, options: &RunOptions, notes: &Notes) -> Value {
    let tools = options.client_tools.iter().map(|tool| {
        json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
            "strict": true,
        })
    });
    let echo = |name: &str, default: Value| notes.echo.get(name).cloned().unwrap_or(default);
    let parent = run.parent.as_ref().map(response_id);
    json!({
        "id": response_id(&run.id),
        "object": "response",
        "created_at": seconds(run.created_at),
        "completed_at": null,
        "status": if notes.background { "queued" } else { "in_progress" },
        "error": null,
        "incomplete_details": null,
        "model": run.agent,
        "output": [],
        "usage": null,
        "background": notes.background,
        "store": !notes.transient,
        "previous_response_id": echo("previous_response_id", parent.into()),
        "instructions": given_instructions(options),
        "max_output_tokens": options.max_output_tokens,
        "temperature": options.temperature,
        "top_p": 1,
        "parallel_tool_calls": !notes.one_call,
        "tools": tools.collect::<Vec<_>>(),
        "tool_choice": echo("tool_choice", "auto".into()),
        "text": echo("text", json!({"format": {"type": "text"}})),
        "reasoning": {"effort": options.reasoning_effort, "summary": "auto"},
        "metadata": echo("metadata", json!({})),
        "user": run.user,
    })
}

/// Has the instructions end with the note for a required call. As a message, it would stay in the
/// conversation of later responses.
pub(super) fn add_call_note(options: &mut RunOptions) {
    if let Some(note) = required_call_note(options) {
        let given = options.instructions.take().map(|given| given + "\n\n");
        options.instructions = Some(given.unwrap_or_default() + &note);
    }
}

/// Undoes [`add_call_note`].
fn given_instructions(options: &RunOptions) -> Option<&str> {
    let all = options.instructions.as_deref()?;
    let before = required_call_note(options).and_then(|note| all.strip_suffix(&note));
    before.map_or(Some(all), |before| before.strip_suffix("\n\n"))
}
