//! Asks a local server for its window.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::SMALLEST_WINDOW;
use crate::{endpoint::Endpoint, preset::Vendor, transport::client};

const DEADLINE: Duration = Duration::from_secs(2);
const LONGEST_ANSWER: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Server {
    LlamaCpp,
    Ollama,
    Vllm,
    LmStudio,
}

impl Server {
    /// Which server sent these headers. One that shows no sign of being any of them is not asked.
    pub(crate) fn of(endpoint: &Endpoint, headers: &HeaderMap) -> Option<Self> {
        let says = |name: &str, value: &str| headers.get(name).is_some_and(|it| it == value);
        Some(match endpoint.target.vendor {
            _ if says("server", "llama.cpp") => Self::LlamaCpp,
            Vendor::Ollama => Self::Ollama,
            Vendor::LlamaCpp => Self::LlamaCpp,
            _ if endpoint.target.traits.cuts_prompts && !says("x-powered-by", "Express") => {
                Self::Ollama
            }
            // Many hosted services run on these two frameworks as well.
            _ if endpoint.url.scheme() != "http" => return None,
            _ if says("server", "uvicorn") => Self::Vllm,
            _ if says("x-powered-by", "Express") => Self::LmStudio,
            _ => return None,
        })
    }

    pub(super) async fn window(self, endpoint: &Endpoint) -> Option<u64> {
        let model = endpoint.target.model.as_str();
        let mut url = endpoint.url.clone();
        let root = endpoint.url.path().rsplit_once("/v1/").map_or("", |(root, _)| root);
        let path = match self {
            Self::LlamaCpp => "/props",
            Self::Ollama => "/api/ps",
            Self::Vllm => "/v1/models",
            Self::LmStudio => "/api/v0/models",
        };
        url.set_path(&format!("{root}{path}"));
        if matches!(self, Self::LlamaCpp) {
            // One server can route to several models.
            url.query_pairs_mut().append_pair("model", model);
        }
        let sending = client::send(endpoint, |client| {
            client.get(url.clone()).headers(endpoint.headers.clone()).timeout(DEADLINE)
        });
        let mut response = sending.await.ok()?.error_for_status().ok()?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.ok()? {
            body.extend_from_slice(&chunk);
            if body.len() > LONGEST_ANSWER {
                return None;
            }
        }
        let answer: Value = serde_json::from_slice(&body).ok()?;
        let listed = |list: &str, name: &str, window: &str| {
            let is_ours = |name: &str| {
                [Some(name), name.strip_suffix(":latest")]
                    .iter()
                    .any(|name| name.is_some_and(|name| name.eq_ignore_ascii_case(model)))
            };
            let mut entries = answer[list].as_array()?.iter();
            entries.find(|entry| entry[name].as_str().is_some_and(is_ours))?[window].as_u64()
        };
        let window = match self {
            Self::LlamaCpp => answer["default_generation_settings"]["n_ctx"].as_u64(),
            Self::Ollama => listed("models", "name", "context_length"),
            Self::Vllm => listed("data", "id", "max_model_len"),
            Self::LmStudio => listed("data", "id", "loaded_context_length"),
        };
        window.filter(|tokens| *tokens >= SMALLEST_WINDOW)
    }
}
