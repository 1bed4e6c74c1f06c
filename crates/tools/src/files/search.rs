//! `glob` and `grep`.

use std::{io, path::Path};

use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::WalkBuilder;
use runstream_agent::{ToolContext, ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::json;

use super::{Cancellable, FileCall, Root, page_size, stop_if_over};
use crate::content::MIB;

const MAX_RESULT_LINES: usize = 1000;
const MAX_SHOWN_LINE_BYTES: usize = 500;
const MAX_SEARCHED_LINE_BYTES: usize = 16 * MIB;
const MAX_CONTEXT_LINES: usize = 20;

#[derive(Deserialize)]
pub(crate) struct Glob {
    pattern: String,
    path: Option<String>,
}

impl Glob {
    /// The pattern's leading folders that have no wildcard, and the rest.
    fn split(&self) -> (&str, &str) {
        let pattern = self.pattern.trim_end_matches('/');
        let literal = pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len());
        pattern.split_at(pattern[..literal].rfind('/').map_or(0, |slash| slash + 1))
    }
}

impl FileCall for Glob {
    const VERB: &str = "list";

    fn spec() -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "pattern": {"type": "string"},
                "path": {"type": "string", "description": "Folder to look in"},
            },
            "required": ["pattern"],
        });
        let description = "List files and folders by a pattern such as * or src/**/*.rs.";
        let mut spec = ToolSpec::new("glob", description, parameters);
        (spec.read_only, spec.retry_safe) = (true, true);
        spec
    }

    fn path(&self) -> String {
        Path::new(self.path.as_deref().unwrap_or(".")).join(self.split().0).display().to_string()
    }

    fn run(self, root: &Root, context: &ToolContext) -> io::Result<ToolOutput> {
        let pattern = self.split().1;
        let matcher = compile(pattern)?;
        let depth = (!pattern.contains("**")).then(|| pattern.split('/').count());
        let mut results = Results::new(context);
        for (layer, start) in root.layers_of(&self.path())? {
            let is_approved = layer.is_secret(&start);
            for entry in walk(layer, &start).hidden(false).max_depth(depth).build().flatten() {
                stop_if_over(context)?;
                let path = entry.path();
                if entry.depth() == 0
                    || !matcher.is_match(path.strip_prefix(&start).unwrap_or(path))
                    || root.has_replaced(layer, path)
                {
                    continue;
                }
                let is_folder = entry.file_type().is_some_and(|it| it.is_dir());
                let slash = if is_folder { "/" } else { "" };
                if context.is_restricted("glob", &layer.subject_of_real(path, is_folder)) {
                    results.withheld += 1;
                } else if !is_approved && layer.is_secret(path) {
                    results.secret += 1;
                } else if !results.push(&format!("{}{slash}", layer.display(path))) {
                    break;
                }
            }
        }
        Ok(results.finish(match depth {
            Some(_) => "No files match. Start the pattern with **/ to look in every folder.",
            None => "No files match.",
        }))
    }
}

#[derive(Deserialize)]
pub(crate) struct Grep {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: Option<bool>,
    context: Option<usize>,
}

impl FileCall for Grep {
    const VERB: &str = "search";

    fn spec() -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "pattern": {"type": "string"},
                "path": {"type": "string", "description": "File or folder"},
                "glob": {"type": "string", "description": "Only files like this, such as *.rs"},
                "ignore_case": {"type": "boolean"},
                "context": {"type": "integer", "description": "Lines around each match"},
            },
            "required": ["pattern"],
        });
        let description = "Find the lines in files that match a regular expression.";
        let mut spec = ToolSpec::new("grep", description, parameters);
        (spec.read_only, spec.retry_safe) = (true, true);
        spec
    }

    fn path(&self) -> String {
        self.path.clone().unwrap_or_else(|| ".".to_owned())
    }

    fn run(self, root: &Root, context: &ToolContext) -> io::Result<ToolOutput> {
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(self.ignore_case == Some(true))
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(&self.pattern)
            .map_err(io::Error::other)?;
        let filter = self.glob.as_deref().filter(|glob| !glob.is_empty());
        let filter = filter.map(|glob| compile(&format!("**/{}", glob.trim_start_matches("./"))));
        let filter = filter.transpose()?;
        let around = self.context.unwrap_or(0).min(MAX_CONTEXT_LINES);
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_SEARCHED_LINE_BYTES))
            .before_context(around)
            .after_context(around)
            .build();

        let mut results = Results::new(context);
        let layers = root.layers_of(&self.path())?;
        // The gate has asked about a search that starts at a secret.
        let is_approved = layers.first().is_some_and(|(layer, start)| layer.is_secret(start));
        let entries = layers.iter().flat_map(|(layer, start)| {
            walk(layer, start).build().flatten().map(move |entry| (*layer, entry))
        });
        for (layer, entry) in entries {
            stop_if_over(context)?;
            let name = layer.display(entry.path());
            if !entry.file_type().is_some_and(|kind| kind.is_file())
                || root.has_replaced(layer, entry.path())
                || filter.as_ref().is_some_and(|filter| !filter.is_match(&name))
            {
                continue;
            }
            let subject = layer.subject_of_real(entry.path(), false);
            if ["read_file", "grep"].iter().any(|tool| context.is_restricted(tool, &subject)) {
                results.withheld += 1;
                continue;
            }
            if !is_approved && layer.is_secret(entry.path()) {
                results.secret += 1;
                continue;
            }
            let relative = entry.path().strip_prefix(&layer.path).map_err(io::Error::other)?;
            let searched = layer.open_file(relative).and_then(|file| {
                let sink = FileMatches { name: &name, matcher: &matcher, results: &mut results };
                searcher.search_reader(&matcher, Cancellable(file, context), sink)
            });
            if let Err(error) = searched {
                results.push(&format!("[{name} was not searched to its end: {error}]"));
            }
            if results.is_full {
                break;
            }
        }
        Ok(results
            .finish("No lines match. Name a hidden or ignored file as the path to search it."))
    }
}

