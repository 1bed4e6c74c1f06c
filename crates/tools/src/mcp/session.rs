//! One session with a server, and what a failure says about it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use rmcp::{
    Peer, RoleClient,
    model::{ClientRequest, ListToolsRequest, ServerResult},
    service::{PeerRequestOptions, RequestHandle},
};
use tokio::{runtime::Handle, sync::Mutex, time::timeout};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::{
    Address, McpServer,
    catalog::{self, Catalog},
    credentials::Mask,
    fault::{Failure, Fault},
    handshake::{self, Service},
    http,
    oauth::Bearer,
    pipes::Pipes,
    routing::{Changes, Intake},
    stdio::ServerProcess,
};
use crate::remote::Secrets;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a failed call waits to learn whether its session still works.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ERROR_BYTES: usize = 2048;

pub(super) struct Session {
    pub(super) peer: Peer<RoleClient>,
    changes: Changes,
    _subscription: Option<AbortOnDropHandle<()>>,
    /// Cancel notices on their way, which a shutdown must not overtake.
    cancels: TaskTracker,
    service: Mutex<Service>,
    process: Option<ServerProcess>,
    secrets: Secrets,
    mask: Mask,
    is_broken: AtomicBool,
    /// Cancels since the session was last seen to work. After one, Python's SDK up to at least
    /// 1.9 exits on the next message, which had better not be a call.
    doubts: AtomicUsize,
}

/// What a failed request says about its session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Diagnosis {
    /// The failure is the request's own.
    Intact,
    /// The session was gone already, so the request did not run.
    LostBefore,
    /// The session is gone, and the request may have run.
    Lost,
}

impl Session {
    pub(super) async fn start(
        server: &McpServer,
        bearer: Option<&Bearer>,
    ) -> Result<(Self, Arc<Catalog>), Failure> {
        let (mut process, mut secrets) = (None, Secrets::default());
        let intake = Intake { changes: Changes::default(), mask: Mask::of(server) };
        let starting = async {
            let service = connect(server, bearer, &intake, &mut process, &mut secrets).await?;
            let subscription = catalog::subscribe(service.peer()).await;
            let catalog = Catalog::read(service.peer()).await.map_err(|fault| match fault {
                Fault::Challenge(_) => Failure::from(fault),
                _ => format!("it cannot list its tools: {fault}").into(),
            })?;
            Ok((service, subscription, catalog))
        };
        let deadline = server.startup_timeout;
        let late = |_| Err(Failure::from(format!("it did not answer within {deadline:?}")));
        match timeout(deadline, starting).await.unwrap_or_else(late) {
            Ok((service, subscription, catalog)) => {
                let session = Self {
                    peer: service.peer().clone(),
                    changes: intake.changes,
                    mask: intake.mask,
                    _subscription: subscription,
                    cancels: TaskTracker::new(),
                    service: Mutex::new(service),
                    process,
                    secrets,
                    is_broken: AtomicBool::new(false),
                    doubts: AtomicUsize::new(0),
                };
                // A closed tracker still takes tasks, and can be waited for.
                session.cancels.close();
                Ok((session, catalog))
            }
            Err(Failure { message, challenge }) => {
                let hide = |text: &str| intake.mask.text(&secrets.hide(text));
                let message = format!(
                    "Cannot connect to the MCP server {:?}: {}.{}",
                    server.name,
                    excerpt(&hide(&message)),
                    hide(&epitaph(process.as_ref()).await)
                );
                Err(Failure { message, challenge })
            }
        }
    }

    pub(super) async fn close(&self) {
        let _ = timeout(CLOSE_TIMEOUT, self.cancels.wait()).await;
        let _ = self.service.lock().await.close_with_timeout(CLOSE_TIMEOUT).await;
        epitaph(self.process.as_ref()).await;
    }

    /// Whether the server has told of a change since this was last asked.
    pub(super) fn take_changes(&self) -> bool {
        self.changes.swap(false, Ordering::Relaxed)
    }

    pub(super) fn note_changes(&self) {
        self.changes.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_broken.load(Ordering::Relaxed) && !self.peer.is_transport_closed()
    }

    /// Sends a request once. It is cancelled at the server if this is dropped before the answer.
    pub(super) async fn request(
        self: &Arc<Self>,
        request: ClientRequest,
    ) -> Result<ServerResult, Fault> {
        let sending = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let handle = sending.await.map_err(|_| Fault::Unsent("the connection closed".into()))?;
        Unanswered(Some(handle), self.clone()).answer().await
    }

    /// Asks what the server answered on connecting, and gives the session up if it no longer does.
    /// A ping would not do: it needs no session in some versions, and is gone from others.
    async fn check(self: &Arc<Self>) -> Result<(), Fault> {
        let listing = ClientRequest::ListToolsRequest(ListToolsRequest::default());
        match self.request(listing).await {
            Err(fault) if fault.status() != Some(429) => {
                self.is_broken.store(true, Ordering::Relaxed);
                Err(fault)
            }
            _ => Ok(()),
        }
    }

