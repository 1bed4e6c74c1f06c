use runstream_agent::{ModelRequest, ToolChoice};
use runstream_protocol::File;
use serde_json::{Value, json};

use crate::{
    profile::Effort,
    wire::{
        Target, anthropic,
        history::{Answer, History, Piece, Said, Turn, is_blank, is_image},
        json::string,
        schema, set,
    },
};

/// Stands between results and what may not share their message.
const NOTED: &str = "(I have the results.)";

/// A role and its blocks, of which there is at least one.
type Message = (&'static str, Vec<Value>);

pub(crate) fn encode(target: &Target, request: ModelRequest<'_>) -> Value {
    let (history, traits) = (History::new(target, request), &target.traits);
    let tools = tool_config(target, request);
    let mut writer =
        Writer { target, has_tools: tools.is_some(), documents: 0, messages: Vec::new() };
    history.turns.iter().for_each(|turn| writer.turn(turn));
    let mut messages = writer.messages;

    let mut body = json!({});
    set(&mut body, "system", history.system.as_deref().map(|text| json!([text_block(text)])));
    set(&mut body, "toolConfig", tools);
    add_settings(target, request, &messages, &mut body);
    if let Some(answer) = traits.answer_schema(request)
        && schema::is_plain(answer, traits.answer_optional_properties)
    {
        let schema = schema::adapted(target.dialect, answer).to_string();
        let structure = json!({"jsonSchema": {"name": "answer", "schema": schema}});
        body["outputConfig"]["textFormat"] = json!({"type": "json_schema", "structure": structure});
    }
    if target.prompt_caching && traits.cache_marks {
        add_cache_points(&mut body, &mut messages);
    }
    let messages = messages.into_iter().map(|(role, blocks)| {
        let mut message = json!({"role": role});
        message["content"] = blocks.into();
        message
    });
    body["messages"] = messages.collect();
    body
}

/// Converse cannot forbid calls to the tools that it is shown, so it is then shown none.
fn tool_config(target: &Target, request: ModelRequest<'_>) -> Option<Value> {
    let choice = match target.traits.tool_choice(request) {
        ToolChoice::None => return None,
        ToolChoice::Required => Some(json!({"any": {}})),
        ToolChoice::Tool(name) => Some(json!({"tool": {"name": name}})),
        _ => None,
    };
    let tools = request.tools.iter().map(|tool| {
        let schema = schema::parameters(target.dialect, &tool.parameters);
        let mut spec = json!({"name": tool.name, "inputSchema": {"json": schema}});
        set(&mut spec, "description", Some(tool.description.as_str()).filter(|it| !is_blank(it)));
        json!({"toolSpec": spec})
    });
    let mut config = json!({"tools": tools.collect::<Value>()});
    set(&mut config, "toolChoice", choice);
    Some(config)
}

/// Converse has no common form for reasoning, so each family gets its maker's own fields.
fn add_settings(
    target: &Target,
    request: ModelRequest<'_>,
    messages: &[Message],
    body: &mut Value,
) {
    let (traits, mut own, mut common) = (&target.traits, json!({}), json!({}));
    if traits.family == "claude" {
        let asks = |(role, blocks): &Message| *role == "user" && blocks[0]["toolResult"].is_null();
        let reply = messages.iter().rposition(asks).and_then(|asked| messages.get(asked + 1));
        let began_without_thinking = reply.is_some_and(|(_, blocks)| !is_reasoning(&blocks[0]));
        anthropic::add_settings(traits, request, began_without_thinking, &mut own);
        for (theirs, ours) in [("max_tokens", "maxTokens"), ("temperature", "temperature")] {
            set(&mut common, ours, own.as_object_mut().and_then(|own| own.shift_remove(theirs)));
        }
        set(
            &mut own,
            "anthropic_beta",
            traits.thinking_binding.then_some([anthropic::BINDING_BETA]),
        );
    } else {
        let effort = traits.effort(request);
        set(&mut common, "maxTokens", request.settings.max_output_tokens);
        set(&mut common, "temperature", traits.temperature(request, effort));
        match effort.filter(|effort| *effort != Effort::None).map(|it| traits.effort_level(it)) {
            Some(level) if traits.family == "nova" => {
                own["reasoningConfig"] = json!({"type": "enabled", "maxReasoningEffort": level});
            }
            level => set(&mut own, "reasoning_effort", level),
        }
    }
    body["inferenceConfig"] = common;
    set(body, "additionalModelRequestFields", Some(own).filter(|own| *own != json!({})));
}

struct Writer<'a> {
    target: &'a Target,
    /// Converse refuses calls and results in a request without tools, so there they become text.
    has_tools: bool,
    documents: usize,
    messages: Vec<Message>,
}

