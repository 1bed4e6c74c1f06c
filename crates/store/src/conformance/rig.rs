use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::StreamExt;
use runstream_protocol::{
    Event, EventKind, Message, Timestamp,
    api::{OnBusy, Parent, RunInfo, RunStatus, SessionInfo},
};

use crate::{
    Append, Appended, Claim, Claimed, Command, Commands, Encoded, Lease, Lines, LinesWriter,
    Membership, Notice, Refusal, Release, Repository, Result, Store, StoreError, Submission, Terms,
};

pub const OWNER: &str = "ada";
/// Longer than any lease.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A store and one member of it, which has room for two runs.
pub struct Rig {
    pub store: Repository,
    shared: Arc<dyn Store>,
    pub member: Membership,
    serial: AtomicU64,
}

pub fn encoded<T>(value: T) -> Encoded<T> {
    Encoded { value, blobs: Vec::new(), size: 1 }
}

pub fn commands(list: impl IntoIterator<Item = Command>) -> Commands {
    Commands { list: list.into_iter().map(encoded).collect(), ..Commands::default() }
}

pub(super) fn new_session(
    id: &str,
    agent: &str,
    context: Option<serde_json::Value>,
) -> runstream_protocol::api::SessionInfo {
    let time = Timestamp::from_unix_millis(0);
    runstream_protocol::api::SessionInfo::new(id.into(), agent.into(), context, time, time)
}

pub fn submission(id: &str, session: Option<&str>) -> Submission {
    Submission {
        owner: OWNER.into(),
        user: None,
        share: String::new(),
        quota: None,
        time: Timestamp::from_unix_millis(0),
        id: id.into(),
        agent: "a".into(),
        queue: "a".into(),
        session: session.map(Into::into),
        make_session: true,
        parent: Parent::Head,
        on_busy: OnBusy::Queue,
        steering: Some(encoded(Command::Steer(Message::user(id)))),
        terms: Terms::default(),
        request: encoded(format!("request of {id}")),
        history: None,
        key: None,
        max_queued: 1000,
        max_queued_bytes: 1 << 30,
    }
}

/// The events of this run that follow `after`, up to `last`. They are the same each time.
pub fn deltas(run: &str, after: u64, last: u64) -> Lines {
    let mut lines = LinesWriter::new(after);
    for seq in after + 1..=last {
        let kind = match seq % 10 {
            1 => EventKind::new_step_started(seq as u32, "m", 0),
            _ => EventKind::new_text_delta(format!("{run} says\n\0{seq} é")),
        };
        lines.push(&Event::new(seq, run.into(), Timestamp::from_unix_millis(seq as i64), kind));
    }
    lines.finish()
}

pub fn append(lease: &Lease, after: u64, last: u64) -> Append {
    Append::new(lease.clone(), deltas(lease.run.as_str(), after, last))
}

pub(super) fn refusal<T: std::fmt::Debug>(outcome: Result<T>) -> Refusal {
    match outcome {
        Err(StoreError::Refused(refusal)) => refusal,
        other => panic!("expected a refusal, and got {other:?}"),
    }
}

pub(super) fn ids(claimed: &[Claimed]) -> Vec<&str> {
    claimed.iter().map(|run| run.lease.run.as_str()).collect()
}

impl Rig {
    pub async fn new(store: impl Store) -> Self {
        let member = store.join(2).await.unwrap();
        let shared: Arc<dyn Store> = Arc::new(store);
        Self { store: Repository::new(shared.clone()), shared, member, serial: AtomicU64::new(0) }
    }

    pub async fn peer(&self) -> Self {
        Self::new(self.shared.clone()).await
    }

    pub fn next_claim(&self) -> Claim {
        Claim {
            node: self.member.node,
            serial: self.serial.fetch_add(1, Ordering::Relaxed),
            room: 100,
            queues: ["a".to_owned()].into(),
            log_version: 1,
            only: None,
            chosen: None,
            attempts_cap: 2,
        }
    }

    pub async fn claim(&self) -> Vec<Claimed> {
        self.store.claim(self.next_claim()).await.unwrap()
    }

    /// Claims the one run that there must be to claim.
    pub async fn take(&self, id: &str) -> Lease {
        let mut claimed = self.claim().await;
        assert_eq!(ids(&claimed), [id]);
        claimed.remove(0).lease
    }

    pub async fn submit(&self, id: &str, session: Option<&str>) {
        self.store.submit(submission(id, session)).await.unwrap();
    }

    pub async fn begin(&self, id: &str, session: Option<&str>) -> Lease {
        self.submit(id, session).await;
        self.take(id).await
    }

    pub async fn commit(&self, append: Append) -> Appended {
        self.store.commit([append].into()).await.unwrap()[0]
    }

    /// Adds three events and ends the run, whatever its commands.
    pub async fn end(&self, lease: &Lease) {
        let after = self.run(lease.run.as_str()).await.last_seq;
        let commands = self.store.commands(&lease.run, 0).await.unwrap();
        let end = Append {
            release: Some(Release::End(RunStatus::Completed)),
            commands_read: commands.last().map_or(0, |command| command.number),
            ..append(lease, after, after + 3)
        };
        assert_eq!(self.commit(end).await, Appended::Committed { unread: false });
    }

    pub async fn run(&self, id: &str) -> RunInfo {
        self.store.run(OWNER, &id.into()).await.unwrap().info
    }

    pub async fn session(&self, id: &str) -> SessionInfo {
        self.store.open_session(OWNER, &id.into()).await.unwrap().info
    }

    /// Deletes a session, and leaves nothing of it.
    pub async fn erase(&self, id: &str) {
        let key = self.store.close_session(OWNER, &id.into()).await.unwrap().key;
        while self.store.purge(Some(key)).await.unwrap() {}
        self.store.scrub().await.unwrap();
    }

    pub async fn tell(&self, id: &str, command: Command) -> Result<RunInfo> {
        self.store.command(OWNER, &id.into(), commands([command])).await.map(|run| run.info)
    }

    /// Checks that the log from `after` is what [`deltas`] gives, and ends at `last`.
    pub async fn assert_log(&self, id: &str, after: u64, last: u64) {
        let (mut cursor, mut bytes) = (after, Vec::new());
        loop {
            let chunk = self.store.read(&id.into(), cursor).await.unwrap();
            assert_eq!(chunk.last_seq, last);
            if chunk.lines.is_empty() {
                break;
            }
            assert_eq!(chunk.lines.after(), cursor);
            cursor = chunk.lines.last();
            bytes.extend_from_slice(chunk.lines.bytes());
        }
        assert!(bytes == deltas(id, after, last).bytes(), "{id} differs after {after}");
    }

    pub async fn hear(&mut self, wanted: Notice) {
        self.hear_any(&[wanted]).await;
    }

    pub async fn hear_any(&mut self, wanted: &[Notice]) {
        let heard = async { while !wanted.contains(&self.member.notices.next().await.unwrap()) {} };
        tokio::time::timeout(TIMEOUT, heard).await.unwrap();
    }

    pub async fn claim_orphans(&mut self) -> Vec<Claimed> {
        loop {
            let claimed = self.claim().await;
            if !claimed.is_empty() {
                return claimed;
            }
            self.hear(Notice::Claimable).await;
        }
    }
}
