//! An agent's open calls, and through them its sub-agents.

use std::{collections::HashSet, iter};

use runstream_protocol::{
    CallId, DelegationId, EventKind, FailureKind, InputReason, Part, Scope, Timestamp,
};
use serde_json::Value;

use super::{
    Scene,
    notes::{remark, wanted},
    recent::Recent,
    tools::{self, brief},
    units::{count, duration},
};
use crate::text::{Line, theme::*};

/// How much of the arguments being written is searched for a title.
const DRAFT_BYTES: usize = 512;
/// Without live redrawing, a running tool's latest line is shown this often.
const PROGRESS_MS: u64 = 2_000;
/// Quicker calls do not show their time.
const NOTABLE_MS: u64 = 100;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Activity {
    #[default]
    Idle,
    Working,
    Thinking,
    Writing,
    Retrying {
        wait_ms: u64,
    },
}

#[derive(Default)]
pub(super) struct Agent {
    pub(super) activity: Activity,
    /// When the step, or the wait for a retry, began.
    pub(super) since: Timestamp,
    /// The end of this step's text.
    pub(super) said: Recent,
    pub(super) calls: Vec<Call>,
    fallback: u32,
    calls_made: u64,
    /// How many attempts at a summary have failed in a row.
    failed_summaries: u32,
    /// The attempt has shown calls that its provider ran.
    pub(super) has_provider_calls: bool,
}

pub(super) enum Phase {
    Drafting {
        start: String,
        bytes: usize,
    },
    Queued,
    Waiting(InputReason),
    Running,
    /// The model's provider runs it. It is provisional until its response is logged.
    AtProvider {
        is_logged: bool,
    },
    Delegated(Box<Delegation>),
}

pub(super) struct Delegation {
    id: DelegationId,
    /// The agent's name, numbered if it has several tasks at once.
    name: String,
    pub(super) agent: Agent,
}

pub(super) struct Call {
    id: CallId,
    arguments: Value,
    pub(super) title: Line,
    pub(super) phase: Phase,
    pub(super) since: Timestamp,
    pub(super) output: Recent,
    progress_at: Timestamp,
}

impl Call {
    fn new(id: &CallId, tool: &str, time: Timestamp) -> Self {
        Self {
            id: id.clone(),
            arguments: Value::Null,
            title: tools::title(tool, &Value::Null),
            phase: Phase::Queued,
            since: time,
            output: Recent::default(),
            progress_at: time,
        }
    }

    fn delegation(&mut self) -> Option<&mut Delegation> {
        match &mut self.phase {
            Phase::Delegated(delegation) => Some(delegation),
            _ => None,
        }
    }
}

/// The id of a made-up call for a sub-agent that began before the reader joined.
fn stand_in(id: &DelegationId) -> CallId {
    id.as_str().into()
}

impl Agent {
    pub(super) fn apply(&mut self, kind: &EventKind, scene: &mut Scene<'_>) {
        if let EventKind::CompactionFailed { error, .. } = kind {
            self.failed_summaries = self.failed_summaries.saturating_add(1);
            scene.failed_summary(self.failed_summaries, &error.message);
        } else {
            self.failed_summaries = 0;
        }
        scene.note(kind);
        self.follow_provider(kind, scene);
        if let Some(supersedes) = kind.supersedes() {
            self.drop_provisional(supersedes.scope());
        }
        self.follow_step(kind, scene);
        self.follow_calls(kind, scene);
        self.follow_results(kind, scene);
    }

    fn follow_provider(&mut self, kind: &EventKind, scene: &mut Scene<'_>) {
        match kind {
            EventKind::ProviderToolCalled { call, .. } => {
                self.has_provider_calls = true;
                let phase = Phase::AtProvider { is_logged: false };
                self.enter(&call.call_id, &call.tool, &call.arguments, phase, scene);
            }
            EventKind::ProviderToolCompleted { result, .. } => {
                self.has_provider_calls = true;
                scene.provider_result(
                    &self.remove(&result.call_id, &result.tool, scene.time).title,
                    result,
                );
            }
            EventKind::AssistantMessage { message, .. } => {
                if !self.has_provider_calls {
                    let missed = message.parts.iter().filter_map(Part::provider_event);
                    missed.for_each(|kind| self.follow_provider(&kind, scene));
                }
                for call in &mut self.calls {
                    if let Phase::AtProvider { is_logged } = &mut call.phase {
                        *is_logged = true;
                    }
                }
                scene.attachments(message);
            }
            _ => {}
        }
    }

    /// Shows the calls that will now never report.
    pub(super) fn abandon(self, scene: &mut Scene<'_>) {
        for call in self.calls {
            scene.call("■", YELLOW, &call.title, &remark("unfinished", YELLOW));
        }
    }

