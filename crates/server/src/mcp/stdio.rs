//! MCP on the process's standard input and output.

use std::{io, sync::Arc};

use axum::http::Extensions;
use rmcp::{
    service::{ServerInitializeError, serve_server_with_ct},
    transport::async_rw::AsyncRwTransport,
};
use tokio_util::sync::CancellationToken;

use super::{Agents, Transport, handler::Handler};
use crate::{
    Server,
    caller::Caller,
    extract::MAX_BODY,
    fairness::{Admission, Holder, Share},
};

impl Server {
    /// Serves the agents as MCP tools to the program that started this process, as the first key's
    /// owner, until standard input ends or `stop` resolves. The runs of calls that are still open
    /// are then cancelled. Nothing else in the process may write to standard output.
    pub async fn serve_mcp_stdio(&self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let app = self.app.clone();
        let key = app.keys.first().ok_or(io::ErrorKind::PermissionDenied)?.clone();
        let share = Share { owner: key.owner.clone(), holder: Holder::Key };
        let admission = Admission::new(&app.pools, share, &Extensions::new()).await;
        let admission = admission.map_err(|refusal| io::Error::other(refusal.error.message))?;
        let caller = Caller::new(&app.host, key, None, admission);
        let agents = Agents { app, caller, only: None, trace: None, transport: Transport::Stdio };
        let handler = Handler::new(Arc::new(agents));
        let calls = handler.calls.clone();

        let (input, output) = rmcp::transport::stdio();
        let lines = AsyncRwTransport::new_server(input, output).with_max_line_length(MAX_BODY);
        let stopping = CancellationToken::new();
        let serving = async {
            match serve_server_with_ct(handler, lines, stopping.clone()).await {
                Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(io::Error::other(error.to_string())),
            }
        };
        let outcome = tokio::select! {
            outcome = serving => outcome,
            () = stop => Ok(()),
        };
        stopping.cancel();
        calls.close();
        calls.wait().await;
        outcome
    }
}
