use std::{sync::Arc, time::Duration};

use reqwest::Method;
use runstream_agent::NewRun;
use runstream_protocol::{
    CallId, Decision, Input, RunId, SessionId,
    api::{
        AgentInfo, CallDecision, MessageQuery, Page, RunInfo, RunQuery, SessionInfo,
        SessionMessage, SessionQuery, SessionUpdate,
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    ClientError, RemoteRun, RemoteSession, request,
    transport::{RetryListener, Timing, Transport},
};

/// A Runstream server. Clones share their connections.
///
/// Requests that are safe to repeat are tried again after each reconnection delay. Decisions,
/// withdrawals, forks, uploads and deletion are sent once.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) transport: Arc<Transport>,
}

/// Sets up a [`Client`].
#[must_use]
pub struct ClientBuilder {
    url: String,
    key: Option<String>,
    timing: Timing,
    on_retry: Option<RetryListener>,
}

impl ClientBuilder {
    /// Sets the API key, or a token.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Sets the wait before each attempt to reconnect: 1, 2, 4, 8 and 10 s by default. When all
    /// have failed a run is polled, and its stream is tried again at the last of these intervals.
    pub fn reconnect_delays(mut self, delays: impl IntoIterator<Item = Duration>) -> Self {
        self.timing.reconnect_delays = delays.into_iter().collect();
        self
    }

    /// Sets the time between polls: 2 s by default.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.timing.poll_interval = interval;
        self
    }

    /// Sets how long the server may take to begin an answer: 15 s by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timing.timeout = timeout;
        self
    }

    /// Has `listener` told why a request will be sent again, and after how long. A stream
    /// reports to [`RemoteRun::on_connection`] or [`RemoteSession::on_connection`] instead.
    pub fn on_retry(
        self,
        listener: impl Fn(&ClientError, Duration) + Send + Sync + 'static,
    ) -> Self {
        Self { on_retry: Some(Box::new(listener)), ..self }
    }

    /// Checks the URL and the key. It does not connect.
    pub fn build(self) -> Result<Client, ClientError> {
        let mut transport = Transport::new(&self.url, self.key.as_deref(), self.timing)?;
        transport.on_retry = self.on_retry;
        Ok(Client { transport: Arc::new(transport) })
    }
}

impl Client {
    /// A client for a server that needs no key, such as `http://127.0.0.1:7373`.
    pub fn new(url: impl Into<String>) -> Result<Self, ClientError> {
        Self::builder(url).build()
    }

    /// Begins a client for the server at this URL.
    pub fn builder(url: impl Into<String>) -> ClientBuilder {
        let timing = Timing {
            reconnect_delays: [1, 2, 4, 8, 10].map(Duration::from_secs).into(),
            poll_interval: Duration::from_secs(2),
            timeout: Duration::from_secs(15),
        };
        ClientBuilder { url: url.into(), key: None, timing, on_retry: None }
    }

    /// Starts a run of the named agent, and gives its events.
    pub async fn run_stream(
        &self,
        agent: &str,
        input: impl Into<Input>,
    ) -> Result<RemoteRun, ClientError> {
        self.start(NewRun::new(agent, input)).await
    }

    /// Starts a run, and gives its events. It goes on whether or not they are read.
    ///
    /// A server's session is made by [`Client::create_session`], so a request that names both an
    /// agent and a session is refused. Without an idempotency key, a random one covers the client's
    /// own retries.
    pub async fn start(&self, request: NewRun) -> Result<RemoteRun, ClientError> {
        let post = request::start(&self.transport, &request)?;
        let run: RunInfo = self.transport.retrying(post).await?;
        Ok(self.attach(&run.id))
    }

    /// Answers a run's input again, on a new branch of its session. To set more, give
    /// [`NewRun::regenerate`] to [`Client::start`].
    pub async fn regenerate(&self, id: &RunId) -> Result<RemoteRun, ClientError> {
        self.start(NewRun::regenerate(id.clone())).await
    }

    /// The events of a run, live or ended, from its first.
    pub fn attach(&self, id: &RunId) -> RemoteRun {
        self.attach_after(id, 0)
    }

    /// The events of a run that come after this `seq`.
    pub fn attach_after(&self, id: &RunId, seq: u64) -> RemoteRun {
        RemoteRun::new(self.transport.clone(), id.clone(), seq)
    }

    /// Where a run stands.
    pub async fn run(&self, id: &RunId) -> Result<RunInfo, ClientError> {
        self.get(&["runs", id.as_str()], &()).await
    }

    /// A page of runs, newest first.
    pub async fn runs(&self, query: &RunQuery) -> Result<Page<RunInfo>, ClientError> {
        self.get(&["runs"], query).await
    }

    /// Cancels a run. It does nothing to one that has ended.
    pub async fn cancel(&self, id: &RunId) -> Result<RunInfo, ClientError> {
        let post = self.transport.request(Method::POST, &["runs", id.as_str(), "cancel"], &());
        self.transport.retrying(post).await
    }

