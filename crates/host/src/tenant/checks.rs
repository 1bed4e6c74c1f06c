//! What a request must be, before any of it is stored.

use runstream_protocol::{Message, Role, RunOptions, SessionId, legal_history};
use runstream_store::{IdempotencyKey, Terms};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::HostError;

const MAX_KEY_BYTES: usize = 255;
const MAX_SESSION_ID: usize = 128;
const MAX_USER_BYTES: usize = 128;
const MAX_METADATA_BYTES: usize = 16 << 10;
const MAX_TITLE_CHARS: usize = 200;
/// serde_json reads 127 levels. An event, and the wrappers of sub-agents, may put 16 around a value.
const MAX_DEPTH: usize = 111;

pub(super) fn invalid(why: impl Into<String>) -> HostError {
    HostError::Invalid(why.into())
}

/// JSON is read only to a certain depth, and these values lie a few levels down in a log. What could
/// not be read back from there is refused now.
pub(super) fn encode(value: &impl serde::Serialize) -> Result<String, HostError> {
    let json = serde_json::to_string(value).map_err(|error| invalid(error.to_string()))?;
    match depth(json.as_bytes()) <= MAX_DEPTH {
        true => Ok(json),
        false => Err(invalid("The request's JSON is nested too deeply. Keep to 100 levels.")),
    }
}

/// Of valid JSON. To parse it would take as much memory again.
fn depth(json: &[u8]) -> usize {
    let (mut at, mut level, mut deepest) = (0, 0, 0);
    while let Some(byte) = json.get(at) {
        at += 1;
        match byte {
            b'[' | b'{' => level += 1,
            b']' | b'}' => level -= 1,
            b'"' => {
                while let Some(offset) = memchr::memchr2(b'"', b'\\', &json[at..]) {
                    at += offset + 1;
                    if json[at - 1] == b'"' {
                        break;
                    }
                    at += 1;
                }
            }
            _ => {}
        }
        deepest = deepest.max(level);
    }
    deepest
}

pub(super) fn idempotency_key(
    key: Option<String>,
    request: &impl serde::Serialize,
) -> Result<Option<IdempotencyKey>, HostError> {
    let Some(key) = key else { return Ok(None) };
    if key.is_empty() || key.len() > MAX_KEY_BYTES {
        return Err(invalid(format!("An idempotency key has 1 to {MAX_KEY_BYTES} bytes.")));
    }
    Ok(Some(IdempotencyKey { key, fingerprint: Sha256::digest(encode(request)?).into() }))
}

pub(super) fn check_session_id(id: &SessionId) -> Result<(), HostError> {
    let (id, legal) = (id.as_str(), |c: char| c.is_ascii_alphanumeric() || "_-.:@".contains(c));
    if id.len() > MAX_SESSION_ID || !id.chars().all(legal) || matches!(id, "" | "." | "..") {
        let rule = format!("1 to {MAX_SESSION_ID} letters, digits and `_-.:@`");
        return Err(invalid(format!("A session id has {rule}, and is not `.` or `..`.")));
    }
    Ok(())
}

pub(super) fn check_user(user: &str) -> Result<(), HostError> {
    // A user is a part of some URLs, where `.` and `..` have another meaning.
    if matches!(user, "" | "." | "..")
        || user.len() > MAX_USER_BYTES
        || user.contains(char::is_control)
    {
        let rule = format!("1 to {MAX_USER_BYTES} bytes with no control characters");
        return Err(invalid(format!("A `user` has {rule}, and is not `.` or `..`.")));
    }
    Ok(())
}

pub(super) fn check_metadata(metadata: &Map<String, Value>) -> Result<(), HostError> {
    match encode(metadata)?.len() > MAX_METADATA_BYTES {
        true => Err(invalid("`metadata` can be at most 16 KiB of JSON.")),
        false => Ok(()),
    }
}

pub(super) fn check_title(title: &str) -> Result<(), HostError> {
    match title.trim().is_empty() || title.chars().count() > MAX_TITLE_CHARS {
        true => Err(invalid(format!(
            "A title has 1 to {MAX_TITLE_CHARS} characters, and is not blank."
        ))),
        false => Ok(()),
    }
}

/// The order of an object's keys makes no difference to them.
pub(super) fn terms(context: Option<&Value>, options: &RunOptions) -> Result<Terms, HostError> {
    let hash = |mut value: Value| {
        value.sort_all_objects();
        hex::encode(&Sha256::digest(value.to_string())[..16])
    };
    let set = (*options != RunOptions::default()).then(|| serde_json::to_value(options));
    let set = set.transpose().map_err(|error| invalid(error.to_string()))?;
    Ok(Terms {
        context: hash(context.cloned().unwrap_or_default()),
        options: set.map(hash).unwrap_or_default(),
    })
}

/// One message, so that one event answers one command.
pub(super) fn steering(input: Vec<Message>) -> Result<Message, HostError> {
    let from_user = input.iter().all(|message| message.role == Role::User);
    let parts: Vec<_> = legal_history(input).into_iter().flat_map(|one| one.parts).collect();
    if !from_user || parts.is_empty() {
        return Err(invalid("A steering message must be a user message that is not blank."));
    }
    Ok(Message::new(Role::User, parts))
}
