//! Brings a conversation into the strictest shape that any provider asks for.

use std::{borrow::Cow, collections::VecDeque};

use foldhash::{HashSet, HashSetExt};
use runstream_agent::{ModelRequest, ToolChoice};
use runstream_protocol::{File, Part, PartKind, Role, ToolCall, ToolResult};
use serde_json::Value;

use super::{Target, output::UNSENT, recap::recap};
use crate::{Dialect, preset::Vendor};

const OPENING: &str = "(The conversation begins.)";
const GO_ON: &str = "Continue.";
const MADE: &str = "(You made this file in your last response.)";
const NO_OUTPUT: &str = "(no output)";
/// The one field of the opaque part that ends a response which the provider paused.
pub(super) const PAUSED: &str = "paused";

/// Turns alternate and start with the user's. They end with the user's too, unless the provider
/// paused the last one. No turn and no text is blank, and all provider data is the target's own.
pub(crate) struct History<'a> {
    /// The instructions and every system message: few APIs take one in mid-conversation.
    pub(super) system: Option<String>,
    pub(super) turns: Vec<Turn<'a>>,
}

pub(super) enum Turn<'a> {
    User { answers: Vec<Answer<'a>>, content: Vec<Piece<'a>> },
    Assistant(Vec<Said<'a>>),
}

pub(super) enum Piece<'a> {
    Text(Cow<'a, str>),
    File(&'a File),
}

/// A part of an assistant's turn, with its provider data or null.
pub(super) enum Said<'a> {
    /// Blank only if Gemini signed it.
    Text(Cow<'a, str>, &'a Value),
    Reasoning(&'a str, &'a Value),
    Call(Call<'a>, &'a Value),
    /// Only for Gemini, of a file that it made.
    File(&'a File, &'a Value),
    Opaque(&'a Value),
}

#[derive(Clone)]
pub(super) struct Call<'a> {
    /// Unique in the request, and the same in every later one.
    pub(super) id: Cow<'a, str>,
    pub(super) has_provider_id: bool,
    /// Legal, even if the model made up one that is not.
    pub(super) name: Cow<'a, str>,
    pub(super) arguments: &'a Value,
}

pub(super) struct Answer<'a> {
    pub(super) call: Call<'a>,
    pub(super) text: Cow<'a, str>,
    pub(super) files: Vec<&'a File>,
    pub(super) is_error: bool,
}

impl<'a> History<'a> {
    pub(super) fn new(target: &Target, request: ModelRequest<'a>) -> Self {
        let mut system = vec![request.instructions];
        let mut builder = Builder {
            target,
            origin: target.origin(),
            turns: Vec::with_capacity(request.messages.len()),
            ids: HashSet::with_capacity(request.messages.len() / 2),
            open: VecDeque::new(),
            paused: false,
        };
        for message in request.messages {
            if message.role == Role::Assistant {
                builder.assistant(&message.parts);
                continue;
            }
            for part in &message.parts {
                match &part.kind {
                    PartKind::Text { text, .. } if message.role == Role::System => {
                        system.push(text)
                    }
                    PartKind::Text { text, .. } if !is_blank(text) => {
                        builder.user(Piece::Text(text.into()))
                    }
                    PartKind::File(file) => builder.user(piece(target, file)),
                    PartKind::ToolResult(result) => builder.answer(result),
                    _ => {}
                }
            }
        }
        match builder.turns.last() {
            None => builder.user(Piece::Text(OPENING.into())),
            Some(Turn::Assistant(_)) if !builder.paused => builder.user(Piece::Text(GO_ON.into())),
            Some(_) => {}
        }
        let tool = match &request.settings.tool_choice {
            _ if request.tools.is_empty() || target.traits.forces_a_call(request) => None,
            ToolChoice::Required => Some("one of your tools"),
            ToolChoice::Tool(name) => Some(name.as_str()),
            _ => None,
        };
        if let Some(tool) = tool.filter(|_| !builder.paused) {
            builder.user(Piece::Text(format!("Start by calling {tool}.").into()));
        }
        system.retain(|text| !is_blank(text));
        let mut system = (!system.is_empty()).then(|| system.join("\n\n"));
        if let Some(Turn::User { content, .. }) = builder.turns.first_mut()
            && let Some(text) = system.take_if(|_| !target.traits.system_prompt)
        {
            content.insert(0, Piece::Text(text.into()));
        }
        Self { system, turns: builder.turns }
    }

    /// Everything that the assistant said, oldest first.
    pub(super) fn said(&self) -> impl Iterator<Item = &Said<'a>> {
        self.turns.iter().flat_map(|turn| match turn {
            Turn::Assistant(said) => said.as_slice(),
            Turn::User { .. } => &[],
        })
    }
}

struct Builder<'a, 't> {
    target: &'t Target,
    origin: String,
    turns: Vec<Turn<'a>>,
    ids: HashSet<Cow<'a, str>>,
    /// Results come in call order, which pairs them even if a caller's ids repeat.
    open: VecDeque<Call<'a>>,
    paused: bool,
}

