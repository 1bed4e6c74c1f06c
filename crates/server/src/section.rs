//! The `[server]` section of `runstream.toml`, for the command line and for language bindings.

mod quota;

use std::{
    collections::BTreeMap,
    fs::{DirBuilder, File},
    io::{ErrorKind, Write},
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use runstream::{
    Config, HostBuilder,
    internal::{Sharing, Time, Variable},
};
use runstream_host::SECRETS_KEY_VARIABLES;
use runstream_store::Location;
use serde::Deserialize;

use crate::{Server, ServerBuilder};
use quota::QuotaSection;

/// Holds the API key of the owner `default`.
pub const KEY_VARIABLE: &str = "RUNSTREAM_API_KEY";
/// Holds the key that reads the whole server's metrics.
const METRICS_KEY_VARIABLE: &str = "RUNSTREAM_METRICS_KEY";

/// Every setting of a server.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    /// Where to listen.
    pub listen: Option<Address>,
    unverified_sign_in_url: Option<String>,
    store: Option<PathBuf>,
    workspace: Option<Sharing>,
    workspaces: Option<PathBuf>,
    /// For each owner, the variable that holds its key.
    keys: BTreeMap<String, Variable>,
    allowed_origins: Vec<String>,
    allowed_hosts: Vec<String>,
    max_running: Option<usize>,
    max_queued: Option<usize>,
    max_queued_bytes: Option<u64>,
    max_running_bytes: Option<u64>,
    max_connections: Option<NonZeroUsize>,
    max_file_bytes: Option<NonZeroU64>,
    max_crashes: Option<NonZeroU32>,
    retention: Option<Time>,
    heartbeat: Option<Time>,
    client_timeout: Option<Time>,
    shutdown_grace: Option<Time>,
    quota: Option<QuotaSection>,
    /// By owner.
    webhooks: BTreeMap<String, WebhookSection>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table for one owner, such as [server.webhooks.default]"
)]
struct WebhookSection {
    url: String,
    secret_env: Variable,
}

/// A host and a port.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub SocketAddr);

