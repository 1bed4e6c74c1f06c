//! From a tool call's arguments to the run that will answer it.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use runstream_agent::new_session_id;
use runstream_host::{HostError, NewRun};
use runstream_protocol::{
    Decision, InputReason, SessionId,
    api::{CallDecision, OnBusy, RunInfo},
};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Agents;
use crate::{auth::Scope, bodies::ResumeRequest, error::ApiError, extract::wrong_field};

pub(super) const MAX_FILES: usize = 20;

/// Some models give every optional field, with a null or an empty string.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    message: Option<String>,
    session_id: Option<String>,
    files: Option<Vec<File>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    text: Option<String>,
    data: Option<String>,
}

impl File {
    fn into_content(self) -> Result<(String, Bytes), ApiError> {
        let wrong = |why: &str| ApiError::invalid(format!("The file `{:.100}` {why}.", self.name));
        let content = match (self.text, self.data.filter(|data| !data.is_empty())) {
            (Some(text), None) => text.into_bytes(),
            (text, Some(mut data)) if text.as_ref().is_none_or(String::is_empty) => {
                data.retain(|c| !c.is_ascii_whitespace());
                STANDARD.decode(data).map_err(|_| wrong("has `data` that is not base64"))?
            }
            _ => return Err(wrong("needs its content, in either `text` or `data`")),
        };
        Ok((self.name, content.into()))
    }
}

impl Agents {
    /// Starts a turn, answers the question that the session's run waits with, or with no message
    /// finds the latest turn. The run can then be found by `key`.
    pub(super) async fn call(
        &self,
        agent: &str,
        arguments: Map<String, Value>,
        key: Option<String>,
    ) -> Result<RunInfo, ApiError> {
        let Arguments { message, session_id, files } =
            serde_path_to_error::deserialize(Value::Object(arguments)).map_err(wrong_field)?;
        let (message, files) = (message.unwrap_or_default(), files.unwrap_or_default());
        let is_blank = message.trim().is_empty() && files.is_empty();
        let named = session_id.filter(|id| !id.is_empty()).map(SessionId::from);
        let Some(id) = named.or_else(|| self.caller.only_session().cloned()) else {
            if is_blank {
                return Err(blank());
            }
            return self.send(&new_session_id(), NewRun::new(agent, message), files, key).await;
        };

        let session = self.caller.session(&id).await?;
        if session.agent != agent {
            let why = format!("That session is with `{}`. Call that tool.", session.agent);
            return Err(ApiError::invalid(why));
        }
        let tenant = self.caller.on_session(&id, Scope::Read).await?;
        let joined = async |run: RunInfo| match key.clone() {
            Some(key) if !run.status.is_finished() => Ok(tenant.add_key(&run.id, key).await?),
            _ => Ok(run),
        };
        // A host that does not recover continues a run only once a call names its session.
        let active = match &session.active_run_id {
            Some(active) => Some(tenant.adopt(active).await?),
            None => None,
        };
        if is_blank {
            return match active {
                Some(run) => joined(run).await,
                None => Ok(tenant.run(&session.head.ok_or_else(blank)?).await?),
            };
        }
        let mut on_busy = OnBusy::Reject;
        if let Some(run) = active {
            match run.pending.iter().find(|request| request.reason == InputReason::Question) {
                Some(_) if !files.is_empty() => {
                    return Err(ApiError::invalid("Answer the agent's question without files."));
                }
                Some(question) => {
                    let answer = Decision::answer(message);
                    let decisions = vec![CallDecision::new(question.call_id.clone(), answer)];
                    let run = self.caller.resume(&run.id, ResumeRequest { decisions }).await?;
                    return joined(run).await;
                }
                // A model wrote the message, so whatever it says, it approves nothing.
                None if !run.pending.is_empty() => on_busy = OnBusy::Interrupt,
                None => {}
            }
        }
        self.send(&id, NewRun::in_session(id.clone(), message).on_busy(on_busy), files, key).await
    }

    async fn send(
        &self,
        session: &SessionId,
        run: NewRun,
        files: Vec<File>,
        key: Option<String>,
    ) -> Result<RunInfo, ApiError> {
        if files.len() > MAX_FILES {
            return Err(ApiError::invalid(format!("A message has at most {MAX_FILES} `files`.")));
        }
        let files = files.into_iter().map(File::into_content).collect::<Result<Vec<_>, _>>()?;
        let tenant = self.caller.on_session(session, Scope::Send).await?;
        let mut uploads = Vec::new();
        let started = async {
            for (name, content) in files {
                let body = futures_util::stream::iter([Ok::<_, HostError>(content)]);
                uploads.push(tenant.upload(&name, body).await?.id);
            }
            let run = run.files(&uploads).trace(self.trace.clone());
            self.caller.start_turn_as(session, run, key).await
        };
        let mut started = started.await;
        // The run keeps what it was given, and the client cannot name an upload again.
        for upload in &uploads {
            tenant.delete_file(upload).await.ok();
        }
        if let Err(ApiError { error, .. }) = &mut started
            && error.code == "session_busy"
        {
            error.message =
                "The agent is still working on this session's last message. Call again \
                with an empty `message` to wait for its answer."
                    .into();
        }
        started
    }
}

fn blank() -> ApiError {
    ApiError::invalid("`message` is blank. Give the agent a task.")
}
