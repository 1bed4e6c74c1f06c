//! The flags that describe agents.

use std::path::PathBuf;

use runstream::{Agent, Config, RunOptions};
use runstream_server::section::Section;

use crate::{
    commands::trust,
    exit::{Outcome, note},
    saved::Entry,
};

const STARTER_MODEL: &str = "local:HuggingFaceTB/SmolLM2-135M-Instruct";

/// Where agents come from.
#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Agent")]
pub(crate) struct Setup {
    /// The model, such as anthropic:claude-sonnet-5-5 or ollama:qwen3
    ///
    /// By default the one in the configuration, else RUNSTREAM_MODEL, else one of the first vendor
    /// whose key is set, else a tiny model that runs in this process.
    #[arg(short, long, value_name = "PROVIDER:NAME")]
    model: Option<String>,
    /// The provider's address, as its own SDK takes it; no key is needed then
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The configuration, which is then trusted [default: the nearest runstream.toml]
    #[arg(short, long, value_name = "FILE", env = "RUNSTREAM_CONFIG")]
    config: Option<PathBuf>,
    /// The folder that the built-in tools work in [default: that of the runstream.toml that was
    /// found, or else the current one]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    root: Option<PathBuf>,
    /// Let calls run without asking, such as edit_file or 'bash(cargo test*)'; can be repeated
    #[arg(long, value_name = "RULE", value_parser = rule)]
    pub(crate) allow: Vec<String>,
    /// Have the model's provider run a tool of its own; can be repeated
    #[arg(long, value_name = "NAME", value_parser = ["web_search", "web_fetch", "code_execution", "image_generation"])]
    provider_tool: Vec<String>,
    /// The most model responses in a run [default: 50]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_steps: Option<u32>,
    /// How often a failed model call is tried again [default: 3]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
}

fn rule(text: &str) -> Result<String, runstream::BuildError> {
    runstream::internal::check_rule(text).map(|()| text.into())
}

impl Setup {
    pub(crate) fn of_file(config: Option<PathBuf>) -> Self {
        Self { config, ..Self::default() }
    }

    /// What these flags can set for a run on a server.
    pub(crate) fn run_options(&self) -> RunOptions {
        let mut options = RunOptions::default();
        (options.max_steps, options.approved) = (self.max_steps, self.allow.clone());
        options
    }

    /// Moves to the named configuration's folder, for a command whose own folder nobody has chosen.
    pub(crate) fn enter_project(&mut self) -> Outcome {
        for path in self.config.iter_mut().chain(&mut self.root) {
            *path = std::path::absolute(&*path)?;
        }
        match self.config.as_deref().filter(|file| file.is_file()).and_then(|file| file.parent()) {
            Some(folder) => Ok(std::env::set_current_dir(folder)?),
            None if self.root.is_none() && std::env::current_dir()?.parent().is_none() => {
                let why = "This was started in /, where tools would reach every file. Pass --config \
                    FILE or --root DIR.";
                Err(crate::exit::Exit::misused(why))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn config(&self) -> Outcome<Config> {
        let config = match &self.config {
            Some(named) => Config::load(named)?,
            None => trust::discover()?,
        };
        let mut config = self.allow.iter().fold(config.download_progress(true), Config::allow);
        config = config.server_section::<Section>()?.key_variables().fold(config, Config::hide_env);
        config = self.model.iter().fold(config, Config::model);
        config = self.base_url.iter().fold(config, Config::base_url);
        config = self.root.iter().fold(config, Config::root);
        config = self.max_steps.into_iter().fold(config, Config::max_steps);
        if !self.provider_tool.is_empty() {
            config = config.set("provider_tools", self.provider_tool.clone());
        }
        config = self.max_retries.into_iter().fold(config, Config::max_retries);
        Ok(if cfg!(feature = "local") { config.last_resort_model(STARTER_MODEL) } else { config })
    }
}

/// Which conversation a command goes on with.
#[derive(clap::Args)]
pub(crate) struct Earlier {
    /// Go on with the latest conversation that was saved in this folder
    #[arg(long, conflicts_with_all = ["server", "no_save", "session"])]
    r#continue: bool,
    /// Go on with this conversation: one that was saved in this folder, or with --server a session
    #[arg(long, value_name = "ID", conflicts_with_all = ["agent", "no_save"])]
    pub(crate) session: Option<String>,
    /// Keep nothing of the conversation
    #[arg(long, conflicts_with = "server")]
    pub(crate) no_save: bool,
}

impl Earlier {
    /// The agent's name, and the saved conversation to go on with, if any.
    pub(crate) fn find(
        &self,
        config: &Config,
        agent: Option<&str>,
    ) -> Outcome<(String, Option<Entry>)> {
        if let Some(id) = &self.session {
            return Entry::find(id).map(|entry| (entry.agent.clone(), Some(entry)));
        }
        let name = agent_name(config, agent)?;
        let entry = self.r#continue.then(|| Entry::latest(&name)).transpose()?;
        Ok((name, entry))
    }
}

/// The agent that `--agent` names, or else the default one.
pub(crate) fn agent_name(config: &Config, named: Option<&str>) -> Outcome<String> {
    let default = || config.default_agent_name();
    let name = named.map_or_else(default, Ok);
    Ok(name.map_err(|why| crate::exit::Exit::misused(format!("{why} Use --agent NAME.")))?.into())
}

/// Says so if nobody chose the agent's model.
pub(crate) fn mention_starter_model(config: &Config, agent: &str) {
    if let Some(model) = config.falls_back_to(agent) {
        let model = model.rsplit('/').next().unwrap_or(model);
        note(format_args!(
            "Using {model}, a tiny starter model. For a real one, pass --model or set an API key."
        ));
    }
}

pub(crate) async fn start_agent(config: &Config, name: &str) -> Outcome<Agent> {
    mention_starter_model(config, name);
    let agent = config.agent(name).await?;
    mention_unused_files(config, name).await;
    Ok(agent)
}

/// Says which `AGENTS.md` files and skills the agent goes without.
pub(crate) async fn mention_unused_files(config: &Config, agent: &str) {
    if let Ok(Some(briefing)) = config.briefing(agent).await {
        briefing.problems().for_each(|problem| note(format_args!("warning: {problem}")));
    }
}

/// Says so if the agent's root is only a part of a repository, and how to give it the whole.
pub(crate) async fn mention_narrow_root(config: &Config, agent: &str) {
    if let Ok(Some(briefing)) = config.briefing(agent).await
        && let Some(top) = &briefing.repository_above
    {
        let top = top.to_string_lossy();
        note(format_args!(
            "The agent reaches only the folder {}, so Git will not work in its sandbox.\n\
             For the whole repository, pass --root {}",
            briefing.root.display(),
            shlex::try_quote(&top).unwrap_or_default()
        ));
    }
}
