//! What the loop makes of citations, and of tools that a provider runs.

use proptest::prelude::*;

use crate::{
    outside::script::{Endpoint, finish, send, text},
    support::*,
};

fn page(name: &str) -> Source {
    Source::new(&format!("https://{name}.example"), name, "")
}

fn supported(response: &Response) -> Vec<&str> {
    response.sources().iter().map(|source| source.supported(&response.output)).collect()
}

fn hiding() -> Patterns {
    Patterns::new([r"\bK-\d{4}\b"]).unwrap().replacement("[gone 🔒]")
}

/// It has no scanner, so the text is held until it is whole.
struct Shouting;

impl Guardrail for Shouting {
    fn applies_to(&self, stage: Stage<'_>) -> bool {
        stage == Stage::Answer
    }

    fn check<'a>(&'a self, text: &'a str, _: Stage<'a>) -> GuardrailFuture<'a> {
        Box::pin(async move { Verdict::Redact(text.replace("sky", "SKY!")) })
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_citation_keeps_to_its_words_when_a_guardrail_changes_the_text(size in 1..20_usize) {
        let sentences = ["Før 🌍 it began.", " The code K-1111 is old.", " Nothing changed in this one.", " So is K-2222", " at the end."];
        let mut reply = Reply::new();
        for sentence in sentences {
            let characters: Vec<_> = sentence.chars().collect();
            reply = reply.deltas(characters.chunks(size).map(String::from_iter)).cite(sentence, page("a"));
        }
        let agent = Agent::builder(Script::new().reply(reply)).guardrail(hiding().on_answer());
        let played = block_on(play(agent.build().unwrap().run_stream("Go")));
        let response = played.response();
        prop_assert_eq!(played.each("source_cited", "/source"), json!(response.sources()));
        for (words, sentence) in supported(response).into_iter().zip(sentences) {
            let sentence = sentence.replace("K-1111", "[gone 🔒]").replace("K-2222", "[gone 🔒]");
            prop_assert_eq!(words, sentence);
        }
        prop_assert_eq!(response.sources().len(), sentences.len());
    }
}

#[tokio::test]
async fn sources_wait_for_a_guardrail_that_holds_the_whole_text() {
    let reply =
        Reply::new().text("The sky is blue. ").text("Rain is wet.").cite("Rain", page("rain"));
    let agent = Agent::builder(Script::new().reply(reply.cite("The sky is blue", page("sky"))));
    let played = play(agent.guardrail(Shouting).build().unwrap().run_stream("Go")).await;
    assert_eq!(supported(played.response()), ["Rain", "The SKY! is blue"]);
    assert_eq!(played.response().sources()[1].url, None);
    assert!(!played.wire().contains("sky"));
}

#[tokio::test]
async fn guardrails_see_what_a_provider_s_tool_gave_and_no_copy_escapes() {
    let mut result = ProviderToolResult::new("c", "code_execution", "It is K-1111.", false);
    result.sources = vec![Source::new("https://a.example", "On K-2222", "")];
    let part =
        Part::from(result).with_provider(ProviderData::new("p", json!({"stdout": "K-1111"})));
    let reply = Reply::new().event(ModelEvent::Part(Box::new(part))).text("Done.");
    for (guardrail, output) in [
        (hiding(), "It is [gone 🔒]."),
        (hiding().block("No codes."), "blocked its output: No codes."),
    ] {
        let agent = Agent::builder(Script::new().reply(reply.clone()))
            .guardrail(guardrail.on_tool_output());
        let played = play(agent.build().unwrap().run_stream("Go")).await;
        assert!(played.joined("provider_tool_completed", "/output").ends_with(output));
        assert!(!played.wire().contains("K-") && played.response().output == "Done.");
    }
}

