//! A delta costs the same however much came before it. Cost is counted in bytes allocated, which a
//! busy machine cannot change, and which any copying or parsing of the text so far would raise.

use runstream_agent::{Model, ModelRequest, ModelSettings};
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
    assert!(second.bytes_current < 3000, "{} bytes", second.bytes_current);
}
