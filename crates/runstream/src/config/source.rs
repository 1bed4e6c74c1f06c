//! The text of a configuration file, and errors that point into it.

use std::{
    fmt::Display,
    fs,
    io::{self, Read},
    ops::Range,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue};

use crate::{PathSegment, SettingPath};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// Serde's terms, and those of someone who writes TOML.
const PLAIN_WORDS: &[(&str, &str)] = &[
    ("invalid type: ", "found "),
    ("invalid value: ", "found "),
    ("missing field", "missing setting"),
    ("expected u32", "expected a whole number, 0 or more"),
    ("expected u64", "expected a whole number, 0 or more"),
    ("expected usize", "expected a whole number, 0 or more"),
    ("expected f64", "expected a number"),
    ("expected a sequence", "expected a list in [ ]"),
    ("expected a map", "expected a table"),
];

/// The configuration cannot be used. The message gives the place and the fix, and holds no key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    path: SettingPath,
    message: String,
}

impl ConfigError {
    pub(super) fn new(message: impl Display) -> Self {
        Self::in_setting(SettingPath::default(), message)
    }

    pub(super) fn in_setting(path: SettingPath, message: impl Display) -> Self {
        Self { path, message: message.to_string() }
    }

    /// For a value that was given in code, at `inner` in `outer`.
    pub(super) fn wrong_value(
        outer: SettingPath,
        inner: &serde_path_to_error::Path,
        error: &serde_json::Error,
    ) -> Self {
        let path = inner.iter().fold(outer, |path, segment| match segment {
            Segment::Map { key } => path.key(key),
            Segment::Seq { index } => path.index(*index),
            Segment::Enum { .. } | Segment::Unknown => path,
        });
        let message = format!("`{path}`: {}", explain(&error.to_string()));
        Self { path, message }
    }

    /// The setting at fault: from the top of the file, such as `agents.default.deny[1]`, or for one
    /// that was given in code, from the agent. It is empty if no one setting is at fault.
    pub fn path(&self) -> &SettingPath {
        &self.path
    }
}

#[derive(Default)]
pub(super) struct Source {
    /// `None` if there is no file.
    pub(super) path: Option<PathBuf>,
    pub(super) text: String,
}

impl Source {
    pub(super) fn read(path: &Path) -> Result<Self, ConfigError> {
        let text = read_text(path).map_err(ConfigError::new)?;
        Ok(Self { path: Some(path.into()), text })
    }

    /// The parser's own report is not used, as it would quote a line that may hold a key.
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        if let Err(error) = DeTable::parse(&self.text)
            && let Some((span, advice)) = error.span().and_then(|span| self.look_alike(span.start))
        {
            return Err(self.at(span, advice));
        }
        toml::from_str(&self.text)
            .map_err(|error| self.at(error.span().unwrap_or(0..0), explain(error.message())))
    }

    /// What a web page or word processor has put in place of syntax, at or beside a syntax error.
    fn look_alike(&self, at: usize) -> Option<(Range<usize>, &'static str)> {
        let from = self.text.floor_char_boundary(at.saturating_sub(1));
        self.text[from..].char_indices().take(2).find_map(|(offset, character)| {
            let advice = match character {
                '\u{a0}' => "this is a no-break space. Type a plain one.",
                '‘' | '’' | '“' | '”' => "this is a curly quote. Type a straight one.",
                _ => return None,
            };
            Some((from + offset..from + offset, advice))
        })
    }

    fn tree(&self) -> Option<DeValue<'_>> {
        Some(DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner()))
    }

    /// Where a setting's value is, if the file has it.
    pub(super) fn find(&self, path: &SettingPath) -> Option<Range<usize>> {
        let tree = self.tree()?;
        let (mut value, mut span) = (&tree, None);
        for segment in path.segments() {
            let inner = match segment {
                PathSegment::Key(name) => value.get(name.as_str())?,
                PathSegment::Index(position) => value.get(*position)?,
            };
            (value, span) = (inner.get_ref(), Some(inner.span()));
        }
        span
    }

    /// An error in what is written at `span`.
    pub(super) fn at(&self, span: Range<usize>, message: impl Display) -> ConfigError {
        let Some(file) = &self.path else { return ConfigError::new(message) };
        let before = &self.text[..self.text.floor_char_boundary(span.start)];
        let line = before.split('\n').count();
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let tree = self.tree().filter(|_| !span.is_empty());
        let path = tree.and_then(|tree| path_at(&tree, &SettingPath::default(), span.start));
        let message = format!("{}:{line}:{column}: {message}", file.display());
        ConfigError::in_setting(path.unwrap_or_default(), message)
    }

    /// A path in the file starts at the file's folder, and `~` is the home folder.
    pub(super) fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new("")).join(path),
        }
    }
}

/// The innermost setting in `value`, which is at `path`, whose name or value covers `offset`.
fn path_at(value: &DeValue<'_>, path: &SettingPath, offset: usize) -> Option<SettingPath> {
    let search = |inner: &toml::Spanned<DeValue<'_>>, path: SettingPath, is_in_name: bool| {
        let is_here = is_in_name || inner.span().contains(&offset);
        path_at(inner.get_ref(), &path, offset).or(is_here.then_some(path))
    };
    match value {
        DeValue::Table(table) => table.iter().find_map(|(name, inner)| {
            search(inner, path.clone().key(name.get_ref().as_ref()), name.span().contains(&offset))
        }),
        DeValue::Array(items) => {
            let mut items = items.iter().enumerate();
            items.find_map(|(index, inner)| search(inner, path.clone().index(index), false))
        }
        _ => None,
    }
}

/// Line ends become `\n`, so that a prompt does not depend on the editor that saved it.
pub(super) fn read_text(path: &Path) -> Result<String, String> {
    let refuse = |why: &dyn Display| format!("Cannot read {}: {why}.", path.display());
    let read = || -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().map_err(|error| refuse(&error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(refuse(&"it is over the limit of 4 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.replace("\r\n", "\n")),
        _ => Err(refuse(&"it is not UTF-8 text. Save it as UTF-8")),
    }
}

/// Adds the likely fix to serde's complaint about a name.
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = message.strip_prefix("unknown ").and_then(|_| quoted.next());
    match unknown {
        Some(name) => unknown_name(name, quoted),
        None => PLAIN_WORDS.iter().fold(message.into(), |text, (from, to)| text.replace(from, to)),
    }
}

pub(super) fn unknown_name<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match name {
        "api_key" | "key" | "secret" | "token" => format!(
            "`{name}` is no setting, because a file never holds a secret. Put it in an environment \
             variable, and name that in `api_key_env` (`secret_env` for a tool)."
        ),
        _ => format!("`{name}` is not known here. {}", suggest(name, known)),
    }
}

/// One sentence that names the nearest of `known`, or else lists them.
pub(super) fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let scored = known.iter().map(|one| (strsim::jaro_winkler(&name.to_lowercase(), one), one));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score > 0.87 => format!("Did you mean `{nearest}`?"),
        Some(_) => format!("Choose from: {}.", known.join(", ")),
        None => "None is defined.".into(),
    }
}
