//! Agreeing with a server on a transport, and on a version of the protocol.
//!
//! `server/discover`, with which versions from 2026-07-28 open, crashes some old servers. So it is
//! sent only to one that has shown itself to be new, or has refused `initialize`.

use std::time::Duration;

use rmcp::{
    RoleClient,
    model::{ProtocolVersion, RequestMetaObject},
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::Transport,
};
use tokio::time::timeout;

use super::{
    fault::{Failure, Fault},
    http::{self, Target},
    oauth::Bearer,
    routing::{Client, Intake, Router},
    sse::SseTransport,
};
use crate::remote::{Endpoint, explain};

/// How long a server has to answer a request that it may not know.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Service = RunningService<RoleClient, Client>;

pub(super) async fn over_http(
    endpoint: &Endpoint,
    bearer: Option<&Bearer>,
    intake: &Intake,
) -> Result<Service, Failure> {
    let (target, transport) = (Target::new(endpoint, bearer), || http::transport(endpoint, bearer));
    let us = Client::new(ProtocolVersion::LATEST).0;
    let meta = RequestMetaObject::with_client_context(
        us.protocol_version,
        us.client_info,
        us.capabilities,
    );
    let probe = timeout(PROBE_TIMEOUT, http::is_stateless(target.clone(), serde_json::json!(meta)));
    if probe.await.unwrap_or(Ok(false))? {
        match open(transport(), ProtocolVersion::LATEST, intake).await {
            Err(fault) if !fault.needs_authorization() => {}
            opened => return Ok(opened?),
        }
    }
    let old = ProtocolVersion::LATEST_WITH_INITIALIZE;
    let refusal = match open(transport(), old.clone(), intake).await {
        Ok(service) => return Ok(service),
        Err(refusal) => refusal,
    };
    if matches!(refusal.status(), Some(400 | 404 | 405)) && offered(&refusal).is_none() {
        match timeout(PROBE_TIMEOUT, SseTransport::open(target)).await {
            Ok(Ok(stream)) => return Ok(open(stream, old, intake).await?),
            Ok(Err(fault)) if fault.needs_authorization() => return Err(fault.into()),
            _ => {}
        }
    }
    after_refusal(refusal, transport(), intake).await
}

/// Each try takes a transport of its own.
pub(super) async fn over_pipes<T: Transport<RoleClient> + 'static>(
    transport: impl Fn() -> T,
    intake: &Intake,
) -> Result<Service, Failure> {
    match open(transport(), ProtocolVersion::LATEST_WITH_INITIALIZE, intake).await {
        Ok(service) => Ok(service),
        Err(refusal) => after_refusal(refusal, transport(), intake).await,
    }
}

async fn after_refusal(
    refusal: Fault,
    transport: impl Transport<RoleClient> + 'static,
    intake: &Intake,
) -> Result<Service, Failure> {
    if refusal.needs_authorization() || matches!(refusal, Fault::Unsent(_) | Fault::Lost(_)) {
        return Err(refusal.into());
    }
    let version = offered(&refusal).unwrap_or(ProtocolVersion::LATEST);
    match timeout(PROBE_TIMEOUT, open(transport, version, intake)).await {
        Ok(Ok(service)) => Ok(service),
        Ok(Err(fault @ Fault::Challenge(_))) => Err(fault.into()),
        Ok(Err(fault)) if fault.to_string() != refusal.to_string() => {
            Err(format!("{refusal} (and with another version of the protocol: {fault})").into())
        }
        _ => Err(refusal.into()),
    }
}

/// The newest version that we know among those that a refusal lists.
pub(super) fn offered(refusal: &Fault) -> Option<ProtocolVersion> {
    let Fault::Error { data, .. } = refusal else { return None };
    let listed = data["supported"].as_array()?;
    let mut known = ProtocolVersion::KNOWN_VERSIONS.iter();
    known.rfind(|version| listed.iter().any(|it| it == version.as_str())).cloned()
}

async fn open(
    transport: impl Transport<RoleClient> + 'static,
    version: ProtocolVersion,
    intake: &Intake,
) -> Result<Service, Fault> {
    let lifecycle = match version.has_initialize() {
        true => ClientLifecycleMode::Initialize,
        false => ClientLifecycleMode::Discover { preferred_versions: vec![version.clone()] },
    };
    let transport = Router::new(transport, intake.clone());
    let opened = Client::new(version).serve_with_lifecycle(transport, lifecycle).await;
    opened.map_err(|error| match error {
        ClientInitializeError::JsonRpcError(error) => error.into(),
        ClientInitializeError::TransportError { error, .. } => error.into(),
        ClientInitializeError::ConnectionClosed(_) => Fault::closed(),
        other => Fault::Unreadable(format!("it does not fit the request ({})", explain(&other))),
    })
}
