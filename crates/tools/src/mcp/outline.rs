//! Finds whose reply a message is, when it is too broken or too large to parse.

/// No key or id of interest is longer.
const MAX_WORD_BYTES: usize = 32;

/// What the outermost object's keys say, gathered piece by piece in fixed memory.
#[derive(Default)]
pub(super) struct Outline {
    pub(super) has_method: bool,
    pub(super) is_json_rpc: bool,
    pub(super) id: Option<i64>,
    place: Place,
    depth: usize,
    /// The key or plain value that is being read in the outermost object, without quotes.
    word: Vec<u8>,
    is_quoted: bool,
    is_id: bool,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Start,
    Structure,
    String,
    Escape,
    /// Past the object, or in text that does not begin as one.
    End,
}

impl Outline {
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match (self.place, byte) {
                (Place::End, _) => return,
                (Place::Escape, _) => self.place = Place::String,
                (Place::String, b'\\') => self.place = Place::Escape,
                (Place::String, b'"') => self.place = Place::Structure,
                (Place::String, _) => self.keep(byte),
                (_, b' ' | b'\t' | b'\r' | b'\n') => {}
                (Place::Start, b'{') => (self.place, self.depth) = (Place::Structure, 1),
                (Place::Start, _) => self.place = Place::End,
                (_, b'"') => (self.place, self.is_quoted) = (Place::String, true),
                (_, b'{' | b'[') => self.depth += 1,
                (_, b'}' | b']') if self.depth > 1 => self.depth -= 1,
                (_, b'}' | b']') => {
                    self.end_value();
                    self.place = Place::End;
                }
                (_, b':') if self.depth == 1 => self.end_key(),
                (_, b',') if self.depth == 1 => self.end_value(),
                _ => self.keep(byte),
            }
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.depth == 1 && self.word.len() < MAX_WORD_BYTES {
            self.word.push(byte);
        }
    }

    fn end_key(&mut self) {
        self.has_method |= self.word == b"method";
        // The TypeScript SDK writes `result` first, so a reply that is cut short has no other key.
        // Unquoted, it is an object that `console.log` printed.
        self.is_json_rpc |= self.is_quoted && matches!(&self.word[..], b"jsonrpc" | b"result");
        self.is_id = self.word == b"id";
        self.word.clear();
        self.is_quoted = false;
    }

    fn end_value(&mut self) {
        if std::mem::take(&mut self.is_id) {
            self.id = str::from_utf8(&self.word).ok().and_then(|id| id.parse().ok());
        }
        self.word.clear();
        self.is_quoted = false;
    }
}
