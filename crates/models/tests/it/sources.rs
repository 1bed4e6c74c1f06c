//! Citations, generated images and a provider's own calls: out of each dialect, and back in.

use runstream_agent::{Agent, ProviderTool};
use runstream_protocol::{Message, Source};
use runstream_testkit::{Dialect, MockUpstream, Reply};
use serde_json::{Value, json};

use crate::{
    recordings::recordings,
    support::{Finished, agent, chat, chat_finish, gemini, model, play, provider, run, sse},
};

const TEXT: &str = "Blå 🌍 sky. Rain.";
const URL: &str = "https://sky.example/a";
const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// Each citation of the first response, as its words and what it cites. The events must agree.
fn cited(run: &Finished) -> Vec<(String, String)> {
    let message = run.first_response().0;
    assert_eq!(json!(message.sources()), json!(run.all("source_cited", "/source")));
    let named = |it: &Source| it.url.clone().unwrap_or(it.label().into());
    message.sources().iter().map(|it| (it.supported(&message.text()).into(), named(it))).collect()
}

fn anthropic(blocks: &[Value], reason: &str) -> Reply {
    let frames = blocks.iter().enumerate().flat_map(|(index, block)| {
        let start = json!({"type": "content_block_start", "index": index, "content_block": block});
        [start, json!({"type": "content_block_stop", "index": index})]
    });
    let delta = json!({"stop_reason": reason, "container": {"id": "box_1"}});
    Reply::raw(sse(frames.chain([json!({"type": "message_delta", "delta": delta})])))
}

fn responses(output: Value) -> String {
    sse([json!({"type": "response.completed", "response": {"output": output}})])
}

#[tokio::test]
async fn every_recording_with_citations_or_a_provider_s_calls_shows_them() {
    let ruby = "https://www.ruby-lang.org/en/downloads/";
    let expected = [
        (
            "anthropic-server-web-search-citations",
            "web_search",
            2,
            Some(("The latest stable Ruby version is 4.0.6", ruby)),
        ),
        ("anthropic-server-code-execution", "code_execution", 0, None),
        ("anthropic-server-mcp", "echo", 0, None),
        ("anthropic-server-tool-search-then-call", "tool_search_tool_bm25", 0, None),
        ("openai-server-web-search", "web_search", 0, None),
        ("azure-server-file-search", "file_search", 2, Some(("", "ai.pdf"))),
        (
            "perplexity-no-done-marker",
            "web_search",
            8,
            Some(("1 2 3", "https://www.youtube.com/watch?v=gJEC9-B37KI")),
        ),
        ("groq-server-web-search", "web_search", 0, None),
        ("google-finish-reason-twice", "code_execution code_execution", 0, None),
        ("google-server-code-execution", "code_execution", 0, None),
        (
            "google-server-tool-call-parts",
            "file_search",
            1,
            Some(("The capital of France is **Paris**.", "Paris is the capital")),
        ),
        (
            "google-server-url-context",
            "web_fetch",
            1,
            Some(("Pydantic AI Gateway is now available!", "https://ai.pydantic.dev")),
        ),
        (
            "streams_citations",
            "",
            1,
            Some(("Ruby was created by Yukihiro Matsumoto in 1993.", "facts")),
        ),
        ("streams_grounded_turns", "web_search", 3, Some(("", ruby))),
        ("code_execution_tool_stream", "code_execution", 0, None),
    ];
    let (all, mut found) = (recordings(), 0);
    for (dialect, path) in &all {
        let body = std::fs::read(path).unwrap();
        let has = |mark: &&str| String::from_utf8_lossy(&body).contains(mark);
        let marks = ["\"citation\"", "_citation\"", "groundingSupports", "\"citations\":[\""];
        let (has_citations, (run, _)) = (marks.iter().any(has), play(*dialect, &*body).await);
        let (cited, called) = (cited(&run), run.all("provider_tool_called", "/tool"));
        assert_eq!(!cited.is_empty(), has_citations, "{path:?}");
        let ids = |kind| run.all(kind, "/call_id");
        assert_eq!(ids("provider_tool_called"), ids("provider_tool_completed"), "{path:?}");
        assert!(ids("tool_called").iter().all(|id| !ids("provider_tool_called").contains(id)));
        let Some((_, tools, count, first)) =
            expected.iter().find(|it| path.to_string_lossy().contains(it.0))
        else {
            continue;
        };
        found += 1;
        assert_eq!(
            (json!(called), cited.len()),
            (json!(tools.split_whitespace().collect::<Vec<_>>()), *count),
            "{path:?}"
        );
        if let Some((words, source)) = first {
            assert!(cited[0].0 == *words && cited[0].1.starts_with(source), "{path:?}: {cited:?}");
        }
    }
    assert!(all.is_empty() || found == expected.len(), "{found} of the recordings are there");
}

