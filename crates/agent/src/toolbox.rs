//! The tools and sub-agents that a model is offered.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use runstream_protocol::{RunOptions, ToolDefinition};
use serde_json::json;

use crate::{
    Agent, BuildError, FunctionTool, Listing, SettingPath, Tool, ToolSpec, schema::Schema,
};

const MAX_NAME: usize = 64;
const RUN_BY_PROVIDER: &str = "The model's provider runs this tool.";

/// The tools on offer, in order and by name.
#[derive(Clone, Default)]
pub(crate) struct Toolbox {
    pub(crate) definitions: Vec<ToolDefinition>,
    /// The size of the definitions in a prompt.
    pub(crate) bytes: usize,
    /// The names of those that the model's provider runs. They have no definition and no entry.
    pub(crate) provider_tools: Vec<String>,
    entries: HashMap<String, Arc<Entry>>,
    /// The definitions as they are logged. Every run's log shares this copy.
    json: OnceLock<Arc<str>>,
}

pub(crate) struct Entry {
    pub(crate) spec: ToolSpec,
    pub(crate) schema: Schema,
    pub(crate) runner: Runner,
    /// It is a caller's tool with the name of one of the agent's. Rules and callbacks that use the
    /// name mean the agent's.
    pub(crate) has_taken_name: bool,
    is_callers: bool,
    /// The size of its definition in a prompt.
    bytes: usize,
}

impl Entry {
    fn stands_in(&self, name: &str) -> bool {
        self.spec.stands_in_for.as_ref().is_some_and(|start| name.starts_with(start))
    }
}

pub(crate) enum Runner {
    Tool(Arc<dyn Tool>),
    Agent(Agent),
}

impl Toolbox {
    pub(crate) fn add_tool(&mut self, tool: Arc<dyn Tool>) -> Result<(), BuildError> {
        let (spec, companion) = (tool.spec().clone(), tool.companion());
        let companion_of = Some(spec.definition.name.clone());
        self.add(spec, Runner::Tool(tool))?;
        companion.map_or(Ok(()), |tool| {
            self.add(ToolSpec { companion_of, ..tool.spec().clone() }, Runner::Tool(tool))
        })
    }

    pub(crate) fn companions(&self) -> impl Iterator<Item = &dyn Tool> {
        self.entries.values().filter_map(|entry| match &entry.runner {
            Runner::Tool(tool) if entry.spec.companion_of.is_some() => Some(&**tool),
            _ => None,
        })
    }

    pub(crate) fn add(&mut self, spec: ToolSpec, runner: Runner) -> Result<(), BuildError> {
        self.insert(spec, runner, false, false)
    }

    pub(crate) fn json(&self) -> &Arc<str> {
        self.json.get_or_init(|| {
            let described = |name| ToolDefinition::new(name, RUN_BY_PROVIDER, json!({}));
            let others: Vec<_> = self.provider_tools.iter().map(described).collect();
            json!(self.definitions.iter().chain(&others).collect::<Vec<_>>()).to_string().into()
        })
    }

    /// The tools of a run with these options, or `None` if they are just these.
    pub(crate) fn for_run(&self, options: &RunOptions) -> Result<Option<Self>, String> {
        let names = options.tools.as_deref();
        names
            .map_or(Ok(()), |names| self.check_names(names))
            .map_err(|why| format!("tools: {why}"))?;
        self.with_options(options)
    }

    /// As [`Toolbox::for_run`], where a tool that the options name may have gone.
    pub(crate) fn with_options(&self, options: &RunOptions) -> Result<Option<Self>, String> {
        let chosen = options.tools.as_ref().and_then(|names| self.keeping(names));
        Ok(chosen.as_ref().unwrap_or(self).with_client_tools(&options.client_tools)?.or(chosen))
    }

    /// The names of those that are the agent's, as rules know them.
    pub(crate) fn own_names(&self) -> impl Iterator<Item = &String> {
        let entries = self.definitions.iter().filter_map(|tool| self.get(&tool.name));
        let own = entries.filter(|entry| !entry.is_callers);
        own.map(|entry| &entry.spec.definition.name).chain(&self.provider_tools)
    }

