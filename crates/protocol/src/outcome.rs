use derive_new::new;
use serde::{Deserialize, Serialize};

use crate::{Usage, newer::wire_enum};

wire_enum! {
    /// How one model response ended.
    growing Finish {
        /// The model had said all it wanted to.
        Stop,
        /// The response holds at least one call to run.
        ToolCalls,
        /// The output limit cut it short.
        Length,
        /// The model or the provider's filter declined.
        Refusal,
        /// The provider paused a long turn, and goes on when the response is sent back.
        Continue,
        /// The step failed for good.
        Error,
        /// The run was stopped during the step.
        Cancelled,
    }
}

wire_enum! {
    /// Where a run stands. `run_completed` carries one of the last three.
    Status {
        /// It has not ended and waits for nobody.
        Running,
        /// It was stopped with its log left open. Only a response has this.
        #[cfg_attr(feature = "schema", schemars(skip))]
        Suspended,
        /// It cannot go on without input.
        Paused,
        /// It ended with an output.
        Completed,
        /// It ended with an error.
        Failed,
        /// It was cancelled.
        Cancelled,
    }
}

wire_enum! {
    /// Why a run ended.
    growing StopReason {
        /// The model answered.
        Answer,
        /// The output limit cut the answer short.
        Length,
        /// The model declined.
        Refusal,
        /// The step limit was reached, and the output is the fallback message, or JSON that fits
        /// the output schema.
        MaxSteps,
        /// A budget was used up.
        Budget,
        /// A guardrail blocked the input or the answer.
        Guardrail,
        /// Something failed; the error says what.
        Error,
        /// The caller cancelled it.
        Cancelled,
    }
}

wire_enum! {
    /// Why a call has no output.
    growing FailureKind {
        /// The tool returned an error or panicked.
        Error,
        /// No tool has that name.
        UnknownTool,
        /// The arguments were not JSON, or did not fit the schema. Nothing ran.
        InvalidArguments,
        /// The tool ran past its time-out and was stopped.
        Timeout,
        /// The run was stopped while the tool ran.
        Cancelled,
        /// The run ended before the tool started.
        NotStarted,
        /// The process died while the tool ran. It may have taken effect.
        OutcomeUnknown,
        /// The tool needs a secret that the run's user does not have.
        MissingSecret,
    }
}

wire_enum! {
    /// How much a `log` event matters.
    growing Level {
        /// Detail for whoever debugs the agent.
        Debug,
        /// Ordinary progress.
        Info,
        /// Something went wrong, and the run goes on.
        Warn,
        /// Something failed.
        Error,
    }
}

wire_enum! {
    /// Who put a `user_message` into a live run.
    growing MessageSource {
        /// The user, by steering.
        User,
        /// The runtime, to tell the model something.
        Runtime,
    }
}

wire_enum! {
    /// Why a run goes on from an earlier log.
    growing ResumeReason {
        /// It was paused.
        Input,
        /// Its process died.
        Crash,
        /// It was suspended.
        Handover,
    }
}

/// A failure as it is logged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ErrorInfo {
    /// A fixed name for the kind of failure, such as `rate_limited`.
    #[new(into)]
    pub code: String,
    /// The cause, and what to do about it.
    #[new(into)]
    pub message: String,
}

/// What a run has used so far, its sub-agents included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Summary {
    /// Steps begun. A step that is tried again counts once.
    pub steps: u32,
    /// Calls that a model made, whether or not they ran.
    pub tool_calls: u32,
    /// Over every attempt and compaction.
    pub usage: Usage,
    /// Working time, without pauses and waits for input.
    pub duration_ms: u64,
}

/// How a log is to end.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    /// Why.
    pub stop_reason: StopReason,
    /// Present exactly when the run fails.
    pub error: Option<ErrorInfo>,
}

impl Ending {
    /// The error code of a run that used up a budget.
    pub const BUDGET: &str = "budget";
    /// The error code of a run that a guardrail blocked.
    pub const GUARDRAIL: &str = "guardrail";

    /// An ending that is no failure.
    pub fn because(stop_reason: StopReason) -> Self {
        Self { stop_reason, error: None }
    }

    /// A failure, whose stop reason follows from its code.
    pub fn failed(error: ErrorInfo) -> Self {
        let stop_reason = match error.code.as_str() {
            Self::BUDGET => StopReason::Budget,
            Self::GUARDRAIL => StopReason::Guardrail,
            _ => StopReason::Error,
        };
        Self { stop_reason, error: Some(error) }
    }

    /// The status that the run ends with.
    pub fn status(&self) -> Status {
        match self.stop_reason {
            StopReason::Cancelled => Status::Cancelled,
            StopReason::Budget | StopReason::Guardrail | StopReason::Error => Status::Failed,
            StopReason::Other if self.error.is_some() => Status::Failed,
            _ => Status::Completed,
        }
    }
}
