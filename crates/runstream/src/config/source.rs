//! The text of a configuration file, and errors that point into it.

use std::{
    fmt::Display,
    fs,
    io::{self, Read},
    ops::Range,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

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
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub(super) fn new(message: impl Display) -> Self {
        Self(message.to_string())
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

    /// Where the value is that these keys lead to.
    pub(super) fn find(&self, keys: &[&str]) -> Option<Range<usize>> {
        let file = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let (first, rest) = keys.split_first()?;
        let found = rest.iter().try_fold(file.get(*first)?, |table, key| table.get_ref().get(*key));
        found.map(toml::Spanned::span)
    }

    pub(super) fn at(&self, span: Range<usize>, message: impl Display) -> ConfigError {
        let Some(path) = &self.path else { return ConfigError::new(message) };
        let before = &self.text[..self.text.floor_char_boundary(span.start)];
        let line = before.split('\n').count();
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        ConfigError(format!("{}:{line}:{column}: {message}", path.display()))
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
pub(super) fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = message.strip_prefix("unknown ").and_then(|_| quoted.next());
    match unknown {
        Some(name @ ("api_key" | "key" | "secret" | "token")) => format!(
            "`{name}` is no setting, because a file never holds a secret. Put it in an environment \
             variable, and name that in `api_key_env` (`secret_env` for a tool)."
        ),
        Some(name) => format!("`{name}` is not known here. {}", suggest(name, quoted)),
        None => PLAIN_WORDS.iter().fold(message.into(), |text, (from, to)| text.replace(from, to)),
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
