//! Takes progress to the call that it belongs to.
//!
//! The MCP client hands each notification to a task of its own, which may run out of order or
//! after the result. Reading them off the transport keeps the order in which they were sent.

use std::{
    collections::HashMap,
    sync::{
        Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use rmcp::{
    RoleClient,
    model::{
        ClientJsonRpcMessage, GetExtensions, GetMeta, JsonRpcMessage, ProgressNotificationParam,
        ProgressToken, ServerJsonRpcMessage, ServerNotification,
    },
    transport::Transport,
};
use runstream_agent::ToolContext;
use serde_json::json;

/// Where the progress of one call goes.
pub(super) struct Progress {
    context: ToolContext,
    has_begun: AtomicBool,
}

impl Progress {
    pub(super) fn new(context: ToolContext) -> Self {
        Self { context, has_begun: AtomicBool::new(false) }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }
}

/// Put in a request's extensions, this gets the request's progress for as long as the call lives.
#[derive(Clone)]
pub(super) struct Listener(pub(super) Weak<Progress>);

pub(super) struct WithProgress<T> {
    transport: T,
    listeners: HashMap<ProgressToken, Listener>,
}

impl<T> WithProgress<T> {
    pub(super) fn new(transport: T) -> Self {
        Self { transport, listeners: HashMap::new() }
    }

    fn report(&self, report: &ProgressNotificationParam) {
        let ProgressNotificationParam { progress_token, progress, total, message, .. } = report;
        let Some(call) = self.listeners.get(progress_token).and_then(|it| it.0.upgrade()) else {
            return;
        };
        let line = match (message, total) {
            (Some(message), _) => format!("{}\n", message.trim_end()),
            (None, Some(total)) => format!("{progress}/{total}\n"),
            (None, None) => format!("{progress}\n"),
        };
        call.has_begun.store(true, Ordering::Relaxed);
        call.context.output_with(line, json!({"progress": progress, "total": total}));
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for WithProgress<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &message
            && let Some(listener) = sent.request.extensions().get::<Listener>()
            && let Some(token) = sent.request.get_meta().get_progress_token()
        {
            self.listeners.retain(|_, listener| listener.0.strong_count() > 0);
            self.listeners.insert(token, listener.clone());
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.transport.receive().await?;
        if let JsonRpcMessage::Notification(received) = &message
            && let ServerNotification::ProgressNotification(report) = &received.notification
        {
            self.report(&report.params);
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), Self::Error>> + Send {
        self.transport.close()
    }
}
