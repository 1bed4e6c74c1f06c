//! What is sent.

use runstream_agent::{ReasoningEffort as Effort, ToolChoice};
use runstream_protocol::{File, Message, Part};
use runstream_testkit::{Dialect, MockUpstream, Reply, check_request};
use serde_json::{Value, json};

use crate::{
    asking::{Asking, assert_has, step},
    support::{agent, provider, run},
};

#[tokio::test]
async fn settings_take_each_dialects_form() {
    let mut asking = Asking::new();
    asking.settings.temperature = Some(0.5);
    asking.settings.max_output_tokens = Some(99);
    asking.settings.tool_choice = ToolChoice::Tool("echo".into());
    let expected = [
        json!({"/messages/0/content": "Be brief.", "/temperature": 0.5, "/max_tokens": 99,
            "/tool_choice/function/name": "echo", "/stream_options/include_usage": true}),
        json!({"/instructions": "Be brief.", "/temperature": 0.5, "/max_output_tokens": 99,
            "/tool_choice/name": "echo", "/store": false, "/tools/0/strict": false}),
        json!({"/system/0/text": "Be brief.", "/temperature": 0.5, "/max_tokens": 99,
            "/tool_choice/name": "echo"}),
        json!({"/systemInstruction/parts/0/text": "Be brief.",
            "/generationConfig": {"temperature": 0.5, "maxOutputTokens": 99},
            "/toolConfig/functionCallingConfig/allowedFunctionNames": ["echo"]}),
        json!({"/system/0/text": "Be brief.",
            "/inferenceConfig": {"temperature": 0.5, "maxTokens": 99},
            "/messages/0/content/1/text": "Start by calling echo."}),
    ];
    for (dialect, expected) in Dialect::ALL.into_iter().zip(expected) {
        assert_has(&asking.of(dialect, "m").await, expected);
    }
}

#[tokio::test]
async fn reasoning_effort_takes_each_models_form() {
    let mut asking = Asking::new();
    asking.settings.reasoning_effort = Some(Effort::Medium);
    asking.settings.temperature = Some(0.5);
    asking.settings.max_output_tokens = Some(20_000);
    let budget = json!({"/thinking/budget_tokens": 8192, "/temperature": null});
    let adaptive = json!({"/thinking/type": "adaptive", "/output_config/effort": "medium"});
    let chat = json!({"/reasoning_effort": "medium", "/max_completion_tokens": 20_000});
    let level = json!({"/generationConfig/thinkingConfig/thinkingLevel": "MEDIUM"});
    for (preset, model, expected) in [
        ("openai", "gpt-5", json!({"/reasoning/effort": "medium", "/temperature": null})),
        ("openai", "gpt-4o", json!({"/reasoning": null, "/include": null, "/temperature": 0.5})),
        ("openai-chat", "o3", chat),
        ("openrouter", "a/b", json!({"/reasoning/effort": "medium"})),
        ("deepseek", "m", json!({"/thinking/type": "enabled"})),
        ("anthropic", "claude-haiku-4-5-20251001", budget),
        ("anthropic", "claude-sonnet-4-6", adaptive),
        ("anthropic", "claude-3-5-haiku-latest", json!({"/thinking": null, "/temperature": 0.5})),
        ("gemini", "gemini-3-flash", level),
        (
            "gemini",
            "gemini-2.5-pro",
            json!({"/generationConfig/thinkingConfig/thinkingBudget": 8192}),
        ),
    ] {
        assert_has(&asking.of(preset, model).await, expected);
    }
}

#[tokio::test]
async fn anthropic_does_not_think_in_a_turn_that_another_model_began() {
    let mut asking = Asking::new();
    asking.settings.reasoning_effort = Some(Effort::High);
    asking.messages.extend(step("a", "echo", "1", vec![]));
    assert_has(&asking.of("anthropic", "claude-haiku-4-5").await, json!({"/thinking": null}));
}

#[tokio::test]
async fn extra_fields_and_headers_have_the_last_word() {
    let mock = MockUpstream::start([Reply::new()]);
    let model = provider("openai-chat", &mock).header("x-a", "1").header("x-b", "1").model("m");
    let agent = agent(model.unwrap()).temperature(1.0).extra_header("X-B", "2");
    let agent = agent.extra_body("temperature", Value::Null);
    run(agent.extra_body("stream_options", json!({"more": 1}))).await;
    let request = &mock.requests()[0];
    assert_eq!((request.header("x-a"), request.header("x-b")), (Some("1"), Some("2")));
    assert_eq!(request.body["stream_options"], json!({"include_usage": true, "more": 1}));
    assert_eq!(request.body.get("temperature"), None);
}

