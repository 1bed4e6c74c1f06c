//! What each family of models is sent.

use runstream_agent::{Agent, ReasoningEffort as Effort, ToolChoice, dynamic_tool};
use runstream_models::Profile;
use runstream_protocol::{Message, ProviderData};
use runstream_testkit::{Dialect, MockUpstream, Reply, check_request};
use serde_json::{Value, json};

use crate::{
    asking::{Asking, assert_has, step},
    support::{agent, provider, run},
};

const MODELS: &[(&str, &[&str])] = &[
    ("openai", &["gpt-4o", "gpt-5", "gpt-5-pro", "gpt-5.2", "gpt-5.2-chat-latest", "gpt-6.1-sol"]),
    ("openai", &["gpt-5.6-terra", "o3"]),
    ("openai-chat", &["gpt-4o", "gpt-5-mini", "gpt-5.2", "o1-mini"]),
    ("xai", &["grok-4.7", "grok-4.5", "grok-4.20"]),
    ("groq", &["qwen/qwen3-32b", "openai/gpt-oss-120b", "llama-3.3-70b-versatile"]),
    ("deepseek", &["deepseek-flash", "deepseek-v4-pro"]),
    ("anthropic", &["claude-3-5-haiku-latest", "claude-haiku-4-5", "claude-opus-4-6"]),
    ("anthropic", &["claude-opus-4-7", "claude-sonnet-5", "claude-haiku-5-5", "claude-fable-5-1"]),
    ("anthropic", &["claude-sonnet-5-5", "claude-sonnet-5-6", "claude-opus-5-6"]),
    ("gemini", &["gemini-2.5-flash", "gemini-3.8-flash"]),
];

/// The history has a step with no provider data, as it does once the loop has set that aside.
#[tokio::test]
async fn every_effort_and_choice_of_tool_is_accepted_by_every_family_in_mid_turn() {
    let mut asking = Asking::new();
    asking.messages.extend(step("a", "echo", "1", vec![]));
    (asking.settings.temperature, asking.settings.max_output_tokens) = (Some(0.5), Some(4_000));
    let efforts = [Effort::None, Effort::Minimal, Effort::Medium, Effort::XHigh].map(Some);
    for (preset, name) in MODELS.iter().flat_map(|(it, all)| all.iter().map(move |name| (it, name)))
    {
        let mock = MockUpstream::with(|_| Reply::new().text("Done."));
        let model = provider(preset, &mock).model(name).unwrap();
        for effort in [None].into_iter().chain(efforts) {
            for choice in [ToolChoice::Auto, ToolChoice::None, ToolChoice::Required] {
                (asking.settings.reasoning_effort, asking.settings.tool_choice) = (effort, choice);
                asking.to(&model).await.unwrap();
            }
        }
        assert_eq!(mock.requests().len(), 15, "{name} had to be corrected");
    }
}

#[tokio::test]
async fn each_model_gets_the_nearest_effort_that_it_has() {
    use Effort::*;
    let (chat, responses) = ("/reasoning_effort", "/reasoning/effort");
    let level = "/generationConfig/thinkingConfig/thinkingLevel";
    for (preset, model, effort, place, sent) in [
        ("xai", "grok-4.7", None, responses, json!("low")),
        ("xai", "grok-4.7", XHigh, responses, json!("xhigh")),
        ("xai", "grok-4.3", None, responses, json!("none")),
        ("groq", "qwen/qwen3-32b", High, chat, json!("default")),
        ("groq", "qwen/qwen3-32b", None, chat, json!("none")),
        ("openai", "gpt-5.2-chat-latest", Low, responses, json!("medium")),
        ("openai", "gpt-5.1", XHigh, responses, json!("high")),
        ("openai", "gpt-9", Minimal, responses, json!("low")),
        ("openai-chat", "gpt-35-turbo", High, chat, Value::Null),
        ("mistral", "mistral-medium-3-5", Low, chat, json!("high")),
        ("anthropic", "claude-opus-4-6", XHigh, "/output_config/effort", json!("max")),
        ("anthropic", "claude-sonnet-5-5", None, "/thinking", json!({"type": "between_tools"})),
        ("anthropic", "claude-sonnet-5-6", None, "/output_config/effort", json!("low")),
        ("anthropic", "us.anthropic.claude-haiku-5-5", None, "/thinking/type", json!("disabled")),
        ("gemini", "gemini-3-pro-preview", Medium, level, json!("HIGH")),
        ("gemini", "gemini-3.8-flash", None, level, json!("LOW")),
        ("gemini", "gemini-3-flash", None, level, json!("MINIMAL")),
    ] {
        let mut asking = Asking::new();
        asking.settings.reasoning_effort = Some(effort);
        assert_has(&asking.of(preset, model).await, json!({place: sent}));
    }
}