    fn follow_step(&mut self, kind: &EventKind, scene: &mut Scene<'_>) {
        match kind {
            EventKind::RunStarted { .. } => self.begin(Activity::Working, scene.time),
            EventKind::StepStarted { model, fallback, .. } => {
                if std::mem::replace(&mut self.fallback, *fallback) < *fallback {
                    scene.fallback(model);
                }
                self.begin(Activity::Working, scene.time);
            }
            EventKind::ReasoningDelta { .. } => self.activity = Activity::Thinking,
            EventKind::TextDelta { text, .. } => {
                self.activity = Activity::Writing;
                self.said.push(text);
            }
            EventKind::StepDiscarded { retry_in_ms, .. } => {
                self.begin(Activity::Retrying { wait_ms: *retry_in_ms }, scene.time);
            }
            EventKind::RunResumed { .. } => {
                self.begin(Activity::Working, scene.time);
                for call in &mut self.calls {
                    if matches!(call.phase, Phase::Running) {
                        call.phase = Phase::Queued;
                    }
                }
            }
            EventKind::AssistantMessage { message, .. } => {
                self.begin(Activity::Working, scene.time);
                for call in message.tool_calls() {
                    self.calls_made += 1;
                    self.enter(&call.call_id, &call.tool, &call.arguments, Phase::Queued, scene);
                }
            }
            EventKind::RunCompleted { .. } => self.begin(Activity::Idle, scene.time),
            _ => {}
        }
    }

    fn begin(&mut self, activity: Activity, time: Timestamp) {
        (self.activity, self.since) = (activity, time);
    }

    fn drop_provisional(&mut self, scope: Scope<'_>) {
        // A call's output goes with the call, once its result is drawn.
        if let Scope::Call(_) = scope {
            return;
        }
        self.said = Recent::default();
        self.has_provider_calls = false;
        self.calls.retain(|call| {
            !matches!(call.phase, Phase::Drafting { .. } | Phase::AtProvider { is_logged: false })
        });
        if scope == Scope::Run {
            self.calls.iter_mut().for_each(|call| call.output = Recent::default());
        }
    }

    fn follow_calls(&mut self, kind: &EventKind, scene: &mut Scene<'_>) {
        let is_live = scene.options.is_live();
        match kind {
            EventKind::ToolInputDelta { call_id, tool, text, .. } => {
                let call = self.call(call_id, tool, scene.time);
                if matches!(call.phase, Phase::Queued) {
                    call.phase = Phase::Drafting { start: String::new(), bytes: 0 };
                }
                if let Phase::Drafting { start, bytes } = &mut call.phase {
                    if *bytes < DRAFT_BYTES {
                        start.push_str(&text[..text.floor_char_boundary(DRAFT_BYTES)]);
                        call.title = tools::partial_title(tool, start);
                    }
                    *bytes += text.len();
                }
            }
            EventKind::InputRequested { call_id, tool, arguments, reason, .. } => {
                let call = self.enter(call_id, tool, arguments, Phase::Waiting(*reason), scene);
                if !is_live {
                    scene.call("?", YELLOW, &call.title, &wanted(*reason));
                }
            }
            EventKind::InputReceived { call_id, .. } => {
                if let Some(call) = self.calls.iter_mut().find(|call| call.id == *call_id) {
                    call.phase = Phase::Queued;
                }
            }
            EventKind::ToolCalled { call_id, tool, arguments, .. } => {
                let call = self.enter(call_id, tool, arguments, Phase::Running, scene);
                if !is_live {
                    scene.call("▸", CYAN, &call.title, &Line::default());
                }
            }
            EventKind::ToolOutputDelta { call_id, text, .. } if scene.options.show_tool_output => {
                let Some(call) = self.calls.iter_mut().find(|call| call.id == *call_id) else {
                    return;
                };
                call.output.push(text);
                if !is_live
                    && scene.time.millis_since(call.progress_at) >= PROGRESS_MS
                    && let Some(line) = call.output.last(1).next()
                {
                    call.progress_at = scene.time;
                    let title = call.title.clone().clip(scene.page.width / 3);
                    scene.call("…", DIM, &title, &remark(&brief(line), DIM));
                }
            }
            EventKind::DelegationStarted { delegation_id, call_id, agent, task, .. } => {
                let call = self.delegate(delegation_id, call_id, agent, scene.time);
                call.title.push(&format!(" {}", brief(task)), PLAIN);
                // Plain output has announced the call already, but not a number after its name.
                if is_live || call.delegation().is_some_and(|it| it.name != *agent) {
                    scene.call("▸", MAGENTA, &call.title, &Line::default());
                }
            }
            EventKind::DelegationEvent { delegation_id, event, .. } => {
                if self.delegation(delegation_id).is_none() {
                    self.delegate(delegation_id, &stand_in(delegation_id), "sub-agent", scene.time);
                }
                if let Some(delegation) = self.delegation(delegation_id) {
                    scene.path.push(delegation.name.clone());
                    delegation.agent.apply(&event.kind, scene);
                    scene.path.pop();
                }
            }
            EventKind::DelegationCompleted { delegation_id, .. } => {
                let stand_in = stand_in(delegation_id);
                self.calls.retain(|call| call.id != stand_in);
            }
            _ => {}
        }
    }