impl<'a> Builder<'a, '_> {
    fn user(&mut self, piece: Piece<'a>) {
        self.paused = false;
        match self.turns.last_mut() {
            Some(Turn::User { content, .. }) => content.push(piece),
            _ => self.turns.push(Turn::User { answers: Vec::new(), content: vec![piece] }),
        }
    }

    fn answer(&mut self, result: &'a ToolResult) {
        let Some(call) = self.open.pop_front() else { return };
        self.paused = false;
        let mut text = Cow::from(if is_blank(&result.output) { NO_OUTPUT } else { &result.output });
        let mut files = Vec::new();
        for file in &result.files {
            match piece(self.target, file) {
                Piece::File(file) => files.push(file),
                Piece::Text(note) => text.to_mut().extend(["\n", &note]),
            }
        }
        let answer = Answer { call, text, files, is_error: result.is_error };
        match self.turns.last_mut() {
            Some(Turn::User { answers, .. }) => answers.push(answer),
            _ => self.turns.push(Turn::User { answers: vec![answer], content: Vec::new() }),
        }
    }

    fn assistant(&mut self, parts: &'a [Part]) {
        let (mut said, mut made) = (Vec::with_capacity(parts.len()), Vec::new());
        self.paused = false;
        for part in parts {
            let data = self.data_of(part).unwrap_or(&Value::Null);
            match &part.kind {
                PartKind::Text { text, .. }
                    if !is_blank(text) || data.get("thoughtSignature").is_some() =>
                {
                    said.push(Said::Text(text.into(), data));
                }
                PartKind::Reasoning { text, .. } if data.is_object() => {
                    said.push(Said::Reasoning(text, data))
                }
                PartKind::ToolCall(call) => said.push(Said::Call(self.call(call, data), data)),
                PartKind::Opaque if data.get(PAUSED).is_some() => self.paused = true,
                PartKind::Opaque
                | PartKind::ProviderToolCall(_)
                | PartKind::ProviderToolResult(_)
                    if self.target.takes_block(data) =>
                {
                    said.push(Said::Opaque(data));
                }
                PartKind::ProviderToolResult(result) if data.is_null() => {
                    said.push(Said::Text(recap(result, parts).into(), data));
                }
                PartKind::File(file) => match piece(self.target, file) {
                    Piece::File(file)
                        if data.is_object() && self.target.dialect == Dialect::Gemini =>
                    {
                        said.push(Said::File(file, data));
                    }
                    piece => made.extend([Piece::Text(MADE.into()), piece]),
                },
                _ => {}
            }
        }
        self.add_said(said);
        // Other APIs take a file only from the user.
        made.into_iter().for_each(|piece| self.user(piece));
    }

    fn add_said(&mut self, mut said: Vec<Said<'a>>) {
        let has_substance = said.iter().any(|said| match said {
            Said::Text(text, _) => !is_blank(text),
            Said::Reasoning(..) => false,
            Said::Call(..) | Said::File(..) | Said::Opaque(_) => true,
        });
        if !has_substance {
            return;
        }
        if self.turns.is_empty() {
            self.user(Piece::Text(OPENING.into()));
        }
        match self.turns.last_mut() {
            Some(Turn::Assistant(earlier)) => earlier.append(&mut said),
            _ => self.turns.push(Turn::Assistant(said)),
        }
    }

    /// Older logs name no family. That is safe to overlook except where families are mixed.
    fn data_of(&self, part: &'a Part) -> Option<&'a Value> {
        let Target { server, vendor, .. } = self.target;
        let untagged = || part.data_from(server).filter(|_| *vendor != Vendor::OpenRouter);
        part.data_from(&self.origin).or_else(untagged)
    }

    fn call(&mut self, call: &'a ToolCall, data: &'a Value) -> Call<'a> {
        let theirs = data["id"].as_str().filter(|id| {
            let legal = match self.target.dialect {
                Dialect::Anthropic => id.chars().all(is_word_character),
                Dialect::Bedrock => {
                    id.len() <= 64 && id.chars().all(|c| is_word_character(c) || ".:".contains(c))
                }
                _ => true,
            };
            legal && !id.is_empty() && !self.ids.contains(*id)
        });
        let id = theirs.map_or_else(|| self.new_id(call.call_id.as_str()), Cow::Borrowed);
        self.ids.insert(id.clone());
        let name = legal_name(&call.tool);
        let call = Call { id, has_provider_id: theirs.is_some(), name, arguments: &call.arguments };
        self.open.push_back(call.clone());
        call
    }

    /// The runtime's own id where that is legal; otherwise a number, which earlier turns fix.
    fn new_id(&self, ours: &'a str) -> Cow<'a, str> {
        let legal = (1..=40).contains(&ours.len()) && ours.chars().all(is_word_character);
        if legal && !self.target.traits.short_call_ids && !self.ids.contains(ours) {
            return ours.into();
        }
        // Mistral takes exactly nine letters and digits.
        let mut numbered = (self.ids.len()..).map(|number| format!("c{number:08}"));
        numbered.find(|id| !self.ids.contains(id.as_str())).unwrap_or_default().into()
    }
}

impl Target {
    /// Only Gemini's have no type. Elsewhere such a block would get every later request refused.
    fn takes_block(&self, block: &Value) -> bool {
        block.is_object()
            && block.get(UNSENT).is_none()
            && (self.dialect == Dialect::Gemini || block["type"].is_string())
    }
}

/// The file, or a note in its place if the model would refuse it and so the whole conversation.
fn piece<'a>(target: &Target, file: &'a File) -> Piece<'a> {
    if target.traits.takes_file(&file.media_type) && !file.data.is_empty() {
        return Piece::File(file);
    }
    let name = file.name.as_deref().unwrap_or("A file");
    Piece::Text(
        format!("[{name} ({}) is left out: it cannot be sent to this model.]", file.media_type)
            .into(),
    )
}

fn legal_name(tool: &str) -> Cow<'_, str> {
    match tool.len() {
        0 => "unnamed".into(),
        ..=64 if tool.chars().all(is_word_character) => tool.into(),
        _ => tool.chars().take(64).map(|c| if is_word_character(c) { c } else { '_' }).collect(),
    }
}

pub(super) fn is_image(file: &File) -> bool {
    file.media_type.starts_with("image/")
}

pub(super) fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}