fn compile(pattern: &str) -> io::Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build();
    // Compiling a matcher cannot report that it is too large; compiling a set can.
    let glob = glob.map_err(io::Error::other)?;
    globset::GlobSet::new([&glob]).map_err(io::Error::other)?;
    Ok(glob.compile_matcher())
}

/// A walk in name order that follows no link and leaves out what Git ignores.
fn walk(root: &Root, start: &Path) -> WalkBuilder {
    let mut walk = WalkBuilder::new(start);
    // A private workspace lies in a folder that the repository around it ignores.
    walk.parents(root.common.is_none());
    let protection = root.protection.clone();
    walk.sort_by_file_name(Ord::cmp)
        .filter_entry(move |it| it.file_name() != ".git" && !protection.is_private(it.path()));
    walk
}

/// Lines for the model, up to the limits.
struct Results {
    text: String,
    lines: usize,
    size: usize,
    is_full: bool,
    /// How many files the permission rules kept out.
    withheld: usize,
    /// How many were left out because they may hold keys.
    secret: usize,
}

impl Results {
    fn new(context: &ToolContext) -> Self {
        Self {
            text: String::new(),
            lines: 0,
            size: page_size(context),
            is_full: false,
            withheld: 0,
            secret: 0,
        }
    }

    /// Says whether there was room.
    fn push(&mut self, line: &str) -> bool {
        self.is_full |= self.lines == MAX_RESULT_LINES || self.text.len() + line.len() >= self.size;
        if !self.is_full {
            self.text.push_str(line);
            self.text.push('\n');
            self.lines += 1;
        }
        !self.is_full
    }

    fn finish(mut self, if_empty: &str) -> ToolOutput {
        if self.is_full {
            self.text.push_str("[There are more. Narrow the pattern or the path to see them.]");
        } else if self.lines == 0 {
            self.text.push_str(if_empty);
        }
        let left_out =
            [("by permission rules", self.withheld), ("as they may hold keys", self.secret)];
        for (why, count) in left_out.into_iter().filter(|(_, count)| *count > 0) {
            let gap = if self.text.ends_with('\n') { "" } else { "\n" };
            self.text += &format!("{gap}[Files left out {why}: {count}.]");
        }
        self.text.into()
    }
}

struct FileMatches<'a> {
    name: &'a str,
    matcher: &'a RegexMatcher,
    results: &'a mut Results,
}

impl FileMatches<'_> {
    /// Of a long line, shows the part around the byte at `focus`.
    fn push(&mut self, mark: char, number: Option<u64>, line: &[u8], focus: usize) -> bool {
        let focus = String::from_utf8_lossy(&line[..focus]).len();
        let line = String::from_utf8_lossy(line);
        let line = line.trim_end_matches(['\r', '\n']);
        let latest_start = line.len().saturating_sub(MAX_SHOWN_LINE_BYTES);
        let start = focus.saturating_sub(MAX_SHOWN_LINE_BYTES / 3).min(latest_start);
        let start = line.ceil_char_boundary(start);
        let end = line.floor_char_boundary(start + MAX_SHOWN_LINE_BYTES);
        let before = if start > 0 { "[line cut] " } else { "" };
        let after = if end < line.len() { " [line cut]" } else { "" };
        let (name, number, shown) = (self.name, number.unwrap_or_default(), &line[start..end]);
        self.results.push(&format!("{name}{mark}{number}{mark}{before}{shown}{after}"))
    }
}

impl Sink for FileMatches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        let first = self.matcher.find(line.bytes()).map_err(io::Error::other)?;
        Ok(self.push(':', line.line_number(), line.bytes(), first.map_or(0, |it| it.start())))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.push('-', line.line_number(), line.bytes(), 0))
    }
}
