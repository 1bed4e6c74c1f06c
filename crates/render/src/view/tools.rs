//! How a call and its result are put in a few words.

use runstream_protocol::File;
use serde_json::Value;

use super::units::count;
use crate::{
    diff::changes,
    markdown::Highlighter,
    text::{Filter, Line, theme::*},
};

/// More than this of an argument cannot show in a title.
const TITLE_CHARS: usize = 600;
const RESULT_LINES: usize = 4;
const PREVIEW_LINES: usize = 8;
const DIFF_LINES: usize = 40;
const DIFF_CONTEXT: usize = 2;

/// The start of outside text, on one line.
pub(super) fn brief(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(TITLE_CHARS)];
    let safe = Filter::whole(start).trim().replace("\r\n", "\n").replace(['\n', '\r'], " ⏎ ");
    if start.len() < text.len() { safe + "…" } else { safe }
}

/// The argument that says most about a call to a built-in tool.
fn main_argument(tool: &str) -> Option<&'static str> {
    match tool {
        "read_file" | "write_file" | "edit_file" => Some("path"),
        "glob" | "grep" => Some("pattern"),
        "bash" => Some("command"),
        "bash_job" => Some("id"),
        "skill" => Some("name"),
        "ask_user" => Some("question"),
        _ => None,
    }
}

pub(super) fn title(tool: &str, arguments: &Value) -> Line {
    let mut line = Line::new(&brief(tool), BOLD);
    let Some(arguments) = arguments.as_object() else { return line };
    let main = main_argument(tool)
        .or_else(|| arguments.keys().next().map(String::as_str).filter(|_| arguments.len() == 1))
        .and_then(|name| Some((name, plain(name, arguments.get(name)?)?)));
    if let Some((_, text)) = &main {
        line = line.with(" ", PLAIN).with(&brief(text), PLAIN);
    }
    for (name, value) in arguments {
        let is_body = matches!(
            (tool, name.as_str()),
            ("write_file", "content") | ("edit_file", "old_text" | "new_text")
        );
        let is_main = main.as_ref().is_some_and(|(main, _)| main == name);
        if !is_body && !is_main && !value.is_null() && line.text().len() < TITLE_CHARS {
            let value = value.as_str().map_or_else(|| brief(&value.to_string()), quoted);
            line = line.with(&format!(" {}=", brief(name)), DIM).with(&value, PLAIN);
        }
    }
    line
}

/// Some providers give a search's queries as a list.
fn plain<'a>(name: &str, value: &'a Value) -> Option<std::borrow::Cow<'a, str>> {
    match value {
        Value::Array(queries) if name == "queries" => {
            Some(queries.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(", ").into())
        }
        _ => value.as_str().map(Into::into),
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", brief(text))
}

/// The title of a call whose arguments have been written as far as `json`.
pub(super) fn partial_title(tool: &str, json: &str) -> Line {
    let find = || {
        let (_, rest) = json.split_once(&format!("\"{}\"", main_argument(tool)?))?;
        let rest = rest.trim_start().strip_prefix(':')?;
        let closed = format!("{}\"", rest.trim_end_matches('\\'));
        serde_json::Deserializer::from_str(&closed).into_iter::<String>().next()?.ok()
    };
    let line = Line::new(&brief(tool), BOLD);
    match find() {
        Some(text) => line.with(" ", PLAIN).with(&brief(&text), PLAIN),
        None => line,
    }
}

/// A completed call, in brief.
#[derive(Default)]
pub(super) struct Outcome {
    /// Goes after the title.
    pub(super) remark: String,
    pub(super) body: Vec<Line>,
    /// The tool did its job, but what it ran went wrong.
    pub(super) failed: bool,
}

