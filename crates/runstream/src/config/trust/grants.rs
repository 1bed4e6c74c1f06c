//! What a file asks for, section by section. It is read as plain TOML, and not as the types that
//! use it, so that no new setting can escape.

use std::path::Path;

use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use super::harmless::{Class, Judge, texts};
use crate::config::{
    ConfigError,
    outside::OutsideSettings,
    source::{Source, read_text},
};

/// The kinds of section that have a name, as in `[agents.NAME]`.
const NAMED: [&str; 6] = ["agents", "guardrails", "mcp", "models", "providers", "tools"];

/// Settings that hold paths. Trust is in where these lead, and a link can change that.
const PATHS: [&str; 10] = [
    "cwd",
    "instructions_file",
    "mcp_files",
    "readable",
    "root",
    "shell.readable",
    "shell.writable",
    "skills",
    "store",
    "workspaces",
];

/// In the order shown, which puts the gravest next to the question.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    Other,
    Serves,
    Widens,
    Sends,
    Imports,
    Starts,
}

impl Effect {
    fn of(kind: &str, setting: &str) -> Self {
        match (kind, setting) {
            ("mcp", "command") => Self::Starts,
            ("", "mcp_files") => Self::Imports,
            ("mcp" | "providers" | "tools", _) | ("agents", "extra_body" | "extra_headers") => {
                Self::Sends
            }
            ("agents", setting) if OutsideSettings::NAMES.contains(&setting) => Self::Sends,
            ("agents", "model" | "models" | "fallbacks" | "compaction_model") => Self::Other,
            ("agents", _) => Self::Widens,
            ("server", _) => Self::Serves,
            _ => Self::Other,
        }
    }

    /// What follows "it would".
    pub(super) fn phrase(self) -> &'static str {
        match self {
            Self::Starts => "start programs",
            Self::Imports => "start or call the MCP servers of other files",
            Self::Sends => "choose where conversations and keys are sent",
            Self::Widens => "widen what an agent may read or do",
            Self::Serves => "choose who reaches the server or what it keeps",
            Self::Other => "use settings that are not known to be harmless",
        }
    }
}

/// The part of one section that needs trust, which is given to it as a whole.
pub(super) struct Grant {
    pub(super) effect: Effect,
    /// Spelt one way, so that comments, spacing and the order of settings make no difference.
    pub(super) lines: Vec<String>,
    /// How many of the last lines are not shown.
    hidden: usize,
}

impl Grant {
    pub(super) fn shown_lines(&self) -> &[String] {
        &self.lines[..self.lines.len() - self.hidden]
    }
}

struct Section<'a> {
    kind: &'a str,
    header: Option<String>,
    settings: Vec<(String, &'a Value)>,
}

pub(super) fn of(source: &Source, folder: &Path) -> Result<Vec<Grant>, ConfigError> {
    let file = DeTable::parse(&source.text).map_err(|why| ConfigError::new(why.message()))?;
    let file = plain_table(file.get_ref());
    let (judge, sections) = (Judge { source, folder }, sections(&file));
    let needs_trust = |section: &Section<'_>, name: &str, value: &Value| {
        judge.class(section.kind, name, value) == Class::NeedsTrust
    };
    // One agent's `deny` also narrows what its sub-agents are allowed.
    let has_allow_rules = sections.iter().any(|section| {
        section.settings.iter().any(|(name, it)| name == "allow" && needs_trust(section, name, it))
    });
    let mut grants = Vec::new();
    for section in &sections {
        let effects = section.settings.iter().filter_map(|(name, value)| {
            let narrows = has_allow_rules && matches!(name.as_str(), "ask" | "deny");
            (narrows || needs_trust(section, name, value)).then(|| Effect::of(section.kind, name))
        });
        let Some(effect) = effects.max() else { continue };
        let mut lines = Vec::from_iter(section.header.clone());
        for (name, value) in &section.settings {
            if judge.class(section.kind, name, value) != Class::Harmless {
                lines.push(format!("{name} = {value}"));
                let paths = texts(value).filter(|_| PATHS.contains(&name.as_str()));
                lines.extend(paths.filter_map(|path| destination(&judge, path)));
            }
        }
        grants.push(Grant { effect, lines, hidden: 0 });
    }
    for path in file.get("mcp_files").into_iter().flat_map(texts) {
        grants.push(imported(&judge, path)?);
    }
    grants.sort_by_key(|grant| grant.effect);
    Ok(grants)
}

