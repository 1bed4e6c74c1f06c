//! A run's requests for input as elicitations, and their results as decisions.

use runstream_agent::check_answer;
use runstream_protocol::{
    Decision, InputReason, InputRequest, RunId,
    api::{CallDecision, RunInfo},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::Agents;
use crate::{auth::Scope, bodies::ResumeRequest, error::ApiError};

/// The kinds of elicitation that a client has.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Modes {
    pub(super) form: bool,
    pub(super) url: bool,
}

impl Modes {
    /// A client that names no mode has forms.
    pub(super) fn of(capabilities: &Value) -> Self {
        let declared = &capabilities["elicitation"];
        let url = declared["url"].is_object();
        Self { form: declared["form"].is_object() || declared.is_object() && !url, url }
    }
}

/// One request, as a client is asked it.
pub(super) struct Elicitation {
    pub(super) key: String,
    /// Those of `elicitation/create`.
    pub(super) params: Value,
}

/// Names the call and all that it asks, so that a late result cannot decide anything else.
pub(super) fn key_of(request: &InputRequest) -> String {
    hex::encode(&Sha256::digest(json!(request).to_string())[..16])
}

/// Spells out characters that could hide or reorder a part of what a person is to approve.
fn reveal(text: &str) -> String {
    let is_plain = |c: char| c == '\n' || c.is_ascii_graphic() || c.escape_debug().len() == 1;
    text.chars().fold(String::new(), |mut shown, c| {
        match is_plain(c) {
            true => shown.push(c),
            false => shown.extend(c.escape_unicode()),
        }
        shown
    })
}

/// What a person is told of a request.
pub(super) fn wording(request: &InputRequest) -> String {
    let InputRequest { tool, arguments, caution, prompt, .. } = request;
    match (request.reason, arguments["question"].as_str()) {
        (InputReason::Question, Some(question)) => question.to_owned(),
        (InputReason::Approval, _) => {
            let caution = caution.iter().fold(String::new(), |_, it| format!("\n{it}"));
            reveal(&format!("The agent wants to call `{tool}` with:\n{arguments:#}{caution}"))
        }
        (InputReason::Elicitation | InputReason::Authorization, _) => {
            let lines: Vec<_> = prompt.message.iter().chain(&prompt.url).cloned().collect();
            reveal(&lines.join("\n"))
        }
        _ => format!("`{tool}` needs an answer to:\n{arguments:#}"),
    }
}

fn object(fields: Value, required: &str) -> Value {
    json!({"type": "object", "properties": fields, "required": [required]})
}

/// Only a form that says yes approves, since a client may accept an empty form by itself.
/// To accept an authorization decides nothing: the run goes on by itself after the consent.
fn decision(request: &InputRequest, result: &Value) -> Option<Decision> {
    let content = &result["content"];
    Some(match (result["action"].as_str(), request.reason) {
        (Some("accept"), InputReason::Approval) if content["approve"] == true => {
            match content["always"] == true && request.rule.is_some() {
                true => Decision::approve_always(),
                false => Decision::approve(),
            }
        }
        (Some("accept"), InputReason::Question) if content["answer"].is_string() => {
            Decision::answer(content["answer"].clone())
        }
        (Some("accept"), InputReason::Authorization) => return None,
        (Some("accept"), InputReason::Elicitation) => {
            let answer = Decision::answer(content.as_object().cloned().unwrap_or_default());
            check_answer(request, &answer).map_or(Decision::cancel(), |()| answer)
        }
        (Some("accept" | "decline"), _) => Decision::deny("The user declined."),
        (_, InputReason::Elicitation) => Decision::cancel(),
        (Some("cancel"), _) => Decision::deny("The user dismissed the request."),
        _ => Decision::deny("The MCP client failed to ask the user."),
    })
}

impl Agents {
    /// It is `None` if the client cannot ask this, or its credential could not decide it.
    pub(super) fn elicitation(&self, request: &InputRequest, modes: Modes) -> Option<Elicitation> {
        let may_approve = self.caller.require(Scope::Approve).is_ok();
        let (key, message) = (key_of(request), wording(request));
        let schema = match (request.reason, &request.prompt.url) {
            (InputReason::Authorization, _) if !may_approve => return None,
            (_, Some(url)) if modes.url => {
                let params =
                    json!({"mode": "url", "message": message, "url": url, "elicitationId": key});
                return Some(Elicitation { key, params });
            }
            _ if !modes.form => return None,
            (InputReason::Approval, _) if may_approve => {
                let mut fields =
                    json!({"approve": {"type": "boolean", "title": "Allow this call"}});
                if let Some(rule) = &request.rule {
                    let title = format!("Also allow later calls that match {}", reveal(rule));
                    fields["always"] = json!({"type": "boolean", "title": title, "default": false});
                }
                object(fields, "approve")
            }
            (InputReason::Question, _) => {
                object(json!({"answer": {"type": "string", "title": "Answer"}}), "answer")
            }
            (InputReason::Elicitation, None) => request.prompt.schema.clone()?.into(),
            _ => return None,
        };
        let params = json!({"mode": "form", "message": message, "requestedSchema": schema});
        Some(Elicitation { key, params })
    }

    /// Takes the results of elicitations, by their keys. One whose request no longer waits is dropped.
    pub(super) async fn take_results(
        &self,
        run: &RunId,
        results: &Map<String, Value>,
    ) -> Result<RunInfo, ApiError> {
        let before = self.run(run).await?;
        for request in &before.pending {
            let result = results.get(&key_of(request));
            if let Some(made) = result.and_then(|result| decision(request, result)) {
                self.decide(run, request, made).await?;
            }
        }
        Ok(before)
    }

    /// The first decision wins, so it is no fault if somebody else has made one.
    pub(super) async fn decide(
        &self,
        run: &RunId,
        request: &InputRequest,
        mut decision: Decision,
    ) -> Result<(), ApiError> {
        // A token that can answer but not deny can still say that it has no answer.
        if let Decision::Deny { reason, .. } = &decision
            && matches!(request.reason, InputReason::Question | InputReason::Elicitation)
            && self.caller.require(Scope::Approve).is_err()
        {
            decision = Decision::fail(reason.as_deref().unwrap_or("The user gave no answer."));
        }
        let decisions = vec![CallDecision::new(request.call_id.clone(), decision)];
        match self.caller.resume(run, ResumeRequest { decisions }).await {
            Err(refusal) if !matches!(&*refusal.error.code, "not_pending" | "run_closed") => {
                Err(refusal)
            }
            _ => Ok(()),
        }
    }
}
