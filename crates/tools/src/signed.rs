//! An address that is sent signed JSON, with the configured headers: an HTTP tool or an outside agent.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use encoding_rs::{Encoding, UTF_8};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{RequestBuilder, Response, header::CONTENT_TYPE, redirect::Policy};
use runstream_agent::{Secrets as UserSecrets, ToolError};
use sha2::Sha256;

use crate::{
    content::TextStream,
    remote::{Endpoint, SecretHeaders, Secrets, explain, header_map, read_past},
};

/// How much of a failed response is quoted.
const EXCERPT_BYTES: usize = 2048;

/// Where requests go, and what each carries.
#[derive(Clone, Default)]
pub struct Address {
    /// An `http://` or `https://` URL.
    pub url: String,
    /// Signs each request as Standard Webhooks specifies.
    pub secret: Option<String>,
    /// Each header's name and value.
    pub headers: Vec<(String, String)>,
    /// Each header's name, and the name of the user's secret that is its value.
    pub secret_headers: Vec<(String, String)>,
}

/// An [`Address`] that has been checked. Redirects are not followed.
pub struct SignedEndpoint {
    endpoint: Endpoint,
    secret_headers: SecretHeaders,
    signer: Option<Signer>,
    secrets: Secrets,
}

impl SignedEndpoint {
    /// The error quotes neither the URL nor a header's value.
    pub fn new(address: &Address) -> Result<Self, String> {
        let endpoint = Endpoint::new(&address.url, &address.headers, Policy::none())?;
        let mut secrets = Secrets::default();
        secrets.add_endpoint(&endpoint);
        secrets.add(address.secret.as_deref().map_or("", key_text));
        let signer = address.secret.as_deref().map(Signer::new).transpose()?;
        let secret_headers = SecretHeaders(address.secret_headers.clone());
        secret_headers.check()?;
        Ok(Self { endpoint, secret_headers, signer, secrets })
    }

    /// A request that `id` names. It fails with `MissingSecret` if the user lacks one that it needs.
    pub fn post(
        &self,
        id: &str,
        body: String,
        user: &UserSecrets,
    ) -> Result<RequestBuilder, ToolError> {
        let timestamp = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
        let Endpoint { client, url, headers } = &self.endpoint;
        let mut headers = headers.clone();
        headers.extend(header_map(&self.secret_headers.values(user)?)?);
        let mut request = client
            .post(url.clone())
            .header(CONTENT_TYPE, "application/json")
            .headers(headers)
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp);
        if let Some(signer) = &self.signer {
            request = request.header("webhook-signature", signer.sign(id, timestamp, &body));
        }
        Ok(request.body(body))
    }

    /// Why a request got no response, with only the URL's origin.
    pub fn no_answer(&self, error: reqwest::Error) -> String {
        let origin = self.endpoint.url.origin().ascii_serialization();
        self.hide(&format!("No answer from {origin}: {}.", explain(&error.without_url())))
    }

    /// The text, without the configured values that may be keys.
    pub fn hide(&self, text: &str) -> String {
        self.secrets.hide(text)
    }

    /// The status of a failed response, and the start of its body.
    pub async fn describe(&self, mut response: Response, user: &UserSecrets) -> String {
        let (status, mut text) = (response.status(), text_of(&response));
        // Secrets are hidden before the cut, which could otherwise leave half of one.
        let body = read_past(&mut response, 4 * EXCERPT_BYTES).await.unwrap_or_default();
        let (is_cut, body) = (body.len() > 4 * EXCERPT_BYTES, text.push(&body));
        let body = if is_cut { user.mask_start(&body).into() } else { user.mask(&body) };
        let body = self.hide(body.trim());
        let excerpt = &body[..body.floor_char_boundary(EXCERPT_BYTES)];
        let hint = if status.is_redirection() { " Redirects are not followed." } else { "" };
        format!("{status}.{hint} {excerpt}").trim_end().into()
    }
}

pub(crate) fn content_type(response: &Response) -> String {
    let value = response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
    value.unwrap_or_default().to_ascii_lowercase()
}

/// A decoder for the character set that the response names.
pub(crate) fn text_of(response: &Response) -> TextStream {
    let charset = content_type(response).split_once("charset=").and_then(|(_, label)| {
        Encoding::for_label(label.split(';').next()?.trim_matches('"').as_bytes())
    });
    TextStream::new(charset.unwrap_or(UTF_8))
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
