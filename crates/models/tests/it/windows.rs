//! Learning a local server's window, and noticing a prompt that it cut.

use std::sync::atomic::{AtomicUsize, Ordering};

use runstream_agent::{Agent, Model, ModelErrorKind as Kind, dynamic_tool};
use runstream_models::HttpModel;
use runstream_testkit::{MockUpstream, Reply};
use serde_json::{Value, json};

use crate::{
    asking::Asking,
    support::{provider, run},
};

fn page(document: Value) -> Reply {
    Reply::raw(document.to_string())
}

fn loaded(window: u64) -> Reply {
    page(json!({"models": [{"name": "other:latest", "context_length": 999},
        {"name": "m:latest", "context_length": window}]}))
}

fn answer(input_tokens: u64) -> Reply {
    Reply::new().text("Done.").usage(input_tokens, 1)
}

fn window(model: &HttpModel) -> Option<u64> {
    Model::context_window(model)
}

/// A prompt of about that many tokens.
fn words(count: usize) -> Asking {
    Asking::saying(&"the ".repeat(count))
}

#[tokio::test]
async fn each_kind_of_local_server_is_asked_for_its_window_once() {
    let props = page(json!({"default_generation_settings": {"n_ctx": 8192}}));
    let listed = |field: &str| page(json!({"data": [{"id": "m", field: 8192}]}));
    for (preset, (header, value), path, reply) in [
        ("ollama", ("x", "y"), "/api/ps", loaded(8192)),
        ("llamacpp", ("x", "y"), "/props", props.clone()),
        ("anthropic", ("server", "llama.cpp"), "/props", props),
        ("openai-chat", ("server", "uvicorn"), "/v1/models", listed("max_model_len")),
        (
            "openai-chat",
            ("x-powered-by", "Express"),
            "/api/v0/models",
            listed("loaded_context_length"),
        ),
    ] {
        let mock = MockUpstream::with(move |_| answer(10).header(header, value));
        mock.page(path, reply);
        let model = provider(preset, &mock).model("m").unwrap();
        for _ in 0..2 {
            Asking::new().to(&model).await.unwrap();
        }
        assert_eq!((window(&model), mock.other_targets().len()), (Some(8192), 1), "{path}");
        assert_eq!(window(&model.clone().context_window(32_000)), Some(8192));
        assert_eq!(window(&model.context_window(4_000)), Some(4_000));
    }
}

#[tokio::test]
async fn any_other_server_is_asked_nothing_more() {
    let mock = MockUpstream::start([answer(10)]);
    Asking::new().to(&provider("openai-chat", &mock).model("m").unwrap()).await.unwrap();
    assert_eq!(mock.other_targets(), [""; 0]);
}

#[tokio::test]
async fn a_useless_answer_about_the_window_does_no_harm() {
    for reply in [
        loaded(8192).status(404),
        loaded(0),
        page(json!({"models": "many"})),
        Reply::raw(*b"\xff<html>"),
        Reply::raw(vec![b' '; 2 << 20]).stall(),
        Reply::hang_up(),
        Reply::silence(),
    ] {
        let mock = MockUpstream::start([answer(10)]);
        mock.page("/api/ps", reply);
        let model = provider("ollama", &mock).model("m").unwrap();
        Asking::new().to(&model).await.unwrap();
        assert_eq!(window(&model), None);
    }
}

#[tokio::test]
async fn a_prompt_that_ollama_cut_is_never_answered_or_sent_again() {
    for (tells_its_window, prompt, reported) in [
        (false, 14_000, 4_096),
        (false, 14_000, 4_095),
        (true, 14_000, 2_050),
        (true, 14_000, 30),
        // Our estimate is within the window, and the count shows that it was too low.
        (true, 3_800, 4_096),
        (true, 3_800, 900),
    ] {
        let mock = MockUpstream::with(move |_| answer(reported));
        if tells_its_window {
            mock.page("/api/ps", loaded(4_096));
        }
        let model = provider("ollama", &mock).model("m").unwrap();
        for asking in [words(prompt), words(5_000)] {
            let error = asking.to(&model).await.unwrap_err();
            assert!(
                error.kind == Kind::ContextTooLong && error.message.contains("4096"),
                "{error}"
            );
        }
        assert_eq!((window(&model), mock.requests().len()), (Some(4_096), 1));
        Asking::new().to(&model).await.unwrap();
    }
}

#[tokio::test]
async fn a_low_count_from_a_cache_or_a_thrifty_tokenizer_is_no_cut() {
    let indented = Asking::saying(&format!("{}x\n", " ".repeat(60)).repeat(1_000));
    let russian = Asking::saying(&"здравствуйте ".repeat(1_000));
    for (told, asking, reported) in [
        (None, &words(14_000), 12),
        (None, &words(14_000), 1_024),
        (None, &words(14_000), 5_321),
        (None, &words(4_000), 4_096),
        (Some(32_768), &words(14_000), 12),
        (Some(32_768), &words(14_000), 4_096),
        (Some(4_096), &words(3_800), 3_830),
        (Some(4_096), &indented, 3_000),
        (Some(4_096), &russian, 2_048),
    ] {
        let mock = MockUpstream::start([answer(reported)]);
        told.into_iter().for_each(|told| mock.page("/api/ps", loaded(told)));
        let model = provider("ollama", &mock).model("m").unwrap();
        asking.to(&model).await.unwrap_or_else(|error| panic!("{reported} tokens: {error}"));
        assert_eq!(window(&model), told);
    }
}

#[tokio::test]
async fn a_window_that_has_grown_is_learnt_again() {
    let mock = MockUpstream::start([answer(10), answer(5_000)]);
    mock.page("/api/ps", loaded(4_096));
    let model = provider("ollama", &mock).model("m").unwrap();
    Asking::new().to(&model).await.unwrap();
    mock.page("/api/ps", loaded(32_768));
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(61)).await;
    tokio::time::resume();
    words(5_000).to(&model).await.unwrap();
    assert_eq!(window(&model), Some(32_768));
}

#[tokio::test]
async fn a_run_that_reads_large_files_on_ollama_stays_inside_the_window() {
    for tells_its_window in [true, false] {
        let reads = AtomicUsize::new(0);
        let tokens = |body: &Value| body["messages"].to_string().len() as u64 / 4;
        let mock = MockUpstream::with(move |request| {
            let reply = match request.tools().is_empty() {
                true => Reply::new().text("A summary."),
                false if tokens(&request.body) > 4_096 => Reply::new().text("From a cut prompt."),
                false if reads.fetch_add(1, Ordering::SeqCst) < 3 => {
                    Reply::new().call("read", json!({}))
                }
                false => Reply::new().text("Done."),
            };
            reply.usage(tokens(&request.body).min(4_096), 5)
        });
        if tells_its_window {
            mock.page("/api/ps", loaded(4_096));
        }
        let read = dynamic_tool("read", "Reads.", json!({"type": "object"}), |_, _| async {
            Ok("One line of a long file. ".repeat(2_300))
        });
        let model = provider("ollama", &mock).model("m").unwrap();
        assert_eq!(run(Agent::builder(model).tool(read)).await.output(), "Done.");
        let cut = mock.requests().into_iter().filter(|request| tokens(&request.body) > 4_096);
        assert_eq!(cut.count(), usize::from(!tells_its_window));
    }
}