#[tokio::test]
async fn claude_prompts_are_marked_for_caching_unless_that_is_turned_off() {
    let mut asking = Asking::new();
    asking.messages.extend((0..3).flat_map(|n| step(&format!("c{n}"), "echo", "1", vec![])));
    let mark = json!({"type": "ephemeral"});
    let marks = json!({"/system/0/cache_control": mark, "/messages/6/content/0/cache_control": mark,
        "/messages/4/content/0/cache_control": mark, "/messages/2/content/0/cache_control": null});
    assert_has(&asking.of("anthropic", "m").await, marks);
    let routed = asking.of("openrouter", "anthropic/claude-haiku-4.5").await;
    assert_has(&routed, json!({"/messages/0/content/0/cache_control": mark}));

    let mock = MockUpstream::start([Reply::new()]);
    run(agent(provider("anthropic", &mock).prompt_caching(false).model("m").unwrap())).await;
    assert!(!mock.requests()[0].mentions("ephemeral"));
}

#[tokio::test]
async fn files_go_as_each_dialect_takes_them() {
    let mut asking = Asking::new();
    let file = File::new;
    let attached =
        [("image/png", "SU1H"), ("application/pdf", "UERG"), ("application/zip", "WklQ")];
    asking.messages[0].parts.extend(attached.map(|(kind, data)| file(kind, data).into()));
    asking.messages.extend(step("a", "echo", "Shot", vec![file("image/jpeg", "SlBH")]));
    let (png, pdf) = ("data:image/png;base64,SU1H", "data:application/pdf;base64,UERG");
    let jpeg = "data:image/jpeg;base64,SlBH";
    let expected = [
        json!({"/messages/1/content/1/image_url/url": png, "/messages/3/content": "Shot",
            "/messages/1/content/2/file/file_data": pdf,
            "/messages/4/content/1/image_url/url": jpeg}),
        json!({"/input/0/content/1/image_url": png, "/input/0/content/2/file_data": pdf,
            "/input/2/output/1/image_url": jpeg}),
        json!({"/messages/0/content/1/source/data": "SU1H", "/messages/0/content/2/type": "document",
            "/messages/2/content/0/content/1/source/data": "SlBH"}),
        json!({"/contents/0/parts/1/inlineData/data": "SU1H",
            "/contents/0/parts/2/inlineData/mimeType": "application/pdf",
            "/contents/2/parts/0/functionResponse/parts/0/inlineData/data": "SlBH"}),
        json!({"/messages/0/content/1/image": {"format": "png", "source": {"bytes": "SU1H"}},
            "/messages/0/content/2/document/format": "pdf",
            "/messages/4/content/1/image/source/bytes": "SlBH"}),
    ];
    for (dialect, expected) in Dialect::ALL.into_iter().zip(expected) {
        let body = asking.of(dialect, "m").await;
        assert_has(&body, expected);
        let body = body.to_string();
        assert!(body.contains("(application/zip) is left out") && !body.contains("WklQ"), "{body}");
    }
    let older = asking.of("gemini", "gemini-2.5-flash").await;
    assert_has(&older, json!({"/contents/3/parts/0/inlineData/data": "SlBH"}));
}

#[tokio::test]
async fn an_answers_schema_is_enforced_where_the_provider_can() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}},
        "required": ["n"], "additionalProperties": false});
    let mut asking = Asking { answer: Some(schema.clone()), ..Asking::new() };
    let (chat, gemini) =
        ("/response_format/json_schema/schema", "/generationConfig/responseJsonSchema");
    for (preset, model, place, beside_tools) in [
        ("openai-chat", "m", chat, false),
        ("openai", "gpt-5", "/text/format/schema", true),
        ("anthropic", "claude-sonnet-4-6", "/output_config/format/schema", true),
        ("gemini", "gemini-3-flash", gemini, true),
        ("gemini", "gemini-2.5-flash", gemini, false),
    ] {
        assert_has(
            &asking.of(preset, model).await,
            json!({place: beside_tools.then_some(&schema)}),
        );
        let tools = std::mem::take(&mut asking.tools);
        assert_has(&asking.of(preset, model).await, json!({place: schema}));
        asking.tools = tools;
    }
}

