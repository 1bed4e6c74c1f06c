//! Keeping the head and the tail of text that is too long.

/// Room for the note that `clip` puts in the middle.
const NOTE_BYTES: usize = 64;

/// Cuts the middle out of `text` so that it fits `limit`, and says how much is missing.
/// `missing` counts bytes that were dropped from its middle before.
pub(crate) fn clip(text: String, limit: usize, missing: u64) -> String {
    if text.len() <= limit && missing == 0 {
        return text;
    }
    let side = limit.saturating_sub(NOTE_BYTES).min(text.len()) / 2;
    let head = text.floor_char_boundary(side);
    let tail = text.ceil_char_boundary(text.len() - side);
    let left_out = missing + (tail - head) as u64;
    format!("{}\n[… {left_out} bytes left out …]\n{}", &text[..head], &text[tail..])
}

/// The two ends of a stream of text, in bounded memory.
#[derive(Default)]
pub(crate) struct Ends {
    side: usize,
    head: String,
    tail: String,
    missing: u64,
}

impl Ends {
    /// Keeps at least `side` bytes of each end.
    pub(crate) fn new(side: usize) -> Self {
        Self { side, ..Self::default() }
    }

    pub(crate) fn push(&mut self, text: &str) {
        let room = self.side.saturating_sub(self.head.len());
        let (head, rest) = text.split_at(text.ceil_char_boundary(room));
        self.head.push_str(head);
        if self.tail.len() + rest.len() <= 2 * self.side {
            return self.tail.push_str(rest);
        }
        let from_rest = rest.floor_char_boundary(rest.len().saturating_sub(self.side));
        let wanted = self.side.saturating_sub(rest.len());
        let from_tail = self.tail.floor_char_boundary(self.tail.len().saturating_sub(wanted));
        self.missing += (from_tail + from_rest) as u64;
        self.tail.drain(..from_tail);
        self.tail.push_str(&rest[from_rest..]);
    }

    /// The two ends joined, and how many bytes are missing between them.
    pub(crate) fn into_text(self) -> (String, u64) {
        (self.head + &self.tail, self.missing)
    }
}
