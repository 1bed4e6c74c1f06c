//! Keeps a prompt small when there are many tools, by having the model search for them.
//!
//! Which tools the model is offered follows from its conversation alone: those that a search has
//! named, and those that it has called. So a resumed run, a later turn and a branch need no record.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use runstream_protocol::{Message, PartKind, ToolDefinition};
use serde_json::{Value, json};

use crate::{
    Listing, Tool, ToolContext, ToolFuture, ToolSpec,
    toolbox::{Entry, Toolbox},
};

const NAME: &str = "search_tools";
const MAX_HITS: usize = 8;
/// Past this, the tools that were found or called longest ago are no longer offered.
const MAX_LOADED: usize = 32;
const MAX_QUERY_WORDS: usize = 32;
const SUMMARY_CHARS: usize = 160;
/// How much more a word counts in a tool's name than in its description.
const NAME_WEIGHT: f64 = 3.0;

/// The same tools with a search among them, and with only the loaded ones offered. `required` is a
/// tool that the model is made to call.
pub(crate) fn with_search(toolbox: &Toolbox, view: &[Message], required: Option<&str>) -> Toolbox {
    let is_searchable = |entry: &&Arc<Entry>| entry.spec.listing == Listing::Searchable;
    let entry = |name: &str| toolbox.get(name).filter(is_searchable);
    let mut name = NAME.to_owned();
    while toolbox.get(&name).is_some() {
        name.push('_');
    }
    let mut loaded = HashSet::new();
    for mentioned in required.into_iter().chain(mentions(view, &name)) {
        if loaded.len() == MAX_LOADED {
            break;
        }
        loaded.extend(entry(mentioned).map(|_| mentioned));
    }
    let tools = toolbox.definitions.iter().filter_map(|tool| entry(&tool.name)).cloned().collect();
    let mut offered = toolbox.clone();
    // The name is free, and the schema is ours.
    let _ = offered.add_tool(Arc::new(Search::new(name.clone(), tools)));
    offered.unlist(|name| entry(name).is_some() && !loaded.contains(name));
    offered
}

/// Whether these definitions, as a step logged them, were made by [`with_search`].
pub(crate) fn is_among(offered: &[ToolDefinition], toolbox: &Toolbox) -> bool {
    offered.iter().any(|tool| tool.name.starts_with(NAME) && toolbox.get(&tool.name).is_none())
}

/// The names of the tools that were called or found, the latest first.
fn mentions<'a>(view: &'a [Message], search: &'a str) -> impl Iterator<Item = &'a str> {
    let parts = view.iter().rev().flat_map(|message| &message.parts);
    parts.flat_map(move |part| {
        let PartKind::ToolResult(result) = &part.kind else { return Vec::new() };
        if result.tool != search {
            return vec![result.tool.as_str()];
        }
        let hits =
            result.output.lines().filter_map(|line| line.strip_prefix("- ")?.split_once(':'));
        hits.map(|(name, _)| name).collect()
    })
}

struct Search {
    spec: ToolSpec,
    tools: Vec<Arc<Entry>>,
}

impl Search {
    fn new(name: String, tools: Vec<Arc<Entry>>) -> Self {
        let mut groups = BTreeMap::<&str, usize>::new();
        for entry in &tools {
            let group = entry.spec.definition.name.split_once("__").map(|(group, _)| group);
            *groups.entry(group.unwrap_or("others")).or_default() += 1;
        }
        let groups: Vec<_> =
            groups.iter().map(|(name, count)| format!("{name} ({count})")).collect();
        let description = format!(
            "Finds tools that are not listed here, and makes them available to you. Search before \
             you conclude that you cannot do something. There are tools from: {}.",
            groups.join(", ")
        );
        let query = "A few keywords for what the tool does, or a tool's exact name.";
        let parameters = json!({
            "type": "object",
            "properties": {"query": {"type": "string", "description": query}},
            "required": ["query"],
        });
        let spec = ToolSpec::new(name, description, parameters);
        Self { spec: ToolSpec { read_only: true, retry_safe: true, ..spec }, tools }
    }

    /// The best matches first. A word counts for more the fewer tools have it.
    fn rank(&self, query: &str) -> Vec<&ToolDefinition> {
        let tools = || self.tools.iter().map(|entry| &entry.spec.definition);
        let texts: Vec<_> = tools().map(|tool| (words(&tool.name), words(&about(tool)))).collect();
        let is_named = |tool: &ToolDefinition| query.split([' ', ',']).any(|it| it == tool.name);
        let mut scores: Vec<_> =
            tools().map(|tool| (if is_named(tool) { f64::INFINITY } else { 0.0 }, tool)).collect();
        for word in words(query).iter().take(MAX_QUERY_WORDS) {
            let has = |text: &[String]| text.iter().any(|other| is_alike(word, other));
            let weight = |(name, about): &(Vec<String>, Vec<String>)| {
                NAME_WEIGHT * f64::from(has(name)) + f64::from(has(about))
            };
            let weights: Vec<f64> = texts.iter().map(weight).collect();
            let matches = weights.iter().filter(|weight| **weight > 0.0).count();
            let rarity = (1.0 + texts.len() as f64 / matches.max(1) as f64).ln();
            scores.iter_mut().zip(weights).for_each(|((score, _), it)| *score += it * rarity);
        }
        scores.retain(|(score, _)| *score > 0.0);
        scores.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.name.len().cmp(&b.1.name.len())));
        scores.into_iter().map(|(_, tool)| tool).collect()
    }

    fn answer(&self, query: &str) -> String {
        let hits = self.rank(query);
        let mut text = match hits.len() {
            0 => return "No tool matches. Try other words, or the name of a group.".into(),
            1..=MAX_HITS => "You can now call these tools:".to_owned(),
            all => format!("You can now call these tools, the best of {all} that match:"),
        };
        for tool in hits.iter().take(MAX_HITS) {
            let summary = tool.description.split_whitespace().collect::<Vec<_>>().join(" ");
            text += &format!("\n- {}: {summary:.SUMMARY_CHARS$}", tool.name);
        }
        text
    }
}

impl Tool for Search {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn call(&self, arguments: Value, _: ToolContext) -> ToolFuture<'_> {
        Box::pin(async move { Ok(self.answer(arguments["query"].as_str().unwrap_or("")).into()) })
    }
}

/// A tool's description, and the names of its parameters.
fn about(tool: &ToolDefinition) -> String {
    let parameters = tool.parameters["properties"].as_object().into_iter().flat_map(|it| it.keys());
    parameters.fold(tool.description.clone(), |text, name| text + " " + name)
}

/// In lower case, with `camelCase` split. Each character of a script without spaces is a word.
fn words(text: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower) = (String::new(), false);
    for character in text.chars() {
        let stands_alone = ('\u{3040}'..='\u{9FFF}').contains(&character);
        spaced.extend((stands_alone || follows_lower && character.is_uppercase()).then_some(' '));
        spaced.extend(character.to_lowercase().chain(stands_alone.then_some(' ')));
        follows_lower = character.is_lowercase();
    }
    let words = spaced.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_owned).collect()
}

/// Whether two words differ at most in an ending, as `invoice` and `invoices` or `invoicing` do.
fn is_alike(a: &str, b: &str) -> bool {
    let common = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let (shorter, longer) = (a.len().min(b.len()), a.len().max(b.len()));
    a == b
        || common >= 3 && common == shorter && longer - common <= 1
        || common >= 4 && shorter - common <= 1 && longer - common <= 3
}
