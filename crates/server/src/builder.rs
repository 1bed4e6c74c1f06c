use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc, time::Duration};

use runstream_host::{Audience, HostBuilder, HostError};
use tokio::net::TcpSocket;

use crate::{
    Listening, Server,
    account::Account,
    auth::Keys,
    fairness::Pools,
    guard::Guard,
    routes::CALLBACK,
    server::{App, Limits},
    telemetry::Telemetry,
    webhook::HttpWebhook,
};

/// Connections that may wait to be accepted, as when every reader comes back after a restart.
const BACKLOG: u32 = 4_096;

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// A setting is wrong.
    #[error("{0}")]
    Config(String),
    /// The address is not loopback, and there is no key.
    #[error("Other machines could reach {0}, so the server needs an API key.")]
    NeedsKey(SocketAddr),
    /// There is no key, and this system does not say which account a connection is from.
    #[error(
        "The server cannot tell this account's connections from another's here ({0}), so it needs \
         an API key."
    )]
    CannotTellAccounts(io::Error),
    /// The address cannot be used.
    #[error("Cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    /// The host did not start.
    #[error(transparent)]
    Host(#[from] HostError),
}

/// Sets up a [`Server`].
#[must_use]
pub struct ServerBuilder {
    host: HostBuilder,
    keys: Vec<(String, String)>,
    metrics_key: Option<String>,
    origins: Vec<String>,
    hosts: Vec<String>,
    limits: Limits,
    traces: Option<String>,
    unverified_sign_in_url: Option<String>,
    /// For each owner, a URL and a secret.
    webhooks: BTreeMap<String, (String, String)>,
}

impl ServerBuilder {
    pub(crate) fn new(host: HostBuilder) -> Self {
        let limits = Limits {
            connections: 20_000,
            heartbeat: Duration::from_secs(15),
            client_timeout: Duration::from_secs(30),
            grace: Duration::from_secs(25),
        };
        Self {
            host: host.audience(Audience::Anyone),
            keys: Vec::new(),
            metrics_key: None,
            origins: Vec::new(),
            hosts: Vec::new(),
            limits,
            traces: None,
            unverified_sign_in_url: None,
            webhooks: BTreeMap::new(),
        }
    }

    /// Adds an API key of at least 16 characters, which sees the runs and sessions of `owner`.
    /// With no keys, [`listen`](Self::listen) serves only this process's account, as the owner
    /// `default`.
    pub fn key(mut self, owner: impl Into<String>, key: impl Into<String>) -> Self {
        self.keys.push((owner.into(), key.into()));
        self
    }

    /// Sets a key that reads the whole server's `/metrics`, and nothing else. Where there are
    /// several owners, the key of each reads only its own figures.
    pub fn metrics_key(self, key: impl Into<String>) -> Self {
        Self { metrics_key: Some(key.into()), ..self }
    }

