//! Recognising Runstream's SQLite stores and their backups, wherever they lie. They hold every
//! conversation, and the tools of one run need not have been told of them.

use std::{ffi::OsStr, fs, os::unix::fs::MetadataExt, path::Path};

use crate::{content::read_up_to, files::open_ambient};

const SQLITE: &[u8] = b"SQLite format 3\0";
/// A store's `application_id`, and its place in the file.
const OURS: (&[u8], usize) = (b"RnSt", 68);
/// Only a file with one of these in its name, or a lock beside it, is opened to see.
const EXTENSIONS: [&str; 3] = [".db", ".sqlite", ".bak"];
const COMPANIONS: [&str; 4] = ["-wal", "-shm", "-journal", "-lock"];

/// Whether this is a store, or one of the files that go with a store.
pub(super) fn is_store(path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(OsStr::to_str) else { return false };
    let name = COMPANIONS.iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
    let has = |end: &str| path.with_file_name(format!("{name}{end}")).exists();
    let has_lock = has("-lock");
    if has_lock && has("-wal") {
        return true;
    }
    let database = path.with_file_name(name);
    if !has_lock && !EXTENSIONS.iter().any(|it| name.contains(it)) || is_open_here(&database) {
        return false;
    }
    let (mark, place) = OURS;
    let start = open_ambient(&database).and_then(|it| read_up_to(it, place + mark.len()));
    start.is_ok_and(|it| it.starts_with(SQLITE) && it.get(place..) == Some(mark))
}

/// To open and close such a file would release every lock that SQLite holds on it in this process.
fn is_open_here(path: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).map(|it| (it.dev(), it.ino())).ok();
    let (Some(wanted), Ok(open)) = (identity(path), fs::read_dir("/dev/fd")) else { return false };
    open.flatten().any(|it| identity(&it.path()) == Some(wanted))
}