#[tokio::test]
async fn new_claude_shows_its_progress_and_drops_stale_thinking_at_any_address() {
    let mock = MockUpstream::start([Reply::new().text("Done.")]);
    let model = provider("anthropic", &mock).model("claude-sonnet-5-5").unwrap();
    run(agent(model).extra_header("anthropic-beta", "theirs")).await.output();
    let [request] = mock.requests().try_into().unwrap();
    let thinking = json!({"type": "adaptive", "display": "summarized",
        "block_binding": {"prefix_mismatch_behavior": "drop_block"}});
    assert_has(&request.body, json!({"/thinking": thinking, "/output_config": null}));
    assert!(request.header("anthropic-beta").unwrap().starts_with("theirs,thinking-binding"));
}

#[tokio::test]
async fn reasoning_gives_way_to_tools_where_a_model_cannot_have_both() {
    let mut asking = Asking::new();
    let terra = async |asking: &Asking| asking.of("openai-chat", "gpt-5.6-terra").await;
    assert_has(&terra(&asking).await, json!({"/reasoning_effort": "none"}));
    asking.settings.tool_choice = ToolChoice::Required;
    let forced = json!({"/thinking/type": "disabled", "/tool_choice": "required"});
    assert_has(&asking.of("deepseek", "deepseek-flash").await, forced);
    asking.tools.clear();
    assert_has(&terra(&asking).await, json!({"/reasoning_effort": null}));
}

#[tokio::test]
async fn a_choice_of_tool_that_a_model_would_refuse_or_ignore_is_made_another_way() {
    let mut asking = Asking::new();
    asking.settings.tool_choice = ToolChoice::Tool("echo".into());
    for (preset, model) in [("anthropic", "claude-opus-5-5"), ("ollama", "qwen3:8b")] {
        let body = asking.of(preset, model).await;
        assert!(body.get("tool_choice").is_none() && body.to_string().contains("by calling echo"));
    }
    asking.settings.tool_choice = ToolChoice::None;
    assert_has(&asking.of("ollama", "qwen3:8b").await, json!({"/tools": null}));
}

#[tokio::test]
async fn the_cache_key_goes_where_the_vendor_takes_one() {
    let asking = Asking::new();
    for (preset, model, field) in [
        ("openai", "gpt-5", Some("prompt_cache_key")),
        ("openai-chat", "gpt-4o", Some("prompt_cache_key")),
        ("azure", "prod", Some("prompt_cache_key")),
        ("xai", "grok-4.7", Some("prompt_cache_key")),
        ("mistral", "m", Some("prompt_cache_key")),
        ("openrouter", "a/b", Some("session_id")),
        ("groq", "m", None),
        ("openai-chat", "m", None),
        ("anthropic", "m", None),
    ] {
        let body = asking.of(preset, model).await;
        let found = body.as_object().unwrap().iter().find(|(_, value)| *value == "conversation1");
        assert_eq!(found.map(|(field, _)| field.as_str()), field, "{preset}:{model}");
    }
    let off = |mock: &_| provider("openai", mock).prompt_caching(false).model("gpt-5").unwrap();
    assert_has(&asking.of_model(off).await, json!({"/prompt_cache_key": null}));
}

#[tokio::test]
async fn geminis_results_are_a_content_of_their_own() {
    let mut asking = Asking::new();
    asking.messages.extend(step("a", "echo", "1", vec![]));
    asking.messages.push(Message::user("Try again."));
    let contents = json!({"/contents/2/parts/1": null, "/contents/3/parts/0/text": "Try again."});
    assert_has(&asking.of("gemini", "gemini-3.8-flash").await, contents);
}

#[tokio::test]
async fn reasoning_goes_back_only_to_the_family_that_wrote_it() {
    let mock = MockUpstream::with(|_| Reply::new().reasoning("Private.").text("Done."));
    let model = |name| provider("openrouter", &mock).model(name).unwrap();
    let mut asking = Asking::new();
    asking.messages = run(agent(model("openai/gpt-5"))).await.response().history.clone();
    for (name, is_sent) in
        [("x-ai/grok-4.7", false), ("openai/gpt-oss-120b", false), ("openai/o3", true)]
    {
        asking.to(&model(name)).await.unwrap();
        assert_eq!(mock.requests().pop().unwrap().mentions("Private."), is_sent, "{name}");
    }
}

#[tokio::test]
async fn a_stored_signature_that_names_no_family_still_goes_back() {
    let mut asking = Asking::new();
    asking.messages.extend(step("a", "echo", "1", vec![]));
    let data = ProviderData::new("gemini/gemini@127.0.0.1", json!({"thoughtSignature": "c2ln"}));
    asking.messages[1].parts[0].provider = Some(data);
    let body = asking.of("gemini", "gemini-3.8-flash").await;
    assert_has(&body, json!({"/contents/1/parts/0/thoughtSignature": "c2ln"}));
}

