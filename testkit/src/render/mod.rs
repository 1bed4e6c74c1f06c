//! Turns a scripted reply into what is done on the socket.

mod bedrock;
mod documents;
mod events;

use serde_json::{Value, json};

pub use self::bedrock::bedrock_frame;
use crate::{
    Dialect, Reply,
    reply::{Action, Form, Step},
};

/// A run of text or reasoning deltas, or one call.
#[derive(Clone)]
enum Block {
    Text(String),
    Reasoning(String),
    Call { tool: String, arguments: String },
}

/// The content type and the body.
pub(crate) fn render(
    reply: &Reply,
    dialect: Dialect,
    wants_stream: bool,
) -> (&'static str, Vec<Action>) {
    let streams = reply.form == Form::Raw || reply.form == Form::AsAsked && wants_stream;
    let mut actions = Vec::new();
    let mut blocks: Vec<Block> = Vec::new();
    let mut failure = None;
    let send = |actions: &mut Vec<Action>, events: Vec<Value>| {
        if streams && reply.form != Form::Raw {
            actions.extend(events.iter().map(|event| Action::Send(frame(dialect, event))));
        }
    };

    send(&mut actions, events::start(dialect, reply));
    for step in &reply.steps {
        let piece = match step.clone() {
            Step::Text(text) => Block::Text(text),
            Step::Reasoning(text) => Block::Reasoning(text),
            Step::Call { tool, arguments } => Block::Call { tool, arguments },
            Step::Error { status, message } => {
                failure = Some(error(dialect, status, &message));
                break;
            }
            Step::Do(action) => {
                actions.push(action);
                continue;
            }
        };
        match (blocks.last_mut(), &piece) {
            (Some(Block::Text(text)), Block::Text(more))
            | (Some(Block::Reasoning(text)), Block::Reasoning(more)) => text.push_str(more),
            _ => {
                send(&mut actions, events::close(dialect, &blocks));
                blocks.push(piece.clone());
                send(&mut actions, events::open(dialect, &blocks));
            }
        }
        send(&mut actions, events::delta(dialect, &blocks, &piece));
    }
    if let Form::Error(message) = &reply.form {
        failure = Some(error(dialect, reply.status, message));
    }

    if !streams {
        let document = failure.unwrap_or_else(|| documents::whole(dialect, reply, &blocks));
        actions.push(Action::Send(document.to_string().into()));
        return ("application/json", actions);
    }
    if let Some(failure) = failure {
        send(&mut actions, vec![failure]);
    } else {
        send(&mut actions, events::close(dialect, &blocks));
        send(&mut actions, events::end(dialect, reply, &blocks));
    }
    match dialect {
        Dialect::Bedrock => ("application/vnd.amazon.eventstream", actions),
        _ => ("text/event-stream", actions),
    }
}

fn frame(dialect: Dialect, event: &Value) -> Vec<u8> {
    match (dialect, event.as_str(), event["type"].as_str()) {
        (Dialect::Bedrock, ..) => return bedrock_frame(event),
        (_, Some(marker), _) => format!("data: {marker}\n\n"),
        (Dialect::Gemini, ..) => format!("data: {event}\r\n\r\n"),
        (Dialect::Chat, ..) | (.., None) => format!("data: {event}\n\n"),
        (.., Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
    }
    .into()
}

fn error(dialect: Dialect, status: u16, message: &str) -> Value {
    let (openai, anthropic, google) = match status {
        401 => ("invalid_api_key", "authentication_error", "UNAUTHENTICATED"),
        402 => ("insufficient_quota", "billing_error", "RESOURCE_EXHAUSTED"),
        403 => ("permission_denied", "permission_error", "PERMISSION_DENIED"),
        404 => ("model_not_found", "not_found_error", "NOT_FOUND"),
        429 => ("rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED"),
        503 | 529 => ("server_error", "overloaded_error", "UNAVAILABLE"),
        500.. => ("server_error", "api_error", "INTERNAL"),
        _ => ("invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT"),
    };
    match dialect {
        Dialect::Chat => json!({"error": {"message": message, "code": openai}}),
        Dialect::Responses => {
            json!({"type": "error", "error": {"message": message, "code": openai}})
        }
        Dialect::Anthropic => {
            json!({"type": "error", "error": {"message": message, "type": anthropic}})
        }
        Dialect::Gemini => json!({"error": {"code": status, "message": message, "status": google}}),
        Dialect::Bedrock => json!({"__type": bedrock::exception(status), "message": message}),
    }
}
