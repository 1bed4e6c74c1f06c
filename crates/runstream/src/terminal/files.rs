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
    let folder = folder.map_or_else(std::env::temp_dir, Path::to_owned);
    let notes = message.files().map(|file| {
        let (level, title) = match save(file, &folder) {
            Ok(path) => (Level::Info, format!("Saved as {}", path.display())),
            Err(why) => (
                Level::Error,
                format!("The file could not be saved in {}: {why}", folder.display()),
            ),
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

/// Refuses a folder in which no file could be saved. One that is missing is not made yet.
pub fn check_files_folder(folder: PathBuf) -> Result<PathBuf, String> {
    let nearest = folder.ancestors().find(|path| path.symlink_metadata().is_ok());
    let nearest = nearest.unwrap_or(Path::new("."));
    if !nearest.is_dir() {
        return Err(format!("{} is not a folder", nearest.display()));
    }
    tempfile::tempfile_in(nearest)
        .map_err(|why| format!("cannot write in {}: {}", nearest.display(), why.kind()))?;
    Ok(folder)
}

/// The name is ours and new, so nothing that a model says chooses a path or replaces a file.
fn save(file: &File, folder: &Path) -> io::Result<PathBuf> {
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
    fs::create_dir_all(folder)?;
    let mut saved =
        tempfile::Builder::new().prefix("runstream-").suffix(extension).tempfile_in(folder)?;
    saved.write_all(&bytes)?;
    Ok(saved.keep()?.1)
}
