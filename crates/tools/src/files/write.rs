//! `write_file` and `edit_file`.

use std::{
    fs::{File, Metadata},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use cap_std::fs::Permissions;
use cap_tempfile::TempFile;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use runstream_agent::{ToolContext, ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::json;

use super::{FileCall, Root, stop_if_over};
use crate::content::{MIB, read_up_to};

const EDIT_LIMIT: usize = 16 * MIB;

#[derive(Deserialize)]
pub(crate) struct WriteFile {
    path: String,
    content: String,
}

impl FileCall for WriteFile {
    const VERB: &str = "write";
    const READS: bool = false;

    fn spec() -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {"path": {"type": "string"}, "content": {"type": "string"}},
            "required": ["path", "content"],
        });
        let description = "Create a file and its folders, or replace all that a file holds.";
        let mut spec = ToolSpec::new("write_file", description, parameters);
        spec.needs_approval = true;
        spec
    }

    fn path(&self) -> String {
        self.path.clone()
    }

    fn run(self, root: &Root, context: &ToolContext) -> io::Result<ToolOutput> {
        if self.path.ends_with('/') {
            return Err(io::Error::other("a file's name cannot end in /"));
        }
        let path = root.inside(&self.path)?;
        let _turn = take_turn(root, &path);
        let old = match root.open_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened?.metadata()?),
        };
        replace(root, &path, self.content.as_bytes(), old.as_ref(), context)?;
        let verb = if old.is_some() { "Replaced" } else { "Created" };
        Ok(format!("{verb} {} ({} bytes).", self.path, self.content.len()).into())
    }
}

#[derive(Deserialize)]
pub(crate) struct EditFile {
    path: String,
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

impl FileCall for EditFile {
    const VERB: &str = "edit";

    fn spec() -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "old_text": {"type": "string"},
                "new_text": {"type": "string"},
                "replace_all": {"type": "boolean"},
            },
            "required": ["path", "old_text", "new_text"],
        });
        let description = "Replace old_text in a file with new_text. old_text must match exactly, \
                           and only once unless replace_all is true.";
        let mut spec = ToolSpec::new("edit_file", description, parameters);
        spec.needs_approval = true;
        spec
    }

    fn path(&self) -> String {
        self.path.clone()
    }

    fn run(self, root: &Root, context: &ToolContext) -> io::Result<ToolOutput> {
        let path = root.inside(&self.path)?;
        let _turn = take_turn(root, &path);
        // An edit of a common file makes a copy in the workspace.
        let (layer, source) = root.layer_of(&self.path);
        let file: File = layer.open_file(&layer.inside(source)?)?;
        let bytes = read_up_to(&file, EDIT_LIMIT + 1)?;
        check_size(bytes.len())?;

        let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
        let (mark, body) = bytes.split_at(mark);
        let text = encoding.decode_without_bom_handling_and_without_replacement(body);
        let text = text.filter(|text| !text.contains('\0')).ok_or_else(|| {
            io::Error::other(
                "it is not UTF-8, or UTF-16 with a byte-order mark, so an edit could damage it",
            )
        })?;
        let (edited, count) = self.apply(&text)?;

        let mut bytes = mark.to_vec();
        if encoding == UTF_16LE {
            bytes.extend(edited.encode_utf16().flat_map(u16::to_le_bytes));
        } else if encoding == UTF_16BE {
            bytes.extend(edited.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            bytes.extend(edited.as_bytes());
        }
        replace(root, &path, &bytes, Some(&file.metadata()?), context)?;
        let places = if count == 1 { "place" } else { "places" };
        Ok(format!("Edited {} in {count} {places}.", self.path).into())
    }
}

