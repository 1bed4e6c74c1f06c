//! Whole responses and whole blocks, which streams also use in their closing events.

use serde_json::{Value, json};

use super::Block;
use crate::{Dialect, Reply, reply::Finish};

pub(super) const SIGNATURE: &str = Reply::SIGNATURE;

pub(super) fn whole(dialect: Dialect, reply: &Reply, blocks: &[Block]) -> Value {
    let parts: Vec<_> = (1..=blocks.len()).map(|end| last_block(dialect, &blocks[..end])).collect();
    let (reason, usage) = (finish_reason(dialect, reply, blocks), usage(dialect, reply));
    match dialect {
        Dialect::Chat => {
            let join =
                |field| parts.iter().filter_map(|part| part[field].as_str()).collect::<String>();
            let calls: Vec<_> =
                parts.iter().filter_map(|part| part.pointer("/tool_calls/0")).collect();
            let message = json!({"role": "assistant", "content": join("content"),
                "reasoning_content": join("reasoning_content"), "tool_calls": calls});
            json!({"object": "chat.completion", "usage": usage,
                "choices": [{"index": 0, "message": message, "finish_reason": reason}]})
        }
        Dialect::Responses if reply.finish == Finish::Stop => {
            json!({"object": "response", "status": reason, "output": parts, "usage": usage})
        }
        Dialect::Responses => json!({"object": "response", "status": "incomplete", "output": parts,
            "incomplete_details": {"reason": reason}, "usage": usage}),
        Dialect::Anthropic => json!({"type": "message", "role": "assistant", "content": parts,
            "stop_reason": reason, "usage": usage}),
        Dialect::Gemini => json!({"usageMetadata": usage,
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}]}),
        Dialect::Bedrock => json!({"stopReason": reason, "usage": usage,
            "output": {"message": {"role": "assistant", "content": parts}}}),
    }
}

pub(super) fn last_block(dialect: Dialect, blocks: &[Block]) -> Value {
    let Some((block, earlier)) = blocks.split_last() else { return Value::Null };
    let index = earlier.len();
    match (dialect, block) {
        (Dialect::Chat, Block::Text(text)) => json!({"content": text}),
        (Dialect::Chat, Block::Reasoning(text)) => json!({"reasoning_content": text}),
        (Dialect::Responses, Block::Text(text)) => json!({"type": "message", "role": "assistant",
            "id": format!("msg_{index}"), "status": "completed",
            "content": [{"type": "output_text", "text": text, "annotations": []}]}),
        (Dialect::Responses, Block::Reasoning(text)) => json!({"type": "reasoning",
            "id": format!("rs_{index}"), "encrypted_content": SIGNATURE,
            "summary": [{"type": "summary_text", "text": text}]}),
        (Dialect::Anthropic, Block::Text(text)) => json!({"type": "text", "text": text}),
        (Dialect::Anthropic, Block::Reasoning(text)) => {
            json!({"type": "thinking", "thinking": text, "signature": SIGNATURE})
        }
        (Dialect::Gemini | Dialect::Bedrock, Block::Text(text)) => json!({"text": text}),
        (Dialect::Bedrock, Block::Reasoning(text)) => {
            json!({"reasoningContent": {"reasoningText": {"text": text, "signature": SIGNATURE}}})
        }
        (Dialect::Gemini, Block::Reasoning(text)) => json!({"text": text, "thought": true}),
        (_, Block::Call { tool, arguments }) => {
            let (number, parsed) = (calls(earlier), serde_json::from_str::<Value>(arguments).ok());
            let id = format!("call_{number}");
            match dialect {
                Dialect::Chat => {
                    json!({"tool_calls": [{"index": number, "id": id, "type": "function",
                    "function": {"name": tool, "arguments": arguments}}]})
                }
                Dialect::Responses => json!({"type": "function_call", "id": format!("fc_{index}"),
                    "call_id": id, "name": tool, "arguments": arguments,
                    "status": if parsed.is_some() { "completed" } else { "incomplete" }}),
                Dialect::Anthropic => json!({"type": "tool_use", "id": id, "name": tool,
                    "input": parsed.unwrap_or(json!({}))}),
                Dialect::Gemini => json!({"thoughtSignature": (number == 0).then_some(SIGNATURE),
                    "functionCall": {"name": tool, "willContinue": parsed.is_none(), "args": parsed}}),
                Dialect::Bedrock => json!({"toolUse": {"toolUseId": id, "name": tool,
                    "input": parsed.unwrap_or(json!({}))}}),
            }
        }
    }
}

pub(super) fn calls(blocks: &[Block]) -> usize {
    blocks.iter().filter(|block| matches!(block, Block::Call { .. })).count()
}

pub(super) fn finish_reason(dialect: Dialect, reply: &Reply, blocks: &[Block]) -> &'static str {
    let [stop, tool_calls, length, refusal] = match dialect {
        Dialect::Chat => ["stop", "tool_calls", "length", "content_filter"],
        Dialect::Responses => ["completed", "completed", "max_output_tokens", "content_filter"],
        Dialect::Anthropic => ["end_turn", "tool_use", "max_tokens", "refusal"],
        Dialect::Gemini => ["STOP", "STOP", "MAX_TOKENS", "SAFETY"],
        Dialect::Bedrock => ["end_turn", "tool_use", "max_tokens", "guardrail_intervened"],
    };
    match reply.finish {
        Finish::Stop if calls(blocks) > 0 => tool_calls,
        Finish::Stop => stop,
        Finish::Length => length,
        Finish::Refusal => refusal,
    }
}

pub(super) fn usage(dialect: Dialect, reply: &Reply) -> Value {
    let Some((input, output)) = reply.usage else { return Value::Null };
    let total = input + output;
    match dialect {
        Dialect::Chat => {
            json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": total})
        }
        Dialect::Responses => {
            json!({"input_tokens": input, "output_tokens": output, "total_tokens": total})
        }
        Dialect::Anthropic => json!({"input_tokens": input, "output_tokens": output}),
        Dialect::Gemini => json!({"promptTokenCount": input, "candidatesTokenCount": output}),
        Dialect::Bedrock => {
            json!({"inputTokens": input, "outputTokens": output, "totalTokens": total})
        }
    }
}
