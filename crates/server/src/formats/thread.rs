//! A front end's conversation as a session: what the two UI formats' routes share.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts, response::Response};
use runstream_host::{HostError, Tenant};
use runstream_protocol::{
    Message, PartKind, Role, RunId, RunOptions, SessionId, ToolDefinition,
    api::{OnBusy, RunInfo, RunQuery},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::follow::{Follower, Format, Leash};
use crate::{
    auth::Scope,
    bodies::{InputBody, SendRequest},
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
}

impl<'a> Thread<'a> {
    pub(super) async fn open(
        visitor: &'a Visitor,
        agent: &'a str,
        id: &'a SessionId,
    ) -> Result<Self, ApiError> {
        let tenant = visitor.caller.on_session(id, Scope::Read).await?;
        visitor.app.host.agent(agent)?;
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
        Ok(Self { visitor, tenant, agent, id, latest })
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
        let imports = self.latest.is_none() && self.visitor.caller.key().is_ok();
        messages.retain(|message| match role(message) {
            "assistant" | "system" | "developer" => imports,
            role => role == "user",
        });
        messages
    }

    /// A new message stops an unfinished run, if the caller may stop it.
    pub(super) async fn send(
        &self,
        input: Vec<Message>,
        tools: Vec<ToolDefinition>,
    ) -> Result<RunId, ApiError> {
        let Visitor { caller, idempotency_key, .. } = self.visitor;
        let options = (!tools.is_empty()).then(|| {
            let mut options = RunOptions::default();
            options.client_tools = tools;
            options
        });
        let may_cancel = caller.require(Scope::Cancel).is_ok();
        let on_busy = Some(if may_cancel { OnBusy::Interrupt } else { OnBusy::Reject });
        let input = InputBody::Messages(input);
        let request = SendRequest { input, context: None, options, on_busy };
        Ok(caller.send_to(Some(self.agent), self.id, request, idempotency_key.as_deref()).await?.id)
    }

    /// Streams a run of this session, from the event that follows `after`.
    pub(super) async fn stream<F: Format>(
        &self,
        run: &RunId,
        after: u64,
        format: impl FnOnce(&RunInfo) -> F,
    ) -> Result<Response, ApiError> {
        let Visitor { app, caller, cancels, .. } = self.visitor;
        let leash = cancels.then(|| Leash::new(self.tenant, run));
        let mut reader = self.tenant.read(run, 0).await?;
        if self.latest.as_ref().is_some_and(|latest| latest.id == *run) {
            reader = reader.without_replaced_deltas();
        }
        let (format, after) = (format(reader.run()), after.min(reader.run().last_seq));
        let mut follower = Follower::new(reader, format);
        (follower.after, follower.expires, follower.leash) = (after, caller.expires(), leash);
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
        let is_blank = |message: &Message| {
            message.role == Role::User
                && message.text().trim().is_empty()
                && message.parts.iter().all(|part| !matches!(part.kind, PartKind::File(_)))
        };
        match read {
            last if unseen.peek().is_none() => input.push(last?),
            Ok(message) if !is_blank(&message) => input.push(message),
            _ => while input.pop_if(|message| message.role == Role::User).is_some() {},
        }
    }
    Ok(input)
}

pub(super) fn role(name: &str) -> Role {
    match name {
        "assistant" => Role::Assistant,
        "system" | "developer" => Role::System,
        _ => Role::User,
    }
}
