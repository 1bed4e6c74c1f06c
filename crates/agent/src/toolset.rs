//! Tools that change while an agent lives, or differ from user to user.

use std::{fmt, pin::Pin, sync::Arc};

use crate::{RunContext, Tool, toolbox::Toolbox};

/// The tools that a [`Toolset`] has for a run.
pub type ToolListFuture<'a> = Pin<Box<dyn Future<Output = ToolList> + Send + 'a>>;

/// A source of tools that is asked before each step, such as an MCP server.
pub trait Toolset: Send + Sync + 'static {
    /// Its tools when the agent is built. Rules and options are checked against these.
    fn known(&self) -> ToolList;

    /// Its tools for this run now. While they stay the same, give clones of one list.
    fn current<'a>(&'a self, run: &'a RunContext) -> ToolListFuture<'a>;
}

/// Tools with their schemas compiled. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct ToolList(pub(crate) Arc<Toolbox>, Option<Arc<str>>);

impl ToolList {
    /// Leaves out a tool whose name or schema is not valid, or whose name is taken.
    pub fn new(tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Self {
        let mut toolbox = Toolbox::default();
        tools.into_iter().for_each(|tool| drop(toolbox.add_tool(tool)));
        Self(Arc::new(toolbox), None)
    }

    /// Adds this text to the model's instructions, in runs that have any of these tools.
    #[must_use]
    pub fn instructions(self, text: impl Into<Arc<str>>) -> Self {
        Self(self.0, Some(text.into()))
    }

    pub(crate) fn instructions_for(&self, offered: &Toolbox) -> Option<&str> {
        self.1.as_deref().filter(|_| self.0.own_names().any(|name| offered.get(name).is_some()))
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) && self.1 == other.1
    }
}

impl fmt::Debug for ToolList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.own_names()).finish()
    }
}