    pub(crate) fn check_names(&self, names: &[String]) -> Result<(), String> {
        let own: HashSet<_> = self.own_names().map(String::as_str).collect();
        let is_known = |name: &str| own.contains(name) || self.stand_in(name).is_some();
        let Some(other) = names.iter().find(|name| !is_known(name)) else {
            return Ok(());
        };
        let known: Vec<_> = self.own_names().map(String::as_str).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        Err(format!("`{other:.MAX_NAME$}` is not one of the tools, which are: {known}."))
    }

    /// These of the agent's tools and all of the caller's, or `None` if that leaves none out.
    pub(crate) fn only(&self, names: &[String]) -> Result<Option<Self>, String> {
        self.check_names(names)?;
        Ok(self.keeping(names))
    }

    pub(crate) fn keeping(&self, names: &[String]) -> Option<Self> {
        let wanted: HashSet<&str> = names.iter().map(String::as_str).collect();
        let is_needed = |entry: &Arc<Entry>| {
            entry.is_callers
                || entry.spec.stands_in_for.is_some() && names.iter().any(|it| entry.stands_in(it))
        };
        self.filter(|name| match self.get(name) {
            Some(entry) => wanted.contains(entry.spec.family().as_str()) || is_needed(entry),
            None => wanted.contains(name),
        })
    }

    /// `keep` is given the name that the model calls a tool by. `None` if it keeps them all.
    pub(crate) fn filter(&self, keep: impl Fn(&str) -> bool) -> Option<Self> {
        let mut entries = self.entries.clone();
        entries.retain(|name, entry| entry.spec.listing == Listing::Never || keep(name));
        let mut provider_tools = self.provider_tools.clone();
        provider_tools.retain(|name| keep(name));
        if entries.len() == self.entries.len() && provider_tools == self.provider_tools {
            return None;
        }
        let kept = self.definitions.iter().filter(|tool| entries.contains_key(&tool.name));
        let definitions: Vec<_> = kept.cloned().collect();
        let bytes = entries.values().map(|entry| entry.bytes).sum();
        Some(Self { definitions, bytes, provider_tools, entries, json: OnceLock::new() })
    }

    /// Adds the tools of `other`, and gives the name of one that is left out because it is taken.
    pub(crate) fn merge(&mut self, other: &Self) -> Option<String> {
        let is_free = |name: &String| !self.entries.contains_key(name);
        let taken = other.entries.keys().filter(|name| !is_free(name)).min().cloned();
        self.definitions.extend(other.definitions.iter().filter(|it| is_free(&it.name)).cloned());
        for (name, entry) in &other.entries {
            if !self.entries.contains_key(name) {
                self.bytes += entry.bytes;
                self.entries.insert(name.clone(), entry.clone());
            }
        }
        self.json.take();
        taken
    }

    /// Takes out the tools that were merged from `other`.
    pub(crate) fn remove(&mut self, other: &Self) {
        self.unlist(|name| other.entries.contains_key(name));
        self.entries.retain(|name, _| !other.entries.contains_key(name));
    }

    /// Stops offering some tools, which can still be called.
    pub(crate) fn unlist(&mut self, is_unlisted: impl Fn(&str) -> bool) {
        self.definitions.retain(|tool| !is_unlisted(&tool.name));
        let listed = self.definitions.iter().filter_map(|tool| self.entries.get(&tool.name));
        self.bytes = listed.map(|entry| entry.bytes).sum();
        self.json.take();
    }

    pub(crate) fn count_searchable(&self) -> usize {
        self.entries.values().filter(|entry| entry.spec.listing == Listing::Searchable).count()
    }

    /// These tools and a caller's, or `None` if the caller has none. A caller knows its tools only
    /// by their names, so it is the agent's tool that makes way, and is offered as `agent_NAME`.
    fn with_client_tools(&self, tools: &[ToolDefinition]) -> Result<Option<Self>, String> {
        if tools.is_empty() {
            return Ok(None);
        }
        let mut all = self.clone();
        for ToolDefinition { name, description, parameters, .. } in tools {
            let is_own =
                |entry: &Arc<Entry>| self.get(name).is_some_and(|own| Arc::ptr_eq(own, entry));
            let has_taken_name = all.get(name).is_some_and(is_own);
            if has_taken_name {
                let is_free = |name: &String| {
                    all.get(name).is_none() && !tools.iter().any(|tool| tool.name == *name)
                };
                let numbered = (2..).map(|number| format!("agent{number}_"));
                let prefixes = std::iter::once("agent_".to_owned()).chain(numbered);
                let mut names = prefixes.map(|prefix| format!("{:.MAX_NAME$}", prefix + name));
                all.rename(name, names.find(is_free).unwrap_or_default());
            }
            let tool = FunctionTool::client(name, description, parameters.clone());
            all.insert(tool.spec().clone(), Runner::Tool(Arc::new(tool)), true, has_taken_name)?;
        }
        Ok(Some(all))
    }

