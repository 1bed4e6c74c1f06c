//! A well-formed response of an outside agent in each format, for tests that go on to damage it.

use serde_json::json;

use crate::{Dialect, Reply};

const AI_SDK: &str = r#"{"type":"start","messageId":"m","messageMetadata":{"a":1}}
{"type":"start-step"}
{"type":"reasoning-start","id":"r"}
{"type":"reasoning-delta","id":"r","delta":"Hm."}
{"type":"reasoning-end","id":"r"}
{"type":"text-start","id":"t"}
{"type":"text-delta","id":"t","delta":"é a"}
{"type":"data-weather","id":"w","data":{"degrees":21}}
{"type":"text-end","id":"t"}
{"type":"tool-input-start","toolCallId":"a","toolName":"echo"}
{"type":"tool-input-delta","toolCallId":"a","inputTextDelta":"{}"}
{"type":"tool-input-available","toolCallId":"a","toolName":"echo","input":{}}
{"type":"tool-output-available","toolCallId":"a","output":{"b":[1]}}
{"type":"tool-input-available","toolCallId":"b","toolName":"pay","input":{}}
{"type":"tool-approval-request","approvalId":"p","toolCallId":"b"}
{"type":"source-url","sourceId":"s","url":"https://example.com"}
{"type":"finish-step"}
{"type":"finish","finishReason":"tool-calls"}
[DONE]"#;

const AG_UI: &str = r#"{"type":"RUN_STARTED","threadId":"t","runId":"r"}
{"type":"STATE_SNAPSHOT","snapshot":{"a":[1]}}
{"type":"TEXT_MESSAGE_START","messageId":"m","role":"assistant"}
{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"é a"}
{"type":"CUSTOM","name":"weather","value":{"degrees":21}}
{"type":"TEXT_MESSAGE_END","messageId":"m"}
{"type":"TOOL_CALL_START","toolCallId":"a","toolCallName":"echo","parentMessageId":"m"}
{"type":"TOOL_CALL_ARGS","toolCallId":"a","delta":"{}"}
{"type":"TOOL_CALL_END","toolCallId":"a"}
{"type":"TOOL_CALL_RESULT","messageId":"o","toolCallId":"a","content":"1"}
{"type":"STATE_DELTA","delta":[{"op":"add","path":"/a/-","value":2}]}
{"type":"TOOL_CALL_CHUNK","toolCallId":"b","toolCallName":"pay","delta":"{}"}
{"type":"MESSAGES_SNAPSHOT","messages":[{"id":"m","role":"assistant","content":"é a"}]}
{"type":"RUN_FINISHED","threadId":"t","runId":"r","outcome":{"type":"interrupt","interrupts":[{"id":"i","reason":"tool_call","toolCallId":"b"}]}}"#;

/// The server-sent events of one response in the format of this name, each with its blank line.
pub fn sample_frames(format: &str) -> Vec<String> {
    let lines = |text: &str| text.lines().map(|line| format!("data: {line}\n\n")).collect();
    let dialect = match format {
        "ai-sdk" => return lines(AI_SDK),
        "ag-ui" => return lines(AG_UI),
        "openai-chat" => Dialect::Chat,
        _ => Dialect::Responses,
    };
    let reply = Reply::new().reasoning("Hm.").text("é a").call("echo", json!({"a": [1]}));
    let body = reply.call("pay", json!({})).stream_bytes(dialect);
    String::from_utf8_lossy(&body).split_inclusive("\n\n").map(String::from).collect()
}
