//! The two OpenAI formats, written and read as a model's are.
//!
//! They have no approvals. A call that the response gives no result for is the client's to run.

use std::collections::VecDeque;

use runstream_agent::{
    CallOutcome, ModelEvent, ModelRequest, ModelSettings, UpstreamEvent, UpstreamRequest,
};
use runstream_models::{Codec, Dialect, FrameDecoder, FrameError};
use runstream_protocol::{Data, Finish, InputReason};
use serde_json::{Value, json};

use crate::decode::{Decoder, Fault};

const DEFAULT_MODEL: &str = "default";
/// What a front end's fields cannot set, though the request may lack it. Each would choose whose
/// conversation the agent goes on with, or how it responds.
const RESERVED: [&str; 7] = [
    "user",
    "safety_identifier",
    "instructions",
    "previous_response_id",
    "conversation",
    "background",
    "n",
];

pub(crate) fn request(dialect: Dialect, request: &UpstreamRequest<'_>) -> Value {
    let (codec, options) = (Codec::new(dialect, DEFAULT_MODEL), request.options);
    let mut settings = ModelSettings::default();
    settings.temperature = options.temperature;
    settings.max_output_tokens = options.max_output_tokens;
    settings.reasoning_effort = options.reasoning_effort.as_ref().and_then(|it| it.parse().ok());
    settings.tool_choice = options.tool_choice.clone().unwrap_or_default();
    let (mut messages, origin) = (request.messages.to_vec(), codec.origin());
    let kept = messages.iter_mut().flat_map(|it| &mut it.parts).flat_map(|it| &mut it.provider);
    kept.filter(|it| it.origin == dialect.name()).for_each(|it| it.origin.clone_from(&origin));
    let mut asked = ModelRequest::new(&messages, &settings);
    asked.tools = &options.client_tools;
    asked.instructions = options.instructions.as_deref().unwrap_or_default();
    let mut body = codec.body(asked);
    for (name, value) in &options.fields {
        if body.get(name).is_none() && !RESERVED.contains(&name.as_str()) {
            body[name] = value.clone();
        }
    }
    if let Some(user) = request.user {
        body["user"] = user.into();
    }
    // Strict servers refuse a field that OpenAI does not have, and `metadata` holds only text.
    if !body["metadata"].is_object() {
        body["metadata"] = json!({});
    }
    body["metadata"]["runstream"] = request.caller().to_string().into();
    body
}

pub(crate) fn decoder(dialect: Dialect) -> Box<dyn Decoder> {
    let frames = Codec::new(dialect, DEFAULT_MODEL).decoder();
    Box::new(Frames { dialect, frames, ids: VecDeque::new(), calls: Vec::new() })
}

struct Frames {
    dialect: Dialect,
    frames: FrameDecoder,
    /// The ids that frames have given to calls which are yet to open.
    ids: VecDeque<String>,
    calls: Vec<Call>,
}

struct Call {
    block: usize,
    id: String,
    is_whole: bool,
    has_result: bool,
}

impl Decoder for Frames {
    fn frame(&mut self, data: &str, out: &mut Vec<UpstreamEvent>) -> Result<(), Fault> {
        // A model's decoder passes over these. Few frames have any, so only they are parsed twice.
        let has_more =
            ["\"tool_calls\"", "\"item\"", "\"annotation\""].iter().any(|it| data.contains(it));
        let frame =
            if has_more { serde_json::from_str(data).unwrap_or_default() } else { Value::Null };
        self.note_ids(&frame);
        self.frames.frame(data).map_err(|error| match error {
            FrameError::Malformed(error) => error.into(),
            FrameError::Reported(error) => Fault::Reported(message_of(error)),
        })?;
        let first = out.len();
        self.translate(out);
        let is_shown = out[first..].iter().any(|event| matches!(event, UpstreamEvent::Part(_)));
        self.take_extras(&frame, is_shown, out);
        Ok(())
    }

    fn end(&mut self, out: &mut Vec<UpstreamEvent>) {
        self.frames.end();
        self.translate(out);
    }
}

