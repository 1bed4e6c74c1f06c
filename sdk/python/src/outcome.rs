//! How a job ends, and how descriptions are read, as JSON that the Python side gives types to.

use std::{fmt::Display, time::Duration};

use pyo3::{PyErr, exceptions::PyValueError};
use runstream::{
    BuildError, ConfigError, HostError, ProviderError, Refused, Response, RunError, SessionError,
    SettingPath, SetupError, client::ClientError,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub(crate) type Outcome<T = Value> = Result<T, Failure>;

#[derive(Clone, Serialize)]
pub(crate) struct Failure {
    kind: Kind,
    code: String,
    message: String,
    /// A refusal's HTTP `status` and `retry_after`, the path of a wrong setting, or a run's partial result.
    detail: Box<Value>,
}

/// Chooses the exception's class.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Config,
    Run,
    Request,
}

impl Failure {
    pub(crate) fn new(kind: Kind, code: &str, message: impl Display, detail: Value) -> Self {
        Self { kind, code: code.into(), message: message.to_string(), detail: detail.into() }
    }

    pub(crate) fn config(why: impl Display) -> Self {
        Self::new(Kind::Config, "invalid_config", why, Value::Null)
    }

    fn in_setting(path: &SettingPath, why: impl Display) -> Self {
        Self::new(Kind::Config, "invalid_config", why, path.to_string().into())
    }

    pub(crate) fn request(code: &str, why: impl Display) -> Self {
        Self::new(Kind::Request, code, why, Value::Null)
    }

    fn refusal(code: &str, why: impl Display, status: Option<u16>, wait: Option<Duration>) -> Self {
        let detail = json!({"status": status, "retry_after": wait.map(|it| it.as_secs_f64())});
        Self::new(Kind::Request, code, why, detail)
    }

    pub(crate) fn is(&self, code: &str) -> bool {
        self.code == code
    }

    pub(crate) fn left() -> Self {
        Self::request("closed", "The stream was closed before the run ended.")
    }
}

macro_rules! failures {
    ($($source:ty => $convert:expr,)*) => {$(
        impl From<$source> for Failure {
            fn from(error: $source) -> Self {
                ($convert)(error)
            }
        }
    )*};
}

failures! {
    BuildError => |error: BuildError| Self::in_setting(error.path(), &error),
    ConfigError => |error: ConfigError| Self::in_setting(error.path(), &error),
    ProviderError => Self::config,
    SetupError => Self::config,
    Refused => |error| Self::request("refused", error),
    HostError => |error: HostError| Self::refusal(error.code(), &error, None, error.retry_after()),
    SessionError => |error: SessionError| Self::request(error.code(), &error),
    ClientError => |error: ClientError| {
        Self::refusal(error.code(), &error, error.status(), error.retry_after())
    },
    RunError => |error: RunError| {
        Self::new(Kind::Run, error.code(), &error, result_of(error.partial()))
    },
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        PyValueError::new_err((failure.message, failure.detail.as_str().map(String::from)))
    }
}

pub(crate) fn result_of(response: &Response) -> Value {
    json!({
        "run_id": response.run_id,
        "status": response.status,
        "stop_reason": response.stop_reason,
        "output": response.output,
        "new_messages": response.new_messages,
        "history": response.history,
        "summary": response.summary,
        "pending": response.pending,
        "checkpoint": response.checkpoint,
        "unanswered": response.unanswered,
    })
}

/// An error names the field that is wrong.
pub(crate) fn read<T: DeserializeOwned>(json: &str) -> Outcome<T> {
    let mut reader = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        let why = error.inner().to_string();
        let why = why.rsplit_once(" at line ").map_or(&*why, |(why, _)| why);
        Failure::config(format_args!("`{}`: {why}.", error.path()))
    })
}
