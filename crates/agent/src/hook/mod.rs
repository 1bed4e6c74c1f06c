//! The application's functions that the loop asks at four points of a run.
//!
//! Each takes a description of what is about to happen, and gives it back, perhaps changed. The
//! permission callback, guardrails on tool output, and functions that choose instructions, a model
//! or tools are all hooks.

mod points;

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};

pub use points::{AfterRun, AfterTool, BeforeModel, BeforeTool};

use crate::{ToolError, tool::with_causes};

/// The error code of a run that a hook has failed.
pub(crate) const HOOK_FAILED: &str = "hook_failed";

type Function<T> = dyn Fn(T) -> BoxFuture<'static, Result<T, ToolError>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Hook<T>(Arc<Function<T>>);

impl<T> Hook<T> {
    pub(crate) fn new<F>(function: impl Fn(T) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
    {
        Self(Arc::new(move |point| function(point).boxed()))
    }

    /// The error is for the operator. Whoever gets one must not go on with what was about to happen.
    pub(crate) async fn call(&self, point: T) -> Result<T, String> {
        let returned = catch_panic(async { (self.0)(point).await }).await?;
        returned.map_err(|error| with_causes(&*error))
    }
}

/// The panic's message is left out, since it may quote what was to be held back.
pub(crate) async fn catch_panic<T>(work: impl Future<Output = T>) -> Result<T, String> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|_| PANICKED.into())
}

pub(crate) const PANICKED: &str = "It panicked.";

/// One agent's hooks, each list in the order in which it is asked.
#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) before_model: Vec<Hook<BeforeModel>>,
    pub(crate) before_tool: Vec<Hook<BeforeTool>>,
    pub(crate) after_tool: Vec<Hook<AfterTool>>,
    pub(crate) after_run: Vec<Hook<AfterRun>>,
}
