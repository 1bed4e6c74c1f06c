//! Conditional writes.

use std::collections::BTreeMap;

use runstream_protocol::{
    RunId, SessionId,
    api::{RunInfo, RunStatus, SessionInfo},
};
use runstream_store::{
    Blob, Holder, KeyUse, NewRunRow, Notice, Progress, Refusal, Removal, Result, RunRow, RunWrite,
    SessionKey, SessionWrite, Write, Written,
};

use super::{Database, Run, Session};
use crate::note;

impl Database {
    pub(crate) fn write(&mut self, write: Write) -> Result<Written> {
        if !self.is_as_seen(&write) {
            self.count("conflicting writes");
            return Ok(Written::Conflict);
        }
        write.new_run.as_ref().map_or(Ok(()), |new| self.check_queue(new))?;
        if write.blobs.iter().any(|(_, it)| it.content.is_empty() && !self.is_held(&it.id)) {
            return Err(Refusal::UnknownBlob.into());
        }
        let Write { owner, session, subject, new_run, runs, removal, user, key, blobs } = write;
        let session = session.map(|session| self.put_session(&owner, session));
        user.into_iter().for_each(|user| self.put_user(&owner, user));
        removal.into_iter().for_each(|removal| self.remove_runs(&owner, session, removal));
        runs.into_iter().for_each(|run| self.update_run(run));
        let Some(subject) = subject else { return Ok(Written::Applied(None)) };
        if let Some(key) = key {
            let (steered, fingerprint) = (new_run.is_none(), key.fingerprint.into());
            let used = KeyUse { run: subject.clone(), steered, fingerprint };
            self.keys.insert((owner.clone(), key.key), used);
        }
        new_run.into_iter().for_each(|new| self.insert_run(&owner, &subject, session, new));
        let place = self.place(&subject).ok_or(Refusal::UnknownRun(subject))?;
        blobs.iter().for_each(|(holder, blob)| self.keep_blob(place, *holder, blob));
        Ok(Written::Applied(Some(Box::new(self.describe(&self.runs[place])))))
    }

    fn is_as_seen(&self, write: &Write) -> bool {
        let is_at = |key, version| {
            let session = self.session_at(key);
            !session.is_erased && session.version == version
        };
        let session_fits = |session: &SessionWrite| match session.seen {
            Some((key, version)) => is_at(key, version),
            None => {
                self.find_session(&write.owner, session.id.as_str()).is_none()
                    && session.inherits.iter().all(|(key, version, _)| is_at(*key, *version))
            }
        };
        let run_fits =
            |run: &RunWrite| self.find(&run.id).is_ok_and(|it| it.row.revision == run.revision);
        let named = |name: &String| (write.owner.clone(), name.clone());
        let version_of = |user| self.users.get(&named(user)).map(|row| row.version);
        write.session.iter().all(session_fits)
            && write.runs.iter().all(run_fits)
            && write.key.iter().all(|key| !self.keys.contains_key(&named(&key.key)))
            && write.user.iter().all(|user| version_of(&user.id) == user.seen)
    }

    fn check_queue(&self, new: &NewRunRow) -> Result<(), Refusal> {
        let bytes = || self.stored().filter_map(|run| run.row.request_bytes).sum::<u64>();
        if let Some(most) = new.max_queued_bytes.filter(|most| bytes() > *most) {
            return Err(Refusal::QueueTooLarge(most));
        }
        let queued = self.stored().filter(|run| run.status() == RunStatus::Queued).count();
        match queued < new.max_queued + if new.claimable { self.free_room() } else { 0 } {
            true => Ok(()),
            false => Err(Refusal::QueueFull(new.max_queued)),
        }
    }

    fn put_session(&mut self, owner: &str, write: SessionWrite) -> SessionKey {
        let (time, used) = (self.time(), self.next_ticket());
        let title_words = write.title_words();
        let key = write.seen.map_or_else(|| self.insert_session(owner, write.id), |(key, _)| key);
        let session = self.session_mut(key);
        if write.seen.is_some() {
            session.version += 1;
        } else {
            (session.info.agent, session.info.user) = (write.agent, write.user);
            session.info.context = write.context;
            session.inherited = (1..).zip(write.inherits.into_iter().flat_map(|it| it.2)).collect();
        }
        if write.is_used {
            (session.used, session.info.updated_at) = (used, time);
        }
        session.title_words = title_words.or(session.title_words.take());
        session.info.title = write.title.or(session.info.title.take());
        write.metadata.into_iter().for_each(|metadata| session.info.metadata = metadata);
        (session.info.head, session.turns, session.deleted) =
            (write.head, write.turns, write.deleted);
        self.announce(Notice::Session(key));
        key
    }

