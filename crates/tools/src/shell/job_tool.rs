//! What the model hears of its jobs, and `bash_job`, with which it reads and stops them.
//!
//! All that is said of a job's state is a line that starts `[ID `. So the conversation shows what the
//! model believes, also to a process that knows nothing of the job.

use std::{collections::BTreeMap, io, mem, sync::Arc, time::Duration};

use runstream_agent::{
    ConversationScope, InvalidArguments, RunContext, Tool, ToolContext, ToolFuture, ToolOutput,
    ToolSpec,
};
use runstream_protocol::{Message, PartKind, Role};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    Mode,
    command::ShellCommand,
    jobs::{ID_DIGITS, ID_PREFIX, Job, Jobs, Progress},
};

const NAME: &str = "bash_job";
const RUNNING: &str = "is running in the background";
const GONE: &str = "is gone, with its output. A job ends when the user stops it, when Runstream \
                    exits, and when the conversation is left idle. It does not follow a fork or a \
                    move to another server.";
/// A new job's call returns once its first output has paused, or else after `START_WAIT`.
const START_WAIT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(400);
const MAX_WAIT_SECONDS: f64 = 300.0;

/// Carries out a call of `bash` that has set `background`.
pub(super) async fn start(
    jobs: &Arc<Jobs>,
    mut command: ShellCommand,
    scope: &ConversationScope,
    context: &ToolContext,
) -> io::Result<ToolOutput> {
    let workspace = command.root.common.as_ref().map(|_| command.root.path.display().to_string());
    let has_own_ports = matches!(command.mode, Mode::Sandboxed) && !command.settings.network;
    if command.settings.jobs.count == 0 {
        return Err(io::Error::other(
            "the setting `shell.background` allows none in the background",
        ));
    } else if workspace.is_some() && !has_own_ports {
        return Err(io::Error::other(
            "commands here have the server's own network, where other users would reach its ports, \
             so none can stay in the background",
        ));
    }
    let is_outside = matches!(command.mode, Mode::Outside) && !command.settings.network;
    let user = workspace.or_else(|| context.user().map(Into::into));
    jobs.share_sandbox(&mut command).await?;
    let job = jobs.start(command, user, scope.ended()).map_err(io::Error::other)?;
    // The model never learns the id if this call is cancelled.
    let unclaimed = job.stop.clone().drop_guard();
    let mut progress = job.progress.subscribe();
    let settled = async {
        drop(progress.wait_for(|it| !it.unread.is_empty() || it.end.is_some()).await);
        while job.is_running() && timeout(PAUSE, progress.changed()).await.is_ok() {}
    };
    let _ = timeout(START_WAIT, settled).await;
    let (output, has_ended) = take_output(&job);
    context.output(&output);
    if has_ended {
        let mut end = None;
        job.progress.send_modify(|it| end = it.end.replace(Err(io::ErrorKind::NotFound.into())));
        return Ok(end.ok_or(io::ErrorKind::NotFound)??.into_result(context));
    }
    unclaimed.disarm();
    let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
    let reach = if is_outside { " Only commands outside the sandbox reach its ports." } else { "" };
    Ok(ToolOutput::streamed(format!("{gap}[{} {RUNNING}.{reach}]", job.id)))
}

/// What it has written since this was last asked, and whether that is the last.
fn take_output(job: &Job) -> (String, bool) {
    let mut taken = Default::default();
    job.progress.send_modify(|Progress { unread, dropped, end }| {
        let output = match mem::take(dropped) {
            0 => mem::take(unread),
            bytes => format!("[{bytes} earlier bytes were not kept.]\n{}", mem::take(unread)),
        };
        taken = (output, end.is_some());
    });
    taken
}

/// What follows a job's id.
fn state(progress: &Progress) -> String {
    match &progress.end {
        None => RUNNING.into(),
        Some(Ok(exit)) => format!("has ended: {}", exit.status()),
        Some(Err(error)) => format!("has ended: {error}"),
    }
}

pub(super) struct JobTool(ToolSpec);

#[derive(Deserialize)]
struct Arguments {
    id: String,
    stop: Option<bool>,
    wait: Option<f64>,
    until: Option<String>,
}

