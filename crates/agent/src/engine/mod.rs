//! The one loop. It asks the folded state what comes next, does that, and emits events; only
//! events change the state.

mod admit;
mod calls;
mod compact;
mod converse;
mod decisions;
mod draft;
mod history;
mod inbox;
mod order;
mod output;
mod overrides;
mod pull;
mod refusal;
mod remedies;
mod retry;
mod seldom;
mod sink;
mod step;
mod stop;
mod stop_sequences;
mod work;
mod worker;

use std::{
    convert::Infallible,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use runstream_protocol::{
    EventKind, Message, Next, RunOptions, RunState, SessionId, Timestamp, Usage,
};
use serde_json::Value;
use tokio::time::Instant;

pub(crate) use converse::{UNCHECKED, steering_events};
pub(crate) use history::InitialHistory;
pub(crate) use inbox::Inbox;
pub(crate) use overrides::RunConfig;
use pull::Outlet;
pub(crate) use pull::{Pulled, Puller};
use refusal::Search;
pub(crate) use stop::Signals;
use stop::{Stop, unless};

use crate::{Agent, Model, agent::Definition, guardrail::Guards, permission::Rule};

/// What a new run's `run_started` will hold.
pub(crate) struct Opening {
    pub(crate) input: Vec<Message>,
    pub(crate) options: RunOptions,
    pub(crate) context: Option<Value>,
    pub(crate) session_id: Option<SessionId>,
}

/// What a run takes over from the runs above it.
pub(crate) struct Lineage {
    inbox: Arc<Inbox>,
    is_top: bool,
    deny: Vec<Rule>,
    guards: Guards,
}

impl Lineage {
    pub(crate) fn top(inbox: Arc<Inbox>) -> Self {
        Self { inbox, is_top: true, deny: Vec::new(), guards: Guards::default() }
    }
}

pub(crate) struct Engine {
    agent: Arc<Definition>,
    state: RunState,
    outlet: Outlet,
    signals: Signals,
    inbox: Arc<Inbox>,
    is_top: bool,
    inherited_deny: Vec<Rule>,
    guards: Guards,
    config: RunConfig,
    history: InitialHistory,
    /// The search for what the provider refuses, while there is one.
    search: Option<Box<Search>>,
    /// After a failed summary, the size of prompt at which another is tried.
    compact_above: u64,
    /// The wall clock is read once, so that a run's times never go backwards.
    epoch: (i64, Instant),
}

impl Engine {
    /// Begins the run if there is an `opening`, and continues `state` otherwise.
    pub(crate) fn start(
        agent: &Agent,
        config: RunConfig,
        state: RunState,
        history: InitialHistory,
        opening: Option<Opening>,
        signals: Signals,
        lineage: Lineage,
    ) -> Puller {
        let agent = agent.0.clone();
        let outlet = Outlet::default();
        let engine = Self {
            config,
            history,
            search: None,
            compact_above: 0,
            epoch: (wall_clock().max(state.last_time()).unix_millis(), Instant::now()),
            guards: lineage.guards.with(&agent.setup.guardrails),
            inbox: lineage.inbox,
            is_top: lineage.is_top,
            inherited_deny: lineage.deny,
            outlet: outlet.clone(),
            agent,
            state,
            signals,
        };
        let unattended = ShutOnDrop(engine.is_top.then(|| engine.inbox.clone()));
        Puller::new(outlet, Box::pin(Box::new(engine).run(opening, unattended)))
    }

    async fn run(
        mut self: Box<Self>,
        opening: Option<Opening>,
        mut guard: ShutOnDrop,
    ) -> Box<Self> {
        let Err(stop) = self.go(opening).await;
        Box::pin(self.leave(stop)).await;
        guard.0 = None;
        self
    }

    pub(crate) fn into_state(self) -> (RunState, InitialHistory) {
        (self.state, self.history)
    }

    async fn go(&mut self, opening: Option<Opening>) -> Result<Infallible, Stop> {
        // The rarer branches are boxed, so that a run which only streams text stays small.
        match opening {
            Some(opening) => Box::pin(self.open(opening)).await?,
            None => self.resume().await?,
        }
        loop {
            match self.state.next() {
                Next::CallModel => self.step().await?,
                Next::RunTools => Box::pin(self.run_tools()).await?,
                Next::ReportCutOff(tools) => Box::pin(self.report_cut_off(&tools)).await?,
                Next::Answered(reason) => Box::pin(self.consider_answer(reason)).await?,
                Next::End(ending) => return Err(Stop::End(ending)),
            }
        }
    }

    async fn open(&mut self, opening: Opening) -> Result<(), Stop> {
        let Opening { input, options, context, session_id } = opening;
        let checked = unless(self.termination(), self.guards.input.input(input)).await;
        let checked =
            checked.and_then(|verdict| verdict.map_err(|why| Stop::blocked("input", &why)));
        let (input, outcome) = match checked {
            Ok(input) => (input, Ok(())),
            Err(stop) => (Vec::new(), Err(stop)),
        };
        let name = &self.agent.setup.name;
        self.emit(EventKind::new_run_started(name, input, options.into(), context, session_id))
            .await;
        outcome?;
        if self.state.view().is_empty() {
            return Err(Stop::failed(
                "empty_input",
                "The input is blank. Give the agent a prompt.",
            ));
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
        let usage = self.state.usage_in_flight().map(|mut usage| {
            usage.cost_usd = self.model(self.state.fallback()).cost_usd(&usage);
            usage
        });
        self.emit(EventKind::new_run_resumed(self.state.resume_reason(), usage)).await;
        if self.is_top {
            self.state
                .pending()
                .into_iter()
                .for_each(|request| self.inbox.consult_handler(request));
        }
        Ok(())
    }

    /// Whatever the run has acknowledged is logged before its last events.
    async fn leave(&mut self, stop: Stop) {
        if self.is_top {
            self.inbox.close();
        }
        match stop {
            Stop::Pause => self.emit(EventKind::new_run_paused(self.state.pending())).await,
            Stop::Suspend => {
                self.keep_decisions(false).await;
                self.keep_steering(false).await;
                self.emit(EventKind::new_run_suspended()).await;
            }
            Stop::End(ending) => {
                self.inbox.withdraw(&self.state.pending());
                self.keep_decisions(true).await;
                let price = |model: &str, usage: &Usage| self.agent.price(model, usage);
                for event in self.state.close_step_priced(ending.clone(), self.now(), &price) {
                    self.outlet.send(event).await;
                }
                self.keep_steering(true).await;
                for event in self.state.close(ending, self.now()) {
                    self.outlet.send(event).await;
                }
            }
        }
    }

    /// Logs an event. Await the result at once: it returns when the reader asks for the next one.
    fn emit(&mut self, kind: EventKind) -> impl Future<Output = ()> + use<> {
        if kind.rewrites_history() {
            self.history.copy_from(&self.state);
        }
        let event = self.state.append(kind, self.now());
        self.outlet.send(event)
    }

    fn now(&self) -> Timestamp {
        Timestamp::from_unix_millis(self.epoch.0 + self.epoch.1.elapsed().as_millis() as i64)
    }

    /// A log may name a fallback that the agent no longer has; the first choice then stands in.
    fn model(&self, fallback: u32) -> &Arc<dyn Model> {
        let setup = &self.agent.setup;
        let chosen = fallback.checked_sub(1).and_then(|index| setup.fallbacks.get(index as usize));
        chosen.unwrap_or(&setup.model)
    }

    fn context_window(&self) -> Option<u64> {
        let model = self.model(self.fallback_to_use());
        self.agent.setup.context_window.or_else(|| model.context_window())
    }
}

pub(crate) fn wall_clock() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_unix_millis(since_epoch.as_millis() as i64)
}

/// Stops input handlers and refuses senders when a run is dropped before its end.
struct ShutOnDrop(Option<Arc<Inbox>>);

impl Drop for ShutOnDrop {
    fn drop(&mut self) {
        if let Some(inbox) = &self.0 {
            inbox.shut();
        }
    }
}