/// Not through serde, whose values give a meaning to some keys, and would pass over what follows one.
fn plain_table(table: &DeTable<'_>) -> Map<String, Value> {
    table.iter().map(|(name, it)| (name.get_ref().to_string(), plain(it.get_ref()))).collect()
}

fn plain(value: &DeValue<'_>) -> Value {
    let number = |text: String| text.parse().map_or(Value::String(text), Value::Number);
    match value {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(integer) => number(integer.to_string()),
        DeValue::Float(float) => number(float.to_string()),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.iter().map(|item| plain(item.get_ref())).collect(),
        DeValue::Table(table) => plain_table(table).into(),
    }
}

fn sections(file: &Map<String, Value>) -> Vec<Section<'_>> {
    let (mut sections, mut top) = (Vec::new(), Vec::new());
    for (kind, value) in file {
        match value.as_object() {
            Some(named) if NAMED.contains(&kind.as_str()) => {
                sections.extend(named.iter().map(|(name, table)| Section {
                    kind,
                    header: Some(format!("[{kind}.{}]", key(name))),
                    settings: settings(table),
                }));
            }
            Some(_) => {
                let header = Some(format!("[{}]", key(kind)));
                sections.push(Section { kind, header, settings: settings(value) });
            }
            None => top.push((key(kind), value)),
        }
    }
    sections.push(Section { kind: "", header: None, settings: top });
    sections
}

fn settings(table: &Value) -> Vec<(String, &Value)> {
    // Serde also takes a list for a table, with the values in the order of its fields.
    let Some(table) = table.as_object() else { return vec![("values".into(), table)] };
    let mut settings = Vec::new();
    for (name, value) in table {
        match value.as_object().filter(|_| name == "shell") {
            Some(inner) => {
                settings
                    .extend(inner.iter().map(|(name, it)| (format!("shell.{}", key(name)), it)));
            }
            None => settings.push((key(name), value)),
        }
    }
    settings.sort_by(|a, b| a.0.cmp(&b.0));
    settings
}

/// A name as TOML would have it written.
fn key(name: &str) -> String {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    if is_bare { name.into() } else { Value::from(name).to_string() }
}

/// Where a path leads, if that is not where it seems to.
fn destination(judge: &Judge<'_>, path: &str) -> Option<String> {
    let seeming = judge.source.resolve(path);
    let real = seeming.canonicalize().ok()?;
    let is_plain = real == seeming || real == judge.folder.join(path);
    (!is_plain).then(|| format!("  ({path} leads to {})", real.display()))
}

/// An `mcpServers` file as it is written, with the variables that it names and not their values.
/// One outside the folder is the user's own and may hold keys, so its text is not shown.
fn imported(judge: &Judge<'_>, path: &str) -> Result<Grant, ConfigError> {
    let place = judge.source.resolve(path);
    let text = read_text(&place).map_err(ConfigError::new)?;
    let content = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_inside = place.canonicalize().is_ok_and(|real| real.starts_with(judge.folder));
    let title = match is_inside {
        true => format!("{path} holds:"),
        false => format!("{path} is outside this folder, so read it yourself."),
    };
    let lines: Vec<_> = [title].into_iter().chain(content.map(|it| format!("  {it}"))).collect();
    let hidden = if is_inside { 0 } else { lines.len() - 1 };
    Ok(Grant { effect: Effect::Imports, lines, hidden })
}
