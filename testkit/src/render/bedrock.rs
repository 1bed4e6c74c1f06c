//! The events of ConverseStream, and the binary frames that carry them.

use serde_json::{Value, json};

use super::{
    Block,
    documents::{SIGNATURE, calls},
};

/// The frame of an event, `{"TYPE": PAYLOAD}`, or of an exception, `{"__type": …, "message": …}`.
pub fn bedrock_frame(event: &Value) -> Vec<u8> {
    let (class, kind, payload) = match event["__type"].as_str() {
        Some(name) => ("exception", name, json!({"message": event["message"]})),
        None => {
            let (kind, payload) =
                event.as_object().and_then(|it| it.iter().next()).expect("an event");
            ("event", kind.as_str(), payload.clone())
        }
    };
    let (mut headers, payload) = (Vec::new(), payload.to_string());
    for (name, value) in [
        (format!(":{class}-type").as_str(), kind),
        (":content-type", "application/json"),
        (":message-type", class),
    ] {
        const STRING: u8 = 7;
        let length = (value.len() as u16).to_be_bytes();
        headers.extend(
            [&[name.len() as u8][..], name.as_bytes(), &[STRING], &length, value.as_bytes()]
                .concat(),
        );
    }
    let lengths = [16 + headers.len() + payload.len(), headers.len()];
    let mut frame = lengths.map(|length| (length as u32).to_be_bytes()).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(headers.into_iter().chain(payload.into_bytes()));
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}

pub(super) fn exception(status: u16) -> &'static str {
    match status {
        401 => "unrecognizedClientException",
        402 => "serviceQuotaExceededException",
        403 => "accessDeniedException",
        404 => "resourceNotFoundException",
        408 => "modelTimeoutException",
        424 => "modelStreamErrorException",
        429 => "throttlingException",
        503 | 529 => "serviceUnavailableException",
        500.. => "internalServerException",
        _ => "validationException",
    }
}

pub(super) fn open(blocks: &[Block]) -> Vec<Value> {
    let [earlier @ .., Block::Call { tool, .. }] = blocks else { return vec![] };
    let start = json!({"toolUse": {"toolUseId": format!("call_{}", calls(earlier)), "name": tool}});
    vec![json!({"contentBlockStart": {"contentBlockIndex": earlier.len(), "start": start}})]
}

pub(super) fn delta(index: usize, piece: &Block) -> Vec<Value> {
    match piece {
        Block::Text(text) => vec![step(index, json!({"text": text}))],
        Block::Reasoning(text) => vec![step(index, json!({"reasoningContent": {"text": text}}))],
        Block::Call { arguments, .. } => {
            let (head, tail) =
                arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
            [head, tail].map(|input| step(index, json!({"toolUse": {"input": input}}))).into()
        }
    }
}

pub(super) fn close(index: usize, block: &Block) -> Vec<Value> {
    let stop = json!({"contentBlockStop": {"contentBlockIndex": index}});
    match block {
        Block::Reasoning(_) => {
            vec![step(index, json!({"reasoningContent": {"signature": SIGNATURE}})), stop]
        }
        _ => vec![stop],
    }
}

fn step(index: usize, delta: Value) -> Value {
    json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta, "p": "abcdef"}})
}