    /// Decides some or all of a run's pending calls.
    pub async fn decide(
        &self,
        id: &RunId,
        decisions: impl IntoIterator<Item = (CallId, Decision)>,
    ) -> Result<RunInfo, ClientError> {
        let decisions = decisions.into_iter().map(|(id, decision)| CallDecision::new(id, decision));
        let body = json!({"decisions": decisions.collect::<Vec<_>>()});
        self.transport.once(self.transport.post(&["runs", id.as_str(), "resume"], &body)).await
    }

    /// Gives a live run a message, which it takes up at its next step.
    pub async fn steer(&self, id: &RunId, input: impl Into<Input>) -> Result<RunInfo, ClientError> {
        let body = json!({"input": input.into().into_messages()});
        let post = self.transport.post(&["runs", id.as_str(), "messages"], &body);
        self.transport.retrying(post.header("idempotency-key", Uuid::new_v4().to_string())).await
    }

    /// Withdraws steering that still waits. A queued run is withdrawn by [`Client::cancel`].
    pub async fn withdraw(&self, id: &RunId, steering_id: u64) -> Result<RunInfo, ClientError> {
        let path = ["runs", id.as_str(), "messages", &steering_id.to_string()];
        self.transport.once(self.transport.request(Method::DELETE, &path, &())).await
    }

    /// The agents that the server offers.
    pub async fn agents(&self) -> Result<Vec<AgentInfo>, ClientError> {
        Ok(self.get::<Page<_>>(&["agents"], &()).await?.data)
    }

    /// Makes a conversation with the named agent, whose tools get `context`.
    pub async fn create_session(
        &self,
        agent: &str,
        context: Option<Value>,
    ) -> Result<SessionInfo, ClientError> {
        self.post_session(json!({"agent": agent, "context": context})).await
    }

    pub(crate) async fn post_session(&self, mut body: Value) -> Result<SessionInfo, ClientError> {
        // With an id from here, a repeat makes no second session.
        body["id"] = format!("ses_{}", Uuid::new_v4().simple()).into();
        self.transport.retrying(self.transport.post(&["sessions"], &body)).await
    }

    /// One session.
    pub async fn session(&self, id: &SessionId) -> Result<SessionInfo, ClientError> {
        self.get(&["sessions", id.as_str()], &()).await
    }

    /// Switches a session to another branch, renames it, or replaces its metadata.
    pub async fn update_session(
        &self,
        id: &SessionId,
        update: SessionUpdate,
    ) -> Result<SessionInfo, ClientError> {
        let patch = self.transport.with_body(Method::PATCH, &["sessions", id.as_str()], &update);
        self.transport.retrying(patch).await
    }

    /// Makes a session that continues this one from a finished run, by default its head.
    pub async fn fork_session(
        &self,
        id: &SessionId,
        from: Option<RunId>,
    ) -> Result<SessionInfo, ClientError> {
        let post = self.transport.post(&["sessions", id.as_str(), "fork"], &json!({"from": from}));
        self.transport.retrying(post.header("idempotency-key", Uuid::new_v4().to_string())).await
    }

    /// All that happens in a session. With `None` it begins at the first turn, with `"current"` at
    /// the active run or else the next, and otherwise after a cursor that such a stream gave.
    pub fn follow_session(&self, id: &SessionId, after: Option<&str>) -> RemoteSession {
        RemoteSession::new(self.transport.clone(), id.clone(), after.map(str::to_owned))
    }

    /// A page of sessions, the most recently used first.
    pub async fn sessions(&self, query: &SessionQuery) -> Result<Page<SessionInfo>, ClientError> {
        self.get(&["sessions"], query).await
    }

    /// A page of the messages of one branch, oldest first.
    pub async fn messages(
        &self,
        id: &SessionId,
        query: &MessageQuery,
    ) -> Result<Page<SessionMessage>, ClientError> {
        self.get(&["sessions", id.as_str(), "messages"], query).await
    }

    /// Deletes a session and its runs, cancelling any that have not ended.
    pub async fn delete_session(&self, id: &SessionId) -> Result<(), ClientError> {
        self.delete(&["sessions", id.as_str()]).await
    }

    /// Cancels and deletes a run, with the turns of its session that continue it.
    pub async fn delete_run(&self, id: &RunId) -> Result<(), ClientError> {
        self.delete(&["runs", id.as_str()]).await
    }

    /// As [`Client::delete_run`], from this session alone. A run that a fork shares needs this.
    pub async fn delete_run_in(&self, session: &SessionId, id: &RunId) -> Result<(), ClientError> {
        let query = [("session_id", session)];
        self.transport
            .once(self.transport.request(Method::DELETE, &["runs", id.as_str()], &query))
            .await
    }

    pub(crate) async fn delete(&self, path: &[&str]) -> Result<(), ClientError> {
        self.transport.once(self.transport.request(Method::DELETE, path, &())).await
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<T, ClientError> {
        self.transport.retrying(self.transport.request(Method::GET, path, query)).await
    }
}
