//! Text, files and tools, as the formats' requests give them.

use base64::{Engine, engine::general_purpose::STANDARD};
use runstream_protocol::{File, Part, ToolDefinition};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::ApiError;

/// A message's content.
#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be a string, or an array of parts with a `type`")]
pub(super) enum Content<P> {
    Text(String),
    Parts(Vec<P>),
}

impl<P> Content<P> {
    pub(super) fn into_parts(
        self,
        convert: impl Fn(P) -> Result<Part, ApiError>,
    ) -> Result<Vec<Part>, ApiError> {
        match self {
            Self::Text(text) => Ok(vec![Part::text(text)]),
            Self::Parts(parts) => parts.into_iter().map(convert).collect(),
        }
    }
}

pub(super) fn unsupported_part(kind: &str) -> ApiError {
    ApiError::invalid(format!(
        "A part of type `{kind:.50}` cannot be read. Send text, or an image or a document with \
         its content in the request."
    ))
}

/// A file from a `data:` URL. The server fetches nothing that a caller names.
pub(super) fn file_at(url: &str, name: Option<String>) -> Result<Part, ApiError> {
    let Some((kind, data)) = url.strip_prefix("data:").and_then(|it| it.split_once(";base64,"))
    else {
        let message = "The server does not fetch files. Send each as a base64 `data:` URL.";
        return Err(ApiError::invalid(message));
    };
    file(kind, data, name)
}

pub(super) fn file(media_type: &str, base64: &str, name: Option<String>) -> Result<Part, ApiError> {
    let media_type = media_type.split(';').next().unwrap_or_default().to_ascii_lowercase();
    let bytes = STANDARD
        .decode(base64)
        .map_err(|error| ApiError::invalid(format!("A file is not valid base64: {error}")))?;
    if media_type.starts_with("image/") || media_type == "application/pdf" {
        let mut file = File::new(media_type, base64);
        file.name = name;
        return Ok(file.into());
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => {
            let name = name.as_deref().unwrap_or("A file");
            Ok(Part::text(format!("{name}:\n{}\n", text.replace("\r\n", "\n"))))
        }
        _ => Err(ApiError::invalid(format!(
            "A file of type `{media_type:.50}` cannot be read. Send an image, a PDF or UTF-8 text."
        ))),
    }
}

/// A tool that the caller runs.
#[derive(Deserialize)]
pub(super) struct ClientTool {
    #[serde(default)]
    pub(super) name: String,
    description: Option<String>,
    #[serde(alias = "inputSchema")]
    parameters: Option<Value>,
}

impl From<ClientTool> for ToolDefinition {
    fn from(tool: ClientTool) -> Self {
        let parameters = tool.parameters.unwrap_or(json!({"type": "object", "properties": {}}));
        Self::new(tool.name, tool.description.unwrap_or_default(), parameters)
    }
}

/// The UI clients' schemas take a missing field, and refuse a null one.
pub(super) fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
