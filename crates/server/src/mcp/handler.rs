//! The server that `rmcp` runs.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use rmcp::{
    ErrorData, Peer, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CustomRequest, InputRequiredResult,
        ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion,
        RequestId, ServerCapabilities, ServerConfig, ServerRequest,
    },
    service::{PeerRequestOptions, RequestContext},
};
use runstream_protocol::{RunId, api::RunInfo};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Agents, Transport,
    input::{Elicitation, Modes},
    results, tools,
    updates::Update,
};
use crate::{auth::Scope, error::ApiError};

/// How long a cancelled call waits for its run to end, so that a process does not exit before it.
const ENDING_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Handler {
    agents: Arc<Agents>,
    /// Fires when a call has its run. All that follows is a tool's result, and no HTTP error.
    pub(super) has_run: CancellationToken,
    pub(super) calls: TaskTracker,
}

fn typed<T: DeserializeOwned>(json: Value) -> Result<T, ErrorData> {
    serde_json::from_value(json).map_err(|why| ErrorData::internal_error(why.to_string(), None))
}

fn complete(result: Value) -> Result<CallToolResponse, ErrorData> {
    typed(result).map(CallToolResponse::Complete)
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.server_info.name = "runstream".into();
        info.server_info.version = env!("CARGO_PKG_VERSION").into();
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let offered = self.agents.offered().await?;
        typed(json!({"tools": offered.into_iter().map(tools::describe).collect::<Vec<_>>()}))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let _call = self.calls.token();
        self.agents.named(&request.name).await?;
        let answered = request.input_responses.iter().flat_map(|it| it.keys().cloned()).collect();
        let run = match self.run_for(request).await {
            Ok(run) => run,
            Err(refusal) => return complete(results::refusal(&refusal)),
        };
        self.agents.caller.admission.leave();
        self.has_run.cancel();
        let following = self.follow(&run, answered, &context);
        if let Some(response) = context.ct.run_until_cancelled(following).await {
            return response;
        }
        // A connection that the server closes as it stops is not one that the client has left.
        let caller = &self.agents.caller;
        if !self.agents.app.closing.is_cancelled()
            && caller.cancel(&run.id).await.is_ok()
            && let Ok(tenant) = caller.on_run(&run.id, Scope::Read).await
        {
            tokio::time::timeout(ENDING_TIME, tenant.wait(&run.id)).await.ok();
        }
        Err(ErrorData::internal_error("The call was cancelled.", None))
    }
}

impl Handler {
    pub(super) fn new(agents: Arc<Agents>) -> Self {
        Self { agents, has_run: CancellationToken::new(), calls: TaskTracker::new() }
    }

    /// The `requestState` of a repeated call is its run's id, which the caller must be able to reach.
    async fn run_for(&self, request: CallToolRequestParams) -> Result<RunInfo, ApiError> {
        let Some(run) = request.request_state.map(RunId::from) else {
            let arguments = request.arguments.unwrap_or_default();
            return self.agents.call(&request.name, arguments, None).await;
        };
        let results = request.input_responses.into_iter().flatten().collect();
        self.agents.take_results(&run, &results).await
    }

    async fn follow(
        &self,
        run: &RunInfo,
        answered: Vec<String>,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // From this version on, a server asks by ending the request, and the client repeats it.
        let version = context.protocol_version();
        let repeats =
            version.is_some_and(|it| it.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let modes = match repeats || self.agents.transport == Transport::Stdio {
            true => Modes::of(&json!(context.client_capabilities())),
            false => Modes::default(),
        };
        let again = |requests| InputRequiredResult::new(requests, Some(run.id.to_string())).into();
        let (peer, token) = (&context.peer, context.meta.get_progress_token());
        let mut updates = self.agents.updates(run, modes, answered);
        let (mut progress, mut open) = (0.0, None::<OpenElicitation>);
        loop {
            let answered = async { Some(open.as_mut()?.result.as_mut().await) };
            let update = tokio::select! {
                Some(result) = answered => {
                    let key = open.take().map(|open| open.key).unwrap_or_default();
                    match self.agents.take_results(&run.id, &Map::from_iter([(key, result)])).await {
                        Ok(_) => continue,
                        Err(error) => Update::Done(results::refusal(&error)),
                    }
                }
                Some(update) = updates.next() => update,
            };
            match update {
                Update::Progress(doing) => {
                    let Some(token) = token.clone() else { continue };
                    progress += 1.0;
                    let news = ProgressNotificationParam::new(token, progress).with_message(doing);
                    peer.notify_progress(news).await.ok();
                }
                Update::Ask(all) if repeats && !all.is_empty() => {
                    let requests = all.into_iter().map(|Elicitation { key, params }| {
                        (key, json!({"method": "elicitation/create", "params": params}))
                    });
                    return Ok(again(Some(typed(requests.collect())?)));
                }
                Update::Ask(all) => {
                    open.take_if(|open| all.iter().all(|it| it.key != open.key));
                    if let Some(first) = all.into_iter().next().filter(|_| open.is_none()) {
                        open = Some(OpenElicitation::send(peer, first).await?);
                    }
                }
                Update::Interrupted(_) if repeats => return Ok(again(None)),
                Update::Interrupted(error) => return complete(results::refusal(&error)),
                Update::Done(result) => return complete(result),
            }
        }
    }
}

/// A request to the client, which is withdrawn if this is dropped before its result has come.
struct OpenElicitation {
    key: String,
    result: BoxFuture<'static, Value>,
}

struct Withdrawal(Option<(Peer<RoleServer>, RequestId)>);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        let Some((peer, id)) = self.0.take() else { return };
        let (Ok(runtime), Ok(params)) =
            (tokio::runtime::Handle::try_current(), typed(json!({"requestId": id})))
        else {
            return;
        };
        runtime.spawn(async move { peer.notify_cancelled(params).await });
    }
}

impl OpenElicitation {
    async fn send(peer: &Peer<RoleServer>, asked: Elicitation) -> Result<Self, ErrorData> {
        let request = CustomRequest::new("elicitation/create", Some(asked.params));
        let request = ServerRequest::CustomRequest(request);
        let sent = peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        let sent = sent.map_err(|why| ErrorData::internal_error(why.to_string(), None))?;
        let withdrawal = Withdrawal(Some((peer.clone(), sent.id.clone())));
        let result = async move {
            let mut withdrawal = withdrawal;
            let result = sent.await_response().await.ok();
            withdrawal.0 = None;
            json!(result)
        };
        Ok(Self { key: asked.key, result: result.boxed() })
    }
}
