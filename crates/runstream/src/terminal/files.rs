//! Saving the files that a model makes, which a terminal cannot show.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use crate::{Event, EventKind, File, Level};

/// Saves the files that models make. Its clones share what has been lost.
#[derive(Clone, Debug, Default)]
pub struct FileSaver {
    /// With none, each file goes in the system's temporary folder.
    pub folder: Option<PathBuf>,
    has_lost_a_file: Arc<AtomicBool>,
}

impl FileSaver {
    /// Saves the files of this event, and gives a note on each.
    pub fn save(&self, event: &Event) -> Vec<Event> {
        let EventKind::AssistantMessage { message, .. } = event.kind.innermost() else {
            return Vec::new();
        };
        let folder = self.folder.clone().unwrap_or_else(std::env::temp_dir);
        let notes = message.files().map(|file| {
            let (level, title) = match save(file, &folder) {
                Ok(path) => (Level::Info, format!("Saved as {}", path.display())),
                Err(why) => {
                    self.has_lost_a_file.store(true, Ordering::Relaxed);
                    (
                        Level::Error,
                        format!("The file could not be saved in {}: {why}", folder.display()),
                    )
                }
            };
            let note = EventKind::new_log(level, title, "", None);
            Event::new(event.seq, event.run_id.clone(), event.time, note)
        });
        notes.collect()
    }

    /// Whether any file could not be saved.
    pub fn has_lost_a_file(&self) -> bool {
        self.has_lost_a_file.load(Ordering::Relaxed)
    }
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
