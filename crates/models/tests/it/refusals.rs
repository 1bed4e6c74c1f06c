//! The next move after each kind of refusal.

use std::{fs, time::Duration};

use runstream_agent::{Model, ModelError, ModelErrorKind as Kind, ReasoningEffort};
use runstream_testkit::{MockUpstream, Reply};
use serde_json::{Value, json};

use crate::{
    asking::Asking,
    recordings::{folder, report},
    support::{agent, model, provider, run},
};

/// The right kind for each line of `refusals.jsonl`, counted from 1. These are model-labelled.
const KINDS: &[(Kind, &[usize])] = &[
    (
        Kind::Auth,
        &[29, 44, 49, 52, 56, 58, 62, 71, 73, 78, 81, 83, 84, 85, 86, 87, 88, 89, 90, 91, 102],
    ),
    (Kind::ContextTooLong, &[60, 92, 94, 95, 97, 98, 99, 100, 101]),
    // 93 and 96 answer prompts that could never pass; the test after this one sends such prompts.
    (Kind::RateLimited, &[27, 93, 96]),
    (Kind::InvalidResponse, &[11, 12]),
    // It could not fetch an image, and does not say that it was one.
    (Kind::Server, &[66]),
    // No such model.
    (Kind::InvalidRequest, &[1, 2, 3, 4, 5, 6, 7, 10, 28, 30, 32, 42, 43, 50, 54, 55, 57, 59, 70]),
    (Kind::InvalidRequest, &[72, 75, 77, 79, 80, 82]),
    // A file, or another part of the history, which the loop sets aside.
    (
        Kind::InvalidRequest,
        &[9, 13, 14, 15, 16, 17, 18, 19, 20, 21, 26, 45, 46, 47, 48, 64, 65, 67],
    ),
    // A setting or a schema.
    (Kind::InvalidRequest, &[8, 22, 23, 24, 25, 31, 33, 34, 35, 36, 37, 38, 39, 40, 41, 51, 53]),
    (Kind::InvalidRequest, &[61, 63, 68, 69, 74, 76]),
];
const WINDOWS: &[(usize, u64)] =
    &[(60, 512), (92, 200_000), (95, 1_048_565), (99, 200_000), (101, 1_048_576)];
const WAITS: &[(usize, u64)] = &[(93, 1), (96, 48)];

fn recorded() -> Option<Vec<Reply>> {
    let lines = fs::read_to_string(folder()?.join("refusals.jsonl")).unwrap();
    let replies = lines.lines().map(|line| {
        let row: Value = serde_json::from_str(line).unwrap();
        let status = row["status"].as_u64().unwrap() as u16;
        let headers = row["headers"].as_object().unwrap().iter();
        headers.fold(Reply::raw(row["body"].to_string()).status(status), |reply, (name, value)| {
            reply.header(name, value.as_str().unwrap())
        })
    });
    Some(replies.collect())
}

/// The error, and the window that the model has learnt from it.
async fn refused(asking: &Asking, reply: Reply) -> (ModelError, Option<u64>) {
    let mock = MockUpstream::with(move |_| reply.clone());
    let model = model("openai-chat", &mock);
    (asking.to(&model).await.unwrap_err(), Model::context_window(&model))
}

#[tokio::test]
async fn each_recorded_refusal_leads_to_the_right_move() {
    let Some(replies) = recorded() else { return };
    assert_eq!(replies.len(), KINDS.iter().map(|(_, lines)| lines.len()).sum::<usize>());
    let mut faults = Vec::new();
    for (reply, line) in replies.iter().zip(1..) {
        let (kind, _) = KINDS.iter().find(|(_, lines)| lines.contains(&line)).unwrap();
        let figure = |all: &[(usize, u64)]| all.iter().find(|it| it.0 == line).map(|it| it.1);
        for asking in [Asking::new(), Asking::saying(&"word ".repeat(2_000))] {
            let (error, window) = refused(&asking, reply.clone()).await;
            let found = (error.kind, window, error.retry_after.map(|wait| wait.as_secs()));
            if found != (*kind, figure(WINDOWS), figure(WAITS)) {
                faults.push(format!("line {line}: {found:?} for {error}"));
            }
        }
    }
    report("refusals are sorted, for a short prompt and a long one", 2 * replies.len(), &faults);
}

#[tokio::test]
async fn recorded_refusals_that_depend_on_the_request_lead_to_the_right_move() {
    let Some(replies) = recorded() else { return };
    let line = |number: usize| replies[number - 1].clone();
    let huge = Asking::saying(&"a ".repeat(1_250_000));
    let (error, window) = refused(&huge, line(96)).await;
    assert_eq!((error.kind, window), (Kind::ContextTooLong, Some(1_000_000)));
    let mock = MockUpstream::start([line(93)]);
    let error = huge.to(&provider("azure", &mock).model("gpt-4o").unwrap()).await.unwrap_err();
    assert_eq!(error.kind, Kind::ContextTooLong);

    let mut asking = Asking::new();
    asking.tools.clear();
    asking.settings.reasoning_effort = Some(ReasoningEffort::XHigh);
    asking.answer = Some(json!({"type": "object"}));
    for (number, place, corrected) in [
        (8, "/reasoning_effort", json!("high")),
        (23, "/messages/0/role", json!("user")),
        (33, "/response_format", Value::Null),
        (34, "/response_format", Value::Null),
        (35, "/response_format", Value::Null),
    ] {
        let mock = MockUpstream::start([line(number), Reply::new().text("{}")]);
        asking.to(&model("openai-chat", &mock)).await.unwrap();
        assert_eq!(mock.requests()[1].body.pointer(place).unwrap_or(&Value::Null), &corrected);
    }
}

