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
        /// The tool asks the user to fill in a form or to open a page. Answer with the form's
        /// content, approve to accept without any, or deny.
        Elicitation,
        /// The tool needs the user's consent at `url`. The run goes on by itself after that.
        Authorization,
    }
}

impl InputReason {
    /// Whether it is the tool that asks, having started, and so starts again after the decision.
    pub fn is_from_tool(self) -> bool {
        matches!(self, Self::Elicitation | Self::Authorization)
    }

    /// The kinds of decision that settle such a request, in words.
    #[doc(hidden)]
    pub fn actions(self) -> &'static str {
        match self {
            Self::Approval => "`approve` or `deny`",
            Self::Authorization => "consent at its `url`, a plain `approve`, or `deny`",
            Self::Elicitation => "`answer`, a plain `approve`, or `deny`",
            _ => "`answer` or `deny`",
        }
    }
}

/// What a tool puts to the user. It is empty for an approval, a question or a client's tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Prompt {
    /// What a tool that asks says to the user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The JSON Schema of the form to fill in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Map<String, Value>>,
    /// The page for the user to open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The tool's own note of how far it has come. It means nothing to a client.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
}

impl Prompt {
    /// The form as this decision fills it in, with the defaults of the fields that it leaves out.
    /// `None` if there is no form, or the decision refuses it.
    pub fn content(&self, decision: &Decision) -> Option<Value> {
        let fields = self.schema.as_ref()?.get("properties").and_then(Value::as_object);
        let mut content = match decision {
            Decision::Answer { output: Value::Object(given), .. } => given.clone(),
            Decision::Answer { output, .. } => return Some(output.clone()),
            Decision::Approve { .. } => Map::new(),
            Decision::Deny { .. } => return None,
        };
        for (name, field) in fields.into_iter().flatten() {
            if let Some(default) = field.get("default") {
                content.entry(name).or_insert_with(|| default.clone());
            }
        }
        Some(content.into())
    }
}

/// A tool's request, with the decision that it got.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answered {
    /// What the tool asked.
    pub request: InputRequest,
    /// What the user said.
    pub decision: Decision,
}

impl Answered {
    /// Whether the user went along with the request.
    pub fn is_accepted(&self) -> bool {
        !matches!(self.decision, Decision::Deny { .. } | Decision::Answer { is_error: true, .. })
    }

    /// The form as the user accepted it, with its defaults. It fits the form's schema.
    pub fn content(&self) -> Option<Value> {
        self.request.prompt.content(&self.decision).filter(|_| self.is_accepted())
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
    /// What the tool says, if it is the tool that asks.
    #[new(default)]
    #[serde(flatten)]
    pub prompt: Box<Prompt>,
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
        /// The user dismissed an elicitation, and did not say no to it.
        #[serde(default, skip_serializing_if = "is_default")]
        cancelled: bool,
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
            cancelled: false,
            fields: None,
        }
    }

    /// Dismisses an elicitation with neither a yes nor a no. Any other request is refused.
    pub fn cancel() -> Self {
        Self::Deny { reason: None, cancelled: true, fields: None }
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
            Self::Approve { arguments: None, .. } if reason.is_from_tool() => true,
            Self::Approve { .. } => reason == InputReason::Approval,
            Self::Answer { .. } => {
                !matches!(reason, InputReason::Approval | InputReason::Authorization)
            }
            Self::Deny { .. } => true,
        }
    }
}
