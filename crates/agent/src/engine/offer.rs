//! Which tools a step has, for an agent whose tools change or are too many to list.

use futures_util::future::join_all;

use super::{Engine, Stop, unless};
use crate::{ToolChoice, ToolList, agent::Toolbox, tool_search::with_search};

/// Each option is `None` where the stage before it stands.
#[derive(Default)]
pub(super) struct VaryingTools {
    /// What the toolsets last gave, unless that is what the agent was built with.
    lists: Option<Vec<ToolList>>,
    /// The run's tools with those lists. Hooks choose among these.
    pub(super) current: Option<Toolbox>,
    /// The step's tools with a search among them.
    pub(super) searched: Option<Toolbox>,
}

impl Engine {
    /// Asks the toolsets what they have now. Follow it with [`Engine::offer_search`].
    pub(super) async fn refresh_tools(&mut self) -> Result<(), Stop> {
        let (agent, run) = (self.agent.clone(), self.run_context());
        let asking = join_all(agent.toolsets.iter().map(|(toolset, _)| toolset.current(&run)));
        let lists = unless(self.termination(), asking).await?;
        let known: Vec<_> = agent.toolsets.iter().map(|(_, list)| list.clone()).collect();
        let tools = self.config.varying.get_or_insert_default();
        tools.searched = None;
        if tools.lists.as_ref().unwrap_or(&known).iter().zip(&lists).all(|(a, b)| a.is_same(b)) {
            return Ok(());
        }
        let mut toolbox = agent.toolbox.clone();
        known.iter().for_each(|list| toolbox.remove(&list.0));
        lists.iter().for_each(|list| drop(toolbox.merge(&list.0)));
        let narrowed = toolbox.with_options(self.state.options());
        let narrowed = narrowed.map_err(|why| Stop::failed("invalid_run", why))?;
        (tools.lists, tools.current) = (Some(lists), Some(narrowed.unwrap_or(toolbox)));
        Ok(())
    }

    /// Puts a search in place of the step's searchable tools, if they are too many.
    pub(super) fn offer_search(&mut self) {
        let Some(tools) = &mut self.config.varying else { return };
        tools.searched = None;
        if self.toolbox().count_searchable() > self.agent.spec.tool_search_threshold {
            let required = match &self.settings().tool_choice {
                ToolChoice::Tool(name) => Some(name.as_str()),
                _ => None,
            };
            let searched = with_search(self.toolbox(), self.state.view(), required);
            self.config.varying.get_or_insert_default().searched = Some(searched);
        }
    }

    /// What the toolsets have to say about the run's tools.
    pub(super) fn toolset_instructions(&self) -> impl Iterator<Item = &str> {
        let latest = self.config.varying.as_ref().and_then(|tools| tools.lists.as_ref());
        let lists = self.agent.toolsets.iter().enumerate();
        let lists = lists.map(move |(at, (_, known))| latest.map_or(known, |lists| &lists[at]));
        lists.filter_map(|list| list.instructions_for(self.toolbox()))
    }

    pub(super) fn is_searching(&self) -> bool {
        self.config.varying.as_ref().is_some_and(|tools| tools.searched.is_some())
    }
}
