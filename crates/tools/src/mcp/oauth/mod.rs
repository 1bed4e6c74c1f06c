//! Signing users in to a server with OAuth.
//!
//! [`flow`] speaks the protocol, through the MCP client's own support. [`account`] keeps what one
//! person has been granted: among their secrets on a host, and otherwise in a file ([`local`]).

mod account;
mod flow;
mod local;
mod login;
mod settings;

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicBool, Ordering},
};

use runstream_agent::{Hold, MissingSecret, NeedsInput, RunContext, ToolError};

use self::{
    account::Account,
    flow::Redirect,
    local::{Listener, LoginFiles},
};
pub use self::{login::McpLogin, settings::McpOAuth};
use super::{Address, McpServer, fault::Challenge, tool::hash_of_pair};

/// An access token.
#[derive(Clone, PartialEq)]
pub(super) struct Token {
    secret: String,
    /// Names the consent that it comes from.
    pub(super) grant: String,
}

/// The token that a connection sends, which changes as it is refreshed.
#[derive(Clone, Default)]
pub(super) struct Bearer(Arc<Mutex<Option<String>>>);

impl Bearer {
    pub(super) fn get(&self) -> Option<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set(&self, token: &Token) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(token.secret.clone());
    }
}

pub(super) struct OAuth {
    server: String,
    url: String,
    settings: McpOAuth,
    /// The name of the secret, or of the file, that holds a person's grant.
    secret_name: String,
    /// Until there is a sign that the server wants tokens, nobody's are looked for.
    is_wanted: AtomicBool,
    /// One is held while a person's sign-in is begun, so that calls side by side share a link.
    beginning: [tokio::sync::Mutex<()>; 32],
    /// Waits for the browser of the person at this machine.
    listener: tokio::sync::Mutex<Option<Listener>>,
}

impl OAuth {
    pub(super) fn of(server: &McpServer) -> Option<Arc<Self>> {
        let (Address::Url(url), true) = (&server.address, server.may_use_oauth()) else {
            return None;
        };
        let name =
            server.name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let secret_name = format!("MCP_{name:.64}_{:08X}", hash_of_pair(&server.name, url));
        Some(Arc::new(Self {
            server: server.name.clone(),
            url: url.clone(),
            settings: server.oauth.clone().unwrap_or_default(),
            is_wanted: AtomicBool::new(server.oauth.is_some() || LoginFiles::has(&secret_name)),
            secret_name,
            beginning: Default::default(),
            listener: Default::default(),
        }))
    }

    pub(super) fn note_wanted(&self) {
        self.is_wanted.store(true, Ordering::Relaxed);
    }

    /// Fails with `refusal` unless the server that has refused us offers OAuth.
    pub(super) async fn confirm(
        &self,
        challenge: &Challenge,
        refusal: String,
    ) -> Result<(), String> {
        if !challenge.header.as_ref().is_some_and(|header| header.contains("resource_metadata")) {
            self.discover(challenge.header.as_deref()).await.ok().flatten().ok_or(refusal)?;
        }
        self.note_wanted();
        Ok(())
    }

    /// The run's user's token, refreshed if it is about to expire or is the one that was `refused`.
    pub(super) async fn token(
        self: &Arc<Self>,
        run: &RunContext,
        refused: Option<&Token>,
    ) -> Result<Option<Token>, String> {
        match self.is_wanted.load(Ordering::Relaxed).then(|| self.account(run)) {
            Some(Ok(account)) => account.token(refused).await,
            _ => Ok(None),
        }
    }

    /// Why the user's latest sign-in gave no token, if it did not.
    pub(super) async fn failure(self: &Arc<Self>, run: &RunContext) -> Option<String> {
        self.account(run).ok()?.load().await.ok()??.failure
    }

    /// The request for the user's consent. `refusal` is the error if the server has no OAuth.
    pub(super) async fn ask(
        self: &Arc<Self>,
        run: &RunContext,
        challenge: &Challenge,
        refusal: String,
    ) -> Result<NeedsInput, ToolError> {
        let (account, server) = (self.account(run)?, &self.server);
        let turn = hash_of_pair(&account.holder, "") as usize % self.beginning.len();
        let _alone = self.beginning[turn].lock().await;
        let (url, hold) = match run.secrets().vault() {
            _ if self.settings.is_shared
                && (run.user().is_some() || run.secrets().vault().is_some()) =>
            {
                let advice = format!("Its operator must run `runstream mcp login {server}`.");
                return Err(
                    MissingSecret(format!("Nobody is signed in to {server}. {advice}")).into()
                );
            }
            Some(vault) => {
                let page = self.settings.redirect_url.as_deref();
                let callback = vault.callback(&account.holder, &account.answer_name(), page)?;
                let url = callback.url.ok_or(
                    "The user must sign in, and the server has no page that can tell who comes \
                     back. Its operator must set `oauth.redirect_url`.",
                )?;
                let redirect = Redirect { url, state: Some(callback.state) };
                (account.begin(challenge, &redirect, true).await?.ok_or(refusal)?.link, None)
            }
            None => {
                let (url, arrived) =
                    self.begin_locally(&account, challenge).await?.ok_or(refusal)?;
                (url, Some(Hold { settled: arrived, ..Hold::default() }))
            }
        };
        let message = match challenge.lacks_scope {
            true => format!("Give {server} the further access that this needs."),
            false => format!("Sign in to {server} to go on."),
        };
        Ok(NeedsInput::authorization(message, url).hold(hold))
    }

    /// The account on this machine never stands in for a user, unless it is said to be shared.
    fn account(self: &Arc<Self>, run: &RunContext) -> Result<Account, MissingSecret> {
        let (server, secrets) = (&self.server, run.secrets());
        match secrets.vault() {
            _ if self.settings.is_shared => Ok(self.local_account()),
            None if run.user().is_none() => Ok(self.local_account()),
            Some(vault) if !secrets.holder().is_empty() => Ok(Account {
                oauth: self.clone(),
                vault: vault.clone(),
                holder: secrets.holder().into(),
            }),
            Some(_) => Err(MissingSecret(format!(
                "Each user signs in to {server}, and this run has no user. Give it one, or have \
                 all runs share one sign-in with `oauth.shared`."
            ))),
            None => Err(MissingSecret(format!(
                "Each user signs in to {server}, and only a host or a server can keep their tokens."
            ))),
        }
    }

    fn local_account(self: &Arc<Self>) -> Account {
        Account { oauth: self.clone(), vault: Arc::new(LoginFiles), holder: String::new() }
    }
}
