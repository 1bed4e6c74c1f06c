//! One attempt at a model call: prepare the request, stream the response, and log how it ended.
//!
//! A failed attempt is logged as `step_discarded`, after which the loop comes back here. [`retry`]
//! decides the wait and the model, and [`response`] turns the model's events into the log's.

mod poll_on_wake;
mod response;
mod retry;

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use runstream_protocol::{Ending, EventKind, Finish, Message, Role, Status, Usage};

pub(super) use poll_on_wake::PollOnWake;
pub(super) use response::{AttemptError, ResponseBuilder};
pub(super) use retry::{DEFAULT_RETRIES, is_transient};

use super::{Engine, Stop, unless};
use crate::{Model, ModelError, ModelErrorKind, ModelRequest, ModelStream};

impl Engine {
    pub(super) async fn call_model(&mut self) -> Result<(), Stop> {
        self.check_interrupted()?;
        if !self.has_steps_left() && !Box::pin(self.reach_step_limit()).await? {
            return Ok(());
        }
        let model = Box::pin(self.prepare_attempt()).await?;
        if let Err(stop) = self.check_interrupted() {
            let nothing = Message::new(Role::Assistant, Vec::new());
            return self.abort_step(stop, nothing, Usage::default()).await;
        }
        let mut response =
            ResponseBuilder::new(&self.guards.answer).stopping_at(&self.state.options().stop);
        let stream = self.ask_model(&*model);
        let outcome = match self.is_probing() {
            false => self.read_response(stream, &mut response).await,
            true => match Box::pin(self.probe(&*model, stream, &mut response)).await {
                Ok(()) => return Ok(()),
                failed => failed,
            },
        };
        Box::pin(self.conclude_attempt(&*model, response, outcome)).await
    }

    /// Brings the view up to date, and announces the attempt. It gives the model to ask.
    async fn prepare_attempt(&mut self) -> Result<Arc<dyn Model>, Stop> {
        self.check_limits()?;
        let (step, fallback) = (self.state.steps_answered() + 1, self.fallback_to_use());
        let is_new_model = fallback != self.state.fallback();
        self.recovery.take_if(|_| is_new_model);
        if self.agent.has_varying_tools && !self.hooks_have_planned(step) {
            Box::pin(self.refresh_tools()).await?;
        }
        if self.needs_plan(step) {
            Box::pin(self.plan_step(step)).await?;
        }
        self.offer_search();
        match self.recovery {
            Some(_) => self.compact_to_recover().await?,
            None => self.compact_if_large().await?,
        }
        self.check_limits()?;
        let is_last = self.is_top && step >= self.config.max_steps;
        if is_last {
            self.inbox.close_steering();
        }
        self.join_steering().await?;
        self.add_notice_if_empty().await;
        if self.agent.keeps_state && self.is_top {
            self.add_notices_of_tools().await;
        }

        let model = self.model(fallback).clone();
        if is_new_model || self.state.discards().is_empty() {
            self.report_unaccepted_files(&*model).await;
        }
        let started = EventKind::step(step, model.name(), fallback, self.attempt_tokens(), is_last);
        self.emit(self.with_given(started, &*model)).await;
        Ok(model)
    }

    fn ask_model(&self, model: &dyn Model) -> ModelStream {
        let messages = self.messages_for(model);
        model.stream(ModelRequest {
            instructions: self.instructions(),
            messages: &messages,
            shared: Some(&messages),
            tools: &self.toolbox().definitions,
            settings: &self.step_settings(),
            output_schema: self.output_schemas().next().map(|schema| &schema.json),
            cache_key: Some(&self.cache_key()),
            secrets: &self.resources.secrets,
        })
    }

    /// The hot path. The stream is dropped on return, before anything more is logged.
    async fn read_response(
        &mut self,
        mut stream: ModelStream,
        response: &mut ResponseBuilder,
    ) -> Result<(), AttemptError> {
        let interruption = pin!(self.interruption());
        let mut interruption = PollOnWake::new(interruption);
        while !response.has_met_stop() {
            let next = poll_fn(|cx| match stream.as_mut().poll_next(cx) {
                Poll::Ready(item) => Poll::Ready(Ok(item)),
                Poll::Pending => interruption.poll(cx).map(Err),
            });
            let Some(event) = next.await? else { break };
            response.push(event?)?;
            if response.has_unscreened_result() {
                let screening = Box::pin(response.screen_result(&self.guards));
                unless(poll_fn(|cx| interruption.poll(cx)), screening).await??;
            }
            self.emit_shown(response).await;
            // A timer cannot fire while this task does not yield, so time is checked regardless.
            if interruption.may_be_ready() || self.config.budget.time_ms.is_some() {
                self.check_interrupted()?;
            }
        }
        Box::pin(unless(poll_fn(|cx| interruption.poll(cx)), response.complete())).await??;
        response.check_is_answer()
    }

    /// Emits the provisional events that the response has ready. None is held across a wait, which would
    /// copy it into the run's state.
    async fn emit_shown(&mut self, response: &mut ResponseBuilder) {
        while let Some(taken) = response.next_event().map(|kind| self.emit(kind)) {
            taken.await;
        }
    }

    async fn conclude_attempt(
        &mut self,
        model: &dyn Model,
        mut response: ResponseBuilder,
        outcome: Result<(), AttemptError>,
    ) -> Result<(), Stop> {
        self.emit_shown(&mut response).await;
        let usage = response.usage(model, self.attempt_tokens(), &outcome);
        let mut error = match outcome {
            Ok(()) => {
                self.keep_reduction().await;
                let wants_json = self.output_schemas().next().is_some();
                self.emit(response.into_response(usage, wants_json)).await;
                return Ok(());
            }
            Err(AttemptError::Stopped(stop)) => {
                return self.abort_step(stop, response.into_partial(), usage).await;
            }
            Err(AttemptError::Failed(error)) => error,
        };
        // A notice may quote only a part of the error, which could be a part of a secret.
        self.resources.secrets.mask_in_place(&mut error.message);
        if self.state.is_bound_by_text() {
            return self.give_up(error, response, usage).await;
        }
        let wait = match self.retry_delay(&error) {
            Some(wait) => wait,
            None => match self.next_reduction(&error) {
                Ok(()) => Duration::ZERO,
                Err(cause) => return self.give_up(cause, response, usage).await,
            },
        };
        drop(response);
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
        response: ResponseBuilder,
        usage: Usage,
    ) -> Result<(), Stop> {
        if error.kind == ModelErrorKind::ContentFilter {
            let words = response.finish().is_none().then(|| error.into());
            self.emit(response.into_refusal(usage, words)).await;
            return Ok(());
        }
        if let earlier @ 1.. = self.state.discards().len() {
            error.message += &format!(" (Gave up after {} attempts.)", earlier + 1);
        }
        let stop = Stop::End(Ending::failed(error.into()));
        self.abort_step(stop, response.into_partial(), usage).await
    }

    /// A step that ends the run still gets its message. A suspended one is left to be tried again.
    pub(super) async fn abort_step(
        &mut self,
        stop: Stop,
        said: Message,
        usage: Usage,
    ) -> Result<(), Stop> {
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
