//! Which of a server's settings are credentials, and keeping them out of all that it says.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Url;
use runstream_agent::Secrets;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Address, McpServer};
use crate::remote::SHORTEST_SECRET;

/// A name is a key's if one of its words ends in one of these.
const KEY_WORDS: &str = "AUTH AUTHORIZATION COOKIE CREDENTIAL CREDENTIALS KEY KEYS PASS PASSPHRASE \
    PASSWD PASSWORD PAT PWD SECRET SIGNATURE TOKEN";
/// A name is a plain setting's if its last word is one of these, as in `TOKEN_FILE`.
const SETTING_WORDS: &str = "ACCEPT ACCOUNT AGENT ALL BRANCH BUCKET DATABASE DB DIR DIRECTORY DIRS \
    DISPLAY DOMAIN EDITOR EMAIL ENV ENVIRONMENT FILE FLAGS FOLDER FORMAT HOME HOST HOSTNAME ID LANG \
    LANGUAGE LEVEL LOCALE LOGNAME METHOD MODE MODEL NAME NAMESPACE OPTIONS OPTS ORG OWNER PATH PORT \
    PROFILE PROJECT PROXY REGION REPO ROOT SHELL SOCK STAGE TEAM TENANT TERM TOOLSETS TYPE TZ URI \
    URL USER USERNAME VERSION WORKSPACE ZONE";
/// So many letters and digits in a row are no word.
const SHORTEST_RANDOM_RUN: usize = 16;

/// The credentials in a value. `names` are those of its setting and of the variable that it came
/// from. With `is_suspect` it counts as one unless it, or a name, shows that it is harmless.
pub(super) fn within(value: &str, names: &[&str], is_suspect: bool) -> Vec<String> {
    let value = value.trim();
    let is_key = names.iter().any(|name| is_keys_name(name));
    if let Some(url) = Url::parse(value).ok().filter(|_| value.contains("://")) {
        return within_url(&url);
    }
    // Base64 can begin with a slash too.
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
        && (!is_key || value.contains('.') || Path::new(value).exists());
    let is_media_type = ["application/", "text/"].iter().any(|start| value.starts_with(start));
    let is_setting = !is_key && names.iter().any(|name| is_settings_name(name));
    if value.is_empty() || is_path || is_media_type || is_setting {
        return Vec::new();
    }
    let words = value.split(|c: char| !c.is_ascii_alphanumeric() && !"_-+/.".contains(c));
    let mut found: Vec<_> = words.filter(|word| is_random(word)).map(String::from).collect();
    let tokens = value.split("Bearer ").skip(1).filter_map(|it| it.split([' ', '"', '\'']).next());
    found.extend(tokens.map(String::from));
    if is_key || is_suspect && value.len() >= SHORTEST_SECRET {
        found.push(value.to_owned());
    }
    let pair = value.strip_prefix("Basic ").and_then(|it| BASE64_STANDARD.decode(it).ok());
    let pair = pair.and_then(|bytes| String::from_utf8(bytes).ok());
    found.extend(pair.and_then(|pair| Some(pair.split_once(':')?.1.to_owned())));
    found
}

fn within_url(url: &Url) -> Vec<String> {
    let parts = url.path().split('/').chain([url.username()]).filter(|part| is_random(part));
    let mut found: Vec<_> = parts.map(String::from).collect();
    if let Some(password) = url.password() {
        let mut query = url.clone();
        query
            .set_query(Some(&password.replace('+', "%2B").replace('&', "%26").replace('=', "%3D")));
        found.extend(query.query_pairs().map(|(decoded, _)| decoded.into_owned()));
        found.push(password.to_owned());
    }
    found.extend(url.query_pairs().flat_map(|(name, value)| within(&value, &[&name], false)));
    found
}

fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(|c: char| !c.is_ascii_alphanumeric()).map(str::to_ascii_uppercase)
}

fn is_settings_name(name: &str) -> bool {
    words(name).last().is_some_and(|last| SETTING_WORDS.split(' ').any(|word| word == last))
}

fn is_keys_name(name: &str) -> bool {
    let is_keys = |word: String| KEY_WORDS.split(' ').any(|end| word.ends_with(end));
    !is_settings_name(name) && words(name).any(is_keys)
}

fn is_random(word: &str) -> bool {
    word.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
        run.len() >= SHORTEST_RANDOM_RUN
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(|c: char| c.is_ascii_alphabetic())
    })
}

/// Hides the credentials that one server is given, as a run hides its user's secrets.
#[derive(Clone)]
pub(super) struct Mask(Option<Secrets>);

impl Mask {
    pub(super) fn of(server: &McpServer) -> Self {
        let mut found = server.credentials.clone();
        let mut add = |name: &str, value: &str| found.extend(within(value, &[name], false));
        if let Address::Url(url) = &server.address {
            add("", url);
        }
        server.headers.iter().for_each(|(name, value)| add(name, value));
        server.environment.set.iter().for_each(|(name, it)| add(name, &it.to_string_lossy()));
        let mut flag = "";
        for argument in server.arguments.iter().filter_map(|argument| argument.to_str()) {
            let pair = argument.split_once('=').filter(|(name, _)| !name.contains([':', ' ']));
            match pair {
                Some((name, value)) => add(name, value),
                None if argument.starts_with('-') => {}
                None => add(flag, argument),
            }
            let takes_value = argument.starts_with('-') && pair.is_none();
            flag = if takes_value && !argument.starts_with("--no-") { argument } else { "" };
        }
        found.retain(|value| value.len() >= SHORTEST_SECRET);
        let add = |all: Secrets, (number, value): (usize, _)| all.with(number.to_string(), value);
        Self((!found.is_empty()).then(|| found.iter().enumerate().fold(Secrets::default(), add)))
    }

    pub(super) fn text(&self, text: &str) -> String {
        self.0.as_ref().map_or(text.into(), |secrets| secrets.mask(text)).into_owned()
    }

    /// Masks every string in a message. If this fails, the message must not be passed on.
    pub(super) fn message<T: Serialize + DeserializeOwned>(
        &self,
        message: &mut T,
    ) -> serde_json::Result<()> {
        let Some(secrets) = &self.0 else { return Ok(()) };
        let before = json!(message);
        let mut after = before.clone();
        match after.get_mut("tools") {
            Some(tools) => in_definitions(secrets, tools),
            None => {
                in_blobs(secrets, &mut after);
                secrets.mask_json(&mut after);
            }
        }
        if after != before {
            *message = serde_json::from_value(after)?;
        }
        Ok(())
    }
}

/// Tools and parameters keep their names, so that a password such as `postgres` breaks no call.
fn in_definitions(secrets: &Secrets, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| in_definitions(secrets, item)),
        Value::Object(fields) => {
            for (name, field) in fields {
                if field.is_object() || !matches!(&**name, "name" | "required" | "$ref") {
                    in_definitions(secrets, field);
                }
            }
        }
        other => secrets.mask_json(other),
    }
}

/// A text that is sent as base64 stays readable if it is masked before it is encoded.
fn in_blobs(secrets: &Secrets, value: &mut Value) {
    let bytes = value["blob"].as_str().and_then(|blob| BASE64_STANDARD.decode(blob).ok());
    if let Some(text) = bytes.and_then(|bytes| String::from_utf8(bytes).ok()) {
        value["blob"] = BASE64_STANDARD.encode(&*secrets.mask(&text)).into();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| in_blobs(secrets, item)),
        Value::Object(fields) => fields.values_mut().for_each(|field| in_blobs(secrets, field)),
        _ => {}
    }
}
