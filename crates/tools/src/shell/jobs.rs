//! The commands that a conversation has in the background. Each is a job, with a task of its own.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, RandomState},
    io,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use runstream_agent::ConversationScope;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{Mode, command::ShellCommand, output::Exit};
use crate::sandbox::Shared;

pub(super) const ID_PREFIX: &str = "job_";
pub(super) const ID_DIGITS: usize = 8;
/// Of output that has not been read, the latest is kept: this much at most, and half of it at least.
const MAX_UNREAD_BYTES: usize = 128 << 10;
/// How many run at once for one user, and in the whole process.
const MAX_OF_USER: usize = 16;
const MAX_IN_ALL: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// How many a conversation has at once.
    pub(crate) count: usize,
    /// They are stopped when their conversation has had no step for this long.
    pub(crate) idle: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { count: 8, idle: Duration::from_secs(3600) }
    }
}

/// Those of one conversation. Their tasks keep it alive.
#[derive(Default)]
pub(super) struct Jobs {
    /// Oldest first. One that has ended stays until that has been read.
    all: Mutex<Vec<Arc<Job>>>,
    last_used: Mutex<Option<Instant>>,
    /// By root.
    sandboxes: tokio::sync::Mutex<HashMap<PathBuf, Weak<Shared>>>,
}

/// A command in the background.
pub struct Job {
    /// Random, so that one from before a restart names no other command.
    pub id: String,
    /// As the model wrote it.
    pub command: String,
    /// Kills it, and has it forgotten.
    pub(super) stop: CancellationToken,
    pub(super) progress: watch::Sender<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    pub(super) unread: String,
    /// How many bytes came before those, and were not kept.
    pub(super) dropped: usize,
    pub(super) end: Option<io::Result<Exit>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Job {
    /// Those of a conversation that are still running, oldest first.
    pub fn running_in(scope: &ConversationScope) -> Vec<Arc<Self>> {
        Jobs::of(scope).list().into_iter().filter(|job| job.is_running()).collect()
    }

    /// Returns when all its processes are gone.
    pub async fn kill(&self) {
        self.stop.cancel();
        drop(self.progress.subscribe().wait_for(|progress| progress.end.is_some()).await);
    }

    pub(super) fn is_running(&self) -> bool {
        self.progress.borrow().end.is_none()
    }
}

impl Progress {
    fn push(&mut self, text: &str) {
        self.unread.push_str(text);
        if self.unread.len() > MAX_UNREAD_BYTES {
            let least = self.unread.ceil_char_boundary(self.unread.len() - MAX_UNREAD_BYTES / 2);
            // Half a line may be half of something that a guardrail would catch.
            let start = self.unread[..least].rfind('\n').filter(|at| *at > least / 2);
            self.dropped += self.unread.drain(..start.map_or(least, |at| at + 1)).as_str().len();
        }
    }
}

impl Jobs {
    /// To ask for them counts as a use of the conversation.
    pub(super) fn of(scope: &ConversationScope) -> Arc<Self> {
        let jobs = scope.state::<Self>();
        *lock(&jobs.last_used) = Some(Instant::now());
        jobs
    }

    pub(super) fn list(&self) -> Vec<Arc<Job>> {
        lock(&self.all).iter().filter(|job| !job.stop.is_cancelled()).cloned().collect()
    }

    /// Gives a command the network and temporary folders of the jobs that run in its root. The first
    /// job has them made.
    pub(super) async fn share_sandbox(&self, command: &mut ShellCommand) -> io::Result<()> {
        if let Mode::Sandboxed = command.mode {
            let mut sandboxes = self.sandboxes.lock().await;
            let shared = sandboxes.entry(command.root.path.clone()).or_default();
            command.shared = shared.upgrade();
            if command.shared.is_none() && command.is_background {
                let made = Arc::new(Shared::create(command.settings.limits).await?);
                (*shared, command.shared) = (Arc::downgrade(&made), Some(made));
            }
        }
        Ok(())
    }

    /// `ended` stops it. `user` is whose limit it counts against.
    pub(super) fn start(
        self: &Arc<Self>,
        command: ShellCommand,
        user: Option<String>,
        ended: CancellationToken,
    ) -> Result<Arc<Job>, String> {
        let Limits { count, idle } = command.settings.jobs;
        let mut all = lock(&self.all);
        let (running, over): (Vec<_>, Vec<_>) = all.iter().partition(|job| job.is_running());
        if running.len() >= count {
            let ids: Vec<_> = running.iter().map(|job| job.id.as_str()).collect();
            return Err(format!(
                "the conversation has {count} in the background already, which is the limit of the \
                 setting `shell.background`. Stop one of {} with bash_job",
                ids.join(", ")
            ));
        }
        let slot = Slot::take(user)?;
        over.iter().rev().skip(count).for_each(|old| old.stop.cancel());
        let id = format!("{ID_PREFIX}{:0ID_DIGITS$x}", RandomState::new().hash_one(()) as u32);
        let job = Arc::new(Job {
            id,
            command: command.script.clone(),
            stop: ended,
            progress: watch::Sender::default(),
        });
        all.push(job.clone());
        tokio::spawn(self.clone().keep(job.clone(), command, slot, idle));
        Ok(job)
    }

    async fn keep(
        self: Arc<Self>,
        job: Arc<Job>,
        command: ShellCommand,
        slot: Slot,
        idle: Duration,
    ) {
        let running = async {
            let sink = |text: &str| job.progress.send_modify(|progress| progress.push(text));
            let end = command.run(&sink, &job.stop).await;
            drop(slot);
            job.progress.send_modify(|progress| progress.end = Some(end));
        };
        let expiring = async {
            job.stop.run_until_cancelled(self.until_idle_for(idle)).await;
            job.stop.cancel();
        };
        tokio::join!(running, expiring);
        lock(&self.all).retain(|other| !Arc::ptr_eq(other, &job));
    }

    async fn until_idle_for(&self, time: Duration) {
        let left = || time.checked_sub((*lock(&self.last_used))?.elapsed());
        while let Some(left) = left().filter(|left| !left.is_zero()) {
            tokio::time::sleep(left).await;
        }
    }
}

/// How many jobs run in this process, by user.
static RUNNING: Mutex<BTreeMap<Option<String>, usize>> = Mutex::new(BTreeMap::new());

/// One job's place among [`RUNNING`].
struct Slot(Option<String>);

impl Slot {
    fn take(user: Option<String>) -> Result<Self, String> {
        let mut running = lock(&RUNNING);
        if user.is_some() && running.get(&user).is_some_and(|count| *count >= MAX_OF_USER) {
            return Err(format!(
                "this user's conversations have {MAX_OF_USER} in the background already, which is \
                 the limit"
            ));
        } else if running.values().sum::<usize>() >= MAX_IN_ALL {
            return Err("the server has too many in the background. Try again later".into());
        }
        *running.entry(user.clone()).or_default() += 1;
        Ok(Self(user))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut running = lock(&RUNNING);
        running.entry(self.0.take()).and_modify(|count| *count -= 1);
        running.retain(|_, count| *count > 0);
    }
}
