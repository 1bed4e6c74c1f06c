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
/// A tool has the settings that were in force when it was made. Attached and
/// [`readable`](Self::readable) files are shared by all clones and all their tools, but a run
/// that a host has given a private workspace reads no attached file.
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

    /// The files that hold keys, unless [`secret_files`](Self::secret_files) says otherwise.
    pub const SECRET_FILES: &'static [&'static str] = crate::protection::SECRET_FILES;

    /// Opens a folder that exists.
    pub fn open(root: impl AsRef<Path>) -> Result<Self, SetupError> {
        let path = root.as_ref();
        let root = Root::open(path).map_err(|error| {
            SetupError(format!("Cannot use {} as the root folder: {error}.", path.display()))
        })?;
        Ok(Self::in_root(root))
    }

    pub(crate) fn in_root(root: Root) -> Self {
        Self { root: Arc::new(root), uploads: Uploads::default(), shell: Default::default() }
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

    /// Lets `read_file` and `bash` also read this file, or those under this folder. A relative path starts at
    /// the root, and `~` is the home folder.
    pub fn readable(self, path: impl AsRef<Path>) -> Self {
        self.root.grant_reading(path.as_ref());
        self
    }

    /// Lets `bash` alone also read this file or folder, even one that holds keys.
    pub fn shell_readable(mut self, path: impl AsRef<Path>) -> Self {
        self.shell.readable.push(self.root.absolute(path.as_ref()));
        self
    }

    /// Adds entries to [`SECRET_FILES`](Self::SECRET_FILES). Such a file asks before it is read or
    /// changed, is left out of searches, and is hidden from commands in the sandbox.
    ///
    /// An entry is a glob that matches at any depth, unless it starts with `./`, `/` or `~/`. One
    /// that ends in `/` matches all that a folder holds, and one that starts with `!` takes files
    /// off the list. `GLOB:REGEX` counts only the text that the expression matches as secret. The
    /// last entry that matches a file decides.
    pub fn secret_files(
        mut self,
        entries: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, SetupError> {
        let secrets = &mut Arc::make_mut(&mut self.root).protection.secrets;
        *secrets = secrets.with(entries).map_err(SetupError)?;
        Ok(self)
    }

    /// Checks the syntax of an entry for [`secret_files`](Self::secret_files).
    #[doc(hidden)]
    pub fn check_secret_file(entry: &str) -> Result<(), SetupError> {
        crate::protection::check_entry(entry).map_err(SetupError)
    }

    /// Counts this file or folder among those that other programs run later, as Git hooks are: no
    /// command in the sandbox can write it, and the file tools always ask.
    pub fn runs_later(mut self, path: impl AsRef<Path>) -> Self {
        let path = self.root.absolute(path.as_ref());
        Arc::make_mut(&mut self.root).protection.add_run_later(path);
        self
    }

    /// Keeps this file or folder from runs in a private workspace, which can read the rest of the
    /// root. The configuration and the files that it names are kept in this way.
    pub fn operator_only(mut self, path: impl AsRef<Path>) -> Self {
        let path = self.root.absolute(path.as_ref());
        Arc::make_mut(&mut self.root).protection.operators_own.push(path);
        self
    }

    /// Has every run work in the root, also those to which a host would give a private workspace.
    /// Each can then read what the others write and attach.
    pub fn shared(mut self, is_shared: bool) -> Self {
        Arc::make_mut(&mut self.root).is_shared = is_shared;
        self
    }

    /// Keeps the long texts given to [`attach_bytes`](Self::attach_bytes) in this folder, where a
    /// later process can read them too. By default they last as long as the workspace and its tools.
    pub fn upload_dir(mut self, path: impl AsRef<Path>) -> Self {
        let path: PathBuf = self.root.absolute(path.as_ref());
        self.uploads = Uploads::Kept(path.clone());
        self.root.grant_attachment(&path);
        self
    }

    /// Lets commands in the sandbox use this machine's network, with its local ports.
    pub fn network(mut self, enabled: bool) -> Self {
        self.shell.network = enabled;
        self
    }

    /// Stops a command in the sandbox whose processes and temporary files together take more bytes
    /// of memory than this. The default is half of the machine's.
    pub fn shell_memory(mut self, bytes: u64) -> Self {
        self.shell.limits.memory = Some(bytes);
        self
    }

    /// Stops a command in the sandbox that has more processes and threads than this at one time.
    /// The default is 4,096.
    pub fn shell_processes(mut self, count: u32) -> Self {
        self.shell.limits.processes = Some(count);
        self
    }

    /// Turns the sandbox of `bash` on or off. It is on by default.
    pub fn sandbox(mut self, enabled: bool) -> Self {
        self.shell.unconfined = !enabled;
        self
    }

    /// Stops a `bash` command after this long, in place of the agent's tool time-out.
    pub fn shell_timeout(mut self, timeout: Duration) -> Self {
        self.shell.timeout = Some(timeout);
        self
    }

    /// Lets a conversation have this many commands in the background at once. The default is 8.
    /// With 0, `bash` offers no `background`, and comes without the tool `bash_job`.
    pub fn shell_background(mut self, count: usize) -> Self {
        self.shell.jobs.count = count;
        self
    }

    /// Stops the commands in the background once their conversation has been idle for this long.
    /// The default is an hour.
    pub fn shell_background_idle(mut self, time: Duration) -> Self {
        self.shell.jobs.idle = time;
        self
    }

    /// Keeps one more environment variable from `bash`, even outside the sandbox.
    pub fn hide_env(mut self, name: impl Into<String>) -> Self {
        self.shell.environment.hidden.push(name.into());
        self
    }

    /// Lets `bash` inherit a variable. A name that ends in `*` stands for all that start so, except
    /// for providers' keys and what [`hide_env`](Self::hide_env) names.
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
            "bash" => Arc::new(Bash::new(root, self.shell.clone())),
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
