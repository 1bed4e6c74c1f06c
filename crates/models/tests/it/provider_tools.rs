//! Asking a provider to run tools of its own, and paying for them.

use runstream_agent::{Agent, ProviderTool, RunRequest, ToolChoice};
use runstream_models::{Price, Profile};
use runstream_protocol::RunOptions;
use runstream_testkit::{MockUpstream, Reply};
use serde_json::{Value, json};

use crate::support::{agent, chat, chat_finish, echo, gemini, provider, read, run, sse};

fn builder(
    name: &str,
    mock: &MockUpstream,
    tools: &[ProviderTool],
) -> runstream_agent::AgentBuilder {
    let (preset, name) = name.split_once(':').unwrap();
    let agent = Agent::builder(provider(preset, mock).model(name).unwrap());
    tools.iter().cloned().fold(agent, |agent, tool| agent.provider_tool(tool))
}

#[tokio::test]
async fn one_setting_becomes_each_vendor_s_own_request() {
    let (search, fetch) = (ProviderTool::web_search, ProviderTool::web_fetch);
    let (code, image) = (ProviderTool::code_execution, ProviderTool::image_generation);
    let (only, never) =
        (|| search().allowed_domains(["a.org"]), || search().blocked_domains(["b.org"]));
    let place = json!({"type": "approximate", "country": "NO"});
    let cases = [
        (
            "anthropic:claude-sonnet-5-5",
            vec![only().max_uses(2).country("NO"), fetch(), code()],
            json!({"tools": [
            {"type": "web_search_20250305", "name": "web_search", "allowed_domains": ["a.org"], "max_uses": 2, "user_location": place},
            {"type": "web_fetch_20250910", "name": "web_fetch", "citations": {"enabled": true}},
            {"type": "code_execution_20250825", "name": "code_execution"},
        ], "tool_choice": {"type": "auto"}}),
        ),
        (
            "vertex:claude-sonnet-5-5",
            vec![search()],
            json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ),
        (
            "openai:gpt-5.2",
            vec![only().country("NO"), code(), image()],
            json!({"tools": [
            {"type": "web_search", "filters": {"allowed_domains": ["a.org"]}, "user_location": place},
            {"type": "code_interpreter", "container": {"type": "auto"}},
            {"type": "image_generation"},
        ], "include": ["code_interpreter_call.outputs", "web_search_call.action.sources", "reasoning.encrypted_content"]}),
        ),
        (
            "xai:grok-4.7",
            vec![search(), code()],
            json!({"tools": [{"type": "web_search"}, {"type": "code_interpreter"}]}),
        ),
        (
            "gemini:gemini-3.8-flash",
            vec![search(), fetch(), code()],
            json!({
                "tools": [{"googleSearch": {}}, {"urlContext": {}}, {"codeExecution": {}}],
                "toolConfig": {"includeServerSideToolInvocations": true},
            }),
        ),
        (
            "vertex:gemini-3.8-flash",
            vec![never()],
            json!({"tools": [{"googleSearch": {"excludeDomains": ["b.org"]}}], "toolConfig": null}),
        ),
        (
            "gemini:gemini-2.5-flash-image",
            vec![image()],
            json!({"tools": null, "generationConfig": {"responseModalities": ["TEXT", "IMAGE"]}}),
        ),
        (
            "bedrock:us.amazon.nova-2-lite-v1:0",
            vec![search(), code()],
            json!({"toolConfig": {"tools": [
                {"systemTool": {"name": "nova_grounding"}}, {"systemTool": {"name": "nova_code_interpreter"}},
            ]}}),
        ),
        (
            "openai-chat:gpt-5-search-api",
            vec![search()],
            json!({"tools": null, "web_search_options": {}}),
        ),
        (
            "openrouter:google/gemini-3.1-flash-image",
            vec![never(), image()],
            json!({
                "tools": [{"type": "openrouter:web_search", "parameters": {"excluded_domains": ["b.org"]}}],
                "modalities": ["image", "text"],
            }),
        ),
        (
            "perplexity:sonar",
            vec![never()],
            json!({"tools": null, "search_domain_filter": ["-b.org"]}),
        ),
        (
            "groq:openai/gpt-oss-120b",
            vec![search()],
            json!({"tools": [{"type": "browser_search"}]}),
        ),
        (
            "groq:groq/compound",
            vec![only(), fetch()],
            json!({
                "compound_custom": {"tools": {"enabled_tools": ["visit_website", "web_search"]}},
                "search_settings": {"include_domains": ["a.org"]},
            }),
        ),
    ];
    for (name, tools, wanted) in cases {
        let mock = MockUpstream::start([Reply::new().text("Yes.")]);
        assert_eq!(run(builder(name, &mock, &tools)).await.output(), "Yes.", "{name}");
        for (field, value) in wanted.as_object().unwrap() {
            assert_eq!(mock.requests()[0].body[field], *value, "{field} for {name}");
        }
    }
}