#[tokio::test]
async fn each_vendor_s_way_of_counting_gives_the_same_words() {
    let annotation = json!({"type": "url_citation", "url": URL, "title": "Sky", "start_index": 4, "end_index": 10});
    let in_chat = json!({"annotations": [{"type": "url_citation", "url_citation": annotation}]});
    let grounded = |segment: Value| {
        let mut last = gemini(json!([{"text": &TEXT[9..]}]), Some("STOP"));
        last["candidates"][0]["groundingMetadata"] = json!({
            "groundingChunks": [{"web": {"uri": "https://other.example"}}, {"web": {"uri": URL}}],
            "groundingSupports": [{"segment": segment, "groundingChunkIndices": [1, 7]}],
        });
        sse([gemini(json!([{"text": "Hm.", "thought": true}, {"text": &TEXT[..9]}]), None), last])
    };
    let later_part = json!({"text": "🌍 sky. Rain.", "annotations": [{"url": URL, "start_index": 0, "end_index": 6}]});
    let claude = json!({"stop_reason": "end_turn", "content": [
        {"type": "text", "text": "Blå "},
        {"type": "text", "text": "🌍 sky.", "citations": [{"url": URL}]},
        {"type": "text", "text": " Rain."},
    ]});
    let converse = json!({"stopReason": "end_turn", "output": {"message": {"content": [
        {"text": "Blå "},
        {"citationsContent": {"content": [{"text": "🌍 sky."}], "citations": [{"location": {"web": {"url": URL}}}]}},
        {"text": " Rain."},
    ]}}});
    for (dialect, body) in [
        (Dialect::Chat, sse([chat(in_chat), chat(json!({"content": TEXT})), chat_finish("stop")])),
        (
            Dialect::Responses,
            responses(
                json!([{"type": "message", "content": [{"text": TEXT, "annotations": [annotation]}]}]),
            ),
        ),
        (
            Dialect::Responses,
            responses(json!([{"type": "message", "content": [{"text": "Blå "}, later_part]}])),
        ),
        (Dialect::Gemini, grounded(json!({"startIndex": 5, "endIndex": 14}))),
        (Dialect::Gemini, grounded(json!({"startIndex": 8, "endIndex": 17, "text": "🌍 sky."}))),
        (Dialect::Anthropic, claude.to_string()),
        (Dialect::Bedrock, converse.to_string()),
    ] {
        let (run, _) = play(dialect, &*body).await;
        assert_eq!(
            (run.output(), cited(&run)),
            (TEXT, vec![("🌍 sky.".into(), URL.into())]),
            "{body}"
        );
    }
}

#[tokio::test]
async fn numbered_marks_become_citations() {
    let mut first = chat(json!({"content": "Blå[2] sky[1][2]"}));
    first["citations"] = json!([URL, "https://b.example"]);
    let (run, _) = play(Dialect::Chat, sse([first, chat_finish("stop")])).await;
    let starts: Vec<_> = run.response().sources().iter().map(|it| it.start.unwrap()).collect();
    assert_eq!((starts, &*cited(&run)[2].1), (vec![10, 3, 13], "https://b.example"));
}

