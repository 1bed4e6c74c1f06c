//! What is kept of users and their work, which a store and a server give in the same form.

use std::{
    io,
    path::{Path, PathBuf},
};

use futures_util::{Stream, StreamExt, stream};
use runstream::{
    HostError, RunId, RunQuery, SessionId, SessionQuery, Tenant, UsageQuery, client::Client,
};
use serde::Deserialize;
use serde_json::json;
use tokio::{fs, io::AsyncReadExt};
use tokio_util::bytes::Bytes;

use crate::outcome::{Failure, Outcome};

/// How much of a file is read at a time.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Sessions(SessionQuery),
    Runs(RunQuery),
    Usage(UsageQuery),
    DeleteSession(SessionId),
    DeleteRun(RunId, Option<SessionId>),
    /// With no `path`, the content comes beside the request.
    Upload {
        name: String,
        user: Option<String>,
        path: Option<PathBuf>,
    },
    DeleteFile(String),
    SetSecret(String, String, String),
    Secrets(String),
    DeleteSecret(String, String),
    EraseUser(String),
}

impl Request {
    pub(crate) async fn ask_store(self, tenant: Tenant, content: Vec<u8>) -> Outcome {
        Ok(match self {
            Self::Sessions(query) => json!(tenant.sessions(query).await?),
            Self::Runs(query) => json!(tenant.runs(query).await?),
            Self::Usage(query) => json!(tenant.usage(query).await?),
            Self::DeleteSession(id) => json!(tenant.delete_session(&id).await?),
            Self::DeleteRun(id, None) => json!(tenant.delete_run(&id).await?),
            Self::DeleteRun(id, Some(session)) => json!(tenant.delete_run_in(&session, &id).await?),
            Self::Upload { name, user, path } => {
                let body = match path {
                    Some(path) => {
                        let file = fs::File::open(&path).await;
                        chunks(file.map_err(|why| unreadable(&path, &why))?).boxed()
                    }
                    None => stream::iter([Ok(content.into())]).boxed(),
                };
                let tenant = user.into_iter().fold(tenant, Tenant::for_user);
                json!(tenant.upload(&name, body).await?)
            }
            Self::DeleteFile(id) => json!(tenant.delete_file(&id).await?),
            Self::SetSecret(user, name, value) => {
                json!(tenant.set_secret(&user, &name, value).await?)
            }
            Self::Secrets(user) => json!(tenant.secrets(&user).await?),
            Self::DeleteSecret(user, name) => json!(tenant.delete_secret(&user, &name).await?),
            Self::EraseUser(user) => json!(tenant.erase_user(&user).await?),
        })
    }

    pub(crate) async fn ask_server(self, client: Client, content: Vec<u8>) -> Outcome {
        Ok(match self {
            Self::Sessions(query) => json!(client.sessions(&query).await?),
            Self::Runs(query) => json!(client.runs(&query).await?),
            Self::Usage(query) => json!(client.usage(&query).await?),
            Self::DeleteSession(id) => json!(client.delete_session(&id).await?),
            Self::DeleteRun(id, None) => json!(client.delete_run(&id).await?),
            Self::DeleteRun(id, Some(session)) => json!(client.delete_run_in(&session, &id).await?),
            Self::Upload { name, user, path } => {
                let content = match path {
                    Some(path) => fs::read(&path).await.map_err(|why| unreadable(&path, &why))?,
                    None => content,
                };
                json!(client.upload(&name, content, user.as_deref()).await?)
            }
            Self::DeleteFile(id) => json!(client.delete_file(&id).await?),
            Self::SetSecret(user, name, value) => {
                json!(client.set_secret(&user, &name, &value).await?)
            }
            Self::Secrets(user) => json!(client.secrets(&user).await?),
            Self::DeleteSecret(user, name) => json!(client.delete_secret(&user, &name).await?),
            Self::EraseUser(user) => json!(client.erase_user(&user).await?),
        })
    }
}

fn chunks(file: fs::File) -> impl Stream<Item = Result<Bytes, HostError>> {
    stream::try_unfold(file, |mut file| async move {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        match file.read_buf(&mut chunk).await {
            Ok(0) => Ok(None),
            Ok(_) => Ok(Some((chunk.into(), file))),
            Err(why) => Err(HostError::Invalid(format!("The file cannot be read: {why}."))),
        }
    })
}

fn unreadable(path: &Path, why: &io::Error) -> Failure {
    Failure::request("invalid_attachment", format_args!("Cannot read {}: {why}.", path.display()))
}
