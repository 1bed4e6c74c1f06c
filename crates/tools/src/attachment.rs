//! Files that a user sends with a message.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use runstream_protocol::Part;
use serde_json::Value;

use crate::{
    SetupError, Workspace,
    content::{self, Content, MIB},
    files::open_ambient,
};

/// The longest text that goes in whole when `read_file` could open it instead.
const SHORT_TEXT: usize = 32 * 1024;
/// How much of a longer text goes in.
const PREVIEW: usize = 4 * 1024;
const INLINE_TEXT_LIMIT: usize = MIB;
const UPLOAD_LIMIT: usize = 32 * MIB;

/// Where long texts that came as bytes are put for `read_file`.
#[derive(Clone, Debug, Default)]
pub(crate) enum Uploads {
    #[default]
    Temporary,
    Kept(PathBuf),
}

impl Workspace {
    /// Reads a text file, an image or a PDF as a part of a message. A relative path starts at the
    /// current folder. A long text goes in as its first lines, and `read_file` may then open the
    /// file, wherever it lies.
    ///
    /// This blocks while it reads.
    pub fn attach(&self, path: impl AsRef<Path>) -> Result<Part, SetupError> {
        let name = path.as_ref().to_string_lossy();
        let attach = || {
            let real = fs::canonicalize(&path)?;
            let file = open_ambient(&real)?;
            let size = file.metadata()?.len();
            part(&name, file, SHORT_TEXT, |start| {
                self.root.grant_attachment(&real);
                Ok(preview(&name, size, start, &self.root.display(&real)))
            })
        };
        attach().map_err(|error| refusal(&name, &error))
    }

    /// As [`attach`](Self::attach), for a file that is not on this machine. `name` is only a label.
    /// A long text is saved for `read_file`; see [`upload_dir`](Self::upload_dir).
    pub fn attach_bytes(&self, name: &str, bytes: &[u8]) -> Result<Part, SetupError> {
        let part = part(name, bytes, SHORT_TEXT, |start| {
            let path = self.save_upload(bytes)?;
            Ok(preview(name, bytes.len() as u64, start, &self.root.display(&path)))
        });
        part.map_err(|error| refusal(name, &error))
    }

    fn save_upload(&self, bytes: &[u8]) -> io::Result<PathBuf> {
        if bytes.len() > UPLOAD_LIMIT {
            return Err(over_limit(UPLOAD_LIMIT));
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix("attachment-").suffix(".txt").rand_bytes(16);
        let file = match &self.uploads {
            Uploads::Temporary => builder.tempfile()?,
            Uploads::Kept(folder) => {
                fs::create_dir_all(folder)?;
                builder.tempfile_in(folder)?
            }
        };
        fs::write(&file, bytes)?;
        let path = fs::canonicalize(&file)?;
        match self.uploads {
            Uploads::Temporary => self.root.adopt(file.into_temp_path()),
            Uploads::Kept(_) => file.keep()?.0.sync_all()?,
        }
        Ok(path)
    }
}

/// A text file, an image or a PDF as a part of a message, for an agent that has no `read_file`:
/// text goes in whole, up to 1 MiB. `name` is only a label.
pub fn inline_attachment(name: &str, bytes: &[u8]) -> Result<Part, SetupError> {
    part(name, bytes, INLINE_TEXT_LIMIT, |_| Err(over_limit(INLINE_TEXT_LIMIT)))
        .map_err(|error| refusal(name, &error))
}

/// What a model is told of an upload, which `source` reads from its start. The second is true if that
/// is not the whole file, which must then be put at `path` in the run's workspace.
///
/// This blocks while it reads.
pub fn describe_upload(name: &str, size: u64, path: &str, source: impl Read) -> (Part, bool) {
    let mut is_preview = false;
    let whole = part(name, source, SHORT_TEXT, |start| {
        is_preview = true;
        Ok(preview(name, size, start, path))
    });
    let (label, path) = (Value::from(name), Value::from(path));
    let note = format!(
        "\n<file name={label} bytes=\"{size}\"/>\n[The file is in your workspace, at {path}.]\n"
    );
    whole.map_or((Part::text(note), true), |part| (part, is_preview))
}

/// Makes a new file at `path` in a private workspace. A command may have left anything there, so no
/// link is followed out of it.
pub fn create_in_workspace(workspace: &Path, path: &str) -> io::Result<fs::File> {
    let mut folders = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(workspace)?;
    let workspace = cap_std::fs::Dir::open_ambient_dir(workspace, cap_std::ambient_authority())?;
    Path::new(path).parent().map(|folder| workspace.create_dir_all(folder)).transpose()?;
    workspace.remove_file(path).ok();
    let file =
        workspace.open_with(path, cap_std::fs::OpenOptions::new().write(true).create_new(true))?;
    Ok(file.into_std())
}

/// `if_long` gets the start of a text that is over `limit` bytes.
fn part(
    name: &str,
    source: impl Read,
    limit: usize,
    if_long: impl FnOnce(&str) -> io::Result<Part>,
) -> io::Result<Part> {
    let bytes = match content::read(name, source)? {
        Content::Media(file) => return Ok(file.into()),
        Content::Text(text) => content::read_up_to(text, limit + 1)?,
    };
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let mut text = text.replace("\r\n", "\n");
    let label = Value::from(name);
    if bytes.len() > limit {
        return if_long(&text[..text.floor_char_boundary(PREVIEW)]);
    }
    if !text.ends_with('\n') {
        text.push('\n');
    }
    let note = damage_line(&text);
    Ok(Part::text(format!("\n<file name={label}>\n{text}</file>\n{note}")))
}

fn preview(name: &str, size: u64, start: &str, path: &str) -> Part {
    let next_line = start.matches('\n').count() + 1;
    let start = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
    let note = damage_line(start);
    let (label, path) = (Value::from(name), Value::from(path));
    Part::text(format!(
        "\n<file name={label} bytes=\"{size}\">\n{start}\n</file>\n{note}\
         [That is only the start of the file. For the rest, call read_file with path {path} and \
         offset {next_line}.]\n"
    ))
}

fn damage_line(text: &str) -> String {
    content::damage_note(text).map(|note| format!("{note}\n")).unwrap_or_default()
}

fn over_limit(limit: usize) -> io::Error {
    io::Error::other(format!("it is over the {} MiB limit for text", limit / MIB))
}

fn refusal(name: &str, error: &io::Error) -> SetupError {
    SetupError(format!("Cannot attach {name:?}: {error}."))
}
