//! What a URL says. Any value in a malformed one may be part of its password, so no error quotes one.

mod parameters;

use std::{ops::RangeInclusive, str::FromStr, time::Duration};

use percent_encoding::percent_decode_str;
use rustls::version::{TLS12, TLS13};
use tokio_postgres::{Config, config::SslMode};

use super::{sql::decode, tls::Tls};
use crate::{Result, StoreError};
use parameters::Parameters;

const DEFAULTS: [(&str, &str); 6] = [
    ("fallback_application_name", "runstream"),
    ("connect_timeout", "2"),
    ("keepalives_idle", "10"),
    ("tcp_user_timeout", "10000"),
    ("lease", "6"),
    ("pool_size", "8"),
];
const VARIABLES: [(&str, &str); 3] =
    [("password", "PGPASSWORD"), ("sslmode", "PGSSLMODE"), ("sslrootcert", "PGSSLROOTCERT")];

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
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if login.contains(['@', '/', '?']) {
            return Err(wrong(
                "In a user or password, write `@` as %40, `/` as %2F and `?` as %3F.",
            ));
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));

        // Each source overrides those before it.
        let mut all = Parameters::from(DEFAULTS.map(|(name, value)| (name, value.into())));
        let variables = VARIABLES.map(|(name, it)| (name, std::env::var(it).unwrap_or_default()));
        let parts = variables.into_iter().chain(parts(user, place)?);
        all.extend(parts.filter(|(_, value)| !value.is_empty()));
        let mut query = parameters::read(query)?;
        let has_own_password = !password.is_empty() && !query.contains_key("password");
        all.append(&mut query);
        all.retain(|_, value| !value.is_empty());

        let lease = number(&mut all, "lease", 1.0..=3600.0, "from 1 to 3600 seconds")?;
        let pool_size = number(&mut all, "pool_size", 1..=256, "from 1 to 256")?;
        let (mode, tls) = tls(&mut all)?;
        let mut config = client_config(all)?;
        config.ssl_mode(mode);
        if has_own_password {
            // It need not be UTF-8.
            config.password(percent_decode_str(password).collect::<Vec<u8>>());
        }
        Ok(Self { config, tls, lease: Duration::from_secs_f64(lease), pool_size })
    }
}

