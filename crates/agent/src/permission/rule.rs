//! The syntax of permission rules, and matching them.

use std::{fmt, path::Path, str::FromStr, sync::Arc};

use serde_json::{Number, Value};

use super::{Consent, path::PathPattern};
use crate::Subject;

/// `name`, `name(pattern)` or `name.argument(pattern)`.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    written: String,
    tool: Pattern,
    pub(super) scope: Scope,
    /// The pattern of `name(pattern)`, for a subject that is a file.
    path: Option<PathPattern>,
    /// For an inherited rule, the root of the agent that wrote it.
    root: Option<Arc<Path>>,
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
        self.names(tool)
            && match &self.scope {
                Scope::EveryCall => true,
                Scope::Subject(pattern) => self.catches_subject(pattern, subject),
                Scope::Argument(..) => false,
            }
    }

    fn catches_subject(&self, pattern: &Pattern, subject: &Subject) -> bool {
        let Subject { text, parts, aliases, place, .. } = subject;
        if let (Some(path), Some(place)) = (&self.path, place) {
            let root = self.root.as_deref().unwrap_or(&place.root);
            let is_caught = path.catches(root, place);
            // Outside its writer's root, a rule errs on the safe side and reads from the tool's.
            if is_caught || place.real.starts_with(root) {
                return is_caught;
            } else if path.catches(&place.root, place) {
                return true;
            }
        }
        [text].into_iter().chain(parts).chain(aliases).any(|one| pattern.matches(one))
    }

    /// Whether, as an allow rule, it matches this part of the subject.
    pub(super) fn covers(&self, part: &str, subject: &Subject) -> bool {
        matches!(&self.scope, Scope::Subject(pattern) if pattern.matches(part))
            || self
                .path
                .as_ref()
                .zip(subject.place.as_ref())
                .is_some_and(|(path, at)| path.covers(at))
    }

    /// Whether, as an allow rule, it is specific enough to stand for this consent.
    pub(super) fn can_give(&self, consent: Consent) -> bool {
        let Scope::Subject(pattern) = &self.scope else { return false };
        match consent {
            Consent::NarrowRule => !pattern.first.trim().is_empty(),
            Consent::ExactRule => {
                pattern.after_wildcards.is_empty() && !pattern.first.ends_with('/')
            }
            Consent::Person => false,
        }
    }

    /// Whether it could match a subject of this tool that begins with `start`.
    pub(super) fn may_match_from(&self, tool: &str, start: &str) -> bool {
        self.names(tool)
            && match &self.scope {
                Scope::Subject(Pattern { first, .. }) => {
                    let first = first.trim_end_matches(':');
                    first.starts_with(start) || start.starts_with(first)
                }
                Scope::EveryCall | Scope::Argument(..) => true,
            }
    }

    /// Fixes where its paths start, unless an agent further up has.
    pub(crate) fn starting_at(mut self, root: Option<&Arc<Path>>) -> Self {
        self.root = self.root.or_else(|| root.cloned());
        self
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
                (head.trim_end(), Some(inside))
            }
        };
        let path = pattern.filter(|it| !it.is_empty() && !head.contains('.')).map(PathPattern::new);
        let read = if head == "bash" { Pattern::of_command } else { Pattern::new };
        let (tool, scope) = match (head.split_once('.'), pattern.map(read)) {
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
        Ok(Self { written: written.to_owned(), tool: Pattern::new(tool), scope, path, root: None })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

/// The literal pieces between wildcards. `\*` is a star and `\\` a backslash.
#[derive(Clone, Debug, Default)]
pub(super) struct Pattern {
    first: String,
    after_wildcards: Vec<String>,
    alternatives: Vec<Pattern>,
}

impl Pattern {
    pub(super) fn new(written: &str) -> Self {
        let mut pattern = Self::default();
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

    /// `git push:*` is a common way to write that command with any arguments or none.
    fn of_command(written: &str) -> Self {
        let command = written.strip_suffix(":*").into_iter();
        let alternatives = command.flat_map(|it| [Self::new(it), Self::new(&format!("{it} *"))]);
        Self { alternatives: alternatives.collect(), ..Self::new(written) }
    }

    pub(super) fn into_literal(self) -> Option<String> {
        self.after_wildcards.is_empty().then_some(self.first)
    }

    /// A number matches however either side spells it.
    pub(super) fn matches_value(&self, value: &Value) -> bool {
        let Value::Number(number) = value else { return self.matches(&value_text(value)) };
        match self.first.parse::<Number>() {
            Ok(wanted) if self.after_wildcards.is_empty() => plain(&wanted) == plain(number),
            _ => self.matches(&plain(number)),
        }
    }

    pub(super) fn is_exactly(&self, text: &str) -> bool {
        self.after_wildcards.is_empty() && self.first == text
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        if self.alternatives.iter().any(|other| other.matches(text)) {
            return true;
        }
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

/// With no exponent and no needless fraction. Adding zero drops the sign of `-0.0`.
fn plain(number: &Number) -> String {
    let float = number.as_f64().filter(|_| number.is_f64());
    float.map_or_else(|| number.to_string(), |float| (float + 0.0).to_string())
}

/// A string as it is, and any other value as JSON.
pub(crate) fn value_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