impl JobTool {
    pub(super) fn new() -> Self {
        let parameters = json!({
            "type": "object",
            "properties": {
                "id": {"type": "string"},
                "wait": {
                    "type": "number",
                    "minimum": 0,
                    "maximum": MAX_WAIT_SECONDS,
                    "description": "First wait up to this many seconds for it to end",
                },
                "until": {"type": "string", "description": "Stop waiting when its new output has this text"},
                "stop": {"type": "boolean", "description": "Kill it"},
            },
            "required": ["id"],
        });
        let description =
            "Read the new output of a job that bash left in the background, or stop it.";
        let mut spec = ToolSpec::new(NAME, description, parameters);
        spec.retry_safe = true;
        spec.timeout = Some(Duration::from_secs_f64(2.0 * MAX_WAIT_SECONDS));
        Self(spec)
    }
}

async fn read(job: &Job, arguments: &Arguments, context: &ToolContext) -> ToolOutput {
    let mut progress = job.progress.subscribe();
    let until = arguments.until.as_deref().filter(|text| !text.is_empty());
    let seconds = arguments.wait.unwrap_or(if until.is_some() { 30.0 } else { 0.0 });
    let has_come =
        |it: &Progress| it.end.is_some() || until.is_some_and(|text| it.unread.contains(text));
    let wait = Duration::from_secs_f64(seconds.clamp(0.0, MAX_WAIT_SECONDS));
    drop(timeout(wait, progress.wait_for(has_come)).await);
    let is_stopped = arguments.stop == Some(true) && job.is_running();
    if is_stopped {
        job.kill().await;
    }
    let (output, has_ended) = take_output(job);
    let mut lines = vec![output.strip_suffix('\n').unwrap_or(&output).to_owned()];
    lines.retain(|text| !text.is_empty());
    let state = match &*progress.borrow() {
        _ if !has_ended => RUNNING.into(),
        _ if is_stopped => "was stopped".into(),
        ended => {
            lines.extend(ended.end.iter().flatten().flat_map(|exit| exit.report_notes(context)));
            state(ended)
        }
    };
    if has_ended {
        job.stop.cancel();
    }
    lines.push(format!("[{} {state}.]", job.id));
    ToolOutput::text(lines.join("\n"))
}

impl Tool for JobTool {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_> {
        Box::pin(async move {
            let arguments: Arguments = serde_json::from_value(arguments)
                .map_err(|error| InvalidArguments(error.to_string()))?;
            let jobs = Jobs::of(context.dependency()?).list();
            if let Some(job) = jobs.iter().find(|job| job.id == arguments.id) {
                return Ok(read(job, &arguments, &context).await);
            }
            let ids: Vec<_> = jobs.iter().map(|job| job.id.as_str()).collect();
            let ids = if ids.is_empty() { "none".into() } else { ids.join(", ") };
            Err(format!(
                "There is no such job. If there was, it has been read to its end, or it {GONE} The \
                 conversation's jobs are: {ids}."
            )
            .into())
        })
    }

    fn notice(&self, run: &RunContext, view: &[Message]) -> Option<String> {
        let mut believed = beliefs(view);
        let mut lines = Vec::new();
        for job in Jobs::of(run.dependency().ok()?).list() {
            let (id, progress) = (&job.id, job.progress.borrow());
            match (believed.remove(id.as_str()), progress.end.is_none()) {
                // A sub-agent or another branch has started it, or its start is in a summary.
                (None, true) => lines.push(format!("[{id} {RUNNING}, from earlier.]")),
                (Some(true), false) => {
                    lines.push(format!("[{id} {}. {NAME} has its last output.]", state(&progress)));
                }
                _ => {}
            }
        }
        let gone = believed.iter().filter(|(_, is_running)| **is_running);
        lines.extend(gone.map(|(id, _)| format!("[{id} {GONE}]")));
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

/// For each job that the model has heard of, whether it was last said to be running.
fn beliefs(view: &[Message]) -> BTreeMap<&str, bool> {
    let parts = view.iter().filter(|it| it.role != Role::Assistant).flat_map(|it| &it.parts);
    let said = parts.filter_map(|part| match &part.kind {
        PartKind::ToolResult(result) if result.tool.contains("bash") => {
            result.output.rsplit('\n').next()
        }
        PartKind::Text { text, .. } if read_line(text).is_some() => Some(text.as_str()),
        _ => None,
    });
    said.flat_map(str::lines).filter_map(read_line).collect()
}

fn read_line(line: &str) -> Option<(&str, bool)> {
    let (id, rest) = line.strip_prefix('[')?.split_at_checked(ID_PREFIX.len() + ID_DIGITS)?;
    let is_id = id.strip_prefix(ID_PREFIX)?.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| (id, rest.trim_start().starts_with(RUNNING)))
}