/// The parameters that `USER@HOST:PORT,HOST:PORT/DATABASE` stands for.
fn parts(user: &str, place: &str) -> Result<[(&'static str, String); 4]> {
    let (addresses, database) = place.split_once('/').unwrap_or((place, ""));
    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for address in addresses.split(',') {
        let (host, port) = match address.strip_prefix('[').and_then(|it| it.split_once(']')) {
            Some((host, rest)) => (host, rest.strip_prefix(':').unwrap_or(rest)),
            None => address.split_once(':').unwrap_or((address, "")),
        };
        if !port.is_empty() && port.parse::<u16>().is_err() {
            return Err(wrong("It has an invalid port."));
        }
        hosts.push(host);
        ports.push(port);
    }
    let (hosts, ports) = (decode(&hosts.join(",")), ports.join(","));
    Ok([("user", decode(user)), ("host", hosts), ("port", ports), ("dbname", decode(database))])
}

fn number<T: FromStr + PartialOrd>(
    all: &mut Parameters,
    name: &str,
    range: RangeInclusive<T>,
    in_words: &str,
) -> Result<T> {
    let number = all.remove(name).and_then(|text| text.parse().ok());
    number.filter(|it| range.contains(it)).ok_or_else(|| wrong(format!("`{name}` is {in_words}.")))
}

/// Which of `choices` the parameter is, if it is given.
fn choice(all: &mut Parameters, name: &str, choices: &[&str]) -> Result<Option<usize>> {
    let Some(value) = all.remove(name) else { return Ok(None) };
    let index = choices.iter().position(|choice| choice.eq_ignore_ascii_case(&value));
    index.map(Some).ok_or_else(|| wrong(format!("`{name}` can be: {}.", choices.join(", "))))
}

/// Hands the parameters that are left to the client library, in its words.
fn client_config(mut all: Parameters) -> Result<Config> {
    // The library starts no TLS without a host's name.
    let host = all.get("host").or(all.get("hostaddr")).cloned();
    let no_host = || wrong("It names no host. Write postgres://USER@HOST/DATABASE.");
    all.insert("host", host.ok_or_else(no_host)?);
    if let Some(name) = all.remove("fallback_application_name") {
        all.entry("application_name").or_insert(name);
    }
    // A standby is of no use to a store, and neither is a primary that takes no writes.
    if let Some(1..) = choice(&mut all, "target_session_attrs", &["any", "read-write", "primary"])?
    {
        all.insert("target_session_attrs", "read-write".into());
    }
    if all.contains_key("keepalives_count") {
        let count = number(&mut all, "keepalives_count", 0..=127, "from 0 to 127")?;
        // With 0, the system chooses.
        all.extend((count > 0).then(|| ("keepalives_retries", count.to_string())));
    }
    let quoted = |value: &str| value.replace('\\', "\\\\").replace('\'', "\\'");
    let pairs = all.iter().map(|(name, value)| format!("{name}='{}' ", quoted(value)));
    pairs.collect::<String>().parse().map_err(|error| {
        let cause = std::error::Error::source(&error).map(ToString::to_string);
        wrong(format!("It has an {}.", cause.unwrap_or_default()))
    })
}

/// As in libpq, naming authorities is enough to have the certificate checked against them.
fn tls(all: &mut Parameters) -> Result<(SslMode, Tls)> {
    let (mode, mut roots) = (all.remove("sslmode"), all.remove("sslrootcert"));
    let is_system = roots.take_if(|roots| roots == "system").is_some();
    let mode = mode.as_deref().unwrap_or(if is_system { "verify-full" } else { "prefer" });
    let checks_name = mode == "verify-full";
    if is_system && !checks_name || mode == "verify-ca" && roots.is_none() {
        return Err(wrong(
            "Anyone can get a certificate from the system's authorities. Use \
             `sslmode=verify-full`, or give a file of your own in `sslrootcert`.",
        ));
    }
    let (certificate, key) = (all.remove("sslcert"), all.remove("sslkey"));
    if certificate.is_some() != key.is_some() {
        return Err(wrong("`sslcert` and `sslkey` go together."));
    }
    let hides_identity = choice(all, "sslcertmode", &["disable", "allow"])? == Some(0);
    let oldest =
        choice(all, "ssl_min_protocol_version", &["TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1"])?;
    let newest = choice(all, "ssl_max_protocol_version", &["TLSv1.3", "TLSv1.2"])?;
    let versions = [&TLS13, &TLS12].into_iter().take(oldest.unwrap_or(1) + 1);
    let versions: Vec<_> = versions.skip(newest.unwrap_or(0)).collect();
    if versions.is_empty() {
        return Err(wrong("`ssl_min_protocol_version` is above `ssl_max_protocol_version`."));
    }
    let tls = Tls {
        // Node's `no-verify` is `require` whatever authorities are named.
        roots: roots.filter(|_| mode != "no-verify"),
        checks_name,
        identity: certificate.zip(key).filter(|_| !hides_identity),
        versions,
        sends_name: choice(all, "sslsni", &["0", "1"])? != Some(0),
    };
    let mode = match mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "no-verify" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => {
            let why = "`sslmode` is disable, allow, prefer, require, verify-ca or verify-full.";
            return Err(wrong(why));
        }
    };
    // As in libpq, `sslmode` says nothing about a Unix socket.
    let hosts = all.get("host").filter(|_| !all.contains_key("hostaddr"));
    let is_local = hosts.is_some_and(|hosts| hosts.split(',').all(|host| host.starts_with('/')));
    if is_local || mode == SslMode::Disable {
        return Ok((
            SslMode::Disable,
            Tls { roots: None, checks_name: false, identity: None, ..tls },
        ));
    }
    Ok((mode, tls))
}
