//! How users sign in to one server.

use std::fmt;

/// How users sign in to an MCP server. By default Runstream registers itself with the server's
/// authorization server, and asks for the scopes that the server names.
#[derive(Clone, Default)]
#[must_use]
pub struct McpOAuth {
    pub(super) client_id: Option<String>,
    pub(super) client_secret: Option<String>,
    pub(super) client_metadata_url: Option<String>,
    pub(super) issuer: Option<String>,
    pub(super) scopes: Vec<String>,
    pub(super) callback_port: Option<u16>,
    pub(super) redirect_url: Option<String>,
    pub(super) is_shared: bool,
    pub(super) allows_private_network: bool,
}

impl McpOAuth {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses a client that you have registered.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self { client_id: Some(id.into()), ..self }
    }

    /// Sets that client's secret.
    pub fn client_secret(self, secret: impl Into<String>) -> Self {
        Self { client_secret: Some(secret.into()), ..self }
    }

    /// Uses a client metadata document that you host, where the authorization server takes one.
    pub fn client_metadata_url(self, url: impl Into<String>) -> Self {
        Self { client_metadata_url: Some(url.into()), ..self }
    }

    /// Refuses any authorization server but this one.
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        Self { issuer: Some(issuer.into()), ..self }
    }

    /// Asks for these scopes at first, in place of those that the server names.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// On a terminal, has the browser come back to `http://localhost:PORT/callback`, and not to a
    /// port that happens to be free.
    pub fn callback_port(self, port: u16) -> Self {
        Self { callback_port: Some(port), ..self }
    }

    /// On a host, has the browser come back to this page of yours, which passes the query on with
    /// `user` added: the one who is logged in to your app in that browser.
    pub fn redirect_url(self, url: impl Into<String>) -> Self {
        Self { redirect_url: Some(url.into()), ..self }
    }

    /// Has every run, whatever its user, act as whoever has signed in on this machine.
    pub fn shared(self, is_shared: bool) -> Self {
        Self { is_shared, ..self }
    }

    /// Lets the server name an authorization server at a private address.
    pub fn private_network(self, is_allowed: bool) -> Self {
        Self { allows_private_network: is_allowed, ..self }
    }
}

impl fmt::Debug for McpOAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpOAuth").field("client_id", &self.client_id).finish_non_exhaustive()
    }
}
