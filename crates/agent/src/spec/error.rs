//! A mistake in an agent's settings, and the setting that it is in.

use std::fmt;

/// An agent, a rule or a guardrail cannot be built as it was described.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct BuildError {
    path: SettingPath,
    message: String,
}

impl BuildError {
    #[doc(hidden)]
    pub fn new(path: impl Into<SettingPath>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into() }
    }

    /// For a rule or a pattern that is checked by itself, outside any agent.
    pub(crate) fn without_path(message: String) -> Self {
        Self::new(SettingPath::default(), message)
    }

    /// The setting at fault, such as `budget.cost_usd` or `deny[1]`. It is empty for a rule or a
    /// pattern that was checked outside any agent.
    pub fn path(&self) -> &SettingPath {
        &self.path
    }
}

impl From<BuildError> for String {
    fn from(error: BuildError) -> Self {
        error.message
    }
}

/// The names and list positions that lead to a setting. It is shown as `agents.default.deny[1]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SettingPath(Vec<PathSegment>);

/// One step of a [`SettingPath`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathSegment {
    /// A name in a table.
    Key(String),
    /// A position in a list, from 0.
    Index(usize),
}

impl SettingPath {
    /// The path of the setting `name` in this table.
    #[must_use]
    pub fn key(mut self, name: impl Into<String>) -> Self {
        self.0.push(PathSegment::Key(name.into()));
        self
    }

    /// The path of an item of this list.
    #[must_use]
    pub fn index(mut self, position: usize) -> Self {
        self.0.push(PathSegment::Index(position));
        self
    }

    /// This path, and then `rest`.
    #[must_use]
    pub fn join(mut self, rest: &Self) -> Self {
        self.0.extend_from_slice(&rest.0);
        self
    }

    /// Its steps, outermost first.
    pub fn segments(&self) -> &[PathSegment] {
        &self.0
    }
}

impl From<&str> for SettingPath {
    fn from(name: &str) -> Self {
        Self::default().key(name)
    }
}

impl fmt::Display for SettingPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_bare = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        for (depth, segment) in self.0.iter().enumerate() {
            let dot = if depth == 0 { "" } else { "." };
            match segment {
                PathSegment::Key(name) if name.chars().all(is_bare) => write!(f, "{dot}{name}")?,
                PathSegment::Key(name) => write!(f, "{dot}{name:?}")?,
                PathSegment::Index(position) => write!(f, "[{position}]")?,
            }
        }
        Ok(())
    }
}
