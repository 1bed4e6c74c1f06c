//! Who a request is from: API keys, and the tokens that they mint.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, header::SEC_WEBSOCKET_PROTOCOL, request::Parts},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use runstream_protocol::{RunId, SessionId, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    caller::Caller,
    error::{ApiError, Code},
    extract::header,
    fairness::{Admission, Holder, Share},
    server::App,
};

const TOKEN_PREFIX: &str = "rst.";
/// A browser cannot give a WebSocket headers, but it can offer subprotocols.
const SUBPROTOCOL_PREFIX: &str = "runstream.bearer.";
const SHORTEST_KEY: usize = 16;

/// Something that a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scope {
    /// Read runs, events and messages.
    Read,
    /// Send, regenerate and withdraw user messages, answer questions and client tools, switch
    /// branches, rename the session and upload files. A user's token can also make, fork and delete
    /// sessions, and delete runs.
    Send,
    /// Cancel runs, queued ones too.
    Cancel,
    /// Make any decision on a pending call.
    Approve,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    Run(RunId),
    /// With when it was made, as a later session may have the same id.
    Session(SessionId, Timestamp),
    /// The user's sessions with these agents. With when the user was first known, as a later user
    /// may have the same name.
    User {
        agents: Vec<String>,
        since: Timestamp,
    },
}

/// What a token allows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) subject: Subject,
    /// The user that the subject belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<Arc<str>>,
    pub(crate) scopes: Vec<Scope>,
    pub(crate) expires: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Claims {
    owner: Arc<str>,
    grant: Grant,
}

pub(crate) fn now() -> Timestamp {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_unix_millis(since.as_millis().try_into().unwrap_or(i64::MAX))
}

/// Only a digest is kept, so the time that a comparison takes says nothing about the key.
#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) owner: Arc<str>,
    digest: [u8; 32],
}

impl Key {
    /// The key is part of what is signed, so a token dies with the key that minted it.
    fn signer(&self, secret: &[u8; 32], claims: &str) -> Hmac<Sha256> {
        let mut block = [0; 64];
        block[..32].copy_from_slice(secret);
        block[32..].copy_from_slice(&self.digest);
        Hmac::new(&block.into()).chain_update(claims)
    }

    pub(crate) fn mint(&self, secret: &[u8; 32], grant: Grant) -> String {
        let claims = serde_json::to_vec(&Claims { owner: self.owner.clone(), grant });
        let claims = URL_SAFE_NO_PAD.encode(claims.unwrap_or_default());
        let signature = self.signer(secret, &claims).finalize().into_bytes();
        format!("{TOKEN_PREFIX}{claims}.{}", URL_SAFE_NO_PAD.encode(signature))
    }
}

pub(crate) struct Keys {
    /// With none configured, one that stands for everybody.
    keys: Vec<Key>,
    required: bool,
    /// The digest of the key that reads the whole server's metrics.
    metrics: Option<[u8; 32]>,
}

fn digest_of(key: &str, name: &str) -> Result<[u8; 32], String> {
    let key = key.trim();
    if key.len() < SHORTEST_KEY
        || key.starts_with(TOKEN_PREFIX)
        || !key.bytes().all(|byte| byte.is_ascii_graphic())
    {
        return Err(format!(
            "The {name} must be {SHORTEST_KEY} or more ASCII characters, with no spaces and not \
             starting `{TOKEN_PREFIX}`. `openssl rand -hex 24` makes one."
        ));
    }
    Ok(Sha256::digest(key).into())
}

impl Keys {
    pub(crate) fn new(
        given: Vec<(String, String)>,
        metrics: Option<String>,
    ) -> Result<Self, String> {
        let mut keys = Vec::<Key>::new();
        for (owner, key) in &given {
            let digest = digest_of(key, &format!("API key of `{owner}`"))?;
            let key = Key { owner: owner.as_str().into(), digest };
            if let Some(twin) = keys.iter().find(|k| k.digest == key.digest && k.owner != key.owner)
            {
                return Err(format!("`{}` and `{owner}` have the same API key.", twin.owner));
            }
            keys.push(key);
        }
        let required = !keys.is_empty();
        if !required {
            keys.push(Key { owner: "default".into(), digest: [0; 32] });
        }
        let metrics = metrics.map(|key| digest_of(&key, "metrics key")).transpose()?;
        Ok(Self { keys, required, metrics })
    }

    pub(crate) fn first(&self) -> Option<&Key> {
        self.keys.first()
    }

