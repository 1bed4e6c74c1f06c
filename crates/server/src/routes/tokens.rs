//! Short-lived credentials for browsers.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use runstream_host::Host;
use runstream_protocol::{RunId, SessionId, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    auth::{Grant, Scope, Subject, now},
    caller::Caller,
    error::ApiError,
    extract::Body,
    openapi::Api,
    server::App,
};

const USUAL_LIFE: u32 = 15 * 60;
const LONGEST_LIFE: u32 = 24 * 60 * 60;

/// A token to mint, for exactly one of a run, a session and a user.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TokenRequest {
    /// The one run that it reaches.
    run_id: Option<RunId>,
    /// The one session that it reaches, with all of that session's runs.
    session_id: Option<SessionId>,
    /// The user whose sessions it makes, lists and reaches.
    #[schemars(length(min = 1, max = 128))]
    user: Option<String>,
    /// The agents that a user's token is for. It can be left out if the server has only one.
    #[schemars(length(min = 1))]
    agents: Option<Vec<String>>,
    /// What it may do: `read`, `send` and `cancel` by default.
    #[schemars(length(min = 1))]
    scopes: Option<Vec<Scope>>,
    /// How many seconds it lasts: 900 by default.
    #[schemars(range(min = 1, max = LONGEST_LIFE))]
    expires_in: Option<u32>,
}

/// A credential for one run, session or user.
#[derive(Serialize, JsonSchema)]
struct Token {
    /// Goes in `Authorization: Bearer`, or in the query as `token`.
    token: String,
    /// What it may do.
    scopes: Vec<Scope>,
    /// When it stops working, for streams that are open too.
    expires_at: Timestamp,
}

pub(super) fn add(api: &mut Api) {
    api.route("POST /v1/tokens", "createToken", "Mint a token for a run, session or user", mint)
        .body::<TokenRequest>()
        .json::<Token>(201, "The token.");
}

async fn mint(
    State(app): State<Arc<App>>,
    caller: Caller,
    Body(request): Body<TokenRequest>,
) -> Result<(StatusCode, Json<Token>), ApiError> {
    let tenant = caller.everything()?;
    let life = request.expires_in.unwrap_or(USUAL_LIFE);
    if !(1..=LONGEST_LIFE).contains(&life) {
        return Err(ApiError::invalid(format!(
            "`expires_in` must be 1 to {LONGEST_LIFE} seconds."
        )));
    }
    let mut scopes = vec![Scope::Read, Scope::Send, Scope::Cancel, Scope::Approve];
    scopes.retain(|scope| match &request.scopes {
        Some(wanted) => wanted.contains(scope),
        None => *scope != Scope::Approve,
    });
    if scopes.is_empty() {
        return Err(ApiError::invalid("`scopes` is empty, so the token could do nothing."));
    }
    if request.agents.is_some() && request.user.is_none() {
        return Err(ApiError::invalid("Only a token for a `user` has `agents`."));
    }
    let (subject, user) = match (request.run_id, request.session_id, request.user) {
        (Some(run), None, None) => {
            let run = tenant.run(&run).await?;
            (Subject::Run(run.id), run.user)
        }
        (None, Some(id), None) => {
            let session = tenant.session(&id).await?;
            (Subject::Session(session.id, session.created_at), session.user)
        }
        (None, None, Some(user)) => {
            let agents = agents_for_user(&app.host, request.agents)?;
            (Subject::User { agents, since: tenant.register_user(&user).await? }, Some(user))
        }
        _ => {
            return Err(ApiError::invalid(
                "Give exactly one of `run_id`, `session_id` and `user`.",
            ));
        }
    };
    let expires = Timestamp::from_unix_millis(now().unix_millis() + i64::from(life) * 1_000);
    let grant = Grant { subject, user: user.map(Into::into), scopes: scopes.clone(), expires };
    let token = caller.key()?.mint(app.host.signing_secret(), grant);
    Ok((StatusCode::CREATED, Json(Token { token, scopes, expires_at: expires })))
}

/// A server's other agents may be meant for its staff, or as sub-agents, so none is given unasked.
fn agents_for_user(host: &Host, named: Option<Vec<String>>) -> Result<Vec<String>, ApiError> {
    let Some(mut agents) = named else {
        let all: Vec<_> = host.agents().into_iter().map(|agent| agent.name).collect();
        let why = format!("Name the `agents` that the user may use, among: {}.", all.join(", "));
        return if all.len() == 1 { Ok(all) } else { Err(ApiError::invalid(why)) };
    };
    if agents.is_empty() {
        return Err(ApiError::invalid("`agents` is empty, so the token could do nothing."));
    }
    agents.sort();
    agents.dedup();
    agents.iter().try_for_each(|name| host.agent(name).map(drop))?;
    Ok(agents)
}
