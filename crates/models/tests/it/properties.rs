//! Seeded, so that a failure repeats.

use std::fmt::Debug;

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestRunner},
};
use runstream_agent::{CancellationToken, ModelEvent, dynamic_tool};
use runstream_protocol::Message;
use runstream_testkit::{Dialect, MockUpstream, Reply, assert_legal_request};
use serde_json::json;

use crate::support::{agent, chat, chat_finish, in_pieces, model, model_events, play, read, sse};

fn check<T: Debug>(cases: u32, inputs: impl Strategy<Value = T>, property: impl AsyncFn(T)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(7), None);
    let config =
        Config { cases, rng_seed, failure_persistence, max_shrink_iters: 64, ..Config::default() };
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        runtime.block_on(property(input));
        Ok(())
    });
    outcome.unwrap();
}

fn dialects() -> impl Strategy<Value = Dialect> {
    select(Dialect::ALL.to_vec())
}

fn words() -> impl Strategy<Value = String> {
    let pieces = ["a", " ", "é", "日本", "🌍", "\n", "\r\n", "\"", "\\", "data: ", "\u{2028}", "<"];
    vec(select(pieces.to_vec()), 1..5).prop_map(|pieces| pieces.concat())
}

/// A reply that goes on from `start` with text, reasoning and calls.
fn replies(start: Reply) -> impl Strategy<Value = Reply> {
    vec((0..7, words()), 1..5).prop_map(move |steps| {
        steps.into_iter().fold(start.clone(), |reply, (kind, words)| match kind {
            0 | 1 => reply.text(words),
            2 | 3 => reply.reasoning(words),
            4 => reply.call("echo", json!({"words": words})),
            5 => reply.call("no such tool", json!({})),
            _ => reply.call("slow", json!({})),
        })
    })
}

fn split<'a>(bytes: &'a [u8], cuts: &[Index]) -> Vec<&'a [u8]> {
    let mut ends: Vec<_> = cuts.iter().map(|cut| cut.index(bytes.len())).collect();
    ends.extend([0, bytes.len()]);
    ends.sort();
    ends.windows(2).map(|pair| &bytes[pair[0]..pair[1]]).collect()
}

#[test]
fn any_split_and_any_line_end_give_the_same_events() {
    let framing = (select(vec!["\n", "\r\n", "\r"]), select(vec!["", "\u{feff}", ": hello\n\n"]));
    let inputs = (dialects(), replies(Reply::new()), framing, vec(any::<Index>(), 1..40));
    check(128, inputs, async |(dialect, reply, (line_end, opening), cuts)| {
        let mut body = reply.stream_bytes(dialect);
        if dialect != Dialect::Bedrock {
            let plain = String::from_utf8(body).unwrap().replace("\r\n", "\n");
            body = format!("{opening}{plain}").replace('\n', line_end).into_bytes();
        }
        let mock = MockUpstream::start([
            reply,
            Reply::raw(&*body),
            in_pieces(split(&body, &cuts)),
            in_pieces(body.chunks(1)),
        ]);
        let model = model(dialect, &mock);
        let expected = model_events(&model).await;
        assert!(matches!(expected.last(), Some(Ok(ModelEvent::Finish(_)))), "{expected:?}");
        for _ in 0..3 {
            assert_eq!(model_events(&model).await, expected);
        }
    });
}

#[test]
fn a_body_cut_anywhere_either_fails_or_has_lost_no_content() {
    let inputs = (dialects(), replies(Reply::new()), any::<Index>());
    check(256, inputs, async |(dialect, reply, cut)| {
        let body = reply.stream_bytes(dialect);
        let mock = MockUpstream::start([reply, Reply::raw(&body[..cut.index(body.len())])]);
        let model = model(dialect, &mock);
        let (mut whole, mut cut) = (model_events(&model).await, model_events(&model).await);
        if let Some(Err(error)) = cut.last() {
            return assert_eq!(error.kind.to_string(), "truncated", "{error}");
        }
        for events in [&mut whole, &mut cut] {
            events.retain(|event| !matches!(event, Ok(ModelEvent::Usage(_))));
        }
        assert_eq!(cut, whole);
    });
}

