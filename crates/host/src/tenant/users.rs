//! An owner's users: their secrets, their usage, and erasing them.

use futures_util::{StreamExt, TryStreamExt, stream};
use runstream_agent::Secrets;
use runstream_protocol::{
    Timestamp,
    api::{Page, RunQuery, SecretInfo, SessionQuery, UsageQuery, UsageTotal},
};
use runstream_store::{SecretId, SecretWrite, StoreError, Uploads, UsageFilter};

use super::{
    Tenant,
    checks::{check_user, invalid},
};
use crate::{ErrorClass, HostError};

const MAX_SECRETS: usize = 64;
const MAX_SECRET_BYTES: usize = 16 << 10;
const MAX_NAME_BYTES: usize = 128;
const DELETED_AT_ONCE: usize = 16;

impl Tenant {
    /// Gives the time from which the user has been known, which is now for a new one. A token that
    /// holds it can be checked against [`Tenant::user_since`].
    pub async fn register_user(&self, user: &str) -> Result<Timestamp, HostError> {
        self.wrote(self.store().register_user(self.owner(), self.named_user(user)?).await)
    }

    /// What [`Tenant::register_user`] gave, unless the user has been erased since.
    pub async fn user_since(&self, user: &str) -> Result<Option<Timestamp>, HostError> {
        let row = self.checked(self.store().user(self.owner(), self.named_user(user)?).await)?;
        Ok(row.map(|row| row.created_at))
    }

    /// Stores a secret of a user's, encrypted. A run that begins or resumes from now on has it.
    pub async fn set_secret(
        &self,
        user: &str,
        name: &str,
        value: impl AsRef<str>,
    ) -> Result<(), HostError> {
        let (id, value) = (self.secret_id(user, name)?, value.as_ref());
        if value.trim().len() < Secrets::MIN_BYTES || value.len() > MAX_SECRET_BYTES {
            return Err(invalid(format!(
                "A secret's `value` has at least {} bytes, so that it can be masked, and at most 16 KiB.",
                Secrets::MIN_BYTES
            )));
        }
        let stored = self.secrets(user).await?;
        if stored.len() >= MAX_SECRETS && stored.iter().all(|secret| secret.name != name) {
            return Err(invalid(format!(
                "A user can have {MAX_SECRETS} secrets. Delete one first."
            )));
        }
        let sealed = self.host.services().keyring.seal(&id, value)?;
        self.wrote(self.store().write_secret(id, SecretWrite::Set(sealed)).await).map(drop)
    }

    /// Erases a secret of a user's.
    pub async fn delete_secret(&self, user: &str, name: &str) -> Result<(), HostError> {
        let erased =
            self.store().write_secret(self.secret_id(user, name)?, SecretWrite::Erase).await;
        self.wrote(erased)?.then_some(()).ok_or_else(|| HostError::UnknownSecret(name.into()))
    }

    /// The names of a user's secrets, in order.
    pub async fn secrets(&self, user: &str) -> Result<Vec<SecretInfo>, HostError> {
        let rows =
            self.checked(self.store().secrets(self.owner(), self.named_user(user)?).await)?;
        Ok(rows.into_iter().map(|row| SecretInfo::new(row.id.name, row.updated_at)).collect())
    }

    /// A page of totals. They count each model call as it ends, and outlive the runs that they count.
    pub async fn usage(&self, mut query: UsageQuery) -> Result<Page<UsageTotal>, HostError> {
        query.user = self.user_for(query.user)?;
        let filter = UsageFilter::new(query).map_err(StoreError::from)?;
        self.checked(self.store().usage(self.owner(), filter).await)
    }

    /// Erases a user's sessions, runs, uploads, secrets and workspace, and ends their tokens. What they
    /// have used stays in the totals, under no user. If this fails or is abandoned, call it again.
    pub async fn erase_user(&self, user: &str) -> Result<(), HostError> {
        let (owner, theirs) = (self.owner(), &self.clone().for_user(self.named_user(user)?));
        // First, so that their tokens can add nothing meanwhile.
        self.wrote(self.store().erase_user(owner, user).await)?;
        loop {
            let sessions = theirs.sessions(SessionQuery::default()).await?.data;
            if sessions.is_empty() {
                break;
            }
            each(sessions, |session| async move { theirs.erase_session(&session.id).await })
                .await?;
        }
        // This is for sessions that someone else was deleting.
        while self.wrote(self.store().purge(None).await)? {}
        loop {
            let runs = theirs.runs(RunQuery::default()).await?.data;
            if runs.is_empty() {
                break;
            }
            each(runs, |run| async move {
                match &run.session_id {
                    Some(session) => theirs.erase_session(session).await,
                    None => theirs.erase_run(&run.id, None).await,
                }
            })
            .await?;
        }
        while self
            .wrote(self.store().erase_uploads(Uploads::OfUser(owner.into(), user.into())).await)?
        {
        }
        // Again, for what their cancelled runs have used.
        self.wrote(self.store().erase_user(owner, user).await)?;
        self.store().scrub().await.ok();
        self.host.services().workspaces.erase_user(owner, user).await.map_err(|error| {
            self.view.show_error(HostError::Store(format!(
                "The user's workspace is still there: {error}."
            )))
        })
    }

    fn named_user<'a>(&self, user: &'a str) -> Result<&'a str, HostError> {
        self.user_for(Some(user.into()))?;
        check_user(user).map(|()| user)
    }

    fn secret_id(&self, user: &str, name: &str) -> Result<SecretId, HostError> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let begins_well = name.starts_with(|first: char| !first.is_ascii_digit());
        if !is_plain || !begins_well || name.len() > MAX_NAME_BYTES {
            return Err(invalid(format!(
                "A secret's name has 1 to {MAX_NAME_BYTES} letters, digits and `_`, and no digit first."
            )));
        }
        Ok(SecretId {
            owner: self.owner().into(),
            user: self.named_user(user)?.into(),
            name: name.into(),
        })
    }
}

/// Deletes several things at once. One that has gone already is no failure.
async fn each<T, F>(things: Vec<T>, delete: impl Fn(T) -> F) -> Result<(), HostError>
where
    F: Future<Output = Result<(), HostError>>,
{
    let outcomes = stream::iter(things).map(delete).buffer_unordered(DELETED_AT_ONCE);
    let outcomes = outcomes.map(|outcome| match outcome {
        Err(error) if error.class() == ErrorClass::NotFound => Ok(()),
        other => other,
    });
    outcomes.try_collect().await
}
