//! What a run logs before its loop begins, and after the loop has stopped.

use std::sync::{Arc, OnceLock};

use runstream_protocol::{EventKind, Message, Next, RunOptions, RunState, SessionId, Usage};
use serde_json::Value;

use super::{Clock, Generator, Inbox, Signals, Stop, Yielder, unless};
use crate::{
    Agent,
    engine::{Engine, InitialHistory, RunConfig},
    guardrail::Guards,
    permission::Rule,
    run::{BLANK_INPUT, Resources},
};

/// What a new run's `run_started` will hold.
pub(crate) struct RunInput {
    pub(crate) input: Vec<Message>,
    pub(crate) options: RunOptions,
    pub(crate) context: Option<Value>,
    pub(crate) user: Option<String>,
    pub(crate) session_id: Option<SessionId>,
}

/// What a run takes over from the runs above it.
pub(crate) struct Inherited {
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) is_top: bool,
    pub(crate) deny: Vec<Rule>,
    pub(crate) guards: Guards,
    pub(crate) resources: Resources,
}

impl Inherited {
    pub(crate) fn top(inbox: Arc<Inbox>, resources: Resources) -> Self {
        Self { inbox, is_top: true, deny: Vec::new(), guards: Guards::default(), resources }
    }
}

impl Engine {
    /// Begins the run if there is a `run_input`, and continues `state` otherwise.
    pub(crate) fn start(
        agent: &Agent,
        config: RunConfig,
        state: RunState,
        history: InitialHistory,
        run_input: Option<RunInput>,
        signals: Signals,
        inherited: Inherited,
    ) -> Generator {
        let agent = agent.0.clone();
        let yielder = Yielder::default();
        let Resources { secrets, dependencies } = inherited.resources;
        let dependencies = dependencies.and(&agent.setup.dependencies);
        let engine = Self {
            resources: Resources { secrets, dependencies },
            run_context: OnceLock::new(),
            config,
            history,
            recovery: None,
            compact_above: 0,
            clock: Clock::not_before(state.last_time()),
            guards: inherited.guards.with(&agent.setup.guardrails),
            inbox: inherited.inbox,
            is_top: inherited.is_top,
            inherited_deny: inherited.deny,
            yielder: yielder.clone(),
            agent,
            state,
            signals,
        };
        let guard = CloseOnDrop(engine.is_top.then(|| engine.inbox.clone()));
        Generator::new(yielder, Box::pin(Box::new(engine).run(run_input.map(Box::new), guard)))
    }

    /// What only the start or the end needs is boxed, so that it takes no room in between.
    async fn run(
        mut self: Box<Self>,
        run_input: Option<Box<RunInput>>,
        mut guard: CloseOnDrop,
    ) -> Box<Self> {
        let started = match run_input {
            Some(run_input) => Box::pin(self.begin(*run_input)).await,
            None => Box::pin(self.resume()).await,
        };
        let Err(stop) = match (started, self.agent.setup.upstream.clone()) {
            (Ok(()), None) if self.state.options().compact => Box::pin(self.compact_all()).await,
            (Ok(()), None) => self.run_loop().await,
            (Ok(()), Some(upstream)) => Box::pin(self.relay(upstream)).await,
            (Err(stop), _) => Err(stop),
        };
        Box::pin(self.finish(stop)).await;
        guard.0 = None;
        self
    }

    pub(crate) fn into_state(self) -> (RunState, InitialHistory) {
        (self.state, self.history)
    }

    async fn begin(&mut self, run_input: RunInput) -> Result<(), Stop> {
        let RunInput { input, options, context, user: for_user, session_id } = run_input;
        let checked = unless(self.termination(), self.guards.input.input(input)).await;
        let checked =
            checked.and_then(|verdict| verdict.map_err(|why| Stop::blocked("input", &why)));
        let (input, outcome) = match checked {
            Ok(input) => (input, Ok(())),
            Err(stop) => (Vec::new(), Err(stop)),
        };
        let name = &self.agent.spec.name;
        let mut started =
            EventKind::new_run_started(name, input, options.into(), context, session_id);
        if let EventKind::RunStarted { user, format, structured, .. } = &mut started {
            *structured = self.output_schemas().next().is_some();
            *format = self.agent.setup.upstream.as_ref().map(|it| it.format().into());
            *user = for_user;
        }
        self.emit(started).await;
        outcome?;
        if self.state.view().is_empty() {
            return Err(Stop::failed("empty_input", BLANK_INPUT));
        }
        Ok(())
    }

    async fn resume(&mut self) -> Result<(), Stop> {
        if let Next::End(ending) = self.state.next() {
            return Err(Stop::End(ending));
        }
        if self.signals.cancelled.is_cancelled() {
            return self.check_interrupted();
        }
        self.check_can_continue()?;
        if self.state.is_bound_by_text() {
            return Err(Stop::failed("interrupted", "The answer was cut off by a restart."));
        }
        if self.agent.has_varying_tools {
            self.refresh_tools().await?;
        }
        self.restore_plan();
        self.offer_search();
        let usage = self.state.usage_in_flight().map(|mut usage| {
            usage.cost_usd = self.model(self.state.fallback()).cost_usd(&usage);
            usage
        });
        self.emit(EventKind::new_run_resumed(self.state.resume_reason(), usage)).await;
        if self.is_top {
            self.state.pending().into_iter().for_each(|request| self.inbox.ask_handler(request));
        }
        Ok(())
    }

    /// Whatever the run has acknowledged is logged before its last events.
    async fn finish(&mut self, stop: Stop) {
        if self.is_top {
            self.inbox.close();
        }
        match stop {
            Stop::Pause => self.emit(EventKind::new_run_paused(self.state.pending())).await,
            Stop::Suspend => {
                self.flush_decisions(false).await;
                self.flush_steering(false).await;
                self.emit(EventKind::new_run_suspended()).await;
            }
            Stop::End(mut ending) => {
                if let Some(error) = &mut ending.error {
                    self.resources.secrets.mask_in_place(&mut error.message);
                }
                self.inbox.withdraw(&self.state.pending());
                self.flush_decisions(true).await;
                let price = |model: &str, usage: &Usage| self.agent.price(model, usage);
                for event in self.state.close_step_priced(ending.clone(), self.now(), &price) {
                    self.yielder.send(event).await;
                }
                self.flush_steering(true).await;
                if !self.agent.setup.hooks.after_run.is_empty() && !self.state.is_summarised() {
                    ending = Box::pin(self.after_run(ending)).await;
                }
                for event in self.state.close(ending, self.now()) {
                    self.yielder.send(event).await;
                }
            }
        }
    }
}

/// Stops input handlers and refuses senders when a run is dropped before its end.
struct CloseOnDrop(Option<Arc<Inbox>>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        if let Some(inbox) = &self.0 {
            inbox.close_and_drain();
        }
    }
}
