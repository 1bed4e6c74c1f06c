//! Skills in the format of agentskills.io: folders with a `SKILL.md`, which a model loads by name.

mod front_matter;
mod tool;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use runstream_agent::ToolSpec;

use crate::{SetupError, Workspace, files::Root, repository::read_markdown};

const FILE_NAME: &str = "SKILL.md";
const MAX_SKILLS: usize = 200;
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;
/// The front matter must end within this much of the file.
const MAX_HEAD_BYTES: usize = 32 << 10;

/// The tool `skill`, which offers skills by name and description, and loads one when it is needed.
///
/// It only reads, and only in the skills' own folders. A skill's `allowed-tools` has no effect.
#[derive(Clone, Debug)]
pub struct Skills {
    root: Arc<Root>,
    skills: Vec<Skill>,
    problems: Vec<String>,
    spec: ToolSpec,
}

#[derive(Clone, Debug)]
struct Skill {
    name: String,
    description: String,
    /// With no links.
    folder: PathBuf,
}

impl Workspace {
    /// As [`Skills::open`], with relative paths starting at the root. The workspace's other tools can
    /// then read the skills' folders too, so that `bash` can run their scripts.
    pub fn skills(
        &self,
        folders: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Skills, SetupError> {
        let mut skills = self.no_skills();
        for folder in folders {
            skills.add(&self.root.absolute(folder.as_ref()), Path::new("/"));
        }
        skills.require_all()
    }

    /// To [`add`](Skills::add) to.
    #[doc(hidden)]
    pub fn no_skills(&self) -> Skills {
        let (root, spec) = (self.root.clone(), tool::spec(&[]));
        Skills { root, skills: Vec::new(), problems: Vec::new(), spec }
    }
}

impl Skills {
    /// The skills in a folder: the folder itself if it has a `SKILL.md`, or else those in it that have.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, SetupError> {
        let folder = folder.as_ref();
        let root = Root::open(folder)
            .map_err(|why| SetupError(format!("Cannot read skills from {folder:?}: {why}.")))?;
        Workspace::in_root(root).skills(["."])
    }

    /// In the order in which they are offered.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.skills.iter().map(|skill| skill.name.as_str())
    }

    /// Adds the skills of a folder, but for those whose names are taken. A link to a skill must lead
    /// to a place under `top`. What cannot be used is among the [`problems`](Self::problems).
    #[doc(hidden)]
    pub fn add(&mut self, folder: &Path, top: &Path) {
        let candidates = candidates(folder).unwrap_or_else(|why| {
            let name = self.root.display(folder);
            self.problems.push(format!("Cannot read skills from {name}: {why}."));
            Vec::new()
        });
        for candidate in candidates {
            match self.read(&candidate, top) {
                Ok(Some(skill)) if self.names().all(|name| name != skill.name) => {
                    if !skill.folder.starts_with(&self.root.path) {
                        self.root.grant_reading(&skill.folder);
                    }
                    self.skills.push(skill);
                }
                Ok(_) => {}
                Err(why) => {
                    let name = self.root.display(&candidate.join(FILE_NAME));
                    self.problems.push(format!("The skill {name} cannot be used: {why}."));
                }
            }
        }
        self.spec = tool::spec(&self.skills);
    }

    /// Says of each skill or folder that was left out why it was.
    #[doc(hidden)]
    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    fn require_all(self) -> Result<Self, SetupError> {
        match self.problems.first() {
            Some(problem) => Err(SetupError(problem.clone())),
            None if self.skills.is_empty() => Err(SetupError(format!(
                "There is no skill there. Each is a folder that has a {FILE_NAME}."
            ))),
            None => Ok(self),
        }
    }

    /// `None` for one that is not for a model to load.
    fn read(&self, candidate: &Path, top: &Path) -> Result<Option<Skill>, String> {
        let folder = candidate.canonicalize().map_err(|why| why.to_string())?;
        if !folder.starts_with(top) {
            return Err(format!("it leads outside {}", top.display()));
        } else if self.root.path.parent().is_some_and(|above| above.starts_with(&folder)) {
            return Err("its folder holds the root, and so would open more than the root".into());
        } else if self.skills.len() >= MAX_SKILLS {
            return Err(format!("an agent has {MAX_SKILLS} skills at most"));
        }
        let text = read_markdown(&self.root, &folder.join(FILE_NAME), &folder, MAX_HEAD_BYTES);
        let settings = front_matter::read(&text.map_err(|why| why.to_string())?)?;
        let get = |name: &str| settings.get(name).map(|it| it.trim()).filter(|it| !it.is_empty());
        let name = get("name").or_else(|| candidate.file_name()?.to_str()).unwrap_or_default();
        let is_legal = |c: char| c.is_alphanumeric() || "-_.: ".contains(c);
        if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) || !name.chars().all(is_legal) {
            return Err(format!(
                "its `name` must be 1 to {MAX_NAME_CHARS} letters, digits and hyphens"
            ));
        }
        let words = get("description").ok_or("it has no `description`")?.split_whitespace();
        let description = words.collect::<Vec<_>>().join(" ");
        let description = description.chars().take(MAX_DESCRIPTION_CHARS).collect();
        let is_offered = get("disable-model-invocation") != Some("true");
        Ok(is_offered.then(|| Skill { name: name.into(), description, folder }))
    }
}

fn candidates(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_skill = |folder: &Path| folder.join(FILE_NAME).symlink_metadata().is_ok();
    if is_skill(folder) {
        return Ok(vec![folder.to_owned()]);
    }
    let entries = fs::read_dir(folder)?.flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut found: Vec<_> = shown.map(|entry| entry.path()).filter(|it| is_skill(it)).collect();
    found.sort();
    Ok(found)
}
