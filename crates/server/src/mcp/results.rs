//! What a tool call gives back. A model reads it, so each failure says what to do next.

use runstream_protocol::{
    EventKind, File, InputReason, InputRequest, Source, StopReason,
    api::{RunInfo, RunStatus},
};
use serde_json::{Value, json};

use super::{Agents, input::wording};
use crate::{auth::Scope, error::ApiError};

fn text(text: impl Into<String>) -> Value {
    json!({"type": "text", "text": text.into()})
}

/// For a call that started no run, or lost sight of it.
pub(super) fn refusal(refusal: &ApiError) -> Value {
    let ApiError { error, .. } = refusal;
    json!({"content": [text(format!("{} ({})", error.message, error.code))], "isError": true})
}

/// The session's id is in the content as well as in `_meta`, which no model is shown.
fn about(run: &RunInfo, mut content: Vec<Value>, is_error: bool) -> Value {
    let hint = |id| text(format!("To continue this conversation, pass \"session_id\": {id}."));
    content.extend(run.session_id.iter().map(|id| json!(id)).map(hint));
    let meta = json!({"runstream/run_id": run.id, "runstream/session_id": run.session_id});
    json!({"content": content, "isError": is_error, "_meta": meta})
}

fn file(run: &RunInfo, number: usize, file: &File) -> Value {
    let (data, media_type) = (&file.data, &file.media_type);
    match media_type.split('/').next() {
        Some(kind @ ("image" | "audio")) => {
            json!({"type": kind, "data": data, "mimeType": media_type})
        }
        _ => {
            let uri = format!("runstream://runs/{}/files/{number}", run.id);
            let resource = json!({"uri": uri, "blob": data, "mimeType": media_type});
            json!({"type": "resource", "resource": resource})
        }
    }
}

/// A source with no address is a text.
fn link(source: &Source) -> Value {
    match source.link() {
        Some(url) => json!({"type": "resource_link", "uri": url, "name": source.label()}),
        None => text(format!("Source: {}", source.label())),
    }
}

impl Agents {
    fn is_structured(&self, run: &RunInfo) -> bool {
        self.app.host.agent(&run.agent).is_ok_and(|agent| agent.has_output_schema())
    }

    /// For a run that has ended.
    pub(super) async fn ending(&self, run: &RunInfo) -> Result<Value, ApiError> {
        let output = run.output.as_deref().unwrap_or_default();
        let value = self.is_structured(run).then(|| serde_json::from_str::<Value>(output).ok());
        let problem = match (&run.error, run.stop_reason) {
            _ if run.status == RunStatus::Cancelled => "The run was cancelled.".into(),
            (Some(error), _) => format!("The run failed: {} ({})", error.message, error.code),
            (_, Some(StopReason::Refusal)) => "The model declined.".into(),
            _ if matches!(value, Some(Some(_))) => String::new(),
            (_, Some(StopReason::Length)) => "The output limit cut the answer short.".into(),
            (_, Some(StopReason::MaxSteps)) => "The agent stopped at its step limit.".into(),
            _ => String::new(),
        };
        let texts = [&*problem, output].into_iter().filter(|it| !it.is_empty());
        let mut content: Vec<_> = texts.map(text).collect();

        let reader = self.caller.on_run(&run.id, Scope::Read).await?.read(&run.id, 0).await?;
        let mut events = reader.without_replaced_deltas().into_events();
        let mut sources = Vec::new();
        while let Some(event) = events.next().await {
            if let EventKind::AssistantMessage { message, .. } = event?.kind {
                sources.extend(message.sources());
                for made in message.files() {
                    content.push(file(run, content.len(), made));
                }
            }
        }
        content.extend(Source::distinct(&sources).map(link));
        let mut result = about(run, content, !problem.is_empty());
        if let Some(value) = value.flatten().filter(|_| problem.is_empty()) {
            result["structuredContent"] = value;
        }
        Ok(result)
    }

    /// For a run that waits for what the client cannot ask its user. The run stays as it is.
    pub(super) fn waiting(&self, run: &RunInfo, request: &InputRequest) -> Value {
        let wording = wording(request);
        if request.reason == InputReason::Question {
            let next = "Call this tool again, with the answer as `message`.";
            let content = vec![text(format!("The agent has a question: {wording}")), text(next)];
            // A result that is no error must fit the tool's output schema.
            return about(run, content, self.is_structured(run));
        }
        if request.reason == InputReason::Authorization {
            let next = "The run is paused. Ask the user to open that link, and then call this tool \
                again with an empty `message` to get the answer.";
            return about(run, vec![text(wording), text(next)], true);
        }
        let next = format!(
            "The run is paused, and you cannot decide this. A person can, in the Runstream console \
             or with `runstream approve {}`. After that, call this tool again with an empty \
             `message` to get the answer. Any other message cancels the run and starts the next.",
            run.id
        );
        about(run, vec![text(wording), text(next)], true)
    }
}
