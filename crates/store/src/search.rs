//! How a list is searched for words. Every plan gives the same page, and they differ only in cost.
//!
//! The index gives all the messages that have a word, in no useful order, so it is slow for a common
//! one. Reading each entry's messages goes in the order of the list and stops when the page is full,
//! so it is slow for a rare one. A sample from the top of the list tells which is which.

use crate::words::SAMPLE_SIZE;

/// A word is common if this many of the sample's messages have it.
const COMMON: usize = SAMPLE_SIZE / 20;

/// One message of a sample: the key of its run or session, and those of the search's words that it
/// has. An entry with no messages counts as one.
pub type Sampled = (i64, Vec<String>);

/// Each word of a search is in one of these.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// The index finds the entries that have all of these. With `None`, any entry is a candidate.
    pub indexed: Option<Vec<String>>,
    /// These are looked for in each candidate's messages.
    pub checked: Vec<String>,
}

impl Plan {
    /// `sample` is in the order of the list, and has passed the list's other filters.
    pub fn new(words: Vec<String>, sample: &[Sampled], page_size: usize) -> Self {
        if words.is_empty() {
            return Self { indexed: Some(words), checked: Vec::new() };
        }
        let count = |word: &String, messages: &[Sampled]| {
            messages.iter().filter(|(_, found)| found.contains(word)).count()
        };
        let entries = sample.chunk_by(|one, next| one.0 == next.0);
        let found = entries.filter(|entry| words.iter().all(|word| count(word, entry) > 0)).count();
        if sample.len() < SAMPLE_SIZE || found > page_size {
            return Self { indexed: None, checked: words };
        }
        let least = words.iter().map(|word| count(word, sample)).min().unwrap_or(0);
        let is_rare = |word: &String| count(word, sample) <= least.max(COMMON - 1);
        let (indexed, checked) = words.into_iter().partition(is_rare);
        Self { indexed: Some(indexed), checked }
    }
}
