//! The rules by which each vendor refuses a request.

/// Fails the check with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

mod anthropic;
mod bedrock;
mod gemini;
mod images;
mod openai;
mod settings;

use std::{collections::HashSet, fmt::Display};

use serde_json::Value;

use crate::{Dialect, Request};

type Verdict = Result<(), String>;

/// Panics if the vendor would refuse `body`. `dialect` is anything that prints as a dialect's name.
#[track_caller]
pub fn assert_legal_request(dialect: impl Display, body: &Value) {
    if let Err(fault) = check_request(&dialect, body) {
        panic!("illegal {dialect} request: {fault}\n{body:#}");
    }
}

/// The first of the vendor's rules that `body` breaks.
pub fn check_request(dialect: impl Display, body: &Value) -> Result<(), String> {
    let name = dialect.to_string();
    match Dialect::ALL.into_iter().find(|dialect| dialect.name() == name) {
        Some(Dialect::Chat) => openai::check_chat(body),
        Some(Dialect::Responses) => openai::check_responses(body),
        Some(Dialect::Anthropic) => anthropic::check(body),
        Some(Dialect::Gemini) => gemini::check(body),
        Some(Dialect::Bedrock) => bedrock::check(body),
        None => Err(format!("no dialect is called {name}")),
    }
}

/// As [`check_request`], and the rules that tie a body to its headers and its path.
pub fn check_with_headers(request: &Request) -> Result<(), String> {
    let betas = request.header("anthropic-beta").unwrap_or_default();
    require!(
        request.body["thinking"].get("block_binding").is_none()
            || betas.contains("thinking-binding-controls-2026-08-01"),
        "the thinking settings need a header that is missing"
    );
    let mut body = request.body.clone();
    if let Some((_, rest)) = request.target.split_once("/publishers/anthropic/models/") {
        require!(body.get("model").is_none(), "Vertex AI takes the model only in the path");
        require!(body["anthropic_version"] == "vertex-2023-10-16", "there is no anthropic_version");
        body["model"] = rest.split([':', '@']).next().into();
    }
    check_request(request.dialect, &body)
}

/// Calls that wait for their results.
#[derive(Default)]
struct Calls<'a> {
    seen: HashSet<&'a str>,
    open: Vec<&'a str>,
}

impl<'a> Calls<'a> {
    fn call(&mut self, id: &'a Value, name: &Value) -> Verdict {
        require!(is_word(name, 64), "{name} is not a legal tool name");
        require!(has_text(id), "the call to {name} has no id");
        let id = id.as_str().unwrap_or_default();
        require!(self.seen.insert(id), "the call id {id} is used twice");
        self.open.push(id);
        Ok(())
    }

    fn answer(&mut self, id: &Value) -> Verdict {
        let place = self.open.iter().position(|open| id == open);
        self.open.remove(place.ok_or(format!("the result for {id} answers no open call"))?);
        Ok(())
    }

    fn all_answered(&self) -> Verdict {
        require!(self.open.is_empty(), "the calls {:?} have no result", self.open);
        Ok(())
    }
}

fn has_text(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.trim().is_empty())
}

fn is_word(value: &Value, longest: usize) -> bool {
    value.as_str().is_some_and(|word| {
        (1..=longest).contains(&word.len())
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    })
}

fn filled<'a>(value: &'a Value, what: &str) -> Result<&'a [Value], String> {
    let items = value.as_array().filter(|items| !items.is_empty());
    items.map(Vec::as_slice).ok_or(format!("{what} must be a list with something in it"))
}

fn check_tool(name: &Value, schema: &Value) -> Verdict {
    require!(is_word(name, 64), "{name} is not a legal tool name");
    require!(schema["type"] == "object", "the schema of {name} is not of type object");
    for keyword in ["anyOf", "oneOf", "allOf"] {
        require!(schema.get(keyword).is_none(), "the schema of {name} has {keyword} at its top");
    }
    Ok(())
}
