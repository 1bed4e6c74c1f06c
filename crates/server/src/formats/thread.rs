//! A front end's conversation as a session: what the two UI formats' routes share.

mod continuations;
mod history;

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts, response::Response};
use runstream_host::{HostError, NewRun, Tenant};
use runstream_protocol::{
    Decision, InputRequest, Message, Part, Role, RunId, RunOptions, SessionId,
    api::{CallDecision, OnBusy, RunInfo, SessionInfo},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    context,
    follow::{CancelOnDrop, Follower, Format, decided},
    log::{Load, LogReader},
};
use crate::{
    auth::Scope,
    bodies::{InputBody, ResumeRequest, SteerRequest},
    caller::Caller,
    error::ApiError,
    extract::{Query, header},
    server::App,
};
use history::is_blank;
pub(super) use history::{Coverage, HistoryMessage, Turn, role, run_of};

#[derive(Deserialize, JsonSchema)]
pub(super) struct DisconnectQuery {
    /// `true` cancels the run if the client closes the stream, as its Stop and a reload both do.
    cancel_on_disconnect: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct UserQuery {
    /// The user that a key acts for. It then reaches only that user's chats, and a new one is theirs.
    #[schemars(length(min = 1, max = 128))]
    user: Option<String>,
}

/// Who asks, and how they want their stream.
pub(super) struct UiClient {
    app: Arc<App>,
    pub(super) caller: Caller,
    cancels: bool,
    idempotency_key: Option<String>,
}

impl FromRequestParts<Arc<App>> for UiClient {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        let caller = Caller::from_request_parts(parts, app).await?;
        let Query(UserQuery { user }) = Query::from_request_parts(parts, app).await?;
        let caller = caller.for_user(user)?;
        let Query(DisconnectQuery { cancel_on_disconnect }) =
            Query::from_request_parts(parts, app).await?;
        let cancels = cancel_on_disconnect.unwrap_or(false);
        if cancels {
            caller.require(Scope::Cancel)?;
        }
        let idempotency_key = header(&parts.headers, "idempotency-key")?.map(str::to_owned);
        Ok(Self { app: app.clone(), caller, cancels, idempotency_key })
    }
}

/// A session, which may not have been made yet.
pub(super) struct Thread<'a> {
    client: &'a UiClient,
    pub(super) tenant: &'a Tenant,
    agent: &'a str,
    id: &'a SessionId,
    /// The format that the agent speaks, if it runs elsewhere.
    pub(super) format: Option<&'a str>,
    /// On the head's branch, the run whose turn it is, or else the last one.
    pub(super) latest: Option<RunInfo>,
    decided: Vec<InputRequest>,
}

impl<'a> Thread<'a> {
    pub(super) async fn open(
        client: &'a UiClient,
        agent: &'a str,
        id: &'a SessionId,
    ) -> Result<Self, ApiError> {
        let tenant = client.caller.on_session(id, Scope::Read).await?;
        client.caller.check_agent(&client.app.host, agent)?;
        let latest = match tenant.session(id).await {
            Err(HostError::UnknownSession(_)) => None,
            Err(error) => return Err(error.into()),
            Ok(session) if session.agent != agent => {
                return Err(HostError::SessionExists(id.clone()).into());
            }
            Ok(session) => latest_run(tenant, session).await?,
        };
        let format = client.app.host.agent(agent).ok().and_then(|agent| agent.format());
        Ok(Self { client, tenant, agent, id, format, latest, decided: Vec::new() })
    }

    pub(super) async fn has_run(&self, run: &RunId) -> Result<bool, HostError> {
        match self.tenant.session_has_run(self.id, run).await {
            Err(HostError::UnknownSession(_) | HostError::UnknownRun(_)) => Ok(false),
            has_run => has_run,
        }
    }

    /// A new message stops an unfinished run, if the caller may stop it.
    pub(super) async fn send(
        &self,
        Turn { parent, mut input }: Turn,
        context: Option<Part>,
        options: RunOptions,
    ) -> Result<RunId, ApiError> {
        // A blank message is refused, which the context must not hide.
        if let Some(last) = input.last_mut().filter(|last| !is_blank(last)) {
            last.parts.extend(context.filter(|_| self.format.is_none()));
        }
        let key = self.client.idempotency_key.as_deref();
        self.start(Turn { parent, input }, options, key).await
    }

    async fn start(
        &self,
        Turn { parent, input }: Turn,
        options: RunOptions,
        idempotency_key: Option<&str>,
    ) -> Result<RunId, ApiError> {
        let caller = &self.client.caller;
        // The session is made on first use, unless the caller is a token for one that was there.
        let run = match caller.has_many_sessions() {
            true => NewRun::new(self.agent, input),
            false => NewRun::in_session(self.id.clone(), input),
        };
        let may_cancel = caller.require(Scope::Cancel).is_ok();
        let on_busy = if may_cancel { OnBusy::Interrupt } else { OnBusy::Reject };
        let run = run.parent(parent).options(options).on_busy(on_busy);
        Ok(caller.start_turn(self.id, run, idempotency_key).await?.id)
    }

    /// Decides calls of the latest run. What the client `says` with its decisions joins the run,
    /// and so does its context if that has changed, as it often does when its tools have run.
    pub(super) async fn resume(
        &mut self,
        decisions: Vec<CallDecision>,
        mut says: Vec<Part>,
        context: Option<Part>,
    ) -> Result<(), ApiError> {
        let Some(run) = self.latest.as_ref().filter(|_| !decisions.is_empty()) else {
            return Ok(());
        };
        let caller = &self.client.caller;
        // A decision that would be refused must leave no message behind.
        if decisions.iter().any(|one| !matches!(one.decision, Decision::Answer { .. })) {
            caller.require(Scope::Approve)?;
        }
        if self.format.is_none() && caller.require(Scope::Send).is_ok() {
            says.extend(context::change(self.tenant, &run.id, context).await?);
        }
        if !says.is_empty() {
            let input = InputBody::Messages(vec![Message::new(Role::User, says)]);
            caller.steer(&run.id, SteerRequest { input }, None).await?;
        }
        self.decided = decided(&run.pending, &decisions);
        caller.resume(&run.id, ResumeRequest { decisions }).await.map(drop)
    }

    /// Streams a run of this session, from the event that follows `after`.
    pub(super) async fn stream<F: Format>(
        &self,
        run: &RunId,
        after: u64,
        format: impl FnOnce(&RunInfo) -> F,
    ) -> Result<Response, ApiError> {
        let UiClient { app, caller, cancels, .. } = self.client;
        let on_drop = cancels.then(|| CancelOnDrop::new(app, self.tenant, run));
        let mut reader = LogReader::open(self.tenant, run, Load::AnswerText).await?;
        if self.latest.as_ref().is_some_and(|latest| latest.id == *run) {
            reader = reader.without_replaced_deltas();
        }
        let (format, after) = (format(reader.run()), after.min(reader.run().last_seq));
        let mut follower = Follower::new(reader, format);
        (follower.after, follower.expires, follower.on_drop) = (after, caller.expires(), on_drop);
        follower.decided.clone_from(&self.decided);
        Ok(follower.respond(app))
    }
}

async fn latest_run(tenant: &Tenant, session: SessionInfo) -> Result<Option<RunInfo>, HostError> {
    let Some(head) = session.head else { return Ok(None) };
    let mut latest = &head;
    if let Some(active) = session.active_run_id.as_ref().filter(|active| **active != head)
        && tenant.branch(&session.id, Some(head.clone())).await?.contains(active)
    {
        latest = active;
    }
    tenant.run(latest).await.map(Some)
}
