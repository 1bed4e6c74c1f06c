//! The sign-ins of the person at this machine: their files, and the port that their browser comes
//! back to.

use std::{
    env,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    net::Ipv4Addr,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use runstream_agent::{Callback, Change, Vault, VaultFuture};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Challenge, OAuth,
    account::{Account, has_state},
    flow::Redirect,
};

/// How long the person has to sign in.
pub(super) const PATIENCE: Duration = Duration::from_secs(900);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: u64 = 64 << 10;
const MAX_CONNECTIONS: usize = 32;

/// One private file for each server, in a folder that is among the files that hold keys.
pub(super) struct LoginFiles;

fn folder() -> io::Result<PathBuf> {
    let named = env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let usual = env::home_dir().map(|home| home.join(".local/state"));
    let state = named.into_iter().chain(usual).find(|path| path.is_absolute());
    let state = state.ok_or_else(|| io::Error::other("neither HOME nor XDG_STATE_HOME is set"))?;
    Ok(state.join("runstream/mcp-logins"))
}

fn read(path: &Path) -> io::Result<Option<String>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => Ok(Some(String::from_utf8_lossy(&read?).into_owned())),
    }
}

/// Puts `new` in the file, or erases it, unless it is `expected` to hold something else.
fn write(folder: &Path, name: &str, expected: Option<&str>, new: Option<&str>) -> io::Result<bool> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let (lock, path) = (File::open(folder)?, folder.join(name));
    lock.lock()?;
    let old = read(&path)?;
    match new {
        _ if expected.is_some() && old.as_deref() != expected => return Ok(false),
        None if old.is_none() => return Ok(false),
        None => fs::remove_file(path)?,
        Some(new) => {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(new.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(path)?;
        }
    }
    lock.sync_all().map(|()| true)
}

async fn in_folder<T: Send + 'static>(
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, String> {
    let folder = folder().map_err(|why| format!("Sign-ins cannot be kept: {why}."))?;
    let failed = format!("Sign-ins cannot be kept in {}", folder.display());
    let done = tokio::task::spawn_blocking(move || work(&folder)).await.map_err(io::Error::other);
    done.flatten().map_err(|why| format!("{failed}: {why}."))
}

impl LoginFiles {
    pub(super) fn has(name: &str) -> bool {
        folder().is_ok_and(|folder| folder.join(name).exists())
    }
}

impl Vault for LoginFiles {
    fn read<'a>(&'a self, _: &'a str, name: &'a str) -> VaultFuture<'a, Option<String>> {
        let name = name.to_owned();
        Box::pin(in_folder(move |folder| read(&folder.join(name))))
    }

    fn write<'a>(&'a self, _: &'a str, name: &'a str, change: Change<'a>) -> VaultFuture<'a, bool> {
        let (expected, new) = match change {
            Change::Set(new) => (None, Some(new.to_owned())),
            Change::Replace(old, new) => (Some(old.to_owned()), Some(new.to_owned())),
            Change::Erase => (None, None),
        };
        let name = name.to_owned();
        Box::pin(in_folder(move |folder| write(folder, &name, expected.as_deref(), new.as_deref())))
    }

    fn callback(&self, _: &str, _: &str, _: Option<&str>) -> Result<Callback, String> {
        Err("A sign-in on this machine has a port of its own.".into())
    }
}

