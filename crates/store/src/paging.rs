//! How much one read gives, and the cursors of lists.

use runstream_protocol::api::Page;

use crate::Refusal;

/// About how much of a log one read gives.
pub const CHUNK_BYTES: usize = 128 << 10;

const DEFAULT_PAGE: u32 = 50;
const MAX_PAGE: u32 = 200;

/// How many entries a page holds.
pub fn page_size(limit: Option<u32>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE) as usize
}

/// The position that a cursor from [`page`] stands for.
pub fn position(cursor: Option<&str>) -> Result<Option<i64>, Refusal> {
    let parse = |cursor: &str| cursor.parse().ok().filter(|at| *at > 0).ok_or(Refusal::BadCursor);
    cursor.map(parse).transpose()
}

/// A page of `size` entries, from entries with their positions. One more shows that a page follows.
pub fn page<T>(mut entries: Vec<(i64, T)>, size: usize) -> Page<T> {
    let more = entries.len() > size;
    entries.truncate(size);
    let next = entries.last().filter(|_| more).map(|(position, _)| position.to_string());
    Page::new(entries.into_iter().map(|(_, entry)| entry).collect(), next)
}
