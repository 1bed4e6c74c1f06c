//! The steps of OAuth. Each discovers the authorization server afresh, so any node can take any.

use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationMetadata, CredentialStore,
    InMemoryCredentialStore, InMemoryStateStore, OAuthClientConfig, StateStore,
    StoredAuthorizationState, StoredCredentials, WWWAuthenticateParams,
};
use serde::{Deserialize, Serialize};

use super::OAuth;
use crate::remote::explain;

const CLIENT_NAME: &str = "Runstream";

/// Where the browser comes back, and the `state` to bring if it is not to be a random one.
pub(super) struct Redirect {
    pub(super) url: String,
    pub(super) state: Option<String>,
}

/// Who we are to one authorization server, and what we have asked of it.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Client {
    id: String,
    /// Only that of a client which we registered. The operator's stays in the settings.
    secret: Option<String>,
    pub(super) redirect_url: String,
    /// The issuer. Nothing of this client is ever sent to another.
    authority: String,
    /// The refusal that led to it.
    challenge: Option<String>,
    scopes: Vec<String>,
}

/// A sign-in that has begun.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Flow {
    pub(super) link: String,
    pub(super) state: String,
    pub(super) client: Client,
    pub(super) proof: StoredAuthorizationState,
}

/// An authorization server that has been discovered.
pub(super) struct Authority {
    manager: AuthorizationManager,
    metadata: AuthorizationMetadata,
}

impl Authority {
    fn name(&self) -> &String {
        self.metadata.issuer.as_ref().unwrap_or(&self.metadata.token_endpoint)
    }

    pub(super) fn knows(&self, client: &Client) -> bool {
        *self.name() == client.authority
    }
}

impl Client {
    pub(super) fn has_scopes(&self, scopes: &[String]) -> bool {
        scopes.iter().all(|scope| self.scopes.contains(scope))
    }
}

pub(super) fn describe(error: AuthError) -> String {
    let described = explain(&error);
    described[..described.floor_char_boundary(1024)].to_owned()
}

fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

