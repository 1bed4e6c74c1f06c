use std::{error::Error, fmt::Display};

use runstream_agent::{ModelError, ModelErrorKind};

/// An error from one of the libraries underneath, on its way to becoming a message.
pub(crate) type Cause = Box<dyn Error + Send + Sync>;

/// Why a model could not be loaded. The message names the cause and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// There is no such folder, and the hub has no such model or will not hand it out.
    #[error("{0}")]
    NotFound(String),
    /// The model is of a kind that cannot run here.
    #[error("{0}")]
    Unsupported(String),
    /// A file is not in the cache and could not be put there.
    #[error("{0}")]
    Download(String),
    /// The model's files are damaged or incomplete.
    #[error("{0}")]
    Invalid(String),
}

impl LoadError {
    pub(crate) fn unsupported(model: &str, reason: impl Display) -> Self {
        Self::Unsupported(format!(
            "cannot run `{model}` in process: {reason}. Choose a chat model of the Llama \
             architecture with unquantized safetensors weights, or run this one behind a server \
             such as Ollama or llama.cpp"
        ))
    }

    pub(crate) fn invalid(model: &str, cause: impl Display) -> Self {
        Self::Invalid(format!(
            "cannot load `{model}`: {cause}. If its files are damaged, delete them and download \
             them again"
        ))
    }
}

/// The same request would fail in the same way, so this is of a kind that is not retried.
pub(crate) fn failed(cause: impl Display) -> ModelError {
    ModelError::new(ModelErrorKind::InvalidRequest, format!("the local model failed: {cause}"))
}
