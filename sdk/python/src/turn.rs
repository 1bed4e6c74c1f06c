//! A run that Python asks for, and reading one that runs in this process.

use std::{collections::BTreeMap, future::ready, path::PathBuf};

use runstream::{CallDecision, Checkpoint, Message, Run, RunId, RunOptions, RunRequest, Secrets};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    agent::LazyAgent,
    job::{Channel, Command},
    outcome::{Outcome, result_of},
};

/// A file's path, or a name and the content.
pub(crate) type Attachment = (PathBuf, Option<Vec<u8>>);

#[derive(Deserialize)]
pub(crate) struct Turn {
    /// None if a run is to be continued or regenerated.
    pub(crate) input: Option<Vec<Message>>,
    /// The turn of a session whose place the input takes.
    pub(crate) edit: Option<RunId>,
    pub(crate) regenerate: Option<RunId>,
    /// The ids of the uploads that go with the input, which only a host has.
    pub(crate) uploads: Vec<String>,
    pub(crate) history: Vec<Message>,
    resume: Option<Checkpoint>,
    pub(crate) decisions: Vec<CallDecision>,
    pub(crate) context: Option<Value>,
    pub(crate) user: Option<String>,
    secrets: BTreeMap<String, String>,
    pub(crate) options: RunOptions,
}

impl Turn {
    pub(crate) async fn attach(&mut self, agent: &LazyAgent, files: &[Attachment]) -> Outcome<()> {
        for file in files {
            let last = self.input.as_mut().and_then(|input| input.last_mut());
            if let Some(message) = last {
                message.parts.push(agent.attach(file).await?);
            }
        }
        Ok(())
    }

    pub(crate) fn into_request(self, channel: &Channel) -> RunRequest {
        let add = |secrets: Secrets, (name, value): (String, String)| secrets.with(name, value);
        let secrets = self.secrets.into_iter().fold(Secrets::default(), add);
        if let Some(checkpoint) = self.resume {
            let decide = |it: RunRequest, one: CallDecision| it.decide(one.call_id, one.decision);
            let request = RunRequest::resume(checkpoint).cancel_token(channel.cancelled.clone());
            return self.decisions.into_iter().fold(request.secrets(secrets), decide);
        }
        let request = RunRequest::new(self.input.unwrap_or_default()).history(self.history);
        let request = request.options(self.options).cancel_token(channel.cancelled.clone());
        let request = self.user.into_iter().fold(request.secrets(secrets), RunRequest::user);
        self.context.into_iter().fold(request, RunRequest::context)
    }
}

/// Hands a run's events to Python. One that Python cancels and leaves is still read to its end, so
/// that its tools are stopped and its session is left whole.
pub(crate) async fn forward_events(mut run: Run, channel: &Channel) -> Outcome {
    let handle = run.handle();
    channel.on_command(move |command| {
        let done = match command {
            Command::Describe => Ok(()),
            Command::Steer(messages) => handle.steer(messages).map(drop),
            Command::Decide(one) => handle.decide(&one.call_id, one.decision),
            Command::Suspend => {
                handle.suspend();
                Ok(())
            }
        };
        ready(done.map(|()| json!(handle.run_id())).map_err(Into::into))
    });
    while let Some(Ok(event)) = run.next().await {
        channel.send(event).await;
    }
    Ok(result_of(&run.finish().await?))
}
