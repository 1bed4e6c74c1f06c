//! The parameters of a URL: libpq's, those that hosted services add, and our own.

use std::collections::BTreeMap;

use super::{super::sql::decode, wrong};
use crate::Result;

/// Values by libpq's names and ours.
pub(super) type Parameters = BTreeMap<&'static str, String>;

/// Those that are read as they are, here or by the client library.
const PLAIN: &str = "application_name, channel_binding, connect_timeout, dbname, \
    fallback_application_name, host, hostaddr, keepalives, keepalives_count, keepalives_idle, \
    keepalives_interval, lease, load_balance_hosts, options, password, pool_size, port, \
    ssl_max_protocol_version, ssl_min_protocol_version, sslcert, sslcertmode, sslkey, sslmode, \
    sslnegotiation, sslrootcert, sslsni, target_session_attrs, tcp_user_timeout, user";

/// What the name and value of another parameter come to.
enum Meaning {
    /// The same as this parameter and value, unless that parameter is given too.
    Same(&'static str, String),
    /// It asks for what the store does anyway, or only labels the URL.
    Met,
    Refused(&'static str),
}

fn meaning(name: &str, value: &str) -> Option<Meaning> {
    use Meaning::{Met, Refused, Same};
    let is_off = matches!(value, "0" | "false" | "off" | "no");
    let is_on = matches!(value, "1" | "true" | "on" | "yes");
    let mode = |mode: &str| Same("sslmode", mode.into());
    Some(match name {
        "keepalives_retries" => Same("keepalives_count", value.into()),
        "connection_limit" | "pool_max_conns" => Same("pool_size", value.into()),
        "ssl" | "requiressl" if is_on => mode("require"),
        "ssl" if is_off => mode("disable"),
        "requiressl" if is_off => Met,
        "sslaccept" if value == "accept_invalid_certs" => Met,
        "ssl" | "requiressl" | "sslaccept" => Refused("Use `sslmode`."),
        // No statement is kept prepared from one transaction to the next.
        "pgbouncer" if is_on || is_off => Met,
        "statement_cache_size" | "prepareThreshold" if value == "0" => Met,
        "uselibpqcompat" if is_on => Met,
        "supa" | "workaround" => Met,
        "client_encoding" => match &*value.to_ascii_lowercase().replace(['-', '_'], "") {
            "utf8" | "unicode" | "auto" => Met,
            _ => Refused("The store speaks UTF8, whatever the database's encoding."),
        },
        "gssencmode" if matches!(value, "disable" | "prefer") => Met,
        "gssdelegation" | "replication" | "sslcompression" if is_off => Met,
        "gssencmode" | "gssdelegation" | "gsslib" | "krbsrvname" => {
            Refused("GSSAPI is not supported. Use TLS, with a password or a client certificate.")
        }
        "min_protocol_version" if value == "3.0" => Met,
        "max_protocol_version" if matches!(value, "3.0" | "3.2" | "latest") => Met,
        "min_protocol_version" | "max_protocol_version" => {
            Refused("The store speaks version 3.0 of the protocol.")
        }
        "passfile" => Refused("Put the password in PGPASSWORD."),
        "service" => Refused("Write the service's settings in the URL."),
        "sslpassword" => Refused("Give `sslkey` a key that is not encrypted."),
        "require_auth" => Refused("To insist on SCRAM, use `channel_binding=require`."),
        "schema" | "currentSchema" | "search_path" => {
            Refused("The store always uses the schema `runstream`.")
        }
        "replication" | "requirepeer" | "sslcompression" | "sslcrl" | "sslcrldir" => {
            Refused("It is not supported.")
        }
        _ => return None,
    })
}

/// As in libpq, a parameter overrides one of the same name before it.
pub(super) fn read(query: &str) -> Result<Parameters> {
    let (mut given, mut implied) = (Parameters::new(), Parameters::new());
    for (index, parameter) in query.split('&').filter(|it| !it.is_empty()).enumerate() {
        let place = || format!("Its parameter number {}", index + 1);
        let (name, value) = match parameter.split_once('=') {
            Some(pair) => pair,
            None => return Err(wrong(format!("{} has no `=`.", place()))),
        };
        if let Some(name) = PLAIN.split(", ").find(|plain| *plain == name) {
            given.insert(name, decode(value));
            continue;
        }
        match meaning(name, &decode(value)) {
            Some(Meaning::Same(name, value)) => drop(implied.insert(name, value)),
            Some(Meaning::Met) => {}
            Some(Meaning::Refused(why)) => {
                return Err(wrong(format!("Its `{name}` cannot be honoured. {why}")));
            }
            None => {
                // What follows a password may be the rest of it, after an `&`.
                let is_word =
                    name.bytes().all(|it| it.is_ascii_alphabetic() || b"_-".contains(&it));
                let subject = match is_word && !given.contains_key("password") {
                    true => format!("Its parameter `{name}`"),
                    false => place(),
                };
                return Err(wrong(format!(
                    "{subject} is not known. Its parameters can be: {PLAIN}."
                )));
            }
        }
    }
    implied.append(&mut given);
    Ok(implied)
}
