//! The log of a turn that `run` takes. To write it costs far less than to open a store.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::OpenOptionsExt,
};

use runstream::{AskMode, CallId, Decision, Event, EventKind, Run, internal::Followed};

use super::{Entry, TURN};
use crate::exit::note;

/// It is locked while it is being written.
pub(crate) struct TurnLog {
    pub(crate) entry: Entry,
    /// `None` once there is no more to write.
    file: Option<File>,
}

impl TurnLog {
    /// For a new conversation.
    pub(crate) fn begin(agent: &str) -> io::Result<Self> {
        let entry = Entry::create(agent)?;
        entry.prune();
        Self::create(entry)
    }

    pub(super) fn create(entry: Entry) -> io::Result<Self> {
        let file =
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(entry.file(TURN))?;
        file.lock()?;
        Ok(Self { entry, file: Some(file) })
    }

    /// The events that the conversation's last `run` logged, if they are not in its store yet. A line
    /// that a crash has cut short ends them.
    pub(super) fn read(entry: &Entry) -> io::Result<Option<Vec<Event>>> {
        let file = match File::open(entry.file(TURN)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::other("Another `runstream run` is still taking a turn in it."));
        }
        let lines = BufReader::new(file).split(b'\n').collect::<io::Result<Vec<_>>>()?;
        Ok(Some(lines.iter().map_while(|line| serde_json::from_slice(line).ok()).collect()))
    }

    /// Gives a run whose events are logged as they are read.
    pub(crate) fn record<'a>(log: Option<&'a mut Self>, run: &'a mut Run) -> impl Followed + 'a {
        Recording { log, run }
    }

    fn write(&mut self, event: &Event) {
        // Input that a guardrail has blocked begins no conversation.
        if matches!(&event.kind, EventKind::RunStarted { input, .. } if input.is_empty()) {
            let _ = fs::remove_file(self.entry.file(TURN));
            self.file = None;
        }
        let Some(file) = self.file.as_mut().filter(|_| !event.kind.is_provisional()) else {
            return;
        };
        let mut line = serde_json::to_vec(event).unwrap_or_default();
        line.push(b'\n');
        match file.write_all(&line) {
            Ok(()) => self.entry.note(event),
            Err(why) => {
                note(format_args!("The rest of this run will not be saved: {why}."));
                self.file = None;
            }
        }
    }
}

impl Drop for TurnLog {
    fn drop(&mut self) {
        if self.file.as_ref().is_some_and(|file| file.metadata().is_ok_and(|it| it.len() == 0)) {
            let _ = fs::remove_file(self.entry.file(TURN));
        }
    }
}

struct Recording<'a> {
    log: Option<&'a mut TurnLog>,
    run: &'a mut Run,
}

impl Followed for Recording<'_> {
    async fn next_event(&mut self) -> Option<Event> {
        let event = self.run.next_event().await?;
        if let Some(log) = &mut self.log {
            log.write(&event);
        }
        Some(event)
    }

    async fn decide(&mut self, call_id: &CallId, decision: Decision) {
        self.run.decide(call_id, decision).await;
    }

    async fn cancel(&mut self) {
        self.run.cancel().await;
    }

    fn waits(&self, ask: AskMode) -> bool {
        self.run.waits(ask)
    }
}
