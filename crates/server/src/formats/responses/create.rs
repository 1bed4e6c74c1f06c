//! Starting a response.

use std::sync::Arc;

use axum::{
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use runstream_agent::new_session_id;
use runstream_host::{HostError, NewRun, Tenant, current_trace};
use runstream_protocol::{AskMode, Role, RunId, RunOptions, api::RunStatus};

use super::{
    conversation,
    frames::Frames,
    items::Item,
    object::Outcome,
    reading::{Reading, RunGuard},
    request::{Ask, CreateResponseRequest},
};
use crate::{
    auth::Scope,
    caller::Caller,
    error::ApiError,
    extract::{Body, header},
    formats::{
        log::Load,
        openai::{
            common::start_whole,
            errors::{cancelled, failed_run},
        },
    },
    server::App,
};

pub(super) async fn create(
    State(app): State<Arc<App>>,
    caller: Caller,
    headers: HeaderMap,
    Body(mut request): Body<CreateResponseRequest>,
) -> Result<Response, ApiError> {
    caller.on_all(Scope::Send)?;
    let caller = caller.for_user(request.user.take().filter(|user| !user.is_empty()))?;
    let (tenant, mut ask) = (caller.on_all(Scope::Read)?.clone(), request.read()?);
    if caller.key().is_err() {
        check_token(&ask)?;
    }
    caller.check_agent(&app.host, &ask.agent)?;
    ask.notes.only_output =
        ask.options.output_schema.is_some() || app.host.agent(&ask.agent)?.has_output_schema();
    let (streamed, background) = (ask.notes.streamed, ask.notes.background);
    let transient = ask.notes.transient;
    let run = new_run(&caller, &tenant, ask, header(&headers, "idempotency-key")?).await?;
    let start = async move {
        let id = tenant.start(run).await?.run.id;
        let owner = (!background).then(|| RunGuard::new(&tenant, &id, transient));
        if background {
            tokio::spawn(cancel_at_pause(tenant.clone(), id.clone()));
        }
        let frames = if streamed { Frames::starting_at(0) } else { Frames::none() };
        let mut reading = Reading::open(&tenant, &id, Load::AnswerText, frames).await?;
        reading.owner = owner;
        Ok::<_, HostError>(reading)
    };
    let mut reading = start_whole(&caller, start).await?;
    reading.expires = caller.expires();
    if streamed {
        return Ok(reading.respond(&app));
    }
    let id = reading.run().id.clone();
    if background {
        reading.catch_up(drop).await?;
    } else {
        match (reading.finish().await, reading.output.outcome.take()) {
            (Err(error), _) | (_, Some(Outcome::Failed(error))) => {
                return Ok(failed_run(&id, error));
            }
            (_, Some(Outcome::Cancelled)) => return Ok(failed_run(&id, cancelled())),
            _ => {}
        }
    }
    Ok(([("runstream-run-id", id.as_str())], reading.to_json()).into_response())
}

async fn new_run(
    caller: &Caller,
    tenant: &Tenant,
    ask: Ask,
    idempotency_key: Option<&str>,
) -> Result<NewRun, ApiError> {
    let Ask { agent, previous, items, mut options, notes } = ask;
    options.ask = AskMode::Deny;
    notes.store_in(&mut options);
    let key = idempotency_key.map(|key| caller.own_key(tenant.user().unwrap_or_default(), key));
    let mut run = conversation::plan(tenant, &agent, previous.as_deref(), items).await?;
    // A token reaches only sessions. A repeat of its request must name the same one.
    if caller.key().is_err() && run.session.is_none() {
        run.input.splice(..0, std::mem::take(&mut run.history));
        let named = key.as_ref().filter(|key| !key.is_empty());
        run = run.session(named.map_or_else(new_session_id, |key| format!("ses_{key}").into()));
    }
    Ok(run.options(options).idempotency_key(key).trace(current_trace()))
}

/// As on every route, a token sets nothing of the run, and speaks only for its user.
fn check_token(ask: &Ask) -> Result<(), ApiError> {
    if ask.options != RunOptions::default() {
        return Err(ApiError::forbidden(
            "A token cannot set `instructions`, `tools`, `text.format` or a model setting.",
        ));
    }
    let is_from_user = |item: &Item| match item {
        Item::Message(message) => message.role == Role::User,
        item => matches!(item, Item::FunctionOutput(..)),
    };
    match ask.items.iter().find(|one| !is_from_user(&one.item)) {
        Some(one) => Err(ApiError::forbidden(format!(
            "`input[{}]` is not a user's message or a function's output, which is all that a token \
             can send. Continue a conversation with `previous_response_id`.",
            one.at
        ))),
        None => Ok(()),
    }
}

/// A response ends at its calls, and another run takes their results.
async fn cancel_at_pause(tenant: Tenant, run: RunId) {
    if tenant.wait(&run).await.is_ok_and(|run| run.status == RunStatus::Paused) {
        drop(RunGuard::new(&tenant, &run, false));
    }
}
