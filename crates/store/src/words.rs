//! The words of a text, as every store's full-text index holds them.
//!
//! They are found here, and not by the database, so that a search has the same results in each.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use crate::Refusal;

/// How much of a message is indexed.
pub const INDEXED_BYTES: usize = 256 << 10;
/// How many different words a search can have.
pub const MAX_SEARCH_WORDS: usize = 32;
/// How many of a list's messages are read to choose a way to search it.
pub const SAMPLE_SIZE: usize = 1000;
/// A longer word is known by its start.
const WORD_CHARS: usize = 40;

/// Without case, and without the accents of Latin, Greek and Cyrillic letters. Each Chinese
/// character is a word. No word has an ASCII character but letters and digits.
fn words<T>(text: &str, take: impl FnOnce(&[Cow<'_, str>]) -> T) -> T {
    let mut plain = text[..text.floor_char_boundary(INDEXED_BYTES)].to_ascii_lowercase();
    if !plain.is_ascii() {
        let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
        plain =
            plain.nfkd().filter(|c| !is_accent(c)).nfc().map(|c| c.to_ascii_lowercase()).collect();
    }
    let is_separator = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() || c == '’';
    let mut words = Vec::new();
    for piece in plain.split(is_separator).filter(|piece| !piece.is_empty()) {
        // Every message is indexed as it is committed, and most of its words need no more work.
        if piece.is_ascii() {
            words.push(Cow::from(&piece[..piece.len().min(WORD_CHARS)]));
        } else {
            let shorten =
                |word: &str| word.to_lowercase().chars().take(WORD_CHARS).collect::<Cow<'_, str>>();
            words.extend(piece.unicode_words().map(shorten));
        }
    }
    // Words are so short that a call of `memcmp` would take longer than this.
    words.sort_unstable_by(|one, other| one.bytes().cmp(other.bytes()));
    words.dedup();
    take(&words)
}

/// The different words of a message, with a space between them, if it has any.
pub fn index(text: &str) -> Option<String> {
    Some(words(text, |words| words.join(" "))).filter(|words| !words.is_empty())
}

/// The words to look for, or `None` if the search is blank and so leaves nothing out.
pub fn search(query: Option<&str>) -> Result<Option<Vec<String>>, Refusal> {
    let found = query
        .filter(|query| !query.trim().is_empty())
        .map(|query| words(query, |words| Vec::from_iter(words.iter().map(ToString::to_string))));
    match found {
        Some(words) if words.len() > MAX_SEARCH_WORDS => Err(Refusal::SearchTooLong),
        found => Ok(found),
    }
}
