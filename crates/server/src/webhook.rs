//! Posts an owner's webhooks, signed as <https://www.standardwebhooks.com> specifies.

use std::{error::Error, net::IpAddr, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::future::BoxFuture;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Client, Url, header::CONTENT_TYPE, redirect::Policy};
use runstream_host::Webhook;
use sha2::Sha256;

use crate::auth::now;

const TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct HttpWebhook {
    client: Client,
    url: Url,
    /// One for each secret. A receiver takes a delivery if it knows any of them.
    signers: Vec<Hmac<Sha256>>,
}

impl HttpWebhook {
    /// The error quotes neither argument, as a URL may hold a credential too.
    pub(crate) fn new(url: &str, secrets: &str) -> Result<Self, String> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("needs a URL such as https://app.example.com/hooks")?;
        let signers: Option<Vec<_>> = secrets.split_whitespace().map(signer).collect();
        let signers = signers.filter(|signers| !signers.is_empty()).ok_or(
            "needs a secret of `whsec_` and 24 to 64 random bytes in base64. \
             `echo whsec_$(openssl rand -base64 32)` makes one",
        )?;
        let mut client = Client::builder()
            .user_agent(concat!("runstream/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .timeout(TIMEOUT);
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            client = client.no_proxy();
        }
        if url.scheme() == "http" {
            // Loading the system's roots fails on a machine that has none.
            client = client.tls_certs_only([]);
        }
        let client = client.build().map_err(|why| format!("cannot be sent: {}", cause(why)))?;
        Ok(Self { client, url, signers })
    }

    async fn post(&self, id: &str, body: &str) -> Result<(), String> {
        let timestamp = now().unix_millis() / 1_000;
        let signed = format!("{id}.{timestamp}.{body}");
        let signatures = self.signers.iter().map(|signer| {
            let signature = signer.clone().chain_update(&signed).finalize().into_bytes();
            format!("v1,{}", STANDARD.encode(signature))
        });
        let request = self
            .client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signatures.collect::<Vec<_>>().join(" "))
            .body(body.to_owned());
        match request.send().await.map_err(cause)?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("The receiver answered {status}.")),
        }
    }
}

impl Webhook for HttpWebhook {
    fn send<'a>(&'a self, id: &'a str, body: &'a str) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(self.post(id, body))
    }
}

fn signer(secret: &str) -> Option<Hmac<Sha256>> {
    let key = STANDARD.decode(secret.strip_prefix("whsec_")?).ok()?;
    Hmac::new_from_slice(&key).ok().filter(|_| (24..=64).contains(&key.len()))
}

fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
