//! A server's results, as a model can take them.

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents, ServerResult};
use runstream_agent::{ToolError, ToolOutput};
use runstream_protocol::File;
use serde_json::{Value, json};

use crate::content;

const MAX_FILES: usize = 20;

pub(super) fn of(result: ServerResult) -> Result<ToolOutput, ToolError> {
    match result {
        ServerResult::CallToolResult(result) => output(result),
        ServerResult::EmptyResult(_) => output(CallToolResult::default()),
        ServerResult::ReadResourceResult(read) => output(CallToolResult::success(
            read.contents.into_iter().map(ContentBlock::resource).collect(),
        )),
        ServerResult::ListResourcesResult(listed) => {
            Ok(resources(json!(listed.resources), listed.next_cursor))
        }
        ServerResult::ListResourceTemplatesResult(listed) => {
            Ok(resources(json!(listed.resource_templates), listed.next_cursor))
        }
        ServerResult::CreateTaskResult(_) => {
            Err("The tool needs MCP tasks, which are not supported.".into())
        }
        _ => {
            Err("The MCP server's answer is not a tool result. The call may have taken effect."
                .into())
        }
    }
}

/// One line for each resource or template, without what is only for display.
fn resources(listed: Value, cursor: Option<String>) -> ToolOutput {
    const SHOWN: [&str; 6] = ["uri", "uriTemplate", "name", "description", "mimeType", "size"];
    let line = |resource: &Value| {
        let fields = SHOWN.iter().filter_map(|name| Some((*name, resource.get(name)?.clone())));
        fields.collect::<Value>().to_string()
    };
    let mut lines: Vec<_> = listed.as_array().into_iter().flatten().map(line).collect();
    lines.extend(
        cursor.map(|cursor| format!("[There are more. Give the cursor {}.]", json!(cursor))),
    );
    if lines.is_empty() { "[There are none.]".into() } else { lines.join("\n").into() }
}

fn output(result: CallToolResult) -> Result<ToolOutput, ToolError> {
    let (mut lines, mut files) = (Vec::new(), Vec::new());
    let mut attach = |what: &str, base64: &str| match file(base64) {
        Ok(_) if files.len() == MAX_FILES => format!("[{what} is left out: too many files.]"),
        Ok(file) => {
            files.push(file);
            format!("[{what} is attached.]")
        }
        Err(reason) => format!("[{what} is left out: {reason}.]"),
    };
    for block in result.content {
        lines.push(match block {
            ContentBlock::Text(block) => block.text,
            ContentBlock::Image(image) => attach("An image", &image.data),
            ContentBlock::ResourceLink(link) => format!("[Link to {}: {}]", link.name, link.uri),
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    format!("[{uri}]\n{text}")
                }
                ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                    let is_text = mime_type.is_some_and(|kind| kind.starts_with("text/"));
                    match is_text.then(|| BASE64_STANDARD.decode(&blob)) {
                        Some(Ok(text)) => format!("[{uri}]\n{}", String::from_utf8_lossy(&text)),
                        _ => attach(&uri, &blob),
                    }
                }
                _ => "[A resource of an unknown kind is left out.]".to_owned(),
            },
            _ => "[Audio, or other content that a model cannot take, is left out.]".to_owned(),
        });
    }
    // Servers are asked to repeat structured content as text, and most do.
    if let Some(structured) = result.structured_content
        && !lines.iter().any(|line| repeats(line, &structured))
    {
        lines.push(structured.to_string());
    }
    let text = lines.join("\n");
    match (result.is_error == Some(true), text.trim().is_empty()) {
        (true, true) => Err("The tool failed and gave no reason.".into()),
        (true, false) => Err(text.into()),
        (false, true) => Ok("[The tool returned nothing.]".into()),
        (false, false) => Ok(files.into_iter().fold(text.into(), ToolOutput::with_file)),
    }
}

/// Whether `text` is `structured` as JSON, or the one value that `structured` wraps.
fn repeats(text: &str, structured: &Value) -> bool {
    let parsed = serde_json::from_str::<Value>(text).ok();
    let wrapped =
        structured.as_object().filter(|it| it.len() == 1).and_then(|it| it.values().next());
    [Some(structured), wrapped]
        .into_iter()
        .flatten()
        .any(|value| value.as_str() == Some(text) || parsed.as_ref() == Some(value))
}

fn file(base64: &str) -> Result<File, String> {
    let bytes = BASE64_STANDARD.decode(base64).map_err(|_| "it is not valid base64")?;
    let media_type =
        content::media_type(&bytes).ok_or("it is not a PNG, JPEG, GIF, WebP or PDF")?;
    content::media(media_type, &bytes).map_err(|error| error.to_string())
}
