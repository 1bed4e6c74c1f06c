//! From the settings that were asked for to the nearest that a model takes.

use runstream_agent::{ModelRequest, ReasoningEffort, ToolChoice};
use serde::Deserialize;

use super::{AnswerSchema, ForcedTools, Temperature, Traits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
}

impl Effort {
    pub(super) const ALL: [Self; 6] =
        [Self::None, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::XHigh];

    pub(super) fn name(self) -> &'static str {
        ["none", "minimal", "low", "medium", "high", "xhigh"][self as usize]
    }
}

impl From<ReasoningEffort> for Effort {
    fn from(effort: ReasoningEffort) -> Self {
        match effort {
            ReasoningEffort::None => Self::None,
            ReasoningEffort::Minimal => Self::Minimal,
            ReasoningEffort::Low => Self::Low,
            ReasoningEffort::Medium => Self::Medium,
            ReasoningEffort::High => Self::High,
            _ => Self::XHigh,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "the name of a level, or a budget in tokens")]
pub(crate) enum EffortValue {
    Level(String),
    Budget(u32),
}

impl Traits {
    /// The effort to send, if any.
    pub(crate) fn effort(&self, request: ModelRequest<'_>) -> Option<Effort> {
        let asked = request.settings.reasoning_effort.map(Effort::from);
        let must_stop =
            self.forces_a_call(request) && self.forced_tools == ForcedTools::WithoutReasoning;
        // An effort that was asked for is not given up in every step for the sake of tools.
        let should_stop = self.tools_stop_reasoning && !request.tools.is_empty() && asked.is_none();
        let wants_none = must_stop || should_stop || asked == Some(Effort::None);
        if wants_none && self.efforts.contains(&Effort::None) {
            return Some(Effort::None);
        }
        let asked = asked?;
        let levels = || self.efforts.iter().copied().filter(|level| *level != Effort::None);
        levels().filter(|level| *level >= asked).min().or(levels().max())
    }

    pub(crate) fn effort_value(&self, effort: Effort) -> EffortValue {
        let given = self.effort_values.get(&effort).cloned();
        given.unwrap_or_else(|| EffortValue::Level(effort.name().into()))
    }

    /// For dialects that have no budgets.
    pub(crate) fn effort_level(&self, effort: Effort) -> String {
        match self.effort_value(effort) {
            EffortValue::Level(level) => level,
            EffortValue::Budget(_) => effort.name().into(),
        }
    }

    /// The temperature to send beside this effort.
    pub(crate) fn temperature(
        &self,
        request: ModelRequest<'_>,
        effort: Option<Effort>,
    ) -> Option<f64> {
        let reasons = effort.map_or(self.reasons_by_default, |effort| effort != Effort::None);
        request.settings.temperature.filter(|_| match self.temperature {
            Temperature::Always | Temperature::Optional => true,
            Temperature::WithoutReasoning => !reasons,
            Temperature::Never => false,
        })
    }

    /// The choice to send. It is `Auto` where the prompt has to ask for the call.
    pub(crate) fn tool_choice<'a>(&self, request: ModelRequest<'a>) -> &'a ToolChoice {
        match &request.settings.tool_choice {
            _ if request.tools.is_empty() => &ToolChoice::None,
            ToolChoice::Required | ToolChoice::Tool(_)
                if self.forced_tools == ForcedTools::Never =>
            {
                &ToolChoice::Auto
            }
            choice => choice,
        }
    }

    pub(crate) fn forces_a_call(&self, request: ModelRequest<'_>) -> bool {
        matches!(self.tool_choice(request), ToolChoice::Required | ToolChoice::Tool(_))
    }

    /// The answer's schema, where the provider can be asked to enforce it.
    pub(crate) fn answer_schema<'a>(
        &self,
        request: ModelRequest<'a>,
    ) -> Option<&'a serde_json::Value> {
        request.output_schema.filter(|_| match self.answer_schema {
            AnswerSchema::Always => true,
            AnswerSchema::WithoutTools => {
                request.tools.is_empty() && request.settings.provider_tools.is_empty()
            }
            AnswerSchema::Never => false,
        })
    }
}
