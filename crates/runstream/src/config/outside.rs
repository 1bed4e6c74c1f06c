//! From an `[agents]` section that has a `url` to an agent that runs elsewhere.

use indexmap::IndexMap;
use runstream_agent::Time;
use toml::Spanned;

use super::{
    Config, ConfigError, DEFAULT_AGENT,
    agent_section::AgentSection,
    file::{SecretName, Variable},
    set,
};
use crate::{AgentBuilder, BuildError, Format, OutsideAgent};

/// The settings that only an agent which runs elsewhere has.
#[derive(Default)]
pub(super) struct OutsideSettings {
    pub(super) url: Option<String>,
    pub(super) format: Option<Format>,
    pub(super) retry_safe: bool,
    pub(super) idle_timeout: Option<Time>,
    pub(super) secret_env: Option<Spanned<Variable>>,
    pub(super) headers: IndexMap<String, String>,
    pub(super) headers_env: IndexMap<String, Spanned<Variable>>,
    pub(super) headers_secret: IndexMap<String, SecretName>,
}

impl OutsideSettings {
    pub(super) const NAMES: &[&str] = &[
        "url",
        "format",
        "retry_safe",
        "idle_timeout",
        "secret_env",
        "headers",
        "headers_env",
        "headers_secret",
    ];
}

/// The settings of any agent that one which runs elsewhere can honour.
const SHARED: [&str; 7] = [
    "description",
    "model",
    "guardrails",
    "budget",
    "max_retries",
    "retry_delay",
    "max_tool_output",
];

impl Config {
    /// Has the only agent, named `default`, be the one that runs at this URL. Of a file, only the
    /// `[server]` section counts, and one that describes agents is refused.
    #[doc(hidden)]
    pub fn upstream(mut self, url: String, format: Format) -> Result<Self, ConfigError> {
        if let Some(agent) = self.file.agents.values().find(|it| !it.span().is_empty()) {
            let why = "An upstream takes the place of the file's agents. Give this one a `url` and a `format` instead.";
            return Err(self.source.at(agent.span(), why));
        }
        let outside =
            OutsideSettings { url: Some(url), format: Some(format), ..Default::default() };
        let agent = Spanned::new(0..0, AgentSection { outside, ..AgentSection::default() });
        let agents = [(DEFAULT_AGENT.into(), agent)].into();
        self.file = super::File { agents, ..Default::default() }.into();
        self.imported = Default::default();
        Ok(self)
    }

    /// Refuses a setting that belongs to the other kind of agent.
    pub(super) fn validate_kind(
        &self,
        name: &str,
        section: &AgentSection,
    ) -> Result<(), ConfigError> {
        let is_own = |setting: &str| OutsideSettings::NAMES.contains(&setting);
        let mut given = section.given.iter().map(String::as_str);
        let (setting, why) = match section.is_outside() {
            false => (given.find(|it| is_own(it)), "is only for an agent that has a `url`"),
            true if section.outside.format.is_none() => {
                (Some("url"), "needs a `format`: ai-sdk, ag-ui, openai-chat or openai-responses")
            }
            true => (
                given.find(|it| !is_own(it) && !SHARED.contains(it)),
                "cannot be set for an agent that runs elsewhere. Leave it out",
            ),
        };
        let Some(setting) = setting else { return Ok(()) };
        Err(self.locate(name, &BuildError::new(setting, format!("`{setting}` {why}."))))
    }

    /// `None` for an agent of our own. `model` takes the place of the section's.
    pub(super) fn outside_builder(
        &self,
        name: &str,
        model: Option<&String>,
    ) -> Result<Option<AgentBuilder>, ConfigError> {
        let section = self.section(name)?.get_ref();
        let given = &section.outside;
        let (Some(url), Some(format)) = (&given.url, given.format) else { return Ok(None) };
        let mut agent = OutsideAgent::new(url, format).retry_safe(given.retry_safe);
        set!(agent {
            model: model.or(section.model.as_ref().map(Spanned::get_ref)),
            idle_timeout: given.idle_timeout.map(|time| time.0),
            secret: given.secret_env.as_ref().map(|it| self.secret(it)).transpose()?,
        });
        for (header, value) in self.headers(&given.headers, &given.headers_env)? {
            agent = agent.header(header, value);
        }
        for (header, secret) in &given.headers_secret {
            agent = agent.header_secret(header, &secret.0);
        }
        let mut builder = agent.builder().map_err(|why| self.locate(name, &why))?;
        for guardrail in &section.guardrails {
            builder =
                self.guardrails(guardrail)?.into_iter().fold(builder, AgentBuilder::guardrail);
        }
        Ok(Some(builder))
    }
}