impl OAuth {
    /// `None` if the server publishes nothing about OAuth. Its usual addresses are then tried only
    /// for a client that the operator has named.
    pub(super) async fn discover(
        &self,
        challenge: Option<&str>,
    ) -> Result<Option<Authority>, AuthError> {
        let mut manager = match self.settings.allows_private_network {
            true => AuthorizationManager::new_allowing_private_addresses(&self.url).await?,
            false => AuthorizationManager::new(&self.url).await?,
        };
        if let Some(issuer) = &self.settings.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let found = manager.resolve_metadata_from_challenge(challenge).await?;
        if !found.source.is_discovered() && self.settings.client_id.is_none() {
            return Ok(None);
        }
        let metadata = found.metadata;
        let is_safe =
            |url: &Url| url.scheme() == "https" || url.scheme() == "http" && is_loopback(url);
        let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint];
        if !endpoints.iter().all(|url| Url::parse(url).is_ok_and(|url| is_safe(&url))) {
            return Err(AuthError::MetadataError(
                "the authorization server does not use HTTPS".into(),
            ));
        }
        manager.set_metadata(metadata.clone());
        Ok(Some(Authority { manager, metadata }))
    }

    /// What to ask for: all that was asked `before`, and what the server now wants.
    pub(super) async fn scopes(
        &self,
        authority: &Authority,
        challenge: Option<&str>,
        before: Option<&Client>,
    ) -> Vec<String> {
        let mut scopes = before.map_or(&self.settings.scopes, |client| &client.scopes).clone();
        let parsed = challenge.zip(Url::parse(&self.url).ok());
        let parsed = parsed.map(|(header, url)| WWWAuthenticateParams::parse(header, &url));
        if self.settings.scopes.is_empty() || parsed.is_some_and(|it| it.is_insufficient_scope()) {
            let named = authority.manager.select_initial_scopes(&[]).await;
            let new: Vec<_> = named.into_iter().filter(|scope| !scopes.contains(scope)).collect();
            scopes.extend(new);
        }
        scopes
    }

    pub(super) async fn begin(
        &self,
        mut authority: Authority,
        challenge: Option<&str>,
        scopes: Vec<String>,
        redirect: &Redirect,
    ) -> Result<Flow, AuthError> {
        let wanted: Vec<&str> = scopes.iter().map(String::as_str).collect();
        let takes_documents =
            authority.metadata.additional_fields.get("client_id_metadata_document_supported");
        let document = self.settings.client_metadata_url.as_ref();
        let document = document.filter(|_| takes_documents.is_some_and(|it| *it == true));
        let mut client = Client {
            id: self.settings.client_id.as_ref().or(document).cloned().unwrap_or_default(),
            secret: None,
            redirect_url: redirect.url.clone(),
            authority: authority.name().clone(),
            challenge: challenge.map(String::from),
            scopes: scopes.clone(),
        };
        authority.manager.configure_client(self.config(&client))?;
        if client.id.is_empty() {
            if authority.metadata.registration_endpoint.is_none() {
                let advice =
                    "it takes only clients that it knows; register one, and set `oauth.client_id`";
                return Err(AuthError::RegistrationFailed(advice.into()));
            }
            let registered =
                authority.manager.register_client(CLIENT_NAME, &redirect.url, &wanted).await?;
            (client.id, client.secret) = (registered.client_id, registered.client_secret);
        }
        let proofs = InMemoryStateStore::new();
        authority.manager.set_state_store(proofs.clone());
        let mut link = Url::parse(&authority.manager.get_authorization_url(&wanted).await?)?;
        let mut query: Vec<_> = link.query_pairs().into_owned().collect();
        let lost = || AuthError::InternalError("the link has no state".into());
        let (_, state) = query.iter_mut().rfind(|(name, _)| name == "state").ok_or_else(lost)?;
        let proof = proofs.load(state).await?.ok_or_else(lost)?;
        *state = redirect.state.clone().unwrap_or(proof.csrf_token.clone());
        let state = state.clone();
        link.query_pairs_mut().clear().extend_pairs(query);
        Ok(Flow { link: link.into(), state, client, proof })
    }

    /// Trades the query that the browser has brought back for tokens.
    pub(super) async fn finish(
        &self,
        flow: &Flow,
        query: &str,
    ) -> Result<StoredCredentials, AuthError> {
        let refused = |_| AuthError::AuthorizationFailed("access was not granted".into());
        let answer =
            AuthorizationCallback::from_redirect_url(&format!("http://localhost/?{query}"))
                .map_err(refused)?;
        let (mut manager, tokens) = self.manager_for(&flow.client).await?;
        let (proofs, key) = (InMemoryStateStore::new(), &flow.proof.csrf_token);
        proofs.save(key, flow.proof.clone()).await?;
        manager.set_state_store(proofs);
        manager
            .exchange_code_for_token_with_issuer(&answer.code, key, answer.issuer.as_deref())
            .await?;
        tokens.load().await?.ok_or(AuthError::AuthorizationRequired)
    }

    /// `None` if the user must sign in again.
    pub(super) async fn refresh(
        &self,
        client: &Client,
        old: StoredCredentials,
    ) -> Result<Option<StoredCredentials>, AuthError> {
        let refreshed = async {
            let (manager, tokens) = self.manager_for(client).await?;
            tokens.save(old).await?;
            manager.refresh_token().await?;
            tokens.load().await
        };
        match refreshed.await {
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
            Err(AuthError::TokenRefreshFailed(why))
                if why.contains("invalid_") || why.contains("unauthorized_client") =>
            {
                Ok(None)
            }
            other => other,
        }
    }

    async fn manager_for(
        &self,
        client: &Client,
    ) -> Result<(AuthorizationManager, InMemoryCredentialStore), AuthError> {
        let found = self.discover(client.challenge.as_deref()).await?;
        let found = found.ok_or(AuthError::NoAuthorizationSupport)?;
        if !found.knows(client) {
            return Err(AuthError::AuthorizationRequired);
        }
        let (mut manager, tokens) = (found.manager, InMemoryCredentialStore::new());
        manager.configure_client(self.config(client))?;
        manager.set_credential_store(tokens.clone());
        Ok((manager, tokens))
    }

    fn config(&self, client: &Client) -> OAuthClientConfig {
        let is_native = Url::parse(&client.redirect_url).is_ok_and(|url| is_loopback(&url));
        let mut config = OAuthClientConfig::new(&client.id, &client.redirect_url)
            .with_application_type(if is_native { "native" } else { "web" });
        let is_operators = self.settings.client_id.as_ref() == Some(&client.id);
        config.client_secret =
            if is_operators { &self.settings.client_secret } else { &client.secret }.clone();
        config
    }
}
