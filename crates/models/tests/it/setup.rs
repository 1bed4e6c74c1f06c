//! Names, addresses and keys.

use runstream_agent::Model;
use runstream_models::{Dialect, Provider, default_model_name_with};
use runstream_testkit::{MockUpstream, Reply};

use crate::support::{failure, model_events};

pub(crate) fn variables(set: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> + use<> {
    let set: Vec<_> =
        set.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    move |wanted| set.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.clone())
}

pub(crate) fn preset(name: &str, set: &[(&str, &str)]) -> Provider {
    Provider::preset(name).unwrap().environment(variables(set))
}

/// Nothing is sent: a model shows where its requests would go.
#[track_caller]
fn assert_address(provider: Provider, address: &str) {
    let shown = format!("{:?}", provider.api_key("k").model("m").unwrap());
    assert!(shown.contains(&format!("{address:?}")), "{shown} is not at {address}");
}

#[test]
fn presets_know_their_addresses() {
    let gemini = "https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent";
    for (name, address) in [
        ("openai", "https://api.openai.com/v1/responses"),
        ("openai-chat", "https://api.openai.com/v1/chat/completions"),
        ("anthropic", "https://api.anthropic.com/v1/messages"),
        ("gemini", gemini),
        ("openrouter", "https://openrouter.ai/api/v1/chat/completions"),
        ("groq", "https://api.groq.com/openai/v1/chat/completions"),
        ("deepseek", "https://api.deepseek.com/chat/completions"),
        ("mistral", "https://api.mistral.ai/v1/chat/completions"),
        ("xai", "https://api.x.ai/v1/responses"),
        ("ollama", "http://127.0.0.1:11434/v1/chat/completions"),
        ("llama.cpp", "http://127.0.0.1:8080/v1/chat/completions"),
    ] {
        assert_address(preset(name, &[]), address);
    }
}

#[test]
fn base_urls_are_read_as_the_vendors_sdks_read_them() {
    for (name, base, path) in [
        ("openai-chat", "/v1/", "/v1/chat/completions"),
        ("openai-chat", "", "/chat/completions"),
        ("openai-chat", "/v1/chat/completions", "/v1/chat/completions"),
        ("openai-responses", "/proxy/v1", "/proxy/v1/responses"),
        ("anthropic", "", "/v1/messages"),
        ("anthropic", "/v1", "/v1/messages"),
        ("anthropic", "/proxy/", "/proxy/v1/messages"),
        ("gemini", "", "/v1beta/models/m:streamGenerateContent"),
        ("gemini", "/v1beta/", "/v1beta/models/m:streamGenerateContent"),
        ("gemini", "/v1", "/v1/models/m:streamGenerateContent"),
        ("azure", "/", "/openai/v1/responses"),
        ("azure", "/openai/v1", "/openai/v1/responses"),
    ] {
        let provider = preset(name, &[]).base_url(format!("https://host.test{base}"));
        assert_address(provider, &format!("https://host.test{path}"));
    }
    let by_variable = preset("anthropic", &[("ANTHROPIC_BASE_URL", "https://host.test\n")]);
    assert_address(by_variable, "https://host.test/v1/messages");
    let ollama = preset("ollama", &[("OLLAMA_HOST", "box.test")]);
    assert_address(ollama, "http://box.test:11434/v1/chat/completions");
}

#[tokio::test]
async fn each_preset_sends_its_usual_key_and_needs_none_with_a_base_url() {
    let bearer = ("authorization", "Bearer k3y");
    for (name, variable, (header, value)) in [
        ("openai", "OPENAI_API_KEY", bearer),
        ("openai-chat", "OPENAI_API_KEY", bearer),
        ("anthropic", "ANTHROPIC_API_KEY", ("x-api-key", "k3y")),
        ("gemini", "GEMINI_API_KEY", ("x-goog-api-key", "k3y")),
        ("gemini", "GOOGLE_API_KEY", ("x-goog-api-key", "k3y")),
        ("azure", "AZURE_OPENAI_API_KEY", ("api-key", "k3y")),
        ("openrouter", "OPENROUTER_API_KEY", bearer),
        ("groq", "GROQ_API_KEY", bearer),
        ("deepseek", "DEEPSEEK_API_KEY", bearer),
        ("mistral", "MISTRAL_API_KEY", bearer),
        ("xai", "XAI_API_KEY", bearer),
    ] {
        let mock = MockUpstream::with(|_| Reply::error(401, "No"));
        for (key, sent) in [("\u{feff}k3y\r\n", Some(value)), ("", None)] {
            let model = preset(name, &[(variable, key)]).base_url(mock.url()).model("m").unwrap();
            let error = failure(&model).await;
            assert_eq!(mock.requests().pop().unwrap().header(header), sent, "{name}");
            assert!(sent.is_none() || error.message.contains(variable), "{error}");
        }
        assert!(Provider::preset_key_variables().any(|known| known == variable));
    }
}

