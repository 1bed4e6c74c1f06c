//! What a regenerated run takes from its original, in memory and on a host alike.

use runstream_protocol::{RunId, RunOptions};
use serde_json::{Map, Value, json};

use super::Request;

impl<Target: Default> Request<Target> {
    /// Another answer to the input of `run`: a sibling with its parent. It also has that run's context,
    /// its user and each of its options, except those that this request sets. For a run that a stored fork
    /// has inherited, name the fork with [`Request::session`].
    pub fn regenerate(run: impl Into<RunId>) -> Self {
        Self { regenerates: Some(run.into()), ..Self::default() }
    }
}

impl<Target> Request<Target> {
    /// The options that it sets, as a request over HTTP has them.
    pub fn options_json(&self) -> Value {
        with_options(self.default_options.clone().into(), json!(self.options))
    }

    /// Fills in a request to regenerate from what its `original` was asked.
    ///
    /// # Errors
    ///
    /// A sentence that names what the request sets, if a regenerated run cannot change that.
    pub fn inherit(mut self, original: Request<()>) -> Result<Self, String> {
        let changes = [
            ("input", !self.input.is_empty()),
            ("history", !self.history.is_empty()),
            ("parent", !self.parent.is_head()),
            ("user", self.user.is_some() && self.user != original.user),
            ("workspace", self.default_options.contains_key("workspace")),
        ];
        if let Some((name, _)) = changes.iter().find(|(_, is_changed)| *is_changed) {
            return Err(format!("A regenerated run has the `{name}` of its original."));
        }
        let defaults = std::mem::take(&mut self.default_options);
        let kept = with_options(json!(original.options), defaults.into());
        let kept: RunOptions = serde_json::from_value(kept).map_err(|it| it.to_string())?;
        Ok(Self {
            input: original.input,
            history: original.history,
            options: self.options.or(kept),
            context: self.context.or(original.context),
            user: original.user,
            parent: original.parent,
            regenerates: None,
            ..self
        })
    }
}

/// Puts each of `changes` in the place of its option. Each limit of the budget counts as an option.
fn with_options(mut options: Value, changes: Value) -> Value {
    let entries = |object: Value| serde_json::from_value::<Map<_, _>>(object).unwrap_or_default();
    for (name, value) in entries(changes) {
        options[&name] = match name.as_str() {
            "budget" => entries(options[&name].take()).into_iter().chain(entries(value)).collect(),
            _ => value,
        };
    }
    options
}
