//! What a model takes: from the bundled table, then from its refusals, and last from the user.

mod correction;
mod effort;
mod table;

use std::{collections::BTreeMap, num::NonZero};

use runstream_agent::ProviderToolName;
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::{
    correction::{Correction, advice, corrections},
    effort::{Effort, EffortValue},
    table::{look_up, makers_name},
};
use crate::ProviderError;

macro_rules! profile {
    ($($(#[$doc:meta])* $key:ident: $kind:ty,)*) => {
        /// Corrections to what Runstream believes that a model takes.
        ///
        /// Its keys are those of `profile` under `[models]` in `runstream.toml`, which the manual's
        /// page on providers lists. A key that is left out keeps its usual value.
        #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "a table")]
        pub struct Profile {
            $(pub(crate) $key: Option<$kind>,)*
        }

        /// A profile in which every key has a value.
        #[derive(Clone, Default)]
        pub(crate) struct Traits {
            $($(#[$doc])* pub(crate) $key: $kind,)*
        }

        impl Traits {
            pub(crate) fn apply(&mut self, profile: &Profile) {
                $(if let Some(value) = &profile.$key { self.$key.clone_from(value); })*
            }
        }

        impl Profile {
            pub(crate) fn merge(&mut self, later: Self) {
                $(if later.$key.is_some() { self.$key = later.$key; })*
            }
        }
    };
}

profile! {
    /// The name by which the model is found in this table and in the prices.
    like: String,
    /// Reasoning and signatures go back only to the family that wrote them.
    family: String,
    efforts: Vec<Effort>,
    /// What is sent for an effort in place of its name.
    effort_values: BTreeMap<Effort, EffortValue>,
    effort_field: EffortField,
    reasons_by_default: bool,
    /// It refuses tools unless it is told not to reason.
    tools_stop_reasoning: bool,
    reasoning_summary: bool,
    encrypted_reasoning: bool,
    /// Its thinking is bound to all that came before it. A request in which that has changed, as it
    /// does after compaction, is refused unless it asks for such thinking to be dropped.
    thinking_binding: bool,
    /// It takes thinking that has no signature back.
    unsigned_reasoning: bool,
    /// It refuses calls that lack `reasoning_content`, even those of another model.
    reasoning_on_calls: bool,
    /// It refuses a step whose first call has no thought signature.
    signed_calls: bool,
    temperature: Temperature,
    forced_tools: ForcedTools,
    tool_choice_none: bool,
    /// The output limit to send where the dialect needs one and the agent has none.
    output_limit: u32,
    output_limit_field: OutputLimitField,
    answer_schema: AnswerSchema,
    /// The most optional properties in an answer's schema that it enforces; 0 for any number.
    answer_optional_properties: usize,
    plain_property_names: bool,
    /// Patterns of media types.
    files: Vec<String>,
    files_in_results: bool,
    pdf_as_url: bool,
    images: ImageLimits,
    cache_key: CacheField,
    cache_marks: bool,
    stream_usage: bool,
    system_prompt: bool,
    /// A call's id is exactly nine letters and digits.
    short_call_ids: bool,
    user_after_results: bool,
    /// Its server shortens a prompt that does not fit, and does not say so.
    cuts_prompts: bool,
    /// The tools that its provider can run for it.
    provider_tools: Vec<ProviderToolName>,
    /// It takes none of those in a request that has other tools.
    provider_tools_alone: bool,
    search_fee: SearchFee,
}

impl Profile {
    /// A profile from a JSON object, such as `{"like": "gpt-5.2", "temperature": "never"}`.
    pub fn from_json(object: Value) -> Result<Self, ProviderError> {
        serde_path_to_error::deserialize(object)
            .map_err(|why| ProviderError::new(format!("the profile is not usable: {why}")))
    }
}

impl Traits {
    pub(crate) fn takes_file(&self, media_type: &str) -> bool {
        self.files.iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(media_type))
    }
}

macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($variants:tt)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub(crate) enum $name { #[default] $($variants)* }
    )*};
}

choices! {
    /// Where Chat Completions carries the effort.
    EffortField { ReasoningEffort, Reasoning, Thinking }
    /// `Optional` is sent until the provider names it as unsupported.
    Temperature { Always, Optional, WithoutReasoning, Never }
    /// Where a call cannot be forced, the prompt asks for it.
    ForcedTools { Always, WithoutReasoning, Never }
    OutputLimitField { MaxTokens, MaxCompletionTokens }
    /// Most servers enforce a schema on the whole response, which rules out tool calls.
    AnswerSchema { WithoutTools, Always, Never }
    /// `PerResponse` is one fee for a response that searched, and `Always` one for every response.
    SearchFee { PerSearch, PerResponse, Always }
    CacheField { None, PromptCacheKey, SessionId }
}

/// Sizes are those of the base64 text. A limit that is left out does not apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct ImageLimits {
    /// Pixels on the longer side.
    pub(crate) side: Option<NonZero<u32>>,
    pub(crate) bytes: Option<NonZero<usize>>,
    pub(crate) total_bytes: Option<NonZero<usize>>,
    pub(crate) count: Option<NonZero<usize>>,
    /// With more images than this, `side_of_many` applies.
    pub(crate) many: Option<usize>,
    pub(crate) side_of_many: Option<NonZero<u32>>,
}
