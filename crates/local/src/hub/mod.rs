//! Fills the Hugging Face cache, in the layout and with the locks that its own tools use:
//!
//! ```text
//! models--OWNER--NAME/refs/main               the commit that is in use
//!                    /blobs/ETAG              a file's content
//!                    /snapshots/COMMIT/FILE   a link to its blob
//!                    /.no_exist/COMMIT/FILE   marks a file that the commit lacks
//! .locks/models--OWNER--NAME/ETAG.lock
//! ```

mod client;
mod progress;

use std::{
    fs::TryLockError,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::fs;

use self::client::{Client, Lookup, RemoteFile};
use crate::{LoadError, LoadOptions, error::Cause};

/// Whether `name` is safe as one segment of both a path and a URL.
pub(crate) fn is_plain_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    !name.is_empty() && !name.starts_with('.') && name.chars().all(is_plain)
}

/// One model on the hub, and its part of the cache.
pub(crate) struct Repository {
    name: String,
    options: LoadOptions,
    folder: PathBuf,
    locks: PathBuf,
    /// Fixed by the first file, so that all the files are of one version.
    commit: Option<String>,
    /// Made only when something is missing: a cached model loads with no certificates at hand.
    client: Option<Client>,
}

impl Repository {
    pub(crate) async fn open(name: &str, options: LoadOptions) -> Result<Self, LoadError> {
        let cache = options.cache_dir.as_ref().ok_or_else(|| {
            LoadError::Download("there is no home folder to keep models in. Set HF_HOME".into())
        })?;
        let key = format!("models--{}", name.replace('/', "--"));
        let (folder, locks) = (cache.join(&key), cache.join(".locks").join(&key));
        let commit = fs::read_to_string(folder.join("refs/main")).await.ok();
        let commit = commit.map(|text| text.trim().to_owned()).filter(|text| is_plain_name(text));
        Ok(Self { name: name.into(), options, folder, locks, commit, client: None })
    }

    pub(crate) fn is_offline(&self) -> bool {
        self.options.offline
    }

    pub(crate) fn snapshot(&self) -> Option<PathBuf> {
        Some(self.folder.join("snapshots").join(self.commit.as_ref()?))
    }

    /// Downloads a file into the snapshot. `None` if there is no such file, or when offline.
    pub(crate) async fn fetch(&mut self, file: &str) -> Result<Option<PathBuf>, LoadError> {
        self.try_fetch(file).await.map_err(|cause| match cause.downcast::<LoadError>() {
            Ok(error) => *error,
            Err(cause) => {
                let advice = if cause.is::<io::Error>() {
                    format!(
                        "Make room in {}, or set HF_HOME to a folder that you can write to",
                        self.folder.display()
                    )
                } else {
                    "Check the network, any proxy and HF_ENDPOINT, then try again: the download \
                     goes on from where it stopped"
                        .into()
                };
                let (name, cause) = (&self.name, describe(cause));
                LoadError::Download(format!(
                    "cannot download {file} of `{name}`: {cause}. {advice}"
                ))
            }
        })
    }

    async fn try_fetch(&mut self, file: &str) -> Result<Option<PathBuf>, Cause> {
        let absences = self.folder.join(".no_exist");
        let absence = self.commit.as_ref().map(|commit| absences.join(commit).join(file));
        if self.is_offline() || absence.as_ref().is_some_and(|mark| mark.exists()) {
            return Ok(None);
        }
        let client = match &self.client {
            Some(client) => client.clone(),
            None => self.client.insert(Client::new(&self.name, &self.options).await?).clone(),
        };
        let remote = match (client.look_up(self.commit.as_deref(), file).await?, absence) {
            (Lookup::Found(remote), _) => remote,
            (Lookup::Absent, Some(mark)) => {
                // The mark only saves a request, so a cache that cannot be written does without.
                let _ = write(&mark, "").await;
                return Ok(None);
            }
            (Lookup::Absent, None) => {
                return Err(self.not_found(&format!("has no such model, or it has no {file}")));
            }
            (Lookup::Refused(status), _) => {
                return Err(self.not_found(&format!("has no such model, or refuses it ({status})")));
            }
        };
        let path = self.store(&client, &remote).await?;
        if self.commit.is_none() {
            write(&self.folder.join("refs/main"), &remote.commit).await?;
            self.commit = Some(remote.commit);
        }
        Ok(Some(path))
    }

    /// A blob gets its name only when it is whole, and its link only after that.
    async fn store(&self, client: &Client, remote: &RemoteFile) -> Result<PathBuf, Cause> {
        let blobs = self.folder.join("blobs");
        let snapshot = self.folder.join("snapshots").join(&remote.commit);
        for folder in [&blobs, &snapshot, &self.locks] {
            fs::create_dir_all(folder).await?;
        }
        let _lock = lock(&self.locks.join(format!("{}.lock", remote.etag))).await?;
        let (blob, link) = (blobs.join(&remote.etag), snapshot.join(&remote.name));
        if fs::try_exists(&link).await? {
            return Ok(link);
        }
        if !fs::try_exists(&blob).await? {
            let partial = blobs.join(format!("{}.incomplete", remote.etag));
            let bar = progress::bar(self.options.progress, &self.name, remote);
            client.download(remote, &partial, &bar).await?;
            fs::rename(&partial, &blob).await?;
        }
        // A link whose blob was deleted may still be in the way.
        let _ = fs::remove_file(&link).await;
        #[cfg(unix)]
        if fs::symlink(Path::new("../../blobs").join(&remote.etag), &link).await.is_ok() {
            return Ok(link);
        }
        // Where there are no links, the cache keeps the file itself in the snapshot.
        fs::rename(&blob, &link).await?;
        Ok(link)
    }

    fn not_found(&self, answer: &str) -> Cause {
        Box::new(LoadError::NotFound(format!(
            "there is no folder `{}`, and the Hugging Face hub {answer}. Check the name. For a \
             gated or private model, get access on its page and set HF_TOKEN",
            self.name
        )))
    }
}

/// Waits for any other process that is downloading the same file. It polls so that it can be dropped.
async fn lock(path: &Path) -> io::Result<std::fs::File> {
    let file = fs::File::create(path).await?.into_std().await;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(100)).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

async fn write(path: &Path, text: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).await?;
    }
    fs::write(path, text).await
}

/// The innermost cause. It says the most, and unlike the outer ones holds no signed URL.
fn describe(cause: Cause) -> String {
    let cause: Cause = match cause.downcast::<reqwest::Error>() {
        Ok(error) => error.without_url().into(),
        Err(other) => other,
    };
    let mut innermost: &dyn std::error::Error = &*cause;
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    innermost.to_string()
}
