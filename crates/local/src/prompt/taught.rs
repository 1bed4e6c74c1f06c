//! Tools for a model whose chat template has none.
//!
//! The smallest models imitate far better than they follow instructions. So to get a call, the
//! prompt opens with made-up exchanges that use the tools on offer, mixed with some that need no
//! tool. To get an answer from a result, it shows no call at all, or the model would write another.

use runstream_protocol::{Role, ToolDefinition};
use serde_json::{Map, Value};

use super::{CallFormat, Turns, paragraphs, result_text, template::spaced_json, visible_text};
use crate::generate::Job;

/// Later tools are only listed, to keep the prompt short.
const MAX_TOOLS_SHOWN: usize = 8;

/// The ways in which a request for a call is worded.
const WORDINGS: usize = 4;

/// The wording that is just a verb and the arguments.
const TERSE: usize = 3;

/// Exchanges that need no tool, to go between the calls.
const PLAIN_EXCHANGES: [(&str, &str); 4] = [
    ("What is the largest ocean?", "The largest ocean is the Pacific."),
    ("Hi there", "Hello! I am an assistant. How can I help?"),
    (
        "Write a short poem about snow",
        "Snow falls on the quiet town,\nAnd lays its soft white blanket down.",
    ),
    ("Who wrote Hamlet?", "William Shakespeare wrote Hamlet."),
];

pub(super) fn call_format() -> CallFormat {
    CallFormat { open: "<call>".into(), middle: " ".into(), close: String::new(), is_native: false }
}

/// None once the model has a result to answer from.
pub(super) fn tools_on_offer(job: &Job) -> &[ToolDefinition] {
    if has_result(job) && !job.must_call() { &[] } else { &job.tools }
}

/// The `messages` variable of a template.
pub(super) fn turns(
    system: &str,
    job: &Job,
    tools: &[ToolDefinition],
) -> serde_json::Result<Value> {
    let mut turns = Turns::new(&paragraphs([system.into(), tool_list(tools)]));
    for (request, response) in examples(tools)? {
        turns.say("user", &request);
        turns.say("assistant", &response);
    }
    for message in &job.messages {
        let calls: Vec<_> = message.tool_calls().collect();
        match message.role {
            Role::User => turns.say("user", &visible_text(message)),
            Role::Assistant if calls.is_empty() => turns.say("assistant", &visible_text(message)),
            Role::Assistant if !tools.is_empty() => {
                for call in calls {
                    turns.say("assistant", &call_text(&call.tool, &call.arguments)?);
                }
            }
            _ => {}
        }
        for result in message.tool_results() {
            let text = result_text(result);
            turns.say("user", &format!("{} returned:\n{}", result.tool, text.trim_end()));
        }
    }
    if has_result(job) && tools.is_empty() && job.output_schema.is_none() {
        turns.say("user", "Say briefly what it says.");
    }
    Ok(turns.into_value())
}

fn has_result(job: &Job) -> bool {
    job.messages.last().is_some_and(|message| message.role == Role::Tool)
}

fn call_text(tool: &str, arguments: &Value) -> serde_json::Result<String> {
    Ok(call_format().head(tool) + &spaced_json(arguments)?)
}

fn tool_list(tools: &[ToolDefinition]) -> String {
    if tools.is_empty() {
        return String::new();
    }
    let lines = tools.iter().map(|tool| {
        let required = required(tool);
        let names = tool.parameters["properties"].as_object().into_iter().flat_map(Map::keys);
        let names =
            names.map(
                |name| if required.contains(&&**name) { name.clone() } else { format!("{name}?") },
            );
        format!("{}({}): {}\n", tool.name, names.collect::<Vec<_>>().join(", "), summary(tool))
    });
    let lines: String = lines.collect();
    format!(
        "You can call these tools:\n{lines}Call a tool when the request needs one. Otherwise just answer."
    )
}

