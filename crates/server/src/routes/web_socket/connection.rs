//! One open WebSocket: its frames, its heartbeats and its end.

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use tokio::time::Instant;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message,
        protocol::{
            Role, WebSocketConfig,
            frame::{
                CloseFrame, Frame,
                coding::{CloseCode, Data, OpCode},
            },
        },
    },
};

use super::{
    commands,
    gate::{Gate, READ_BUFFER},
    messages::ServerMessage,
    subscriptions::Subscriptions,
};
use crate::{caller::Caller, extract::MAX_BODY, references::Expander, server::App, sse};

pub(super) struct Connection {
    socket: WebSocketStream<Gate>,
    caller: Caller,
    expander: Expander,
    /// They are read only when the socket has taken all before, so a slow client queues nothing.
    subscriptions: Subscriptions,
}

async fn open(gate: Gate) -> WebSocketStream<Gate> {
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER)
        .write_buffer_size(0)
        .max_frame_size(Some(MAX_BODY))
        .max_message_size(Some(MAX_BODY));
    WebSocketStream::from_raw_socket(gate, Role::Server, Some(config)).await
}

impl Connection {
    pub(super) async fn new(gate: Gate, caller: Caller) -> Self {
        let (socket, expander) = (open(gate).await, caller.expander());
        Self { socket, caller, subscriptions: Subscriptions::new(expander.clone()), expander }
    }

    pub(super) async fn serve(mut self, app: &App) -> Result<(), Error> {
        let (limits, closing) = (app.limits, app.closing.child_token());
        let interval_ms = limits.heartbeat.as_millis();
        let heartbeat = ServerMessage::Heartbeat { interval_ms }.to_json();
        let mut timer = sse::heartbeats(limits.heartbeat);
        let mut unanswered_ping = None;
        self.send(heartbeat.clone()).await?;
        let (code, reason) = loop {
            let outgoing = tokio::select! {
                incoming = self.socket.next() => {
                    unanswered_ping = None;
                    match incoming {
                        Some(Ok(Message::Text(json))) => {
                            let room = self.socket.get_mut().finish_message();
                            if room.is_some() {
                                // Its buffer never shrinks, so it gets a new one.
                                self.socket.flush().await?;
                                self.socket = open(self.socket.into_inner()).await;
                            }
                            let answer =
                                commands::answer(json, room, &self.caller, &mut self.subscriptions);
                            vec![self.caller.admission.work(Box::pin(answer)).await.to_json()]
                        }
                        Some(Ok(Message::Binary(_))) => {
                            break (CloseCode::Unsupported, "Send JSON in text frames.");
                        }
                        Some(Ok(_)) => Vec::new(),
                        Some(Err(_)) => {
                            break (CloseCode::Policy, "The frame is broken or over 32 MiB.");
                        }
                        None => return Ok(()),
                    }
                }
                _ = timer.tick() => {
                    if self.socket.get_ref().is_too_slow() {
                        break (CloseCode::Policy, "The message came too slowly.");
                    }
                    unanswered_ping.take_if(|_| self.socket.get_ref().is_holding_back());
                    let pinged = unanswered_ping.get_or_insert_with(Instant::now);
                    if pinged.elapsed() > limits.client_timeout {
                        break (CloseCode::Policy, "Pings went unanswered.");
                    }
                    self.socket.send(Message::Ping(Bytes::new())).await?;
                    vec![heartbeat.clone()]
                }
                Some(messages) = self.subscriptions.next() => messages,
                () = closing.cancelled(), if self.subscriptions.is_empty() => {
                    break (CloseCode::Restart, "shutting_down");
                }
            };
            if self.caller.has_expired() {
                break (CloseCode::Policy, "token_expired");
            }
            for json in outgoing {
                // A pong cannot be read while a long message goes out, but the client is taking it.
                if self.send(json).await? == Sent::InFragments {
                    unanswered_ping = None;
                }
            }
        };
        self.close(code, reason).await
    }

    /// Sends one text message. Each piece of a large string is a frame of its own, and is loaded
    /// only when the socket has taken the one before.
    async fn send(&mut self, json: Bytes) -> Result<Sent, Error> {
        let Some(mut pieces) = self.expander.expand(&json) else {
            return self.send_frame(json, Data::Text, true).await.map(|()| Sent::Whole);
        };
        let mut kind = Data::Text;
        while let Some(piece) = pieces.next().await {
            match piece {
                Ok(piece) => self.send_frame(piece, kind, false).await?,
                // No other message can follow half of one.
                Err(error) => {
                    self.close(CloseCode::Error, error.code()).await?;
                    return Err(Error::ConnectionClosed);
                }
            }
            kind = Data::Continue;
        }
        self.send_frame(Bytes::new(), kind, true).await.map(|()| Sent::InFragments)
    }

    async fn send_frame(&mut self, bytes: Bytes, kind: Data, is_last: bool) -> Result<(), Error> {
        self.socket.send(Message::Frame(Frame::message(bytes, OpCode::Data(kind), is_last))).await
    }

    async fn close(&mut self, code: CloseCode, reason: &'static str) -> Result<(), Error> {
        self.socket.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await
    }
}

#[derive(PartialEq)]
enum Sent {
    Whole,
    InFragments,
}