    /// Says whether the session still works. A server that is only busy is waited for.
    pub(super) async fn resolve_doubts(self: &Arc<Self>) -> bool {
        let doubts = self.doubts.load(Ordering::Relaxed);
        if doubts == 0 {
            return true;
        }
        self.cancels.wait().await;
        let works = self.check().await.is_ok();
        let _ = self.doubts.compare_exchange(doubts, 0, Ordering::Relaxed, Ordering::Relaxed);
        works
    }

    /// Servers refuse a session that they have forgotten with any status and wording. So the test
    /// is whether a request that must work is now refused in the same way.
    pub(super) async fn diagnose(self: &Arc<Self>, fault: &Fault) -> Diagnosis {
        let diagnosis = match fault {
            Fault::Unsent(_) => Diagnosis::LostBefore,
            Fault::Lost(_) => Diagnosis::Lost,
            // With no challenge in it, a 401 may be how the server refuses a forgotten session.
            Fault::Challenge(challenge) if challenge.header.is_none() => Diagnosis::LostBefore,
            Fault::Challenge(_) => Diagnosis::Intact,
            _ if self.process.is_some() || fault.status() == Some(429) => Diagnosis::Intact,
            Fault::Error { .. } => match timeout(CHECK_TIMEOUT, self.check()).await {
                Ok(Err(again)) if fault.is_same_refusal(&again) => Diagnosis::LostBefore,
                Ok(Err(_)) => Diagnosis::Lost,
                Ok(Ok(())) | Err(_) => Diagnosis::Intact,
            },
            Fault::Unreadable(_) => {
                self.doubts.fetch_add(1, Ordering::Relaxed);
                Diagnosis::Intact
            }
        };
        self.is_broken.fetch_or(diagnosis != Diagnosis::Intact, Ordering::Relaxed);
        diagnosis
    }

    /// Words a failed request for the model.
    pub(super) async fn failure(&self, server: &str, fault: Fault, diagnosis: Diagnosis) -> String {
        let hide = |text: &str| self.mask.text(&self.secrets.hide(text));
        let cause = hide(&fault.to_string());
        let effect = match diagnosis {
            Diagnosis::Intact if matches!(fault, Fault::Error { status: None, .. }) => {
                return format!("The MCP server {server:?} answered with an error: {cause}");
            }
            Diagnosis::Intact
                if fault.status() == Some(429) || matches!(fault, Fault::Challenge(_)) =>
            {
                "The call was not run."
            }
            Diagnosis::Intact => "The call may have taken effect.",
            Diagnosis::LostBefore => "The call was not run; the next one connects again.",
            Diagnosis::Lost => "The call may have taken effect; the next one connects again.",
        };
        let process = self.process.as_ref().filter(|_| diagnosis != Diagnosis::Intact);
        let epitaph = hide(&epitaph(process).await);
        let cause = excerpt(&cause).trim_end_matches('.');
        format!("The MCP server {server:?} gave no result: {cause}. {effect}{epitaph}")
    }
}

struct Unanswered(Option<RequestHandle<RoleClient>>, Arc<Session>);

impl Unanswered {
    async fn answer(mut self) -> Result<ServerResult, Fault> {
        let answer = (&mut self.0.as_mut().ok_or_else(Fault::closed)?.rx).await;
        self.0 = None;
        Ok(answer.map_err(|_| Fault::closed())??)
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            // The task holds the session, since the call may have been the last thing that did.
            let session = self.1.clone();
            let notify = async move {
                let reason = "The call was cancelled or timed out.".to_owned();
                let _ = timeout(CANCEL_TIMEOUT, handle.cancel(Some(reason))).await;
                drop(session);
            };
            self.1.cancels.spawn_on(notify, &runtime);
            self.1.doubts.fetch_add(1, Ordering::Relaxed);
        }
    }
}

/// Fills `process` and `secrets` as it goes, so that a failure or a time-out can be explained.
async fn connect(
    server: &McpServer,
    bearer: Option<&Bearer>,
    intake: &Intake,
    process: &mut Option<ServerProcess>,
    secrets: &mut Secrets,
) -> Result<Service, Failure> {
    match &server.address {
        Address::Command(program) => {
            server.environment.set.values().for_each(|value| secrets.add(&value.to_string_lossy()));
            let (started, output, input) = ServerProcess::start(program, server)
                .map_err(|error| format!("cannot run {program:?}: {error}"))?;
            *process = Some(started);
            let pipes = Pipes::new(output, input);
            handshake::over_pipes(|| pipes.clone(), intake).await
        }
        Address::Url(url) => {
            let endpoint = http::endpoint(url, &server.headers)?;
            secrets.add_endpoint(&endpoint);
            handshake::over_http(&endpoint, bearer, intake).await
        }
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
