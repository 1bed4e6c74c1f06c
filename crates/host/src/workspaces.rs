//! Whose workspace a run's built-in tools work in, and where that is kept.
//!
//! A workspace is named by a key: a relative path that says whose it is, such as `shop/files`,
//! `shop/users/HASH` or `shop/sessions/ID/MADE`. A run's key is chosen as it begins and logged in its options, so it is
//! the same for every later host.

use std::{
    env, fs, io,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use runstream_agent::Placement;
use runstream_protocol::{SessionId, api::SessionInfo};
use runstream_store::{Claimed, Runs, Store};
use sha2::{Digest, Sha256};

use crate::secrets;

/// In the options of a request, in place of a key: the run is to have its session's workspace.
pub(crate) const OF_SESSION: &str = "session";
const SESSIONS: &str = "sessions";

/// What a host's builder is told.
pub(crate) struct Settings {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) sole_owner: Option<String>,
    pub(crate) is_shared: bool,
}

pub(crate) struct Workspaces {
    settings: Settings,
    /// Holds those of this store.
    folder: Option<PathBuf>,
    in_root: Arc<Placement>,
}

impl Workspaces {
    pub(crate) fn new(settings: Settings, store: Option<&Path>, secret: &[u8; 32]) -> Self {
        let may_move = store.is_none();
        let beside_store = store.map(|file| file.with_added_extension("workspaces"));
        let state = || {
            let named =
                env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
            Some(
                named
                    .or_else(|| Some(env::home_dir()?.join(".local/state")))?
                    .join("runstream/workspaces"),
            )
        };
        let all = settings.folder.clone().or(beside_store).or_else(state);
        let all = all.and_then(|folder| std::path::absolute(folder).ok());
        // Two stores may be given one folder, and have owners of one name.
        let id = hex::encode(&Sha256::digest(secret)[..6]);
        let store = store.and_then(|file| std::path::absolute(file).ok());
        let key = store.as_deref().map(secrets::key_file);
        let private = store.into_iter().chain(key).chain(all.clone()).collect();
        let in_root = Arc::new(Placement { workspace: None, private, may_move });
        Self { settings, folder: all.map(|folder| folder.join(id)), in_root }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.settings.is_shared
    }

    /// Whether the owner's own runs work in their agent's root.
    pub(crate) fn is_sole_owner(&self, owner: &str) -> bool {
        self.settings.sole_owner.as_deref() == Some(owner)
    }

    /// The key for a run that is about to begin, or `None` for the root. `session` is given if the
    /// run is to have that one's own workspace. A run that `has_files` to be copied never gets the root.
    pub(crate) fn choose(
        &self,
        run: &Claimed,
        session: Option<&SessionInfo>,
        has_files: bool,
    ) -> Option<String> {
        match (&run.user, session) {
            _ if self.settings.is_shared => None,
            (Some(user), _) => Some(user_key(&run.owner, user)),
            (None, Some(session)) => Some(session_key(&run.owner, session)),
            (None, None) if self.is_sole_owner(&run.owner) && !has_files => None,
            (None, None) => Some(format!("{}/files", encode(&run.owner))),
        }
    }

    /// A name that two hosts agree on only if they keep workspaces in the very same folder.
    pub(crate) fn folder_id(&self) -> String {
        let new = runstream_agent::new_run_id().to_string();
        let read = || {
            let folder = self.make_folder()?;
            let file = tempfile::NamedTempFile::new_in(folder)?;
            fs::write(&file, &new)?;
            // It fails if another host has given the folder a name.
            file.persist_noclobber(folder.join(".id")).ok();
            fs::read_to_string(folder.join(".id"))
        };
        read().unwrap_or(new)
    }

    /// A file with no name, on the disk of the workspaces. The temporary folder may be in memory.
    pub(crate) async fn spool(&self) -> io::Result<tokio::fs::File> {
        let folder = self.make_folder().map_or_else(|_| env::temp_dir(), Path::to_owned);
        Ok(tokio::task::spawn_blocking(|| tempfile::tempfile_in(folder)).await??.into())
    }

