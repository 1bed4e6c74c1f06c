//! The syntax of permission rules, and matching them.

use std::{fmt, str::FromStr};

use serde_json::Value;

use crate::Subject;

/// `name`, `name(pattern)` or `name.argument(pattern)`.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    written: String,
    tool: Pattern,
    pub(super) scope: Scope,
}

#[derive(Clone, Debug)]
pub(super) enum Scope {
    EveryCall,
    Subject(Pattern),
    Argument(String, Pattern),
}

impl Rule {
    pub(crate) fn names(&self, tool: &str) -> bool {
        self.tool.matches(tool)
    }

    /// Whether it matches any spelling of the subject. A rule on a named argument never does.
    pub(crate) fn catches(&self, tool: &str, subject: &Subject) -> bool {
        let Subject { text, parts, aliases, .. } = subject;
        self.names(tool)
            && match &self.scope {
                Scope::EveryCall => true,
                Scope::Subject(pattern) => {
                    [text].into_iter().chain(parts).chain(aliases).any(|one| pattern.matches(one))
                }
                Scope::Argument(..) => false,
            }
    }

    /// The rule that matches exactly this subject of this tool.
    pub(super) fn exactly(tool: &str, subject: &str) -> String {
        format!("{tool}({})", subject.replace('\\', "\\\\").replace('*', "\\*"))
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let written = written.trim();
        let wrong = |why: &str| {
            format!(
                "{written:?} is not a permission rule: {why}. Write `name`, `name(pattern)` or \
                 `name.argument(pattern)`, such as `bash(cargo test*)`."
            )
        };
        let (head, pattern) = match written.split_once('(') {
            None => (written, None),
            Some((head, rest)) => {
                let inside = rest.strip_suffix(')').ok_or_else(|| wrong("it lacks its `)`"))?;
                (head.trim_end(), Some(Pattern::new(inside)))
            }
        };
        let (tool, scope) = match (head.split_once('.'), pattern) {
            (None, None) => (head, Scope::EveryCall),
            (None, Some(pattern)) => (head, Scope::Subject(pattern)),
            (Some((tool, argument)), Some(pattern)) if !argument.is_empty() => {
                (tool, Scope::Argument(argument.to_owned(), pattern))
            }
            (Some(_), _) => return Err(wrong("an argument needs a name and a pattern")),
        };
        let legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '*');
        if tool.is_empty() || !tool.chars().all(legal) {
            return Err(wrong("it does not start with a tool's name"));
        }
        Ok(Self { written: written.to_owned(), tool: Pattern::new(tool), scope })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

/// The literal pieces between wildcards. `\*` is a star and `\\` a backslash.
#[derive(Clone, Debug)]
pub(super) struct Pattern {
    first: String,
    after_wildcards: Vec<String>,
}

impl Pattern {
    fn new(written: &str) -> Self {
        let mut pattern = Self { first: String::new(), after_wildcards: Vec::new() };
        let mut chars = written.chars().peekable();
        while let Some(c) = chars.next() {
            let piece = pattern.after_wildcards.last_mut().unwrap_or(&mut pattern.first);
            match c {
                '*' => pattern.after_wildcards.push(String::new()),
                '\\' => piece.push(chars.next_if(|next| matches!(next, '*' | '\\')).unwrap_or(c)),
                _ => piece.push(c),
            }
        }
        pattern
    }

    pub(super) fn is_exactly(&self, text: &str) -> bool {
        self.after_wildcards.is_empty() && self.first == text
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let Some((last, middle)) = self.after_wildcards.split_last() else {
            return self.first == text;
        };
        let between = text.strip_prefix(&self.first).and_then(|rest| rest.strip_suffix(last));
        between.is_some_and(|between| {
            let mut pieces = middle.iter();
            pieces.try_fold(between, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
        })
    }
}

/// A string as it is, and any other value as JSON.
pub(crate) fn value_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
