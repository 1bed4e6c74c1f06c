//! Tools from Model Context Protocol servers.

mod call;
mod catalog;
mod connection;
mod credentials;
mod elicitation;
mod event_stream;
mod fault;
mod file;
mod handshake;
mod http;
mod link;
mod message;
mod oauth;
mod outline;
mod output;
mod pending;
mod pipes;
mod pool;
mod routing;
mod schema;
mod session;
mod sse;
mod stdio;
mod tool;
mod waiting;

use std::{
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

pub use connection::McpConnection;
pub use oauth::{McpLogin, McpOAuth};

use crate::{SetupError, environment::Environment, remote::SecretHeaders};

const DEFAULT_STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

/// How to reach an MCP server, and which of its tools to use.
#[derive(Clone)]
pub struct McpServer {
    name: String,
    address: Address,
    arguments: Vec<OsString>,
    environment: Environment,
    folder: Option<PathBuf>,
    headers: Vec<(String, String)>,
    secret_headers: SecretHeaders,
    oauth: Option<McpOAuth>,
    timeout: Option<Duration>,
    startup_timeout: Duration,
    only: Option<Vec<String>>,
    except: Vec<String>,
    /// Those that are known by where they came from. Others are known by their names and looks.
    credentials: Vec<String>,
    /// What is wrong with its entry in a file. It matters only once the server is used.
    fault: Option<String>,
}

#[derive(Clone)]
enum Address {
    Command(OsString),
    Url(String),
}

impl McpServer {
    /// A server that is started as a child process. Its tools are named `NAME__TOOL`.
    pub fn stdio(name: impl Into<String>, command: impl Into<OsString>) -> Self {
        Self::new(name.into(), Address::Command(command.into()))
    }

    /// A server that speaks streamable HTTP, or the older SSE transport. Its tools are named `NAME__TOOL`.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(name.into(), Address::Url(url.into()))
    }

    /// The enabled servers of an `mcpServers` JSON file, in the file's order. A fault in one
    /// server's entry, such as a variable that is not set, is reported when that server is used.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Vec<Self>, SetupError> {
        Ok(file::read(path.as_ref())?.0)
    }

    /// As [`from_file`](Self::from_file), with the variables in which the file finds credentials.
    #[doc(hidden)]
    pub fn with_secret_variables(path: &Path) -> Result<(Vec<Self>, Vec<String>), SetupError> {
        file::read(path)
    }

    /// Whether a variable that is passed to a server holds a credential.
    #[doc(hidden)]
    pub fn is_secret_variable(name: &str, value: &str) -> bool {
        !credentials::within(value, &[name], true).is_empty()
    }

    /// Notes that a value which the server is given has come from this variable.
    #[doc(hidden)]
    pub fn note_variable(mut self, name: &str, value: &str) -> Self {
        self.credentials.extend(credentials::within(value, &[name], true));
        self
    }

    fn new(name: String, address: Address) -> Self {
        Self {
            name,
            address,
            arguments: Vec::new(),
            environment: Environment::default(),
            folder: None,
            headers: Vec::new(),
            secret_headers: SecretHeaders::default(),
            oauth: None,
            timeout: None,
            startup_timeout: DEFAULT_STARTUP_TIMEOUT,
            only: None,
            except: Vec::new(),
            credentials: Vec::new(),
            fault: None,
        }
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Adds arguments to a stdio server's command.
    pub fn args(mut self, arguments: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets a variable for a stdio server. This is the only way for it to get a provider's key.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<OsString>) -> Self {
        self.environment.set.insert(name.into(), value.into());
        self
    }

    /// Keeps a stdio server from inheriting one more variable, beside the providers' keys.
    pub fn hide_env(mut self, name: impl Into<String>) -> Self {
        self.environment.hidden.push(name.into());
        self
    }

    /// Starts a stdio server in this folder, in place of the current one.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// As [`cwd`](Self::cwd), unless it has a folder already.
    #[doc(hidden)]
    pub fn default_cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder.get_or_insert_with(|| folder.into());
        self
    }

    /// Sends this header with each request to an HTTP server.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends an HTTP server a header whose value is this secret of each run's user, over a
    /// connection of that user's own. A call for a user who lacks it fails with `missing_secret`.
    ///
    /// The tools are listed once, on connecting, with no user's secret. If the server wants a
    /// credential for that, give a [`header`](Self::header) of the same name. No call uses it.
    pub fn header_secret(mut self, name: impl Into<String>, secret: impl Into<String>) -> Self {
        self.secret_headers.0.push((name.into(), secret.into()));
        self
    }

    /// Says how users sign in. Most servers that want OAuth need none of these settings.
    pub fn oauth(mut self, settings: McpOAuth) -> Self {
        self.oauth = Some(settings);
        self
    }

    /// Stops a call that reports no progress for this long, in place of the agent's tool time-out.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// How long the server has to start and list its tools. The default is 60 seconds.
    pub fn startup_timeout(mut self, timeout: Duration) -> Self {
        self.startup_timeout = timeout;
        self
    }

    /// Uses only these tools, by the names that the server gives them. Each must exist.
    pub fn only_tools(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.only.get_or_insert_default().extend(names.into_iter().map(Into::into));
        self
    }

    /// Leaves out these tools, by the names that the server gives them.
    pub fn except_tools(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.except.extend(names.into_iter().map(Into::into));
        self
    }

    /// Starts or reaches the server, and lists its tools.
    pub async fn connect(&self) -> Result<McpConnection, SetupError> {
        McpConnection::open(self.usable()?).await
    }

    /// Begins to sign in the person at this machine. Their tokens are kept in a private file, for
    /// runs that have no user and no host.
    pub async fn login(&self) -> Result<McpLogin, SetupError> {
        McpLogin::begin(self.usable()?).await.map_err(SetupError)
    }

    /// Deletes what [`login`](Self::login) has kept, and says whether there was anything.
    pub async fn logout(&self) -> Result<bool, SetupError> {
        McpLogin::forget(self.usable()?).await.map_err(SetupError)
    }

    fn usable(&self) -> Result<&Self, SetupError> {
        self.fault.clone().map_or(Ok(self), |fault| Err(SetupError(fault)))
    }

    fn uses(&self, tool: &str) -> bool {
        let has = |names: &[String]| names.iter().any(|name| name == tool);
        self.only.as_deref().is_none_or(has) && !has(&self.except)
    }

    fn may_use_oauth(&self) -> bool {
        let Address::Url(url) = &self.address else { return false };
        self.secret_headers.0.is_empty()
            && !self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
            && reqwest::Url::parse(url).is_ok_and(|url| url.username().is_empty())
    }
}

/// Arguments, addresses and values may be secrets, so they are left out.
impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").field("name", &self.name).finish_non_exhaustive()
    }
}
