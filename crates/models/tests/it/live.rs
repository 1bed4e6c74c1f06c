//! A real model behind a real server: llama.cpp, at the base URL in `RUNSTREAM_LIVE_URL`.

use runstream_agent::{Agent, dynamic_tool};
use runstream_models::Provider;
use runstream_testkit::skip_even_in_ci;
use serde_json::json;

use crate::support::read;

#[tokio::test]
async fn a_real_model_calls_a_tool_and_answers_in_each_dialect_that_it_speaks() {
    let Ok(url) = std::env::var("RUNSTREAM_LIVE_URL") else {
        return skip_even_in_ci("RUNSTREAM_LIVE_URL names no llama.cpp server");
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
