//! Adding hooks, and the functions that are made of them.

use std::any::Any;

use super::AgentBuilder;
use crate::{
    AfterRun, AfterTool, BeforeModel, BeforeTool, Permission, PermissionRequest, RunContext,
    ToolError, hook::Hook, template::join,
};

impl AgentBuilder {
    /// Adds a hook that can change the model, instructions, tools and settings of each step. If it
    /// fails or panics, the run fails with `hook_failed`.
    pub fn before_model<F>(
        mut self,
        hook: impl Fn(BeforeModel) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<BeforeModel, ToolError>> + Send + 'static,
    {
        self.setup.hooks.before_model.push(Hook::new(hook));
        self
    }

    /// Adds a hook that can allow or deny each call, have it approved, or change its arguments. If
    /// it fails or panics, the call is denied.
    pub fn before_tool<F>(mut self, hook: impl Fn(BeforeTool) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<BeforeTool, ToolError>> + Send + 'static,
    {
        self.setup.hooks.before_tool.push(Hook::new(hook));
        self
    }

    /// Adds a hook that can change or withhold each call's result. It must see the output first, so
    /// tools no longer stream theirs. If it fails or panics, the result is withheld.
    pub fn after_tool<F>(mut self, hook: impl Fn(AfterTool) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<AfterTool, ToolError>> + Send + 'static,
    {
        self.setup.hooks.after_tool.push(Hook::new(hook));
        self
    }

    /// Adds a hook that is told how each run ends, before that is logged. If it fails or panics, a
    /// run that the model has answered fails with `hook_failed`.
    pub fn after_run<F>(mut self, hook: impl Fn(AfterRun) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), ToolError>> + Send + 'static,
    {
        self.setup.hooks.after_run.push(Hook::new(move |end: AfterRun| {
            let told = hook(end.clone());
            async { told.await.map(|()| end) }
        }));
        self
    }

    /// Has the last word on every call that no deny rule matches and no other hook denies.
    pub fn permission<F>(
        mut self,
        callback: impl Fn(PermissionRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Permission> + Send + 'static,
    {
        self.permission = Some(Hook::new(move |call: BeforeTool| {
            let answer = callback(PermissionRequest {
                call_id: call.call_id.clone(),
                tool: call.tool.clone(),
                arguments: call.arguments.clone(),
                user: call.run.user().map(Into::into),
                context: call.run.context().cloned(),
                by_rules: call.permission.clone(),
            });
            async { Ok(BeforeTool { verdict: Some(answer.await), ..call }) }
        }));
        self
    }

    /// Adds text to the instructions, which a function works out before each step.
    pub fn instructions_fn<F>(self, write: impl Fn(RunContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, ToolError>> + Send + 'static,
    {
        self.before_model(move |step| {
            let text = write(step.run.clone());
            async move {
                let instructions = join([&*step.instructions, &text.await?]);
                Ok(BeforeModel { instructions, ..step })
            }
        })
    }

    /// Has a function name the model of each step: the agent's own, or one of its
    /// [`models`](Self::models). It is not asked in a run whose options name one.
    pub fn model_fn<F>(self, choose: impl Fn(RunContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, ToolError>> + Send + 'static,
    {
        self.before_model(move |step| {
            let name = (!step.has_chosen_model).then(|| choose(step.run.clone()));
            async {
                let Some(name) = name else { return Ok(step) };
                Ok(BeforeModel { model: name.await?, ..step })
            }
        })
    }

    /// Has a function name the only tools and sub-agents that each step may be offered.
    pub fn tools_fn<F>(self, choose: impl Fn(RunContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<String>, ToolError>> + Send + 'static,
    {
        self.before_model(move |mut step| {
            let names = choose(step.run.clone());
            async move {
                let names = names.await?;
                step.agent.0.toolbox.check_names(&names)?;
                step.tools.retain(|name| names.contains(name));
                Ok(step)
            }
        })
    }

    /// Gives tools, hooks and sub-agents a live value, such as a database pool, which they find by
    /// its type with [`RunContext::dependency`]. It is never stored.
    pub fn dependency(mut self, value: impl Any + Send + Sync) -> Self {
        self.setup.dependencies.add(value, false);
        self
    }
}
