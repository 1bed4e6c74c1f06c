//! The events of a stream. `blocks` ends with the block that is being written.

use serde_json::{Value, json};

use super::{
    Block, bedrock,
    documents::{SIGNATURE, calls, finish_reason, last_block, usage, whole},
};
use crate::{Dialect, Reply, reply::Finish};

pub(super) fn start(dialect: Dialect, reply: &Reply) -> Vec<Value> {
    match dialect {
        Dialect::Chat => vec![chunk(json!({"role": "assistant", "content": ""}), None)],
        Dialect::Responses => {
            vec![json!({"type": "response.created", "response": {"status": "in_progress"}})]
        }
        Dialect::Anthropic => {
            let usage =
                reply.usage.map(|(input, _)| json!({"input_tokens": input, "output_tokens": 1}));
            let message =
                json!({"type": "message", "role": "assistant", "content": [], "usage": usage});
            vec![json!({"type": "message_start", "message": message})]
        }
        Dialect::Gemini => vec![],
        Dialect::Bedrock => vec![json!({"messageStart": {"role": "assistant"}})],
    }
}

pub(super) fn open(dialect: Dialect, blocks: &[Block]) -> Vec<Value> {
    let (index, mut empty) = (blocks.len() - 1, last_block(dialect, blocks));
    for (field, nothing) in [
        ("/tool_calls/0/function/arguments", json!("")),
        ("/arguments", json!("")),
        ("/text", json!("")),
        ("/thinking", json!("")),
        ("/signature", json!("")),
        ("/input", json!({})),
        ("/summary", json!([])),
        ("/content", json!([])),
        ("/status", json!("in_progress")),
    ] {
        if let Some(value) = empty.pointer_mut(field) {
            *value = nothing;
        }
    }
    match dialect {
        Dialect::Bedrock => bedrock::open(blocks),
        Dialect::Chat if empty.get("tool_calls").is_some() => vec![chunk(empty, None)],
        Dialect::Responses => {
            vec![
                json!({"type": "response.output_item.added", "output_index": index, "item": empty}),
            ]
        }
        Dialect::Anthropic => {
            vec![json!({"type": "content_block_start", "index": index, "content_block": empty})]
        }
        _ => vec![],
    }
}

pub(super) fn delta(dialect: Dialect, blocks: &[Block], piece: &Block) -> Vec<Value> {
    let index = blocks.len() - 1;
    let responses = |kind: &str, text: &str| {
        let kind = format!("response.{kind}.delta");
        json!({"type": kind, "output_index": index, "delta": text})
    };
    let anthropic = |kind: &str, field: &str, text: &str| {
        let delta = json!({"type": kind, field: text});
        json!({"type": "content_block_delta", "index": index, "delta": delta})
    };
    let gemini = |part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
    let alone = || last_block(dialect, std::slice::from_ref(piece));
    match (dialect, piece) {
        (Dialect::Bedrock, _) => bedrock::delta(index, piece),
        (Dialect::Gemini, Block::Call { .. }) => vec![gemini(last_block(dialect, blocks))],
        (_, Block::Call { arguments, .. }) => {
            let (head, tail) =
                arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
            let event = |text: &str| match dialect {
                Dialect::Responses => responses("function_call_arguments", text),
                Dialect::Anthropic => anthropic("input_json_delta", "partial_json", text),
                _ => {
                    let call = json!({"index": calls(blocks) - 1, "function": {"arguments": text}});
                    chunk(json!({"tool_calls": [call]}), None)
                }
            };
            vec![event(head), event(tail)]
        }
        (Dialect::Chat, _) => vec![chunk(alone(), None)],
        (Dialect::Gemini, _) => vec![gemini(alone())],
        (Dialect::Responses, Block::Text(text)) => vec![responses("output_text", text)],
        (Dialect::Responses, Block::Reasoning(text)) => {
            vec![responses("reasoning_summary_text", text)]
        }
        (Dialect::Anthropic, Block::Text(text)) => vec![anthropic("text_delta", "text", text)],
        (Dialect::Anthropic, Block::Reasoning(text)) => {
            vec![anthropic("thinking_delta", "thinking", text)]
        }
    }
}

pub(super) fn close(dialect: Dialect, blocks: &[Block]) -> Vec<Value> {
    let Some(index) = blocks.len().checked_sub(1) else { return vec![] };
    let stop = json!({"type": "content_block_stop", "index": index});
    match (dialect, &blocks[index]) {
        (Dialect::Responses, _) => vec![json!({"type": "response.output_item.done",
            "output_index": index, "item": last_block(dialect, blocks)})],
        (Dialect::Anthropic, Block::Reasoning(_)) => {
            let delta = json!({"type": "signature_delta", "signature": SIGNATURE});
            vec![json!({"type": "content_block_delta", "index": index, "delta": delta}), stop]
        }
        (Dialect::Anthropic, _) => vec![stop],
        (Dialect::Bedrock, block) => bedrock::close(index, block),
        _ => vec![],
    }
}

pub(super) fn end(dialect: Dialect, reply: &Reply, blocks: &[Block]) -> Vec<Value> {
    let (reason, usage) = (finish_reason(dialect, reply, blocks), usage(dialect, reply));
    match dialect {
        Dialect::Chat => {
            vec![
                chunk(json!({}), Some(reason)),
                json!({"choices": [], "usage": usage}),
                json!("[DONE]"),
            ]
        }
        Dialect::Responses => {
            let status = if reply.finish == Finish::Stop { "completed" } else { "incomplete" };
            vec![
                json!({"type": format!("response.{status}"), "response": whole(dialect, reply, blocks)}),
            ]
        }
        Dialect::Anthropic => vec![
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}),
            json!({"type": "message_stop"}),
        ],
        Dialect::Gemini => {
            vec![json!({"candidates": [{"finishReason": reason}], "usageMetadata": usage})]
        }
        Dialect::Bedrock => {
            vec![
                json!({"messageStop": {"stopReason": reason}}),
                json!({"metadata": {"usage": usage}}),
            ]
        }
    }
}

fn chunk(delta: Value, finish_reason: Option<&str>) -> Value {
    json!({"id": "chatcmpl-mock", "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})
}
