//! The repository around a folder, and its `AGENTS.md` files.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{
    Workspace,
    content::{self, Content},
    files::{Root, open_ambient},
    paths::home,
};

const FILE_NAME: &str = "AGENTS.md";
/// For all the files together.
const MAX_BYTES: usize = 32 << 10;
const STICKY: u32 = 0o1000;

/// A folder and those above it that belong with it, nearest first, as real paths.
///
/// They end at the top of its repository, below the home folder, and before a folder that is another
/// account's, or that all accounts share as they do `/tmp`.
pub fn enclosing_folders(folder: &Path) -> Vec<PathBuf> {
    let Ok(start) = folder.canonicalize() else { return Vec::new() };
    let home = home().and_then(|home| home.canonicalize().ok());
    let owner = start.metadata().ok().map(|it| it.uid());
    let above = |folder: &PathBuf| {
        let parent = folder.parent().filter(|_| !is_top(folder))?;
        let metadata = parent.metadata().ok()?;
        let is_own = Some(metadata.uid()) == owner && metadata.mode() & STICKY == 0;
        let is_wide = parent.parent().is_none() || home.iter().any(|it| it.starts_with(parent));
        (is_own && !is_wide).then(|| parent.to_owned())
    };
    std::iter::successors(Some(start), above).collect()
}

fn is_top(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok()
}

/// What an agent is told by the `AGENTS.md` files of its repository.
#[derive(Debug, Default)]
pub struct AgentsMd {
    /// To follow the agent's own instructions. It is empty if there is no file.
    pub text: String,
    /// Those that it holds, from the top down.
    pub files: Vec<PathBuf>,
    /// Says of each file that was left out or cut short why it was.
    pub problems: Vec<String>,
}

impl Workspace {
    /// The folders from the top of the root's repository down to the root, and on to `here` if that
    /// lies in it. With no repository, they begin at the root.
    #[doc(hidden)]
    pub fn project_folders(&self, here: &Path) -> Vec<PathBuf> {
        let mut folders = enclosing_folders(self.root());
        if !folders.last().is_some_and(|last| is_top(last)) {
            folders.truncate(1);
        }
        let here = here.canonicalize().unwrap_or_default();
        let below =
            here.ancestors().take_while(|it| it.starts_with(self.root()) && *it != self.root());
        let mut folders: Vec<_> = below.map(Path::to_owned).chain(folders).collect();
        folders.reverse();
        folders
    }

    /// Reads the `AGENTS.md` of each of the [`project_folders`](Self::project_folders).
    #[doc(hidden)]
    pub fn agents_md(&self, here: &Path) -> AgentsMd {
        let folders = self.project_folders(here);
        let (mut found, mut room) = (AgentsMd::default(), MAX_BYTES);
        // The nearest file says most about the work, so it is the last to be cut.
        for path in folders.iter().rev().map(|folder| folder.join(FILE_NAME)) {
            if path.symlink_metadata().is_err() {
                continue;
            }
            let name = self.root.display(&path);
            let mut text = match read_markdown(&self.root, &path, &folders[0], room) {
                Ok(text) if text.trim().is_empty() => continue,
                Ok(text) => text,
                Err(why) => {
                    found.problems.push(format!("{name} is not used: {why}."));
                    continue;
                }
            };
            let is_cut = text.len() > room;
            text.truncate(text.floor_char_boundary(room));
            room -= text.len();
            if is_cut {
                let why = format!("the {FILE_NAME} files are over {} KiB in all", MAX_BYTES >> 10);
                found.problems.push(format!("{name} is cut short: {why}."));
                text += "\n[The rest of this file is left out.]";
            }
            found
                .text
                .insert_str(0, &format!("\n\n<file name={name:?}>\n{}\n</file>", text.trim()));
            found.files.insert(0, path);
        }
        if !found.files.is_empty() {
            found.text.insert_str(
                0,
                "Follow the project's instructions below. Where they differ, a \
                later file wins over an earlier one, and the user over both.",
            );
        }
        found
    }
}

/// A little over `most` bytes of a Markdown file that may have come with a clone, with plain line
/// ends. If it is a link, that must lead to Markdown under `top`.
pub(crate) fn read_markdown(
    root: &Root,
    path: &Path,
    top: &Path,
    most: usize,
) -> io::Result<String> {
    let real = fs::canonicalize(path)?;
    let refusal = match real.strip_prefix(top) {
        Err(_) => Some(format!("it leads outside {}", top.display())),
        _ if root.is_secret(path) || root.is_secret(&real) || root.protection.is_private(&real) => {
            Some("it may hold keys".into())
        }
        _ if !real.extension().is_some_and(|it| it.eq_ignore_ascii_case("md")) => {
            Some("it leads to a file that is not Markdown".into())
        }
        _ => None,
    };
    refusal.map_or(Ok(()), |why| Err(io::Error::other(why)))?;
    let Content::Text(text) = content::read("", open_ambient(&real)?)? else {
        return Err(io::Error::other("it is not text"));
    };
    // Enough for `most` bytes, even if every line end loses one.
    let bytes = content::read_up_to(text, 2 * most + 8)?;
    Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}
