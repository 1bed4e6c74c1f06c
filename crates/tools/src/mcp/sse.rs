//! The HTTP transport of 2024-11-05: one event stream, whose first event says where to post.

use futures_util::StreamExt;
use reqwest::Url;
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};

use super::{
    event_stream,
    fault::Fault,
    http::{Events, Target, refusal},
    message,
    pending::Pending,
};

pub(super) struct SseTransport {
    events: Events,
    target: Target,
    pending: Pending,
}

impl SseTransport {
    pub(super) async fn open(mut target: Target) -> Result<Self, Fault> {
        let response = target.listen().await?;
        if !response.status().is_success() {
            return Err(refusal(&target, response).await);
        }
        let (own, mut events) = (response.url().clone(), event_stream::parse(response));
        let first = loop {
            let event = events.next().await.and_then(Result::ok).ok_or_else(Fault::closed)?;
            if event.data.is_some() {
                break event;
            }
        };
        let named = first.data.filter(|_| first.event.as_deref() == Some("endpoint"));
        // Another origin would be sent headers that were not meant for it.
        let url =
            named.and_then(|it| own.join(it.trim()).ok()).filter(|it| it.origin() == own.origin());
        let url: Url =
            url.ok_or_else(|| Fault::Unreadable("it names no endpoint of its own".into()))?;
        target.url = url.as_str().into();
        Ok(Self { events, target, pending: Pending::default() })
    }
}

impl Transport<RoleClient> for SseTransport {
    type Error = Fault;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Fault>> + Send + 'static {
        self.pending.sent(&message);
        let mut target = self.target.clone();
        async move {
            let response = target.post(&message).await?;
            match response.status().is_success() {
                true => Ok(()),
                false => Err(refusal(&target, response).await),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.pending.ready.is_empty() {
            let event = self.events.next().await?.ok()?;
            let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
            if let Some(data) = event.data.filter(|_| is_message) {
                let messages = message::read(&self.target.without_token(data.as_bytes()));
                messages.into_iter().for_each(|message| self.pending.received(message));
            }
        }
        self.pending.ready.pop_front()
    }

    async fn close(&mut self) -> Result<(), Fault> {
        self.events = futures_util::stream::empty().boxed();
        Ok(())
    }
}
