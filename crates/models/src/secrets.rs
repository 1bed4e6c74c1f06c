use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde_json::{Map, Value};

/// Anything shorter is a placeholder, and hiding it would garble ordinary words.
const SHORTEST_SECRET: usize = 4;
const LONGEST_QUOTE: usize = 1_000;
/// Headers and parameters whose values are no secret, and which errors are often about.
const PUBLIC: &[&str] =
    &["accept", "anthropic-beta", "anthropic-version", "api-version", "content-type", "user-agent"];

/// Values that were sent to a server, and must not be repeated if it echoes them.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    forms: Vec<String>,
    /// Those of the run's user.
    users: runstream_agent::Secrets,
}

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        if secret.len() < SHORTEST_SECRET {
            return;
        }
        let in_url = crate::cloud::escape(secret);
        let in_json = secret.replace('\\', "\\\\").replace('"', "\\\"");
        for form in [secret.to_owned(), in_url, in_json.replace('/', "\\/"), in_json] {
            if !self.forms.contains(&form) {
                self.forms.push(form);
            }
        }
        // A secret that holds another must be replaced first.
        self.forms.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    pub(crate) fn add_users(&mut self, secrets: &runstream_agent::Secrets) {
        self.users = secrets.clone();
    }

    /// A header or query parameter. `Bearer KEY` may be echoed without its scheme.
    pub(crate) fn add_named(&mut self, name: &str, value: &str) {
        if !PUBLIC.iter().any(|public| public.eq_ignore_ascii_case(name)) {
            self.add(value.trim());
            self.add(value.split_whitespace().last().unwrap_or_default());
        }
    }

    pub(crate) fn add_url(&mut self, url: &Url) {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        let (user, password) = (decode(url.username()), decode(url.password().unwrap_or_default()));
        if !user.is_empty() || !password.is_empty() {
            self.add(&user);
            self.add(&password);
            self.add(&BASE64_STANDARD.encode(format!("{user}:{password}")));
        }
        url.query_pairs().for_each(|(name, value)| self.add_named(&name, &value));
        let as_written =
            url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        as_written.for_each(|(name, value)| self.add_named(name, value));
    }

    /// The strings in extra body fields whose names suggest a secret.
    pub(crate) fn add_fields(&mut self, fields: &Map<String, Value>) {
        for (name, value) in fields {
            let name = name.to_ascii_lowercase();
            let secret = ["key", "token", "secret", "password", "auth"]
                .iter()
                .any(|word| name.contains(word));
            match value {
                Value::String(text) if secret => self.add(text),
                Value::Object(fields) => self.add_fields(fields),
                Value::Array(items) => {
                    items
                        .iter()
                        .filter_map(Value::as_object)
                        .for_each(|item| self.add_fields(item));
                }
                _ => {}
            }
        }
    }

    /// Makes a server's words fit for an error message: no secrets, one line, and not too long.
    pub(crate) fn quote(&self, text: &str) -> String {
        let hidden = self.forms.iter().fold(self.users.mask(text).into_owned(), |text, secret| {
            text.replace(secret, "[redacted]")
        });
        let shown = &hidden[..hidden.floor_char_boundary(LONGEST_QUOTE)];
        let words = shown
            .split(|c: char| c.is_whitespace() || c.is_control())
            .filter(|word| !word.is_empty());
        let line = words.collect::<Vec<_>>().join(" ");
        if shown.len() < hidden.len() { line + "…" } else { line }
    }
}
