//! From a request for a run to what is stored of it.

use runstream_agent::{NewRun, Stored, new_run_id};
use runstream_protocol::{
    AskMode, EventKind, Message, RunId, RunOptions,
    api::{OnBusy, Parent, SessionInfo},
    legal_history,
};
use runstream_store::{Command, Refusal, Runs, StoreError, Submission, rules::shares};

use super::{
    Started, Tenant,
    checks::{check_session_id, encode, invalid, steering, terms},
    fingerprint::Fingerprint,
};
use crate::{
    HostError,
    commit::now,
    current_trace,
    drive::Phase,
    history::{self, Request},
    uploads::{WorkspaceFile, held},
    workspaces::{OF_SESSION, is_of_session},
};

impl Tenant {
    /// Starts a run, or sends a message to a session. The run goes on whether or not it is read.
    pub async fn start(&self, request: NewRun) -> Result<Started, HostError> {
        if self.host.services().phase() != Phase::Serving {
            return Err(HostError::ShuttingDown);
        }
        let mut submission = self.submission(request).await?;
        let Submission { request, user, steering, .. } = &mut submission;
        // Steering has the same blobs, and is written with them if it is taken.
        let blobs = if steering.is_none() { &mut request.blobs[..] } else { &mut [] };
        let staged = self.stage(blobs, user.as_deref()).await?;
        let (scheduler, id) = (self.host.scheduler(), submission.id.clone());
        scheduler.adopt(&id);
        let admitted = self.wrote(self.store().submit(submission).await);
        if !admitted.as_ref().is_ok_and(|admitted| admitted.run.info.id == id) {
            scheduler.forget(&id);
            admitted.iter().for_each(|admitted| self.adopt_unfinished(&admitted.run));
        }
        self.unstage(staged).await;
        let admitted = admitted?;
        let run = self.describe(admitted.run).await?;
        Ok(Started { run, repeated: admitted.repeated, steered: admitted.steered })
    }

    async fn submission(&self, mut request: NewRun) -> Result<Submission, HostError> {
        let key = self
            .idempotency_key(request.target.idempotency_key.take(), &Fingerprint::of(&request))?;
        if request.options.workspace.is_some() {
            return Err(invalid("`options.workspace` is the server's to choose. Leave it out."));
        }
        let is_regenerated = request.regenerates.is_some();
        let make_session = request.target.agent.is_some() && !is_regenerated;
        let mut copies = Vec::new();
        if let Some(original) = request.regenerates.take() {
            (request, copies) = self.sibling_of(&original, request).await?;
        }
        let session = self.session_for(&request, make_session).await?;
        let NewRun { mut input, history, mut options, context, .. } = request;
        let Stored { agent, on_busy, files, trace, .. } = request.target;
        let named = self.user_for(request.user)?;
        let user = named.or_else(|| session.as_ref()?.user.clone());
        let (own_agent, own_context) = session.map(|one| (one.agent, one.context)).unzip();
        let agent = agent.or(own_agent).unwrap_or_default();
        let (queue, producer) = self.producer_of(&agent)?;
        let attached = self.attach(&files, user.as_deref(), &mut input).await?;
        let mut held_blobs = attached.blobs;
        held_blobs.extend(copies.iter().map(|copy| held(copy.blob.clone())));
        copies.extend(attached.copies);
        if !copies.is_empty() {
            self.host.check_workspaces_for_files().await.map_err(|it| self.view.show_error(it))?;
        }

        let has_own_workspace = options.workspace.take().is_some_and(|key| is_of_session(&key));
        if options.ask == AskMode::Wait {
            options.ask = AskMode::Pause;
        }
        if options != RunOptions::default() {
            producer.check_options(&options).map_err(invalid)?;
        }
        options.check_input(&input).map_err(invalid)?;
        let (input, context) = (legal_history(input), context.or(own_context.flatten()));
        let goes_on = matches!(request.parent, Parent::Run(_)) && producer.takes_no_input();
        if input.is_empty() && history.is_empty() && !goes_on && !options.compact {
            return Err(invalid("The input is blank. Give the agent a prompt."));
        }
        let can_steer = request.session.is_some() && !is_regenerated && files.is_empty();
        let steers = can_steer && !options.compact && on_busy == OnBusy::Steer;
        let steering =
            steers.then(|| self.encode_command(Command::Steer(steering(input.clone())?)));
        let terms = terms(context.as_ref(), &options)?;
        options.workspace = (self.view.redacts || has_own_workspace).then(|| OF_SESSION.into());
        let trace = trace.or_else(current_trace);
        let (blobs, limits) = (&self.view.source.blobs, self.host.limits());
        let mut stored =
            blobs.extract(encode(&Request { input, options, context, trace, copies })?);
        stored.blobs.extend(held_blobs);
        stored.size += attached.size;
        let share = match (&user, &request.session) {
            (Some(user), _) => shares::of_user(user),
            (None, Some(session)) if self.view.redacts => shares::of_session(session.as_str()),
            (None, _) => String::new(),
        };
        Ok(Submission {
            owner: self.owner().into(),
            user,
            share,
            quota: self.host.services().quota,
            time: now(),
            id: new_run_id(),
            agent,
            queue,
            session: request.session,
            make_session,
            parent: request.parent,
            on_busy,
            steering: steering.transpose()?,
            terms,
            request: stored,
            history: (!history.is_empty())
                .then(|| encode(&history))
                .transpose()?
                .map(|json| blobs.extract(json)),
            key,
            max_queued: limits.queued,
            max_queued_bytes: limits.queued_bytes,
        })
    }