/// Requests and their responses. They are gathered backwards, because what comes last weighs most.
fn examples(tools: &[ToolDefinition]) -> serde_json::Result<Vec<(String, String)>> {
    // One call sets no pattern, so the first tool is shown in every wording.
    let first =
        tools.iter().take(1).flat_map(|tool| (0..WORDINGS).map(move |wording| (tool, wording)));
    let first = first.map(|(tool, wording)| (tool, wording, wording));
    let others = tools.iter().take(MAX_TOOLS_SHOWN).skip(1).map(|tool| (tool, TERSE, 0));
    let mut plain = PLAIN_EXCHANGES.iter().map(|(ask, answer)| ((*ask).into(), (*answer).into()));
    let mut examples = Vec::new();
    for (tool, wording, variant) in first.chain(others) {
        let arguments = sample_arguments(tool, variant);
        examples.extend(plain.next());
        examples
            .push((request(tool, &arguments, wording), call_text(&tool.name, &arguments.into())?));
    }
    examples.reverse();
    Ok(examples)
}

/// How someone might ask for the call, in the words of the tool's description.
fn request(tool: &ToolDefinition, arguments: &Map<String, Value>, wording: usize) -> String {
    let values = arguments
        .values()
        .map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
    let values = values.collect::<Vec<_>>().join(", ");
    let purpose = summary(tool).split(", ").next().unwrap_or_default();
    let (verb, object) = purpose.split_once(' ').unwrap_or((purpose, ""));
    let reads = verb.eq_ignore_ascii_case("read");
    match wording {
        _ if values.is_empty() => purpose.into(),
        1 if reads => format!("What is in {values}?"),
        2 if reads => format!("Summarize {values}"),
        1 | 2 if verb.eq_ignore_ascii_case("get") => {
            // "Get the time in a city" becomes "What is the time in Oslo?".
            let topic = object.rsplit_once(" a ").map_or(object, |(topic, _)| topic);
            format!("What is {topic} {values}?")
        }
        TERSE => format!("{verb} {values}"),
        _ => format!("{purpose}: {values}"),
    }
}

/// The first sentence of the tool's description.
fn summary(tool: &ToolDefinition) -> &str {
    let line = tool.description.trim().lines().next().unwrap_or(&tool.name);
    line.split(". ").next().unwrap_or(line).trim_end_matches('.')
}

fn sample_arguments(tool: &ToolDefinition, variant: usize) -> Map<String, Value> {
    let sample = |name: &str| {
        // Only the tool's name tells what kind of pattern it takes.
        let hint = if name == "pattern" { &tool.name } else { name };
        sample(hint, &tool.parameters["properties"][name], variant)
    };
    required(tool).into_iter().map(|name| (name.into(), sample(name))).collect()
}

/// A plausible value for an argument, from its schema and its name.
fn sample(name: &str, schema: &Value, variant: usize) -> Value {
    const TEXTS: [(&[&str], &[&str]); 7] = [
        (&["path", "file"], &["memo.txt", "data/list.csv", "src/app.py", "docs/intro.md"]),
        (&["glob"], &["*", "*.md"]),
        (&["command"], &["date", "pwd", "uname -a"]),
        (&["city", "location"], &["Lima", "Oslo", "Cape Town", "Hanoi"]),
        (&["url"], &["https://example.com", "https://example.org/a"]),
        (&["question"], &["Which one?", "When?", "Is that right?"]),
        (&["new"], &["pear", "lake", "blue paint"]),
    ];
    let listed = schema["enum"].as_array().or(schema["examples"].as_array());
    if let Some(value) = listed.and_then(|values| values.iter().cycle().nth(variant)) {
        return value.clone();
    }
    match schema["type"].as_str() {
        Some("integer" | "number") => (2 + name.len() + 5 * variant).into(),
        Some("boolean") => true.into(),
        Some("array") => vec![sample(name, &schema["items"], variant)].into(),
        Some("object") => Map::new().into(),
        _ => {
            let known =
                TEXTS.iter().find(|(words, _)| words.iter().any(|word| name.contains(word)));
            let texts = known.map_or(&["apple", "river", "green tea"][..], |(_, texts)| texts);
            texts[variant % texts.len()].into()
        }
    }
}

fn required(tool: &ToolDefinition) -> Vec<&str> {
    tool.parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}
