//! A request for a run that its caller pulls.

use runstream_protocol::{CallId, Decision, Input, RunId};
use tokio_util::sync::CancellationToken;

use super::Request;
use crate::{
    Agent, Checkpoint, ConversationScope, Secrets,
    nesting::{MAX_NESTING, nests_too_deep},
    run::Resources,
};

/// What [`Agent::start`] or [`Session::start`](crate::Session::start) is to do: begin a turn, or
/// continue a run. Most of its methods are those of every [`Request`].
///
/// A continued run keeps the history, options, context and user that it began with. A request that
/// sets others is refused with `invalid_run`.
pub type RunRequest = Request<Direct>;

/// The part of a [`RunRequest`] that no store could keep for a later process.
#[derive(Clone, Debug, Default)]
pub struct Direct {
    pub(crate) resources: Resources,
    pub(crate) run_id: Option<RunId>,
    pub(crate) checkpoint: Option<Checkpoint>,
    pub(crate) decisions: Vec<(CallId, Decision)>,
    pub(crate) token: Option<CancellationToken>,
}

impl RunRequest {
    /// Begins a turn with this input.
    pub fn new(input: impl Into<Input>) -> Self {
        Self::default().input(input)
    }

    /// Continues a run that paused, was suspended, or whose process died.
    pub fn resume(checkpoint: Checkpoint) -> Self {
        let target = Direct { checkpoint: Some(checkpoint), ..Direct::default() };
        Self { target, ..Self::default() }
    }

    /// Decides one of the checkpoint's pending calls. Those left undecided stay pending.
    pub fn decide(mut self, call_id: impl Into<CallId>, decision: Decision) -> Self {
        self.target.decisions.push((call_id.into(), decision));
        self
    }

    /// Has `token` cancel the run. The run never cancels the token itself.
    pub fn cancel_token(mut self, token: CancellationToken) -> Self {
        self.target.token = Some(token);
        self
    }

    /// Gives the user's credentials to the run's models, tools and hooks, and to its sub-agents.
    /// They are never logged, so a request that continues the run must give them again.
    pub fn secrets(mut self, secrets: Secrets) -> Self {
        self.target.resources.secrets = secrets;
        self
    }

    /// Gives this run's tools, hooks and sub-agents a live value, in place of the agent's of that
    /// type. It is never logged, so a request that continues the run must give it again.
    pub fn dependency(mut self, value: impl std::any::Any + Send + Sync) -> Self {
        self.target.resources.dependencies.add(value, true);
        self
    }

    /// Names the run. By default it gets a new id.
    pub fn run_id(mut self, id: impl Into<RunId>) -> Self {
        self.target.run_id = Some(id.into());
        self
    }

    /// Gives the run a scope, if its agent needs one and it has none.
    pub(crate) fn ensure_scope(
        &mut self,
        agent: &Agent,
        scope: impl FnOnce() -> ConversationScope,
    ) {
        let dependencies = &mut self.target.resources.dependencies;
        if agent.keeps_state() && dependencies.get::<ConversationScope>().is_none() {
            dependencies.add(scope(), true);
        }
    }

    /// Finds the mistakes that no agent could run with. A session has taken `parent` and `regenerates`
    /// out of its requests by now.
    pub(crate) fn check(&self) -> Result<(), String> {
        if !self.parent.is_head() {
            return Err("Only a turn of a `Session` has a `parent`.".into());
        }
        if self.regenerates.is_some() {
            return Err("Only a `Session` can `regenerate`, since an agent keeps no runs.".into());
        }
        if self.user.as_deref() == Some("") {
            return Err("The `user` is empty. Leave it out for a run that is for nobody.".into());
        }
        if self.context.as_ref().is_some_and(nests_too_deep) {
            return Err(format!("The context has more than {MAX_NESTING} levels of JSON."));
        }
        self.options.check_input(&self.input)?;
        self.target.checkpoint.as_ref().map_or(Ok(()), |checkpoint| checkpoint.check(self))
    }
}
