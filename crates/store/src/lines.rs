//! The form in which events are stored and shared: one line of JSON each. The line of a provisional
//! event starts with a space, so that it can be passed over without being parsed.

use std::fmt;

use bytes::Bytes;
use runstream_protocol::Event;

use crate::Result;

const PROVISIONAL: u8 = b' ';

/// Consecutive events of one run, encoded. Cloning it copies nothing.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Lines {
    after: u64,
    last: u64,
    bytes: Bytes,
}

/// Without the events, which hold what users wrote.
impl fmt::Debug for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lines({}..={})", self.after + 1, self.last)
    }
}

/// One encoded event.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// Its `seq`.
    pub seq: u64,
    /// Whether a later event replaces it.
    pub provisional: bool,
    /// Its JSON, with no line end.
    pub json: &'a [u8],
}

impl Line<'_> {
    /// The event.
    pub fn parse(&self) -> Result<Event> {
        Ok(serde_json::from_slice(self.json)?)
    }
}

impl Lines {
    /// Takes back what [`Lines::bytes`] gave, for the events that follow `after`.
    pub fn new(after: u64, bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { after, last: after + memchr::memchr_iter(b'\n', &bytes).count() as u64, bytes }
    }

    /// The `seq` before the first event.
    pub fn after(&self) -> u64 {
        self.after
    }

    /// The `seq` of the last event, or [`Lines::after`] if there is none.
    pub fn last(&self) -> u64 {
        self.last
    }

    /// How many events there are.
    pub fn len(&self) -> usize {
        (self.last - self.after) as usize
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.last == self.after
    }

    /// What a store keeps. The bytes of consecutive `Lines` can be joined.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The events, in order.
    pub fn iter(&self) -> impl Iterator<Item = Line<'_>> {
        let mut start = 0;
        memchr::memchr_iter(b'\n', &self.bytes).zip(1..).map(move |(end, number)| {
            let line = &self.bytes[std::mem::replace(&mut start, end + 1)..end];
            let json = line.strip_prefix(&[PROVISIONAL]);
            Line {
                seq: self.after + number,
                provisional: json.is_some(),
                json: json.unwrap_or(line),
            }
        })
    }

    /// Those of the events that follow `after`, up to and including `last`.
    pub fn slice(&self, after: u64, last: u64) -> Self {
        let after = after.clamp(self.after, self.last);
        let last = last.clamp(after, self.last);
        Self { after, last, bytes: self.bytes.slice(self.end_of(after)..self.end_of(last)) }
    }

    /// The stretches of events for which `keep` holds. They are copies, so that a few small events
    /// do not hold a large buffer.
    pub fn filter(&self, mut keep: impl FnMut(&Line<'_>) -> bool) -> Vec<Self> {
        let mut stretches: Vec<LinesWriter> = Vec::new();
        for line in self.iter().filter(|line| keep(line)) {
            if stretches.last().is_none_or(|stretch| stretch.last + 1 != line.seq) {
                stretches.push(LinesWriter::new(line.seq - 1));
            }
            if let Some(stretch) = stretches.last_mut() {
                stretch.line(line.provisional, |bytes| bytes.extend_from_slice(line.json));
            }
        }
        stretches.into_iter().map(LinesWriter::finish).collect()
    }

    fn end_of(&self, seq: u64) -> usize {
        match (seq - self.after).checked_sub(1) {
            None => 0,
            Some(_) if seq == self.last => self.bytes.len(),
            Some(index) => {
                let end = memchr::memchr_iter(b'\n', &self.bytes).nth(index as usize);
                end.map_or(self.bytes.len(), |end| end + 1)
            }
        }
    }
}

/// Encodes events, once.
#[derive(Debug)]
pub struct LinesWriter {
    after: u64,
    last: u64,
    bytes: Vec<u8>,
}

impl LinesWriter {
    /// For the events that follow `after`. It has room for one usual delta.
    pub fn new(after: u64) -> Self {
        Self { after, last: after, bytes: Vec::with_capacity(160) }
    }

    /// Adds the next event.
    pub fn push(&mut self, event: &Event) {
        debug_assert_eq!(event.seq, self.last + 1);
        self.line(event.kind.is_provisional(), |bytes| {
            let written = serde_json::to_writer(bytes, event);
            debug_assert!(written.is_ok(), "an event has only string keys, and memory takes all");
        });
    }

    /// Adds the next event, which is not provisional, and has been encoded already.
    pub fn push_json(&mut self, json: &str) {
        // Otherwise the line's end could double the buffer, which readers then share.
        self.bytes.reserve(json.len() + 1);
        self.line(false, |bytes| bytes.extend_from_slice(json.as_bytes()));
    }

    /// The size so far.
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// The events so far.
    pub fn finish(self) -> Lines {
        Lines { after: self.after, last: self.last, bytes: self.bytes.into() }
    }

    fn line(&mut self, provisional: bool, write: impl FnOnce(&mut Vec<u8>)) {
        self.bytes.extend(provisional.then_some(PROVISIONAL));
        write(&mut self.bytes);
        self.bytes.push(b'\n');
        self.last += 1;
    }
}
