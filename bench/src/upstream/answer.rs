//! One HTTP response of the mock. Its events have the fields, order and spacing of each vendor's own,
//! with whatever changes from one to the next: random padding, sequence numbers and running counts.

use runstream::Dialect;
use runstream_testkit::bedrock_frame;
use serde_json::{Value, json};

const HEAD: &[u8] =
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
const CHAT_ENVELOPE: &str = r#""id":"chatcmpl-0123456789abcdefghijklmnopqrs","object":"chat.completion.chunk","created":1790000000,"model":"bench-2026-01-01","service_tier":"default","system_fingerprint":"fp_0123456789""#;
const ITEM: &str = "msg_0123456789abcdef0123456789abcdef0123456789abcdef01";
const BEDROCK_PADDING: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

/// A call whose arguments are one field of text. Only Chat Completions makes calls here.
pub(super) struct Call {
    pub(super) number: u64,
    pub(super) tool: &'static str,
    pub(super) field: &'static str,
}

pub(super) struct Answer {
    pub(super) unsent: Vec<u8>,
    dialect: Dialect,
    is_call: bool,
    input_tokens: u64,
    deltas: u64,
    /// The Responses API repeats the whole text at the end.
    said: String,
    random: fastrand::Rng,
}

impl Answer {
    pub(super) fn begin(dialect: Dialect, call: Option<Call>, input_tokens: u64) -> Self {
        let mut answer = Self {
            unsent: HEAD.to_vec(),
            dialect,
            is_call: call.is_some(),
            input_tokens,
            deltas: 0,
            said: String::new(),
            random: fastrand::Rng::with_seed(1),
        };
        match (dialect, call) {
            (Dialect::OpenAiResponses, _) => {
                let item = json!({"id": ITEM, "type": "message", "role": "assistant"});
                answer.named("response.created", json!({"response": {"status": "in_progress"}}));
                answer
                    .named("response.output_item.added", json!({"item": item, "output_index": 0}));
            }
            (Dialect::Anthropic, _) => {
                let usage = json!({"input_tokens": input_tokens, "output_tokens": 1});
                let block = json!({"index": 0, "content_block": {"type": "text", "text": ""}});
                answer.named("message_start", json!({"message": {"content": [], "usage": usage}}));
                answer.named("content_block_start", block);
            }
            (Dialect::Gemini, _) => {}
            (Dialect::Bedrock, _) => answer.frame("messageStart", json!({"role": "assistant"})),
            (_, None) => answer.choice(r#"{"role":"assistant","content":""}"#, "null"),
            (_, Some(Call { number, tool, field })) => {
                let function = json!({"name": tool, "arguments": format!("{{\"{field}\":\"")});
                let id = format!("c{number}");
                let call = json!({"index": 0, "id": id, "type": "function", "function": function});
                answer.choice(
                    &json!({"role": "assistant", "tool_calls": [call]}).to_string(),
                    "null",
                );
            }
        }
        answer
    }

    pub(super) fn text(&mut self, text: &str) {
        self.deltas += 1;
        let quoted = Value::from(text).to_string();
        match self.dialect {
            Dialect::OpenAiResponses => {
                self.said.push_str(text);
                let (kind, number) = ("response.output_text.delta", self.deltas + 1);
                let padding = self.padding();
                let data = format!(
                    r#"{{"type":"{kind}","content_index":0,"delta":{quoted},"item_id":"{ITEM}","logprobs":[],"obfuscation":"{padding}","output_index":0,"sequence_number":{number}}}"#
                );
                self.chunk(format!("event: {kind}\ndata: {data}\n\n"));
            }
            Dialect::Anthropic => {
                let (kind, spaces) = ("content_block_delta", " ".repeat(self.random.usize(..16)));
                let data = format!(
                    r#"{{"type":"{kind}","index":0,"delta":{{"type":"text_delta","text":{quoted}}}{spaces}}}"#
                );
                self.chunk(format!("event: {kind}\ndata: {data}\n\n"));
            }
            Dialect::Gemini => self.candidate(&quoted, ""),
            Dialect::Bedrock => {
                let delta = json!({"contentBlockIndex": 0, "delta": {"text": text}});
                self.frame("contentBlockDelta", delta);
            }
            _ => self.choice(&format!(r#"{{"content":{quoted}}}"#), "null"),
        }
    }

    /// `text` is as it stands in a JSON string.
    pub(super) fn arguments(&mut self, text: &str) {
        self.deltas += 1;
        let delta =
            format!(r#"{{"tool_calls":[{{"index":0,"function":{{"arguments":"{text}"}}}}]}}"#);
        self.choice(&delta, "null");
    }

    pub(super) fn end(&mut self) {
        let (input, output) = (self.input_tokens, self.deltas);
        match self.dialect {
            Dialect::OpenAiResponses => {
                let part = json!({"type": "output_text", "annotations": [], "text": self.said});
                let item = json!({"id": ITEM, "type": "message", "content": [part]});
                let usage = json!({"input_tokens": input, "output_tokens": output});
                let response = json!({"status": "completed", "output": [item], "usage": usage});
                self.named("response.output_text.done", json!({"text": part["text"]}));
                self.named("response.content_part.done", json!({"part": part}));
                self.named("response.output_item.done", json!({"item": item, "output_index": 0}));
                self.named("response.completed", json!({"response": response}));
            }
            Dialect::Anthropic => {
                let (delta, usage) =
                    (json!({"stop_reason": "end_turn"}), json!({"output_tokens": output}));
                self.named("content_block_stop", json!({"index": 0}));
                self.named("message_delta", json!({"delta": delta, "usage": usage}));
                self.named("message_stop", json!({}));
            }
            Dialect::Gemini => self.candidate(r#""""#, r#""finishReason": "STOP","#),
            Dialect::Bedrock => {
                let usage = json!({"inputTokens": input, "outputTokens": output});
                self.frame("contentBlockStop", json!({"contentBlockIndex": 0}));
                self.frame("messageStop", json!({"stopReason": "end_turn"}));
                self.frame("metadata", json!({"usage": usage}));
            }
            _ => {
                if self.is_call {
                    self.arguments(r#"\"}"#);
                }
                self.choice("{}", if self.is_call { r#""tool_calls""# } else { r#""stop""# });
                let total = input + output;
                let usage = json!(
                    {"prompt_tokens": input, "completion_tokens": output, "total_tokens": total}
                );
                self.chunk(format!(
                    "data: {{{CHAT_ENVELOPE},\"choices\":[],\"usage\":{usage}}}\n\n"
                ));
                self.chunk("data: [DONE]\n\n");
            }
        }
        self.chunk("");
    }

    fn choice(&mut self, delta: &str, finish: &str) {
        let padding = self.padding();
        let data = format!(
            r#"{{{CHAT_ENVELOPE},"choices":[{{"index":0,"delta":{delta},"logprobs":null,"finish_reason":{finish}}}],"usage":null,"obfuscation":"{padding}"}}"#
        );
        self.chunk(format!("data: {data}\n\n"));
    }

    fn candidate(&mut self, quoted: &str, finish: &str) {
        let (input, output) = (self.input_tokens, self.deltas);
        let total = input + output;
        let data = format!(
            r#"{{"candidates": [{{"content": {{"parts": [{{"text": {quoted}}}],"role": "model"}},{finish}"index": 0}}],"usageMetadata": {{"promptTokenCount": {input},"candidatesTokenCount": {output},"totalTokenCount": {total},"promptTokensDetails": [{{"modality": "TEXT","tokenCount": {input}}}]}},"modelVersion": "bench","responseId": "0123456789abcdefghijklm"}}"#
        );
        self.chunk(format!("data: {data}\r\n\r\n"));
    }

    fn named(&mut self, kind: &str, mut fields: Value) {
        fields["type"] = kind.into();
        self.chunk(format!("event: {kind}\ndata: {fields}\n\n"));
    }

    fn frame(&mut self, kind: &str, mut fields: Value) {
        fields["p"] = BEDROCK_PADDING[..self.random.usize(4..=BEDROCK_PADDING.len())].into();
        self.chunk(bedrock_frame(&json!({kind: fields})));
    }

    /// OpenAI hides the length of each delta with this.
    fn padding(&mut self) -> String {
        (0..self.random.usize(..16)).map(|_| self.random.alphanumeric()).collect()
    }

    fn chunk(&mut self, content: impl AsRef<[u8]>) {
        let size = format!("{:x}\r\n", content.as_ref().len());
        for piece in [size.as_bytes(), content.as_ref(), b"\r\n"] {
            self.unsent.extend_from_slice(piece);
        }
    }
}
