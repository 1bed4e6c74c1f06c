//! Splits a body into server-sent events.
//!
//! The SSE crates copy each event into strings of its own and have no size limit. This lends out
//! an event that lies within one read, which nearly all do, and copies only the others.

use std::{mem::take, ops::Range};

use bytes::Bytes;

/// The most bytes of one event.
pub const LONGEST_EVENT: usize = 32 << 20;
/// A buffer that grew past this is freed, so that one large event is not paid for until the end.
const KEPT_BUFFER: usize = 2048;

/// An event is longer than [`LONGEST_EVENT`].
#[derive(Debug)]
pub struct TooLarge;

/// What an event's name says of it. Dialects go by the data.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Name {
    /// Nothing.
    #[default]
    Other,
    /// It reports a failure.
    Error,
    /// It only keeps the connection open.
    KeepAlive,
}

/// Takes the reads of a body, and gives its events.
#[derive(Default)]
pub struct Splitter {
    chunk: Bytes,
    read: usize,
    /// The start of a line that began in an earlier chunk.
    line: Vec<u8>,
    event: Event,
    after_cr: bool,
    delivered: bool,
}

#[derive(Default)]
struct Event {
    name: Name,
    data: Vec<u8>,
    /// Gemini reports a late error as JSON with no field names around it.
    bare: bool,
}

impl Splitter {
    /// Gives it more bytes, once [`Self::next`] has asked for them by returning `None`.
    pub fn push(&mut self, chunk: Bytes) {
        (self.chunk, self.read) = (chunk, 0);
    }

    /// The next event's name and data.
    #[allow(clippy::should_implement_trait, reason = "it lends out what it gives")]
    pub fn next(&mut self) -> Result<Option<(Name, &[u8])>, TooLarge> {
        if take(&mut self.delivered) {
            self.event.name = Name::Other;
            recycle(&mut self.event.data);
        }
        while let Some(line) = self.next_line()? {
            let (text, rest) = (&self.chunk[line.clone()], &self.chunk[line.end..]);
            if self.line.is_empty() && self.event.data.is_empty() && text.starts_with(b"data:") {
                let blank_line = match rest {
                    [b'\n', b'\n', ..] => Some(2),
                    [b'\r', b'\n', b'\r', b'\n', ..] => Some(4),
                    _ => None,
                };
                if let Some(length) = blank_line {
                    (self.read, self.after_cr, self.delivered) = (line.end + length, false, true);
                    return Ok(Some((self.event.name, &self.chunk[line.start + 5..line.end])));
                }
            }
            let ended = if self.line.is_empty() {
                self.event.add(text)
            } else {
                self.line.extend_from_slice(text);
                let ended = self.event.add(&self.line);
                recycle(&mut self.line);
                ended
            };
            if ended {
                self.delivered = true;
                return Ok(Some((self.event.name, &self.event.data)));
            }
        }
        Ok(None)
    }

    /// Where in the chunk the next line ends. An unfinished line is put aside.
    fn next_line(&mut self) -> Result<Option<Range<usize>>, TooLarge> {
        if self.read < self.chunk.len()
            && take(&mut self.after_cr)
            && self.chunk[self.read] == b'\n'
        {
            self.read += 1;
        }
        let rest = &self.chunk[self.read..];
        let end = memchr::memchr2(b'\n', b'\r', rest);
        if self.event.data.len() + self.line.len() + end.unwrap_or(rest.len()) > LONGEST_EVENT {
            return Err(TooLarge);
        }
        let Some(end) = end else {
            self.line.extend_from_slice(rest);
            // Letting go of the chunk lets the connection use its buffer again.
            self.push(Bytes::new());
            return Ok(None);
        };
        let line = self.read..self.read + end;
        (self.read, self.after_cr) = (line.end + 1, rest[end] == b'\r');
        Ok(Some(line))
    }
}

impl Event {
    /// True if the line ends an event that has data.
    fn add(&mut self, line: &[u8]) -> bool {
        if line.is_empty() {
            self.bare = false;
            if self.data.is_empty() {
                self.name = Name::Other;
            }
            return !self.data.is_empty();
        }
        self.bare |= line.starts_with(b"{") && self.data.is_empty();
        let (field, value) = match memchr::memchr(b':', line) {
            _ if self.bare => (&b"data"[..], line),
            Some(colon) => (&line[..colon], &line[colon + 1..]),
            None => return false,
        };
        match (field, value.trim_ascii()) {
            (b"event", b"error") | (b"error", _) => self.name = Name::Error,
            (b"event", b"ping" | b"keepalive" | b"keep-alive" | b"heartbeat") => {
                self.name = Name::KeepAlive
            }
            _ => {}
        }
        // Older llama.cpp servers report a failure in a field named `error`.
        if matches!(field, b"data" | b"error") {
            self.data.extend_from_slice(value);
            self.data.push(b'\n');
        }
        false
    }
}

fn recycle(buffer: &mut Vec<u8>) {
    buffer.clear();
    if buffer.capacity() > KEPT_BUFFER {
        *buffer = Vec::new();
    }
}
