//! Takes what a server sends of its own accord to the call that it belongs to.
//!
//! The MCP client hands each such message to a task of its own, which may run out of order or
//! after the result. Reading them off the transport keeps the order in which they were sent.

use std::sync::{
    Arc, Mutex, PoisonError, Weak,
    atomic::{AtomicBool, Ordering},
};

use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::{
        ClientCapabilities, ClientConfig, ClientJsonRpcMessage, ElicitRequestParams, ElicitResult,
        ElicitationAction, ElicitationCapability, GetExtensions, GetMeta, Implementation,
        JsonRpcMessage, ProgressNotificationParam, ProgressToken, ProtocolVersion, RequestId,
        ServerJsonRpcMessage, ServerNotification,
    },
    service::{InboundStreamOrigin, RequestContext},
    transport::Transport,
};
use runstream_agent::{RunContext, ToolContext};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{credentials::Mask, fault::Fault, message};

/// How many questions of one call may wait for their turn.
const MAX_QUESTIONS: usize = 16;

/// A request to ask the user, which the server has made while it works on a call.
pub(super) struct Question {
    pub(super) asked: ElicitRequestParams,
    pub(super) answer: oneshot::Sender<ElicitResult>,
    /// Fires when the server no longer waits for the answer.
    pub(super) lapsed: CancellationToken,
}

/// Where the progress and the questions of one call go.
pub(super) struct Recipient {
    pub(super) run: RunContext,
    /// A call that has asked the user goes on in a new context.
    context: Mutex<ToolContext>,
    has_begun: AtomicBool,
    questions: mpsc::Sender<Question>,
}

impl Recipient {
    pub(super) fn new(context: ToolContext) -> (Arc<Self>, mpsc::Receiver<Question>) {
        let (questions, asked) = mpsc::channel(MAX_QUESTIONS);
        let (run, has_begun) = (context.run().clone(), AtomicBool::new(false));
        (Arc::new(Self { run, context: Mutex::new(context), has_begun, questions }), asked)
    }

    pub(super) fn continue_in(&self, context: ToolContext) {
        *self.context.lock().unwrap_or_else(PoisonError::into_inner) = context;
    }

    pub(super) fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }

    fn report(&self, report: &ProgressNotificationParam) {
        let ProgressNotificationParam { progress, total, message, .. } = report;
        let line = match (message, total) {
            (Some(message), _) => format!("{}\n", message.trim_end()),
            (None, Some(total)) => format!("{progress}/{total}\n"),
            (None, None) => format!("{progress}\n"),
        };
        self.has_begun.store(true, Ordering::Relaxed);
        let context = self.context.lock().unwrap_or_else(PoisonError::into_inner);
        context.output_with(line, json!({"progress": progress, "total": total}));
    }
}

/// Put in a request's extensions, this gets what belongs to it for as long as the call lives.
#[derive(Clone)]
pub(super) struct Listener(pub(super) Weak<Recipient>);

/// Set when the server has said that its tools or resources have changed.
pub(super) type Changes = Arc<AtomicBool>;

/// What a session gives each transport that it tries.
#[derive(Clone)]
pub(super) struct Intake {
    pub(super) changes: Changes,
    pub(super) mask: Mask,
}

struct OpenRequest {
    id: RequestId,
    progress: Option<ProgressToken>,
    listener: Listener,
}

pub(super) struct Router<T> {
    transport: T,
    open: Vec<OpenRequest>,
    intake: Intake,
}

impl<T> Router<T> {
    pub(super) fn new(transport: T, intake: Intake) -> Self {
        Self { transport, open: Vec::new(), intake }
    }

    /// The message without the server's credentials. `None` if nothing of it can be passed on.
    fn masked(&self, mut message: ServerJsonRpcMessage) -> Option<ServerJsonRpcMessage> {
        let mask = &self.intake.mask;
        let (id, outcome) = match &mut message {
            JsonRpcMessage::Response(reply) => {
                (Some(reply.id.clone()), mask.message(&mut reply.result))
            }
            JsonRpcMessage::Error(reply) => (reply.id.clone(), mask.message(&mut reply.error)),
            JsonRpcMessage::Notification(sent) => (None, mask.message(&mut sent.notification)),
            JsonRpcMessage::Request(sent) => {
                let extensions = sent.request.extensions().clone();
                let outcome = mask.message(&mut sent.request);
                *sent.request.extensions_mut() = extensions;
                (None, outcome)
            }
        };
        let fault = || Fault::Unreadable("it has a credential where none can be hidden".into());
        outcome.map_or_else(|_| Some(message::answer(id?, Err(fault()))), |()| Some(message))
    }

