//! Values that a run passes on to whoever shows it.

use derive_new::new;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{CallId, Decision, EventKind, Part, PartKind, is_default};

/// The `format` and `name` under which an outside agent's history keeps a decision.
const DECISION: (&str, &str) = ("runstream", "decision");

/// A value for the front end, from a tool or an outside agent. No model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Data {
    /// What kind of value it is, such as `weather`.
    #[new(into)]
    pub name: String,
    /// Any JSON.
    pub value: Value,
    /// Later data with the same name and id takes its place on the screen.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// It is for showing as it comes, and is part of no message.
    #[new(default)]
    #[serde(default, skip_serializing_if = "is_default")]
    pub transient: bool,
    /// The call that it is from, or about.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<CallId>,
    /// Present if `value` is a frame of an outside agent's format, such as `ag-ui`.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// Another event says the same, so only readers of `format` need this one.
    #[new(default)]
    #[serde(default, skip_serializing_if = "is_default")]
    pub echo: bool,
}

impl Data {
    /// Has it take the place of earlier data with the same name and id.
    #[must_use]
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Keeps it out of the messages that a front end stores.
    #[must_use]
    pub fn transient(self) -> Self {
        Self { transient: true, ..self }
    }

    pub(crate) fn of_decision(call_id: &CallId, decision: &Decision) -> Self {
        let (format, name) = DECISION;
        let (call_id, format) = (Some(call_id.clone()), Some(format.into()));
        Self { call_id, format, echo: true, ..Self::new(name, json!(decision)) }
    }

    /// The decision on `call_id`, if that is what it keeps.
    #[doc(hidden)]
    pub fn decision(&self) -> Option<Decision> {
        let is_one = (self.format.as_deref()?, &*self.name) == DECISION;
        is_one.then(|| Decision::deserialize(&self.value).ok())?
    }
}

impl From<Data> for EventKind {
    fn from(data: Data) -> Self {
        Self::new_data(Box::new(data))
    }
}

impl From<Data> for Part {
    fn from(data: Data) -> Self {
        PartKind::Data(Box::new(data)).into()
    }
}
