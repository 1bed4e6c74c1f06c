//! Instructions with places for a run's values.
//!
//! A template is read once, when the agent is built. Values are only ever copied into the result,
//! so nothing in one is read as a template.

use runstream_protocol::{RunState, Timestamp};
use serde_json::Value;

const VALUES: &str = "Use `{{ user }}`, `{{ today }}` or `{{ context.NAME }}`, and write \
    `{{ \"{{\" }}` for the braces themselves.";

pub(crate) struct Template(Vec<Piece>);

enum Piece {
    Text(String),
    User,
    Today,
    /// With the names and list positions that lead to the value.
    Context(Vec<String>),
}

impl Template {
    pub(crate) fn parse(source: &str) -> Result<Self, String> {
        let fault = |rest: &str, why: &str| {
            let line = source[..source.len() - rest.len()].split('\n').count();
            format!("Line {line} of instructions_template has {why}. {VALUES}")
        };
        let (mut pieces, mut rest) = (Vec::new(), source);
        loop {
            let start = rest.find("{{").unwrap_or(rest.len());
            if let Some(at) = rest[..start].find("{%") {
                return Err(fault(&rest[at..], "a `{%`, and templates have no statements"));
            }
            pieces.push(Piece::Text(rest[..start].to_owned()));
            rest = &rest[start..];
            let Some(open) = rest.strip_prefix("{{") else { return Ok(Self(pieces)) };
            let quoted = open.trim_start().strip_prefix('"').and_then(|it| it.split_once('"'));
            let literal = quoted.and_then(|(text, after)| {
                Some((Piece::Text(text.to_owned()), after.trim_start().strip_prefix("}}")?))
            });
            let (piece, after) = match (literal, open.split_once("}}")) {
                (Some(literal), _) => literal,
                (None, None) => return Err(fault(rest, "a `{{` with no `}}`")),
                (None, Some((name, after))) => {
                    let unknown = format!("`{{{{{name:.60}}}}}`, which names no value");
                    (Piece::named(name.trim()).ok_or_else(|| fault(rest, &unknown))?, after)
                }
            };
            pieces.push(piece);
            rest = after;
        }
    }

    /// The error names the value that the run lacks.
    pub(crate) fn fill(&self, run: &RunState, now: Timestamp) -> Result<String, String> {
        let missing = |name: &str| {
            format!("The instructions need `{{{{ {name} }}}}`, and the run has no `{name}`.")
        };
        let mut text = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(fixed) => text += fixed,
                Piece::User => text += run.user().ok_or_else(|| missing("user"))?,
                Piece::Today => text += now.to_string().split('T').next().unwrap_or_default(),
                Piece::Context(path) => match run.context().and_then(|it| find(it, &path[1..])) {
                    None | Some(Value::Null) => return Err(missing(&path.join("."))),
                    Some(Value::String(value)) => text += value,
                    Some(other) => text += &other.to_string(),
                },
            }
        }
        Ok(text)
    }
}

impl Piece {
    fn named(name: &str) -> Option<Self> {
        let is_legal = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        let path: Vec<_> = name.split('.').map(String::from).collect();
        let is_path = path.iter().all(|part| !part.is_empty() && part.chars().all(is_legal));
        match name {
            "user" => Some(Self::User),
            "today" => Some(Self::Today),
            _ => (is_path && path[0] == "context").then_some(Self::Context(path)),
        }
    }
}

fn find<'a>(context: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(context, |value, name| match value {
        Value::Array(items) => items.get(name.parse::<usize>().ok()?),
        _ => value.get(name),
    })
}

/// The parts of some instructions, as paragraphs.
pub(crate) fn join<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n\n")
}
