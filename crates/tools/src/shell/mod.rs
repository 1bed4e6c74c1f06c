//! `bash`, and `bash_job` for the commands that it leaves in the background.

mod command;
mod environment;
mod job_tool;
mod jobs;
mod kinds;
mod notes;
mod output;
mod subject;
mod words;
mod wrappers;

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub(crate) use environment::Variables;
pub use jobs::Job;
use runstream_agent::{
    ConversationScope, InvalidArguments, Subject, Tool, ToolContext, ToolFuture, ToolOutput,
    ToolSpec,
};
use runstream_protocol::Level;
use serde_json::{Value, json};

use self::{command::ShellCommand, job_tool::JobTool, jobs::Jobs};
use crate::{
    environment::Environment,
    files::Root,
    sandbox::{self, Limits},
};

/// Linux takes no longer argument.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;
const OUTSIDE: &str = "outside_sandbox";
const BACKGROUND: &str = "background";

#[derive(Clone, Debug, Default)]
pub(crate) struct ShellSettings {
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) network: bool,
    pub(crate) limits: Limits,
    pub(crate) unconfined: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) environment: Environment,
    pub(crate) jobs: jobs::Limits,
}

pub(crate) struct Bash {
    spec: ToolSpec,
    root: Arc<Root>,
    settings: Arc<ShellSettings>,
    has_warned: AtomicBool,
}

/// How one call runs.
enum Mode {
    Sandboxed,
    /// It has asked to leave the sandbox.
    Outside,
    /// The settings turn the sandbox off.
    Unconfined,
    /// The system has no sandbox, for this reason.
    Unavailable(String),
}

impl Bash {
    pub(crate) fn new(root: Arc<Root>, settings: ShellSettings) -> Self {
        let mut parameters = json!({
            "type": "object",
            "properties": {"command": {"type": "string"}},
            "required": ["command"],
        });
        if !settings.unconfined {
            let description = "Ask the user to let it run outside the sandbox, if that stopped it";
            parameters["properties"][OUTSIDE] =
                json!({"type": "boolean", "description": description});
        }
        let mut description =
            "Run a bash command. Each call starts afresh in the root folder, has no \
                               input, and stops whatever it left in the background when it ends."
                .to_owned();
        if settings.jobs.count > 0 {
            description += " To keep a server or a watcher running, set `background`.";
            let description = "Return at once, and leave it running as a job. Later commands reach \
                               its ports on localhost. It ends with the conversation.";
            parameters["properties"][BACKGROUND] =
                json!({"type": "boolean", "description": description});
        }
        let mut spec = ToolSpec::new("bash", description, parameters);
        (spec.needs_approval, spec.timeout) = (true, settings.timeout);
        Self { spec, root, settings: Arc::new(settings), has_warned: AtomicBool::new(false) }
    }

    fn mode(&self, arguments: &Value) -> Mode {
        if self.settings.unconfined {
            Mode::Unconfined
        } else if arguments[OUTSIDE] == true {
            Mode::Outside
        } else {
            sandbox::check().map_or_else(Mode::Unavailable, |()| Mode::Sandboxed)
        }
    }

    async fn run(
        &self,
        script: &str,
        arguments: &Value,
        context: &ToolContext,
    ) -> io::Result<ToolOutput> {
        let (root, mode) = (self.root.placed()?, self.mode(arguments));
        let is_background = arguments[BACKGROUND] == true;
        check_apart(&mode, root.common.is_some()).map_err(io::Error::other)?;
        if let Mode::Unavailable(why) = &mode
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            context.log(Level::Warn, "The shell is not sandboxed", no_sandbox(why));
        }
        let scope = context.dependency::<ConversationScope>().cloned().unwrap_or_default();
        let jobs = Jobs::of(&scope);
        let (script, settings) = (script.to_owned(), self.settings.clone());
        let mut command =
            ShellCommand { script, mode, root, settings, shared: None, is_background };
        if is_background {
            return job_tool::start(&jobs, command, &scope, context).await;
        }
        jobs.share_sandbox(&mut command).await?;
        let exit = command.run(&|text| context.output(text), context.cancellation()).await?;
        Ok(exit.into_result(context))
    }
}

/// Only the sandbox keeps a command in a private workspace from the others, and whoever approves a
/// call there may be the very user whom it is to keep out.
fn check_apart(mode: &Mode, is_private: bool) -> Result<(), String> {
    match mode {
        Mode::Outside if is_private => {
            Err("a run with a private workspace cannot leave the sandbox".into())
        }
        Mode::Unavailable(why) if is_private => Err(format!(
            "this system has no sandbox ({why}), so a command could read others' files. If that is \
             meant, set `shell.sandbox = false`"
        )),
        _ => Ok(()),
    }
}

fn no_sandbox(why: &str) -> String {
    format!(
        "This system has no sandbox: {why}. A command can read what you can and use the network, \
         so a rule that allows every command counts only with the setting `shell.sandbox = false`."
    )
}

impl Tool for Bash {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_> {
        Box::pin(async move {
            let missing = || InvalidArguments("`command` must be a string.".into());
            let script = arguments["command"].as_str().ok_or_else(missing)?;
            if script.len() > MAX_COMMAND_BYTES {
                return Err("The command is over 128 KiB. Write it to a file, and run that.".into());
            }
            let ran = self.run(script, &arguments, &context).await;
            ran.map_err(|error| format!("Cannot run the command: {error}.").into())
        })
    }

    fn companion(&self) -> Option<Arc<dyn Tool>> {
        (self.settings.jobs.count > 0).then(|| Arc::new(JobTool::new()) as _)
    }

    fn subject(&self, arguments: &Value) -> Option<Subject> {
        let mode = self.mode(arguments);
        let mut subject = subject::of_script(arguments["command"].as_str()?);
        if let Some(pattern) = kinds::pattern(&subject.parts, matches!(mode, Mode::Sandboxed)) {
            subject = subject.of_kind(pattern);
        }
        let is_private = || self.root.placed().map_or(true, |root| root.common.is_some());
        Some(match mode {
            Mode::Sandboxed | Mode::Unconfined => subject,
            // The call will fail, so nobody need be asked about it.
            _ if is_private() => subject,
            Mode::Unavailable(why) => subject.needs_narrow_rule(no_sandbox(&why)),
            Mode::Outside => subject.needs_person(
                "It would run outside the sandbox, with your files, variables and network. The \
                 settings `shell.network`, `shell.readable` and `shell.writable` widen the sandbox.",
            ),
        })
    }
}
