//! What one person has been granted by one server.
//!
//! A code and a refresh token can be spent only once. So whoever would spend one first claims the
//! record by a conditional write, and the others, on any node, wait for what comes of it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use reqwest::Url;
use rmcp::transport::auth::StoredCredentials;
use runstream_agent::{Change, Vault};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Challenge, OAuth, Token,
    flow::{Client, Flow, Redirect, describe},
};

/// How long the authorization server has to give tokens, and how long a claim holds if its process dies.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(25);
const CLAIM_SECONDS: u64 = 30;
const CLAIM_POLL: Duration = Duration::from_millis(50);
/// A token is refreshed this long before it expires, or halfway through its life if that is later.
const MARGIN_SECONDS: u64 = 60;
/// For this long, further calls get the link of a sign-in that has begun.
const SHARED_LINK_SECONDS: u64 = 3600;

#[derive(Clone)]
pub(super) struct Account {
    pub(super) oauth: Arc<OAuth>,
    pub(super) vault: Arc<dyn Vault>,
    pub(super) holder: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Record {
    /// The server's. Its tokens are sent to no other.
    url: String,
    grant: Option<Grant>,
    flow: Option<Flow>,
    /// Why the latest flow gave no grant.
    pub(super) failure: Option<String>,
    /// In seconds since 1970.
    claimed_until: u64,
    /// As it was read.
    #[serde(skip)]
    stored: String,
}

#[derive(Clone, Deserialize, Serialize)]
struct Grant {
    id: String,
    client: Client,
    /// `None` once they can no longer be refreshed.
    tokens: Option<StoredCredentials>,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}

impl Grant {
    /// The token, unless it expires within `margin` seconds.
    fn token(&self, margin: u64) -> Option<Token> {
        let tokens = self.tokens.as_ref()?;
        let response = json!(tokens.token_response);
        let life = response["expires_in"].as_u64().filter(|life| *life > 0);
        let age = now().saturating_sub(tokens.token_received_at.unwrap_or_default());
        let secret = response["access_token"].as_str()?.into();
        let margin = if response["refresh_token"].is_string() { margin } else { 0 };
        life.is_none_or(|life| age + margin.min(life / 2) < life)
            .then(|| Token { secret, grant: self.id.clone() })
    }
}

impl Account {
    /// The secret in which the browser's answer is left.
    pub(super) fn answer_name(&self) -> String {
        format!("{}_ANSWER", self.oauth.secret_name)
    }

    pub(super) async fn load(&self) -> Result<Option<Record>, String> {
        let Some(stored) = self.vault.read(&self.holder, &self.oauth.secret_name).await? else {
            return Ok(None);
        };
        let record = serde_json::from_str(&stored).ok().map(|record| Record { stored, ..record });
        Ok(record.filter(|record| record.url == self.oauth.url))
    }

    /// Writes it unless it has changed since it was read.
    async fn save(&self, record: &mut Record) -> Result<bool, String> {
        let new = json!(record).to_string();
        let change = match record.stored.as_str() {
            "" => Change::Set(&new),
            old => Change::Replace(old, &new),
        };
        let is_saved = self.vault.write(&self.holder, &self.oauth.secret_name, change).await?;
        record.stored = new;
        Ok(is_saved)
    }

    pub(super) async fn erase(&self) -> Result<bool, String> {
        self.vault.write(&self.holder, &self.answer_name(), Change::Erase).await?;
        self.vault.write(&self.holder, &self.oauth.secret_name, Change::Erase).await
    }

    /// The record, once nobody is at work on it.
    async fn unclaimed(&self) -> Result<Option<Record>, String> {
        loop {
            match self.load().await? {
                Some(record)
                    if (now()..=now() + 2 * CLAIM_SECONDS).contains(&record.claimed_until) =>
                {
                    tokio::time::sleep(CLAIM_POLL).await;
                }
                record => return Ok(record),
            }
        }
    }

    pub(super) async fn token(&self, refused: Option<&Token>) -> Result<Option<Token>, String> {
        loop {
            let Some(mut record) = self.unclaimed().await? else { return Ok(None) };
            let answer = self.answer(&record).await?;
            let grant = record.grant.as_ref().filter(|grant| grant.tokens.is_some());
            let usable = |margin| grant?.token(margin).filter(|token| Some(token) != refused);
            let (fresh, unexpired) = (usable(MARGIN_SECONDS), usable(0));
            if answer.is_none() && (grant.is_none() || fresh.is_some()) {
                // The answer is erased once it has been spent, which may have happened meanwhile.
                if record.flow.is_none()
                    || self.load().await?.is_some_and(|it| it.stored == record.stored)
                {
                    return Ok(fresh);
                }
                continue;
            }
            // On a task of its own, since tokens that a cancelled call had fetched would be lost.
            let account = self.clone();
            let renewal = tokio::spawn(async move {
                record.claimed_until = now() + CLAIM_SECONDS;
                match account.save(&mut record).await? {
                    true => account.renew(record, answer).await.map(Some),
                    false => Ok(None),
                }
            });
            match renewal.await.map_err(|error| error.to_string())? {
                Ok(None) => {}
                Ok(Some(token)) => return Ok(token),
                Err(why) => return unexpired.map(Some).ok_or(why),
            }
        }
    }

