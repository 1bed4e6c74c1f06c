//! The models that Python can describe.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{FutureExt, StreamExt, stream};
use runstream::{
    Finish, Model, ModelError, ModelErrorKind, ModelRequest, ModelStream, Price, Profile, Provider,
    Reply, Usage, internal::Time,
};
use serde::Deserialize;
use serde_json::json;

use crate::{
    calls::call,
    outcome::{Failure, Outcome},
};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ModelPlan {
    /// The configuration opens it.
    Named(String),
    Http(Box<Http>),
    Script(Script),
}

#[derive(Deserialize)]
pub(crate) struct Http {
    name: String,
    base_url: Option<String>,
    api_key: Option<String>,
    api_key_secret: Option<String>,
    headers: BTreeMap<String, String>,
    headers_secret: BTreeMap<String, String>,
    context_window: Option<u64>,
    price: Option<(f64, f64)>,
    fees: BTreeMap<String, f64>,
    profile: Option<serde_json::Value>,
    first_token_timeout: Option<Time>,
    idle_timeout: Option<Time>,
}

impl Http {
    pub(crate) fn open(&self) -> Outcome<Arc<dyn Model>> {
        let (provider, name) = self.name.split_once(':').ok_or_else(|| {
            Failure::config(format_args!("Write the model `{}` as PROVIDER:NAME.", self.name))
        })?;
        let mut provider = Provider::preset(provider)?;
        provider = self.base_url.iter().fold(provider, Provider::base_url);
        provider = self.api_key.iter().fold(provider, Provider::api_key);
        provider = self.headers.iter().fold(provider, |it, (name, value)| it.header(name, value));
        if self.api_key.is_some() && self.api_key_secret.is_some() {
            return Err(Failure::config("A model takes `api_key` or `api_key_secret`, not both."));
        }
        provider = self.api_key_secret.iter().fold(provider, Provider::api_key_secret);
        for (name, secret) in &self.headers_secret {
            provider = provider.header_secret(name, secret);
        }
        provider = self.idle_timeout.iter().fold(provider, |it, time| it.idle_timeout(time.0));
        provider = self
            .first_token_timeout
            .iter()
            .fold(provider, |it, time| it.first_token_timeout(time.0));
        let mut model = provider.model(name)?;
        model = self.context_window.iter().fold(model, |it, tokens| it.context_window(*tokens));
        if let Some((input, output)) = self.price {
            let mut price = Price::per_million_tokens(input, output);
            for (name, fee) in &self.fees {
                price = match name.as_str() {
                    _ if *fee < 0.0 => return Err(Failure::config("A fee must be 0 or more.")),
                    "web_search" => price.web_search(*fee),
                    "code_execution" => price.code_execution(*fee),
                    "image" => price.image(*fee),
                    _ => {
                        return Err(Failure::config(format_args!(
                            "`fees` takes `web_search`, `code_execution` and `image`, not `{name}`."
                        )));
                    }
                };
            }
            model = model.price(price);
        } else if !self.fees.is_empty() {
            return Err(Failure::config("A model's `fees` go with its `price`."));
        }
        if let Some(profile) = self.profile.clone() {
            model = model.profile(Profile::from_json(profile)?);
        }
        Ok(Arc::new(model))
    }
}

/// Python keeps the replies and the record of requests.
#[derive(Clone, Deserialize)]
pub(crate) struct Script {
    target: u64,
    name: String,
    /// Dollars for a million tokens.
    price: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Move {
    Text(String),
    Deltas(Vec<String>),
    Reasoning(String),
    Call(String, String),
    Cite(String, runstream::Source),
    Search(String, Vec<runstream::Source>),
    File(runstream::File),
    Usage(u64, u64),
    Wait(Time),
    Hang,
    Finish(Finish),
    Fail(String, String),
    Cut,
}

fn compose(moves: Vec<Move>) -> Result<Reply, String> {
    moves.into_iter().try_fold(Reply::new(), |reply, next| {
        Ok(match next {
            Move::Text(text) => reply.text(text),
            Move::Deltas(pieces) => reply.deltas(pieces),
            Move::Reasoning(text) => reply.reasoning(text),
            Move::Call(tool, arguments) => reply.raw_call(tool, arguments),
            Move::Cite(words, source) => reply.cite(words, source),
            Move::Search(query, found) => reply.search(&query, found),
            Move::File(file) => reply.file(file),
            Move::Usage(input, output) => reply.usage(Usage::new(input, output)),
            Move::Wait(time) => reply.wait(time.0),
            Move::Hang => reply.hang(),
            Move::Finish(finish) => reply.finish(finish),
            Move::Fail(code, message) => {
                let kind =
                    code.parse().map_err(|_| format!("`{code}` is no model's error code."))?;
                reply.fail(ModelError::new(kind, message))
            }
            Move::Cut => reply.cut(),
        })
    })
}

impl Model for Script {
    fn name(&self) -> &str {
        &self.name
    }

    fn stream(&self, request: ModelRequest<'_>) -> ModelStream {
        let ModelRequest { instructions, messages, tools, .. } = request;
        let request = json!({"instructions": instructions, "messages": messages, "tools": tools});
        let reply = call(self.target, request, None).map(|moves| {
            let failed =
                |why| Reply::new().fail(ModelError::new(ModelErrorKind::InvalidRequest, why));
            moves.and_then(|(moves, _)| compose(moves)).unwrap_or_else(failed).play()
        });
        Box::pin(stream::once(reply).flatten())
    }

    fn check_provider_tool(&self, _: &runstream::ProviderTool, _: bool) -> Result<(), String> {
        Ok(())
    }

    fn cost_usd(&self, usage: &Usage) -> Option<f64> {
        Some(self.price? / 1e6 * usage.total_tokens() as f64)
    }
}
