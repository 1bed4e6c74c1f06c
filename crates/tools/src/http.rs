//! Tools that live behind a URL.

use std::{
    fmt,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use encoding_rs::{Encoding, UTF_8};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{
    Response, StatusCode,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
    redirect::Policy,
};
use runstream_agent::{
    FunctionTool, MissingSecret, ToolContext, ToolError, ToolOutput, dynamic_tool,
};
use runstream_protocol::TraceContext;
use serde_json::{Value, json};
use sha2::Sha256;

use crate::{
    SetupError,
    content::{self, TextStream},
    remote::{Endpoint, SecretHeaders, Secrets, explain, header_map, read_past},
};

/// How much of a failed response the model reads.
const EXCERPT_BYTES: usize = 2048;
/// How far into a response a NUL marks it as binary.
const SNIFFED_BYTES: usize = 8192;
const BINARY_TYPES: &[&str] =
    &["application/zip", "application/gzip", "application/x-gzip", "audio/", "video/", "font/"];

/// Describes a tool that is run by a POST of `{call_id, arguments, context}` to a URL. The body
/// also has `user`, if the run has one.
#[derive(Clone)]
pub struct HttpTool {
    name: String,
    description: String,
    parameters: Value,
    url: String,
    secret: Option<String>,
    headers: Vec<(String, String)>,
    secret_headers: SecretHeaders,
}

impl HttpTool {
    /// `parameters` is the JSON Schema of the arguments.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Value,
        url: impl Into<String>,
    ) -> Self {
        let (name, description, url) = (name.into(), description.into(), url.into());
        let (headers, secret_headers) = (Vec::new(), SecretHeaders::default());
        Self { name, description, parameters, url, secret: None, headers, secret_headers }
    }

    /// Signs each request as Standard Webhooks specifies. The secret is base64, usually after
    /// `whsec_`.
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.secret = Some(secret.into());
        self
    }

    /// Sends this header with each request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends a header whose value is this secret of each run's user, in place of any other of that
    /// name. A call for a user who lacks it fails with `missing_secret`, and nothing is sent.
    pub fn header_secret(mut self, name: impl Into<String>, secret: impl Into<String>) -> Self {
        self.secret_headers.0.push((name.into(), secret.into()));
        self
    }

    /// Checks the settings and makes the tool, on which approval, retries and a time-out can be set.
    pub fn build(self) -> Result<FunctionTool, SetupError> {
        let backend = self.backend().map(Arc::new).map_err(|reason| {
            SetupError(format!("Cannot set up the HTTP tool {:?}: {reason}.", self.name))
        })?;
        Ok(dynamic_tool(self.name, self.description, self.parameters, move |arguments, context| {
            let backend = backend.clone();
            async move {
                let result = backend.call(arguments, &context).await;
                result.map_err(|error| match error.is::<MissingSecret>() {
                    true => error,
                    false => backend.secrets.hide(&explain(&*error)).into(),
                })
            }
        }))
    }

    fn backend(&self) -> Result<Backend, String> {
        let endpoint = Endpoint::new(&self.url, &self.headers, Policy::none())?;
        let mut secrets = Secrets::default();
        secrets.add_endpoint(&endpoint);
        secrets.add(self.secret.as_deref().map_or("", key_text));
        let signer = self.secret.as_deref().map(Signer::new).transpose()?;
        self.secret_headers.check()?;
        Ok(Backend { endpoint, secret_headers: self.secret_headers.clone(), signer, secrets })
    }
}

impl fmt::Debug for HttpTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpTool").field("name", &self.name).finish_non_exhaustive()
    }
}

struct Backend {
    endpoint: Endpoint,
    secret_headers: SecretHeaders,
    signer: Option<Signer>,
    secrets: Secrets,
}

impl Backend {
    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let mut response = self.send(arguments, context).await?;
        let status = response.status();
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
        let charset = content_type.split_once("charset=").and_then(|(_, label)| {
            Encoding::for_label(label.split(';').next()?.trim_matches('"').as_bytes())
        });
        let mut text = TextStream::new(charset.unwrap_or(UTF_8));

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
            // Secrets are hidden before the cut, which could otherwise leave half of one.
            let body = read_past(&mut response, 4 * EXCERPT_BYTES).await.unwrap_or_default();
            let (is_cut, body, users) =
                (body.len() > 4 * EXCERPT_BYTES, text.push(&body), context.run().secrets());
            let body = if is_cut { users.mask_start(&body).into() } else { users.mask(&body) };
            let body = self.secrets.hide(body.trim());
            let excerpt = &body[..body.floor_char_boundary(EXCERPT_BYTES)];
            let hint = if status.is_redirection() { " Redirects are not followed." } else { "" };
            let message = format!("The tool's server answered {status}.{hint} {excerpt}");
            return Err(message.trim_end().into());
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
        if let Some(user) = context.user() {
            body["user"] = user.into();
        }
        let body = body.to_string();
        let timestamp = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
        let Endpoint { client, url, headers } = &self.endpoint;
        let mut headers = headers.clone();
        headers.extend(header_map(&self.secret_headers.of(context)?)?);
        for (name, value) in context.trace().iter().flat_map(TraceContext::headers) {
            headers.insert(name, value.try_into()?);
        }
        let mut request = client
            .post(url.clone())
            .header(CONTENT_TYPE, "application/json")
            .headers(headers)
            .header("webhook-id", &id)
            .header("webhook-timestamp", timestamp);
        if let Some(signer) = &self.signer {
            request = request.header("webhook-signature", signer.sign(&id, timestamp, &body));
        }
        request.body(body).send().await.map_err(|error| {
            let origin = url.origin().ascii_serialization();
            let effect = if error.is_connect() { "" } else { " The call may have taken effect." };
            format!("No answer from {origin}: {}.{effect}", explain(&error.without_url())).into()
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

struct Signer(Hmac<Sha256>);

impl Signer {
    fn new(secret: &str) -> Result<Self, &'static str> {
        let key = BASE64_STANDARD_NO_PAD.decode(key_text(secret)).ok();
        let mac = key.filter(|key| !key.is_empty()).and_then(|key| Hmac::new_from_slice(&key).ok());
        mac.map(Self).ok_or(
            "its secret is not base64; make one with `echo whsec_$(openssl rand -base64 32)`",
        )
    }

    fn sign(&self, id: &str, timestamp: u64, body: &str) -> String {
        let mac = self.0.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body);
        format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
    }
}

fn key_text(secret: &str) -> &str {
    secret.trim().trim_start_matches("whsec_").trim_end_matches('=')
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_signature_is_that_of_the_standard_webhooks_test_vector() {
        let signer = super::Signer::new(concat!("whsec_", "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"));
        let body = r#"{"test": 2432232314}"#;
        let signature = signer.unwrap().sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, body);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}
