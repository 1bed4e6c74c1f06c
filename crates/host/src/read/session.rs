//! One stream of all that happens in a session.
//!
//! Its runs take turns, so their logs join end to end. Its head, title and waiting messages are a
//! state, which is sent whole whenever its version has changed. A cursor says how far both have come.

use std::{collections::HashMap, fmt, sync::Arc};

use runstream_protocol::{RunId, SessionId, api::SessionEvent};
use runstream_store::{Runs, SessionKey, SessionRow, StoreError};
use tokio::sync::watch;

use super::{Batch, Events, Reader, View, waiting::waiting};
use crate::HostError;

/// A place in a session's stream. Its text is what [`Tenant::read_session`](crate::Tenant::read_session)
/// goes on from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SessionCursor {
    session: i64,
    /// The turn that is being read, or a number below the next.
    turn: u64,
    /// How many entries of that turn have been read: its `turn_started`, and then its events.
    entries: u64,
    /// One more than the version that was last sent.
    state: u64,
}

impl SessionCursor {
    fn start_of(session: &SessionRow) -> Self {
        Self { session: session.key.0, turn: 0, entries: 0, state: 0 }
    }

    fn parse(text: &str, session: &SessionRow) -> Option<Self> {
        let start = Self::start_of(session);
        if text == "current" {
            let active = session.unfinished.first().and_then(|run| run.turn);
            return Some(Self { turn: active.unwrap_or(session.turns + 1), ..start });
        }
        let numbers: Option<Vec<u64>> = text.split('.').map(|number| number.parse().ok()).collect();
        match numbers?[..] {
            [key, turn, entries, state] if key == start.session as u64 => {
                Some(Self { turn, entries, state, ..start })
            }
            _ => None,
        }
    }
}

impl fmt::Display for SessionCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}.{}", self.session, self.turn, self.entries, self.state)
    }
}

/// The next entries of a session's stream: one about the session, or some events of one run.
#[derive(Clone, Debug)]
pub struct SessionBatch {
    /// After the last of them.
    cursor: SessionCursor,
    entry: Option<Vec<u8>>,
    events: Batch,
}

impl SessionBatch {
    /// The cursor after each entry, and its JSON on one line.
    pub fn iter(&self) -> impl Iterator<Item = (SessionCursor, &[u8])> {
        let events = self.events.iter();
        let events =
            events.map(|(seq, json)| (SessionCursor { entries: seq + 1, ..self.cursor }, json));
        self.entry.iter().map(|json| (self.cursor, &json[..])).chain(events)
    }

    /// How many entries there are.
    pub fn len(&self) -> usize {
        usize::from(self.entry.is_some()) + self.events.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About the size of all the JSON.
    pub fn byte_len(&self) -> usize {
        self.entry.as_ref().map_or(0, Vec::len) + self.events.byte_len()
    }
}

/// A cursor in a session's stream. Like a [`Reader`], it holds no queue, and loses nothing if a wait
/// is abandoned.
pub struct SessionReader {
    view: View,
    id: SessionId,
    cursor: SessionCursor,
    changes: watch::Receiver<()>,
    /// The session must be read again before anything else.
    is_stale: bool,
    state: State,
    /// Of the turn that is being read.
    run: Option<Reader>,
    skips_replaced: bool,
    /// The text of each message that was waiting in the last state that was sent.
    previews: Arc<HashMap<(RunId, Option<u64>), String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    /// The run that is being read is left to end first.
    Deleted,
    Ended,
}

impl SessionReader {
    pub(crate) async fn open(
        view: View,
        id: &SessionId,
        after: Option<&str>,
    ) -> Result<Self, HostError> {
        let session = view.open_session(id, Runs::First).await;
        let session = session.map_err(|error| view.show_error(error))?;
        let start = SessionCursor::start_of(&session);
        let cursor = after.map_or(Some(start), |text| SessionCursor::parse(text, &session));
        let why = "The cursor is not one of this session's. Use an entry's id, or `current`.";
        Ok(Self {
            cursor: cursor.ok_or_else(|| HostError::Invalid(why.into()))?,
            changes: view.source.feeds.of_session(session.key),
            view,
            id: id.clone(),
            is_stale: true,
            state: State::Open,
            run: None,
            skips_replaced: false,
            previews: Arc::default(),
        })
    }

    /// Leaves out the deltas that a later event has replaced by the time their turn is reached.
    #[must_use]
    pub fn without_replaced_deltas(self) -> Self {
        Self { skips_replaced: true, ..self }
    }