impl Default for Address {
    fn default() -> Self {
        Self((Ipv4Addr::LOCALHOST, 7373).into())
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let found = text.to_socket_addrs().into_iter().flatten().min_by_key(SocketAddr::is_ipv6);
        found.map(Self).ok_or("Give a host and a port, such as 127.0.0.1:7373.")
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

impl Section {
    /// These settings, with those of `other` where there are none.
    #[must_use]
    pub fn or(self, mut other: Self) -> Self {
        other.keys.extend(self.keys);
        other.webhooks.extend(self.webhooks);
        Self {
            listen: self.listen.or(other.listen),
            unverified_sign_in_url: self.unverified_sign_in_url.or(other.unverified_sign_in_url),
            store: self.store.or(other.store),
            workspace: self.workspace.or(other.workspace),
            workspaces: self.workspaces.or(other.workspaces),
            keys: other.keys,
            allowed_origins: [self.allowed_origins, other.allowed_origins].concat(),
            allowed_hosts: [self.allowed_hosts, other.allowed_hosts].concat(),
            max_running: self.max_running.or(other.max_running),
            max_queued: self.max_queued.or(other.max_queued),
            max_queued_bytes: self.max_queued_bytes.or(other.max_queued_bytes),
            max_connections: self.max_connections.or(other.max_connections),
            max_running_bytes: self.max_running_bytes.or(other.max_running_bytes),
            max_file_bytes: self.max_file_bytes.or(other.max_file_bytes),
            max_crashes: self.max_crashes.or(other.max_crashes),
            retention: self.retention.or(other.retention),
            heartbeat: self.heartbeat.or(other.heartbeat),
            client_timeout: self.client_timeout.or(other.client_timeout),
            shutdown_grace: self.shutdown_grace.or(other.shutdown_grace),
            quota: self.quota.or(other.quota),
            webhooks: other.webhooks,
        }
    }

    /// The path or URL of the store: the one that is `given`, or the file's, or the usual one.
    pub fn store(&self, config: &Config, given: Option<PathBuf>) -> Result<PathBuf, String> {
        match (given, &self.store) {
            (Some(place), _) => Ok(place),
            (None, Some(place)) => match Location::new(place.as_os_str()) {
                Ok(Location::File(path)) => Ok(config.resolve_path(path)),
                _ => Ok(place.clone()),
            },
            (None, None) => usual_store(config),
        }
    }

    /// The variables that hold keys and signing secrets, which no tool may see.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        self.keys
            .values()
            .chain(self.webhooks.values().map(|webhook| &webhook.secret_env))
            .map(|variable| variable.0.as_str())
            .chain([KEY_VARIABLE, METRICS_KEY_VARIABLE])
            .chain(SECRETS_KEY_VARIABLES)
    }

    /// Alone on its file, a server that takes no runs would only fill its queue. And tools can
    /// read the configuration, so it holds no password.
    pub fn check_against(&self, store: Location<'_>) -> Result<(), String> {
        let written = self.store.as_ref().and_then(|place| Location::new(place.as_os_str()).ok());
        if written.is_some_and(Location::has_password) {
            return Err("Take the password out of `store`, and set PGPASSWORD to it.".into());
        }
        match (self.max_running, store) {
            (Some(0), Location::File(_)) => {
                Err("`max_running` can be 0 only with a PostgreSQL store.".into())
            }
            _ => Ok(()),
        }
    }

    /// Each key with its owner. A variable that is set but blank must not leave the server open.
    /// It also checks that the webhooks' secrets are there.
    pub fn read_keys(&self) -> Result<Vec<(String, String)>, String> {
        for (owner, WebhookSection { secret_env: Variable(name), .. }) in &self.webhooks {
            variable(name).ok_or(format!("Set {name} to the secret of `{owner}`'s webhook."))?;
        }
        let mut named: Vec<_> = self.keys.iter().map(|(owner, it)| (&**owner, &*it.0)).collect();
        let is_named = named.iter().any(|(_, name)| *name == KEY_VARIABLE);
        let usual = std::env::var_os(KEY_VARIABLE).filter(|_| !is_named);
        named.extend(usual.map(|_| ("default", KEY_VARIABLE)));
        let read = named.into_iter().map(|(owner, name)| match variable(name) {
            Some(key) => Ok((owner.to_owned(), key)),
            None => Err(format!("Set {name} to the API key of `{owner}`.")),
        });
        read.collect()
    }

    /// A server with these settings, whose keys are each given after their owner.
    pub fn server(
        &self,
        config: &Config,
        mut host: HostBuilder,
        keys: Vec<(String, String)>,
    ) -> ServerBuilder {
        host = host.shared_workspace(self.workspace == Some(Sharing::Shared));
        host =
            self.workspaces.iter().fold(host, |it, path| it.workspaces(config.resolve_path(path)));
        host = self.max_running.into_iter().fold(host, HostBuilder::max_running);
        host = self.max_queued.into_iter().fold(host, HostBuilder::max_queued);
        host = self.max_queued_bytes.into_iter().fold(host, HostBuilder::max_queued_bytes);
        host = self.max_crashes.map(u32::from).into_iter().fold(host, HostBuilder::max_crashes);
        host = self.max_running_bytes.into_iter().fold(host, HostBuilder::max_running_bytes);
        host = self.max_file_bytes.iter().fold(host, |it, most| it.max_file_bytes(most.get()));
        host = self.quota.iter().map(QuotaSection::quota).fold(host, HostBuilder::quota);
        let mut server = Server::builder(host.retention(self.retention.map(|time| time.0)));
        server = keys.into_iter().fold(server, |server, (owner, key)| server.key(owner, key));
        server =
            variable(METRICS_KEY_VARIABLE).into_iter().fold(server, ServerBuilder::metrics_key);
        server =
            self.unverified_sign_in_url.iter().fold(server, ServerBuilder::unverified_sign_in_url);
        server = self.allowed_origins.iter().fold(server, ServerBuilder::allow_origin);
        server = self.allowed_hosts.iter().fold(server, ServerBuilder::allow_host);
        server =
            self.max_connections.iter().fold(server, |it, most| it.max_connections(most.get()));
        server = self.heartbeat.iter().fold(server, |it, time| it.heartbeat(time.0));
        server = self.client_timeout.iter().fold(server, |it, time| it.client_timeout(time.0));
        server = self.shutdown_grace.iter().fold(server, |it, time| it.shutdown_grace(time.0));
        for (owner, WebhookSection { url, secret_env }) in &self.webhooks {
            server = server.webhook(owner, url, variable(&secret_env.0).unwrap_or_default());
        }
        traces_url().into_iter().fold(server, ServerBuilder::export_traces)
    }
}

/// Where OpenTelemetry's own variables say that traces go.
fn traces_url() -> Option<String> {
    let is = |name, value| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
    if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return None;
    }
    let base = variable("OTEL_EXPORTER_OTLP_ENDPOINT");
    let under_base = base.map(|base| format!("{}/v1/traces", base.trim_end_matches('/')));
    variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or(under_base)
}

/// In a folder that git and the search tools pass over.
fn usual_store(config: &Config) -> Result<PathBuf, String> {
    let folder = config.resolve_path(".runstream");
    let store = folder.join("runs.db");
    // We make both private, and git makes neither so.
    let is_shared = |path: &Path| path.metadata().is_ok_and(|it| it.mode() & 0o077 != 0);
    if is_shared(&folder) && is_shared(&store) {
        return Err(format!(
            "{0} was not made here, and a store that comes with a folder can hold approved \
             commands that run as the server starts. If it is yours, run `chmod 600 {0}`. If not, \
             delete it.",
            store.display()
        ));
    }
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.and_then(|()| match File::create_new(folder.join(".gitignore")) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        ignore => ignore?.write_all(b"*\n"),
    })
    .map_err(|why| format!("Cannot make {}: {why}. Name another store.", folder.display()))?;
    Ok(store)
}