#[tokio::test]
async fn tool_schemas_are_adapted() {
    let mut asking = Asking::new();
    asking.tools[0].parameters = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"Base": {"properties": {"const": {"type": "array"}}, "required": ["const"]}},
        "allOf": [{"$ref": "#/$defs/Base"}],
        "oneOf": [
            {"properties": {"kind": {"const": "a"}}, "required": ["kind"]},
            {"properties": {"any": true}},
        ],
    });
    let places = [
        "/tools/0/function/parameters",
        "/tools/0/parameters",
        "/tools/0/input_schema",
        "/tools/0/functionDeclarations/0/parametersJsonSchema",
        "/toolConfig/tools/0/toolSpec/inputSchema/json",
    ];
    for (dialect, place) in Dialect::ALL.into_iter().zip(places) {
        let kind = match dialect {
            Dialect::Gemini => json!({"type": "string", "enum": ["a"]}),
            _ => json!({"const": "a"}),
        };
        let properties = json!({"const": {"type": "array", "items": {}}, "kind": kind, "any": {}});
        let expected = json!({"/$schema": null, "/required": ["const"], "/properties": properties});
        assert_has(asking.of(dialect, "m").await.pointer(place).unwrap(), expected);
    }
}

#[tokio::test]
async fn an_untidy_history_makes_a_legal_request() {
    let mut asking = Asking::new();
    asking.messages = [
        vec![Message::assistant("Hello. "), Message::user("A"), Message::system("Rule")],
        vec![Message::user(" ").with(Part::text("B"))],
        step("same", "9 odd.name", "", vec![]).into(),
        step("same", "echo", "x", vec![]).into(),
        step(&"long:".repeat(20), "", "y", vec![]).into(),
        vec![Message::user("C"), Message::assistant("D").with(Part::reasoning("Unsigned"))],
    ]
    .concat();
    for tools in [asking.tools.clone(), Vec::new()] {
        asking.tools = tools;
        for dialect in Dialect::ALL {
            let body = asking.of(dialect, "m").await.to_string();
            assert!(body.contains("Be brief.\\n\\nRule") && !body.contains("Unsigned"), "{body}");
        }
    }
}

#[tokio::test]
async fn vendors_get_the_chat_requests_that_they_insist_on() {
    let mut asking = Asking::new();
    asking.messages.extend(step("call_from_elsewhere", "echo", "1", vec![]));
    asking.messages.push(Message::user("And?"));
    let mistral = json!({"/stream_options": null, "/messages/2/tool_calls/0/id": "c00000000",
        "/messages/4/role": "assistant"});
    assert_has(&asking.of("mistral", "m").await, mistral);
    assert_has(&asking.of("deepseek", "m").await, json!({"/messages/2/reasoning_content": ""}));
}

/// The other tests lean on the mock's verdict, so it must be able to say no.
#[tokio::test]
async fn the_checker_refuses_what_vendors_refuse() {
    let mut asking = Asking::new();
    asking.messages.extend(step("a", "echo", "1", vec![]));
    let places = [
        ("messages", "/messages/1/content", "/messages/2/tool_calls/0/function/arguments"),
        ("input", "/input/0/content", "/input/1/arguments"),
        ("messages", "/messages/0/content/0/text", "/messages/1/content/0/input"),
        ("contents", "/contents/0/parts/0/text", "/contents/1/parts/0/functionCall/args"),
        ("messages", "/messages/0/content/0/text", "/messages/1/content/0/toolUse/input"),
    ];
    for (dialect, (turns, text, arguments)) in Dialect::ALL.into_iter().zip(places) {
        let legal = asking.of(dialect, "m").await;
        let [mut unanswered, mut blank, mut broken] = [(); 3].map(|()| legal.clone());
        unanswered[turns].as_array_mut().unwrap().pop();
        *blank.pointer_mut(text).unwrap() = json!(" ");
        *broken.pointer_mut(arguments).unwrap() = json!("{");
        for body in [unanswered, blank, broken] {
            assert!(check_request(dialect, &body).is_err(), "{dialect} took {body}");
        }
    }
}