#[tokio::test]
async fn a_custom_provider_gets_only_the_key_that_it_names() {
    let mock = MockUpstream::with(|_| Reply::new());
    let set = variables(&[("OPENAI_API_KEY", "theirs"), ("LAB_KEY", "ours")]);
    let lab = Provider::new("lab", Dialect::OpenAiChat, mock.url()).environment(set);
    for (provider, sent) in [(lab.clone(), None), (lab.api_key_env("LAB_KEY"), Some("Bearer ours"))]
    {
        let model = provider.model("qwen3:8b").unwrap();
        model_events(&model).await;
        assert_eq!(model.name(), "lab:qwen3:8b");
        assert_eq!(mock.requests().pop().unwrap().header("authorization"), sent);
    }
}

#[test]
fn a_wrong_setting_is_named_without_showing_a_key() {
    let openai = || preset("openai", &[]);
    for (outcome, words) in [
        (runstream_models::model("gpt-5"), "PROVIDER:NAME"),
        (runstream_models::model("opnai:gpt-5"), "use one of openai, anthropic"),
        (openai().model("m"), "OPENAI_API_KEY"),
        (openai().api_key("k").model(""), "not a model's name"),
        (openai().api_key("hush\nhush").model("m"), "line break"),
        (openai().api_key_env("LAB_KEY").model("m"), "LAB_KEY"),
        (openai().api_key_env("sk-hush").model("m"), "not the key"),
        (openai().base_url("localhost:80/?key=hush").model("m"), "http://"),
        (openai().api_key("k").header("x-key: hush", "").model("m"), "illegal name"),
        (openai().api_key("k").header("x-key", "hush\r\nx: y").model("m"), "x-key"),
        (preset("azure", &[]).model("m"), "AZURE_OPENAI_ENDPOINT"),
    ] {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(words) && !message.contains("hush"), "{message}");
    }
    assert_eq!(runstream_models::model("llamacpp:qwen3:8b").unwrap().name(), "llamacpp:qwen3:8b");
}

#[test]
fn the_default_is_the_named_model_or_the_first_vendor_with_a_key() {
    let default = |set: &[_]| default_model_name_with(variables(set));
    let keys = [("OPENAI_API_KEY", " "), ("GROQ_API_KEY", "k"), ("ANTHROPIC_API_KEY", "k")];
    assert_eq!(default(&[]), None);
    assert!(default(&keys).unwrap().starts_with("anthropic:"));
    assert_eq!(default(&[keys[1], ("RUNSTREAM_MODEL", "ollama:m")]).unwrap(), "ollama:m");
}

#[tokio::test]
async fn anthropics_token_is_a_bearer_token_and_yields_to_its_key() {
    let mock = MockUpstream::with(|_| Reply::error(401, "No t0ken"));
    let (token, key) = (("ANTHROPIC_AUTH_TOKEN", "t0ken"), ("ANTHROPIC_API_KEY", "k3y"));
    for (set, sent) in
        [(&[token][..], (Some("Bearer t0ken"), None)), (&[token, key], (None, Some("k3y")))]
    {
        let model = preset("anthropic", set).base_url(mock.url()).model("m").unwrap();
        let error = failure(&model).await;
        let request = mock.requests().pop().unwrap();
        assert_eq!((request.header("authorization"), request.header("x-api-key")), sent);
        assert_eq!(error.message.contains("[redacted]"), sent.0.is_some(), "{error}");
    }
    assert!(default_model_name_with(variables(&[token])).unwrap().starts_with("anthropic:"));
    assert!(Provider::preset_key_variables().any(|known| known == token.0));
}
