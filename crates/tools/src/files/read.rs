//! `read_file`.

use std::io::{self, BufRead, Read};

use runstream_agent::{ToolContext, ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::json;

use super::{Cancellable, FileCall, Root, page_size};
use crate::content::{self, Content};

#[derive(Deserialize)]
pub(crate) struct ReadFile {
    path: String,
    offset: Option<u64>,
    limit: Option<usize>,
    /// Bytes of the first line to pass over. Only a line longer than a page needs it, so the note
    /// on such a line names it, and the schema, which the smallest models must follow, does not.
    skip: Option<u64>,
}

impl FileCall for ReadFile {
    const VERB: &str = "read";

    fn spec() -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "offset": {"type": "integer", "description": "First line"},
                "limit": {"type": "integer", "description": "Most lines"},
            },
            "required": ["path"],
        });
        let mut spec = ToolSpec::new("read_file", "Read a file.", parameters);
        (spec.read_only, spec.retry_safe) = (true, true);
        spec
    }

    fn path(&self) -> String {
        self.path.clone()
    }

    fn run(self, root: &Root, context: &ToolContext) -> io::Result<ToolOutput> {
        self.read(root, context, "")
    }
}

impl ReadFile {
    pub(crate) fn page_of(path: String, offset: Option<u64>, skip: Option<u64>) -> Self {
        Self { path, offset, limit: None, skip }
    }

    /// A text comes after `heading`, and leaves room for it.
    pub(crate) fn read(
        &self,
        root: &Root,
        context: &ToolContext,
        heading: &str,
    ) -> io::Result<ToolOutput> {
        let (root, path) = root.layer_of(&self.path);
        let file = root.open_readable(&path)?;
        match content::read(&self.path, Cancellable(file, context))? {
            Content::Text(text) => {
                let size = page_size(context);
                let page = self.page(text, size.saturating_sub(heading.len()).max(size / 2))?;
                Ok(ToolOutput::text(heading.to_owned() + &page))
            }
            Content::Media(file) => {
                let text = format!("{} ({}) is attached.", self.path, file.media_type);
                Ok(ToolOutput::text(text).with_file(file))
            }
        }
    }

    fn page(&self, mut text: impl BufRead, size: usize) -> io::Result<String> {
        let first = self.offset.unwrap_or(1).max(1);
        let mut passed = 0;
        while passed + 1 < first && text.skip_until(b'\n')? > 0 {
            passed += 1;
        }
        if text.fill_buf()?.is_empty() {
            return match passed {
                0 => Ok("[The file is empty.]".to_owned()),
                _ => Err(io::Error::other(format!(
                    "offset {first} is past its last line, which is {passed}"
                ))),
            };
        }
        let skipped = io::copy(&mut (&mut text).take(self.skip.unwrap_or(0)), &mut io::sink())?;

        let bytes = content::read_up_to(text, size.saturating_add(4))?;
        let text = String::from_utf8_lossy(&bytes);
        let limit = self.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let (mut end, mut next) = (0, first);
        for line in text.split_inclusive('\n').take(limit) {
            if end + line.len() > size {
                break;
            }
            end += line.len();
            next += 1;
        }

        let more = if end == text.len() {
            None
        } else if end == 0 {
            end = text.floor_char_boundary(size);
            let skip = skipped + end as u64;
            Some(format!("[Line {first} goes on. For more, use offset={first} and skip={skip}.]"))
        } else {
            Some(format!("[Lines {first}-{} shown. For more, use offset={next}.]", next - 1))
        };
        let mut page = text[..end].replace("\r\n", "\n");
        for note in content::damage_note(&page).into_iter().chain(more.as_deref()) {
            page.push('\n');
            page.push_str(note);
        }
        Ok(page)
    }
}
