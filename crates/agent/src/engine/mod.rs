//! The agent loop. It asks the folded state what comes next, does that, and emits events. Only
//! events change the state, so a run that is continued from its log takes the same path.
//!
//! | Module | Does |
//! | --- | --- |
//! | [`model_call`] | Makes one attempt at a model call, and decides whether to try again |
//! | [`tool_calls`] | Takes a response's calls through permission and execution to their results |
//! | [`answer`] | Decides whether the run ends with what the model has said |
//! | [`context`] | Keeps the conversation to what the provider will take |
//! | [`control`] | Starts and stops the loop, and connects it to its reader and its handle |
//! | [`config`] | Applies the run's options to the agent's settings |
//! | [`step`] | Works out what each step's model is given, and asks the hooks before it |
//! | [`offer`] | Follows tools that change, and puts a search in place of too many |
//! | [`relay`] | Takes the place of the loop for an agent that runs elsewhere |
//!
//! Each adds methods to [`Engine`]. A method that returns `Err(Stop)` ends the loop.

mod answer;
mod config;
mod context;
mod control;
mod model_call;
mod offer;
mod relay;
mod step;
mod tool_calls;

use std::{
    convert::Infallible,
    sync::{Arc, OnceLock},
};

use runstream_protocol::{EventKind, Next, RunState, Timestamp};

pub(crate) use config::RunConfig;
pub(crate) use context::InitialHistory;
use context::Recovery;
use control::{Clock, Stop, Yielder, unless};
pub(crate) use control::{
    Generator, GeneratorState, Inbox, Inherited, RunInput, Signals, UNCHECKED, steering_events,
    wall_clock,
};

use crate::{RunContext, agent::Definition, guardrail::Guards, permission::Rule, run::Resources};

/// One run of one agent. A sub-agent has an engine of its own, which its parent polls.
pub(crate) struct Engine {
    agent: Arc<Definition>,
    config: RunConfig,
    state: RunState,
    history: InitialHistory,
    yielder: Yielder,
    clock: Clock,
    signals: Signals,
    inbox: Arc<Inbox>,
    /// False for a sub-agent.
    is_top: bool,
    /// The deny rules of the agents above it.
    inherited_deny: Vec<Rule>,
    guards: Guards,
    resources: Resources,
    /// Made when a tool or a hook first needs it.
    run_context: OnceLock<RunContext>,
    /// Set while the provider refuses the conversation.
    recovery: Option<Box<Recovery>>,
    /// After a failed summary, the size of prompt at which another is tried.
    compact_above: u64,
}

impl Engine {
    /// The rarer branches are boxed, so that a run which only streams text stays small.
    async fn run_loop(&mut self) -> Result<Infallible, Stop> {
        loop {
            match self.state.next() {
                Next::CallModel => self.call_model().await?,
                Next::RunTools => Box::pin(self.run_tools()).await?,
                Next::ReportCutOff(tools) => Box::pin(self.report_cut_off(&tools)).await?,
                Next::Answered(reason) => Box::pin(self.consider_answer(reason)).await?,
                Next::End(ending) => return Err(Stop::End(ending)),
            }
        }
    }

    /// Logs an event. Await the result at once: it returns when the reader asks for the next one.
    fn emit(&mut self, mut kind: EventKind) -> impl Future<Output = ()> + use<> {
        self.resources.secrets.mask_event(&mut kind);
        if kind.rewrites_history() {
            self.history.copy_from(&self.state);
        }
        let event = self.state.append(kind, self.now());
        self.yielder.send(event)
    }

    /// Ask only once `run_started` has been logged.
    fn run_context(&self) -> RunContext {
        self.run_context.get_or_init(|| RunContext::of(&self.state, self.resources.clone())).clone()
    }

    fn now(&self) -> Timestamp {
        self.clock.now()
    }
}
