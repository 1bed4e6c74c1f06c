//! Tools that live behind a URL.

use std::{fmt, sync::Arc};

use reqwest::{Response, StatusCode, header::CONTENT_ENCODING};
use runstream_agent::{
    FunctionTool, MissingSecret, ToolContext, ToolError, ToolOutput, dynamic_tool,
};
use runstream_protocol::TraceContext;
use serde_json::{Value, json};

use crate::{
    SetupError, content,
    remote::{explain, header_map, read_past},
    signed::{Address, SignedEndpoint, content_type, text_of},
};

/// How far into a response a NUL marks it as binary.
const SNIFFED_BYTES: usize = 8192;
const BINARY_TYPES: &[&str] =
    &["application/zip", "application/gzip", "application/x-gzip", "audio/", "video/", "font/"];

/// Describes a tool that is run by a POST of `{call_id, arguments, context}` to a URL. The body
/// also has `user` and the front end's `fields`, if the run has them.
#[derive(Clone)]
pub struct HttpTool {
    name: String,
    description: String,
    parameters: Value,
    address: Address,
}

impl HttpTool {
    /// `parameters` is the JSON Schema of the arguments.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Value,
        url: impl Into<String>,
    ) -> Self {
        let address = Address { url: url.into(), ..Address::default() };
        Self { name: name.into(), description: description.into(), parameters, address }
    }

    /// Signs each request as Standard Webhooks specifies. The secret is base64, usually after
    /// `whsec_`.
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.address.secret = Some(secret.into());
        self
    }

    /// Sends this header with each request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.address.headers.push((name.into(), value.into()));
        self
    }

    /// Sends a header whose value is this secret of each run's user, in place of any other of that
    /// name. A call for a user who lacks it fails with `missing_secret`, and nothing is sent.
    pub fn header_secret(mut self, name: impl Into<String>, secret: impl Into<String>) -> Self {
        self.address.secret_headers.push((name.into(), secret.into()));
        self
    }

    /// Checks the settings and makes the tool, on which approval, retries and a time-out can be set.
    pub fn build(self) -> Result<FunctionTool, SetupError> {
        let backend =
            SignedEndpoint::new(&self.address).map(Backend).map(Arc::new).map_err(|reason| {
                SetupError(format!("Cannot set up the HTTP tool {:?}: {reason}.", self.name))
            })?;
        Ok(dynamic_tool(self.name, self.description, self.parameters, move |arguments, context| {
            let backend = backend.clone();
            async move {
                let result = backend.call(arguments, &context).await;
                result.map_err(|error| match error.is::<MissingSecret>() {
                    true => error,
                    false => backend.0.hide(&explain(&*error)).into(),
                })
            }
        }))
    }
}

impl fmt::Debug for HttpTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpTool").field("name", &self.name).finish_non_exhaustive()
    }
}

struct Backend(SignedEndpoint);

impl Backend {
    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let mut response = self.send(arguments, context).await?;
        let status = response.status();
        let (content_type, mut text) = (content_type(&response), text_of(&response));

        let coding =
            response.headers().get(CONTENT_ENCODING).map(|it| it.as_bytes().to_ascii_lowercase());
        if let Some(coding) = coding
            .filter(|it| matches!(&it[..], b"gzip" | b"x-gzip" | b"deflate" | b"br" | b"zstd"))
        {
            let coding = String::from_utf8_lossy(&coding);
            return Err(unreadable(
                status,
                &format!("is compressed with {coding}, which was not asked for"),
            ));
        }
        if !status.is_success() {
            let answer = self.0.describe(response, context.run().secrets()).await;
            return Err(format!("The tool's server answered {answer}").into());
        }
        let is_image = content_type.starts_with("image/") && !content_type.contains("svg");
        if is_image || content_type.starts_with("application/pdf") {
            return file(response).await;
        }
        let binary = || unreadable(status, &format!("is binary (content type {content_type:?})"));
        if BINARY_TYPES.iter().any(|kind| content_type.starts_with(kind)) {
            return Err(binary());
        }
        let (mut is_empty, mut to_sniff) = (true, SNIFFED_BYTES);
        let mut show = |piece: String| {
            if !piece.is_empty() {
                is_empty = false;
                context.output(piece);
            }
        };
        while let Some(bytes) = response.chunk().await.map_err(broke_off)? {
            let piece = text.push(&bytes);
            if piece.bytes().take(to_sniff).any(|byte| byte == 0) {
                return Err(binary());
            }
            to_sniff = to_sniff.saturating_sub(piece.len());
            show(piece);
        }
        show(text.finish());
        Ok(ToolOutput::streamed(if is_empty { format!("[{status}]") } else { String::new() }))
    }

    async fn send(&self, arguments: Value, context: &ToolContext) -> Result<Response, ToolError> {
        let id = context.call_id().to_string();
        let mut body = json!({"call_id": id, "arguments": arguments, "context": context.context()});
        if !context.fields().is_empty() {
            body["fields"] = context.fields().clone().into();
        }
        if let Some(user) = context.user() {
            body["user"] = user.into();
        }
        let request = self.0.post(&id, body.to_string(), context.run().secrets())?;
        let trace = context.trace();
        let trace =
            trace.iter().flat_map(TraceContext::headers).map(|(name, it)| (name.into(), it.into()));
        request.headers(header_map(&trace.collect::<Vec<_>>())?).send().await.map_err(|error| {
            let effect = if error.is_connect() { "" } else { " The call may have taken effect." };
            (self.0.no_answer(error) + effect).into()
        })
    }
}

fn unreadable(status: StatusCode, why: &str) -> ToolError {
    format!("The tool's server answered {status}, but the body {why}. It must be text, an image or a PDF.").into()
}

async fn file(mut response: Response) -> Result<ToolOutput, ToolError> {
    let limit = content::media_limit("application/pdf");
    let bytes = read_past(&mut response, limit).await.map_err(broke_off)?;
    let media_type = content::media_type(&bytes)
        .ok_or("The tool's server sent a file that is not a PNG, JPEG, GIF, WebP or PDF.")?;
    let file = content::media(media_type, &bytes)
        .map_err(|error| format!("The tool's server sent a file, but {error}."))?;
    Ok(ToolOutput::text(format!("The result ({media_type}) is attached.")).with_file(file))
}

fn broke_off(error: reqwest::Error) -> String {
    let cause = explain(&error.without_url());
    format!("The tool's response broke off: {cause}. The call may have taken effect.")
}
