//! What the start of a line says about its block.

use std::borrow::Cow;

pub(super) const CODE_INDENT: &str = "    ";

pub(super) fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// The line without up to `most` of its leading spaces.
pub(super) fn dedent(line: &str, most: usize) -> &str {
    &line[indent(line).min(most)..]
}

pub(super) fn expand_indent(line: &str) -> Cow<'_, str> {
    let (lead, rest) = line.split_at(line.len() - line.trim_start_matches([' ', '\t']).len());
    if !lead.contains('\t') {
        return line.into();
    }
    let columns = lead.chars().fold(0, |at, c| if c == '\t' { at / 4 * 4 + 4 } else { at + 1 });
    (" ".repeat(columns) + rest).into()
}

pub(super) fn quote(line: &str) -> Option<&str> {
    dedent(line, 3).strip_prefix('>').map(|rest| dedent(rest, 1))
}

/// A list item's marker, such as `-` or `12.`, and the text after it.
pub(super) fn item(line: &str) -> Option<(&str, &str)> {
    let (marker, rest) = line.trim_start_matches(' ').split_once([' ', '\t'])?;
    let numbered = marker.strip_suffix(['.', ')']).is_some_and(|number| {
        (1..10).contains(&number.len()) && number.bytes().all(|byte| byte.is_ascii_digit())
    });
    let is_item = numbered || (matches!(marker, "-" | "*" | "+") && !is_rule(line));
    is_item.then(|| (marker, dedent(rest, 3)))
}

pub(super) fn heading(line: &str) -> Option<(usize, &str)> {
    let line = dedent(line, 3);
    let title = line.trim_start_matches('#');
    let level = line.len() - title.len();
    ((1..=6).contains(&level) && title.starts_with([' ', '\t'])).then_some((level, title))
}

pub(super) fn trim_hashes(title: &str) -> &str {
    let bare = title.trim_end().trim_end_matches('#');
    if bare.ends_with(' ') { bare } else { title }
}

/// A fence, and what follows it.
pub(super) fn fence(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let (fence, info) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (fence.len() >= 3 && !info.contains(mark)).then_some((fence, info.trim()))
}

pub(super) fn is_rule(line: &str) -> bool {
    let marks = || line.chars().filter(|c| !c.is_whitespace());
    ['-', '*', '_'].into_iter().any(|mark| marks().all(|c| c == mark)) && marks().count() >= 3
}

pub(super) fn is_underline(line: &str) -> bool {
    let line = line.trim();
    line.len() >= 3 && ['=', '-'].into_iter().any(|mark| line.chars().all(|c| c == mark))
}

/// Whether the line begins a block even in the middle of a paragraph.
pub(super) fn interrupts(line: &str) -> bool {
    quote(line).is_some()
        || item(line).is_some()
        || heading(line).is_some()
        || fence(line).is_some()
        || is_rule(line)
}

/// Whether a line that starts like this may be something other than prose.
pub(super) fn needs_whole_line(start: &str) -> bool {
    start.contains('|')
        || start.contains("```")
        || start.contains("~~~")
        || is_undecided(start)
        || (start.starts_with(CODE_INDENT) && item(start).is_none())
}

/// Whether an unfinished line is so far nothing but markup.
pub(super) fn is_undecided(start: &str) -> bool {
    start.chars().all(|c| " \t#>-+*_=`~|:".contains(c))
}
