//! What is said to the model in mid-run: steering, and the runtime's own notices.

use runstream_protocol::{EventKind, Finish, Level, Message, MessageSource, StopReason, Usage};
use serde_json::Value;

use super::{Engine, Stop, unless};
use crate::Refused;

/// How often in a row the model is asked to put something right.
const MAX_CORRECTIONS: u32 = 2;

impl Engine {
    /// Ends the run, unless the answer is misshapen or the user has said more meanwhile.
    pub(super) async fn consider_answer(&mut self, reason: StopReason) -> Result<(), Stop> {
        if let Err(mismatch) = self.check_output() {
            let problem = format!("The answer does not fit the output schema: {mismatch}");
            let hopeless = reason != StopReason::Answer || !self.has_steps_left();
            if hopeless || self.state.corrections() >= MAX_CORRECTIONS {
                let message = format!("{problem} (the model stopped with: {reason})");
                return Err(Stop::failed("invalid_output", message));
            }
            self.tell_model(format!("{problem}\nAnswer again, with only the JSON.")).await;
            return Ok(());
        }
        let could_go_on = self.is_top && self.has_steps_left();
        match self.check_may_go_on() {
            Ok(()) | Err(Stop::Suspend) if could_go_on && !self.inbox.close_if_empty() => {
                self.join_steering().await
            }
            _ => Err(Stop::because(reason)),
        }
    }

    fn check_output(&self) -> Result<(), String> {
        let Some(schema) = &self.agent.output_schema else { return Ok(()) };
        let answer = self.state.output();
        if answer.trim_start().starts_with("```") {
            return Err("it is in a code fence, and must be plain JSON".into());
        }
        let value: Result<Value, _> = serde_json::from_str(answer);
        schema.check(&value.map_err(|error| format!("it is not JSON ({error})"))?)?;
        let read = self.agent.setup.read_output.map_or(Ok(()), |read| read(answer));
        read.map_err(|error| error.to_string())
    }

    pub(super) fn has_steps_left(&self) -> bool {
        self.state.steps_answered() < self.max_steps
    }

    pub(super) async fn report_cut_off(&mut self, tools: &[String]) -> Result<(), Stop> {
        if self.state.corrections() >= MAX_CORRECTIONS {
            return Err(Stop::because(StopReason::Length));
        }
        let notice = format!(
            "Your response reached the output limit, and your call to `{}` was cut off and did \
             not run. Try again with shorter arguments, or in several calls.",
            tools.join("`, `")
        );
        self.tell_model(notice).await;
        Ok(())
    }

    pub(super) fn tell_model(&mut self, notice: String) -> impl Future<Output = ()> + use<> {
        self.emit(EventKind::new_user_message(Message::user(notice), MessageSource::Runtime))
    }

    /// Logs the steering messages that have arrived, once the input guardrails have seen them.
    pub(super) async fn join_steering(&mut self) -> Result<(), Stop> {
        while self.is_top
            && let Some(messages) = self.inbox.peek_steering()
        {
            match unless(self.termination(), self.guards.input.input(messages)).await? {
                Ok(messages) => {
                    self.inbox.settle_steering(Ok(()));
                    for message in messages {
                        self.emit(EventKind::new_user_message(message, MessageSource::User)).await;
                    }
                }
                Err(reason) => {
                    let title = "A guardrail blocked a steering message";
                    self.inbox.settle_steering(Err(Refused::Blocked(reason.clone())));
                    self.emit(EventKind::new_log(Level::Warn, title, reason, None)).await;
                }
            }
        }
        Ok(())
    }

    /// Gives the fallback message as the answer, through the same events as a model's.
    pub(super) async fn answer_at_step_limit(&mut self) {
        let text = self.agent.setup.max_steps_message.clone();
        self.emit(EventKind::new_text_delta(&text)).await;
        let (message, usage) = (Message::assistant(text), Usage::default());
        let synthetic =
            EventKind::new_assistant_message(message, Finish::Stop, usage, true, Vec::new(), None);
        self.emit(synthetic).await;
    }
}