    fn insert_session(&mut self, owner: &str, id: SessionId) -> SessionKey {
        let (key, time, used) =
            (SessionKey(self.sessions.len() as i64), self.time(), self.next_ticket());
        self.sessions.push(Session {
            key,
            owner: owner.into(),
            info: SessionInfo::new(id, String::new(), None, time, time),
            inherited: BTreeMap::new(),
            deleted: false,
            is_erased: false,
            title_words: None,
            version: 0,
            turns: 0,
            used,
        });
        key
    }

    fn remove_runs(&mut self, owner: &str, from: Option<SessionKey>, removal: Removal) {
        let into = self.insert_session(owner, removal.into);
        self.session_mut(into).deleted = true;
        let removed = self.runs.iter_mut().filter(|run| removal.runs.contains(run.id()));
        removed.filter(|run| run.session == from).for_each(|run| run.session = Some(into));
        if let Some(session) = from.map(|key| self.session_mut(key)) {
            session.inherited.retain(|_, run| !removal.runs.contains(run));
            if removal.clears_title {
                (session.info.title, session.title_words) = (None, None);
            }
        }
    }

    fn update_run(&mut self, write: RunWrite) {
        let Some(run) = self.place(&write.id).map(|place| &mut self.runs[place]) else { return };
        let row = &mut run.row;
        (row.info.parent, row.turn, row.queue) = (write.parent, write.turn, write.queue);
        (row.cancelled, row.revision) = (write.cancelled, row.revision + 1);
        let wakes = !write.commands.is_empty() && row.info.status == RunStatus::Paused;
        row.claimable |= wakes || row.turn.is_none() && row.info.status == RunStatus::Queued;
        if wakes {
            row.info.status = RunStatus::Queued;
        }
        for (command, json) in write.commands {
            note!("store", "{} has command {}: {json:.120}", write.id, command.number);
            row.last_command = command.number;
            run.commands.insert(command.number, json);
            row.commands.push(command);
        }
        write.erased.into_iter().for_each(|number| run.erase_input(Holder::Command(number)));
        let notice = if run.row.claimable { Notice::Claimable } else { Notice::Command(write.id) };
        self.announce(notice);
    }

    fn insert_run(&mut self, owner: &str, id: &RunId, session: Option<SessionKey>, new: NewRunRow) {
        note!("store", "{id} is queued, with turn {:?} and parent {:?}", new.turn, new.parent);
        let mut info = RunInfo::new(id.clone(), new.agent, None, RunStatus::Queued, self.time());
        let beside = self.running(owner, &new.share).filter(|run| !run.has_paused).count() as u64;
        (info.user, info.parent) = (new.user, new.parent);
        let row = RunRow {
            info,
            queue: Some(new.queue),
            terms: Some(new.terms),
            turn: new.turn,
            interrupts: new.interrupts,
            claimable: new.claimable,
            cancelled: false,
            last_steering: 0,
            refuses_steering: false,
            revision: 0,
            last_command: 0,
            request_bytes: Some(new.request_bytes),
            commands: Vec::new(),
        };
        self.places.insert(id.clone(), self.runs.len());
        self.runs.push(Run {
            row,
            owner: owner.into(),
            session,
            first_session: session,
            log: Vec::new(),
            progress: Progress::default(),
            node: None,
            evictions: 0,
            admitted_beside: beside,
            is_erased: false,
            share: new.share,
            request: Some(new.request),
            history: new.history,
            commands: BTreeMap::new(),
            blobs: Vec::new(),
            words: Vec::new(),
            snapshot: None,
            token: 0,
            claim_serial: 0,
            log_version: 0,
            attempts: 0,
            crashes: 0,
            lost_by: None,
            has_paused: false,
        });
        if new.claimable {
            self.announce(Notice::Claimable);
        }
    }

    pub(super) fn keep_blob(&mut self, place: usize, holder: Holder, blob: &Blob) {
        self.blobs.entry(blob.id.clone()).or_insert_with(|| blob.content.clone());
        self.runs[place].blobs.push((holder, blob.id.clone()));
    }

    /// A blob that nothing holds has been erased.
    pub(super) fn is_held(&self, blob: &str) -> bool {
        self.stored().flat_map(|run| &run.blobs).any(|(_, held)| held == blob)
    }

    pub(crate) fn save_snapshot(
        &mut self,
        run: RunId,
        snapshot: Vec<u8>,
        replaces: Option<RunId>,
    ) -> Result<()> {
        if let Some(place) = replaces.and_then(|replaced| self.place(&replaced)) {
            self.runs[place].snapshot = None;
        }
        if let Some(place) = self.place(&run) {
            self.count("snapshots");
            self.runs[place].snapshot.get_or_insert(snapshot);
        }
        Ok(())
    }
}
