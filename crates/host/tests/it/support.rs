pub(crate) use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

pub(crate) use parking_lot::Mutex;
pub(crate) use runstream_agent::{
    Agent, AgentBuilder, CancellationToken, FunctionTool, Patterns, Reply, Script, dynamic_tool,
};
pub(crate) use runstream_host::*;
pub(crate) use runstream_protocol::{api::*, *};
pub(crate) use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const OWNER: &str = "ada";
pub(crate) const LONG: Duration = Duration::from_secs(60);

/// A store and its folder.
pub(crate) struct Disk {
    pub(crate) store: Arc<SqliteStore>,
    pub(crate) folder: TempDir,
}

impl Disk {
    pub(crate) fn new() -> Self {
        Self::in_folder(tempfile::tempdir().unwrap())
    }

    pub(crate) fn in_folder(folder: TempDir) -> Self {
        Self { store: Arc::new(SqliteStore::open(folder.path().join("runs.db")).unwrap()), folder }
    }

    pub(crate) fn host(&self, agent: &Agent) -> HostBuilder {
        Host::builder(self.store.clone()).agent(agent.clone())
    }

    pub(crate) async fn serve(&self, agent: &Agent) -> (Host, Tenant) {
        serve(self.host(agent)).await
    }

    /// Opens a copy of the files, as a killed process would leave them. Its hosts must be dead.
    pub(crate) async fn after_kill(&self) -> Self {
        self.store.expire(Duration::MAX).await.unwrap();
        let copy = tempfile::tempdir().unwrap();
        for name in ["runs.db", "runs.db-wal"] {
            std::fs::copy(self.folder.path().join(name), copy.path().join(name)).unwrap();
        }
        Self::in_folder(copy)
    }

    /// Closes the store, whose hosts must have gone, and gives all that it left on disk.
    pub(crate) fn into_bytes(self) -> Vec<u8> {
        drop(Arc::into_inner(self.store).unwrap());
        let files = std::fs::read_dir(&self.folder).unwrap();
        files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect()
    }
}

pub(crate) async fn serve(builder: HostBuilder) -> (Host, Tenant) {
    let host = builder.start().await.unwrap();
    (host.clone(), host.tenant(OWNER))
}

pub(crate) async fn stop((host, _): (Host, Tenant)) {
    host.shutdown(LONG).await;
}

pub(crate) fn named(model: &Script) -> AgentBuilder {
    Agent::builder(model.clone()).name("a")
}

pub(crate) fn plain(model: &Script) -> Agent {
    named(model).build().unwrap()
}

/// Answers with the last message, and never finishes an answer to "hang".
pub(crate) fn parrot() -> Script {
    Script::from_fn(|request| match request.messages.last().unwrap().text() {
        text if text == "hang" => Reply::new().text("Let me see").hang(),
        text => Reply::new().text(format!("re {text}")),
    })
}

/// A tool `act` that records its calls. With `{"wait": true}` it then waits for `gate`.
#[derive(Clone, Default)]
pub(crate) struct Effects {
    pub(crate) calls: Arc<Mutex<Vec<CallId>>>,
    pub(crate) gate: CancellationToken,
}

impl Effects {
    pub(crate) fn tool(&self, name: &str) -> FunctionTool {
        let effects = self.clone();
        dynamic_tool(name, "Acts.", json!({"type": "object"}), move |arguments, context| {
            let effects = effects.clone();
            async move {
                effects.calls.lock().push(context.call_id().clone());
                context.output("working");
                if arguments["wait"] == true {
                    effects.gate.cancelled().await;
                }
                Ok(format!("done for {}", context.context().unwrap_or(&Value::Null)))
            }
        })
    }

    pub(crate) fn count(&self) -> usize {
        self.calls.lock().len()
    }
}

pub(crate) async fn start(tenant: &Tenant, input: &str) -> RunId {
    tenant.start(NewRun::new("a", input)).await.unwrap().run.id
}

pub(crate) async fn say(tenant: &Tenant, input: &str, on_busy: OnBusy) -> RunId {
    tenant.start(NewRun::new("a", input).session("s").on_busy(on_busy)).await.unwrap().run.id
}

/// The events up to the first of this type.
pub(crate) async fn until(tenant: &Tenant, run: &RunId, kind: &str) -> Vec<Event> {
    let (mut events, mut seen) = (tenant.read(run, 0).await.unwrap().into_events(), Vec::new());
    while seen.last().is_none_or(|last: &Event| last.kind.type_name() != kind) {
        let next = tokio::time::timeout(LONG, events.next()).await;
        let next = next.unwrap_or_else(|_| panic!("no {kind} after: {}", outline(&seen)));
        seen.push(next.unwrap_or_else(|| panic!("no {kind} in: {}", outline(&seen))).unwrap());
    }
    check_log(&seen).unwrap();
    seen
}

/// The whole log, once the run has ended.
pub(crate) async fn log(tenant: &Tenant, run: &RunId) -> Vec<Event> {
    let events = until(tenant, run, "run_completed").await;
    check_finished_log(&events).unwrap();
    assert_eq!(tenant.run(run).await.unwrap().last_seq, events.len() as u64);
    events
}

pub(crate) async fn ended(tenant: &Tenant, run: &RunId) -> RunInfo {
    log(tenant, run).await;
    tenant.run(run).await.unwrap()
}

/// The types of the events that are not provisional.
pub(crate) fn outline(events: &[Event]) -> String {
    let kinds = events.iter().map(|event| &event.kind).filter(|kind| !kind.is_provisional());
    kinds.map(EventKind::type_name).collect::<Vec<_>>().join(" ")
}

pub(crate) fn count(events: &[Event], kind: &str) -> usize {
    events.iter().filter(|event| event.kind.innermost().type_name() == kind).count()
}

pub(crate) fn wire(events: &[Event]) -> String {
    serde_json::to_string(events).unwrap()
}

pub(crate) fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(Message::text).collect()
}

pub(crate) fn approve(request: &InputRequest) -> Vec<CallDecision> {
    vec![CallDecision::new(request.call_id.clone(), Decision::approve())]
}

/// For what no event announces.
pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(LONG, poll).await.unwrap();
}

/// Starts a run, and waits until it has ended or paused.
pub(crate) async fn finish(tenant: &Tenant, request: NewRun) -> RunInfo {
    tenant.wait(&tenant.start(request).await.unwrap().run.id).await.unwrap()
}

pub(crate) async fn upload(
    tenant: &Tenant,
    name: &str,
    bytes: &[u8],
) -> Result<FileInfo, HostError> {
    let pieces = Vec::from_iter(bytes.chunks(10_000).map(bytes::Bytes::copy_from_slice));
    tenant
        .upload(name, futures_util::stream::iter(pieces.into_iter().map(Ok::<_, HostError>)))
        .await
}
