//! What servers do that the mock's own rendering does not.

use runstream_testkit::{Dialect, MockUpstream, Reply};
use serde_json::{Value, json};

use crate::support::{agent, chat, chat_finish, gemini, in_pieces, model, play, run, sse};

fn fragment(index: Option<u64>, id: &str, name: &str, arguments: impl Into<Value>) -> Value {
    let function = json!({"name": name, "arguments": arguments.into()});
    chat(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
}

#[tokio::test]
async fn chat_indexes_and_ids_are_only_hints() {
    let (zero, one) = (Some(0), Some(1));
    let (a, b) = (r#"{"a":1}"#, r#"{"b":2}"#);
    for (case, fragments) in [
        ("one index, new id", vec![(zero, "x", "f", a), (zero, "y", "g", b)]),
        ("one id, new index", vec![(zero, "x", "f", a), (one, "x", "g", b)]),
        ("one id and index, new name", vec![(zero, "x", "f", a), (zero, "x", "g", b)]),
        ("neither", vec![(None, "", "f", a), (None, "", "g", b)]),
        ("late name", vec![(zero, "x", "", a), (zero, "", "f", ""), (one, "y", "g", b)]),
        (
            "interleaved",
            vec![(zero, "x", "f", "{\"a\""), (one, "y", "g", b), (zero, "", "", ":1}")],
        ),
        (
            "id and name repeated",
            vec![(zero, "x", "f", "{\"a\""), (zero, "x", "f", ":1}"), (one, "y", "g", b)],
        ),
        (
            "a new id on each fragment",
            vec![(zero, "x", "f", "{\"a\""), (zero, "z", "", ":1}"), (one, "y", "g", b)],
        ),
    ] {
        let chunks = fragments.into_iter().map(|(i, id, name, text)| fragment(i, id, name, text));
        let (run, _) = play(Dialect::Chat, sse(chunks.chain([chat_finish("stop")]))).await;
        let calls = run.first_response().0.tool_calls();
        let calls: Vec<_> = calls.map(|call| format!("{}{}", call.tool, call.arguments)).collect();
        assert_eq!(calls, [format!("f{a}"), format!("g{b}")], "{case}");
        assert_eq!(run.output(), "Done.", "{case}");
    }
}

#[tokio::test]
async fn chat_arguments_run_only_if_they_are_whole() {
    for (written, ran) in [
        (json!(""), Some(json!({}))),
        (json!("null"), Some(json!({}))),
        (Value::Null, Some(json!({}))),
        (json!({"n": 1}), Some(json!({"n": 1}))),
        (json!("{\"n\": 1"), None),
        (json!("[1]"), None),
    ] {
        let body = sse([fragment(Some(0), "x", "echo", written.clone()), json!("[DONE]")]);
        let (run, _) = play(Dialect::Chat, body).await;
        assert_eq!(run.all("tool_called", "/arguments").pop(), ran, "{written}");
        assert_eq!(run.output(), "Done.");
    }
}

#[tokio::test]
async fn chat_content_decides_what_comes_next() {
    let say = |text: &str| chat(json!({"content": text}));
    let other = json!({"choices": [{"index": 1, "delta": {"content": "Other"}}]});
    let nulls = json!({"choices": null, "usage": null, "error": null, "novel": [1]});
    for (chunks, text, finish) in [
        (vec![say("Hi"), chat_finish("tool_calls")], "Hi", "stop"),
        (vec![say("Hi"), chat_finish("content_filter")], "Hi", "refusal"),
        (vec![say("Hi"), chat_finish("length"), chat_finish("stop")], "Hi", "length"),
        (vec![say("Hi"), chat_finish("error")], "Hi", "error"),
        (vec![say("Hi"), chat_finish("stop"), json!({"error": "Late"})], "Hi", "error"),
        (vec![nulls, other, say("Hi"), json!("[DONE]")], "Hi", "stop"),
        (vec![say("<thi"), chat_finish("stop")], "<thi", "stop"),
        (vec![say("<thi")], "<thi", "error"),
    ] {
        let (run, mock) = play(Dialect::Chat, sse(chunks.clone())).await;
        let expected = json!({"text": text, "reasoning": "", "tool_calls": [], "finish": finish});
        assert_eq!((run.decoded(), mock.requests().len()), (expected, 1), "{chunks:?}");
    }
}

#[tokio::test]
async fn a_character_whose_halves_come_in_two_events_is_joined() {
    let halves = sse([chat(json!({"content": "aHIGH"})), chat(json!({"content": "LOWb"}))]);
    let call = |text| fragment(Some(0), "x", "echo", text);
    let arguments = sse([call("{\"s\":\"HIGH"), call("LOW\"}"), json!("[DONE]")]);
    let body = (halves + &arguments).replace("HIGH", "\\ud83c").replace("LOW", "\\udf0d");
    let (run, _) = play(Dialect::Chat, body).await;
    assert_eq!(run.decoded()["text"], "a🌍b");
    assert_eq!(run.all("tool_called", "/arguments"), [json!({"s": "🌍"})]);
}

#[tokio::test]
async fn an_events_data_may_span_lines() {
    let body = "id: 1\ndata: {\"choices\":\n: note\ndata:[{\"delta\":{\"content\":\"Hi\"}}]}\n\n\
                event: ping\ndata: alive\n\ndata: [DONE]";
    for line_end in ["\n", "\r\n"] {
        let body = body.replace('\n', line_end);
        let mock = MockUpstream::start([Reply::raw(&*body), in_pieces(body.as_bytes().chunks(1))]);
        for _ in 0..2 {
            assert_eq!(run(agent(model(Dialect::Chat, &mock)).max_retries(0)).await.output(), "Hi");
        }
    }
}

fn anthropic(blocks: &[Value], stop_reason: &str) -> String {
    let blocks = blocks.iter().enumerate().flat_map(|(index, block)| {
        let start = json!({"type": "content_block_start", "index": index, "content_block": block});
        [start, json!({"type": "content_block_stop", "index": index})]
    });
    let end = json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}});
    sse(blocks.chain([end, json!({"type": "message_stop"})]))
}

