//! A page's UI message as one of ours, and back, with nothing lost.

use runstream_protocol::{Data, File, Message, Part, PartKind, ProviderData, Role};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{FORMAT, data_chunk, is_own, to_data, to_echo, type_of};

/// The type of the echo that holds a [`Sent`].
const SENT: &str = "message";

/// All that a page sent of a message but its role and parts. The last message of a request also
/// has what the request said about it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sent {
    /// The page's id for the message.
    pub id: String,
    /// The message's metadata.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub metadata: Value,
    /// The request's `trigger`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    /// The request's `messageId`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    /// The request had this as `message`, and no `messages`: its endpoint keeps the history.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_alone: bool,
}

impl Sent {
    pub(super) fn of(message: &Message) -> Option<Self> {
        message.parts.iter().find_map(|part| match &part.kind {
            PartKind::Data(data) if is_sent(data) => Self::deserialize(&data.value).ok(),
            _ => None,
        })
    }
}

fn is_sent(data: &Data) -> bool {
    is_own(data) && data.echo && data.name == SENT
}

/// Its text, images and PDFs become ours. Every other part is kept as data.
pub fn from_ui_message(role: Role, parts: &[Value], sent: &Sent) -> Message {
    let mut echo = json!(sent);
    echo["type"] = SENT.into();
    let parts = parts.iter().filter(|part| part.is_object()).map(|part| {
        text(part).or_else(|| file(part)).unwrap_or_else(|| data(to_data(part.clone())))
    });
    Message::new(role, parts.chain([data(to_echo(echo))]).collect())
}

fn data(data: Data) -> Part {
    PartKind::Data(Box::new(data)).into()
}

fn text(part: &Value) -> Option<Part> {
    let text = part["text"].as_str().filter(|_| type_of(part) == "text")?;
    Some(with_rest(Part::text(text), part, &["type", "text"]))
}

fn file(part: &Value) -> Option<Part> {
    let kind = part["mediaType"].as_str().filter(|_| type_of(part) == "file")?;
    let content = part["url"].as_str()?.strip_prefix(&format!("data:{kind};base64,"))?;
    let mut file = (kind.starts_with("image/") || kind == "application/pdf")
        .then(|| File::new(kind, content))?;
    file.name = part["filename"].as_str().map(str::to_owned);
    Some(with_rest(file.into(), part, &["type", "mediaType", "url", "filename"]))
}

/// Keeps the fields of `original` that have not been `read`.
fn with_rest(part: Part, original: &Value, read: &[&str]) -> Part {
    let fields = original.as_object().into_iter().flatten();
    let rest = fields.filter(|(name, _)| !read.contains(&name.as_str()));
    let rest: Map<_, _> = rest.map(|(name, value)| (name.clone(), value.clone())).collect();
    match rest.is_empty() {
        true => part,
        false => part.with_provider(ProviderData::new(FORMAT, rest.into())),
    }
}

/// A message that was given to a run, from any client.
pub fn to_ui_message(message: &Message, id: &str) -> Value {
    let mut ui = json!({"id": id, "role": message.role});
    if let Some(sent) = Sent::of(message).filter(|sent| !sent.metadata.is_null()) {
        ui["metadata"] = sent.metadata;
    }
    ui["parts"] = ui_parts(&message.parts).into();
    ui
}

/// The text, files and data among these parts.
pub fn ui_parts(parts: &[Part]) -> Vec<Value> {
    let converted = parts.iter().filter_map(|part| {
        let mut ui = match &part.kind {
            PartKind::Text { text, .. } => json!({"type": "text", "text": text}),
            PartKind::File(file) => {
                let mut ui =
                    json!({"type": "file", "mediaType": file.media_type, "url": file.data_url()});
                if let Some(name) = &file.name {
                    ui["filename"] = name.as_str().into();
                }
                ui
            }
            PartKind::Data(data) if is_own(data) && !data.echo => data.value.clone(),
            PartKind::Data(data) => data_chunk(data)?,
            _ => return None,
        };
        if let (Some(Value::Object(rest)), Some(ui)) = (part.data_from(FORMAT), ui.as_object_mut())
        {
            ui.extend(rest.clone());
        }
        Some(ui)
    });
    converted.collect()
}
