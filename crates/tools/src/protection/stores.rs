//! Recognising Runstream's SQLite stores and their backups, wherever they lie. They hold every
//! conversation, and the tools of one run need not have been told of them.

use std::{ffi::OsStr, path::Path};

use crate::{content::read_up_to, files::open_ambient};

const SQLITE: &[u8] = b"SQLite format 3\0";
/// A store's `application_id`, and its place in the file.
const OURS: (&[u8], usize) = (b"RnSt", 68);
/// Only a file with one of these in its name, or a lock beside it, is opened to see.
const EXTENSIONS: [&str; 3] = [".db", ".sqlite", ".bak"];

/// Whether this is a store, or holds a store's latest changes.
pub(super) fn is_store(path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(OsStr::to_str) else { return false };
    let name = ["-wal", "-shm"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
    // A new store has its `application_id` only in its write-ahead log.
    let has_lock = path.with_file_name(format!("{name}-lock")).exists();
    if !has_lock && !EXTENSIONS.iter().any(|it| name.contains(it)) {
        return false;
    }
    let (mark, place) = OURS;
    let start =
        open_ambient(&path.with_file_name(name)).and_then(|it| read_up_to(it, place + mark.len()));
    start.is_ok_and(|it| it.starts_with(SQLITE) && (has_lock || it.get(place..) == Some(mark)))
}