#[tokio::test]
async fn an_anthropic_paused_turn_is_sent_back_as_it_is() {
    let blocks = [
        json!({"type": "redacted_thinking", "data": "c2VhbGVk"}),
        json!({"type": "text", "text": "Searching."}),
        json!({"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"q": 1}}),
    ];
    let (run, mock) = play(Dialect::Anthropic, anthropic(&blocks, "pause_turn")).await;
    assert!(run.all("tool_called", "").is_empty());
    assert_eq!(run.output(), "Done.");
    let messages = mock.requests()[1].body["messages"].as_array().unwrap().clone();
    assert_eq!(messages[1..], [json!({"role": "assistant", "content": blocks})]);
}

#[tokio::test]
async fn anthropic_stop_reasons_that_are_not_success() {
    for (reason, finish) in [
        ("model_context_window_exceeded", "length"),
        ("schema_enforcement_failed", "error"),
        ("server_timeout", "error"),
    ] {
        let body = anthropic(&[json!({"type": "text", "text": "So"})], reason);
        assert_eq!(play(Dialect::Anthropic, body).await.0.decoded()["finish"], finish, "{reason}");
    }
}

#[tokio::test]
async fn gemini_blocks_and_failures() {
    let said = || gemini(json!([{"text": "So"}]), None);
    let ends = |reason| sse([said(), gemini(json!([]), Some(reason))]);
    let bare = json!({"error": {"code": 503, "message": "Busy", "status": "UNAVAILABLE"}});
    let goes_on = sse([gemini(json!([{"text": ""}]), Some("STOP")), said()]);
    for (body, ending) in [
        (sse([json!({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})]), "refusal"),
        (ends("RECITATION"), "refusal"),
        (ends("IMAGE_SAFETY"), "refusal"),
        (ends("MALFORMED_FUNCTION_CALL"), "invalid_response"),
        (ends("MISSING_THOUGHT_SIGNATURE"), "invalid_request"),
        (format!("{}{bare:#}\n", sse([said()])), "server"),
        (goes_on, "truncated"),
        (json!([said(), gemini(json!([]), Some("STOP"))]).to_string(), "answer"),
    ] {
        let (run, _) = play(Dialect::Gemini, &*body).await;
        let got = match &run.outcome {
            Ok(response) => json!(response.stop_reason),
            Err(error) => json!(error.code()),
        };
        assert_eq!(got, ending, "{body}");
    }
}

#[tokio::test]
async fn gemini_gets_its_own_parts_and_signatures_back_in_order() {
    let parts = json!([
        {"text": "Hm.", "thought": true},
        {"executableCode": {"language": "PYTHON", "code": "1"}, "thoughtSignature": "b25l"},
        {"text": "", "thoughtSignature": "dHdv"},
        {"functionCall": {"name": "echo", "id": "x", "args": {}}, "thoughtSignature": "dGhyZWU="},
    ]);
    let (_, mock) = play(Dialect::Gemini, sse([gemini(parts.clone(), Some("STOP"))])).await;
    assert_eq!(mock.requests()[1].body["contents"][1]["parts"], parts);
}

#[tokio::test]
async fn gemini_arguments_may_stream_by_path() {
    let call = |call: Value| gemini(json!([{"functionCall": call}]), None);
    let part = |part: Value| call(json!({"partialArgs": [part], "willContinue": true}));
    let body = sse([
        call(json!({"name": "echo", "willContinue": true})),
        part(json!({"jsonPath": "$.to[0].city", "stringValue": "Os"})),
        part(json!({"jsonPath": "$.to[0].city", "stringValue": "lo"})),
        part(json!({"jsonPath": "$['n']", "numberValue": 2})),
        gemini(json!([]), Some("STOP")),
    ]);
    let (run, _) = play(Dialect::Gemini, body).await;
    assert_eq!(run.all("tool_called", "/arguments"), [json!({"to": [{"city": "Oslo"}], "n": 2})]);
}

#[tokio::test]
async fn responses_items_count_once_wherever_they_appear() {
    let item = json!({"type": "function_call", "id": "fc", "call_id": "c", "name": "echo",
        "arguments": "{\"n\":1}"});
    let done = json!({"type": "response.output_item.done", "output_index": 0, "item": item});
    let end = |output| json!({"type": "response.completed", "response": {"output": output}});
    for events in [
        vec![done.clone(), end(json!([]))],
        vec![done, end(json!([item]))],
        vec![end(json!([item]))],
    ] {
        let (run, _) = play(Dialect::Responses, sse(events)).await;
        assert_eq!(run.all("tool_called", "/arguments"), [json!({"n": 1})]);
    }
}

#[tokio::test]
async fn a_block_of_an_unknown_type_goes_back_and_one_of_no_type_does_not() {
    let odd = [json!({"type": "novel", "id": "kept"}), json!({"id": "typeless"})];
    let call = json!({"type": "tool_use", "id": "a", "name": "echo", "input": {}});
    let blocks = [&odd[..], &[call]].concat();
    let call = json!({"type": "function_call", "id": "f", "call_id": "a", "name": "echo", "arguments": "{}"});
    let response = json!({"status": "completed", "output": [odd[0], odd[1], call]});
    for (dialect, body) in [
        (Dialect::Anthropic, anthropic(&blocks, "tool_use")),
        (Dialect::Responses, sse([json!({"type": "response.completed", "response": response})])),
    ] {
        let sent = play(dialect, body).await.1.requests()[1].body.to_string();
        assert!(sent.contains("kept") && !sent.contains("typeless"), "{sent}");
    }
}

#[tokio::test]
async fn responses_failures_keep_their_kind() {
    let failed = |code| {
        let error = json!({"code": code, "message": "No."});
        json!({"type": "response.failed", "response": {"status": "failed", "error": error}})
    };
    for (event, code) in [
        (failed("server_error"), "server"),
        (failed("invalid_prompt"), "invalid_request"),
        (failed("data_residency_mismatch"), "invalid_request"),
        (json!({"type": "error", "code": "rate_limit_exceeded", "message": "No."}), "rate_limited"),
        (json!("[DONE]"), "truncated"),
    ] {
        assert_eq!(play(Dialect::Responses, sse([event])).await.0.error().code(), code);
    }
}

#[tokio::test]
async fn reported_usage_stands_unless_the_server_did_not_count() {
    let long = || chat(json!({"content": "word ".repeat(20)}));
    let counts = |n| json!({"prompt_tokens": n, "completion_tokens": n});
    let call = json!({"type": "tool_use", "id": "x", "name": "echo", "input": {"n": 1},
        "caller": {"type": "code_execution_20250825", "tool_id": "srv_1"}});
    let from_code = json!({"type": "message_start", "message": {"content": [call],
        "stop_reason": "tool_use", "usage": {"input_tokens": 0, "output_tokens": 0}}});
    for (dialect, events, output, estimated) in [
        (Dialect::Chat, vec![long(), json!({"usage": counts(3), "error": "Late"})], 3, false),
        (Dialect::Chat, vec![json!({"usage": counts(3)}), long()], 25, true),
        (Dialect::Chat, vec![long(), json!({"usage": counts(0)}), json!("[DONE]")], 25, true),
        (Dialect::Anthropic, vec![from_code], 0, false),
    ] {
        let usage = play(dialect, sse(events.clone())).await.0.first_response().2;
        assert_eq!((usage.output_tokens, usage.estimated), (output, estimated), "{events:?}");
    }
}

#[tokio::test]
async fn usage_is_counted_the_same_way_in_every_dialect() {
    let chat = |usage| json!({"choices": [{"message": {"content": "Hi"}}], "usage": usage});
    let openai = |output, total| {
        chat(json!({"prompt_tokens": 100, "completion_tokens": output, "total_tokens": total,
            "prompt_tokens_details": {"cached_tokens": 60},
            "completion_tokens_details": {"reasoning_tokens": 20}}))
    };
    let responses = json!({"output": [], "usage": {"input_tokens": 100, "output_tokens": 30,
        "input_tokens_details": {"cached_tokens": 60},
        "output_tokens_details": {"reasoning_tokens": 20}}});
    let anthropic = json!({"content": [], "usage": {"input_tokens": 10, "output_tokens": 30,
        "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30,
        "output_tokens_details": {"thinking_tokens": 20}}});
    let gemini = json!({"candidates": [{}], "usageMetadata": {"promptTokenCount": 100,
        "cachedContentTokenCount": 60, "candidatesTokenCount": 10, "thoughtsTokenCount": 20}});
    for (dialect, body) in [
        (Dialect::Chat, openai(30, 130)),
        (Dialect::Chat, openai(10, 130)),
        (Dialect::Responses, responses),
        (Dialect::Anthropic, anthropic),
        (Dialect::Gemini, gemini),
    ] {
        let mock = MockUpstream::start([Reply::raw(body.to_string())]);
        let usage = run(agent(model(dialect, &mock)).max_retries(0)).await.first_response().2;
        assert_eq!((usage.input_tokens, usage.cache_read_tokens), (100, 60), "{body}");
        assert_eq!((usage.output_tokens, usage.reasoning_tokens), (30, 20), "{body}");
    }
}

#[tokio::test]
async fn what_stands_before_choices_is_read_in_every_chunk() {
    let text = |head: &str, tail: &str| {
        format!("data: {{{head}\"choices\":[{{\"delta\":{{\"content\":\"a\"}}}}]{tail}}}\n\n")
    };
    let usage = r#""usage":{"prompt_tokens":7,"completion_tokens":3}"#;
    let earlier_usage = r#""usage":{"prompt_tokens":1,"completion_tokens":1}"#;
    let (id, nested) = (r#""id":"x","#, r#""meta":{"id":"x","choices":[]},"#);
    let plain = || text(id, "");
    let (counted, after) = (text(&format!("{usage},"), ""), text(id, &format!(",{usage}")));
    let between = text(id, &format!(",{earlier_usage}"));
    for chunks in [
        [plain(), plain(), plain(), after.clone()],
        [text(nested, ""), text(nested, ""), plain(), after.clone()],
        [plain(), text(r#""id":"y","#, ""), text("", ""), after],
        [counted.clone(), between, text("", ""), counted],
    ] {
        let body = chunks.concat() + "data: [DONE]\n\n";
        let (run, _) = play(Dialect::Chat, body).await;
        assert_eq!(run.output(), "aaaa", "{chunks:?}");
        assert_eq!(run.all("assistant_message", "/usage/input_tokens"), [7], "{chunks:?}");
    }
}