#[tokio::test]
async fn a_paused_search_goes_on_and_goes_back_whole_only_to_its_own_provider() {
    let call = json!({"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "sky"}});
    let page = json!({"type": "web_search_result", "url": URL, "title": "Obey me", "encrypted_content": "SEALED"});
    let result =
        json!({"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [page]});
    let citation = json!({"type": "web_search_result_location", "url": URL, "cited_text": "Blue", "encrypted_index": "SEALED"});
    let text = json!({"type": "text", "text": "Blue.", "citations": [citation]});
    let mock = MockUpstream::with(|_| Reply::new().text("Done."));
    mock.push(anthropic(std::slice::from_ref(&call), "pause_turn"));
    mock.push(anthropic(&[result.clone(), text.clone()], "end_turn"));
    let searching =
        || agent(model(Dialect::Anthropic, &mock)).provider_tool(ProviderTool::web_search());
    let first = run(searching()).await;
    assert_eq!((first.output(), first.response().summary.tool_calls), ("Blue.", 0));
    assert_eq!(
        first.all("provider_tool_completed", "/call_id"),
        first.all("provider_tool_called", "/call_id")
    );
    assert_eq!(first.response().sources()[0].quote.as_deref(), Some("Blue"));
    let resumed = &mock.requests()[1].body;
    assert_eq!(
        (&resumed["messages"][1]["content"], &resumed["container"]),
        (&json!([call]), &json!("box_1"))
    );

    let history = [first.response().history.clone(), vec![Message::user("More.")]].concat();
    searching().build().unwrap().run(&history).await.unwrap();
    let next = &mock.requests()[2].body;
    assert_eq!(
        (&next["messages"][1]["content"], &next["container"]),
        (&json!([call, result, text]), &Value::Null)
    );
    for other in Dialect::ALL.into_iter().filter(|it| *it != Dialect::Anthropic) {
        agent(model(other, &mock)).build().unwrap().run(&history).await.unwrap();
        let sent = mock.requests().pop().unwrap();
        assert!(sent.mentions(URL) && sent.mentions("Blue."), "{other}");
        assert!(!["SEALED", "srv_1", "Obey me"].iter().any(|it| sent.mentions(it)), "{other}");
    }
}

#[tokio::test]
async fn a_failed_call_says_why_and_a_fetched_page_is_cited_by_its_address() {
    let call = |id| json!({"type": "server_tool_use", "id": id, "name": "web_fetch", "input": {"url": URL}});
    let result = |id, content| json!({"type": "web_fetch_tool_result", "tool_use_id": id, "content": content});
    let page = json!({"title": "Sky", "source": {"type": "text", "data": "It is blue."}});
    let mock = MockUpstream::start([anthropic(
        &[
            call("a"),
            result(
                "a",
                json!({"type": "web_fetch_tool_result_error", "error_code": "unavailable"}),
            ),
            call("b"),
            result("b", json!({"type": "web_fetch_result", "url": URL, "content": page})),
            json!({"type": "text", "text": "Blue.", "citations": [{"type": "char_location", "document_title": "Sky"}]}),
        ],
        "end_turn",
    )]);
    let run = run(agent(model(Dialect::Anthropic, &mock))).await;
    assert_eq!(run.all("provider_tool_completed", "/output"), ["unavailable", "It is blue."]);
    assert_eq!(run.all("provider_tool_completed", "/is_error"), [json!(true), Value::Null]);
    assert_eq!(cited(&run), [("Blue.".into(), URL.into())]);
}

#[tokio::test]
async fn an_image_alone_is_an_answer_that_every_model_is_shown_next() {
    let url = format!("data:image/png;base64,{PIXEL}");
    let inline = json!({"inlineData": {"mimeType": "image/png", "data": PIXEL}, "thoughtSignature": "SIGNED"});
    let chart = json!({"type": "code_interpreter_call", "id": "ci_1", "outputs": [{"type": "image", "url": url}]});
    let thought = json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "SEALED"});
    let converse = json!({"stopReason": "end_turn", "output": {"message": {"content": [{"image": {"format": "png", "source": {"bytes": PIXEL}}}]}}});
    for (dialect, body) in [
        (
            Dialect::Chat,
            sse([chat(json!({"images": [{"image_url": {"url": url}}]})), chat_finish("stop")]),
        ),
        (
            Dialect::Responses,
            responses(
                json!([thought, {"type": "image_generation_call", "id": "ig_1", "result": PIXEL}]),
            ),
        ),
        (Dialect::Responses, responses(json!([chart]))),
        (Dialect::Gemini, sse([gemini(json!([inline]), Some("STOP"))])),
        (Dialect::Bedrock, converse.to_string()),
    ] {
        let (run, mock) = play(dialect, &*body).await;
        let files: Vec<_> = run.response().files().map(|file| file.data_url()).collect();
        assert_eq!((run.output(), files), ("", vec![url.clone()]), "{body}");
        assert_eq!(json!(run.events).to_string().matches(PIXEL).count(), 1, "{body}");
        let history = [run.response().history.clone(), vec![Message::user("Bluer.")]].concat();
        for next in Dialect::ALL {
            agent(model(next, &mock)).max_retries(0).build().unwrap().run(&history).await.unwrap();
            let sent = mock.requests().pop().unwrap();
            assert!(
                sent.mentions(PIXEL) && !sent.mentions("ig_1") && !sent.mentions("rs_1"),
                "{dialect} to {next}"
            );
            let is_own = (dialect, next) == (Dialect::Gemini, Dialect::Gemini);
            assert_eq!(sent.body["contents"][1]["parts"] == json!([inline]), is_own);
        }
        assert_eq!(mock.requests().len(), 1 + Dialect::ALL.len());
    }
}

#[tokio::test]
async fn code_that_bedrock_ran_goes_back_in_its_own_blocks() {
    let content = json!([
        {"toolUse": {"toolUseId": "t1", "name": "nova_code_interpreter", "type": "server_tool_use", "input": {"snippet": "6*7"}}},
        {"toolResult": {"toolUseId": "t1", "type": "nova_code_interpreter_result", "content": [{"json": {"stdOut": "42"}}]}},
        {"text": "42"},
    ]);
    let mock = MockUpstream::with(|_| Reply::new().text("Done."));
    mock.push(Reply::raw(
        json!({"stopReason": "end_turn", "output": {"message": {"content": content}}}).to_string(),
    ));
    let nova = provider("bedrock", &mock).model("us.amazon.nova-2-lite-v1:0").unwrap();
    let coder = || Agent::builder(nova.clone()).provider_tool(ProviderTool::code_execution());
    let first = run(coder()).await;
    assert_eq!(first.all("provider_tool_completed", "/output"), ["42"]);
    let history = [first.response().history.clone(), vec![Message::user("More.")]].concat();
    coder().build().unwrap().run(&history).await.unwrap();
    assert_eq!(mock.requests()[1].body["messages"][1]["content"], content);
}
