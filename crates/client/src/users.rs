//! What a back end does for its users: their sessions, tokens, secrets, files and usage.

use reqwest::{Method, header::CONTENT_TYPE};
use runstream_protocol::api::{FileInfo, Page, SecretInfo, SessionInfo, UsageQuery, UsageTotal};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Client, ClientError};

impl Client {
    /// As [`Client::create_session`], for one of the owner's users. All its runs are that user's.
    pub async fn create_user_session(
        &self,
        user: &str,
        agent: &str,
        context: Option<Value>,
    ) -> Result<SessionInfo, ClientError> {
        self.post_session(json!({"user": user, "agent": agent, "context": context})).await
    }

    /// Mints a token for a user's sessions with these agents. It can read, send and cancel, for
    /// 15 minutes.
    pub async fn create_user_token(
        &self,
        user: &str,
        agents: &[&str],
    ) -> Result<String, ClientError> {
        #[derive(Deserialize)]
        struct Minted {
            token: String,
        }
        let post = self.transport.post(&["tokens"], &json!({"user": user, "agents": agents}));
        Ok(self.transport.retrying::<Minted>(post).await?.token)
    }

    /// For language bindings: a `POST` under `/v1` that is safe to repeat, with any body.
    #[doc(hidden)]
    pub async fn post_json(&self, path: &[&str], body: &Value) -> Result<Value, ClientError> {
        self.transport.retrying(self.transport.post(path, body)).await
    }

    /// Stores a secret of a user's, in place of any with that name.
    pub async fn set_secret(&self, user: &str, name: &str, value: &str) -> Result<(), ClientError> {
        let path = ["users", segment(user)?, "secrets", segment(name)?];
        let put = self.transport.with_body(Method::PUT, &path, &json!({"value": value}));
        self.transport.retrying(put).await
    }

    /// Deletes a secret of a user's.
    pub async fn delete_secret(&self, user: &str, name: &str) -> Result<(), ClientError> {
        self.delete(&["users", segment(user)?, "secrets", segment(name)?]).await
    }

    /// The names of a user's secrets.
    pub async fn secrets(&self, user: &str) -> Result<Vec<SecretInfo>, ClientError> {
        Ok(self.get::<Page<_>>(&["users", segment(user)?, "secrets"], &()).await?.data)
    }

    /// Erases a user's sessions, runs, files and secrets, and ends their tokens. If it fails, call
    /// it again.
    pub async fn erase_user(&self, user: &str) -> Result<(), ClientError> {
        self.delete(&["users", segment(user)?]).await
    }

    /// A page of totals of runs, tokens and cost.
    pub async fn usage(&self, query: &UsageQuery) -> Result<Page<UsageTotal>, ClientError> {
        self.get(&["usage"], query).await
    }

    /// Stores a file, which a request can then name in its `files`. A token's upload is its own
    /// user's, so only a key needs to name one.
    pub async fn upload(
        &self,
        name: &str,
        content: impl Into<Vec<u8>>,
        user: Option<&str>,
    ) -> Result<FileInfo, ClientError> {
        let query = [("name", Some(name)), ("user", user)];
        let post = self.transport.request(Method::POST, &["files"], &query);
        let post = post.header(CONTENT_TYPE, "application/octet-stream").body(content.into());
        self.transport.once(post).await
    }

    /// Deletes an upload. A run that has been sent it keeps it.
    pub async fn delete_file(&self, id: &str) -> Result<(), ClientError> {
        self.delete(&["files", id]).await
    }
}

/// A URL would lose these names, and so lead to another route.
fn segment(name: &str) -> Result<&str, ClientError> {
    match name {
        "" | "." | ".." => {
            Err(ClientError::invalid_request(format!("`{name}` cannot name a user or a secret.")))
        }
        _ => Ok(name),
    }
}
