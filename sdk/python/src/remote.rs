//! Runs on a server.

use std::sync::Arc;

use futures_util::TryStreamExt;
use pyo3::prelude::*;
use runstream::{
    CallDecision, Message, MessageQuery, NewRun, OnBusy, RunId, SessionId, SessionUpdate,
    client::{self, RemoteRun},
    inline_attachment,
    internal::Time,
};
use runstream_agent::new_session_id;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    hosted::{Backend, HostedRun, Window, outcome_of_info, outcome_of_state},
    job::{Channel, Job},
    outcome::{Failure, Outcome, read},
    process::Owned,
    records,
    session::SessionReader,
    turn::Turn,
};

#[derive(Deserialize)]
struct Settings {
    url: String,
    api_key: Option<String>,
    timeout: Option<Time>,
    reconnect_delays: Option<Vec<Time>>,
}

#[derive(Deserialize)]
struct Destination {
    agent: String,
    session_id: Option<SessionId>,
    on_busy: Option<OnBusy>,
    idempotency_key: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Agents,
    Run(RunId),
    Cancel(RunId),
    Decide(RunId, Vec<CallDecision>),
    Steer(RunId, Vec<Message>),
    CreateSession(Map<String, Value>),
    Session(SessionId),
    UpdateSession(SessionId, SessionUpdate),
    Fork(SessionId, Option<RunId>),
    Withdraw(RunId, u64),
    Messages(SessionId, MessageQuery),
    CreateToken(Value),
}

#[pyclass(frozen, module = "runstream._native")]
pub(crate) struct Client(Owned<client::Client>);

#[pymethods]
impl Client {
    #[new]
    fn new(settings: &str) -> PyResult<Self> {
        let Settings { url, api_key, timeout, reconnect_delays } = read(settings)?;
        let mut builder = client::Client::builder(url);
        builder = api_key.iter().fold(builder, |it, key| it.api_key(key));
        builder = timeout.iter().fold(builder, |it, time| it.timeout(time.0));
        if let Some(delays) = reconnect_delays {
            builder = builder.reconnect_delays(delays.iter().map(|time| time.0));
        }
        Ok(Self(Owned::new(builder.build().map_err(Failure::from)?)))
    }

    fn start(&self, destination: &str, turn: &str, files: Vec<(String, Vec<u8>)>) -> PyResult<Job> {
        let (to, mut turn): (Destination, Turn) = (read(destination)?, read(turn)?);
        for (name, bytes) in files {
            let part = inline_attachment(&name, &bytes).map_err(Failure::from)?;
            if let Some(message) = turn.input.as_mut().and_then(|input| input.last_mut()) {
                message.parts.push(part);
            }
        }
        let client = self.0.clone();
        let job = Job::new(0, async move |channel: Arc<Channel>| {
            let start =
                async { Outcome::Ok(client.start(new_run(&client, to, turn).await?).await?) };
            let run = channel.left.run_until_cancelled(start).await.ok_or_else(Failure::left)??;
            follow(client, run, Window { after: 0, ends_at_pause: true }, &channel).await
        });
        Ok(job.observing())
    }

    fn attach(&self, run_id: &str, after: u64) -> Job {
        let (client, run) = (self.0.clone(), self.0.attach_after(&run_id.into(), after));
        let window = Window { after, ends_at_pause: false };
        Job::new(0, async move |channel: Arc<Channel>| follow(client, run, window, &channel).await)
            .observing()
    }

    fn follow(&self, session_id: &str, after: Option<&str>) -> SessionReader {
        SessionReader::new(self.0.follow_session(&session_id.into(), after).map_err(Failure::from))
    }

    fn records(&self, request: &str, content: Option<Vec<u8>>) -> PyResult<Job> {
        let request: records::Request = read(request)?;
        Ok(Job::once(request.ask_server(self.0.clone(), content.unwrap_or_default())))
    }

    fn request(&self, request: &str) -> PyResult<Job> {
        let (client, request) = (self.0.clone(), read(request)?);
        Ok(Job::once(async move {
            Ok(match request {
                Request::Agents => json!(client.agents().await?),
                Request::Run(id) => json!(client.run(&id).await?),
                Request::Cancel(id) => json!(client.cancel(&id).await?),
                Request::Decide(id, decisions) => {
                    json!(HostedRun::new(Backend::Server(client), id).decide(decisions).await?)
                }
                Request::Steer(id, messages) => json!(client.steer(&id, messages).await?),
                Request::CreateSession(mut new) => {
                    // With an id from here, a repeat makes no second session.
                    new.entry("id").or_insert_with(|| json!(new_session_id()));
                    client.post_json(&["sessions"], &new.into()).await?
                }
                Request::CreateToken(new) => client.post_json(&["tokens"], &new).await?,
                Request::Session(id) => json!(client.session(&id).await?),
                Request::UpdateSession(id, update) => {
                    json!(client.update_session(&id, update).await?)
                }
                Request::Fork(id, from) => json!(client.fork_session(&id, from).await?),
                Request::Withdraw(id, steering) => json!(client.withdraw(&id, steering).await?),
                Request::Messages(id, query) => json!(client.messages(&id, &query).await?),
            })
        }))
    }
}

async fn new_run(client: &client::Client, to: Destination, mut turn: Turn) -> Outcome<NewRun> {
    let mut session = to.session_id;
    if let Some(run) = &turn.edit {
        let edited = client.run(run).await?;
        let alone =
            || Failure::request("invalid_request", "Only a turn of a session can be edited.");
        session = Some(session.or(edited.session_id).ok_or_else(alone)?);
        turn.parent = edited.parent.into();
    }
    let request = match (session, turn.into_stored()) {
        (Some(session), request) => request.session(session),
        (None, request) if request.regenerates.is_some() => request,
        (None, request) => request.agent(to.agent),
    };
    Ok(request.on_busy(to.on_busy.unwrap_or_default()).idempotency_key(to.idempotency_key))
}

async fn follow(
    client: client::Client,
    run: RemoteRun,
    window: Window,
    channel: &Channel,
) -> Outcome {
    let id = run.id().clone();
    let hosted = HostedRun::new(Backend::Server(client.clone()), id.clone());
    let state = hosted.forward_events(run, window, channel).await?;
    match window.after {
        0 => outcome_of_state(state),
        _ => outcome_of_info(client.run(&id).await?),
    }
}
