//! A request for input, shown so that a person can decide on it.

use anstyle::Style;
use runstream_protocol::{InputReason, InputRequest};
use serde_json::{Map, Value};

use crate::{
    RenderOptions,
    diff::changes,
    sanitize,
    text::{Line, Page, Wrap, is_unsafe, theme::*},
};

/// Rows that the caller's prompt is expected to take below the request.
const PROMPT_ROWS: usize = 3;

/// Shows exactly what a call would do, for an approval prompt: the whole command, the diff of an
/// edit, the content of a write, the question, or else the arguments as JSON.
///
/// Nothing is left out or cut short. Control, invisible and bidirectional characters are spelt
/// out, as in `‹U+001B›`, and every row of the call's own text starts with a bar, so that it cannot
/// pass for the prompt. Colour and width come from `options`, such as those of
/// [`StreamRenderer::options`](crate::StreamRenderer::options). Each row ends with `\n`.
pub fn format_input_request(request: &InputRequest, options: &RenderOptions) -> String {
    let (columns, height) = options.read_size();
    let mut page = Page::new(columns, options.has_color());
    let wish = match request.reason {
        InputReason::Approval => " needs approval",
        InputReason::Question => " has a question",
        InputReason::Elicitation => " asks you",
        InputReason::Authorization => " needs you to sign in",
        _ => " needs a result",
    };
    let title = reveal(&request.tool, BOLD).with(wish, PLAIN);
    page.push_hanging(&Line::new("? ", YELLOW.bold()), title, usize::MAX);
    let shown = if request.reason.is_from_tool() { &[] } else { draw_known(request, &mut page) };
    match request.arguments.as_object() {
        _ if request.reason.is_from_tool() => {
            draw_text(request.prompt.message.as_deref().unwrap_or(""), "", PLAIN, &mut page);
        }
        Some(arguments) if !shown.is_empty() => draw_others(arguments, shown, &mut page),
        _ => draw_text(&format!("{:#}", request.arguments), "", PLAIN, &mut page),
    }
    if let Some(caution) = &request.caution {
        page.push_hanging(&Line::new("! ", YELLOW.bold()), reveal(caution, YELLOW), usize::MAX);
    }
    if page.total() + PROMPT_ROWS > height {
        let warning = format!("This is {} rows long: scroll up for its start.", page.total());
        page.push_hanging(&Line::new("↑ ", YELLOW), Line::new(&warning, YELLOW), usize::MAX);
    }
    let mut out = String::new();
    for row in page.take() {
        row.write(&mut out, options.has_color());
        out.push('\n');
    }
    // On one row, so that a terminal can make a link of it.
    if let Some(url) = &request.prompt.url {
        let spelt = |byte: u8| {
            if byte.is_ascii_graphic() { char::from(byte).into() } else { format!("%{byte:02X}") }
        };
        out += &format!("  {}\n", url.bytes().map(spelt).collect::<String>());
    }
    out
}

/// Draws a built-in tool's main arguments, and returns their names.
fn draw_known(request: &InputRequest, page: &mut Page) -> &'static [&'static str] {
    let text = |name: &str| request.arguments.get(name).and_then(Value::as_str);
    let tool = request.tool.as_str();
    if let ("bash", Some(command)) = (tool, text("command")) {
        draw_text(command, "", PLAIN, page);
        &["command"]
    } else if let ("ask_user", Some(question)) = (tool, text("question")) {
        for line in sanitize(question).lines() {
            page.push_barred(&Line::new("  │ ", DIM), Line::new(line, PLAIN), usize::MAX);
        }
        &["question"]
    } else if let ("write_file", Some(path), Some(content)) = (tool, text("path"), text("content"))
    {
        let effect = Line::new("Creates or replaces the whole file:", DIM);
        page.push_hanging(&Line::new("  ", PLAIN), effect, usize::MAX);
        draw_line(&reveal(path, BOLD), "", PLAIN, page);
        for line in content.split_terminator('\n') {
            draw_text(line, "+ ", GREEN, page);
        }
        if !content.ends_with('\n') {
            let note = if content.is_empty() { "(empty)" } else { "(no newline at the end)" };
            page.push_hanging(&Line::new("  ", PLAIN), Line::new(note, DIM), usize::MAX);
        }
        &["path", "content"]
    } else if let ("edit_file", Some(path), Some(old), Some(new)) =
        (tool, text("path"), text("old_text"), text("new_text"))
    {
        draw_line(&reveal(path, BOLD), "", PLAIN, page);
        for change in changes(old, new) {
            draw_text(change.text, &format!("{} ", change.sign), change.style(), page);
        }
        &["path", "old_text", "new_text"]
    } else {
        &[]
    }
}

fn draw_others(arguments: &Map<String, Value>, shown: &[&str], page: &mut Page) {
    let others = arguments.iter().filter(|(name, _)| !shown.contains(&name.as_str()));
    for (index, (name, value)) in others.enumerate() {
        if index == 0 {
            page.push_clipped(Line::new("  with", DIM));
        }
        draw_line(&reveal(&format!("{name}: {value}"), PLAIN), "", PLAIN, page);
    }
}

fn draw_text(text: &str, sign: &str, style: Style, page: &mut Page) {
    for line in text.split('\n') {
        draw_line(&reveal(line, style), sign, style, page);
    }
}

/// A wrapped row has its own mark, and spaces that end a row are drawn, since both a line end and
/// a space in a command mean something.
fn draw_line(line: &Line, sign: &str, style: Style, page: &mut Page) {
    let margin = |bar: &str| Line::new(bar, DIM).with(sign, style);
    let (first, rest) = (margin("  │ "), margin("  ↪ "));
    for (index, row) in line.wrap(page.room(rest.width()), Wrap::Anywhere).into_iter().enumerate() {
        let spaces = row.text().len() - row.text().trim_end_matches(' ').len();
        let row = row.trim_end().with(&"␣".repeat(spaces), DIM);
        page.push_beside(if index == 0 { first.clone() } else { rest.clone() }, &row);
    }
}

fn reveal(text: &str, style: Style) -> Line {
    let mut line = Line::default();
    for c in text.chars() {
        match c {
            '\t' => line.push("───⇥", DIM),
            c if is_hidden(c) => line.push(&format!("‹U+{:04X}›", u32::from(c)), YELLOW.invert()),
            c => line.push(c.encode_utf8(&mut [0; 4]), style),
        }
    }
    line
}

/// Controls, spaces that are not the space, and Unicode's default-ignorable and blank characters.
fn is_hidden(c: char) -> bool {
    is_unsafe(c)
        || (c.is_whitespace() && c != ' ')
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{206f}'
            | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff0}'..='\u{fffc}' | '\u{13430}'..='\u{1343f}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}
