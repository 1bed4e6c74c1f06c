use std::{net::SocketAddr, sync::Arc, time::Duration};

use reqwest::{Method, RequestBuilder, Response};
use runstream_host::{Host, HostBuilder, SqliteStore};
use runstream_protocol::{Event, check_finished_log};
use runstream_server::{Server, ServerBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    sync::{Semaphore, oneshot},
    task::JoinHandle,
};

pub(crate) const ALICE: &str = "alice-key-0123456789";
pub(crate) const BOB: &str = "bob-key-012345678901";
pub(crate) const START: &str = "/v1/agents/default/runs";

pub(crate) fn with_keys(host: HostBuilder) -> ServerBuilder {
    Server::builder(host).key("alice", ALICE).key("bob", BOB)
}

pub(crate) fn host(folder: &TempDir, gate: Arc<Semaphore>) -> HostBuilder {
    let store = SqliteStore::open(folder.path().join("runs.db")).unwrap();
    Host::builder(store).agent(crate::agents::agent(gate))
}

/// Fails a test that would otherwise hang.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work)
        .await
        .unwrap_or_else(|_| panic!("it never happened"))
}

pub(crate) async fn eventually(holds: impl AsyncFn() -> bool) {
    soon(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

pub(crate) struct Site {
    pub(crate) address: SocketAddr,
    pub(crate) gate: Arc<Semaphore>,
    pub(crate) api: Api,
    folder: TempDir,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<()>,
}

impl std::ops::Deref for Site {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Site {
    pub(crate) async fn open() -> Self {
        Self::with(Server::builder).await
    }

    pub(crate) async fn with(configure: impl FnOnce(HostBuilder) -> ServerBuilder) -> Self {
        Self::in_folder(TempDir::new().unwrap(), configure).await
    }

    pub(crate) async fn in_folder(
        folder: TempDir,
        configure: impl FnOnce(HostBuilder) -> ServerBuilder,
    ) -> Self {
        let gate = Arc::new(Semaphore::new(0));
        let builder = configure(host(&folder, gate.clone()));
        let listening = builder.listen(([127, 0, 0, 1], 0).into()).await.unwrap();
        let (address, (stop, stopped)) = (listening.address(), oneshot::channel());
        let serving = tokio::spawn(listening.serve(async { stopped.await.unwrap_or(()) }));
        Self { address, gate, api: Api::at(format!("http://{address}")), folder, stop, serving }
    }

    /// Shuts down as for SIGTERM, and gives the store's folder.
    pub(crate) async fn stop(self) -> TempDir {
        self.stop.send(()).unwrap();
        soon(self.serving).await.unwrap();
        self.folder
    }
}

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) url: String,
    credential: Option<String>,
    http: reqwest::Client,
}

impl Api {
    pub(crate) fn at(url: String) -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        Self { url, credential: None, http: http.pool_max_idle_per_host(0).build().unwrap() }
    }

    pub(crate) fn holding(&self, credential: &str) -> Self {
        Self { credential: Some(credential.into()), ..self.clone() }
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        self.credential.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub(crate) fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> RequestBuilder {
        let request = self.request(Method::POST, path).header("content-type", "application/json");
        request.body(body.to_string())
    }

    /// Gives the new run's path.
    pub(crate) async fn start(&self, input: &str) -> String {
        run_path(&self.post(START, json!({"input": input})).expect(202).await)
    }

    /// Gives the new session's path.
    pub(crate) async fn session(&self, context: Value) -> String {
        let body = json!({"agent": "default", "context": context});
        format!("/v1/sessions/{}", id(&self.post("/v1/sessions", body).expect(201).await))
    }

    pub(crate) fn patch(&self, path: &str, body: Value) -> RequestBuilder {
        let request = self.request(Method::PATCH, path).header("content-type", "application/json");
        request.body(body.to_string())
    }

    pub(crate) fn put(&self, path: &str, body: Value) -> RequestBuilder {
        let request = self.request(Method::PUT, path).header("content-type", "application/json");
        request.body(body.to_string())
    }

    pub(crate) fn delete(&self, path: &str) -> RequestBuilder {
        self.request(Method::DELETE, path)
    }

    pub(crate) fn upload(&self, query: &str, body: impl Into<reqwest::Body>) -> RequestBuilder {
        self.request(Method::POST, &format!("/v1/files?{query}")).body(body)
    }

    pub(crate) async fn token(&self, body: Value) -> String {
        self.post("/v1/tokens", body).expect(201).await["token"].as_str().unwrap().to_owned()
    }

    /// Gives the path of a new session of this user's.
    pub(crate) async fn session_of(&self, user: &str) -> String {
        let body = json!({"agent": "default", "user": user});
        format!("/v1/sessions/{}", id(&self.post("/v1/sessions", body).expect(201).await))
    }

    /// Sends a message to a session, and gives its run as it was acknowledged.
    pub(crate) async fn send(&self, session: &str, body: Value) -> Value {
        self.post(&format!("{session}/messages"), body).expect(202).await
    }

    /// Takes a whole turn, and gives its run as it ended.
    pub(crate) async fn turn(&self, session: &str, body: Value) -> Value {
        self.finished(&self.send(session, body).await).await
    }

    pub(crate) async fn finished(&self, run: &Value) -> Value {
        self.log(&run_path(run)).await;
        self.get(&run_path(run)).expect(200).await
    }

    /// The entries of a list's first page.
    pub(crate) async fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path).expect(200).await["data"].take()).unwrap()
    }

    pub(crate) async fn follow(&self, run: &str) -> Feed {
        self.get(&format!("{run}/events")).stream().await
    }

    /// Waits for the run to end, and checks its log.
    pub(crate) async fn log(&self, run: &str) -> Vec<Value> {
        let log = self.follow(run).await.rest().await;
        let events: Vec<Event> = serde_json::from_value(json!(log)).unwrap();
        check_finished_log(&events).unwrap();
        log
    }

    pub(crate) async fn ending(&self, run: &str) -> Value {
        self.log(run).await.pop().unwrap()
    }

    pub(crate) async fn metric(&self, name: &str) -> f64 {
        let text = self.get("/metrics").send().await.unwrap().text().await.unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("runstream_{name} ")));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
    }
}

