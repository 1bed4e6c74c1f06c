//! The agents as tools of an MCP server. A call is a turn of a stored session.
//!
//! All that outlasts a request is in the store or with the client, so any node can take any message.
//! `rmcp` speaks the protocol, except for what needs a session in its HTTP transport: [`legacy`].

mod call;
mod handler;
mod http;
mod input;
mod legacy;
mod results;
mod stdio;
mod tools;
mod updates;

use std::sync::Arc;

use runstream_protocol::{RunId, TraceContext, api::RunInfo};

use crate::{auth::Scope, caller::Caller, error::ApiError, server::App};
pub(crate) use http::add;

/// One caller's way to the agents, for one HTTP request or one stdio connection.
struct Agents {
    app: Arc<App>,
    caller: Caller,
    /// The one agent that is offered, if the address names one.
    only: Option<String>,
    trace: Option<TraceContext>,
    transport: Transport,
}

impl Agents {
    async fn run(&self, id: &RunId) -> Result<RunInfo, ApiError> {
        Ok(self.caller.on_run(id, Scope::Read).await?.run(id).await?)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    /// The client is all that there is: nobody else can decide a call.
    Stdio,
    Http,
}
