use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use runstream_agent::{Tool, dynamic_tool};
use serde_json::json;

use crate::{
    SetupError,
    attachment::Uploads,
    files::{self, Root},
    shell::{Bash, ShellSettings},
};

/// A folder to work in, and the built-in tools that work there.
///
/// A tool has the shell settings that were in force when it was made. Attached and
/// [`readable`](Self::readable) files are shared by all clones and all their tools.
#[derive(Clone, Debug)]
pub struct Workspace {
    pub(crate) root: Arc<Root>,
    pub(crate) uploads: Uploads,
    shell: ShellSettings,
}

impl Workspace {
    /// The names that [`tool`](Self::tool) takes.
    pub const TOOL_NAMES: &'static [&'static str] =
        &["read_file", "write_file", "edit_file", "glob", "grep", "bash", "ask_user"];

    /// Opens a folder that exists.
    pub fn open(root: impl AsRef<Path>) -> Result<Self, SetupError> {
        let path = root.as_ref();
        let root = Root::open(path).map_err(|error| {
            SetupError(format!("Cannot use {} as the root folder: {error}.", path.display()))
        })?;
        Ok(Self { root: Arc::new(root), uploads: Uploads::default(), shell: Default::default() })
    }

    /// The root, as an absolute path with no links.
    pub fn root(&self) -> &Path {
        &self.root.path
    }

    /// Lets `bash` also write to this file or under this folder, if it exists when a command
    /// starts. A relative path starts at the root, and `~` is the home folder.
    pub fn writable(mut self, path: impl AsRef<Path>) -> Self {
        self.shell.writable.push(self.root.absolute(path.as_ref()));
        self
    }

    /// Lets `read_file` also open this file, or those under this folder. A relative path starts at
    /// the root, and `~` is the home folder.
    pub fn readable(self, path: impl AsRef<Path>) -> Self {
        self.root.grant_reading(path.as_ref());
        self
    }

    /// Keeps the long texts given to [`attach_bytes`](Self::attach_bytes) in this folder, where a
    /// later process can read them too. By default they last as long as the workspace and its tools.
    pub fn upload_dir(mut self, path: impl AsRef<Path>) -> Self {
        let path: PathBuf = self.root.absolute(path.as_ref());
        self.uploads = Uploads::Kept(path.clone());
        self.readable(path)
    }

    /// Turns the limit on where `bash` can write on or off. It is on by default.
    pub fn sandbox(mut self, enabled: bool) -> Self {
        self.shell.unconfined = !enabled;
        self
    }

    /// Stops a `bash` command after this long, in place of the agent's tool time-out.
    pub fn shell_timeout(mut self, timeout: Duration) -> Self {
        self.shell.timeout = Some(timeout);
        self
    }

    /// Keeps one more environment variable from `bash`, beside the providers' keys.
    pub fn hide_env(mut self, name: impl Into<String>) -> Self {
        self.shell.environment.hidden.push(name.into());
        self
    }

    /// Lets `bash` inherit a variable that would be hidden.
    pub fn pass_env(mut self, name: impl Into<String>) -> Self {
        self.shell.environment.passed.push(name.into());
        self
    }

    /// Sets a variable for `bash`.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<OsString>) -> Self {
        self.shell.environment.set.insert(name.into(), value.into());
        self
    }

    /// One built-in tool.
    pub fn tool(&self, name: &str) -> Result<Arc<dyn Tool>, SetupError> {
        let root = self.root.clone();
        Ok(match name {
            "read_file" => files::tool::<files::ReadFile>(root),
            "write_file" => files::tool::<files::WriteFile>(root),
            "edit_file" => files::tool::<files::EditFile>(root),
            "glob" => files::tool::<files::Glob>(root),
            "grep" => files::tool::<files::Grep>(root),
            "bash" => Arc::new(Bash::new(root.path.clone(), self.shell.clone())),
            "ask_user" => ask_user(),
            _ => {
                let names = Self::TOOL_NAMES.join(", ");
                return Err(SetupError(format!(
                    "There is no built-in tool named {name:?}. Choose from: {names}."
                )));
            }
        })
    }

    /// Every built-in tool.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        Self::TOOL_NAMES.iter().filter_map(|name| self.tool(name).ok()).collect()
    }
}

fn ask_user() -> Arc<dyn Tool> {
    let parameters = json!({
        "type": "object",
        "properties": {"question": {"type": "string"}},
        "required": ["question"],
    });
    let description = "Ask the user a question that only they can answer, and wait for the reply.";
    let tool = dynamic_tool("ask_user", description, parameters, |_, _| async {
        Err::<(), _>("Only the user can answer a question.".into())
    });
    Arc::new(tool.as_question())
}
