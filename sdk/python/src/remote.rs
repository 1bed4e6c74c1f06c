//! Runs on a server.

use std::sync::Arc;

use pyo3::prelude::*;
use runstream::{
    CallDecision, Message, MessageQuery, OnBusy, RunId, RunQuery, SessionId, SessionQuery,
    client::{self, RemoteRequest, RemoteRun},
    inline_attachment,
    internal::Time,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    follow::{Followed, Owner, conclude, conclude_from},
    job::{Feed, Job},
    outcome::{Failure, Outcome, read},
    process::Owned,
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
    Runs(RunQuery),
    Cancel(RunId),
    Decide(RunId, Vec<CallDecision>),
    Steer(RunId, Vec<Message>),
    CreateSession(String, Option<Value>),
    Sessions(SessionQuery),
    Messages(SessionId, MessageQuery),
    DeleteSession(SessionId),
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
        let (to, turn): (Destination, Turn) = (read(destination)?, read(turn)?);
        let mut input = turn.input.unwrap_or_default();
        for (name, bytes) in files {
            let part = inline_attachment(&name, &bytes).map_err(Failure::from)?;
            if let Some(message) = input.last_mut() {
                message.parts.push(part);
            }
        }
        let mut request = match to.session_id {
            Some(id) => RemoteRequest::in_session(id, input),
            None => RemoteRequest::new(to.agent, input),
        };
        request = request.history(turn.history).options(turn.options);
        request = turn.context.into_iter().fold(request, RemoteRequest::context);
        request = to.on_busy.into_iter().fold(request, RemoteRequest::on_busy);
        request = to.idempotency_key.into_iter().fold(request, RemoteRequest::idempotency_key);
        let client = self.0.clone();
        Ok(Job::new(0, async move |feed: Arc<Feed>| {
            let run = feed.left.run_until_cancelled(client.start(request)).await;
            follow(client, run.ok_or_else(Failure::left)??, (0, true), &feed).await
        }))
    }

    fn attach(&self, run_id: &str, after: u64) -> Job {
        let (client, run) = (self.0.clone(), self.0.attach_after(&run_id.into(), after));
        Job::new(0, async move |feed: Arc<Feed>| follow(client, run, (after, false), &feed).await)
    }

    fn request(&self, request: &str) -> PyResult<Job> {
        let (client, request) = (self.0.clone(), read(request)?);
        Ok(Job::once(async move {
            Ok(match request {
                Request::Agents => json!(client.agents().await?),
                Request::Run(id) => json!(client.run(&id).await?),
                Request::Runs(query) => json!(client.runs(&query).await?),
                Request::Cancel(id) => json!(client.cancel(&id).await?),
                Request::Decide(id, decisions) => {
                    json!(Followed::new(Owner::Server(client), id).decide(decisions).await?)
                }
                Request::Steer(id, messages) => json!(client.steer(&id, messages).await?),
                Request::CreateSession(agent, context) => {
                    json!(client.create_session(&agent, context).await?)
                }
                Request::Sessions(query) => json!(client.sessions(&query).await?),
                Request::Messages(id, query) => json!(client.messages(&id, &query).await?),
                Request::DeleteSession(id) => json!(client.delete_session(&id).await?),
            })
        }))
    }
}

async fn follow(client: client::Client, run: RemoteRun, how: (u64, bool), feed: &Feed) -> Outcome {
    let id = run.id().clone();
    let state =
        Followed::new(Owner::Server(client.clone()), id.clone()).pump(run, how, feed).await?;
    match how {
        (0, _) => conclude(state),
        _ => conclude_from(client.run(&id).await?),
    }
}