#[tokio::test]
async fn a_parameter_whose_name_claude_refuses_reaches_the_tool_under_that_name() {
    let long = "n".repeat(70);
    let schema = json!({"type": "object", "required": ["$filter"], "properties": {
        "$filter": {"type": "string"}, "a\"b": {"$ref": "#/properties/$filter"}, &long: true,
        "page": {"type": "object", "properties": {"page[size]": {"type": "integer"}}}}});
    let mock = MockUpstream::with(|request| {
        let schema = &request.body["tools"][0]["input_schema"];
        let names: Vec<_> = schema["properties"].as_object().unwrap().keys().collect();
        assert_eq!(schema["required"], json!([names[0]]));
        assert_eq!(schema["properties"][names[1]]["$ref"], format!("#/properties/{}", names[0]));
        let size = schema["properties"]["page"]["properties"].as_object().unwrap().keys().next();
        let arguments =
            json!({names[0]: "x", names[1]: "y", names[2]: 1, "page": {size.unwrap(): 2}});
        match request.body.pointer("/messages/1/content/0/input") {
            None => Reply::new().call("list", arguments),
            Some(earlier) => Reply::new().text((*earlier == arguments).to_string()),
        }
    });
    let tool = dynamic_tool("list", "Lists.", schema, |it, _| async move { Ok(it.to_string()) });
    let model = provider("anthropic", &mock).model("claude-haiku-4-5").unwrap();
    assert_eq!(run(Agent::builder(model).tool(tool).max_retries(0)).await.output(), "true");
    let given = json!({"$filter": "x", "a\"b": "y", long: 1, "page": {"page[size]": 2}});
    assert_eq!(mock.requests()[1].tool_results(), [given.to_string()]);
}

#[tokio::test]
async fn claude_enforces_no_answer_with_more_optional_properties_than_it_can() {
    for (optional, is_enforced) in [(24, true), (25, false)] {
        let properties = (0..optional).map(|n| (format!("p{n}"), json!({"type": "string"})));
        let answer = json!({"type": "object", "additionalProperties": false,
            "properties": properties.collect::<Value>()});
        let asking = Asking { answer: Some(answer), ..Asking::new() };
        let body = asking.of("anthropic", "claude-sonnet-4-6").await;
        assert_eq!(body.pointer("/output_config/format").is_some(), is_enforced);
    }
}

#[tokio::test]
async fn a_profile_overrides_the_table() {
    let mut asking = Asking::new();
    (asking.settings.temperature, asking.settings.reasoning_effort) =
        (Some(0.5), Some(Effort::Low));
    for (profile, expected) in [
        (json!({}), json!({"/temperature": 0.5, "/reasoning/effort": "low"})),
        (json!({"like": "gpt-5-pro"}), json!({"/temperature": null, "/reasoning/effort": "high"})),
        (
            json!({"like": "gpt-5-pro", "temperature": "always", "efforts": []}),
            json!({"/temperature": 0.5, "/reasoning": null}),
        ),
    ] {
        let profile = Profile::from_json(profile).unwrap();
        let model = |mock: &_| provider("azure", mock).model("prod").unwrap().profile(profile);
        assert_has(&asking.of_model(model).await, expected);
    }
    for (profile, words) in [
        (json!({"temprature": "never"}), "unknown field `temprature`"),
        (json!({"efforts": ["huge"]}), "efforts[0]: unknown variant `huge`"),
        (json!({"images": {"side": 0}}), "images.side"),
    ] {
        let message = Profile::from_json(profile).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[tokio::test]
async fn the_checker_refuses_what_particular_models_refuse() {
    let mut asking = Asking::new();
    asking.messages.extend(step("a", "echo", "1", vec![]));
    let (chat, claude) = (Dialect::Chat, Dialect::Anthropic);
    let odd_tool =
        json!([{"name": "a", "input_schema": {"type": "object", "properties": {"$a": {}}}}]);
    for (dialect, model, field, value) in [
        (chat, "gpt-5.6-terra", "reasoning_effort", json!("low")),
        (chat, "gpt-5.2-chat-latest", "temperature", json!(0.5)),
        (chat, "qwen/qwen3-32b", "reasoning_effort", json!("low")),
        (chat, "deepseek-flash", "tool_choice", json!("required")),
        (Dialect::Responses, "grok-4.7", "reasoning", json!({"effort": "none"})),
        (claude, "claude-sonnet-5-5", "thinking", json!({"type": "disabled"})),
        (claude, "claude-sonnet-5-5", "tool_choice", json!({"type": "any"})),
        (claude, "m", "tools", odd_tool),
    ] {
        let mut body = asking.of(dialect, model).await;
        body[field] = value;
        assert!(check_request(dialect, &body).is_err(), "{model} took {body}");
    }
    let mut body = asking.of("gemini", "m").await;
    body["contents"][2]["parts"].as_array_mut().unwrap().push(json!({"text": "And?"}));
    assert!(check_request("gemini", &body).is_err());
}
