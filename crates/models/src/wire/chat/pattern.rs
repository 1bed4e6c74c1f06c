//! Reads a chunk that differs from an earlier one only in its text, without parsing it. In a long
//! answer, nearly every chunk is such a one.

use std::ops::Range;

const LONGEST: usize = 1024;
/// How many patterns may be learnt with none of them coming again.
const PATIENCE: u8 = 3;
/// OpenAI ends each chunk with this field, whose random letters hide the length of the text.
const PADDING: &str = ",\"obfuscation\":\"";

#[derive(Default)]
pub(super) struct Pattern {
    /// What comes before the text, and then what follows it up to any padding.
    around: String,
    text_at: usize,
    is_padded: bool,
    misses: u8,
}

/// Splits JSON text at the end of a string's content, or at the first escape in it.
fn plain_start(json: &[u8]) -> (&[u8], &[u8]) {
    let end = json.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '));
    json.split_at(end.unwrap_or(json.len()))
}

fn ends_padding(json: &[u8]) -> bool {
    plain_start(json).1 == b"\"}"
}

impl Pattern {
    /// The text of a chunk that fits the pattern.
    pub(super) fn text_of<'a>(&mut self, chunk: &'a [u8]) -> Option<&'a str> {
        let (before, after) = self.around.as_bytes().split_at(self.text_at);
        let (text, rest) = plain_start(chunk.strip_prefix(before).filter(|_| !after.is_empty())?);
        let rest = rest.strip_prefix(after)?;
        let fits = if self.is_padded { ends_padding(rest) } else { rest.is_empty() };
        fits.then(|| self.misses = 0).and_then(|()| str::from_utf8(text).ok())
    }

    /// `chunk` has been parsed, and says nothing but the `text`, a whole string with no escapes.
    pub(super) fn learn(&mut self, chunk: &str, text: Range<usize>) {
        if self.misses == PATIENCE || chunk.len() - text.len() > LONGEST {
            return;
        }
        let after = &chunk[text.end..];
        let padding = after.rsplit_once(PADDING).map(|(_, padding)| padding);
        let padding = padding.filter(|padding| ends_padding(padding.as_bytes()));
        let after = &after[..after.len() - padding.map_or(0, str::len)];
        self.around = [&chunk[..text.start], after].concat();
        (self.text_at, self.is_padded) = (text.start, padding.is_some());
        self.misses += 1;
    }
}