    /// Waits for at least one entry. `None` after `session_deleted`.
    pub async fn next(&mut self) -> Result<Option<SessionBatch>, HostError> {
        loop {
            if self.changes.has_changed().unwrap_or(false) {
                self.changes.mark_unchanged();
                self.is_stale = true;
            }
            let step = match self.state {
                State::Ended => return Ok(None),
                State::Open if self.is_stale => Box::pin(self.read_state()).await,
                _ if self.run.is_some() => self.read_run().await,
                State::Open => Box::pin(self.open_turn()).await,
                State::Deleted => {
                    self.state = State::Ended;
                    self.entry(&SessionEvent::SessionDeleted {})
                }
            };
            match step {
                Ok(None) => {}
                // The run has been deleted, alone or with its session. Its turn is no longer there.
                Err(HostError::UnknownRun(_)) => (self.is_stale, self.run) = (true, None),
                outcome => return outcome,
            }
        }
    }

    /// The same entries, parsed.
    pub fn into_events(mut self) -> SessionEvents {
        self.view.keeps_references = false;
        Events::new(self, |mut reader| async {
            Some(reader.next().await.transpose()?.and_then(|batch| Ok((parse(&batch)?, reader))))
        })
    }

    async fn read_state(&mut self) -> Step {
        let (id, sent, known) = (self.id.clone(), self.cursor.state, self.previews.clone());
        let key = SessionKey(self.cursor.session);
        let read = async move |view: View| {
            let session = view.store().session(&view.owner, &id, Runs::All).await?;
            Ok(match session.filter(|session| session.key == key && !session.deleted) {
                Some(session) if session.version + 1 != sent => {
                    Some((waiting(&view, &session, &known).await?, session))
                }
                unchanged => unchanged.map(|session| (Vec::new(), session)),
            })
        };
        let read = self.view.read_queued(read).await;
        let Some((waiting, session)) = read.map_err(|error| self.view.show_error(error))? else {
            self.state = State::Deleted;
            self.run.take_if(|reader| reader.run().status.is_finished());
            return Ok(None);
        };
        if session.version + 1 == self.cursor.state {
            self.is_stale = false;
            return Ok(None);
        }
        let previews =
            waiting.iter().map(|it| ((it.run_id.clone(), it.steering_id), it.text.clone()));
        self.previews = Arc::new(previews.collect());
        (self.is_stale, self.cursor.state) = (false, session.version + 1);
        let session = Box::new(self.view.show(Ok(session.info))?);
        self.entry(&SessionEvent::SessionUpdated { session, waiting })
    }

    /// Every earlier turn has ended, so the next one has come, and its number will not change.
    async fn open_turn(&mut self) -> Step {
        let SessionCursor { session, turn: from, entries, .. } = self.cursor;
        let read = async move |view: View| {
            let Some((turn, id)) = view.store().turn(SessionKey(session), from).await? else {
                return Ok(None);
            };
            let entries = if turn == from { entries } else { 0 };
            Ok(Some((turn, entries, Reader::find(view, &id, entries.saturating_sub(1)).await?)))
        };
        let found = self.view.read_queued(read).await;
        let Some((turn, entries, reader)) = found.map_err(|error| self.view.show_error(error))?
        else {
            self.changes.changed().await.map_err(|_| HostError::ShuttingDown)?;
            self.is_stale = true;
            return Ok(None);
        };
        let run = Box::new(reader.run().clone());
        self.run =
            Some(if self.skips_replaced { reader.without_replaced_deltas() } else { reader });
        (self.cursor.turn, self.cursor.entries) = (turn, entries.max(1));
        if entries == 0 { self.entry(&SessionEvent::TurnStarted { run }) } else { Ok(None) }
    }

    async fn read_run(&mut self) -> Step {
        let Some(run) = &mut self.run else { return Ok(None) };
        let events = tokio::select! {
            biased;
            events = run.next() => events?,
            Ok(()) = self.changes.changed() => {
                self.is_stale = true;
                return Ok(None);
            }
        };
        match events {
            Some(events) => {
                self.cursor.entries = run.cursor() + 1;
                Ok(Some(SessionBatch { cursor: self.cursor, entry: None, events }))
            }
            None => {
                (self.run, self.cursor.turn, self.cursor.entries) = (None, self.cursor.turn + 1, 0);
                Ok(None)
            }
        }
    }

    fn entry(&self, event: &SessionEvent) -> Step {
        let entry = Some(serde_json::to_vec(event).map_err(StoreError::from)?);
        Ok(Some(SessionBatch { cursor: self.cursor, entry, events: Batch::default() }))
    }
}

/// What one step of reading gives: entries, or none yet.
type Step = Result<Option<SessionBatch>, HostError>;

fn parse(batch: &SessionBatch) -> Result<Vec<(SessionCursor, SessionEvent)>, HostError> {
    let entries = batch.iter().map(|(cursor, json)| Ok((cursor, serde_json::from_slice(json)?)));
    Ok(entries.collect::<Result<_, StoreError>>()?)
}

impl fmt::Debug for SessionReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("SessionReader");
        fields.field("session_id", &self.id).field("cursor", &self.cursor).finish_non_exhaustive()
    }
}

/// A session's entries, each with the cursor after it. They end after `session_deleted` or an error.
pub type SessionEvents = Events<(SessionCursor, SessionEvent)>;
