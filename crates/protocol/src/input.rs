use derive_new::new;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{CallId, is_default, newer::wire_enum};

wire_enum! {
    /// Why a call waits for someone outside the run.
    growing InputReason {
        /// The call needs permission: approve or deny it.
        Approval,
        /// The model asks the user something: answer or deny it.
        Question,
        /// The client runs this tool: answer with its result, or deny it.
        ClientTool,
    }
}

/// A call that waits for a [`Decision`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct InputRequest {
    /// The call to decide on.
    #[new(into)]
    pub call_id: CallId,
    /// The tool's name.
    #[new(into)]
    pub tool: String,
    /// Exactly what the tool would be given.
    pub arguments: Value,
    /// What is wanted.
    pub reason: InputReason,
    /// For an approval, the permission rule that "always" stands for. It covers this call, and for a
    /// well-known command such as `cargo test`, the same with other arguments.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// For an approval, why the call asks though a rule may seem to allow it.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caution: Option<String>,
}

/// The answer to an [`InputRequest`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::VariantNames)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "action", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Run the call.
    #[non_exhaustive]
    Approve {
        /// Arguments in place of the model's. They are validated and pass the deny rules again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        arguments: Option<Value>,
        /// Also approve later calls that the request's `rule` covers.
        #[serde(default, skip_serializing_if = "is_default")]
        always: bool,
        /// The front end's fields, in place of those that the run has had so far.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        fields: Option<Box<Map<String, Value>>>,
    },
    /// Do not run the call.
    #[non_exhaustive]
    Deny {
        /// What the model is told.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// The front end's fields, in place of those that the run has had so far.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        fields: Option<Box<Map<String, Value>>>,
    },
    /// Give the call its result.
    #[non_exhaustive]
    Answer {
        /// A string reaches the model as it is, and any other value as JSON.
        output: Value,
        /// The client's tool failed, and `output` says why.
        #[serde(default, skip_serializing_if = "is_default")]
        is_error: bool,
        /// The front end's fields, in place of those that the run has had so far.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        fields: Option<Box<Map<String, Value>>>,
    },
}

impl Decision {
    /// Approves the call as the model wrote it.
    pub fn approve() -> Self {
        Self::Approve { arguments: None, always: false, fields: None }
    }

    /// Approves the call and every later one that the request's `rule` covers.
    pub fn approve_always() -> Self {
        Self::Approve { arguments: None, always: true, fields: None }
    }

    /// Approves the call with other arguments.
    pub fn approve_with(arguments: Value) -> Self {
        Self::Approve { arguments: Some(arguments), always: false, fields: None }
    }

    /// Refuses the call. The model hears `reason`, unless it is blank.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::Deny {
            reason: Some(reason.into()).filter(|reason| !reason.trim().is_empty()),
            fields: None,
        }
    }

    /// Answers a question, or gives a client tool's result.
    pub fn answer(output: impl Into<Value>) -> Self {
        Self::Answer { output: output.into(), is_error: false, fields: None }
    }

    /// Reports that a client tool failed.
    pub fn fail(error: impl Into<String>) -> Self {
        Self::Answer { output: Value::String(error.into()), is_error: true, fields: None }
    }

    /// Sends the front end's fields along, in place of those that the run has had so far.
    #[must_use]
    pub fn with_fields(mut self, given: Map<String, Value>) -> Self {
        let (Self::Approve { fields, .. }
        | Self::Deny { fields, .. }
        | Self::Answer { fields, .. }) = &mut self;
        *fields = Some(Box::new(given));
        self
    }

    /// The front end's fields that came with it.
    pub fn fields(&self) -> Option<&Map<String, Value>> {
        let (Self::Approve { fields, .. }
        | Self::Deny { fields, .. }
        | Self::Answer { fields, .. }) = self;
        fields.as_deref()
    }

    /// Whether this kind of decision can settle a request made for `reason`.
    pub fn fits(&self, reason: InputReason) -> bool {
        match self {
            Self::Approve { .. } => reason == InputReason::Approval,
            Self::Answer { .. } => reason != InputReason::Approval,
            Self::Deny { .. } => true,
        }
    }
}
