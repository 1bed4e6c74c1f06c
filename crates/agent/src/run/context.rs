//! What tools and hooks know of their run.

use std::{
    any::{Any, type_name},
    fmt,
    sync::Arc,
};

use runstream_protocol::{RunId, RunState, SessionId};
use serde_json::{Map, Value};

use crate::{MissingSecret, Secrets};

/// The run that a tool or a hook works for. The model can change none of it, and cloning it is
/// cheap. For a unit test, fill in `RunContext::default()` with the `with_` methods.
#[derive(Clone)]
pub struct RunContext(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    run_id: RunId,
    session_id: Option<SessionId>,
    user: Option<String>,
    context: Option<Value>,
    fields: Map<String, Value>,
    resources: Resources,
}

/// What a run is given and never logs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resources {
    pub(crate) secrets: Secrets,
    pub(crate) dependencies: Dependencies,
}

/// Live values, found by their type. The last of a type counts.
#[derive(Clone, Default)]
pub(crate) struct Dependencies(Option<Arc<Vec<Dependency>>>);

#[derive(Clone)]
struct Dependency {
    value: Arc<dyn Any + Send + Sync>,
    /// It was given to the run, and so comes before those of any agent.
    is_of_run: bool,
}

/// Neither the run nor its agent was given a dependency of the type that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("There is no dependency of type `{0}`. Give one to the agent or to the run.")]
pub struct MissingDependency(&'static str);

impl Dependencies {
    pub(crate) fn add(&mut self, value: impl Any + Send + Sync, is_of_run: bool) {
        let all = Arc::make_mut(self.0.get_or_insert_default());
        all.push(Dependency { value: Arc::new(value), is_of_run });
    }

    /// These, and those of the agent that now runs.
    pub(crate) fn and(self, own: &Self) -> Self {
        match (self.0, &own.0) {
            (Some(earlier), Some(own)) => Self(Some(Arc::new([&earlier[..], own].concat()))),
            (earlier, own) => Self(earlier.or_else(|| own.clone())),
        }
    }

    pub(crate) fn get<T: Any>(&self) -> Option<&T> {
        let all = self.0.iter().flat_map(|all| all.iter());
        let found = all.filter(|it| it.value.is::<T>()).max_by_key(|it| it.is_of_run);
        found?.value.downcast_ref()
    }
}

impl fmt::Debug for Dependencies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dependencies").finish_non_exhaustive()
    }
}

impl RunContext {
    pub(crate) fn of(state: &RunState, resources: Resources) -> Self {
        Self(Arc::new(Inner {
            run_id: state.run_id().clone(),
            session_id: state.session_id().cloned(),
            user: state.user().map(Into::into),
            context: state.context().cloned(),
            fields: state.options().fields.clone(),
            resources,
        }))
    }

    /// The run's id. A sub-agent's run has one of its own.
    pub fn run_id(&self) -> &RunId {
        &self.0.run_id
    }

    /// The conversation that the run belongs to. A sub-agent's run belongs to none.
    pub fn session_id(&self) -> Option<&SessionId> {
        self.0.session_id.as_ref()
    }

    /// The user that the run is for.
    pub fn user(&self) -> Option<&str> {
        self.0.user.as_deref()
    }

    /// The data that the run's caller gave, such as the user's plan.
    pub fn context(&self) -> Option<&Value> {
        self.0.context.as_ref()
    }

    /// What the front end sent beside its messages. A browser can write anything here.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.0.fields
    }

    /// One of the user's secrets.
    pub fn secret(&self, name: &str) -> Result<&str, MissingSecret> {
        self.secrets().get(name).map_err(MissingSecret)
    }

    /// All of the user's secrets.
    pub fn secrets(&self) -> &Secrets {
        &self.0.resources.secrets
    }

    /// The value of this type that the run was given, or else its agent, or else the nearest agent
    /// above that.
    pub fn dependency<T: Any>(&self) -> Result<&T, MissingDependency> {
        self.0.resources.dependencies.get().ok_or(MissingDependency(type_name::<T>()))
    }

    /// Sets the user.
    #[must_use]
    pub fn with_user(self, user: impl Into<String>) -> Self {
        self.change(|inner| inner.user = Some(user.into()))
    }

    /// Sets the caller's data.
    #[must_use]
    pub fn with_context(self, context: Value) -> Self {
        self.change(|inner| inner.context = Some(context))
    }

    /// Sets the front end's fields.
    #[must_use]
    pub fn with_fields(self, fields: Map<String, Value>) -> Self {
        self.change(|inner| inner.fields = fields)
    }

    /// Sets the user's secrets.
    #[must_use]
    pub fn with_secrets(self, secrets: Secrets) -> Self {
        self.change(|inner| inner.resources.secrets = secrets)
    }

    /// Adds a dependency.
    #[must_use]
    pub fn with_dependency(self, value: impl Any + Send + Sync) -> Self {
        self.change(|inner| inner.resources.dependencies.add(value, true))
    }

    fn change(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl Default for RunContext {
    fn default() -> Self {
        Self::of(&RunState::new(crate::new_run_id(), Vec::new()), Resources::default())
    }
}

impl fmt::Debug for RunContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunContext")
            .field("run_id", self.run_id())
            .field("user", &self.user())
            .finish_non_exhaustive()
    }
}
