//! From a request to the text that the model continues.

mod native;
mod taught;
mod template;

use runstream_protocol::{File, Message, PartKind, Role, ToolDefinition, ToolResult};
use serde_json::{Value, json};

use self::template::Template;
use crate::{checkpoint::Checkpoint, error::Cause, generate::Job, vocabulary::Vocabulary};

/// How a model writes a call: `open`, the tool's name, `middle`, the arguments as JSON, `close`.
#[derive(Clone)]
pub(crate) struct CallFormat {
    open: String,
    middle: String,
    pub(crate) close: String,
    /// The model was trained on it, rather than shown it in the prompt.
    pub(crate) is_native: bool,
}

impl CallFormat {
    /// Everything before the arguments.
    pub(crate) fn head(&self, tool: &str) -> String {
        format!("{}{tool}{}", self.open, self.middle)
    }

    /// The first tag or word of a call. Once it is written, the rest of a call must follow.
    pub(crate) fn trigger(&self) -> &str {
        let word = self.open.split_whitespace().next().unwrap_or(&self.open);
        word.split_inclusive(['>', ']']).next().unwrap_or(word)
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        [&self.open, &self.middle, &self.close].iter().any(|part| part.contains(text))
    }
}

pub(crate) struct Prompter {
    template: Template,
    pub(crate) format: CallFormat,
}

pub(crate) struct Prompt<'a> {
    pub(crate) text: String,
    /// The tools that the text offers.
    pub(crate) tools: &'a [ToolDefinition],
}

impl Prompter {
    pub(crate) fn new(checkpoint: &Checkpoint, vocabulary: &Vocabulary) -> Result<Self, Cause> {
        let template = Template::new(checkpoint)?;
        let format = native::call_format(&template, vocabulary).unwrap_or_else(taught::call_format);
        Ok(Self { template, format })
    }

    pub(crate) fn prompt<'a>(
        &self,
        job: &'a Job,
        vocabulary: &Vocabulary,
    ) -> Result<Prompt<'a>, Cause> {
        let notes = job.messages.iter().filter(|message| message.role == Role::System);
        let system =
            paragraphs([job.instructions.clone()].into_iter().chain(notes.map(Message::text)));
        let (turns, definitions, tools) = if self.format.is_native {
            (native::turns(&system, &job.messages), native::definitions(&job.tools), &job.tools[..])
        } else {
            let tools = taught::tools_on_offer(job);
            (taught::turns(&system, job, tools)?, Value::Null, tools)
        };
        let (turns, definitions) = (escape(turns, vocabulary), escape(definitions, vocabulary));
        Ok(Prompt { text: self.template.render(&turns, &definitions, true)?, tools })
    }
}

/// Messages for a template. Many templates insist that the user and the model take turns.
struct Turns(Vec<Value>);

impl Turns {
    fn new(system: &str) -> Self {
        let mut turns = Self(Vec::new());
        turns.say("system", system);
        turns
    }

    /// Adds text, to the last turn if that is plain text of the same role.
    fn say(&mut self, role: &str, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        let last =
            self.0.last_mut().filter(|last| last["role"] == role && last["tool_calls"].is_null());
        match last.map(|last| &mut last["content"]) {
            Some(Value::String(content)) => content.extend(["\n\n", text]),
            _ => self.push(json!({"role": role, "content": text})),
        }
    }

    fn push(&mut self, turn: Value) {
        self.0.push(turn);
    }

    fn into_value(self) -> Value {
        self.0.into()
    }
}

/// Leaves the template as the only source of control tokens.
fn escape(value: Value, vocabulary: &Vocabulary) -> Value {
    match value {
        Value::String(text) => vocabulary.escape(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| escape(item, vocabulary)).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, field)| (vocabulary.escape(&key), escape(field, vocabulary)))
            .collect(),
        other => other,
    }
}

fn visible_text(message: &Message) -> String {
    paragraphs(message.parts.iter().filter_map(|part| match &part.kind {
        PartKind::Text { text, .. } => Some(text.clone()),
        PartKind::File(file) => Some(file_note(file)),
        _ => None,
    }))
}

fn result_text(result: &ToolResult) -> String {
    let output =
        if result.is_error { format!("Error: {}", result.output) } else { result.output.clone() };
    paragraphs([output].into_iter().chain(result.files.iter().map(file_note)))
}

fn file_note(file: &File) -> String {
    format!(
        "(A file of type {} is left out here, because you can read only text.)",
        file.media_type
    )
}

fn paragraphs(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n\n")
}
