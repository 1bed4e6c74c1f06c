//! A delta costs the same however much came before it. Cost is counted in bytes allocated, which a
//! busy machine cannot change, and which any copying or parsing of the text so far would raise.

use runstream_agent::{Agent, Model, ModelRequest, ModelSettings, ModelStream, RunRequest};
use runstream_models::HttpModel;
use runstream_protocol::{Message, ToolDefinition};
use runstream_testkit::{Dialect, MockUpstream, Reply};
use serde_json::json;

use crate::support::{agent, chat, chat_finish, model, sse};

const PIECE: &str = "sixty-four bytes of text, which is a lot for one delta to hold..";

fn allocated(dialect: Dialect, reply: Reply) -> u64 {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mock = MockUpstream::with(|_| Reply::new().text("Done."));
    let agent = agent(model(dialect, &mock)).max_retries(0).build().unwrap();
    let run = || drop(runtime.block_on(async { agent.run("Go.").await }).unwrap());
    // The first run makes the client and loads the prices.
    run();
    mock.push(reply);
    allocation_counter::measure(run).bytes_total
}

#[track_caller]
fn assert_linear(dialect: Dialect, reply: impl Fn(usize) -> Reply) {
    let [short, long] = [256, 2048].map(|deltas| allocated(dialect, reply(deltas)));
    assert!(short > 256 * 64 && long < 12 * short, "{dialect}: {short} bytes, then {long}");
}

#[test]
fn text_reasoning_and_arguments_cost_in_line_with_their_length() {
    for dialect in Dialect::ALL {
        assert_linear(dialect, |deltas| Reply::new().deltas(vec![PIECE; deltas]));
        assert_linear(dialect, |deltas| {
            (0..deltas).fold(Reply::new(), |it, _| it.reasoning(PIECE)).text("Done.")
        });
    }
    assert_linear(Dialect::Chat, |deltas| {
        let fragment = |function| chat(json!({"tool_calls": [{"index": 0, "function": function}]}));
        let mut chunks = vec![fragment(json!({"name": "echo", "arguments": "{\"a\": [\""}))];
        chunks.resize(deltas, fragment(json!({"arguments": format!("{PIECE}\", \"")})));
        chunks.extend([fragment(json!({"arguments": "\"]}"})), chat_finish("tool_calls")]);
        Reply::raw(sse(chunks))
    });
}

#[tokio::test]
async fn requests_in_flight_share_their_tools_and_hold_little_else() {
    let mock = MockUpstream::with(|_| Reply::new().text("Done."));
    let model = model(Dialect::Chat, &mock);
    let (messages, settings) = ([Message::user("Go.")], ModelSettings::default());
    let tools = [ToolDefinition::new("long", PIECE.repeat(1000), json!({"type": "object"}))];
    let mut request = ModelRequest::new(&messages, &settings);
    request.tools = &tools;
    let mut streams = Vec::with_capacity(2);
    streams.push(model.stream(request));
    let second = allocation_counter::measure(|| streams.push(model.stream(request)));
    assert!(second.bytes_current < 1500, "{} bytes", second.bytes_current);
}

/// Every step sends all of the conversation, so that part of its cost grows with each step.
#[test]
fn a_step_makes_no_copy_of_the_conversation_but_the_request() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for dialect in Dialect::ALL {
        let mock = MockUpstream::with(|_| Reply::new().text("Done."));
        let agent = agent(model(dialect, &mock)).compaction(false).build().unwrap();
        let allocated = |texts: usize| {
            let history = vec![Message::user(PIECE.repeat(1000)); texts];
            let history = history.into_iter().flat_map(|it| [it, Message::assistant("Noted.")]);
            let mut run = agent.start(RunRequest::new("Go.").history(history.collect()));
            let read = async { while run.next().await.is_some() {} };
            allocation_counter::measure(|| runtime.block_on(read)).bytes_max
        };
        allocated(0);
        // The request's buffer doubles as it grows, and holds a little less than 1 MB at its end.
        let (conversation, most) = (15 * 1000 * PIECE.len() as u64, allocated(15));
        assert!((conversation..2 * conversation).contains(&most), "{dialect}: {most} bytes");
    }
}

#[test]
fn a_wrapper_that_changes_the_messages_has_its_own_sent() {
    struct Replacing(HttpModel);

    impl Model for Replacing {
        fn name(&self) -> &str {
            "replacing"
        }

        fn stream(&self, request: ModelRequest<'_>) -> ModelStream {
            let (messages, mut request) = ([Message::user("Replaced.")], request);
            request.messages = &messages;
            self.0.stream(request)
        }
    }

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mock = MockUpstream::with(|_| Reply::new().text("Done."));
    let agent = Agent::builder(Replacing(model(Dialect::Chat, &mock))).build().unwrap();
    runtime.block_on(async { agent.run("Go.").await }).unwrap();
    assert_eq!(mock.requests()[0].body["messages"][0]["content"], "Replaced.");
}
