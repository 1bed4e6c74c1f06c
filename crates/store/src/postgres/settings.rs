//! What a URL says. Any part of a malformed one may be part of its password, so no error quotes it.

use std::{collections::HashMap, time::Duration};

use tokio_postgres::{Config, config::SslMode};

use super::{sql::decode, tls::Tls};
use crate::{Result, StoreError};

/// The parameters that are read here, and those that the client library reads.
const OURS: [&str; 6] = ["sslmode", "sslrootcert", "sslcert", "sslkey", "lease", "pool_size"];
const THEIRS: &str = "application_name, channel_binding, connect_timeout, dbname, host, hostaddr, \
    keepalives, keepalives_idle, keepalives_interval, keepalives_retries, load_balance_hosts, \
    options, password, port, sslnegotiation, target_session_attrs, tcp_user_timeout, user";

pub(crate) struct Settings {
    pub(super) config: Config,
    pub(super) tls: Tls,
    pub(super) lease: Duration,
    pub(super) pool_size: usize,
}

fn wrong(why: impl std::fmt::Display) -> StoreError {
    StoreError::Failed(format!("The store's URL is not valid. {why}"))
}

impl Settings {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"));
        let rest = rest.ok_or_else(|| wrong("It must begin with `postgres://`."))?;
        if rest.rsplit_once('@').is_some_and(|(user, _)| user.contains(['@', '/', '?'])) {
            return Err(wrong(
                "In a user or password, write `@` as %40, `/` as %2F and `?` as %3F.",
            ));
        }
        let (place, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut ours, mut theirs) = (HashMap::new(), Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some((name, value)) if OURS.contains(&name) => {
                    drop(ours.insert(name, decode(value)))
                }
                Some((name, _)) if THEIRS.split(", ").any(|known| known == name) => {
                    theirs.push(parameter);
                }
                _ => {
                    return Err(wrong(format!(
                        "Its parameters can be: {}, {THEIRS}.",
                        OURS.join(", ")
                    )));
                }
            }
        }
        let config = format!("{place}?{}", theirs.join("&")).parse().map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            wrong(format!("It has an {}.", cause.unwrap_or_default()))
        })?;
        let mut config = with_defaults(config)?;

        let lease = ours.get("lease").map_or(Some(6.0), |seconds| seconds.parse().ok());
        let lease = lease.filter(|seconds| (1.0..=3600.0).contains(seconds));
        let lease = lease.ok_or_else(|| wrong("`lease` is from 1 to 3600 seconds."))?;
        let pool_size = ours.get("pool_size").map_or(Some(8), |size| size.parse().ok());
        let pool_size = pool_size.filter(|size| (1..=256).contains(size));
        let pool_size = pool_size.ok_or_else(|| wrong("`pool_size` is from 1 to 256."))?;

        let mode = ours.remove("sslmode").or_else(|| variable("PGSSLMODE"));
        let roots = ours.remove("sslrootcert").or_else(|| variable("PGSSLROOTCERT"));
        let (mode, tls) = tls(mode, roots, ours.remove("sslcert"), ours.remove("sslkey"))?;
        config.ssl_mode(mode);
        Ok(Self { config, tls, lease: Duration::from_secs_f64(lease), pool_size })
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn with_defaults(mut config: Config) -> Result<Config> {
    const SILENCE: Duration = Duration::from_secs(10);
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return Err(wrong("It names no host. Write postgres://USER@HOST/DATABASE."));
    }
    if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("runstream");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(2));
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(SILENCE);
    }
    if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
        config.keepalives_idle(SILENCE);
    }
    Ok(config)
}

/// As in libpq, naming authorities is enough to have the certificate checked against them.
fn tls(
    mode: Option<String>,
    roots: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
) -> Result<(SslMode, Tls)> {
    let is_system = roots.as_deref() == Some("system");
    let mode = mode.as_deref().unwrap_or(if is_system { "verify-full" } else { "prefer" });
    let checks_name = mode == "verify-full";
    if is_system && !checks_name || mode == "verify-ca" && roots.is_none() {
        return Err(wrong(
            "Anyone can get a certificate from the system's authorities. Use \
             `sslmode=verify-full`, or give a file of your own in `sslrootcert`.",
        ));
    }
    if certificate.is_some() != key.is_some() {
        return Err(wrong("`sslcert` and `sslkey` go together."));
    }
    let tls =
        Tls { roots: roots.filter(|_| !is_system), checks_name, identity: certificate.zip(key) };
    match mode {
        "disable" => Ok((SslMode::Disable, Tls::default())),
        "allow" | "prefer" => Ok((SslMode::Prefer, tls)),
        "require" | "verify-ca" | "verify-full" => Ok((SslMode::Require, tls)),
        _ => Err(wrong("`sslmode` is disable, allow, prefer, require, verify-ca or verify-full.")),
    }
}
