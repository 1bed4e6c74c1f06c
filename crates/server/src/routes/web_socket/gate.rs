//! Holds a WebSocket's large message back, unread, until there is room for it in memory.

use std::{
    io::{self, Cursor},
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, ReadBuf},
    time::Instant,
};
use tokio_tungstenite::tungstenite::protocol::frame::{FrameHeader, coding::OpCode};

use crate::{
    extract::{MAX_BODY, Pace},
    fairness::{Admission, Permit, SMALL_BODY},
};

pub(super) const READ_BUFFER: usize = 4 << 10;

/// The connection under a WebSocket. One read never goes past the end of a frame, so when a message
/// has been read, nothing of the next one has.
pub(super) struct Gate {
    stream: BufReader<TokioIo<Upgraded>>,
    admission: Admission,
    timeout: Duration,
    /// What has come of the next frame's header.
    header: Vec<u8>,
    /// What is still to come of this frame's payload.
    left: usize,
    /// The size of this message's frames so far.
    size: usize,
    room: Room,
}

enum Room {
    NotNeeded,
    Awaited(BoxFuture<'static, Permit>),
    Reserved(Permit, Pace),
}

impl Gate {
    pub(super) fn new(stream: Upgraded, admission: Admission, timeout: Duration) -> Self {
        let stream = BufReader::with_capacity(READ_BUFFER, TokioIo::new(stream));
        let (header, room) = (Vec::new(), Room::NotNeeded);
        Self { stream, admission, timeout, header, left: 0, size: 0, room }
    }

    /// The room of the message that has just been read, if it needed any.
    pub(super) fn finish_message(&mut self) -> Option<Permit> {
        self.size = 0;
        match std::mem::replace(&mut self.room, Room::NotNeeded) {
            Room::Reserved(permit, _) => Some(permit),
            _ => None,
        }
    }

    /// Whether it is the server that keeps the client from being heard.
    pub(super) fn is_holding_back(&self) -> bool {
        matches!(self.room, Room::Awaited(_))
    }

    pub(super) fn is_too_slow(&self) -> bool {
        let Room::Reserved(_, pace) = &self.room else { return false };
        pace.deadline(Some(&self.admission)) < Instant::now()
    }

    fn begin_frame(&mut self, header: &FrameHeader, length: usize) {
        self.left = length;
        self.size = self.size.saturating_add(match header.opcode {
            OpCode::Control(_) if length <= SMALL_BODY => 0,
            _ => length,
        });
        if self.size > SMALL_BODY && matches!(self.room, Room::NotNeeded) {
            let most = if header.is_final { self.size.min(MAX_BODY) } else { MAX_BODY };
            self.room = Room::Awaited(self.admission.reserve(most).boxed());
        }
    }
}

impl AsyncRead for Gate {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let gate = self.get_mut();
        if let Room::Awaited(permit) = &mut gate.room {
            gate.room = Room::Reserved(ready!(permit.poll_unpin(cx)), Pace::new(gate.timeout));
        }
        let available = ready!(Pin::new(&mut gate.stream).poll_fill_buf(cx))?;
        let bytes = &available[..gate.left.max(1).min(available.len()).min(buffer.remaining())];
        let count = bytes.len();
        buffer.put_slice(bytes);
        match gate.left {
            0 => gate.header.extend_from_slice(bytes),
            _ => gate.left -= count,
        }
        Pin::new(&mut gate.stream).consume(count);
        if let Room::Reserved(_, pace) = &mut gate.room {
            pace.received = (pace.received + count).min(gate.size);
        }
        let parsed = FrameHeader::parse(&mut Cursor::new(&gate.header));
        if let Some((header, length)) = parsed.map_err(io::Error::other)? {
            gate.header.clear();
            gate.begin_frame(&header, length.try_into().unwrap_or(usize::MAX));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Gate {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