/// Events of each dialect, without their opening brace. The first two are those of a usual answer.
const FORMS: [(Dialect, &[&str]); 4] = [
    (
        Dialect::Chat,
        &[
            r#""choices":[{"delta":{"content":TEXT}}]}"#,
            r#""created":COUNT,"choices":[{"delta":{"content":TEXT}}],"obfuscation":OTHER}"#,
            r#""choices":[{"delta":{"content":TEXT}}],"obfuscation":OTHER,"usage":{"prompt_tokens":COUNT}}"#,
            r#""choices":[{"delta":{"content":TEXT,"reasoning":OTHER}}]}"#,
            r#""choices":[{"delta":{"content":null,"reasoning_content":TEXT}}]}"#,
            r#""choices":[{"delta":{"reasoning":TEXT}}]}"#,
            r#""choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":TEXT}}]}}]}"#,
            r#""choices":[{"delta":{"tool_calls":[{"index":0,"id":OTHER,"function":{"name":"echo","arguments":TEXT}}]}}]}"#,
            r#""choices":[{"delta":{"content":TEXT},"finish_reason":"length"}]}"#,
            r#""choices":[{"index":1,"delta":{"content":TEXT}}]}"#,
        ],
    ),
    (
        Dialect::Responses,
        &[
            r#""type":"response.output_text.delta","delta":TEXT,"obfuscation":OTHER,"output_index":0,"sequence_number":COUNT}"#,
            r#""type":"response.output_text.delta","delta":TEXT,"output_index":COUNT}"#,
            r#""type":"response.output_text.delta","delta":TEXT,"item_id":OTHER}"#,
            r#""type":"response.reasoning_text.delta","delta":TEXT,"output_index":0}"#,
            r#""type":"response.refusal.delta","delta":TEXT,"output_index":0}"#,
            r#""type":"response.function_call_arguments.delta","delta":TEXT,"output_index":1}"#,
            r#""type":"response.output_item.added","item":{"type":"function_call","name":"echo"},"output_index":1}"#,
        ],
    ),
    (
        Dialect::Anthropic,
        &[
            r#""type":"content_block_delta","index":0,"delta":{"text":TEXT}SPACES}"#,
            r#""type":"content_block_delta","index":1,"delta":{"thinking":TEXT}}"#,
            r#""type":"content_block_delta","index":1,"delta":{"thinking":TEXT,"signature":OTHER}}"#,
            r#""type":"content_block_delta","index":2,"delta":{"partial_json":TEXT}}"#,
            r#""type":"content_block_start","index":2,"content_block":{"type":"tool_use","name":"echo"}}"#,
            r#""type":"content_block_stop","index":COUNT}"#,
        ],
    ),
    (
        Dialect::Gemini,
        &[
            r#""candidates":[{"content":{"parts":[{"text":TEXT}]}}],"usageMetadata":{"candidatesTokenCount": COUNT,"totalTokenCount": COUNT,"thoughtsTokenCount":7}}"#,
            r#""candidates":[{"content":{"parts":[{"text":TEXT,"thought":true}]}}]}"#,
            r#""candidates":[{"content":{"parts":[{"text":TEXT}]}}],"usageMetadata":{"promptTokenCount":COUNT}}"#,
            r#""candidates":[{"content":{"parts":[{"text":TEXT,"thoughtSignature":OTHER}]}}]}"#,
            r#""candidates":[{"content":{"parts":[{"text":TEXT},{"text":OTHER}]}}]}"#,
            r#""candidates":[{"content":{"parts":[{"text":TEXT}]},"finishReason":"STOP"}]}"#,
        ],
    ),
];

