//! Trying out what a configuration names.

use std::time::Duration;

use futures_util::{StreamExt, future::join_all};
use indexmap::IndexMap;

use super::{Config, models::Choice};
use crate::{Message, Model, ModelErrorKind, ModelRequest, ModelSettings, Provider};

const ANSWER_DEADLINE: Duration = Duration::from_secs(60);

/// Whether one part of a configuration works.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// `key`, `model`, `mcp`, `guard`, `agent`, `file` or `skill`.
    pub kind: &'static str,
    /// The variable's, model's, server's, guardrail's or agent's name.
    pub name: String,
    /// What was seen, or what is wrong and how to fix it.
    pub outcome: Result<String, String>,
}

fn finding<E: ToString>(kind: &'static str, name: &str, outcome: Result<String, E>) -> Finding {
    Finding { kind, name: name.into(), outcome: outcome.map_err(|why| why.to_string()) }
}

impl Config {
    /// Looks for the keys, asks each model for a few tokens, starts each MCP server, and makes each
    /// agent. A fault that an earlier finding reports is not repeated for the agents that it breaks.
    #[doc(hidden)]
    pub async fn check(&self) -> Vec<Finding> {
        let mut findings = self.check_keys();
        findings.extend(self.check_models().await);
        for name in self.server_names() {
            let locked =
                || format!("wants each user to sign in; here, run `runstream mcp login {name}`");
            let tools = match self.connection(name).await {
                Ok(server) => {
                    Ok(server.count_tools(&Default::default()).await.map_or_else(locked, count))
                }
                Err(why) => Err(why),
            };
            findings.push(finding("mcp", name, tools));
        }
        findings.extend(self.unused_guardrails());
        let mut lazy = self.clone();
        lazy.overrides.loads_lazily = true;
        for name in self.agent_names() {
            let agent = lazy.agent(name).await;
            let seen = agent.map(|it| match it.format() {
                Some(format) => format!("{format}, not tried; a request to it may have effects"),
                None => format!("{}, {}", it.model_name(), count(it.tools().len())),
            });
            let mut found = finding("agent", name, seen);
            let same =
                |earlier: &&Finding| earlier.outcome.is_err() && earlier.outcome == found.outcome;
            if let Some(cause) = findings.iter().find(same) {
                found.outcome = Err(format!("needs the {} {}", cause.kind, cause.name));
            }
            findings.push(found);
            let Ok(Some(briefing)) = self.briefing(name).await else { continue };
            for path in &briefing.agents_md.files {
                findings.push(finding::<String>(
                    "file",
                    &path.to_string_lossy(),
                    Ok("is read".into()),
                ));
            }
            for skill in briefing.skills.names() {
                findings.push(finding::<String>("skill", skill, Ok(format!("offered to {name}"))));
            }
            findings.extend(briefing.problems().map(|why| finding("agent", name, Err(why))));
        }
        findings
    }

    fn unused_guardrails(&self) -> impl Iterator<Item = Finding> {
        let listed = || self.file.agents.values().flat_map(|agent| &agent.get_ref().guardrails);
        let unused = self
            .file
            .guardrails
            .iter()
            .filter(move |(name, _)| listed().all(|it| it.get_ref() != *name));
        unused.map(|(name, section)| {
            let why = "No agent lists it in `guardrails`, so it checks nothing.";
            finding("guard", name, Err(self.source.at(section.span(), why)))
        })
    }

    fn check_keys(&self) -> Vec<Finding> {
        let named = self.file.providers.values().filter_map(|it| it.get_ref().api_key_env.as_ref());
        let named =
            named.chain(self.file.tools.values().filter_map(|it| it.get_ref().secret_env.as_ref()));
        let agents = self.file.agents.values().map(|it| &it.get_ref().outside);
        let named = named.chain(agents.filter_map(|it| it.secret_env.as_ref()));
        let named =
            named.map(|it| (it.get_ref().0.as_str(), self.secret(it).map(|_| "is set".into())));
        let is_set =
            |name: &&str| (self.environment)(name).is_some_and(|key| !key.trim().is_empty());
        let usual = Provider::preset_key_variables()
            .filter(is_set)
            .map(|it| (it as &str, Ok("is set".into())));
        let keys: IndexMap<_, _> = named.chain(usual).collect();
        keys.into_iter().map(|(name, outcome)| finding("key", name, outcome)).collect()
    }

    async fn check_models(&self) -> Vec<Finding> {
        let mut choices = IndexMap::new();
        for (name, agent) in &self.file.agents {
            let Ok(first) = self.top_model(name) else { continue };
            let agent = agent.get_ref();
            let others = agent.other_models().map(Choice::from);
            for choice in [first.clone()].into_iter().chain(others) {
                choices.entry(choice.name.clone()).or_insert((choice, first.provider().to_owned()));
            }
        }
        let trials = choices.iter().map(async |(name, (choice, top_provider))| {
            if choice.is_last_resort() {
                let note = "not tried; it stands in because no model is named and no key is set";
                return finding::<String>("model", name, Ok(note.into()));
            }
            let outcome = match self.open_model(choice, top_provider).await {
                Ok(model) => try_model(&*model).await,
                Err(why) => Err(why.to_string()),
            };
            finding("model", name, outcome)
        });
        join_all(trials).await
    }
}

async fn try_model(model: &dyn Model) -> Result<String, String> {
    let mut settings = ModelSettings::default();
    settings.max_output_tokens = Some(16);
    let mut response = model.stream(ModelRequest::new(&[Message::user("Say OK.")], &settings));
    let read = async {
        while let Some(event) = response.next().await {
            match event {
                Err(error) if error.kind == ModelErrorKind::MissingSecret => {
                    return Ok("not tried; it needs a user's secret".into());
                }
                other => drop(other.map_err(|error| error.message)?),
            }
        }
        Ok("answers".into())
    };
    let late = || format!("It did not answer within {} seconds.", ANSWER_DEADLINE.as_secs());
    tokio::time::timeout(ANSWER_DEADLINE, read).await.unwrap_or_else(|_| Err(late()))
}

fn count(tools: usize) -> String {
    format!("{tools} tool{}", if tools == 1 { "" } else { "s" })
}
