//! Saving the files that a model makes, which a terminal cannot show.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{Event, EventKind, File, Level};

/// Saves the files of this event, and gives a note on each. With no folder, each goes in the
/// system's temporary one.
pub fn save_files(event: &Event, folder: Option<&Path>) -> Vec<Event> {
    let EventKind::AssistantMessage { message, .. } = event.kind.innermost() else {
        return Vec::new();
    };
    let notes = message.files().map(|file| {
        let (level, title) =
            match save(file, folder.map_or_else(std::env::temp_dir, Path::to_owned)) {
                Ok(path) => (Level::Info, format!("Saved as {}", path.display())),
                Err(why) => (Level::Error, format!("The file could not be saved: {why}")),
            };
        Event::new(
            event.seq,
            event.run_id.clone(),
            event.time,
            EventKind::new_log(level, title, "", None),
        )
    });
    notes.collect()
}

/// The name is ours and new, so nothing that a model says chooses a path or replaces a file.
fn save(file: &File, folder: PathBuf) -> io::Result<PathBuf> {
    let bytes = file.bytes().ok_or_else(|| io::Error::other("it is not valid base64"))?;
    let extension = match file.media_type.as_str() {
        "image/png" => ".png",
        "image/jpeg" => ".jpg",
        "image/webp" => ".webp",
        "image/gif" => ".gif",
        "image/svg+xml" => ".svg",
        "application/pdf" => ".pdf",
        _ => ".bin",
    };
    fs::create_dir_all(&folder)?;
    let mut saved =
        tempfile::Builder::new().prefix("runstream-").suffix(extension).tempfile_in(folder)?;
    saved.write_all(&bytes)?;
    Ok(saved.keep()?.1)
}