    pub(crate) fn have_owner(&self, owner: &str) -> bool {
        self.keys.iter().any(|key| *key.owner == *owner)
    }

    pub(crate) fn have_one_owner(&self) -> bool {
        self.sole_owner().is_some()
    }

    pub(crate) fn sole_owner(&self) -> Option<&str> {
        let first = &*self.keys.first()?.owner;
        self.keys.iter().all(|key| *key.owner == *first).then_some(first)
    }

    pub(crate) fn is_metrics_key_in(&self, parts: &Parts) -> bool {
        let presented = credential(parts).ok().flatten();
        presented.is_some_and(|key| self.metrics == Some(Sha256::digest(key).into()))
    }

    pub(crate) fn are_required(&self) -> bool {
        self.required
    }

    fn find(&self, presented: &str) -> Option<&Key> {
        let digest: [u8; 32] = Sha256::digest(presented).into();
        self.keys.iter().find(|key| !self.required || key.digest == digest)
    }

    fn verify(&self, secret: &[u8; 32], token: &str) -> Option<(&Key, Grant)> {
        let (text, signature) = token.strip_prefix(TOKEN_PREFIX)?.split_once('.')?;
        let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
        let claims: Claims = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
        let mut owners = self.keys.iter().filter(|key| key.owner == claims.owner);
        let key = owners.find(|key| key.signer(secret, text).verify_slice(&signature).is_ok())?;
        Some((key, claims.grant))
    }
}

fn unauthorized(message: &str) -> ApiError {
    ApiError::new(Code::Unauthorized, message)
}

/// Those that a WebSocket's client offers.
pub(crate) fn subprotocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(SEC_WEBSOCKET_PROTOCOL).into_iter();
    lists.filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(',')).map(str::trim)
}

fn credential(parts: &Parts) -> Result<Option<String>, ApiError> {
    let bearer = header(&parts.headers, "authorization")?.and_then(|value| value.split_once(' '));
    if let Some((_, secret)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        return Ok(Some(secret.trim().to_owned()));
    }
    let mut offers = subprotocols(&parts.headers);
    if let Some(encoded) = offers.find_map(|offer| offer.strip_prefix(SUBPROTOCOL_PREFIX)) {
        let secret = URL_SAFE_NO_PAD.decode(encoded).ok().and_then(|it| String::from_utf8(it).ok());
        let refusal = || unauthorized("The credential in the subprotocol is not base64url.");
        return secret.map(Some).ok_or_else(refusal);
    }
    let mut query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    match query.find(|(name, _)| name == "token") {
        Some((_, token)) if !token.starts_with(TOKEN_PREFIX) => Err(unauthorized(
            "`token` takes only a token from `POST /v1/tokens`. API keys do not go in URLs.",
        )),
        token => Ok(token.map(|(_, token)| token.into_owned())),
    }
}

/// The key that a request has, or that minted its token, and what the token allows.
pub(crate) fn authenticate(app: &App, parts: &Parts) -> Result<(Key, Option<Grant>), ApiError> {
    let presented = credential(parts)?.unwrap_or_default();
    if presented.starts_with(TOKEN_PREFIX) {
        return match app.keys.verify(app.host.signing_secret(), &presented) {
            None => Err(unauthorized("The token is not valid.")),
            Some((_, grant)) if grant.expires <= now() => Err(ApiError::token_expired()),
            Some((key, grant)) => Ok((key.clone(), Some(grant))),
        };
    }
    match app.keys.find(&presented) {
        Some(key) => Ok((key.clone(), None)),
        None if presented.is_empty() => {
            Err(unauthorized("This server needs an API key: `Authorization: Bearer KEY`."))
        }
        None => Err(unauthorized("The API key is not valid.")),
    }
}

impl Grant {
    fn holder(&self) -> Holder {
        match &self.subject {
            Subject::Session(id, _) if self.user.is_none() => Holder::Session(id.clone()),
            Subject::Run(id) if self.user.is_none() => Holder::Run(id.clone()),
            _ => Holder::User(self.user.clone().unwrap_or_default()),
        }
    }
}

/// It waits for the request's turn.
impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        let (key, grant) = authenticate(app, parts)?;
        let holder = grant.as_ref().map_or(Holder::Key, Grant::holder);
        let share = Share { owner: key.owner.clone(), holder };
        let admission = Admission::new(&app.pools, share, &parts.extensions).await?;
        admission.enter(0, None).await;
        parts.extensions.insert(admission.clone());
        let caller = Self::new(&app.host, key, grant, admission);
        caller.check_user().await.map(|()| caller)
    }
}
