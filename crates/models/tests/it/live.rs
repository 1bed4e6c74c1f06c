//! A real model behind a real server: llama.cpp, at the base URL in `RUNSTREAM_LIVE_URL`.

use runstream_agent::{Agent, Model, ModelErrorKind, dynamic_tool};
use runstream_models::Provider;
use runstream_protocol::Message;
use runstream_testkit::skip;
use serde_json::json;

use crate::{asking::Asking, images::png, support::read};

#[tokio::test]
async fn a_real_model_calls_a_tool_and_answers_in_each_dialect_that_it_speaks() {
    let Ok(url) = std::env::var("RUNSTREAM_LIVE_URL") else {
        return skip("RUNSTREAM_LIVE_URL names no llama.cpp server");
    };
    for dialect in ["openai-chat", "openai-responses", "anthropic"] {
        for streaming in [true, false] {
            let provider = Provider::new("live", dialect.parse().unwrap(), &url);
            let model = provider.streaming(streaming).model("smollm2").unwrap();
            let parameters = json!({"type": "object", "required": ["path"],
                "properties": {"path": {"type": "string"}}});
            let tool = dynamic_tool("read_file", "Read a file.", parameters, |_, _| async {
                Ok("The launch is on Friday.".to_owned())
            });
            let agent = Agent::builder(model).tool(tool).max_output_tokens(40).max_retries(0);
            let run = read(agent.build().unwrap().run_stream("Read plan.txt"), |_| {}).await;
            println!("{dialect}, streaming {streaming}: {:?}", run.output());
            assert_eq!(run.all("tool_completed", "/tool"), ["read_file"]);
            assert!(!run.output().is_empty() && !run.response().usage().estimated);
            assert_eq!(run.all("text_delta", "").len() > 1, streaming);
        }
    }
}

#[tokio::test]
async fn a_real_servers_window_is_learnt_and_its_refusals_are_sorted() {
    let Ok(url) = std::env::var("RUNSTREAM_LIVE_URL") else {
        return skip("RUNSTREAM_LIVE_URL names no llama.cpp server");
    };
    for dialect in ["openai-chat", "openai-responses", "anthropic"] {
        let model = || Provider::new("live", dialect.parse().unwrap(), &url).model("smollm2");
        let (asked, refused) = (model().unwrap(), model().unwrap());
        let mut asking = Asking::saying("Hi");
        asking.settings.max_output_tokens = Some(16);
        asking.to(&asked).await.unwrap();
        let window = Model::context_window(&asked).unwrap();

        let paste = Asking::saying(&"one two ".repeat(window as usize));
        assert_eq!(paste.to(&refused).await.unwrap_err().kind, ModelErrorKind::ContextTooLong);
        assert_eq!(Model::context_window(&refused), Some(window), "{dialect}");

        asking.messages = vec![Message::user("What is this?").with(png(8, 8))];
        let error = asking.to(&asked).await.unwrap_err();
        assert_eq!(error.kind, ModelErrorKind::InvalidRequest, "{error}");
    }
}