/// The second body gives each event an id of its own, so that every one of them is parsed.
#[test]
fn events_that_repeat_a_form_are_read_as_if_each_were_new() {
    for (dialect, forms) in FORMS {
        let text = || prop_oneof!["[a-z]{0,4}", words()];
        let alike =
            (prop_oneof![0..2_usize, 0..forms.len()], vec((text(), text(), 0..12_usize), 1..5));
        check(100, vec(alike, 1..6), async |groups| {
            let body = |ids: usize| {
                let events = groups.iter().flat_map(|(form, values)| {
                    values.iter().map(|(text, other, count)| {
                        forms[*form]
                            .replace("COUNT", &count.to_string())
                            .replace("SPACES", &" ".repeat(*count))
                            .replace("TEXT", &json!(text).to_string())
                            .replace("OTHER", &json!(other).to_string())
                    })
                });
                let frames = events
                    .enumerate()
                    .map(|(at, it)| format!("data: {{\"id\":{},{it}\n\n", at % ids));
                Reply::raw(frames.chain(["data: [DONE]\n\n".into()]).collect::<String>().as_bytes())
            };
            let mock = MockUpstream::start([body(1), body(usize::MAX)]);
            let model = model(dialect, &mock);
            assert_eq!(model_events(&model).await, model_events(&model).await);
        });
    }
}

#[test]
fn think_tags_are_found_however_deltas_divide_them() {
    let inputs = (words(), words(), vec(any::<bool>(), 64));
    check(96, inputs, async |(thought, answer, cuts)| {
        let answer = format!("A{answer}<think>");
        let mut deltas = vec![String::new()];
        for (character, cut) in
            format!("\n<think>{thought}</think>\n\n{answer}").chars().zip(cuts.iter().cycle())
        {
            deltas.last_mut().unwrap().push(character);
            deltas.extend(cut.then(String::new));
        }
        let chunks = deltas.iter().map(|delta| chat(json!({"content": delta})));
        let (run, _) = play(Dialect::Chat, sse(chunks.chain([chat_finish("stop")]))).await;
        let decoded = run.decoded();
        assert_eq!((&decoded["reasoning"], &decoded["text"]), (&json!(thought), &json!(answer)));
    });
}

#[test]
fn cancelling_at_any_event_leaves_a_sound_log_and_a_legal_request_in_every_dialect() {
    let first = (replies(Reply::new()), 0..5).prop_map(|(reply, ending)| match ending {
        0 => reply.cut(),
        1 => reply.raw_call("echo", "{\"cut").length(),
        2 => reply.raw_call("echo", "{broken"),
        _ => reply.call("echo", json!({})),
    });
    let script = (first, replies(Reply::new().reasoning("Hm.")));
    for dialect in Dialect::ALL {
        check(6, &script, async |(first, second)| {
            let mut at = 1;
            while cancel_at(at, dialect, [first.clone(), second.clone()]).await {
                at += 1;
            }
            assert!(at > 4, "only {at} events were tried");
        });
    }
}

/// False if the run ended before it could be cancelled.
async fn cancel_at(at: usize, dialect: Dialect, replies: [Reply; 2]) -> bool {
    let slow = dynamic_tool("slow", "Works.", json!({"type": "object"}), |_, context| async move {
        context.output("working");
        tokio::task::yield_now().await;
        Ok(String::new())
    });
    let [mock, later] = [(); 2].map(|()| MockUpstream::with(|_| Reply::new().text("Done.")));
    replies.into_iter().for_each(|reply| mock.push(reply));
    let token = CancellationToken::new();
    let first = agent(model(dialect, &mock)).tool(slow).build().unwrap();
    let run = read(first.run_stream_cancellable("Go.", token.clone()), |seen| {
        if seen == at {
            token.cancel()
        }
    });
    let run = run.await;
    assert!(run.outcome.is_ok() || run.error().is_cancelled(), "{}", run.error());

    let history = [run.response().history.clone(), vec![Message::user("More.")]].concat();
    for next in Dialect::ALL {
        let outcome = agent(model(next, &later)).build().unwrap().run(&history).await;
        assert_legal_request(next, &later.requests().pop().unwrap().body);
        assert_eq!(outcome.unwrap().output, "Done.");
    }
    run.outcome.is_err()
}
