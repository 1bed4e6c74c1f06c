//! The credentials of the user that a run is for.

use std::{collections::BTreeMap, fmt, sync::Arc};

/// One user's secrets, by name. They are given to a run, and are never logged or shown to a model.
#[derive(Clone, Default)]
#[must_use]
pub struct Secrets {
    holder: Arc<str>,
    values: Arc<BTreeMap<String, Result<String, String>>>,
}

impl Secrets {
    /// None yet, of the one whom `holder` names. Runs with different holders share no connection
    /// that a secret has opened.
    pub fn of(holder: impl Into<Arc<str>>) -> Self {
        Self { holder: holder.into(), values: Arc::default() }
    }

    /// Adds one.
    pub fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.values).insert(name.into(), Ok(value.into()));
        self
    }

    /// Adds one that is stored and cannot be read, for this reason.
    pub fn with_unreadable(mut self, name: impl Into<String>, why: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.values).insert(name.into(), Err(why.into()));
        self
    }

    /// Whose they are.
    pub fn holder(&self) -> &str {
        &self.holder
    }

    /// The value of one, or a sentence that says why there is none.
    pub fn get(&self, name: &str) -> Result<&str, String> {
        match self.values.get(name) {
            Some(Ok(value)) => Ok(value),
            Some(Err(why)) => Err(format!("The user's secret `{name}` cannot be read. {why}")),
            None => Err(format!("The run's user has no secret `{name}`.")),
        }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
    }
}
