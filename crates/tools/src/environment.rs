//! Which of our environment variables a child process gets.

use std::{collections::BTreeMap, ffi::OsString, fmt};

/// A variable is a provider's if one of the words of its name is here, and a secret if another is
/// in `SECRET_WORDS`.
const PROVIDER_WORDS: &[&str] = &[
    "AI21",
    "ANTHROPIC",
    "BEDROCK",
    "CEREBRAS",
    "CLAUDE",
    "COHERE",
    "DASHSCOPE",
    "DEEPINFRA",
    "DEEPSEEK",
    "FIREWORKS",
    "GEMINI",
    "GROK",
    "GROQ",
    "HF",
    "HUGGING",
    "HUGGINGFACE",
    "HUGGINGFACEHUB",
    "LITELLM",
    "LLM",
    "MINIMAX",
    "MISTRAL",
    "MOONSHOT",
    "NEBIUS",
    "NVIDIA",
    "OLLAMA",
    "OPENAI",
    "OPENROUTER",
    "PERPLEXITY",
    "REPLICATE",
    "SAMBANOVA",
    "TOGETHER",
    "TOGETHERAI",
    "VLLM",
    "XAI",
];
const SECRET_WORDS: &[&str] = &["KEY", "KEYS", "APIKEY", "TOKEN", "SECRET", "HEADERS"];

/// The clouds' credentials, and what leads to them. Regions, projects and profiles' names pass.
const CLOUD_WORDS: &[&str] =
    &["ARM", "AWS", "AZURE", "CLOUDSDK", "GCLOUD", "GCP", "GOOGLE", "IDENTITY", "MSI", "VERTEX"];
const CREDENTIAL_WORDS: &[&str] =
    &["CERTIFICATE", "CREDENTIAL", "CREDENTIALS", "HEADER", "PASSWORD"];

/// Changes to the environment that a child inherits.
#[derive(Clone, Default)]
pub(crate) struct Environment {
    pub(crate) hidden: Vec<String>,
    pub(crate) passed: Vec<String>,
    pub(crate) set: BTreeMap<String, OsString>,
}

impl Environment {
    #[cfg(feature = "mcp")]
    pub(crate) fn apply(&self, command: &mut tokio::process::Command) {
        for (name, _) in std::env::vars_os() {
            if self.hides(&name.to_string_lossy()) {
                command.env_remove(name);
            }
        }
        command.envs(&self.set);
    }

    /// Whether it is a key that the child must not get.
    pub(crate) fn hides(&self, name: &str) -> bool {
        let listed = |names: &[String]| names.iter().any(|listed| listed == name);
        !listed(&self.passed) && (listed(&self.hidden) || is_provider_key(name))
    }
}

fn is_provider_key(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let has_word_of = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
    name.starts_with("RUNSTREAM_")
        || name.ends_with("_API_KEY")
        || (has_word_of(PROVIDER_WORDS) && has_word_of(SECRET_WORDS))
        || (has_word_of(CLOUD_WORDS)
            && (has_word_of(SECRET_WORDS) || has_word_of(CREDENTIAL_WORDS)))
        || matches!(&*name, "IDENTITY_ENDPOINT" | "MSI_ENDPOINT" | "GOOGLE_CLOUD_KEYFILE_JSON")
}

/// Values may be secrets, so only names are shown.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment")
            .field("hidden", &self.hidden)
            .field("passed", &self.passed)
            .field("set", &self.set.keys())
            .finish()
    }
}
