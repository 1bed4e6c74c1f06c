use runstream_agent::{ModelRequest, ProviderToolName, ToolChoice};
use runstream_protocol::File;
use serde_json::{Value, json};

use crate::{
    profile::Effort,
    wire::{
        Target, anthropic,
        body::{Body, Json, object},
        history::{Answer, History, Piece, Said, Turn, is_blank, is_image},
        json::string,
        schema, set,
    },
};

/// Stands between results and what may not share their message.
const NOTED: &str = "(I have the results.)";

/// A role and its blocks, of which there is at least one.
type Message<'a> = (&'static str, Vec<Json<'a>>);

pub(crate) fn encode<'a>(
    target: &Target,
    request: ModelRequest<'_>,
    history: &'a History<'_>,
) -> Body<'a> {
    let traits = &target.traits;
    let tools = tool_config(target, request);
    let mut provided = request.settings.provider_tools.iter();
    let runs_code = request.settings.tool_choice != ToolChoice::None
        && provided.any(|tool| tool.name == ProviderToolName::CodeExecution);
    let mut writer = Writer {
        target,
        has_tools: tools.is_some(),
        runs_code,
        documents: 0,
        messages: Vec::new(),
    };
    history.turns.iter().for_each(|turn| writer.turn(turn));
    let mut messages = writer.messages;

    let mut body = json!({});
    set(&mut body, "system", history.system.as_deref().map(|text| json!([{"text": text}])));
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
    body["messages"] = Value::Null;
    let messages = messages.into_iter().map(|(role, it)| object! {"role": role, "content": it});
    Body { fields: body, messages: messages.collect(), name: "messages" }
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
    messages: &[Message<'_>],
    body: &mut Value,
) {
    let (traits, mut own, mut common) = (&target.traits, json!({}), json!({}));
    if traits.family == "claude" {
        let asks = |(role, blocks): &Message<'_>| *role == "user" && !blocks[0].has("toolResult");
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

struct Writer<'a, 't> {
    target: &'t Target,
    /// Converse refuses calls and results in a request without tools, so there they become text.
    has_tools: bool,
    /// The request has Bedrock's interpreter, without which its blocks are refused.
    runs_code: bool,
    documents: usize,
    messages: Vec<Message<'a>>,
}

impl<'a> Writer<'a, '_> {
    fn turn(&mut self, turn: &'a Turn<'_>) {
        match turn {
            Turn::User { answers, content } => self.user(answers, content),
            Turn::Assistant(said) => {
                let mut blocks: Vec<_> = said.iter().filter_map(|said| self.said(said)).collect();
                while blocks.pop_if(|block| is_reasoning(block)).is_some() {}
                self.push("assistant", blocks);
            }
        }
    }

    fn push(&mut self, role: &'static str, mut blocks: Vec<Json<'a>>) {
        match self.messages.last_mut() {
            Some((last, earlier)) if *last == role => earlier.append(&mut blocks),
            _ if blocks.is_empty() => {}
            _ => self.messages.push((role, blocks)),
        }
    }

    fn user(&mut self, answers: &'a [Answer<'_>], content: &'a [Piece<'_>]) {
        let (mut results, mut rest) = (Vec::new(), Vec::new());
        for answer in answers {
            let mut files: Vec<_> = answer.files.iter().map(|file| self.file(file)).collect();
            let (name, text) = (&answer.call.name, &answer.text);
            if !self.has_tools {
                let outcome = if answer.is_error { "failed" } else { "returned" };
                rest.push(text_block(format!("[The tool {name} {outcome}: {text}]")));
                rest.append(&mut files);
                continue;
            }
            if !self.target.traits.files_in_results && !files.is_empty() {
                rest.push(text_block(format!("From the result of {name}:")));
                rest.append(&mut files);
            }
            results.push(self.result(answer, files));
        }
        for piece in content {
            rest.push(match piece {
                Piece::Text(text) => text_block(&**text),
                Piece::File(file) => self.file(file),
            });
        }
        let has = |kind: &str| rest.iter().any(|block| block.has(kind));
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

    fn result(&self, answer: &'a Answer<'_>, mut content: Vec<Json<'a>>) -> Json<'a> {
        let has_status = matches!(self.target.traits.family.as_str(), "claude" | "nova");
        let text = match answer.is_error && !has_status {
            true => text_block(format!("Error: {}", answer.text)),
            false => text_block(&*answer.text),
        };
        content.insert(0, text);
        let mut result = object! {"toolUseId": &*answer.call.id, "content": content};
        result.set("status", (answer.is_error && has_status).then_some("error"));
        object! {"toolResult": result}
    }

    fn said(&self, said: &'a Said<'_>) -> Option<Json<'a>> {
        Some(match said {
            Said::Text(text, _) => text_block(&**text),
            Said::Reasoning(text, data) => {
                let content = match (data.get("redacted"), string(&data["signature"])) {
                    (Some(sealed), _) => object! {"redactedContent": sealed},
                    (None, "") if !self.target.traits.unsigned_reasoning => return None,
                    (None, "") => object! {"reasoningText": text_block(*text)},
                    (None, signature) => {
                        object! {"reasoningText": object! {"text": *text, "signature": signature}}
                    }
                };
                object! {"reasoningContent": content}
            }
            Said::Call(call, _) if self.has_tools => {
                let (id, name) = (&*call.id, &*call.name);
                object! {"toolUse": object! {"toolUseId": id, "name": name, "input": call.arguments}}
            }
            Said::Call(call, _) => {
                text_block(format!("[I called the tool {} with {}]", call.name, call.arguments))
            }
            Said::Opaque(data) if self.runs_code => data.get("block")?.into(),
            Said::File(..) | Said::Opaque(_) => return None,
        })
    }

    fn file(&mut self, file: &'a File) -> Json<'a> {
        let format = file.media_type.rsplit('/').next().unwrap_or_default();
        let source = object! {"bytes": &*file.data};
        if is_image(file) {
            return object! {"image": object! {"format": format, "source": source}};
        }
        // A name must be unique in the request, and has only plain words with one space between.
        self.documents += 1;
        let words =
            file.name.as_deref().unwrap_or("document").split(|c: char| !c.is_ascii_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let name = format!("{:.100} ({})", words.join("-"), self.documents);
        let name = name.trim().to_owned();
        object! {"document": object! {"format": format, "name": name, "source": source}}
    }
}

fn text_block<'a>(text: impl Into<Json<'a>>) -> Json<'a> {
    object! {"text": text.into()}
}

fn is_reasoning(block: &Json<'_>) -> bool {
    block.has("reasoningContent")
}

/// In the places where the `anthropic` dialect puts its marks.
fn add_cache_points(body: &mut Value, messages: &mut [Message<'_>]) {
    let shared = if body.get("system").is_some() { "/system" } else { "/toolConfig/tools" };
    if let Some(blocks) = body.pointer_mut(shared).and_then(Value::as_array_mut) {
        blocks.push(json!({"cachePoint": {"type": "default"}}));
    }
    for (_, blocks) in messages.iter_mut().rev().filter(|(role, _)| *role == "user").take(2) {
        blocks.push(object! {"cachePoint": object! {"type": "default"}});
    }
}
