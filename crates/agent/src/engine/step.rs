//! One attempt at a model call.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use runstream_protocol::{Ending, EventKind, Finish, Message, Role, Status, Usage};

use super::{
    Engine, Stop,
    draft::{Break, Draft},
    seldom::Seldom,
    unless,
};
use crate::{Model, ModelError, ModelErrorKind, ModelRequest, ModelStream};

impl Engine {
    pub(super) async fn step(&mut self) -> Result<(), Stop> {
        self.check_interrupted()?;
        if !self.has_steps_left() && !Box::pin(self.reach_step_limit()).await? {
            return Ok(());
        }
        let model = Box::pin(self.prepare_attempt()).await?;
        if let Err(stop) = self.check_interrupted() {
            let nothing = Message::new(Role::Assistant, Vec::new());
            return self.break_off(stop, nothing, Usage::default()).await;
        }
        let mut draft = Draft::new(&self.guards.answer).stopping_at(&self.state.options().stop);
        let stream = self.ask_model(&*model);
        let outcome = match self.is_probing() {
            false => self.read_response(stream, &mut draft).await,
            true => match Box::pin(self.probe(&*model, stream, &mut draft)).await {
                Ok(()) => return Ok(()),
                failed => failed,
            },
        };
        Box::pin(self.conclude_attempt(&*model, draft, outcome)).await
    }

    /// Brings the view up to date, and announces the attempt. It gives the model to ask.
    async fn prepare_attempt(&mut self) -> Result<Arc<dyn Model>, Stop> {
        self.check_may_go_on()?;
        let (step, fallback) = (self.state.steps_answered() + 1, self.fallback_to_use());
        let is_new_model = fallback != self.state.fallback();
        self.search.take_if(|_| is_new_model);
        match self.search {
            Some(_) => self.compact_as_remedy().await?,
            None => self.compact_if_large().await?,
        }
        self.check_may_go_on()?;
        let is_last = self.is_top && step >= self.config.max_steps;
        if is_last {
            self.inbox.close_steering();
        }
        self.join_steering().await?;
        self.ask_again_if_silent().await;

        let model = self.model(fallback).clone();
        if is_new_model || self.state.discards().is_empty() {
            self.report_unaccepted_files(&*model).await;
        }
        self.emit(EventKind::step(step, model.name(), fallback, self.attempt_tokens(), is_last))
            .await;
        Ok(model)
    }

    fn ask_model(&self, model: &dyn Model) -> ModelStream {
        model.stream(ModelRequest {
            instructions: self.instructions(),
            messages: &self.messages_for(model),
            tools: &self.toolbox().definitions,
            settings: &self.step_settings(),
            output_schema: self.output_schemas().next().map(|schema| &schema.json),
            cache_key: Some(&self.cache_key()),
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
        while !draft.has_met_stop() {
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
            if interruption.may_be_ready() || self.config.budget.time_ms.is_some() {
                self.check_interrupted()?;
            }
        }
        Box::pin(unless(poll_fn(|cx| interruption.poll(cx)), draft.complete())).await??;
        draft.check_is_answer()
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
        let usage = draft.usage(model, self.attempt_tokens(), &outcome);
        let error = match outcome {
            Ok(()) => {
                self.keep_remedy().await;
                let wants_json = self.output_schemas().next().is_some();
                self.emit(draft.into_response(usage, wants_json)).await;
                return Ok(());
            }
            Err(Break::Stopped(stop)) => {
                return self.break_off(stop, draft.into_partial(), usage).await;
            }
            Err(Break::Failed(error)) => error,
        };
        let wait = match self.retry_delay(&error) {
            Some(wait) => wait,
            None => match self.next_remedy(&error) {
                Ok(()) => Duration::ZERO,
                Err(cause) => return self.give_up(cause, draft, usage).await,
            },
        };
        drop(draft);
        // The wait starts now, so that a slow reader does not lengthen it.
        let timer = tokio::time::sleep(wait);
        self.emit(EventKind::new_step_discarded(error.into(), wait.as_millis() as u64, usage))
            .await;
        unless(self.interruption(), timer).await
    }

    /// A prompt that a filter has declined is a refusal, and no failure.
    async fn give_up(
        &mut self,
        mut error: ModelError,
        draft: Draft,
        usage: Usage,
    ) -> Result<(), Stop> {
        if error.kind == ModelErrorKind::ContentFilter {
            let words = draft.finish().is_none().then(|| error.into());
            self.emit(draft.into_refusal(usage, words)).await;
            return Ok(());
        }
        if let earlier @ 1.. = self.state.discards().len() {
            error.message += &format!(" (Gave up after {} attempts.)", earlier + 1);
        }
        let stop = Stop::End(Ending::failed(error.into()));
        self.break_off(stop, draft.into_partial(), usage).await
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