pub(super) fn outcome(
    tool: &str,
    arguments: &Value,
    output: &str,
    files: &[File],
    color: bool,
) -> Outcome {
    let text = |name: &str| arguments.get(name).and_then(Value::as_str);
    let lines = |text: &str| count(text.lines().count() as u64, "line");
    let mut outcome = match (tool, text("content"), text("old_text").zip(text("new_text"))) {
        ("edit_file", _, Some((old, new))) => edit(old, new),
        ("write_file", Some(content), _) => {
            let extension = text("path").and_then(|path| path.rsplit('.').next());
            let mut highlighter = Highlighter::new(extension.unwrap_or_default());
            let body = excerpt(content, PREVIEW_LINES, 0, |line| highlighter.line(line, color));
            Outcome { remark: lines(content), body, failed: false }
        }
        ("read_file" | "skill", ..) if files.is_empty() => {
            let (page, _) = split_note(output, &["Line", "The file is empty"]);
            Outcome { remark: lines(page), ..Outcome::default() }
        }
        ("bash" | "bash_job", ..) => command(output),
        _ => Outcome { body: excerpt(output, RESULT_LINES, 0, dim), ..Outcome::default() },
    };
    for file in files.iter().take(RESULT_LINES) {
        let name = file.name.as_deref().unwrap_or("file");
        outcome.body.push(dim(&format!("[{}, {}]", brief(name), brief(&file.media_type))));
    }
    outcome
}

/// A command that fails still completes its call, and says so only in its last line.
fn command(output: &str) -> Outcome {
    let (output, failure) = split_note(output, &["exit status ", "killed by signal "]);
    let (output, _) = split_note(output, &["no output"]);
    let (output, job) = split_note(output, &["job_"]);
    let body = excerpt(output, 1, RESULT_LINES, dim);
    let failed = failure.is_some()
        || job.is_some_and(|it| it.contains(" has ended") && !it.ends_with(" status 0."));
    let remark = failure.or(job).unwrap_or_default().trim_end_matches('.');
    Outcome { remark: brief(remark), body, failed }
}

/// Parts a built-in tool's output from a last line in brackets that has one of these beginnings.
fn split_note<'a>(output: &'a str, beginnings: &[&str]) -> (&'a str, Option<&'a str>) {
    let (body, last) = output.rsplit_once('\n').unwrap_or(("", output));
    let note = last.strip_prefix('[').and_then(|last| last.strip_suffix(']'));
    match note.filter(|note| beginnings.iter().any(|start| note.starts_with(start))) {
        Some(note) => (body, Some(note)),
        None => (output, None),
    }
}

pub(super) fn dim(text: &str) -> Line {
    Line::new(text, DIM)
}

/// The first `head` and last `tail` lines of `text`, as a terminal would have left them.
pub(super) fn excerpt(
    text: &str,
    head: usize,
    tail: usize,
    mut style: impl FnMut(&str) -> Line,
) -> Vec<Line> {
    let safe = Filter::whole(text);
    let lines = safe.trim_end().trim_start_matches(['\r', '\n']).lines();
    let total = lines.clone().count();
    // A note about one line would take as much room as the line.
    let omitted = if total > head + tail + 1 { head..total - tail } else { 0..0 };
    let mut rows = Vec::new();
    for (index, line) in lines.enumerate() {
        if !omitted.contains(&index) {
            rows.push(style(line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default()));
        } else if index == omitted.start {
            rows.push(more(omitted.len()));
        }
    }
    rows
}

fn more(lines: usize) -> Line {
    dim(&format!("… {}", count(lines as u64, "more line")))
}

fn edit(old: &str, new: &str) -> Outcome {
    let changes = changes(old, new);
    let signs = |sign| changes.iter().filter(|change| change.sign == sign).count();
    let near_a_change = |index: usize| {
        let from = index.saturating_sub(DIFF_CONTEXT);
        changes[from..changes.len().min(index + DIFF_CONTEXT + 1)].iter().any(|c| c.sign != ' ')
    };
    let mut body = Vec::new();
    let mut previous = None;
    for index in (0..changes.len()).filter(|&index| near_a_change(index)) {
        if body.len() >= DIFF_LINES {
            body.push(more(changes.len() - index));
            break;
        }
        if previous.replace(index).is_some_and(|previous| previous + 1 < index) {
            body.push(dim("⋮"));
        }
        let change = &changes[index];
        let text = Line::new(&Filter::whole(change.text), change.style());
        body.push(Line::new(&format!("{} ", change.sign), change.style()).join(&text));
    }
    Outcome { remark: format!("+{} -{}", signs('+'), signs('-')), body, failed: false }
}