    fn rename(&mut self, name: &str, offered: String) {
        let definitions = self.definitions.iter_mut().filter(|tool| tool.name == name);
        definitions.for_each(|tool| tool.name.clone_from(&offered));
        let entry = self.entries.remove(name);
        self.entries.extend(entry.map(|entry| (offered, entry)));
    }

    /// The name that rules and guardrails know a tool by, given the one that the model calls.
    pub(crate) fn own_name<'a>(&'a self, offered: &'a str) -> &'a str {
        self.get(offered).map_or(offered, |entry| &entry.spec.definition.name)
    }

    /// The name that the model calls one of the agent's tools by.
    pub(crate) fn offered_name<'a>(&'a self, own: &'a str) -> &'a str {
        let is_it = |entry: &Entry| entry.spec.definition.name == own && !entry.has_taken_name;
        self.entries.iter().find(|(_, entry)| is_it(entry)).map_or(own, |(name, _)| name)
    }

    pub(crate) fn only_reads(&self) -> bool {
        self.entries.values().all(|entry| entry.spec.read_only)
    }

    fn insert(
        &mut self,
        spec: ToolSpec,
        runner: Runner,
        is_callers: bool,
        has_taken_name: bool,
    ) -> Result<(), BuildError> {
        let ToolDefinition { name, description, parameters, .. } = &spec.definition;
        let path = || SettingPath::from("tools").key(name);
        let legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if name.is_empty() || name.len() > MAX_NAME || !name.chars().all(legal) {
            let why = format!(
                "{name:?} cannot name a tool. Use 1 to {MAX_NAME} letters, digits, `_` and `-`."
            );
            return Err(BuildError::new(path(), why));
        }
        if self.entries.contains_key(name) || self.provider_tools.contains(name) {
            let why = format!("Two tools are named `{name}`. Rename one.");
            return Err(BuildError::new("tools", why));
        }
        let bad_parameters = |fault: &str| {
            let why = format!("The parameters of tool `{name}` {fault}");
            BuildError::new(path().key("parameters"), why)
        };
        if !parameters.is_object() || parameters.get("type").is_some_and(|kind| kind != "object") {
            return Err(bad_parameters(
                "must be a JSON Schema of type `object`. In Rust, take a struct with named fields.",
            ));
        }
        let schema = Schema::compile(parameters.clone())
            .map_err(|why| bad_parameters(&format!("are no valid schema: {why}")))?;
        let mut bytes = 0;
        if spec.listing != Listing::Never {
            bytes = name.len() + description.len() + parameters.to_string().len();
            self.bytes += bytes;
            self.json.take();
            // Providers refuse the loose forms that the schema no longer has.
            self.definitions.push(ToolDefinition::new(name, description, schema.json.clone()));
        }
        self.entries.insert(
            name.clone(),
            Arc::new(Entry { spec, schema, runner, has_taken_name, is_callers, bytes }),
        );
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<Entry>> {
        self.entries.get(name)
    }

    /// What takes a call of this name: the tool itself, or one that stands in for it.
    pub(crate) fn resolve(&self, name: &str) -> Option<&Arc<Entry>> {
        self.get(name).or_else(|| self.stand_in(name))
    }

    pub(crate) fn stand_in(&self, name: &str) -> Option<&Arc<Entry>> {
        self.entries.values().find(|entry| entry.stands_in(name))
    }

    pub(crate) fn delegates(&self) -> impl Iterator<Item = &Agent> {
        self.entries.values().filter_map(|entry| match &entry.runner {
            Runner::Agent(agent) => Some(agent),
            Runner::Tool(_) => None,
        })
    }
}
