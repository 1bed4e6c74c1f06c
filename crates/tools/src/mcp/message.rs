//! Reads what a server sends.
//!
//! The MCP client skips a message that it cannot parse, which leaves a request waiting for a reply
//! that has come. Here every reply gives either a result or a fault.

use rmcp::model::{RequestId, ServerJsonRpcMessage, ServerResult};
use serde_json::{Map, Value};

use super::{fault::Fault, outline::Outline};

const METHOD_NOT_FOUND: i64 = -32601;

pub(super) enum Incoming {
    /// A request or a notification, if it can be read.
    Call(Option<Box<ServerJsonRpcMessage>>),
    Reply(Reply),
}

/// Anything that is not a request or a notification, and so perhaps only a line of a log.
pub(super) struct Reply {
    /// Our ids are numbers, which some servers send back as strings.
    pub(super) id: Option<i64>,
    pub(super) outcome: Result<Value, Fault>,
    pub(super) likeness: Likeness,
}

/// How much a text looks like a reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Likeness {
    None,
    /// It has a `result` or an `error`, as a line of a log may too.
    Some,
    /// It is what servers say to a method that they do not know, even in a notification.
    UnknownMethod,
    Certain,
}

/// The one message in `bytes`, or those of a batch.
pub(super) fn read(bytes: &[u8]) -> Vec<Incoming> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{FEFF}').trim();
    match serde_json::from_str(text).or_else(|_| serde_json::from_str(&whole_characters(text))) {
        Ok(Value::Array(batch)) => batch.into_iter().map(sort).collect(),
        Ok(message) => vec![sort(message)],
        Err(error) => {
            let mut outline = Outline::default();
            outline.feed(text.as_bytes());
            vec![unreadable(&outline, Fault::Unreadable(format!("it is not JSON ({error})")))]
        }
    }
}

/// What can be told of a message from its outline alone.
pub(super) fn unreadable(outline: &Outline, fault: Fault) -> Incoming {
    if outline.has_method {
        return Incoming::Call(None);
    }
    let likeness = if outline.is_json_rpc { Likeness::Certain } else { Likeness::None };
    Incoming::Reply(Reply { id: outline.id, outcome: Err(fault), likeness })
}

/// The message that ends the request `id` in the MCP client.
pub(super) fn answer(id: RequestId, outcome: Result<Value, Fault>) -> ServerJsonRpcMessage {
    let misfit = |error| Fault::Unreadable(format!("it is not a result ({error})"));
    match outcome.and_then(|result| serde_json::from_value::<ServerResult>(result).map_err(misfit))
    {
        Ok(result) => ServerJsonRpcMessage::response(result, id),
        Err(fault) => ServerJsonRpcMessage::error(fault.into(), Some(id)),
    }
}

fn sort(message: Value) -> Incoming {
    let mut fields = match message {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    let has_outcome = fields.contains_key("result") || fields.contains_key("error");
    if !has_outcome && fields.contains_key("method") {
        return Incoming::Call(serde_json::from_value(fields.into()).ok());
    }
    let mut take = |name| fields.remove(name).filter(|value| !value.is_null());
    let (version, id, result, error) = (take("jsonrpc"), take("id"), take("result"), take("error"));
    let is_unknown_method = match (&error, &result) {
        (Some(error), _) => error["code"] == METHOD_NOT_FOUND,
        (None, result) => result.as_ref().is_none_or(|it| *it == Value::Object(Map::new())),
    };
    let likeness = match version {
        Some(_) if has_outcome && is_unknown_method => Likeness::UnknownMethod,
        Some(_) => Likeness::Certain,
        None if has_outcome => Likeness::Some,
        None => Likeness::None,
    };
    let outcome = match (error, result) {
        (Some(error), _) => Err(server_error(error)),
        (None, Some(result)) => Ok(result),
        (None, None) => Err(Fault::Unreadable("it has neither a result nor an error".into())),
    };
    let id = id.and_then(|id| id.as_i64().or_else(|| id.as_str()?.parse().ok()));
    Incoming::Reply(Reply { id, outcome, likeness })
}

/// An error with no message is quoted whole.
fn server_error(error: Value) -> Fault {
    let message = error["message"].as_str().or(error.as_str()).filter(|it| !it.trim().is_empty());
    let message = message.map_or_else(|| error.to_string(), str::to_owned);
    Fault::Error { status: None, message, data: error["data"].clone() }
}

/// Puts U+FFFD for each escaped half of a surrogate pair, which JavaScript's `slice` leaves.
fn whole_characters(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut whole, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(at) = rest.find('\\') {
        let escape = &rest[at..];
        whole.push_str(&rest[..at]);
        let (kept, length) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => (&escape[..12], 12),
            (Some(0xD800..0xE000), _) => ("\u{FFFD}", 6),
            _ if escape.starts_with("\\\\") => ("\\\\", 2),
            _ => ("\\", 1),
        };
        whole.push_str(kept);
        rest = &escape[length..];
    }
    whole + rest
}
