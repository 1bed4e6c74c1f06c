//! Signing in ahead of any run, as `runstream mcp login` does.

use std::{fmt, sync::Arc};

use tokio_util::sync::CancellationToken;

use super::{super::link::Link, Challenge, McpServer, OAuth};
use crate::SetupError;

/// A sign-in that waits for the person at this machine to open [`url`](Self::url).
pub struct McpLogin {
    oauth: Arc<OAuth>,
    url: String,
    arrived: CancellationToken,
}

fn oauth_of(server: &McpServer) -> Result<Arc<OAuth>, String> {
    OAuth::of(server).ok_or_else(|| {
        format!(
            "The MCP server {:?} has a command or a credential of its own, so there is nothing to sign in to.",
            server.name
        )
    })
}

impl McpLogin {
    pub(in crate::mcp) async fn begin(server: &McpServer) -> Result<Self, String> {
        let (oauth, link) = (oauth_of(server)?, Link::new(server.clone()));
        let challenge = match link.session().await {
            Ok(_) => Challenge { lacks_scope: false, header: None },
            Err(failure) => failure.challenge.ok_or(failure.message)?,
        };
        link.shutdown().await;
        let begun = oauth.begin_locally(&oauth.local_account(), &challenge).await?;
        let none = || format!("The MCP server {:?} does not offer OAuth sign-in.", server.name);
        let (url, arrived) = begun.ok_or_else(none)?;
        Ok(Self { oauth, url, arrived })
    }

    pub(in crate::mcp) async fn forget(server: &McpServer) -> Result<bool, String> {
        oauth_of(server)?.local_account().erase().await
    }

    /// The page at which to sign in.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// For a browser on another machine: takes the address at which it ended up.
    pub async fn redirected_to(&self, address: &str) -> Result<(), SetupError> {
        self.oauth.take_address(&self.oauth.local_account(), address).await.map_err(SetupError)
    }

    /// Waits for the browser to come back, and then gets the tokens and keeps them.
    pub async fn finish(&self) -> Result<(), SetupError> {
        let late = |_| SetupError("Nobody finished the sign-in within 15 minutes.".into());
        tokio::time::timeout(super::local::PATIENCE, self.arrived.cancelled())
            .await
            .map_err(late)?;
        let account = self.oauth.local_account();
        let token = account.token(None).await.map_err(SetupError)?;
        match account.load().await.map_err(SetupError)?.and_then(|record| record.failure) {
            Some(failure) => Err(SetupError(failure)),
            None => token.map(drop).ok_or_else(|| SetupError("The sign-in gave no token.".into())),
        }
    }
}

impl fmt::Debug for McpLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpLogin").field("server", &self.oauth.server).finish_non_exhaustive()
    }
}
