//! A [`NewRun`] as an HTTP request.

use reqwest::RequestBuilder;
use runstream_agent::{NewRun, Stored};
use runstream_protocol::{TraceContext, api::OnBusy};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::{ClientError, transport::Transport};

/// The request that starts `run`. It is safe to repeat. A setting that its route does not take is
/// refused by name.
pub(crate) fn start(transport: &Transport, run: &NewRun) -> Result<RequestBuilder, ClientError> {
    let Stored { agent, idempotency_key, trace, .. } = &run.target;
    let mut body = settings(run);
    let (path, kind, takes): (_, _, &[&str]) = match (&run.regenerates, &run.session, agent) {
        (Some(id), ..) => {
            let takes = &["session_id", "options", "on_busy"];
            (["runs", id.as_str(), "regenerate"], "A regenerated run", takes)
        }
        (_, Some(id), _) => {
            body.remove("session_id");
            let takes = &["input", "context", "options", "on_busy", "parent", "files"];
            (["sessions", id.as_str(), "messages"], "A turn of a session", takes)
        }
        (.., Some(agent)) => {
            body.remove("agent");
            let takes = &["input", "context", "options", "history", "user", "files"];
            (["agents", agent, "runs"], "A run outside a session", takes)
        }
        _ => return Err(ClientError::invalid_request("Name an `agent` or a `session`.".into())),
    };
    if let Some(name) = body.keys().find(|name| !takes.contains(&name.as_str())) {
        let advice = match name.as_str() {
            _ if run.regenerates.is_some() => " It has that of its original.",
            "agent" => " Make the session with `create_session`, and use `in_session`.",
            "user" => " It is for the user of its session.",
            _ => "",
        };
        let message = format!("{kind} on a server cannot set `{name}`.{advice}");
        return Err(ClientError::invalid_request(message));
    }
    let key = idempotency_key.clone().unwrap_or_else(|| Uuid::new_v4().to_string());
    let request = transport.post(&path, &body).header("idempotency-key", key);
    let trace = trace.iter().flat_map(TraceContext::headers);
    Ok(trace.fold(request, |request, (name, value)| request.header(name, value)))
}

/// What is not at its default, by its name on the wire.
fn settings(run: &NewRun) -> Map<String, Value> {
    let Stored { agent, files, on_busy, .. } = &run.target;
    let has_input = run.regenerates.is_none() || !run.input.is_empty();
    let settings = [
        ("agent", agent.as_ref().map(|agent| json!(agent))),
        ("session_id", run.session.as_ref().map(|id| json!(id))),
        ("input", has_input.then(|| json!(run.input))),
        ("history", (!run.history.is_empty()).then(|| json!(run.history))),
        ("user", run.user.as_ref().map(|user| json!(user))),
        ("files", (!files.is_empty()).then(|| json!(files))),
        ("context", run.context.clone()),
        ("options", Some(run.options_json()).filter(|options| *options != json!({}))),
        ("on_busy", (*on_busy != OnBusy::default()).then(|| json!(on_busy))),
        ("parent", (!run.parent.is_head()).then(|| json!(run.parent))),
    ];
    settings.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}