#[test]
fn a_model_refuses_by_name_what_it_cannot_do() {
    let (mock, search) = (MockUpstream::start([]), ProviderTool::web_search);
    for (name, tool, why) in [
        (
            "deepseek:deepseek-flash",
            search(),
            "cannot run `web_search`. The tools that its provider runs for it are: none.",
        ),
        ("bedrock:us.anthropic.claude-sonnet-5-5", search(), "cannot run `web_search`"),
        ("openai-chat:gpt-5.2", search(), "cannot run `web_search`"),
        (
            "openai:gpt-5.2",
            ProviderTool::web_fetch(),
            "are: web_search, code_execution, image_generation.",
        ),
        ("vertex:claude-sonnet-5-5", ProviderTool::code_execution(), "cannot run `code_execution`"),
        (
            "gemini:gemini-3.8-flash",
            search().allowed_domains(["a.org"]),
            "no option `allowed_domains`",
        ),
        ("gemini:gemini-2.5-flash", search(), "only from an agent with no tools of its own"),
    ] {
        let error = builder(name, &mock, &[tool]).tool(echo()).build().unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(why), "{error}");
    }
    let lacking = provider("mistral", &mock).model("mistral-medium-3-5").unwrap();
    let error = builder("openai:gpt-5.2", &mock, &[search()]).fallback(lacking.clone()).build();
    assert!(error.unwrap_err().to_string().contains("`mistral:mistral-medium-3-5` cannot run"));
    let corrected =
        lacking.profile(Profile::from_json(json!({"provider_tools": ["web_search"]})).unwrap());
    agent(corrected).provider_tool(search()).build().unwrap();
}

#[tokio::test]
async fn a_run_that_may_call_nothing_or_only_other_tools_is_not_offered_them() {
    let (mut silent, mut narrow) = (RunOptions::default(), RunOptions::default());
    (silent.tool_choice, narrow.tools) = (Some(ToolChoice::None), Some(vec!["echo".into()]));
    for name in ["openai:gpt-5.2", "gemini:gemini-3.8-flash", "anthropic:claude-sonnet-5-5"] {
        let mock = MockUpstream::with(|_| Reply::new().text("Yes."));
        let agent =
            builder(name, &mock, &[ProviderTool::web_search()]).tool(echo()).build().unwrap();
        for options in [RunOptions::default(), silent.clone(), narrow.clone()] {
            read(agent.start(RunRequest::new("Go.").options(options)), |_| {}).await.output();
        }
        let may_search = mock.requests().into_iter().map(|sent| {
            sent.body["tools"].to_string().contains("earch")
                && sent.body["tool_choice"]["type"] != "none"
        });
        assert_eq!(may_search.collect::<Vec<_>>(), [true, false, false], "{name}");
    }
}

#[tokio::test]
async fn searches_code_and_images_count_in_the_cost_or_make_it_unknown() {
    let item = |item: Value| {
        let message = json!({"type": "message", "content": [{"text": "Yes."}]});
        let usage = json!({"input_tokens": 1, "output_tokens": 1});
        sse([
            json!({"type": "response.completed", "response": {"output": [item, message], "usage": usage}}),
        ])
    };
    let grounded = |image_tokens: u64| {
        let mut chunk = gemini(json!([{"text": "Yes."}]), Some("STOP"));
        let queries = if image_tokens == 0 { json!(["a", "b"]) } else { json!([]) };
        chunk["candidates"][0]["groundingMetadata"] = json!({"webSearchQueries": queries});
        chunk["usageMetadata"] = json!({"promptTokenCount": 1, "candidatesTokenCount": 1 + image_tokens,
            "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": image_tokens}]});
        sse([chunk])
    };
    let usage = json!({"usage": {"prompt_tokens": 1, "completion_tokens": 1}});
    let plain = sse([chat(json!({"content": "Yes."})), chat_finish("stop"), usage]);
    let code = || item(json!({"type": "code_interpreter_call", "code": "1"}));
    let image = || item(json!({"type": "image_generation_call", "result": "AAAA"}));
    let given =
        Some(Price::per_million_tokens(0.0, 0.0).web_search(0.02).code_execution(0.03).image(0.04));
    for (name, body, price, tenths_of_a_cent) in [
        ("openai:gpt-5.2", item(json!({"type": "web_search_call"})), None, Some(10)),
        ("openai:gpt-5.2", code(), None, None),
        ("openai:gpt-5.2", code(), given, Some(30)),
        ("openai:gpt-5.2", image(), None, None),
        ("openai:gpt-5.2", image(), given, Some(40)),
        ("gemini:gemini-4-neon", grounded(0), None, Some(28)),
        ("gemini:gemini-2.5-flash", grounded(0), None, Some(35)),
        ("gemini:gemini-2.5-flash-image", grounded(1290), None, Some(39)),
        ("openai-chat:gpt-5-search-api", plain, given, Some(20)),
    ] {
        let (mock, (preset, model)) =
            (MockUpstream::start([Reply::raw(body)]), name.split_once(':').unwrap());
        let model = provider(preset, &mock).model(model).unwrap();
        let cost = run(agent(price.into_iter().fold(model, |it, price| it.price(price))))
            .await
            .response()
            .usage()
            .cost_usd;
        assert_eq!(cost.map(|cost| (cost * 1e3).round() as u32), tenths_of_a_cent, "{name}");
    }
}