impl EditFile {
    /// Matches with CRLF and LF as equals. New lines end as the line that they are put in does, and
    /// every other byte stays as it is.
    fn apply(&self, original: &str) -> io::Result<(String, usize)> {
        if original.contains('\r') && !original.contains('\n') {
            let [old_text, new_text] = [&self.old_text, &self.new_text]
                .map(|text| text.replace("\r\n", "\n").replace('\r', "\n"));
            let with_line_feeds = Self { path: String::new(), old_text, new_text, ..*self };
            let (edited, count) = with_line_feeds.apply(&original.replace('\r', "\n"))?;
            return Ok((edited.replace('\n', "\r"), count));
        }
        let [text, old, new] =
            [original, &self.old_text, &self.new_text].map(|text| text.replace("\r\n", "\n"));
        let count = self.count(&text, &old)?;
        check_size(
            (text.len() - count * old.len()).saturating_add(count.saturating_mul(new.len())),
        )?;

        // Where in `text` the line feeds are that follow a carriage return in `original`.
        let crlfs: Vec<usize> =
            original.match_indices("\r\n").enumerate().map(|(n, (at, _))| at - n).collect();
        let in_original = |at: usize| at + crlfs.partition_point(|crlf| *crlf < at);
        let new_crlf = new.replace('\n', "\r\n");
        let mut line_ends = text.match_indices('\n').map(|(at, _)| at);
        let mut line_end = line_ends.next();

        let (mut edited, mut copied) = (String::new(), 0);
        for (start, _) in text.match_indices(&old) {
            while line_end < Some(start)
                && let Some(next) = line_ends.next()
            {
                line_end = Some(next);
            }
            let is_crlf = line_end.is_some_and(|at| crlfs.binary_search(&at).is_ok());
            edited.push_str(&original[copied..in_original(start)]);
            edited.push_str(if is_crlf { &new_crlf } else { &new });
            copied = in_original(start + old.len());
        }
        edited.push_str(&original[copied..]);
        Ok((edited, count))
    }

    fn count(&self, text: &str, old: &str) -> io::Result<usize> {
        if old.is_empty() {
            return Err(io::Error::other("old_text is empty; use write_file for a whole file"));
        }
        match text.matches(old).count() {
            0 => Err(io::Error::other(
                "old_text is not in it. Read the file, and copy the text with its exact spacing",
            )),
            count @ 2.. if self.replace_all != Some(true) => Err(io::Error::other(format!(
                "old_text is in it {count} times. Add the lines around it, or set replace_all"
            ))),
            1 if self.replace_all != Some(true) && text.find(old) != text.rfind(old) => {
                Err(io::Error::other(
                    "old_text is in it at places that overlap. Add the lines around it",
                ))
            }
            count => Ok(count),
        }
    }
}

fn check_size(bytes: usize) -> io::Result<()> {
    if bytes > EDIT_LIMIT {
        let limit = EDIT_LIMIT / MIB;
        return Err(io::Error::other(format!("edits are limited to files of {limit} MiB")));
    }
    Ok(())
}

/// Makes writers of one file wait for each other, whichever workspace in this process they use.
fn take_turn(root: &Root, path: &Path) -> MutexGuard<'static, ()> {
    static TURNS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(root.path.join(path));
    TURNS[hash as usize % TURNS.len()].lock().unwrap_or_else(PoisonError::into_inner)
}

/// A reader, or a crash, finds either all of the old content or all of the new.
fn replace(
    root: &Root,
    path: &Path,
    bytes: &[u8],
    old: Option<&Metadata>,
    context: &ToolContext,
) -> io::Result<()> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::Error::other("it is a folder, not a file"));
    };
    // Renaming over a file needs no right to write it.
    if old.is_some_and(|old| old.permissions().readonly()) {
        return Err(io::Error::other("it is read-only"));
    }
    root.dir.create_dir_all(folder)?;
    let folder = root.dir.open_dir(folder)?;
    let mut file = TempFile::new(&folder)?;
    if let Some(old) = old {
        // Only a privileged process can give a file away; for others the owner becomes the writer.
        let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        file.as_file().set_permissions(Permissions::from_std(old.permissions()))?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    stop_if_over(context)?;
    file.replace(name)
}