    /// Only an HTTP response says which call a question is about. Otherwise it is the latest, as
    /// long as all that are open are of one run: no user must see another's question.
    fn asker(&self, origin: Option<&InboundStreamOrigin>) -> Option<Listener> {
        if let Some(InboundStreamOrigin::OutboundRequest(id)) = origin {
            return self.open.iter().find(|open| open.id == *id).map(|open| open.listener.clone());
        }
        let calls: Vec<_> = self.open.iter().filter_map(|open| open.listener.0.upgrade()).collect();
        let latest = calls.last()?;
        let is_of_one_run = calls.iter().all(|call| call.run.run_id() == latest.run.run_id());
        is_of_one_run.then(|| Listener(Arc::downgrade(latest)))
    }

    fn notice(&self, notification: &ServerNotification) {
        match notification {
            ServerNotification::ProgressNotification(report) => {
                let token = Some(&report.params.progress_token);
                let open = self.open.iter().find(|open| open.progress.as_ref() == token);
                if let Some(call) = open.and_then(|open| open.listener.0.upgrade()) {
                    call.report(&report.params);
                }
            }
            ServerNotification::ToolListChangedNotification(_)
            | ServerNotification::ResourceListChangedNotification(_) => {
                self.intake.changes.store(true, Ordering::Relaxed);
            }
            _ => {}
        }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Router<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &message
            && let Some(listener) = sent.request.extensions().get::<Listener>().cloned()
        {
            let progress = sent.request.get_meta().get_progress_token();
            self.open.retain(|open| open.listener.0.strong_count() > 0);
            self.open.push(OpenRequest { id: sent.id.clone(), progress, listener });
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let mut message = loop {
            let received = self.transport.receive().await?;
            if let Some(message) = self.masked(received) {
                break message;
            }
        };
        match &mut message {
            JsonRpcMessage::Notification(received) => self.notice(&received.notification),
            JsonRpcMessage::Request(received) => {
                if let Some(listener) = self.asker(received.request.extensions().get()) {
                    received.request.extensions_mut().insert(listener);
                }
            }
            JsonRpcMessage::Response(reply) => self.open.retain(|open| open.id != reply.id),
            JsonRpcMessage::Error(reply) => {
                self.open.retain(|it| Some(&it.id) != reply.id.as_ref())
            }
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), Self::Error>> + Send {
        self.transport.close()
    }
}

/// Our side of a session.
pub(super) struct Client(pub(super) ClientConfig);

impl Client {
    pub(super) fn new(version: ProtocolVersion) -> Self {
        let mut capabilities = ClientCapabilities::default();
        let modes = ElicitationCapability::new().with_form(Default::default());
        capabilities.elicitation = Some(modes.with_url(Default::default()));
        let identity = Implementation::new("runstream", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(capabilities, identity);
        config.protocol_version = version;
        Self(config)
    }
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        self.0.clone()
    }

    async fn create_elicitation(
        &self,
        asked: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let Some(call) = context.extensions.get::<Listener>().and_then(|it| it.0.upgrade()) else {
            let why = "The client cannot tell whom to ask. Try the call again.";
            return Err(ErrorData::invalid_request(why, None));
        };
        let ((answer, answered), lapsed) = (oneshot::channel(), CancellationToken::new());
        let _waiting = lapsed.clone().drop_guard();
        call.has_begun.store(true, Ordering::Relaxed);
        call.questions.try_send(Question { asked, answer, lapsed }).ok();
        drop(call);
        let answered = context.ct.run_until_cancelled(answered).await.and_then(Result::ok);
        Ok(answered.unwrap_or_else(|| ElicitResult::new(ElicitationAction::Cancel)))
    }
}
