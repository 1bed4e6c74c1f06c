//! Starting a run's producer, from its request or from its log.

use runstream_agent::CallSpans;
use runstream_protocol::{Conversation, Event, EventKind, Message, TraceContext, api::RunQuery};
use runstream_store::{Runs, StoreError};

use super::{Driver, Exit, Phase, Services, memory::LARGE_BYTES, record::is_bulky, retry};
use crate::{
    history::{self, Request},
    producer::{Job, Production, Start},
    workspaces::is_of_session,
};

impl Driver {
    pub(super) async fn start(&mut self) -> Result<Box<dyn Production>, Exit> {
        if self.services.phase() != Phase::Serving {
            return Err(Exit::Handover);
        }
        self.fetch_commands().await?;
        let producer = match self.producer.clone() {
            Some(producer) => producer,
            None if self.commands.has_cancel() => return Err(Exit::cancelled()),
            None => return Err(Exit::Handover),
        };
        let events = self.restore_record().await?;
        let (before, request) = retry(|| self.origin()).await?;
        let size =
            retry(|| async { self.services.blobs.size_in(&(&before.history, &request, &events)) })
                .await?;
        if size >= LARGE_BYTES {
            self.reserve_memory(size).await?;
        }
        let copies = request.as_ref().map(|request| request.copies.clone()).unwrap_or_default();
        let mut job = retry(|| self.job(&before.history, request.as_ref(), &events)).await?;
        if producer.follows_branches() {
            job.left = Box::pin(retry(|| self.left())).await?;
        }
        for file in copies {
            let workspace = job.placement.workspace.clone().unwrap_or(Err("it has none".into()));
            let copied = async { file.copy_to(workspace?, &*self.services.store).await }.await;
            copied.map_err(|why| {
                Exit::failed(
                    "upload_failed",
                    format!("A file could not be put in the run's workspace: {why}."),
                )
            })?;
        }
        Ok(producer.start(job))
    }

    /// Reads and folds the committed log, and gives the events that a new owner needs of it.
    pub(super) async fn restore_record(&mut self) -> Result<Vec<Event>, Exit> {
        let (Services { store, blobs, .. }, run) = (&*self.services, &self.run.lease.run);
        let last_seq = self.record.last_seq();
        let read = || async {
            let mut events = Vec::new();
            for event in history::checkpoint(&**store, run, last_seq).await? {
                events.push(if is_bulky(&event.kind) { event } else { blobs.load(event).await? });
            }
            Ok(events)
        };
        let events = retry(read).await?;
        self.record.restore(&events, blobs);
        if let Some(EventKind::RunStarted { trace, .. }) = events.first().map(|first| &first.kind) {
            self.join_trace(trace.as_deref().cloned());
        }
        Ok(events)
    }

    /// The conversation before the run, and its request if it has not begun. No blob is loaded yet.
    async fn origin(&self) -> Result<(Conversation, Option<Request>), StoreError> {
        let store = &self.services.store;
        let origin = store.origin(&self.run.lease.run).await?;
        let mut before = match &origin.parent {
            Some(parent) => history::conversation_after(&**store, parent).await?,
            None => Conversation::default(),
        };
        if let Some(json) = &origin.history {
            before.history = serde_json::from_str(json)?;
        }
        let request = match &origin.request {
            Some(json) => Some(self.complete(serde_json::from_str(json)?, &before).await?),
            None => None,
        };
        Ok((before, request))
    }

    /// The messages of the session's run before this one, if that is not its parent. No blob is loaded.
    async fn left(&self) -> Result<Vec<Message>, StoreError> {
        let Some(session) = &self.claimed.session else { return Ok(Vec::new()) };
        let (store, mut query) = (&*self.services.store, RunQuery::default());
        query.session_id = Some(session.clone());
        let runs = store.runs(&self.claimed.owner, query).await?.data;
        let mut runs =
            runs.iter().map(|run| &run.info).skip_while(|run| run.id != self.run.lease.run);
        let parent = runs.next().and_then(|run| run.parent.as_ref());
        let Some(before) = runs.find(|run| !run.withdrawn).filter(|run| Some(&run.id) != parent)
        else {
            return Ok(Vec::new());
        };
        let events = history::parse(&history::outline(store, &before.id).await?)?;
        Ok(history::logged_messages(&before.id, &events).into_iter().map(|it| it.message).collect())
    }

    async fn job(
        &self,
        history: &[Message],
        request: Option<&Request>,
        events: &[Event],
    ) -> Result<Job, StoreError> {
        let Services { blobs, workspaces, vaults, .. } = &*self.services;
        let (workspace, history, start) = match request {
            Some(request) => {
                let (history, Request { input, options, context, .. }) =
                    blobs.load((history.to_vec(), request.clone())).await?;
                let (workspace, options) = (options.workspace.clone(), Box::new(options));
                (workspace, history, Start::New { input, options, context })
            }
            None => {
                let (history, events) =
                    history::load_for_resuming(blobs, history.to_vec(), events.to_vec()).await?;
                (self.record.state().options().workspace.clone(), history, Start::Resume(events))
            }
        };
        let secrets = vaults.secrets(&self.claimed.owner, self.claimed.user.as_deref()).await?;
        Ok(Job {
            run: self.run.lease.run.clone(),
            session: self.claimed.session.clone(),
            user: self.claimed.user.clone(),
            secrets,
            history,
            left: Vec::new(),
            start,
            placement: workspaces.place(workspace.as_deref()),
            scope: (self.producer.as_ref().is_some_and(|it| it.keeps_state())).then(|| {
                self.services.scopes.of(&self.run.lease.run, &self.claimed, workspace.as_deref())
            }),
            spans: self.call_spans(),
        })
    }

    /// Adds what the run takes over from its branch: approvals, and a workspace of the session's own.
    async fn complete(
        &self,
        mut request: Request,
        before: &Conversation,
    ) -> Result<Request, StoreError> {
        self.join_trace(request.trace.take());
        let options = &mut request.options;
        for rule in &before.approved {
            if !options.approved.contains(rule) {
                options.approved.push(rule.clone());
            }
        }
        let (owner, has_files) = (&self.claimed.owner, !request.copies.is_empty());
        let is_sessions =
            options.workspace.iter().chain(&before.workspaces).any(|it| is_of_session(it))
                || has_files && self.services.workspaces.is_sole_owner(owner);
        let session = match self.claimed.session.as_ref().filter(|_| is_sessions) {
            Some(id) => self
                .services
                .store
                .session(owner, id, Runs::None)
                .await?
                .map(|session| session.info),
            None => None,
        };
        options.workspace =
            self.services.workspaces.choose(&self.claimed, session.as_ref(), has_files);
        Ok(request)
    }

    fn join_trace(&self, parent: Option<TraceContext>) {
        if let Some(parent) = parent {
            self.run.label.trace.get_or_init(|| parent);
        }
    }

    /// Where nothing makes spans, a tool gets the run's parent, so that the trace stays whole.
    fn call_spans(&self) -> CallSpans {
        let (monitor, run) = (self.services.monitor.clone(), self.run.clone());
        CallSpans::new(move |call| {
            let mut span = None;
            monitor.tell(|observer| span = observer.call_span(&run.label, call).or(span.take()));
            span.or_else(|| run.label.trace().cloned())
        })
    }
}
