//! What a model was given in one step of a stored run.

use derive_new::new;
use serde::{Deserialize, Serialize};

use crate::{DelegationId, Message, StepSettings, ToolDefinition};

/// In whose log a step is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct StepQuery {
    /// The task of the sub-agent, at any depth, in whose own log the `seq` counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delegation_id: Option<DelegationId>,
}

/// One attempt at a model call, before it was put in its provider's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct StepRequest {
    /// The step's number.
    pub step: u32,
    /// The model's name.
    pub model: String,
    /// The whole system prompt.
    pub instructions: String,
    /// The tools on offer.
    pub tools: Vec<ToolDefinition>,
    /// The settings, without an agent's `extra_body` and `extra_headers`, which can hold keys.
    pub settings: StepSettings,
    /// The branch's conversation, as compaction had left it, and less what this attempt left out.
    pub messages: Vec<Message>,
}