    /// The query with which the browser has come back from the record's flow, if it has.
    async fn answer(&self, record: &Record) -> Result<Option<String>, String> {
        let Some(flow) = &record.flow else { return Ok(None) };
        let query = self.vault.read(&self.holder, &self.answer_name()).await?;
        Ok(query.filter(|query| has_state(query, &flow.state)))
    }

    /// Spends the answer, or else the refresh token, and gives up the claim.
    async fn renew(
        &self,
        mut record: Record,
        answer: Option<String>,
    ) -> Result<Option<Token>, String> {
        let (oauth, mut outcome) = (&self.oauth, Ok(()));
        if let (Some(query), Some(flow)) = (&answer, record.flow.take_if(|_| answer.is_some())) {
            match in_time(oauth.finish(&flow, query)).await {
                Ok(tokens) => {
                    record.grant = Some(Grant {
                        id: flow.proof.csrf_token,
                        client: flow.client,
                        tokens: Some(tokens),
                    });
                }
                Err(why) => record.failure = Some(self.failed(&why)),
            }
        } else if let Some(grant) = &mut record.grant
            && let Some(old) = grant.tokens.clone()
        {
            outcome =
                in_time(oauth.refresh(&grant.client, old)).await.map(|new| grant.tokens = new);
        }
        record.claimed_until = 0;
        let is_saved = self.save(&mut record).await?;
        if answer.is_some() {
            self.vault.write(&self.holder, &self.answer_name(), Change::Erase).await?;
        }
        outcome.map_err(|why| {
            format!("The sign-in to {} cannot be renewed just now: {why}.", oauth.server)
        })?;
        Ok(record.grant.filter(|_| is_saved).and_then(|grant| grant.token(0)))
    }

    /// Begins a sign-in, or joins one that has begun. `None` if the server has no OAuth.
    pub(super) async fn begin(
        &self,
        challenge: &Challenge,
        redirect: &Redirect,
        may_join: bool,
    ) -> Result<Option<Flow>, String> {
        let (oauth, challenge) = (&self.oauth, challenge.header.as_deref());
        let failed = |error| self.failed(&describe(error));
        let Some(authority) = oauth.discover(challenge).await.map_err(failed)? else {
            return Ok(None);
        };
        let record = self.load().await?.unwrap_or_default();
        let begun = record.flow.filter(|flow| authority.knows(&flow.client));
        let granted = record.grant.map(|grant| grant.client);
        if oauth.settings.client_secret.is_some()
            && oauth.settings.issuer.is_none()
            && granted.as_ref().is_some_and(|it| !authority.knows(it))
        {
            return Err(self.failed("its authorization server has changed; if that is right, set `oauth.issuer` to the new one"));
        }
        let before = begun
            .as_ref()
            .map(|flow| &flow.client)
            .or(granted.as_ref().filter(|it| authority.knows(it)));
        let scopes = oauth.scopes(&authority, challenge, before).await;
        let can_join = |flow: &Flow| {
            flow.client.has_scopes(&scopes)
                && flow.client.redirect_url == redirect.url
                && now() < flow.proof.created_at + SHARED_LINK_SECONDS
        };
        if let Some(flow) = begun.filter(|flow| may_join && can_join(flow)) {
            return Ok(Some(flow));
        }
        let flow = oauth.begin(authority, challenge, scopes, redirect).await.map_err(failed)?;
        loop {
            let record = self.unclaimed().await?.unwrap_or_default();
            let mut record = Record {
                url: oauth.url.clone(),
                flow: Some(flow.clone()),
                failure: None,
                ..record
            };
            if self.save(&mut record).await? {
                return Ok(Some(flow));
            }
        }
    }

    fn failed(&self, why: &str) -> String {
        let mut secrets = crate::remote::Secrets::default();
        let query = Url::parse(&self.oauth.url).ok().and_then(|url| url.query().map(String::from));
        query.iter().chain(&self.oauth.settings.client_secret).for_each(|it| secrets.add(it));
        format!("Cannot sign in to the MCP server {:?}: {}.", self.oauth.server, secrets.hide(why))
    }
}

async fn in_time<T>(
    work: impl Future<Output = Result<T, rmcp::transport::auth::AuthError>>,
) -> Result<T, String> {
    let done = tokio::time::timeout(RENEWAL_TIMEOUT, work).await;
    done.map_err(|_| "the authorization server did not answer")?.map_err(describe)
}

pub(super) fn has_state(query: &str, state: &str) -> bool {
    let url = Url::parse(&format!("http://localhost/?{query}"));
    url.is_ok_and(|url| url.query_pairs().any(|(name, value)| name == "state" && value == state))
}
