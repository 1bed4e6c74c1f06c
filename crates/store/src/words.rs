//! The words of a text, as every store's full-text index holds them.
//!
//! They are found here, and not by the database, so that a search has the same results in each.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use crate::Refusal;

/// How much of a message is indexed.
pub const INDEXED_BYTES: usize = 256 << 10;
/// How many different words a search can have.
pub const MAX_SEARCH_WORDS: usize = 32;
/// A longer word is known by its start.
const WORD_CHARS: usize = 40;

/// Without case, and without the accents of Latin, Greek and Cyrillic letters. Each Chinese
/// character is a word. No word has an ASCII character but letters and digits.
fn words(text: &str) -> BTreeSet<String> {
    let text = &text[..text.floor_char_boundary(INDEXED_BYTES)];
    let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
    let plain: String = text.nfkd().filter(|c| !is_accent(c)).nfc().collect();
    let is_separator = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() || c == '’';
    let words = plain.split(is_separator).flat_map(UnicodeSegmentation::unicode_words);
    words.map(|word| word.to_lowercase().chars().take(WORD_CHARS).collect()).collect()
}

/// The different words of a message, with a space between them, if it has any.
pub fn index(text: &str) -> Option<String> {
    Some(Vec::from_iter(words(text)).join(" ")).filter(|words| !words.is_empty())
}

/// The words to look for, or `None` if the search is blank and so leaves nothing out.
pub fn search(query: Option<&str>) -> Result<Option<Vec<String>>, Refusal> {
    let found = query.filter(|query| !query.trim().is_empty()).map(words);
    match found {
        Some(words) if words.len() > MAX_SEARCH_WORDS => Err(Refusal::SearchTooLong),
        found => Ok(found.map(Vec::from_iter)),
    }
}