/// Waits on a loopback port for the browser.
pub(super) struct Listener {
    url: String,
    state: String,
    /// The port is free again once the task has ended.
    socket: Weak<TcpListener>,
    /// Fires when the browser has come back.
    arrived: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl OAuth {
    /// The link, and what fires when the browser has come back. `None` if the server has no OAuth.
    pub(super) async fn begin_locally(
        &self,
        account: &Account,
        challenge: &Challenge,
    ) -> Result<Option<(String, CancellationToken)>, String> {
        let mut slot = self.listener.lock().await;
        let waiting =
            slot.as_ref().filter(|it| !it.arrived.is_cancelled() && !it.task.is_finished());
        let (socket, url) =
            match slot.as_ref().and_then(|it| Some((it.socket.upgrade()?, it.url.clone()))) {
                Some(earlier) => earlier,
                None => self
                    .bind()
                    .await
                    .map_err(|why| format!("Cannot listen for the browser: {why}."))?,
            };
        let redirect = Redirect { url, state: None };
        let Some(flow) = account.begin(challenge, &redirect, waiting.is_some()).await? else {
            return Ok(None);
        };
        // Calls that wait with an earlier link go on too, since the new one asks for all of that.
        let arrived = waiting.map(|listener| listener.arrived.clone()).unwrap_or_default();
        if waiting.is_none_or(|listener| listener.state != flow.state) {
            let (name, state) = (account.answer_name(), flow.state.clone());
            let serving = serve(socket.clone(), name, state, arrived.clone());
            let task = AbortOnDropHandle::new(tokio::spawn(async {
                drop(timeout(PATIENCE, serving).await)
            }));
            *slot = Some(Listener {
                url: redirect.url,
                state: flow.state,
                socket: Arc::downgrade(&socket),
                arrived: arrived.clone(),
                task,
            });
        }
        Ok(Some((flow.link, arrived)))
    }

    async fn bind(&self) -> io::Result<(Arc<TcpListener>, String)> {
        let fixed = self.settings.callback_port;
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, fixed.unwrap_or(0))).await?;
        let host = if fixed.is_some() { "localhost" } else { "127.0.0.1" };
        let url = format!("http://{host}:{}/callback", socket.local_addr()?.port());
        Ok((Arc::new(socket), url))
    }

    /// Takes the address that the browser was sent to, where it could not reach this machine.
    pub(super) async fn take_address(
        &self,
        account: &Account,
        address: &str,
    ) -> Result<(), String> {
        let query = address.trim().split_once('?').map_or("", |(_, query)| query);
        let slot = self.listener.lock().await;
        let listener = slot.as_ref().filter(|listener| has_state(query, &listener.state));
        let listener = listener.ok_or("That is not the address at which this sign-in ended.")?;
        LoginFiles.write("", &account.answer_name(), Change::Set(query)).await?;
        listener.arrived.cancel();
        Ok(())
    }
}

/// Browsers open connections that they never use, so each is read on its own.
async fn serve(socket: Arc<TcpListener>, name: String, state: String, arrived: CancellationToken) {
    let mut connections = JoinSet::new();
    while !arrived.is_cancelled() {
        tokio::select! {
            Ok((stream, _)) = socket.accept(), if connections.len() < MAX_CONNECTIONS => {
                connections.spawn(timeout(REQUEST_TIMEOUT, respond(stream, name.clone(), state.clone())));
            }
            Some(done) = connections.join_next() => {
                if matches!(done, Ok(Ok(Ok(true)))) {
                    arrived.cancel();
                }
            }
            else => return,
        }
    }
}

/// Says whether the request was the one awaited.
async fn respond(mut stream: TcpStream, name: String, state: String) -> io::Result<bool> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let query = first.strip_prefix("GET /callback?").and_then(|rest| rest.split(' ').next());
    let query = query.filter(|query| has_state(query, &state));
    let (status, text) = match query {
        Some(query) => match LoginFiles.write("", &name, Change::Set(query)).await {
            Ok(_) => ("200 OK", "You can close this page, and go back to Runstream.".into()),
            Err(why) => ("500 Internal Server Error", why),
        },
        None => ("404 Not Found", "This is not the sign-in that Runstream waits for.".into()),
    };
    let headers = "content-type: text/plain; charset=utf-8\r\nconnection: close";
    let response =
        format!("HTTP/1.1 {status}\r\n{headers}\r\ncontent-length: {}\r\n\r\n{text}", text.len());
    stream.write_all(response.as_bytes()).await.ok();
    Ok(query.is_some())
}