    fn follow_results(&mut self, kind: &EventKind, scene: &mut Scene<'_>) {
        let took =
            |ms: u64| remark(&if ms < NOTABLE_MS { String::new() } else { duration(ms) }, DIM);
        match kind {
            EventKind::ToolCompleted { call_id, tool, output, files, duration_ms, .. } => {
                let mut call = self.remove(call_id, tool, scene.time);
                let mut outcome =
                    tools::outcome(tool, &call.arguments, output, files, scene.page.color);
                if let Some(delegation) = call.delegation() {
                    outcome.remark = count(delegation.agent.calls_made, "tool call");
                }
                let (mark, style, tone) =
                    if outcome.failed { ("✗", RED, RED) } else { ("✓", GREEN, DIM) };
                let after = remark(&outcome.remark, tone).join(&took(*duration_ms));
                scene.call(mark, style, &call.title, &after);
                // A sub-agent's own calls are kept to a row each, unless they change a file.
                let changes_file = matches!(tool.as_str(), "edit_file" | "write_file");
                if scene.options.show_tool_output && (scene.path.is_empty() || changes_file) {
                    let rows = if outcome.body.len() == 1 || tool == "edit_file" { 3 } else { 1 };
                    scene.details(outcome.body, rows);
                }
            }
            EventKind::ToolFailed { call_id, tool, kind, error, duration_ms, .. } => {
                let (mark, verdict, style) = match kind {
                    FailureKind::UnknownTool => ("✗", "unknown tool", RED),
                    FailureKind::InvalidArguments => ("✗", "invalid arguments", RED),
                    FailureKind::Timeout => ("✗", "timed out", RED),
                    FailureKind::Cancelled => ("■", "cancelled", YELLOW),
                    FailureKind::NotStarted => ("■", "not started", YELLOW),
                    FailureKind::OutcomeUnknown => ("?", "outcome unknown", YELLOW),
                    _ => ("✗", "failed", RED),
                };
                let call = self.remove(call_id, tool, scene.time);
                scene.call(
                    mark,
                    style,
                    &call.title,
                    &remark(verdict, style).join(&took(*duration_ms)),
                );
                scene.details(
                    tools::excerpt(&error.message, 2, 4, |line| Line::new(line, PLAIN)),
                    4,
                );
            }
            EventKind::ToolDenied { call_id, tool, reason, .. } => {
                let call = self.remove(call_id, tool, scene.time);
                scene.call("⊘", YELLOW, &call.title, &remark("denied", YELLOW));
                scene.details(tools::excerpt(reason, 4, 0, |line| Line::new(line, PLAIN)), 4);
            }
            _ => {}
        }
    }

    /// The open call, made up if the reader joined the run after it began.
    fn call(&mut self, id: &CallId, tool: &str, time: Timestamp) -> &mut Call {
        let index = self.calls.iter().position(|call| call.id == *id).unwrap_or_else(|| {
            self.calls.push(Call::new(id, tool, time));
            self.calls.len() - 1
        });
        &mut self.calls[index]
    }

    fn enter(
        &mut self,
        id: &CallId,
        tool: &str,
        arguments: &Value,
        phase: Phase,
        scene: &Scene<'_>,
    ) -> &Call {
        let call = self.call(id, tool, scene.time);
        let (title, arguments) = (tools::title(tool, arguments), arguments.clone());
        *call = Call { title, arguments, phase, ..Call::new(id, tool, scene.time) };
        call
    }

    fn remove(&mut self, id: &CallId, tool: &str, time: Timestamp) -> Call {
        self.since = time;
        match self.calls.iter().position(|call| call.id == *id) {
            Some(index) => self.calls.remove(index),
            None => Call::new(id, tool, time),
        }
    }

    fn delegation(&mut self, id: &DelegationId) -> Option<&mut Delegation> {
        self.calls.iter_mut().filter_map(Call::delegation).find(|open| open.id == *id)
    }

    fn delegate(
        &mut self,
        id: &DelegationId,
        call_id: &CallId,
        agent: &str,
        time: Timestamp,
    ) -> &mut Call {
        let name = self.free_name(&brief(agent));
        let call = self.call(call_id, agent, time);
        (call.title, call.since) = (Line::new(&name, MAGENTA.bold()), time);
        let (id, agent) = (id.clone(), Agent::default());
        call.phase = Phase::Delegated(Box::new(Delegation { id, name, agent }));
        call
    }

    fn free_name(&mut self, agent: &str) -> String {
        let taken: HashSet<_> =
            self.calls.iter_mut().filter_map(Call::delegation).map(|open| &open.name).collect();
        let numbered = (2..).map(|number| format!("{agent} #{number}"));
        let mut names = iter::once(agent.to_owned()).chain(numbered);
        names.find(|name| !taken.contains(name)).unwrap_or_default()
    }
}
