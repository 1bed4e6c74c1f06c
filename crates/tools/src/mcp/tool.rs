//! One tool of an MCP server.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::model::{
    self, CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, ContentBlock,
    GetExtensions, GetMeta, ResourceContents, ServerResult,
};
use runstream_agent::{Tool, ToolContext, ToolError, ToolFuture, ToolOutput, ToolSpec};
use runstream_protocol::{File, TraceContext};
use serde_json::Value;

use super::{
    pool::Pool,
    progress::{Listener, Progress},
    session::{Diagnosis, Link},
};
use crate::content;

/// The longest name that every provider takes.
const MAX_NAME_BYTES: usize = 64;
const MAX_FILES: usize = 20;

pub(super) struct McpTool {
    spec: ToolSpec,
    /// What the server calls it.
    name: String,
    pool: Arc<Pool>,
}

impl McpTool {
    pub(super) fn new(pool: Arc<Pool>, tool: model::Tool) -> Self {
        let schema = super::schema::usable(Arc::unwrap_or_clone(tool.input_schema));
        let description = tool.description.map(String::from).or(tool.title).unwrap_or_default();
        let server = &pool.shared.server;
        let name = legal_name(&server.name, &tool.name);
        let mut spec = ToolSpec::new(name, description, schema);
        let only_reads = tool.annotations.is_some_and(|hints| hints.read_only_hint == Some(true));
        (spec.read_only, spec.retry_safe) = (only_reads, only_reads);
        spec.needs_approval = !only_reads;
        (spec.timeout, spec.progress_extends_timeout) = (server.timeout, true);
        Self { spec, name: tool.name.into_owned(), pool }
    }

    async fn run(&self, arguments: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let link = self.pool.link_for(&context)?;
        let mut parameters = CallToolRequestParams::new(self.name.clone());
        if let Value::Object(arguments) = arguments {
            parameters.arguments = Some(arguments);
        }
        let mut request = ClientRequest::CallToolRequest(CallToolRequest::new(parameters));
        for (name, value) in context.trace().iter().flat_map(TraceContext::headers) {
            request.get_meta_mut().insert(name.into(), value.into());
        }
        let progress = Arc::new(Progress::new(context));
        request.extensions_mut().insert(Listener(Arc::downgrade(&progress)));

        match self.send(&link, request, &progress).await? {
            ServerResult::CallToolResult(result) => output(result),
            ServerResult::EmptyResult(_) => output(CallToolResult::default()),
            ServerResult::InputRequiredResult(_) | ServerResult::CreateTaskResult(_) => {
                Err("The tool needs MCP elicitation, sampling or tasks, which are not supported."
                    .into())
            }
            _ => {
                Err("The MCP server's answer is not a tool result. The call may have taken effect."
                    .into())
            }
        }
    }

    /// A call whose session is lost goes once more to a new one, if it cannot have run, or if it
    /// only reads and has shown nothing yet.
    async fn send(
        &self,
        link: &Link,
        call: ClientRequest,
        progress: &Progress,
    ) -> Result<ServerResult, String> {
        let mut is_first = true;
        loop {
            let session = link.session().await?;
            let fault = match session.request(call.clone()).await {
                Ok(result) => return Ok(result),
                Err(fault) => fault,
            };
            let diagnosis = session.diagnose(&fault).await;
            let may_repeat = match diagnosis {
                Diagnosis::Intact => false,
                Diagnosis::LostBefore => true,
                Diagnosis::Lost => self.spec.read_only && !progress.has_begun(),
            };
            if !(may_repeat && std::mem::take(&mut is_first)) {
                return Err(session.failure(&link.server.name, fault, diagnosis).await);
            }
        }
    }
}

impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_> {
        Box::pin(self.run(arguments, context))
    }
}

/// `SERVER__TOOL`. A name that has to be changed, or could be another pair's, ends in a hash of
/// the pair, so that it is the same in every process and whatever other tools there are.
fn legal_name(server: &str, tool: &str) -> String {
    let wanted = format!("{server}__{tool}");
    let mut name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        name.insert(0, '_');
    }
    if name == wanted && name.len() <= MAX_NAME_BYTES && name.find("__") == Some(server.len()) {
        return name;
    }
    let bytes = server.bytes().chain([0]).chain(tool.bytes());
    let fnv1a = bytes
        .fold(0x811C_9DC5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let suffix = format!("_{fnv1a:08x}");
    name.truncate(MAX_NAME_BYTES - suffix.len());
    name + &suffix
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