    /// Lets pages from an origin such as `https://app.example.com` call the server.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Accepts this name in `Host`, beside those of the loopback interface. A server with keys and
    /// no such names accepts any.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.hosts.push(name.into());
        self
    }

    /// Lets a browser come straight back to the server, at an address such as
    /// `https://agents.example.com`, after signing in to an MCP server. The server cannot tell whose
    /// browser it is, so one user can have another open their link and grant access. Use it only
    /// where all users trust each other, and otherwise set the MCP server's `redirect_url`.
    ///
    /// A server that listens on loopback uses its own address, to which no other machine's browser
    /// can come back.
    pub fn unverified_sign_in_url(self, url: impl Into<String>) -> Self {
        Self { unverified_sign_in_url: Some(url.into()), ..self }
    }

    /// Limits the connections that [`Listening`] holds open: 20,000 by default.
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.limits.connections = connections;
        self
    }

    /// Sets the time between heartbeats on a stream: 15 s by default.
    pub fn heartbeat(mut self, interval: Duration) -> Self {
        self.limits.heartbeat = interval;
        self
    }

    /// Sets how long a client may stall as it sends or reads, or sit idle: 30 s by default.
    pub fn client_timeout(mut self, timeout: Duration) -> Self {
        self.limits.client_timeout = timeout;
        self
    }

    /// Sets how long running tools get to finish at shutdown: 25 s by default.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.limits.grace = grace;
        self
    }

    /// Sends traces by OTLP over HTTP to a URL such as `http://localhost:4318/v1/traces`. Without
    /// the `otel` feature, the server then refuses to start.
    pub fn export_traces(self, url: impl Into<String>) -> Self {
        Self { traces: Some(url.into()), ..self }
    }

    /// Posts to `url` when a run of `owner`'s ends or needs input, in place of any earlier webhook of
    /// that owner's. Each request is signed as Standard Webhooks specifies, with a `secret` that begins
    /// `whsec_`. While you change the secret, give both, with a space between.
    pub fn webhook(
        mut self,
        owner: impl Into<String>,
        url: impl Into<String>,
        secret: impl Into<String>,
    ) -> Self {
        self.webhooks.insert(owner.into(), (url.into(), secret.into()));
        self
    }

    /// Starts the host, which takes up its unfinished runs, for a server that you mount yourself.
    pub async fn start(self) -> Result<Server, ServerError> {
        let Self {
            mut host,
            keys,
            metrics_key,
            origins,
            hosts,
            limits,
            traces,
            unverified_sign_in_url,
            webhooks,
        } = self;
        limits.check().map_err(ServerError::Config)?;
        let keys = Keys::new(keys, metrics_key).map_err(ServerError::Config)?;
        let guard =
            Guard::new(&origins, &hosts, keys.are_required()).map_err(ServerError::Config)?;
        if let Some(url) = unverified_sign_in_url {
            if !url.starts_with("https://") && !url.starts_with("http://")
                || url.contains(['?', '#'])
            {
                let why =
                    "`unverified_sign_in_url` is an address such as https://agents.example.com";
                return Err(ServerError::Config(why.into()));
            }
            host =
                host.unverified_oauth_callback(format!("{}{CALLBACK}", url.trim_end_matches('/')));
        }
        for (owner, (url, secret)) in webhooks {
            let wrong = |why: &str| ServerError::Config(format!("The webhook of `{owner}` {why}."));
            if !keys.have_owner(&owner) {
                return Err(wrong("is for an owner that has no API key"));
            }
            let webhook = HttpWebhook::new(&url, &secret).map_err(|why| wrong(&why))?;
            host = host.webhook(owner, webhook);
        }
        let telemetry = Telemetry::new(traces).map_err(ServerError::Config)?;
        let host = telemetry.observe(host).sole_owner(keys.sole_owner()).start().await?;
        let pools = Arc::new(Pools::new(limits.connections, !keys.have_one_owner()));
        let closing = Default::default();
        Ok(Server { app: Arc::new(App { host, keys, guard, limits, pools, telemetry, closing }) })
    }

    /// Binds the address and starts the host. With no key, the address must be loopback, and
    /// connections from other accounts are refused. Only Linux can tell those apart.
    pub async fn listen(mut self, address: SocketAddr) -> Result<Listening, ServerError> {
        if self.keys.is_empty() && !address.ip().to_canonical().is_loopback() {
            return Err(ServerError::NeedsKey(address));
        }
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
        };
        let (address, listener) = bind().map_err(|error| ServerError::Listen(address, error))?;
        let account = self.keys.is_empty().then(|| Account::own(address.ip())).transpose();
        let account = account.map_err(ServerError::CannotTellAccounts)?;
        if address.ip().to_canonical().is_loopback() {
            self.unverified_sign_in_url.get_or_insert_with(|| format!("http://{address}"));
        }
        if account.is_some() {
            self.host = self.host.audience(Audience::Person);
        }
        Ok(Listening { server: self.start().await?, listener, address, account })
    }
}