pub(crate) fn id(of: &Value) -> &str {
    of["id"].as_str().unwrap()
}

pub(crate) fn run_path(run: &Value) -> String {
    format!("/v1/runs/{}", id(run))
}

/// The id at the end of a run's or a session's path.
pub(crate) fn id_in(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

pub(crate) trait Expect {
    async fn expect(self, status: u16) -> Value;
    /// Gives the message.
    async fn refused(self, status: u16, code: &str) -> String;
    async fn stream(self) -> Feed;
}

impl Expect for RequestBuilder {
    async fn expect(self, status: u16) -> Value {
        let response = soon(self.send()).await.unwrap();
        let (actual, url) = (response.status(), response.url().clone());
        let text = response.text().await.unwrap();
        assert_eq!(actual, status, "{url}: {text}");
        if status == 204 { json!(text) } else { serde_json::from_str(&text).unwrap() }
    }

    async fn refused(self, status: u16, code: &str) -> String {
        let body = self.expect(status).await;
        let message = body["error"]["message"].as_str().unwrap().to_owned();
        assert_eq!(body, json!({"error": {"code": code, "message": message}}));
        message
    }

    async fn stream(self) -> Feed {
        let response = soon(self.header("accept", "text/event-stream").send()).await.unwrap();
        assert_eq!(response.status(), 200);
        Feed { response, unread: Vec::new(), searched: 0 }
    }
}

/// An event stream, held to the exact framing that the docs give.
pub(crate) struct Feed {
    pub(crate) response: Response,
    unread: Vec<u8>,
    /// No frame ends before this place in `unread`.
    searched: usize,
}

impl Feed {
    pub(crate) async fn frame(&mut self) -> Option<String> {
        loop {
            let mut pairs = self.unread[self.searched..].windows(2);
            if let Some(end) = pairs.position(|pair| pair == b"\n\n") {
                let end = std::mem::take(&mut self.searched) + end;
                let frame: Vec<_> = self.unread.drain(..end + 2).take(end).collect();
                return Some(String::from_utf8(frame).unwrap());
            }
            self.searched = self.unread.len().saturating_sub(1);
            self.unread.extend(soon(self.response.chunk()).await.unwrap()?);
        }
    }

    /// The next frame's `id` and `data`.
    pub(crate) async fn entry(&mut self) -> Option<(String, Value)> {
        loop {
            let frame = self.frame().await?;
            if let Some((id, data)) = frame.split_once("\ndata: ") {
                let id = id.strip_prefix("id: ").unwrap().to_owned();
                return Some((id, serde_json::from_str(data).unwrap()));
            }
            assert_eq!(frame, ": heartbeat");
        }
    }

    /// The entries of a session's stream, up to the first that is `last`.
    pub(crate) async fn entries_until(
        &mut self,
        last: impl Fn(&Value) -> bool,
    ) -> Vec<(String, Value)> {
        let mut entries = vec![self.entry().await.unwrap()];
        while !last(&entries.last().unwrap().1) {
            entries.push(self.entry().await.unwrap());
        }
        entries
    }

    /// The next event of a run's stream.
    pub(crate) async fn next(&mut self) -> Option<Value> {
        let (id, event) = self.entry().await?;
        assert_eq!(id, event["seq"].to_string());
        Some(event)
    }

    pub(crate) async fn until(&mut self, kind: &str) -> Value {
        loop {
            let event = self.next().await.unwrap_or_else(|| panic!("no {kind}"));
            if event["type"] == kind {
                return event;
            }
        }
    }

    pub(crate) async fn rest(mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}

/// The body that decides the first call of a `run_paused` event.
pub(crate) fn decide(paused: &Value, mut decision: Value) -> Value {
    decision["call_id"] = paused["pending"][0]["call_id"].clone();
    json!({"decisions": [decision]})
}
