//! Files that are uploaded once, and then named in messages.

use std::sync::Arc;

use axum::{
    Json,
    body::{Body, HttpBody},
    extract::State,
    http::StatusCode,
};
use futures_util::stream;
use runstream_host::HostError;
use runstream_protocol::api::FileInfo;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    caller::Caller,
    error::{ApiError, Code},
    extract::{Chunks, Named, Query},
    openapi::Api,
    server::App,
};

/// What an upload counts as among the bodies in memory, which limits how many come at once.
const RESERVED_BYTES: usize = 512 << 10;

#[derive(Deserialize, JsonSchema)]
struct UploadQuery {
    /// The file's name.
    #[schemars(length(min = 1, max = 255))]
    name: String,
    /// The user whose it is. A token's uploads are its own user's.
    #[schemars(length(min = 1, max = 128))]
    user: Option<String>,
}

pub(super) fn add(api: &mut Api) {
    api.route("POST /v1/files", "uploadFile", "Upload a file for messages to name", upload)
        .query::<UploadQuery>()
        .requiring("name")
        .raw_body()
        .json::<FileInfo>(201, "The file is stored.");
    api.route("DELETE /v1/files/{id}", "deleteFile", "Delete an upload", delete)
        .answers(204, "It is gone. A run that has been sent it keeps it.");
}

async fn upload(
    State(app): State<Arc<App>>,
    caller: Caller,
    Query(query): Query<UploadQuery>,
    headers: axum::http::HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<FileInfo>), ApiError> {
    if crate::extract::header(&headers, "content-type")?
        .is_some_and(|it| it.starts_with("multipart/form-data"))
    {
        return Err(ApiError::invalid(
            "The body is a form. Send the file itself, and its name as `?name=`.",
        ));
    }
    let caller = caller.for_user(query.user)?;
    let (tenant, limit) = (caller.on_files().await?, app.host.max_file_bytes());
    if body.size_hint().lower() > limit {
        let message = format!("A file can have at most {limit} bytes.");
        return Err(ApiError::new(Code::BodyTooLarge, message));
    }
    caller.admission.leave();
    let _room = caller.admission.reserve(RESERVED_BYTES).await;
    // The host has no error for a body that is too slow, so the server's own is kept aside.
    let mut refusal = None;
    let state = (Chunks::new(body, app.limits.client_timeout), &caller, &mut refusal);
    let chunks = stream::try_unfold(state, |(mut chunks, caller, refusal)| async move {
        match chunks.next(Some(&caller.admission)).await {
            Ok(chunk) => Ok(chunk.map(|chunk| (chunk, (chunks, caller, refusal)))),
            Err(error) => Err(HostError::Invalid(refusal.insert(error).error.message.clone())),
        }
    });
    let stored = tenant.upload(&query.name, chunks).await;
    let file = stored.map_err(|error| refusal.unwrap_or_else(|| error.into()))?;
    // Its session or its user may have been erased while it came.
    if let Err(error) = async { caller.check_user().await.and(caller.on_files().await) }.await {
        tenant.delete_file(&file.id).await.ok();
        return Err(error);
    }
    Ok((StatusCode::CREATED, Json(file)))
}

async fn delete(caller: Caller, Named(id): Named<String>) -> Result<StatusCode, ApiError> {
    caller.on_files().await?.delete_file(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}
