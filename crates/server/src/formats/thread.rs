//! A front end's conversation as a session: what the two UI formats' routes share.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts, response::Response};
use runstream_host::{HostError, Tenant};
use runstream_protocol::{
    Decision, InputRequest, Message, Part, PartKind, Role, RunId, RunOptions, SessionId,
    api::{CallDecision, OnBusy, RunInfo, RunQuery},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    context,
    follow::{CancelOnDrop, Follower, Format, decided},
};
use crate::{
    auth::Scope,
    bodies::{InputBody, ResumeRequest, SendRequest, SteerRequest},
    caller::Caller,
    error::ApiError,
    extract::{Query, header},
    server::App,
};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Leaving {
    /// `true` cancels the run if the client closes the stream, as its Stop and a reload both do.
    cancel_on_disconnect: Option<bool>,
}

/// Who asks, and how they want their stream.
pub(super) struct Visitor {
    app: Arc<App>,
    pub(super) caller: Caller,
    cancels: bool,
    idempotency_key: Option<String>,
}

impl FromRequestParts<Arc<App>> for Visitor {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        let caller = Caller::from_request_parts(parts, app).await?;
        let Query(Leaving { cancel_on_disconnect }) = Query::from_request_parts(parts, app).await?;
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
    visitor: &'a Visitor,
    pub(super) tenant: &'a Tenant,
    agent: &'a str,
    id: &'a SessionId,
    /// The run whose turn it is, or else the last one.
    pub(super) latest: Option<RunInfo>,
    decided: Vec<InputRequest>,
}

impl<'a> Thread<'a> {
    pub(super) async fn open(
        visitor: &'a Visitor,
        agent: &'a str,
        id: &'a SessionId,
    ) -> Result<Self, ApiError> {
        let tenant = visitor.caller.on_session(id, Scope::Read).await?;
        // The refusal lists every agent. A token's session is checked against the name below.
        if visitor.caller.key().is_ok() {
            visitor.app.host.agent(agent)?;
        }
        let latest = match tenant.session(id).await {
            Err(HostError::UnknownSession(_)) => None,
            Err(error) => return Err(error.into()),
            Ok(session) if session.agent != agent => {
                return Err(HostError::SessionExists(id.clone()).into());
            }
            Ok(session) => match session.active_run_id {
                Some(run) => Some(tenant.run(&run).await?),
                None => {
                    let mut query = RunQuery::default();
                    (query.session_id, query.limit) = (Some(id.clone()), Some(1));
                    tenant.runs(query).await?.data.pop()
                }
            },
        };
        Ok(Self { visitor, tenant, agent, id, latest, decided: Vec::new() })
    }

    /// Which of the client's messages, given with their ids, the session does not have yet.
    pub(super) fn unseen<T>(
        &self,
        mut messages: Vec<T>,
        id: fn(&T) -> &str,
        role: fn(&T) -> &str,
    ) -> Vec<T> {
        let last = messages.len().saturating_sub(1);
        let from = match &self.latest {
            None => 0,
            Some(run) => {
                let is_ours = |message: &T| id(message).starts_with(run.id.as_str());
                messages.iter().rposition(is_ours).map_or(last, |ours| ours + 1)
            }
        };
        messages.drain(..from);
        let has_key = self.visitor.caller.key().is_ok();
        messages.retain(|message| match role(message) {
            "assistant" => has_key && self.latest.is_none(),
            "system" | "developer" => has_key,
            role => role == "user",
        });
        messages
    }

    /// A new message stops an unfinished run, if the caller may stop it.
    pub(super) async fn send(
        &self,
        mut input: Vec<Message>,
        context: Option<Part>,
        options: RunOptions,
    ) -> Result<RunId, ApiError> {
        // A blank message is refused, which the context must not hide.
        if let Some(last) = input.last_mut().filter(|last| !is_blank(last)) {
            last.parts.extend(context);
        }
        let Visitor { caller, idempotency_key, .. } = self.visitor;
        let options = (options != RunOptions::default()).then_some(options);
        let may_cancel = caller.require(Scope::Cancel).is_ok();
        let on_busy = Some(if may_cancel { OnBusy::Interrupt } else { OnBusy::Reject });
        let input = InputBody::Messages(input);
        let request = SendRequest { input, context: None, options, on_busy };
        Ok(caller.send_to(Some(self.agent), self.id, request, idempotency_key.as_deref()).await?.id)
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
        let caller = &self.visitor.caller;
        // A decision that would be refused must leave no message behind.
        if decisions.iter().any(|one| !matches!(one.decision, Decision::Answer { .. })) {
            caller.require(Scope::Approve)?;
        }
        if caller.require(Scope::Send).is_ok() {
            says.extend(context::change(self.tenant, &run.id, context).await?);
        }
        if !says.is_empty() {
            let input = InputBody::Messages(vec![Message::new(Role::User, says)]);
            caller.steer(&run.id, SteerRequest { input }).await?;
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
        let Visitor { app, caller, cancels, .. } = self.visitor;
        let on_drop = cancels.then(|| CancelOnDrop::new(app, self.tenant, run));
        let mut reader = self.tenant.read(run, 0).await?;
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

/// A turn's input, from the unseen messages as they were read. Clients keep a refused message and
/// send it again, so only the last can be refused. An earlier one that cannot be read is left out,
/// with the user's messages just before it, which were refused along with it.
pub(super) fn input_of(
    unseen: impl Iterator<Item = Result<Message, ApiError>>,
) -> Result<Vec<Message>, ApiError> {
    let (mut unseen, mut input) = (unseen.peekable(), Vec::<Message>::new());
    while let Some(read) = unseen.next() {
        match read {
            last if unseen.peek().is_none() => input.push(last?),
            Ok(message) if !is_blank(&message) => input.push(message),
            _ => while input.pop_if(|message| message.role == Role::User).is_some() {},
        }
    }
    Ok(input)
}

fn is_blank(message: &Message) -> bool {
    message.role == Role::User
        && message.text().trim().is_empty()
        && message.parts.iter().all(|part| !matches!(part.kind, PartKind::File(_)))
}

pub(super) fn role(name: &str) -> Role {
    match name {
        "assistant" => Role::Assistant,
        "system" | "developer" => Role::System,
        _ => Role::User,
    }
}
