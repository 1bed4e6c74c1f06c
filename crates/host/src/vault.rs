//! Users' secrets for the tools that write them, and the links by which a user signs in.

use std::sync::Arc;

use runstream_agent::{Callback, Change, Secrets, Vault, VaultFuture};
use runstream_store::{Repository, SecretId, SecretRow, SecretWrite, StoreError};
use serde_json::json;

use crate::secrets::Keyring;

/// The user under whom a personal host keeps its account's own sign-ins. No real one is so named.
pub(crate) const ACCOUNT: &str = "";
const PERSONAL_OWNER: &str = "default";

/// How a host's users sign in to MCP servers.
#[derive(Clone, Default)]
pub(crate) struct SignIn {
    pub(crate) callback_url: Option<String>,
    pub(crate) audience: Audience,
}

/// Whose the runs are that have no user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Audience {
    /// The program's that the host is part of. They use this machine's sign-ins.
    #[default]
    Program,
    /// One person's, who reaches the host through a server. Their sign-ins are in the store.
    Person,
    /// Anyone's, so they have no sign-ins.
    Anyone,
}

/// What a sign-in's link carries, encrypted, so that any node can read it and nobody can forge it.
pub(crate) struct State {
    /// The secret in which the answer is to be kept.
    pub(crate) id: SecretId,
    /// The browser comes back through the app's page, which must say whose it is.
    pub(crate) needs_user: bool,
}

pub(crate) struct StoreVault {
    store: Repository,
    keyring: Arc<Keyring>,
    settings: SignIn,
}

/// Gives each run its secrets.
pub(crate) struct Vaults {
    vault: Arc<StoreVault>,
    /// Shared by the runs that have no user.
    of_nobody: Secrets,
    /// The same on a personal host.
    of_account: Secrets,
}

impl Vaults {
    pub(crate) fn new(store: Repository, keyring: Arc<Keyring>, settings: SignIn) -> Self {
        let vault = Arc::new(StoreVault { store, keyring, settings });
        let of_account =
            Secrets::of(json!([PERSONAL_OWNER, ACCOUNT]).to_string()).in_vault(vault.clone());
        Self { of_nobody: Secrets::default().in_vault(vault.clone()), of_account, vault }
    }

    pub(crate) async fn secrets(
        &self,
        owner: &str,
        user: Option<&str>,
    ) -> Result<Secrets, StoreError> {
        let StoreVault { store, keyring, settings } = &*self.vault;
        let secrets = match user {
            Some(user) => keyring.secrets_of(&**store, owner, user).await?,
            None => {
                return Ok(match (settings.audience, owner == PERSONAL_OWNER) {
                    (Audience::Program, true) if settings.callback_url.is_none() => {
                        Secrets::default()
                    }
                    (Audience::Person, true) => self.of_account.clone(),
                    _ => self.of_nobody.clone(),
                });
            }
        };
        Ok(secrets.in_vault(self.vault.clone()))
    }

    /// What this `state` says, if we made it.
    pub(crate) fn open_state(&self, state: &str) -> Option<State> {
        let row = SecretRow {
            id: SecretId::default(),
            sealed: hex::decode(state).ok()?,
            updated_at: Default::default(),
        };
        let (owner, user, name, needs_user) =
            serde_json::from_str(&self.vault.keyring.unseal(&row)?.0).ok()?;
        Some(State { id: SecretId { owner, user, name }, needs_user })
    }
}

impl StoreVault {
    async fn row(&self, id: &SecretId) -> Result<Option<(Vec<u8>, String)>, String> {
        let rows = self.store.secrets(&id.owner, &id.user).await.map_err(|it| it.to_string())?;
        let row = rows.into_iter().find(|row| row.id == *id);
        Ok(row.and_then(|row| Some((row.sealed.clone(), self.keyring.unseal(&row)?.0))))
    }
}

fn secret_id(holder: &str, name: &str) -> Result<SecretId, String> {
    let (owner, user) = serde_json::from_str(holder).map_err(|_| "The run has no user.")?;
    Ok(SecretId { owner, user, name: name.into() })
}

impl Vault for StoreVault {
    fn read<'a>(&'a self, holder: &'a str, name: &'a str) -> VaultFuture<'a, Option<String>> {
        Box::pin(
            async move { Ok(self.row(&secret_id(holder, name)?).await?.map(|(_, value)| value)) },
        )
    }

    fn write<'a>(
        &'a self,
        holder: &'a str,
        name: &'a str,
        change: Change<'a>,
    ) -> VaultFuture<'a, bool> {
        Box::pin(async move {
            let id = secret_id(holder, name)?;
            let seal = |value| self.keyring.seal(&id, value).map_err(|error| error.to_string());
            let write = match change {
                Change::Set(value) => SecretWrite::Set(seal(value)?),
                Change::Erase => SecretWrite::Erase,
                Change::Replace(old, new) => match self.row(&id).await? {
                    Some((sealed, value)) if value == old => {
                        SecretWrite::Reseal(sealed, seal(new)?)
                    }
                    _ => return Ok(false),
                },
            };
            self.store.write_secret(id, write).await.map_err(|error| error.to_string())
        })
    }

    fn callback(&self, holder: &str, name: &str, page: Option<&str>) -> Result<Callback, String> {
        let SecretId { owner, user, name } = secret_id(holder, name)?;
        let state = json!([owner, user, name, page.is_some() && user != ACCOUNT]);
        let sealed = self.keyring.seal(&SecretId::default(), &state.to_string());
        let state = hex::encode(sealed.map_err(|error| error.to_string())?);
        Ok(Callback {
            url: page.or(self.settings.callback_url.as_deref()).map(String::from),
            state,
        })
    }
}
