//! The providers that are known by name.

use reqwest::Url;
use serde::Deserialize;

use crate::Dialect::{self, Anthropic, Bedrock, Gemini, OpenAiChat, OpenAiResponses};

/// Holds a bearer token, where Anthropic's other variable holds a key for `x-api-key`.
pub(crate) const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

/// Whose server it is, where that changes what a request may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Vendor {
    OpenAi,
    Azure,
    Anthropic,
    Google,
    Bedrock,
    Vertex,
    OpenRouter,
    Groq,
    DeepSeek,
    Mistral,
    XAi,
    Ollama,
    LlamaCpp,
    Unknown,
}

impl Vendor {
    pub(crate) fn of_url(url: &Url) -> Option<Self> {
        let host = url.host_str()?;
        let azure = [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"];
        Some(match host {
            "api.openai.com" => Self::OpenAi,
            "api.anthropic.com" => Self::Anthropic,
            "generativelanguage.googleapis.com" => Self::Google,
            "openrouter.ai" => Self::OpenRouter,
            "api.groq.com" => Self::Groq,
            "api.deepseek.com" => Self::DeepSeek,
            "api.mistral.ai" => Self::Mistral,
            "api.x.ai" => Self::XAi,
            _ if azure.iter().any(|suffix| host.ends_with(suffix)) => Self::Azure,
            _ if url.port() == Some(11434) => Self::Ollama,
            _ => return None,
        })
    }

    pub(crate) fn is_self_hosted(self) -> bool {
        matches!(self, Self::Ollama | Self::LlamaCpp)
    }
}

#[derive(Debug)]
pub(crate) struct Preset {
    pub(crate) name: &'static str,
    pub(crate) dialect: Dialect,
    /// Who is taken to be behind a base URL whose host does not say.
    pub(crate) vendor: Vendor,
    pub(crate) base_url: Option<&'static str>,
    pub(crate) url_variable: Option<&'static str>,
    /// The first that is set is used.
    pub(crate) key_variables: &'static [&'static str],
    pub(crate) default_model: Option<&'static str>,
}

impl Preset {
    const fn new(name: &'static str, dialect: Dialect, vendor: Vendor) -> Self {
        Self {
            name,
            dialect,
            vendor,
            base_url: None,
            url_variable: None,
            key_variables: &[],
            default_model: None,
        }
    }

    const fn at(self, url: &'static str) -> Self {
        Self { base_url: Some(url), ..self }
    }

    const fn url_in(self, variable: &'static str) -> Self {
        Self { url_variable: Some(variable), ..self }
    }

    const fn key_in(self, key_variables: &'static [&'static str]) -> Self {
        Self { key_variables, ..self }
    }

    const fn default_model(self, name: &'static str) -> Self {
        Self { default_model: Some(name), ..self }
    }

    const fn at_openai(self) -> Self {
        self.at("https://api.openai.com/v1").url_in("OPENAI_BASE_URL").key_in(&["OPENAI_API_KEY"])
    }
}

/// In the order in which a default model is looked for.
pub(crate) static PRESETS: &[Preset] = &[
    Preset::new("openai", OpenAiResponses, Vendor::OpenAi).at_openai().default_model("gpt-6.1-sol"),
    Preset::new("anthropic", Anthropic, Vendor::Unknown)
        .at("https://api.anthropic.com")
        .url_in("ANTHROPIC_BASE_URL")
        .key_in(&["ANTHROPIC_API_KEY", ANTHROPIC_TOKEN])
        .default_model("claude-sonnet-5-5"),
    Preset::new("gemini", Gemini, Vendor::Unknown)
        .at("https://generativelanguage.googleapis.com")
        .url_in("GOOGLE_GEMINI_BASE_URL")
        .key_in(&["GEMINI_API_KEY", "GOOGLE_API_KEY"])
        .default_model("gemini-3.8-flash"),
    // Its models are named by their deployments, so it has no default.
    Preset::new("azure", OpenAiResponses, Vendor::Azure)
        .url_in("AZURE_OPENAI_ENDPOINT")
        .key_in(&["AZURE_OPENAI_API_KEY"]),
    // What an account may use differs by region, so it has no default.
    Preset::new("bedrock", Bedrock, Vendor::Bedrock)
        .url_in("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
        .key_in(&["AWS_BEARER_TOKEN_BEDROCK"]),
    Preset::new("vertex", Gemini, Vendor::Vertex).url_in("GOOGLE_VERTEX_BASE_URL"),
    Preset::new("openrouter", OpenAiChat, Vendor::OpenRouter)
        .at("https://openrouter.ai/api/v1")
        .key_in(&["OPENROUTER_API_KEY"])
        .default_model("anthropic/claude-sonnet-5.5"),
    Preset::new("groq", OpenAiChat, Vendor::Groq)
        .at("https://api.groq.com/openai/v1")
        .key_in(&["GROQ_API_KEY"])
        .default_model("openai/gpt-oss-120b"),
    Preset::new("deepseek", OpenAiChat, Vendor::DeepSeek)
        .at("https://api.deepseek.com")
        .key_in(&["DEEPSEEK_API_KEY"])
        .default_model("deepseek-flash"),
    Preset::new("mistral", OpenAiChat, Vendor::Mistral)
        .at("https://api.mistral.ai/v1")
        .key_in(&["MISTRAL_API_KEY"])
        .default_model("mistral-medium-3-5"),
    Preset::new("xai", OpenAiResponses, Vendor::XAi)
        .at("https://api.x.ai/v1")
        .key_in(&["XAI_API_KEY"])
        .default_model("grok-4.7"),
    // Its models call no tools of an agent's, so none is a default.
    Preset::new("perplexity", OpenAiChat, Vendor::Unknown)
        .at("https://api.perplexity.ai")
        .key_in(&["PERPLEXITY_API_KEY"]),
    Preset::new("ollama", OpenAiChat, Vendor::Ollama)
        .at("http://127.0.0.1:11434")
        .url_in("OLLAMA_HOST")
        .key_in(&["OLLAMA_API_KEY"]),
    Preset::new("llamacpp", OpenAiChat, Vendor::LlamaCpp)
        .at("http://127.0.0.1:8080")
        .key_in(&["LLAMA_API_KEY"]),
    Preset::new("openai-chat", OpenAiChat, Vendor::Unknown).at_openai(),
    Preset::new("openai-responses", OpenAiResponses, Vendor::Unknown).at_openai(),
];

pub(crate) fn find(name: &str) -> Option<&'static Preset> {
    let name = match name {
        "azure-openai" => "azure",
        "google" => "gemini",
        "llama.cpp" | "llama-cpp" => "llamacpp",
        name => name,
    };
    PRESETS.iter().find(|preset| preset.name == name)
}
