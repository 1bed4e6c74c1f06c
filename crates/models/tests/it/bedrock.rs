//! What only Bedrock has. The binary's tests compare its signatures with botocore's.

use std::fs;

use runstream_agent::{Model, ReasoningEffort, ToolChoice};
use runstream_models::Provider;
use runstream_protocol::{File, Message, StopReason, Usage};
use runstream_testkit::{Dialect, MockUpstream, Reply, assert_legal_request, bedrock_frame};
use serde_json::{Value, json};

use crate::{
    asking::{Asking, assert_has, step},
    recordings::folder,
    setup::preset,
    support::{agent, failure, model, model_events, play, provider, run},
};

const HAIKU: &str = "us.anthropic.claude-haiku-4-5-20251001-v1:0";
const NOVA: &str = "us.amazon.nova-2-lite-v1:0";

fn frames(events: impl IntoIterator<Item = Value>) -> Vec<u8> {
    events.into_iter().flat_map(|event| bedrock_frame(&event)).collect()
}

fn delta(index: u64, delta: Value) -> Value {
    json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}})
}

fn stop(reason: &str) -> Value {
    json!({"messageStop": {"stopReason": reason}})
}

#[test]
fn the_region_decides_the_address_and_a_name_stays_one_segment() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("config");
    fs::write(&file, "[default]\nregion = eu-west-3\n[profile far]\nregion = ap-south-1\n")
        .unwrap();
    let file = ("AWS_CONFIG_FILE", file.to_str().unwrap());
    for (provider, region) in [
        (preset("bedrock", &[file]), "eu-west-3"),
        (preset("bedrock", &[file, ("AWS_PROFILE", "far")]), "ap-south-1"),
        (preset("bedrock", &[file, ("AWS_REGION", "us-west-2")]), "us-west-2"),
        (preset("bedrock", &[("AWS_REGION", "us-west-2")]).region("us-east-2"), "us-east-2"),
    ] {
        let shown = format!("{:?}", provider.api_key("k").model("arn:a/../b?c").unwrap());
        let path = "model/arn%3Aa%2F..%2Fb%3Fc/converse-stream";
        assert!(
            shown.contains(&format!("bedrock-runtime.{region}.amazonaws.com/{path}")),
            "{shown}"
        );
    }
    for (provider, words) in [
        (preset("bedrock", &[]), "AWS_REGION"),
        (preset("bedrock", &[]).region("host.test/"), "is not a region"),
        (preset("groq", &[]).region("us-east-1"), "has no `region`"),
    ] {
        let error = provider.api_key("k").model("m").unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[tokio::test]
async fn only_the_preset_signs_and_only_where_there_is_no_key() {
    let mock = MockUpstream::with(|_| Reply::new().text("Hi"));
    let variables = mock.cloud_variables();
    let own = Provider::new("own", runstream_models::Dialect::Bedrock, mock.url())
        .environment(move |name| variables.get(name).cloned());
    let keyed = preset("bedrock", &[("AWS_BEARER_TOKEN_BEDROCK", "k3y")]).base_url(mock.url());
    for (provider, start) in [
        (provider("bedrock", &mock), "AWS4-HMAC-SHA256 Credential=AKIDhush/"),
        (provider("bedrock", &mock).header("authorization", "Mine"), "Mine"),
        (keyed, "Bearer k3y"),
        (own, "none"),
    ] {
        model_events(&provider.model("m").unwrap()).await;
        let request = mock.requests().pop().unwrap();
        assert!(
            request.header("authorization").unwrap_or("none").starts_with(start),
            "{request:?}"
        );
        assert_eq!(request.header("x-amz-security-token").is_some(), start.starts_with("AWS4"));
    }
}

#[tokio::test]
async fn an_error_that_repeats_the_signed_request_shows_no_credentials() {
    let echoes: [fn(String) -> Reply; 2] =
        [|all| Reply::error(403, all), |all| Reply::new().text("So").error_event(400, all)];
    for echo in echoes {
        let mock = MockUpstream::with(move |request| echo(format!("{:?}", request.headers)));
        let run = run(agent(model("bedrock", &mock))).await;
        let shown = format!("{} {:?}", json!(run.events), run.outcome);
        assert!(shown.contains("Signature=[redacted]") && !shown.contains("hush"), "{shown}");
    }
}

#[tokio::test]
async fn each_family_gets_its_own_settings() {
    let mut asking = Asking::new();
    asking.settings.reasoning_effort = Some(ReasoningEffort::Medium);
    asking.settings.max_output_tokens = Some(20_000);
    asking.settings.temperature = Some(0.5);
    let adaptive = json!({"/thinking/type": "adaptive", "/output_config/effort": "medium",
        "/anthropic_beta/0": "thinking-binding-controls-2026-08-01"});
    for (name, own, temperature) in [
        (HAIKU, json!({"": {"thinking": {"type": "enabled", "budget_tokens": 8192}}}), None),
        ("global.anthropic.claude-sonnet-5-5", adaptive, None),
        (NOVA, json!({"/reasoningConfig/maxReasoningEffort": "medium"}), None),
        ("openai.gpt-oss-120b-1:0", json!({"/reasoning_effort": "medium"}), Some(0.5)),
        ("us.meta.llama3-3-70b-instruct-v1:0", json!({"": null}), Some(0.5)),
    ] {
        let body = asking.of("bedrock", name).await;
        assert_has(&body["additionalModelRequestFields"], own);
        assert_has(
            &body["inferenceConfig"],
            json!({"/maxTokens": 20_000, "/temperature": temperature}),
        );
    }
    asking.settings.tool_choice = ToolChoice::Tool("echo".into());
    let forced =
        json!({"/toolConfig/toolChoice/tool/name": "echo", "/additionalModelRequestFields": null});
    for name in [HAIKU, NOVA] {
        assert_has(&asking.of("bedrock", name).await, forced.clone());
    }
}

#[tokio::test]
async fn claude_gets_cache_points_files_in_results_and_the_answers_schema() {
    let schema = json!({"type": "object", "properties": {}, "additionalProperties": false});
    let mut asking = Asking { answer: Some(schema.clone()), ..Asking::new() };
    let mut pdf = File::new("application/pdf", "UERG");
    pdf.name = Some("Q3  résumé.pdf".into());
    asking.messages.extend(step("a", "echo", "Here", vec![pdf.clone()]));
    asking.messages.push(Message::user(" ").with(pdf));
    let point = json!({"cachePoint": {"type": "default"}});
    let expected = json!({"/system/1": point, "/messages/2/content/1": point, "/messages/4/content/2": point,
        "/messages/2/content/0/toolResult/content/1/document/name": "Q3-r-sum-pdf (1)",
        "/messages/4/content/1/document/name": "Q3-r-sum-pdf (2)",
        "/outputConfig/textFormat/structure/jsonSchema/schema": schema.to_string()});
    assert_has(&asking.of("bedrock", HAIKU).await, expected);
    assert!(!asking.of("bedrock", NOVA).await.to_string().contains("cachePoint"));
}

#[tokio::test]
async fn where_no_tool_may_be_called_earlier_calls_become_text() {
    let mut asking = Asking::new();
    asking.messages.extend(step("a", "echo", "Seven", vec![]));
    asking.settings.tool_choice = ToolChoice::None;
    let expected = json!({"/toolConfig": null,
        "/messages/1/content/0/text": "[I called the tool echo with {}]",
        "/messages/2/content/0/text": "[The tool echo returned: Seven]"});
    assert_has(&asking.of("bedrock", HAIKU).await, expected);
}

#[tokio::test]
async fn redacted_reasoning_goes_back_and_cached_tokens_count() {
    let call = json!({"toolUse": {"toolUseId": "t1", "name": "echo"}});
    let usage = json!({"inputTokens": 1, "outputTokens": 2, "cacheReadInputTokens": 30,
        "cacheWriteInputTokens": 400});
    let body = frames([
        delta(0, json!({"reasoningContent": {"redactedContent": "U0VBTA=="}})),
        json!({"contentBlockStart": {"contentBlockIndex": 1, "start": call}}),
        json!({"somethingNew": {}}),
        stop("tool_use"),
        json!({"metadata": {"usage": usage}}),
    ]);
    let (run, mock) = play(Dialect::Bedrock, body).await;
    let usage = run.first_response().2;
    assert_eq!(
        (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens),
        (431, 30, 400)
    );
    let expected =
        json!({"/0/reasoningContent/redactedContent": "U0VBTA==", "/1/toolUse/toolUseId": "t1"});
    assert_has(&mock.requests()[1].body["messages"][1]["content"], expected);
}

#[tokio::test]
async fn each_way_to_stop_is_sorted() {
    let said = || delta(0, json!({"text": "So"}));
    for reason in ["guardrail_intervened", "content_filtered"] {
        let (run, _) = play(Dialect::Bedrock, frames([said(), stop(reason)])).await;
        assert_eq!(run.response().stop_reason, Some(StopReason::Refusal));
    }
    let mut damaged = frames([said(), stop("end_turn")]);
    *damaged.last_mut().unwrap() ^= 1;
    for body in [damaged, frames([said(), stop("malformed_tool_use")]), vec![1; 40]] {
        assert_eq!(play(Dialect::Bedrock, body).await.0.error().code(), "invalid_response");
    }
    for (name, status, words, code) in [
        ("throttlingException", 429, "Too many tokens, please wait.", "rate_limited"),
        ("throttlingException", 429, "Too many tokens per day.", "quota"),
        ("serviceQuotaExceededException", 400, "No more.", "quota"),
        ("validationException", 400, "Input is too long for requested model.", "context_too_long"),
        ("modelStreamErrorException", 424, "Try again.", "server"),
        ("modelTimeoutException", 408, "Too slow.", "timeout"),
        ("modelNotReadyException", 429, "Not yet.", "rate_limited"),
    ] {
        let over_http = Reply::raw(json!({"message": words}).to_string())
            .status(status)
            .header("x-amzn-errortype", &format!("{name}:http://host.test/"));
        let in_stream = Reply::raw(frames([said(), json!({"__type": name, "message": words})]));
        for reply in [over_http, in_stream] {
            let mock = MockUpstream::start([reply]);
            let error = failure(&model("bedrock", &mock)).await;
            assert!(
                error.kind.to_string() == code && error.message.contains(words),
                "{name}: {error:?}"
            );
        }
    }
}

#[test]
fn prices_and_windows_resolve() {
    let arn = format!("arn:aws:bedrock:us-east-1:123456789012:inference-profile/{HAIKU}");
    for (name, cents, window) in [
        (HAIKU, 11.0, 200_000),
        (&arn, 11.0, 200_000),
        ("global.anthropic.claude-sonnet-5-5", 20.0, 1_000_000),
        ("global.anthropic.claude-sonnet-5-6", 20.0, 1_000_000),
        (NOVA, 3.3, 1_000_000),
    ] {
        let model = preset("bedrock", &[]).region("us-east-1").api_key("k").model(name).unwrap();
        let cost = model.cost_usd(&Usage::new(100_000, 0)).map(|cost| (cost * 1e4).round() / 1e2);
        assert_eq!((cost, Model::context_window(&model)), (Some(cents), Some(window)), "{name}");
    }
}

#[test]
fn the_mock_takes_every_request_that_bedrock_took() {
    let Some(folder) = folder() else { return };
    let paths = fs::read_dir(folder.join("bedrock")).unwrap().map(|entry| entry.unwrap().path());
    let requests: Vec<_> =
        paths.filter(|it| it.to_string_lossy().ends_with(".request.json")).collect();
    assert!(!requests.is_empty());
    for path in requests {
        assert_legal_request("bedrock", &serde_json::from_slice(&fs::read(path).unwrap()).unwrap());
    }
}