#[tokio::test]
async fn errors_are_sorted_by_what_they_say_as_well_as_their_status() {
    let daily = json!([{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}]);
    let azure = json!({"innererror": {"code": "ResponsibleAIPolicyViolation"}});
    for (status, error, kind) in [
        (429, json!({"code": "insufficient_quota", "message": "See billing."}), Kind::Quota),
        (429, json!({"status": "RESOURCE_EXHAUSTED", "details": daily}), Kind::Quota),
        (429, json!("Out of tokens per day. Try again in 2h5m."), Kind::Quota),
        (429, json!("Over the free tier's requests, limit: 0, for this model"), Kind::Quota),
        (400, json!({"message": "Your credit balance is too low."}), Kind::Quota),
        (429, json!("Out of requests per day. Try again in 8.6s."), Kind::RateLimited),
        (429, json!("Tokens per min: Limit 30000, Used 29000, Requested 5000."), Kind::RateLimited),
        (429, json!("Too many tokens, slow down."), Kind::RateLimited),
        (400, json!({"details": [{"reason": "API_KEY_INVALID"}]}), Kind::Auth),
        (400, json!({"code": "context_length_exceeded"}), Kind::ContextTooLong),
        (400, json!({"type": "exceed_context_size_error"}), Kind::ContextTooLong),
        (400, json!("Input length 3300 is over the maximum allowed"), Kind::ContextTooLong),
        (400, json!("too many tokens: the prompt must be shorter"), Kind::ContextTooLong),
        (413, json!("Too big"), Kind::ContextTooLong),
        (400, json!({"code": "content_filter", "message": "No."}), Kind::ContentFilter),
        (400, azure, Kind::ContentFilter),
        (403, json!("This model is moderated, and the input was flagged."), Kind::ContentFilter),
        (400, json!({"code": "tool_use_failed", "message": "No call."}), Kind::InvalidResponse),
        (500, json!("This server does not support image input"), Kind::InvalidRequest),
        (502, json!("Could not decode the image"), Kind::InvalidRequest),
        (400, json!("messages.0: the image's size exceeds the maximum"), Kind::InvalidRequest),
        (400, json!("'input[2].call_id' is too long: maximum length 64"), Kind::InvalidRequest),
        (422, json!("Unknown field"), Kind::InvalidRequest),
        (503, json!("The image service is busy"), Kind::Server),
        (500, json!("Oops"), Kind::Server),
        (408, json!("Too slow"), Kind::Timeout),
    ] {
        let reply = Reply::raw(json!({"error": error}).to_string()).status(status);
        assert_eq!(refused(&Asking::new(), reply).await.0.kind, kind, "{error}");
    }
}

#[tokio::test]
async fn a_limit_that_a_refusal_states_becomes_the_window() {
    for (status, words, window) in [
        (429, "Too large on tokens per min: Limit 30000, Requested 342389.", Some(30_000)),
        (400, "The maximum context length is 32,768 tokens; you sent 40000.", Some(32_768)),
        (400, "The prompt is over the context length by 5000 tokens.", None),
    ] {
        let (error, learnt) = refused(&Asking::new(), Reply::error(status, words)).await;
        assert_eq!((error.kind, learnt), (Kind::ContextTooLong, window), "{words}");
    }
}

#[tokio::test]
async fn an_overflow_in_unknown_words_is_told_by_the_prompts_size() {
    let (short, long) = (Asking::new(), Asking::saying(&"word ".repeat(8_000)));
    for (asking, kind) in [(&short, Kind::InvalidRequest), (&long, Kind::ContextTooLong)] {
        let (error, _) = refused(asking, Reply::error(400, "Zu viel: 9100 statt 8192")).await;
        assert_eq!(error.kind, kind);
        let mock = MockUpstream::start([Reply::error(400, "Nein.")]);
        let with_8192 = provider("openai", &mock).model("gpt-4").unwrap();
        assert_eq!(asking.to(&with_8192).await.unwrap_err().kind, kind);
    }
}

#[tokio::test]
async fn a_call_that_the_server_rejects_in_mid_stream_is_tried_again() {
    let error = json!({"error": {"code": "tool_use_failed", "status_code": 400, "message": "No."}});
    let slip = Reply::new().reasoning("Hm.").bytes(format!("event: error\ndata: {error}\n\n"));
    let mock = MockUpstream::start([slip, Reply::new().text("Done.")]);
    let agent = agent(model("groq", &mock)).retry_delay(Duration::ZERO);
    assert_eq!(run(agent).await.output(), "Done.");
}

#[tokio::test]
async fn a_prompt_that_a_filter_declines_ends_as_a_refusal() {
    let filtered = json!({"error": {"code": "content_filter", "message": "No."}}).to_string();
    let mock = MockUpstream::with(move |_| Reply::raw(&*filtered).status(400));
    let run = run(agent(model("azure", &mock))).await;
    assert_eq!(run.response().stop_reason, Some(runstream_protocol::StopReason::Refusal));
}
