//! Agreeing with a server on a version of the protocol.
//!
//! `initialize` goes first, since every server up to 2025-11-25 needs it and later ones take it or
//! refuse it cleanly. The newer `server/discover` crashes some old servers, so it is sent only to
//! one that has refused `initialize`.

use std::time::Duration;

use rmcp::{
    RoleClient,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion},
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::Transport,
};

use super::{fault::Fault, progress::WithProgress};
use crate::remote::explain;

/// How long a server that has refused `initialize`, and so is running, has to answer the probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Service = RunningService<RoleClient, ClientConfig>;

/// Each try takes a transport of its own.
pub(super) async fn handshake<T: Transport<RoleClient> + 'static>(
    transport: impl Fn() -> T,
) -> Result<Service, String> {
    let refusal = match open(transport(), ProtocolVersion::LATEST_WITH_INITIALIZE).await {
        Ok(service) => return Ok(service),
        Err(fault) if fault.needs_authorization() => {
            return Err("it needs authorization; give it a valid Authorization header".into());
        }
        Err(fault @ (Fault::Unsent(_) | Fault::Lost(_))) => return Err(fault.to_string()),
        Err(refusal) => refusal,
    };
    let version = offered(&refusal).unwrap_or(ProtocolVersion::LATEST);
    let second = tokio::time::timeout(PROBE_TIMEOUT, open(transport(), version)).await;
    match second {
        Ok(Ok(service)) => Ok(service),
        Ok(Err(fault)) if fault.to_string() != refusal.to_string() => {
            Err(format!("{refusal} (and with another version of the protocol: {fault})"))
        }
        _ => Err(refusal.to_string()),
    }
}

/// The newest version that we know among those that a refusal lists.
fn offered(refusal: &Fault) -> Option<ProtocolVersion> {
    let Fault::Error { data, .. } = refusal else { return None };
    let listed = data["supported"].as_array()?;
    let mut known = ProtocolVersion::KNOWN_VERSIONS.iter();
    known.rfind(|version| listed.iter().any(|it| it == version.as_str())).cloned()
}

async fn open(
    transport: impl Transport<RoleClient> + 'static,
    version: ProtocolVersion,
) -> Result<Service, Fault> {
    let identity = Implementation::new("runstream", env!("CARGO_PKG_VERSION"));
    let mut client = ClientConfig::new(ClientCapabilities::default(), identity);
    let lifecycle = match version.has_initialize() {
        true => ClientLifecycleMode::Initialize,
        false => ClientLifecycleMode::Discover { preferred_versions: vec![version.clone()] },
    };
    client.protocol_version = version;
    let opened = client.serve_with_lifecycle(WithProgress::new(transport), lifecycle).await;
    opened.map_err(|error| match error {
        ClientInitializeError::JsonRpcError(error) => error.into(),
        ClientInitializeError::TransportError { error, .. } => error.into(),
        ClientInitializeError::ConnectionClosed(_) => Fault::closed(),
        other => Fault::Unreadable(format!("it does not fit the request ({})", explain(&other))),
    })
}