    fn make_folder(&self) -> io::Result<&Path> {
        let (folder, mut builder) =
            (self.folder.as_deref().ok_or(io::ErrorKind::NotFound)?, fs::DirBuilder::new());
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder).map(|()| folder)
    }

    pub(crate) async fn erase_user(&self, owner: &str, user: &str) -> io::Result<()> {
        let Some(folder) = self.folder.as_ref().map(|all| all.join(user_key(owner, user))) else {
            return Ok(());
        };
        tokio::task::spawn_blocking(move || delete(&folder)).await?
    }

    pub(crate) fn place(&self, key: Option<&str>) -> Arc<Placement> {
        let Some(key) = key else { return self.in_root.clone() };
        let is_plain = Path::new(key).components().all(|it| matches!(it, Component::Normal(_)));
        let workspace = match &self.folder {
            Some(folder) if is_plain => Ok(folder.join(key)),
            Some(_) => Err("its name in the log is damaged".to_owned()),
            None => Err("there is no home folder to keep it in".to_owned()),
        };
        let Placement { private, may_move, .. } = &*self.in_root;
        Arc::new(Placement {
            workspace: Some(workspace),
            private: private.clone(),
            may_move: *may_move,
        })
    }

    /// Deletes the workspaces of the sessions of this id that are no longer in the store.
    pub(crate) async fn tidy_session(&self, store: &dyn Store, owner: &str, id: &SessionId) {
        let Some(all) = &self.folder else { return };
        let folder = all.join(encode(owner)).join(SESSIONS).join(encode_id(id));
        // They are listed first, so that none is of a session that was made after we asked.
        let mut stale = list(&folder).await;
        if stale.is_empty() {
            return;
        }
        match store.session(owner, id, Runs::None).await {
            Ok(Some(row)) => stale.retain(|it| *it != all.join(session_key(owner, &row.info))),
            Ok(None) => {}
            Err(_) => return,
        }
        let deleted = tokio::task::spawn_blocking(move || {
            stale.iter().try_for_each(|it| delete(it)).map(|()| drop(fs::remove_dir(folder)))
        });
        if let Ok(Err(error)) = deleted.await {
            tracing::warn!(%error, session = %id, "A deleted session's workspace is still there.");
        }
    }

    /// As [`Self::tidy_session`], for every session.
    pub(crate) async fn sweep(&self, store: &dyn Store) {
        let Some(all) = &self.folder else { return };
        for of_owner in list(all).await {
            for of_id in list(&of_owner.join(SESSIONS)).await {
                if let (Some(owner), Some(id)) = (decode(&of_owner), decode(&of_id)) {
                    self.tidy_session(store, &owner, &id.into()).await;
                }
            }
        }
    }
}

pub(crate) fn is_of_session(key: &str) -> bool {
    key == OF_SESSION || key.split('/').nth(1) == Some(SESSIONS)
}

/// A user's name can be too long for a file's, and is left in no path or log.
fn user_key(owner: &str, user: &str) -> String {
    format!("{}/users/{}", encode(owner), hex::encode(&Sha256::digest(user)[..16]))
}

/// A session that is made again under the same id is another session.
fn session_key(owner: &str, session: &SessionInfo) -> String {
    let (owner, id) = (encode(owner), encode_id(&session.id));
    format!("{owner}/{SESSIONS}/{id}/{}", session.created_at.unix_millis())
}

/// Any text as one file name, which no other text has even where case is ignored.
fn encode(name: &str) -> String {
    escape(name, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_-".contains(&byte))
}

/// An id can be too long to escape its capitals. The time at which it was made follows it.
fn encode_id(id: &SessionId) -> String {
    let has_only_dots = id.as_str().bytes().all(|byte| byte == b'.') && id.as_str().len() <= 2;
    escape(id.as_str(), |byte| {
        !has_only_dots && (byte.is_ascii_alphanumeric() || b"_-.:@".contains(&byte))
    })
}

fn escape(name: &str, is_plain: impl Fn(u8) -> bool) -> String {
    let piece =
        |byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02x}") };
    if name.is_empty() { "%".into() } else { name.bytes().map(piece).collect() }
}

fn decode(path: &Path) -> Option<String> {
    let mut pieces =
        path.file_name()?.to_str().map(|it| if it == "%" { "" } else { it })?.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}

async fn list(folder: &Path) -> Vec<PathBuf> {
    let folder = folder.to_owned();
    let read =
        || fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    tokio::task::spawn_blocking(read).await.unwrap_or_default()
}

/// Tools such as Go's leave folders that their owner must first be allowed to change.
fn delete(folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    if fs::remove_dir_all(folder).is_err() {
        let mut folders = vec![folder.to_owned()];
        while let Some(folder) = folders.pop() {
            let _ =
                fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700));
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let below = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(below.map(|it| it.path()));
        }
    }
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