#[tokio::test]
async fn only_web_addresses_are_logged_and_a_place_outside_the_text_is_none() {
    let cite = |source, span| ModelEvent::Source { source: Box::new(source), span };
    let reply = Reply::new()
        .text("Blå 🌍.")
        .event(cite(
            Source::new("javascript:alert(1)", "Click", ""),
            Span::Utf16 { from: 0, range: 4..6 },
        ))
        .event(cite(Source::new("https://a.example/\u{202e}gpj", "", ""), Span::Bytes(90..99)))
        .event(cite(page("a"), Span::Bytes(0..3)))
        .event(cite(Source::default(), Span::All));
    let played =
        play(Agent::builder(Script::new().reply(reply)).build().unwrap().run_stream("Go")).await;
    assert_eq!(supported(played.response()), ["🌍", "Blå 🌍.", "Blå"]);
    assert_eq!(
        played.each("source_cited", "/source/url"),
        json!([null, null, "https://a.example"])
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_voids_sources_and_a_cancel_keeps_them() {
    let searched =
        |name| Reply::new().search("sky", [page(name)]).text("Blue.").cite("Blue", page(name));
    let script = Script::new().reply(searched("old").cut()).reply(searched("new").hang());
    let mut seen = 0;
    let played =
        play_with(Agent::builder(script).build().unwrap().run_stream("Go"), |event, run| {
            seen += usize::from(is(event, "source_cited"));
            if seen == 2 {
                run.cancel();
            }
        });
    let played = played.await;
    let kept = json!(played.error().partial().history).to_string();
    assert!(kept.contains("provider_tool_result") && !kept.contains("old"), "{kept}");
    assert_eq!(supported(played.error().partial()), ["Blue"]);
}

#[tokio::test(start_paused = true)]
async fn an_outside_agent_s_sources_are_masked_and_lose_a_place_that_masking_moved() {
    let cite = |url, bytes| {
        let (source, span) =
            (Box::new(Source::new(url, "For hunter2-hunter2", "")), Span::Bytes(bytes));
        send(UpstreamEvent::Source { source, span })
    };
    let response = vec![
        text(0, "Blue. "),
        cite("https://a.example", 0..4),
        text(0, "Key hunter2-hunter2. Rain."),
        cite("https://a.example/?hunter2-hunter2", 27..31),
        finish(),
    ];
    let request = RunRequest::new("Go").secrets(Secrets::default().with("KEY", "hunter2-hunter2"));
    let played = play(Endpoint::new([response]).agent().start(request)).await;
    assert!(!played.wire().contains("hunter2"));
    assert_eq!(supported(played.response()), ["Blue", &played.response().output]);
}

#[tokio::test]
async fn a_provider_s_tools_are_logged_and_can_be_left_out_like_any_other() {
    let script = Script::new().says("One.").says("Two.");
    let agent = Agent::builder(script.clone()).provider_tool(ProviderTool::web_search());
    let agent = agent.provider_tool(ProviderTool::web_fetch()).build().unwrap();
    let played = play(agent.run_stream("Go")).await;
    assert!(played.joined("step_started", "/tool_definitions").contains("web_fetch"));
    let mut options = RunOptions::default();
    options.tools = Some(vec!["web_fetch".into()]);
    play(agent.start(RunRequest::new("Go").options(options))).await.response();
    assert_eq!(script.requests()[1].settings.provider_tools, [ProviderTool::web_fetch()]);
}

#[test]
fn settings_that_cannot_hold_are_refused() {
    let searching = || Agent::builder(Script::new()).provider_tool(ProviderTool::web_search());
    let helper = searching().name("helper").build().unwrap();
    for (builder, why) in [
        (searching().deny("web_*"), "the rule `web_*` cannot hold"),
        (searching().ask("web_search"), "the rule `web_search` cannot hold"),
        (Agent::builder(Script::new()).delegate(helper).deny("web_search"), "cannot hold"),
        (searching().tool(Effects::default().tool("web_search")), "Two tools are named"),
        (
            searching().provider_tool(ProviderTool::web_search().country("Norway")),
            "two capital letters",
        ),
        (
            searching().provider_tool(ProviderTool::web_fetch().allowed_domains(["https://a.org"])),
            "no `https://`",
        ),
        (Endpoint::default().builder().provider_tool(ProviderTool::web_search()), "runs elsewhere"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    let mut spec = AgentSpec::default();
    spec.set("provider_tools", json!([{"name": "web_search", "max_uses": 2}, "web_search"]))
        .unwrap();
    assert_eq!(spec.model_settings.provider_tools, [ProviderTool::web_search().max_uses(2)]);
    for (wrong, why) in
        [(json!(["search"]), "`web_search`"), (json!([{"name": "web_fetch", "uses": 1}]), "`uses`")]
    {
        assert!(spec.set("provider_tools", wrong).unwrap_err().to_string().contains(why));
    }
}
