//! The connection to one server, made again when it breaks.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, Tool},
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        DynamicTransportError, StreamableHttpClientTransport, Transport,
        async_rw::AsyncRwTransport,
        common::client_side_sse::ExponentialBackoff,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use tokio::{sync::Mutex, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Address, McpServer, progress::WithProgress, stdio::ServerProcess};
use crate::{
    content::MIB,
    remote::{Endpoint, Secrets, explain},
};

const MAX_MESSAGE_BYTES: usize = 32 * MIB;
const MAX_HTTP_REQUESTS: usize = 256;
/// How often a broken event stream is picked up again before its calls fail.
const STREAM_RETRIES: usize = 3;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ERROR_BYTES: usize = 2048;

type Service = RunningService<RoleClient, ClientConfig>;

/// What all the tools of one server share.
pub(super) struct Link {
    pub(super) server: McpServer,
    session: Mutex<Option<Arc<Session>>>,
    closed: CancellationToken,
}

impl Link {
    pub(super) async fn open(server: McpServer) -> Result<(Self, Vec<Tool>), String> {
        let (session, tools) = Session::start(&server).await?;
        let session = Mutex::new(Some(Arc::new(session)));
        Ok((Self { server, session, closed: CancellationToken::new() }, tools))
    }

    /// Only a call starts the server again, so one that keeps crashing does not spin.
    pub(super) async fn session(&self) -> Result<Arc<Session>, String> {
        let current = self.closed.run_until_cancelled(async {
            let mut slot = self.session.lock().await;
            if let Some(session) = slot.as_ref().filter(|session| session.is_usable()) {
                return Ok(session.clone());
            }
            *slot = None;
            let (session, _) = Session::start(&self.server).await?;
            Ok(slot.insert(Arc::new(session)).clone())
        });
        let closed = || Err(format!("The MCP server {:?} has been shut down.", self.server.name));
        current.await.unwrap_or_else(closed)
    }

    pub(super) async fn shutdown(&self) {
        self.closed.cancel();
        let mut slot = self.session.lock().await;
        if let Some(session) = slot.take() {
            session.cancels.close();
            let _ = timeout(CLOSE_TIMEOUT, session.cancels.wait()).await;
            let _ = session.service.lock().await.close_with_timeout(CLOSE_TIMEOUT).await;
            epitaph(session.process.as_ref()).await;
        }
    }
}

pub(super) struct Session {
    pub(super) peer: Peer<RoleClient>,
    /// Cancel notices on their way, which a shutdown must not overtake.
    pub(super) cancels: TaskTracker,
    service: Mutex<Service>,
    process: Option<ServerProcess>,
    secrets: Secrets,
    is_broken: AtomicBool,
}

impl Session {
    async fn start(server: &McpServer) -> Result<(Self, Vec<Tool>), String> {
        let (mut process, mut secrets) = (None, Secrets::default());
        let starting = async {
            let service = connect(server, &mut process, &mut secrets).await?;
            let tools = service.list_all_tools().await;
            Ok((service, tools.map_err(|error| format!("it cannot list its tools: {error}"))?))
        };
        let deadline = server.startup_timeout;
        let started = timeout(deadline, starting).await;
        match started.unwrap_or_else(|_| Err(format!("it did not answer within {deadline:?}"))) {
            Ok((service, tools)) => {
                let (peer, service) = (service.peer().clone(), Mutex::new(service));
                let (cancels, is_broken) = Default::default();
                Ok((Self { peer, cancels, service, process, secrets, is_broken }, tools))
            }
            Err(reason) => Err(format!(
                "Cannot connect to the MCP server {:?}: {}.{}",
                server.name,
                excerpt(&secrets.hide(&reason)),
                secrets.hide(&epitaph(process.as_ref()).await)
            )),
        }
    }

    fn is_usable(&self) -> bool {
        !self.is_broken.load(Ordering::Relaxed) && !self.peer.is_transport_closed()
    }

    /// Words a failed request for the model, and notes whether the session is lost.
    pub(super) async fn failure(&self, server: &str, error: ServiceError) -> String {
        let message = match error {
            ServiceError::McpError(error) => {
                format!("The MCP server {server:?} answered with an error: {}", error.message)
            }
            ServiceError::TransportClosed | ServiceError::TransportSend(_) => {
                self.is_broken.store(true, Ordering::Relaxed);
                let cause = match &error {
                    ServiceError::TransportSend(error) => transport_cause(error),
                    _ => "the connection closed".to_owned(),
                };
                format!(
                    "The MCP server {server:?} gave no result: {}. The call may have taken \
                     effect; the next one connects again.{}",
                    excerpt(&self.secrets.hide(&cause)),
                    epitaph(self.process.as_ref()).await
                )
            }
            other => format!("The MCP server {server:?} gave no usable result: {other}."),
        };
        self.secrets.hide(&message)
    }
}

/// Fills `process` and `secrets` as it goes, so that a failure or a time-out can be explained.
async fn connect(
    server: &McpServer,
    process: &mut Option<ServerProcess>,
    secrets: &mut Secrets,
) -> Result<Service, String> {
    match &server.address {
        Address::Command(program) => {
            server.environment.set.values().for_each(|value| secrets.add(&value.to_string_lossy()));
            let (started, output, input) = ServerProcess::start(program, server)
                .map_err(|error| format!("cannot run {program:?}: {error}"))?;
            *process = Some(started);
            let transport = AsyncRwTransport::new_client(output, input);
            handshake(transport.with_max_line_length(MAX_MESSAGE_BYTES)).await
        }
        Address::Url(url) => {
            let endpoint = Endpoint::new(url, &server.headers)?;
            secrets.add_endpoint(&endpoint);
            let headers = endpoint.headers.iter().map(|(name, it)| (name.clone(), it.clone()));
            let mut config = StreamableHttpClientTransportConfig::with_uri(endpoint.url.as_str())
                .custom_headers(headers.collect())
                .max_concurrent_requests(MAX_HTTP_REQUESTS)
                .max_sse_event_size(MAX_MESSAGE_BYTES)
                .max_json_response_size(MAX_MESSAGE_BYTES);
            let mut retries = ExponentialBackoff::default();
            retries.max_times = Some(STREAM_RETRIES);
            retries.base_duration = Duration::from_millis(250);
            config.retry_config = Arc::new(retries);
            handshake(StreamableHttpClientTransport::with_client(endpoint.client, config)).await
        }
    }
}

async fn handshake(transport: impl Transport<RoleClient> + 'static) -> Result<Service, String> {
    let identity = Implementation::new("runstream", env!("CARGO_PKG_VERSION"));
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let client = ClientConfig::new(ClientCapabilities::default(), identity);
    client.serve_with_lifecycle(WithProgress::new(transport), lifecycle).await.map_err(reason)
}

fn reason(error: ClientInitializeError) -> String {
    match error {
        error if error.is_authorization_required() => {
            "it needs authorization; give it a valid Authorization header".to_owned()
        }
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => reason(*fallback),
        ClientInitializeError::TransportError { error, .. } => transport_cause(&error),
        ClientInitializeError::ConnectionClosed(_) => "it closed the connection".to_owned(),
        other => explain(&other),
    }
}

/// The MCP client does not give an HTTP error as a source, which would hide why it failed.
fn transport_cause(error: &DynamicTransportError) -> String {
    match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => explain(error),
        _ => explain(&*error.error),
    }
}

async fn epitaph(process: Option<&ServerProcess>) -> String {
    match process {
        Some(process) => process.stop().await,
        None => String::new(),
    }
}

fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_ERROR_BYTES)]
}
