//! An owner and its users: their secrets, what they have used, and erasing them.

use axum::{Json, http::StatusCode};
use runstream_protocol::api::{Page, SecretInfo, UsageQuery, UsageTotal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reply;
use crate::{
    caller::Caller,
    error::ApiError,
    extract::{Body, Named, Query},
    openapi::Api,
};

/// A secret to store.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SecretRequest {
    /// It is stored encrypted, and never given back.
    #[schemars(length(min = 1, max = 16_384))]
    value: String,
}

/// The holder of an API key.
#[derive(Serialize, JsonSchema)]
struct Owner {
    /// The name that the server's configuration gives it.
    name: String,
}

pub(super) fn add(api: &mut Api) {
    api.route("GET /v1/owner", "getOwner", "See whose the API key is", owner)
        .json::<Owner>(200, "The owner.");
    let path = "PUT /v1/users/{user}/secrets/{name}";
    api.route(path, "setSecret", "Store a user's secret", set_secret)
        .body::<SecretRequest>()
        .answers(204, "Runs that begin or resume from now on have it.");
    let path = "DELETE /v1/users/{user}/secrets/{name}";
    api.route(path, "deleteSecret", "Delete a user's secret", delete_secret)
        .answers(204, "It is gone.");
    api.route("GET /v1/users/{user}/secrets", "listSecrets", "List a user's secrets", secrets)
        .json::<Page<SecretInfo>>(200, "All of them, without their values.");
    api.route("DELETE /v1/users/{user}", "deleteUser", "Erase a user", erase)
        .answers(204, "Their sessions, runs, files and secrets are gone, and their tokens ended.");
    api.route("GET /v1/usage", "getUsage", "Total the runs, tokens and cost", usage)
        .query::<UsageQuery>()
        .json::<Page<UsageTotal>>(200, "One page.");
}

async fn owner(caller: Caller) -> Reply<Owner> {
    Ok(Json(Owner { name: caller.everything()?.owner().into() }))
}

async fn set_secret(
    caller: Caller,
    Named((user, name)): Named<(String, String)>,
    body: Result<Body<SecretRequest>, ApiError>,
) -> Result<StatusCode, ApiError> {
    let tenant = caller.everything()?;
    let Body(request) = body.map_err(|mut refusal| {
        // The parser quotes what it did not expect, which may be the secret.
        if refusal.status == StatusCode::BAD_REQUEST {
            refusal.error.message = "Send a JSON object with one string, named `value`.".into();
        }
        refusal
    })?;
    tenant.set_secret(&user, &name, request.value).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn delete_secret(
    caller: Caller,
    Named((user, name)): Named<(String, String)>,
) -> Result<StatusCode, ApiError> {
    caller.everything()?.delete_secret(&user, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn secrets(caller: Caller, Named(user): Named<String>) -> Reply<Page<SecretInfo>> {
    Ok(Json(Page::new(caller.everything()?.secrets(&user).await?, None)))
}

async fn erase(caller: Caller, Named(user): Named<String>) -> Result<StatusCode, ApiError> {
    let tenant = caller.everything()?;
    // It can take minutes, for which the key's other requests must not wait.
    caller.admission.leave();
    tenant.erase_user(&user).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn usage(caller: Caller, Query(query): Query<UsageQuery>) -> Reply<Page<UsageTotal>> {
    Ok(Json(caller.everything()?.usage(query).await?))
}
