//! Splits a body in AWS's binary framing, `application/vnd.amazon.eventstream`.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use bytes::BytesMut;
use serde::de::Error as _;

use super::{explain::Trouble, sse::Name};
use crate::{failure, wire::Fault};

/// Takes the reads of a body, and gives each event as the JSON object `{"TYPE": PAYLOAD}`.
pub(super) struct Frames {
    decoder: MessageFrameDecoder,
    unread: BytesMut,
    event: Vec<u8>,
}

impl Frames {
    pub(super) fn new(start: &[u8]) -> Self {
        let decoder = MessageFrameDecoder::new_with_size_limits();
        Self { decoder, unread: start.into(), event: Vec::new() }
    }

    pub(super) fn push(&mut self, chunk: &[u8]) {
        self.unread.extend_from_slice(chunk);
    }

    pub(super) fn next(&mut self) -> Result<Option<(Name, &[u8])>, Trouble> {
        let frame = self.decoder.decode_frame(&mut self.unread);
        let frame = frame.map_err(|error| Trouble::Malformed(serde_json::Error::custom(error)))?;
        let DecodedFrame::Complete(message) = frame else { return Ok(None) };
        let header = |name: &str| {
            let header = message.headers().iter().find(|header| header.name().as_str() == name)?;
            Some(header.value().as_string().ok()?.as_str())
        };
        if let Some(name) = header(":exception-type").or(header(":error-code")) {
            let payload = String::from_utf8_lossy(message.payload());
            let said = header(":error-message").unwrap_or(&payload);
            return Err(Fault::Reported(failure::named(name, said)).into());
        }
        self.event.clear();
        let kind = header(":event-type").unwrap_or_default();
        if kind.bytes().all(|byte| byte.is_ascii_alphanumeric()) && !message.payload().is_empty() {
            for piece in [&b"{\""[..], kind.as_bytes(), b"\":", &message.payload()[..], b"}"] {
                self.event.extend_from_slice(piece);
            }
        }
        Ok(Some((Name::Other, &self.event)))
    }
}
