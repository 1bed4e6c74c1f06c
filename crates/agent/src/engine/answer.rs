//! Decides whether the run ends with what the model has said. If the answer is not fit to use, or
//! was cut off, the model is told and the loop goes on.

use runstream_protocol::{
    EventKind, Finish, Message, MessageSource, Role, StopReason, ToolChoice, Usage,
};
use serde_json::Value;

use super::{Engine, Stop, unless};
use crate::ModelErrorKind;

/// How often in a row the model is asked to put something right.
const MAX_CORRECTIONS: u32 = 2;
/// After this many empty responses, the same request is not likely to fare better.
const EMPTY_BEFORE_NOTICE: usize = 2;

const EMPTY_NOTICE: &str = "Your response was empty. Go on, or give your answer.";
const LAST_STEP_NOTICE: &str =
    "You have reached the step limit. Call no more tools, and answer now with only the JSON.";

impl Engine {
    /// Adds a notice from the runtime to the conversation.
    pub(super) fn add_notice(&mut self, notice: String) -> impl Future<Output = ()> + use<> {
        self.emit(EventKind::new_user_message(Message::user(notice), MessageSource::Runtime))
    }

    /// Tells the model what has become of the work that its calls left going.
    pub(super) async fn add_notices_of_tools(&mut self) {
        let (run, view) = (self.run_context(), self.state.view());
        let notices: Vec<_> =
            self.toolbox().companions().filter_map(|tool| tool.notice(&run, view)).collect();
        for notice in notices {
            self.add_notice(notice).await;
        }
    }

    /// As [`Engine::add_notice`], unless the model has had this notice since it last spoke.
    async fn add_notice_once(&mut self, notice: &str) {
        let mut unanswered = self.state.view().iter().rev().take_while(|it| it.role == Role::User);
        if !unanswered.any(|message| message.text() == notice) {
            self.add_notice(notice.to_owned()).await;
        }
    }

    /// Ends the run, unless the answer is not fit to use or the user has said more meanwhile.
    pub(super) async fn consider_answer(&mut self, reason: StopReason) -> Result<(), Stop> {
        if let Err((problem, instruction)) =
            unless(self.interruption(), self.check_answer(reason)).await?
        {
            let hopeless = reason != StopReason::Answer || !self.has_steps_left();
            if hopeless || self.state.corrections() >= MAX_CORRECTIONS {
                let message = match self.has_steps_left() {
                    true => format!("{problem} (the model stopped with: {reason})"),
                    false => format!("{problem} (the run is at its step limit)"),
                };
                return Err(Stop::failed("invalid_output", message));
            }
            self.add_notice(format!("{problem}\n{instruction}")).await;
            return Ok(());
        }
        let could_go_on = self.is_top && self.has_steps_left();
        match self.check_limits() {
            Ok(()) | Err(Stop::Suspend) if could_go_on && !self.inbox.close_if_empty() => {
                self.join_steering().await
            }
            _ if self.is_past_step_limit() => Err(Stop::because(StopReason::MaxSteps)),
            _ if reason == StopReason::Length && self.state.output().trim().is_empty() => {
                let message = "The output limit was reached before the model wrote any answer. \
                    Raise `max_output_tokens`, or lower the reasoning effort.";
                Err(Stop::failed(&ModelErrorKind::EmptyResponse.to_string(), message))
            }
            _ => Err(Stop::because(reason)),
        }
    }

    /// The error says what is wrong, and what the model is to do about it.
    async fn check_answer(&self, reason: StopReason) -> Result<(), (String, &'static str)> {
        let missing = match self.binding_tool_choice() {
            _ if reason != StopReason::Answer => None,
            ToolChoice::Required => Some("a tool".to_owned()),
            ToolChoice::Tool(name) => Some(format!("`{name}`")),
            _ => None,
        };
        if let Some(tool) = missing {
            return Err((format!("The response had to call {tool}, and did not."), "Call it now."));
        }
        self.check_output().await.map_err(|mismatch| {
            let problem = format!("The answer does not fit the output schema: {mismatch}");
            (problem, "Answer again, with only the JSON.")
        })
    }

    async fn check_output(&self) -> Result<(), String> {
        let answer = self.state.output();
        for schema in self.output_schemas() {
            let value: Result<Value, _> = serde_json::from_str(answer);
            schema.check(&value.map_err(|error| format!("it is not JSON ({error})"))?)?;
        }
        match &self.agent.setup.validate_output {
            Some(validate) => validate(answer.to_owned()).await,
            None => Ok(()),
        }
    }

    pub(super) fn has_steps_left(&self) -> bool {
        self.state.steps_answered() < self.config.max_steps
    }

    /// Whether the step that [`Engine::reach_step_limit`] adds has been taken.
    fn is_past_step_limit(&self) -> bool {
        self.state.steps_answered() > self.config.max_steps
    }

    /// Gives the fallback message as the answer, through the same events as a model's. That would
    /// fit no output schema, so a run with one gets one more step, with no tools, and this is true.
    pub(super) async fn reach_step_limit(&mut self) -> Result<bool, Stop> {
        if self.output_schemas().next().is_none() {
            let text = self.agent.spec.max_steps_message.clone();
            self.emit(EventKind::new_text_delta(&text)).await;
            let (message, usage) = (Message::assistant(text), Usage::default());
            self.emit(EventKind::new_assistant_message(
                message,
                Finish::Stop,
                usage,
                true,
                Vec::new(),
                None,
            ))
            .await;
            return Ok(false);
        }
        if self.is_past_step_limit() {
            let message =
                "The run reached its step limit with no answer that fits the output schema.";
            return Err(Stop::failed("invalid_output", message));
        }
        self.add_notice_once(LAST_STEP_NOTICE).await;
        Ok(true)
    }

    pub(super) async fn add_notice_if_empty(&mut self) {
        if self.empty_responses() >= EMPTY_BEFORE_NOTICE {
            self.add_notice_once(EMPTY_NOTICE).await;
        }
    }

    pub(super) async fn report_cut_off(&mut self, tools: &[String]) -> Result<(), Stop> {
        if self.state.corrections() >= MAX_CORRECTIONS {
            return self.consider_answer(StopReason::Length).await;
        }
        let notice = format!(
            "Your response reached the output limit, and your call to `{}` was cut off and did \
             not run. Try again with shorter arguments, or in several calls.",
            tools.join("`, `")
        );
        self.add_notice(notice).await;
        Ok(())
    }
}