impl Writer<'_> {
    fn turn(&mut self, turn: &Turn<'_>) {
        match turn {
            Turn::User { answers, content } => self.user(answers, content),
            Turn::Assistant(said) => {
                let mut blocks: Vec<_> = said.iter().filter_map(|said| self.said(said)).collect();
                while blocks.pop_if(|block| is_reasoning(block)).is_some() {}
                self.push("assistant", blocks);
            }
        }
    }

    fn push(&mut self, role: &'static str, mut blocks: Vec<Value>) {
        match self.messages.last_mut() {
            Some((last, earlier)) if *last == role => earlier.append(&mut blocks),
            _ if blocks.is_empty() => {}
            _ => self.messages.push((role, blocks)),
        }
    }

    fn user(&mut self, answers: &[Answer<'_>], content: &[Piece<'_>]) {
        let (mut results, mut rest) = (Vec::new(), Vec::new());
        for answer in answers {
            let mut files: Vec<_> = answer.files.iter().map(|file| self.file(file)).collect();
            let (name, text) = (&answer.call.name, &answer.text);
            if !self.has_tools {
                let outcome = if answer.is_error { "failed" } else { "returned" };
                rest.push(text_block(&format!("[The tool {name} {outcome}: {text}]")));
                rest.append(&mut files);
                continue;
            }
            if !self.target.traits.files_in_results && !files.is_empty() {
                rest.push(text_block(&format!("From the result of {name}:")));
                rest.append(&mut files);
            }
            results.push(self.result(answer, files));
        }
        for piece in content {
            rest.push(match piece {
                Piece::Text(text) => text_block(text),
                Piece::File(file) => self.file(file),
            });
        }
        let has = |kind: &str| rest.iter().any(|block| block.get(kind).is_some());
        let (has_document, has_text) = (has("document"), has("text"));
        if has_document && !has_text {
            rest.insert(0, text_block("See the attached."));
        }
        let stands_apart = has_document || !self.target.traits.user_after_results;
        let needs_a_turn_between = stands_apart && !results.is_empty() && !rest.is_empty();
        self.push("user", results);
        if needs_a_turn_between {
            self.push("assistant", vec![text_block(NOTED)]);
        }
        self.push("user", rest);
    }

    fn result(&self, answer: &Answer<'_>, mut content: Vec<Value>) -> Value {
        let has_status = matches!(self.target.traits.family.as_str(), "claude" | "nova");
        let prefix = if answer.is_error && !has_status { "Error: " } else { "" };
        content.insert(0, text_block(&format!("{prefix}{}", answer.text)));
        let mut result = json!({"toolUseId": answer.call.id});
        result["content"] = content.into();
        set(&mut result, "status", (answer.is_error && has_status).then_some("error"));
        Value::from_iter([("toolResult", result)])
    }

    fn said(&self, said: &Said<'_>) -> Option<Value> {
        Some(match said {
            Said::Text(text, _) => text_block(text),
            Said::Reasoning(text, data) => {
                let content = match (data.get("redacted"), string(&data["signature"])) {
                    (Some(sealed), _) => json!({"redactedContent": sealed}),
                    (None, "") if !self.target.traits.unsigned_reasoning => return None,
                    (None, "") => json!({"reasoningText": {"text": text}}),
                    (None, signature) => {
                        json!({"reasoningText": {"text": text, "signature": signature}})
                    }
                };
                json!({"reasoningContent": content})
            }
            Said::Call(call, _) if self.has_tools => {
                json!({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}})
            }
            Said::Call(call, _) => {
                text_block(&format!("[I called the tool {} with {}]", call.name, call.arguments))
            }
            Said::Opaque(_) => return None,
        })
    }

    fn file(&mut self, file: &File) -> Value {
        let format = file.media_type.rsplit('/').next().unwrap_or_default();
        if is_image(file) {
            return json!({"image": {"format": format, "source": {"bytes": file.data}}});
        }
        // A name must be unique in the request, and has only plain words with one space between.
        self.documents += 1;
        let words =
            file.name.as_deref().unwrap_or("document").split(|c: char| !c.is_ascii_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let name = format!("{:.100} ({})", words.join("-"), self.documents);
        json!({"document": {"format": format, "name": name.trim(), "source": {"bytes": file.data}}})
    }
}

fn text_block(text: &str) -> Value {
    json!({"text": text})
}

fn is_reasoning(block: &Value) -> bool {
    block.get("reasoningContent").is_some()
}

/// In the places where the `anthropic` dialect puts its marks.
fn add_cache_points(body: &mut Value, messages: &mut [Message]) {
    let shared = if body.get("system").is_some() { "/system" } else { "/toolConfig/tools" };
    let shared = body.pointer_mut(shared).and_then(Value::as_array_mut);
    let asked = messages.iter_mut().rev().filter(|(role, _)| *role == "user");
    for blocks in shared.into_iter().chain(asked.take(2).map(|(_, blocks)| blocks)) {
        blocks.push(json!({"cachePoint": {"type": "default"}}));
    }
}
