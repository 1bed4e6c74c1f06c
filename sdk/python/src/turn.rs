//! A run that Python asks for, and reading one that runs in this process.

use std::{collections::BTreeMap, future::ready, mem::take, path::PathBuf};

use runstream::{
    CallDecision, Checkpoint, Message, NewRun, Parent, Request, Run, RunId, RunOptions, RunRequest,
    Secrets, Stored,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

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
    /// That turn's parent, once it has been looked up.
    #[serde(skip)]
    pub(crate) parent: Parent,
    pub(crate) regenerate: Option<RunId>,
    /// The ids of the uploads that go with the input, which only a host has.
    uploads: Vec<String>,
    history: Vec<Message>,
    resume: Option<Checkpoint>,
    pub(crate) decisions: Vec<CallDecision>,
    context: Option<Value>,
    user: Option<String>,
    secrets: BTreeMap<String, String>,
    options: RunOptions,
    /// Apart from the other options, since a regenerated run can be given none in place of some.
    fields: Option<Map<String, Value>>,
}

impl Turn {
    /// Whether it starts a run, and does not continue one.
    pub(crate) fn is_new(&self) -> bool {
        self.input.is_some() || self.regenerate.is_some()
    }

    pub(crate) async fn attach(&mut self, agent: &LazyAgent, files: &[Attachment]) -> Outcome<()> {
        for file in files {
            let last = self.input.as_mut().and_then(|input| input.last_mut());
            if let Some(message) = last {
                message.parts.push(agent.attach(file).await?);
            }
        }
        Ok(())
    }

    /// For an agent or a session in this process's memory.
    pub(crate) fn into_direct(mut self, channel: &Channel) -> RunRequest {
        let add = |secrets: Secrets, (name, value): (String, String)| secrets.with(name, value);
        let secrets = take(&mut self.secrets).into_iter().fold(Secrets::default(), add);
        let request = match self.resume.take() {
            Some(checkpoint) => {
                let decide =
                    |it: RunRequest, one: CallDecision| it.decide(one.call_id, one.decision);
                self.decisions.into_iter().fold(RunRequest::resume(checkpoint), decide)
            }
            None => self.into_request(),
        };
        request.secrets(secrets).cancel_token(channel.cancelled.clone())
    }

    /// For a host or a server.
    pub(crate) fn into_stored(mut self) -> NewRun {
        let uploads = take(&mut self.uploads);
        self.into_request::<Stored>().files(uploads)
    }

    fn into_request<Target: Default>(self) -> Request<Target> {
        let mut request = self.regenerate.map_or_else(Request::default, Request::regenerate);
        request.user = self.user;
        let request = request.input(self.input.unwrap_or_default()).history(self.history);
        let request = request.parent(self.parent).options(self.options).context(self.context);
        self.fields.into_iter().fold(request, Request::fields)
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