    /// The request's session, if it has one and that is stored.
    async fn session_for(
        &self,
        request: &NewRun,
        makes: bool,
    ) -> Result<Option<SessionInfo>, HostError> {
        let Some(id) = &request.session else {
            if self.view.agents.is_some() {
                return Err(invalid(
                    "This caller can start only the turns of a session. Name one.",
                ));
            }
            let why = "Only a turn of a session has a `parent`. Name the session.";
            return if request.parent.is_head() { Ok(None) } else { Err(invalid(why)) };
        };
        if !request.history.is_empty() {
            return Err(invalid("A session keeps its own history. Send only the new messages."));
        }
        match self.view.open_session(id, Runs::None).await {
            Err(StoreError::Refused(Refusal::UnknownSession(_))) if makes => {
                check_session_id(id).map(|()| None)
            }
            found => self.checked(found).map(|session| Some(session.info)),
        }
    }

    /// The request for another answer to the input of `original`, and the files that have not reached its
    /// workspace yet.
    async fn sibling_of(
        &self,
        original: &RunId,
        mut request: NewRun,
    ) -> Result<(NewRun, Vec<WorkspaceFile>), HostError> {
        let run = self.checked(self.view.run(original).await)?.info;
        let changes = [
            ("files", !request.target.files.is_empty()),
            ("agent", request.target.agent.as_ref().is_some_and(|agent| *agent != run.agent)),
        ];
        if let Some((name, _)) = changes.iter().find(|(_, is_changed)| *is_changed) {
            return Err(invalid(format!("A regenerated run has the `{name}` of its original.")));
        }
        if run.withdrawn {
            return Err(invalid(
                "The run was withdrawn, and is on no branch. Send its message again.",
            ));
        }
        if let Some(session) = &request.session
            && !self.session_has_run(session, original).await?
        {
            return Err(HostError::UnknownRun(original.clone()));
        }
        let stored = self.checked(self.request_of(original).await)?;
        let (first, history) = self.checked(self.view.source.blobs.load(stored).await)?;
        if first.input.is_empty() && history.is_empty() && !first.options.compact {
            return Err(invalid(
                "The run's input was blocked or lost, so it cannot be answered again.",
            ));
        }
        request.session = request.session.or(run.session_id);
        let mut original = runstream_agent::Request::default().input(first.input).history(history);
        original.user = run.user;
        if request.session.is_some() {
            original.parent = run.parent.into();
        }
        let original = original.options(first.options).context(first.context);
        let request = request.inherit(original).map_err(invalid)?;
        Ok((request.agent(run.agent), first.copies))
    }

    /// What a run was asked, and the history that came with that. Once it has begun, the input is the
    /// one that its guardrails have passed. No blob is loaded.
    pub(super) async fn request_of(
        &self,
        run: &RunId,
    ) -> Result<(Request, Vec<Message>), StoreError> {
        let origin = self.store().origin(run).await?;
        let request = match origin.request {
            Some(json) => serde_json::from_str(&json)?,
            None => {
                let first = history::following(&**self.store(), run, 0).await?.slice(0, 1);
                match history::parse(&[first])?.pop().map(|event| event.kind) {
                    Some(EventKind::RunStarted { input, options, context, .. }) => Request {
                        input,
                        options: *options,
                        context,
                        trace: None,
                        copies: Vec::new(),
                    },
                    _ => return Err(StoreError::Damaged(format!("`{run}` has no `run_started`"))),
                }
            }
        };
        let history = serde_json::from_str(origin.history.as_deref().unwrap_or("[]"))?;
        Ok((request, history))
    }
}
