//! The store in one SQLite file.

mod blobs;
mod claim;
mod commit;
mod deliveries;
mod erase;
mod files;
mod functions;
mod journal;
mod open;
mod owned;
mod runs;
mod search;
mod segments;
mod sessions;
mod space;
mod sql;
mod store;
mod uploads;
mod users;
mod write;
mod writer;

use std::{
    fmt,
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicU64, mpsc},
    thread::JoinHandle,
};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::{
    sync::{Semaphore, broadcast, oneshot},
    task::{JoinSet, spawn_blocking},
};

use crate::{Result, StoreError};
#[cfg(feature = "postgres")]
pub(crate) use erase::finish_purging;
use files::OpenFiles;
use owned::OwnedRuns;
#[cfg(feature = "postgres")]
pub(crate) use runs::PROGRESS;
use space::Reserve;
use writer::{Announcement, Change, Job, Writer};

const READ_CONNECTIONS: usize = 4;
/// A member that falls this far behind is told that it has missed some.
const NOTICE_BACKLOG: usize = 1024;

/// A store in one SQLite file, which one process holds at a time. Dropping it closes the file.
pub struct SqliteStore {
    path: PathBuf,
    files: Arc<OpenFiles>,
    secret: [u8; 32],
    owned: Arc<OwnedRuns>,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    read_permits: Arc<Semaphore>,
    /// Each job has a caller who waits for it, which bounds their number.
    jobs: mpsc::Sender<Job>,
    notices: broadcast::Sender<Announcement>,
    nodes: AtomicU64,
    writer: Option<JoinHandle<()>>,
    _lock: File,
}

impl SqliteStore {
    /// Opens the file, or makes it. This blocks while an earlier process's work is recovered.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref();
        Self::start(path).map_err(|why| why.on_opening(path.display()))
    }

    fn start(path: &Path) -> Result<Self> {
        let open::Opened { path, db, lock, secret } = open_at_rest(path)?;
        let (owned, notices) =
            (Arc::<OwnedRuns>::default(), broadcast::Sender::new(NOTICE_BACKLOG));
        let files = Arc::new(OpenFiles::new(&path));
        let reserve = lock.try_clone().map(Reserve);
        let reserve = reserve.map_err(|error| StoreError::Failed(format!("{error}.")))?;
        reserve.take();
        let writer = Writer::new(db, files.clone(), reserve, owned.clone(), notices.clone());
        let (jobs, queue) = mpsc::channel();
        let thread = std::thread::Builder::new().name("runstream-store".into());
        let writer = thread
            .spawn(move || writer.serve(&queue))
            .map_err(|error| StoreError::Failed(format!("Its thread did not start: {error}.")))?;
        Ok(Self {
            path,
            files,
            secret,
            owned,
            idle_readers: Arc::default(),
            read_permits: Arc::new(Semaphore::new(READ_CONNECTIONS)),
            jobs,
            notices,
            nodes: AtomicU64::new(0),
            writer: Some(writer),
            _lock: lock,
        })
    }

    async fn send<T>(&self, job: impl FnOnce(oneshot::Sender<Result<T>>) -> Job) -> Result<T> {
        let (reply, outcome) = oneshot::channel();
        self.jobs.send(job(reply)).map_err(|_| StoreError::Closed)?;
        outcome.await.unwrap_or(Err(StoreError::Closed))
    }

    async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Change<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.send(|reply| Job::Shared(writer::shared(work, reply))).await
    }

    /// As [`Self::change`], for work that deletes. If it fails, it is tried with the disk's reserve.
    async fn delete<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Change<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let outcome = self.change(work.clone()).await;
        let Err(StoreError::Failed(_)) = outcome else { return outcome };
        self.send(|reply| {
            let job = vec![writer::shared(work, reply)];
            Job::Alone(Box::new(|writer| drop(writer.with_reserve(|it| _ = it.do_together(job)))))
        })
        .await
    }

    async fn alone<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let checked = |writer: &mut Writer| writer.check_files().and_then(|()| work(writer));
        self.send(|reply| Job::Alone(Box::new(|writer| drop(reply.send(checked(writer)))))).await
    }

    /// A wait for a connection is a task of its own. A caller that is not polled, such as the
    /// reader of a stalled client, would otherwise be handed a permit and keep it from everyone.
    async fn query<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &OwnedRuns) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permits = self.read_permits.clone();
        let (idle, owned, files) =
            (self.idle_readers.clone(), self.owned.clone(), self.files.clone());
        let read = move |permit| {
            let pooled = idle.lock().pop();
            let db = pooled.map_or_else(|| open::connect(files.path()?), Ok)?;
            let outcome = work(&db, &owned);
            idle.lock().push(db);
            drop(permit);
            outcome
        };
        let outcome = match permits.clone().try_acquire_owned() {
            Ok(permit) => spawn_blocking(move || read(Some(permit))).await.ok(),
            Err(_) => {
                let mut task = JoinSet::new();
                task.spawn(async move {
                    let permit = permits.acquire_owned().await.ok();
                    spawn_blocking(move || read(permit)).await
                });
                task.join_next().await.and_then(|joined| joined.ok()?.ok())
            }
        };
        outcome.unwrap_or(Err(StoreError::Closed))
    }
}

/// Opens the file with every event in a segment, and no run owned.
pub(crate) fn open_at_rest(path: &Path) -> Result<open::Opened> {
    let opened = open::open(path)?;
    let db = &opened.db;
    // The disk may be full, with no room to overwrite the journal. Its pages are soon cut off the file.
    db.execute_batch("PRAGMA secure_delete = FAST")?;
    sql::transaction(db, || journal::recover(db).and_then(|()| claim::requeue_all(db)))?;
    db.execute_batch("PRAGMA secure_delete = ON")?;
    Ok(opened)
}

impl Drop for SqliteStore {
    fn drop(&mut self) {
        self.idle_readers.lock().clear();
        self.jobs.send(Job::Close).ok();
        self.writer.take().map(JoinHandle::join);
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").field("path", &self.path).finish_non_exhaustive()
    }
}
