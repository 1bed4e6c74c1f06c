//! One attempt at a model call.

use std::{borrow::Cow, future::poll_fn, pin::pin, task::Poll};

use runstream_protocol::{Ending, EventKind, Finish, Message, Role, Status, Usage};

use super::{
    Engine, Stop,
    draft::{Break, Draft},
    seldom::Seldom,
    unless,
};
use crate::{Model, ModelRequest, ModelSettings, ModelStream, ToolChoice};

impl Engine {
    pub(super) async fn step(&mut self) -> Result<(), Stop> {
        self.check_interrupted()?;
        if !self.has_steps_left() {
            self.answer_at_step_limit().await;
            return Ok(());
        }
        self.check_may_go_on()?;
        if self.should_compact() {
            Box::pin(self.compact()).await?;
            self.check_may_go_on()?;
        }
        let (step, fallback) = (self.state.steps_answered() + 1, self.fallback_to_use());
        if self.is_top && step == self.max_steps {
            self.inbox.close_steering();
        }
        Box::pin(self.join_steering()).await?;

        let model = self.model(fallback).clone();
        self.emit(EventKind::new_step_started(step, model.name(), fallback)).await;
        if let Err(stop) = self.check_interrupted() {
            let nothing = Message::new(Role::Assistant, Vec::new());
            return self.break_off(stop, nothing, Usage::default()).await;
        }
        let mut draft = Draft::new(&self.guards.answer);
        let stream = self.ask_model(&*model);
        let outcome = self.read_response(stream, &mut draft).await;
        Box::pin(self.conclude_attempt(&*model, draft, outcome)).await
    }

    fn ask_model(&self, model: &dyn Model) -> ModelStream {
        let setup = &self.agent.setup;
        let forced =
            matches!(setup.settings.tool_choice, ToolChoice::Required | ToolChoice::Tool(_));
        let settings = match forced && self.state.steps_answered() > 0 {
            true => Cow::Owned(ModelSettings {
                tool_choice: ToolChoice::Auto,
                ..setup.settings.clone()
            }),
            false => Cow::Borrowed(&setup.settings),
        };
        model.stream(ModelRequest {
            instructions: &setup.instructions,
            messages: self.state.view(),
            tools: &self.toolbox().definitions,
            settings: &settings,
            output_schema: self.agent.output_schema.as_ref().map(|schema| &schema.json),
            cache_key: None,
        })
    }

    /// The hot path. The stream is dropped on return, before anything more is logged.
    async fn read_response(
        &mut self,
        mut stream: ModelStream,
        draft: &mut Draft,
    ) -> Result<(), Break> {
        let interruption = pin!(self.interruption());
        let mut interruption = Seldom::new(interruption);
        loop {
            let next = poll_fn(|cx| match stream.as_mut().poll_next(cx) {
                Poll::Ready(item) => Poll::Ready(Ok(item)),
                Poll::Pending => interruption.poll(cx).map(Err),
            });
            let Some(event) = next.await? else { break };
            draft.push(event?)?;
            while let Some(kind) = draft.next_event() {
                self.emit(kind).await;
            }
            // A timer cannot fire while this task does not yield, so time is checked regardless.
            if interruption.may_be_ready() || self.budget.time_ms.is_some() {
                self.check_interrupted()?;
            }
        }
        Box::pin(unless(poll_fn(|cx| interruption.poll(cx)), draft.complete())).await?
    }

    async fn conclude_attempt(
        &mut self,
        model: &dyn Model,
        mut draft: Draft,
        outcome: Result<(), Break>,
    ) -> Result<(), Stop> {
        while let Some(kind) = draft.next_event() {
            self.emit(kind).await;
        }
        let usage = draft.usage(model, self.prompt_tokens(), &outcome);
        let mut error = match outcome {
            Ok(()) => {
                self.emit(draft.into_response(usage)).await;
                return Ok(());
            }
            Err(Break::Stopped(stop)) => {
                return self.break_off(stop, draft.into_partial(), usage).await;
            }
            Err(Break::Failed(error)) => error,
        };
        let Some(wait) = self.retry_delay(&error) else {
            if let earlier @ 1.. = self.state.discards().len() {
                error.message += &format!(" (Gave up after {} attempts.)", earlier + 1);
            }
            let stop = Stop::End(Ending::failed(error.into()));
            return self.break_off(stop, draft.into_partial(), usage).await;
        };
        drop(draft);
        // The wait starts now, so that a slow reader does not lengthen it.
        let timer = tokio::time::sleep(wait);
        self.emit(EventKind::new_step_discarded(error.into(), wait.as_millis() as u64, usage))
            .await;
        unless(self.interruption(), timer).await
    }

    /// A step that ends the run still gets its message. A suspended one is left to be tried again.
    async fn break_off(&mut self, stop: Stop, said: Message, usage: Usage) -> Result<(), Stop> {
        if let Stop::End(ending) = &stop {
            let failed = ending.status() == Status::Failed;
            let finish = if failed { Finish::Error } else { Finish::Cancelled };
            let error = ending.error.clone();
            self.emit(EventKind::new_assistant_message(
                said,
                finish,
                usage,
                false,
                Vec::new(),
                error,
            ))
            .await;
        }
        Err(stop)
    }
}
