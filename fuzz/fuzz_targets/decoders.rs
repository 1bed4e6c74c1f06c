//! Any response body, in any dialect: how it is split changes nothing, the loop makes a sound log
//! of it, and the history that it leaves is a legal request in every dialect.
//!
//! The first byte picks the dialect, the second the size of a read, and the rest is the body.

#![no_main]

use std::sync::{LazyLock, Mutex};

use futures_util::StreamExt;
use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target, fuzzer_mutate};
use runstream_agent::{Agent, Model, ModelEvent, ModelRequest, ModelSettings, ModelStream};
use runstream_fuzz::block_on;
use runstream_models::{HttpModel, Provider};
use runstream_protocol::{Event, Message, check_finished_log};
use runstream_testkit::{Dialect, Reply, assert_legal_request};
use serde_json::json;

static MODELS: LazyLock<[HttpModel; Dialect::ALL.len()]> = LazyLock::new(|| {
    Dialect::ALL.map(|dialect| {
        let provider = Provider::preset(&dialect.to_string()).unwrap().environment(|_| None);
        provider.base_url("http://unused.invalid").model("fuzz").unwrap()
    })
});

/// Gives one response that is already under way.
struct Once(Mutex<Option<ModelStream>>);

impl Model for Once {
    fn name(&self) -> &str {
        "fuzz"
    }

    fn stream(&self, _: ModelRequest<'_>) -> ModelStream {
        self.0.lock().unwrap().take().unwrap_or_else(|| futures_util::stream::empty().boxed())
    }
}

async fn decode(stream: ModelStream) -> Vec<Result<ModelEvent, String>> {
    stream.map(|item| item.map_err(|error| error.kind.to_string())).collect().await
}

async fn check(model: &HttpModel, body: &[u8], read: usize) {
    let whole = decode(model.play([body])).await;
    assert_eq!(whole, decode(model.play(body.chunks(read))).await);
    let last = whole.iter().position(|item| matches!(item, Ok(ModelEvent::Finish(_)) | Err(_)));
    assert_eq!(last, Some(whole.len() - 1), "one ending, at the end: {whole:?}");

    let agent = Agent::builder(Once(Mutex::new(Some(model.play([body]))))).max_retries(0);
    let mut run = agent.build().unwrap().run_stream("Go.");
    let mut log = Vec::new();
    while let Some(Ok(event)) = run.next().await {
        log.push(event);
    }
    check_finished_log(&log).unwrap();
    let stored = serde_json::to_string(&log).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Event>>(&stored).unwrap(), log);

    let response = run.finish().await.unwrap_or_else(|error| error.partial().clone());
    let history = [response.history, vec![Message::user("More.")]].concat();
    for (dialect, model) in Dialect::ALL.iter().zip(&*MODELS) {
        let sent = model.request_body(ModelRequest::new(&history, &ModelSettings::default()));
        assert_legal_request(dialect, &serde_json::from_slice(&sent).unwrap());
    }
}

fuzz_target!(|data: &[u8]| -> Corpus {
    let [dialect, read, body @ ..] = data else { return Corpus::Reject };
    block_on(check(
        &MODELS[usize::from(*dialect) % Dialect::ALL.len()],
        body,
        usize::from(*read) + 1,
    ));
    Corpus::Keep
});

// Now and then it starts afresh from a well-formed response, so it needs no corpus to begin with.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if !seed.is_multiple_of(512) {
        return fuzzer_mutate(data, size, max_size);
    }
    let [_, _, dialect, shape] = seed.to_le_bytes();
    let reply = (0..4).fold(Reply::new(), |reply, place| match shape >> (2 * place) & 3 {
        0 => reply,
        1 => reply.text("<think>é</think> a"),
        2 => reply.reasoning("Hm."),
        _ => reply.call("echo", json!({"a": [1]})),
    });
    let body = reply.stream_bytes(Dialect::ALL[usize::from(dialect) % Dialect::ALL.len()]);
    let fresh = [&[dialect, shape][..], &body].concat();
    let size = fresh.len().min(max_size);
    data[..size].copy_from_slice(&fresh[..size]);
    size
});