fn message_of(error: String) -> String {
    let parsed: Value = serde_json::from_str(&error).unwrap_or_default();
    let places = [&parsed["message"], &parsed["error"]["message"], &parsed];
    places.into_iter().find_map(Value::as_str).map_or(error, String::from)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Frames {
    fn note_ids(&mut self, frame: &Value) {
        let in_chat = list(&frame["choices"][0]["delta"]["tool_calls"]).iter().map(|it| &it["id"]);
        let in_item = Some(&frame["item"]).filter(|item| item["type"] == "function_call");
        for id in in_chat.chain(in_item.map(|item| &item["call_id"])).filter_map(Value::as_str) {
            let known = self.calls.iter().map(|call| &call.id).chain(&self.ids);
            // A stream with more calls than this fails anyway.
            if !id.is_empty() && self.ids.len() < 1024 && !known.rev().take(2048).any(|it| it == id)
            {
                self.ids.push_back(id.into());
            }
        }
    }

    fn translate(&mut self, out: &mut Vec<UpstreamEvent>) {
        while let Some(event) = self.frames.next_event() {
            let event = match event {
                ModelEvent::Text { block, text } => UpstreamEvent::Text { block, text },
                ModelEvent::Reasoning { block, text } => UpstreamEvent::Reasoning { block, text },
                ModelEvent::ToolInput { block, text } => UpstreamEvent::Arguments { block, text },
                ModelEvent::ProviderData { block, data } => {
                    UpstreamEvent::Provider { block, data: data.data }
                }
                ModelEvent::Part(part) => UpstreamEvent::Part(part),
                ModelEvent::Source { source, span } => UpstreamEvent::Source { source, span },
                ModelEvent::Usage(usage) => UpstreamEvent::Usage(usage),
                ModelEvent::ToolCall { block, tool } => {
                    let id = self.ids.pop_front().unwrap_or_else(|| format!("call_{block}"));
                    self.calls.push(Call {
                        block,
                        id: id.clone(),
                        is_whole: false,
                        has_result: false,
                    });
                    UpstreamEvent::Call { block, id, tool }
                }
                ModelEvent::BlockEnd { block } => {
                    match self.calls.iter_mut().rfind(|it| it.block == block) {
                        Some(call) => {
                            call.is_whole = true;
                            UpstreamEvent::CallEnd { block, arguments: None }
                        }
                        None => UpstreamEvent::BlockEnd { block },
                    }
                }
                ModelEvent::Finish(finish) => {
                    let is_short = matches!(finish, Finish::Length | Finish::Refusal);
                    self.hand_out_calls(is_short, out);
                    UpstreamEvent::Finish(if is_short { finish } else { Finish::Stop })
                }
                _ => continue,
            };
            out.push(event);
        }
    }

    /// If the response was stopped short, a call that was still being written is left out.
    fn hand_out_calls(&mut self, is_short: bool, out: &mut Vec<UpstreamEvent>) {
        self.calls.retain(|call| !call.has_result && (call.is_whole || !is_short));
        let unended = self.calls.iter().filter(|call| !call.is_whole);
        out.extend(
            unended.map(|call| UpstreamEvent::CallEnd { block: call.block, arguments: None }),
        );
        out.extend(self.calls.drain(..).map(|call| UpstreamEvent::Ask {
            id: call.id,
            reason: InputReason::ClientTool,
            caution: None,
        }));
    }

    /// The results of the agent's own calls, and as data, its other items and its annotations.
    /// `is_shown` says that the frame has become a part of ours too.
    fn take_extras(&mut self, frame: &Value, is_shown: bool, out: &mut Vec<UpstreamEvent>) {
        let item = Some(&frame["item"]).filter(|_| frame["type"] == "response.output_item.done");
        let name = match item.and_then(|item| Some((item, item["type"].as_str()?))) {
            Some((item, "function_call_output")) => {
                let id = item["call_id"].as_str().unwrap_or_default().to_owned();
                let output = item["output"]
                    .as_str()
                    .map_or_else(|| item["output"].to_string(), String::from);
                self.calls
                    .iter_mut()
                    .rfind(|it| it.id == id)
                    .into_iter()
                    .for_each(|it| it.has_result = true);
                return out
                    .push(UpstreamEvent::Result { id, outcome: CallOutcome::Output(output) });
            }
            Some((_, "message" | "reasoning" | "function_call")) => return,
            Some((_, other)) => other,
            None if frame["type"] == "response.output_text.annotation.added" => "annotation",
            None => return,
        };
        let mut data = Data::new(name, frame.clone());
        data.format = Some(self.dialect.name().into());
        data.echo = is_shown || name == "annotation";
        out.push(UpstreamEvent::Data(data));
    }
}
