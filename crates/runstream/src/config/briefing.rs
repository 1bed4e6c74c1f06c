//! What an agent is told of its work, beside its own instructions: `AGENTS.md` and skills.

use std::path::{Path, PathBuf};

use runstream_tools::AgentsMd;

use super::{Config, ConfigError, DEFAULT_AGENT, models::Choice};
use crate::{AgentBuilder, AgentSpec, Skills};

const INSTRUCTIONS: &str = include_str!("instructions.md");
/// In a project's folders, and in the home folder.
const USUAL_SKILLS: &str = ".agents/skills";

/// What was found for one agent.
#[derive(Debug)]
pub struct Briefing {
    /// Its `AGENTS.md` files.
    pub agents_md: AgentsMd,
    /// Its skills, of which there may be none.
    pub skills: Skills,
    /// The folder that its tools work in.
    pub root: PathBuf,
    /// The top of the root's repository, if the agent runs commands and their sandbox hides it.
    pub repository_above: Option<PathBuf>,
    /// Whether it gets the default instructions, if it has none.
    is_coding_agent: bool,
    /// The user's folder, as a path from the root, if the agent is to be told of it.
    here: Option<PathBuf>,
}

impl Briefing {
    /// Says of each file that was left out or cut short why it was.
    pub fn problems(&self) -> impl Iterator<Item = &String> {
        self.agents_md.problems.iter().chain(self.skills.problems())
    }

    /// Completes an agent.
    pub(super) fn apply(self, builder: AgentBuilder, mut spec: AgentSpec) -> AgentBuilder {
        let has_own = !spec.instructions.is_empty() || !spec.instructions_template.is_empty();
        let here = self.here.map(|here| {
            format!(
                "The user started you in {here:?}. Your tools' paths start at the root above it."
            )
        });
        let own =
            if self.is_coding_agent && !has_own { INSTRUCTIONS.trim() } else { &spec.instructions };
        let parts = [own, here.as_deref().unwrap_or_default(), &self.agents_md.text];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        spec.instructions = parts.join("\n\n");
        let has_skills = self.skills.names().next().is_some();
        builder.spec(spec).tools(has_skills.then_some(self.skills))
    }
}

impl Config {
    /// What an agent that runs here is told, if it is the one that is asked for.
    #[doc(hidden)]
    pub async fn briefing(&self, agent: &str) -> Result<Option<Briefing>, ConfigError> {
        if self.section(agent)?.get_ref().is_outside() {
            return Ok(None);
        }
        let (model, root) = (self.top_model(agent)?, self.top_root(agent)?);
        self.brief(agent, &model, &root, &self.overrides.skills).await.map(Some)
    }

    /// A folder of skills that a setting names must be faultless. One that is only found need not.
    pub(super) async fn brief(
        &self,
        agent: &str,
        model: &Choice,
        root: &Path,
        given_skills: &[PathBuf],
    ) -> Result<Briefing, ConfigError> {
        let section = self.section(agent)?.get_ref();
        let workspace = self.workspace(agent, root).await?;
        let changes_code =
            section.tools.iter().any(|it| matches!(&**it.get_ref(), "bash" | "edit_file"));
        let is_coding_agent = agent == DEFAULT_AGENT
            && changes_code
            && !model.is_embedded()
            && !self.overrides.is_bare;
        let here = std::env::current_dir().unwrap_or_default();

        let mut skills = workspace.no_skills();
        let own_folder = self.source.resolve(".").canonicalize().unwrap_or_default();
        let in_file = section.skills.iter().flatten();
        let in_file = in_file.map(|path| (self.source.resolve(path.get_ref()), Some(path.span())));
        for (folder, span) in in_file.chain(given_skills.iter().map(|it| (it.clone(), None))) {
            // A folder in the project needs no trust, so its links must not lead out.
            let is_own =
                span.is_some() && folder.canonicalize().is_ok_and(|it| it.starts_with(&own_folder));
            skills.add(&folder, if is_own { &own_folder } else { Path::new("/") });
            match (skills.problems().first(), span) {
                (Some(why), Some(span)) => return Err(self.source.at(span, why)),
                (Some(why), None) => return Err(ConfigError::in_setting("skills".into(), why)),
                (None, _) => {}
            }
        }
        if is_coding_agent && !section.skills.as_ref().is_some_and(Vec::is_empty) {
            let folders = workspace.project_folders(&here);
            let home = std::env::home_dir().filter(|_| self.overrides.is_at_terminal);
            let of_project = folders.iter().rev().map(|folder| (folder, &*folders[0]));
            let of_project = of_project.filter(|(folder, _)| Some(*folder) != home.as_ref());
            for (folder, top) in of_project.chain(home.iter().map(|home| (home, Path::new("/")))) {
                if folder.join(USUAL_SKILLS).exists() {
                    skills.add(&folder.join(USUAL_SKILLS), top);
                }
            }
        }
        let agents_md = match section.agents_md.unwrap_or(is_coding_agent) {
            true => workspace.agents_md(&here),
            false => AgentsMd::default(),
        };
        let here = here.strip_prefix(workspace.root()).ok().filter(|it| *it != Path::new(""));
        let here = here.filter(|_| is_coding_agent && self.overrides.is_at_terminal);
        let root = workspace.root().to_owned();
        let has_bash = section.tools.iter().any(|it| it.get_ref() == "bash");
        let top = workspace.project_folders(&root).into_iter().next();
        let repository_above =
            top.filter(|top| *top != root && has_bash && section.shell.sandbox != Some(false));
        let here = here.map(Path::to_owned);
        Ok(Briefing { agents_md, skills, root, repository_above, is_coding_agent, here })
    }
}
