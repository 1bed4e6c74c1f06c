use std::{env, fmt, path::PathBuf, time::Duration};

/// How long the hub may be silent, unless a variable says otherwise.
const PATIENCE: Duration = Duration::from_secs(60);

/// Where a model is downloaded from and kept. The default follows the `HF_*` variables, as
/// Hugging Face's own tools do, and shows no progress.
#[derive(Clone)]
pub struct LoadOptions {
    pub(crate) progress: bool,
    pub(crate) offline: bool,
    pub(crate) endpoint: String,
    pub(crate) cache_dir: Option<PathBuf>,
    pub(crate) token: Option<String>,
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) lookup_timeout: Duration,
    pub(crate) download_timeout: Duration,
}

impl LoadOptions {
    /// Shows downloads on standard error: a bar on a terminal, and otherwise a line for each file
    /// of weights.
    pub fn progress(self, progress: bool) -> Self {
        Self { progress, ..self }
    }

    /// Fails rather than download anything. Overrides `HF_HUB_OFFLINE`.
    pub fn offline(self, offline: bool) -> Self {
        Self { offline, ..self }
    }

    /// The hub's URL. Overrides `HF_ENDPOINT`.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { endpoint: url.into(), ..self }
    }

    /// The token for gated and private models. Overrides `HF_TOKEN`.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// The cache's folder. Overrides `HF_HUB_CACHE` and `HF_HOME`.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }
}

impl Default for LoadOptions {
    fn default() -> Self {
        let home = path("HF_HOME").or_else(|| {
            let caches = path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
            Some(caches?.join("huggingface"))
        });
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        Self {
            progress: false,
            offline: text("HF_HUB_OFFLINE").is_some_and(is_on),
            endpoint: text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            cache_dir: path("HF_HUB_CACHE").or_else(|| Some(home.as_ref()?.join("hub"))),
            token: text("HF_TOKEN"),
            token_file: path("HF_TOKEN_PATH").or_else(|| Some(home.as_ref()?.join("token"))),
            lookup_timeout: seconds("HF_HUB_ETAG_TIMEOUT").unwrap_or(PATIENCE),
            download_timeout: seconds("HF_HUB_DOWNLOAD_TIMEOUT").unwrap_or(PATIENCE),
        }
    }
}

impl fmt::Debug for LoadOptions {
    /// The token is left out, and so is the endpoint, which may hold a password.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadOptions")
            .field("progress", &self.progress)
            .field("offline", &self.offline)
            .field("cache_dir", &self.cache_dir)
            .finish_non_exhaustive()
    }
}

fn text(variable: &str) -> Option<String> {
    env::var(variable).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn seconds(variable: &str) -> Option<Duration> {
    Some(Duration::from_secs(text(variable)?.parse::<u32>().ok()?.into()))
}

fn path(variable: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(variable).filter(|value| !value.is_empty())?);
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    }
}
