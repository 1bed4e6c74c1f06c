//! The stdio transport: one message on each line.

use std::{
    io,
    sync::{Arc, MutexGuard, PoisonError},
};

use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout},
    sync::Mutex,
};

use super::{
    fault::{Fault, MAX_MESSAGE_BYTES},
    message::{self, Incoming, Likeness},
    outline::Outline,
    pending::Pending,
};

/// Clones share the pipes, so that a second handshake can follow one that was refused.
#[derive(Clone)]
pub(super) struct Pipes {
    lines: Arc<Mutex<Lines>>,
    input: Arc<Mutex<Option<ChildStdin>>>,
    pending: Arc<std::sync::Mutex<Pending>>,
}

impl Pipes {
    pub(super) fn new(output: ChildStdout, input: ChildStdin) -> Self {
        let lines = Lines { output: BufReader::new(output), line: Vec::new(), overflow: None };
        Self {
            lines: Arc::new(Mutex::new(lines)),
            input: Arc::new(Mutex::new(Some(input))),
            pending: Arc::default(),
        }
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.pending().sent(&message);
        let input = self.input.clone();
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            input.lock().await.as_mut().ok_or(io::ErrorKind::NotConnected)?.write_all(&line).await
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            if let Some(message) = self.pending().ready.pop_front() {
                return Some(message);
            }
            let messages = self.lines.lock().await.next().await?;
            messages.into_iter().for_each(|message| self.pending().received(message));
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.input.lock().await.take();
        Ok(())
    }
}

struct Lines {
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    /// Takes the place of a line that has grown past the limit.
    overflow: Option<Outline>,
}

impl Lines {
    /// The messages of the next line. Dropping the future loses nothing.
    async fn next(&mut self) -> Option<Vec<Incoming>> {
        loop {
            let bytes = self.output.fill_buf().await.ok()?;
            if bytes.is_empty() && self.line.is_empty() {
                return None;
            }
            let newline = bytes.iter().position(|byte| *byte == b'\n');
            let length = newline.map_or(bytes.len(), |at| at + 1);
            self.line.extend_from_slice(&bytes[..length]);
            self.output.consume(length);
            if self.overflow.is_some() || self.line.len() > MAX_MESSAGE_BYTES {
                self.overflow.get_or_insert_default().feed(&std::mem::take(&mut self.line));
            }
            if newline.is_some() || length == 0 {
                return Some(match self.overflow.take() {
                    Some(outline) => vec![message::unreadable(&outline, Fault::too_large())],
                    None => read_line(&std::mem::take(&mut self.line)),
                });
            }
        }
    }
}

/// A tool that prints with no line break leaves its text in front of its reply.
fn read_line(line: &[u8]) -> Vec<Incoming> {
    let messages = message::read(line);
    let is_text = matches!(&messages[..], [Incoming::Reply(it)] if it.likeness == Likeness::None);
    if !is_text {
        return messages;
    }
    let starts: [&[u8]; 2] = [b"{\"jsonrpc\"", b"{\"result\""];
    let start = (1..line.len()).find(|at| starts.iter().any(|it| line[*at..].starts_with(it)));
    let mut found = start.map(|at| message::read(&line[at..])).unwrap_or_default();
    // Anything less than a whole reply is taken for a log that quotes a message.
    found.retain(|it| match it {
        Incoming::Reply(reply) => !matches!(reply.outcome, Err(Fault::Unreadable(_))),
        Incoming::Call(_) => false,
    });
    found
}
