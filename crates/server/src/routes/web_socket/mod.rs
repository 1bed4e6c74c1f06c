//! Many runs, and the commands for them, on one connection.

mod messages;

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::{
        State, WebSocketUpgrade,
        ws::{CloseFrame, Message, WebSocket, close_code, rejection::WebSocketUpgradeRejection},
    },
    response::Response,
};
use futures_util::{
    StreamExt,
    stream::{self, AbortHandle, BoxStream, SelectAll},
};
use runstream_host::{Batch, HostError};
use runstream_protocol::{RunId, api::RunInfo};
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::events::with_events;
use crate::{
    auth::Scope,
    caller::Caller,
    error::{ApiError, Code},
    extract::{MAX_BODY, parse},
    openapi::Api,
    server::App,
    sse,
};
use messages::{Action, Command, CommandId, Notice, Starting};

const MAX_SUBSCRIPTIONS: usize = 1_000;

pub(super) fn add(api: &mut Api) {
    api.route("GET /v1/ws", "openWebSocket", "Follow and command many runs at once", upgrade)
        .web_socket::<Command, Notice>();
}

async fn upgrade(
    State(app): State<Arc<App>>,
    caller: Caller,
    request: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, ApiError> {
    let request = request.map_err(|why| {
        ApiError::invalid(format!("This is a WebSocket endpoint: {}.", why.body_text()))
    })?;
    let request = request
        .protocols(["runstream.v1"])
        .read_buffer_size(4 * 1024)
        .write_buffer_size(0)
        .max_frame_size(MAX_BODY)
        .max_message_size(MAX_BODY);
    let (feeds, subscriptions) = Default::default();
    let trace = runstream_host::current_trace();
    Ok(request.on_upgrade(|socket| async move {
        let holding = Conversation { app, caller, feeds, subscriptions }.hold(socket);
        // The client has gone, and there is nobody to tell.
        let _ = runstream_host::in_trace(trace, holding).await;
    }))
}

/// `None` follows a subscription's last batch.
type Delivery = (RunId, Option<Result<Batch, HostError>>);

struct Conversation {
    app: Arc<App>,
    caller: Caller,
    /// A feed is read only when the socket has taken all before, so a slow client queues nothing.
    feeds: SelectAll<BoxStream<'static, Delivery>>,
    subscriptions: HashMap<RunId, AbortHandle>,
}

fn text(notice: &Notice) -> Message {
    Message::text(serde_json::to_string(notice).unwrap_or_default())
}

impl Conversation {
    async fn hold(mut self, mut socket: WebSocket) -> Result<(), axum::Error> {
        let (limits, closing) = (self.app.limits, self.app.closing.child_token());
        let heartbeat = text(&Notice::Heartbeat { interval_ms: limits.heartbeat.as_millis() });
        let mut timer = sse::heartbeats(limits.heartbeat);
        let mut unanswered_ping = None;
        socket.send(heartbeat.clone()).await?;
        let (code, reason) = loop {
            let outgoing = tokio::select! {
                incoming = socket.recv() => {
                    unanswered_ping = None;
                    match incoming {
                        Some(Ok(Message::Text(json))) => Some(text(&self.answer(&json).await)),
                        Some(Ok(Message::Binary(_))) => {
                            break (close_code::UNSUPPORTED, "Send JSON in text frames.");
                        }
                        Some(Ok(_)) => None,
                        Some(Err(_)) => {
                            break (close_code::POLICY, "The frame is broken or over 32 MiB.");
                        }
                        None => return Ok(()),
                    }
                }
                _ = timer.tick() => {
                    let pinged = unanswered_ping.get_or_insert_with(Instant::now);
                    if pinged.elapsed() > limits.client_timeout {
                        break (close_code::POLICY, "Pings went unanswered.");
                    }
                    socket.send(Message::Ping(Default::default())).await?;
                    Some(heartbeat.clone())
                }
                Some(delivery) = self.feeds.next() => Some(self.deliver(delivery)),
                () = closing.cancelled(), if self.subscriptions.is_empty() => {
                    break (close_code::RESTART, "shutting_down");
                }
            };
            if self.caller.has_expired() {
                break (close_code::POLICY, "token_expired");
            }
            if let Some(message) = outgoing {
                socket.send(message).await?;
            }
        };
        socket.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await
    }

    fn deliver(&mut self, (run_id, next): Delivery) -> Message {
        let error = match next {
            Some(Ok(batch)) => {
                let fields = format!(r#""type":"events","run_id":{}"#, json!(run_id));
                let object = String::from_utf8(with_events(&fields, &batch));
                return Message::text(object.unwrap_or_default());
            }
            Some(Err(error)) => Some(ApiError::from(error).error),
            None => None,
        };
        self.unsubscribe(&run_id);
        text(&Notice::End { run_id, error })
    }

    async fn answer(&mut self, json: &str) -> Notice {
        #[derive(Deserialize)]
        struct OnlyId {
            id: Option<CommandId>,
        }
        let (id, outcome) = match parse(json) {
            Ok(Command { id, action }) => (id, self.act(action).await),
            Err(error) => {
                (serde_json::from_str(json).ok().and_then(|OnlyId { id }| id), Err(error))
            }
        };
        match outcome {
            Ok(run) => Notice::Reply { id, run: run.map(Box::new) },
            Err(refusal) => Notice::Error { id, error: refusal.error },
        }
    }

    async fn act(&mut self, action: Action) -> Result<Option<RunInfo>, ApiError> {
        let caller = &self.caller;
        let (run, starting) = match action {
            Action::Subscribe { run_id, after, deltas } => {
                let run = self.subscribe(run_id, after.unwrap_or(0), deltas.unwrap_or(true));
                return run.await.map(Some);
            }
            Action::Unsubscribe { run_id } => {
                self.unsubscribe(&run_id);
                return Ok(None);
            }
            Action::Steer { run_id, body, idempotency_key } => {
                return caller
                    .steer_once(&run_id, body, idempotency_key.as_deref())
                    .await
                    .map(Some);
            }
            Action::Resume { run_id, body } => return caller.resume(&run_id, body).await.map(Some),
            Action::Cancel { run_id } => return caller.cancel(&run_id).await.map(Some),
            Action::CancelSession { session_id } => {
                return caller.cancel_session(&session_id).await;
            }
            Action::Start { agent, body, starting } => {
                self.admit(&starting)?;
                (caller.start(&agent, body, starting.idempotency_key.as_deref()).await?, starting)
            }
            Action::Send { session_id, body, starting } => {
                self.admit(&starting)?;
                let key = starting.idempotency_key.as_deref();
                (caller.send(&session_id, body, key).await?, starting)
            }
        };
        if starting.subscribe != Some(false) && !self.subscriptions.contains_key(&run.id) {
            self.subscribe(run.id.clone(), 0, true).await?;
        }
        Ok(Some(run))
    }

    /// Refuses, before anything starts, a run that could not then be followed.
    fn admit(&self, starting: &Starting) -> Result<(), ApiError> {
        if starting.subscribe == Some(false) {
            return Ok(());
        }
        self.caller.require(Scope::Read).and(self.check_room())
    }

    fn check_room(&self) -> Result<(), ApiError> {
        if self.subscriptions.len() < MAX_SUBSCRIPTIONS {
            return Ok(());
        }
        let message = format!("One WebSocket follows at most {MAX_SUBSCRIPTIONS} runs.");
        Err(ApiError::new(Code::TooManySubscriptions, message))
    }

    async fn subscribe(
        &mut self,
        id: RunId,
        after: u64,
        deltas: bool,
    ) -> Result<RunInfo, ApiError> {
        self.unsubscribe(&id);
        self.check_room()?;
        let reader = self.caller.read(&id, after, deltas).await?;
        let (run, label) = (reader.run().clone(), id.clone());
        let batches = sse::batches(reader).map(Some).chain(stream::iter([None]));
        let (feed, handle) = stream::abortable(batches.map(move |next| (label.clone(), next)));
        self.feeds.push(feed.boxed());
        self.subscriptions.insert(id, handle);
        Ok(run)
    }

    fn unsubscribe(&mut self, id: &RunId) {
        if let Some(feed) = self.subscriptions.remove(id) {
            feed.abort();
        }
    }
}
