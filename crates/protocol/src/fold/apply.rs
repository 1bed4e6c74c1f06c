//! How each event changes the state.

use serde_json::Value;

use super::{Call, CallPhase, Delegation, Reply, RunState};
use crate::{
    Answered, CallId, Decision, DelegationId, Ending, Event, EventKind, Finish, InputReason,
    Message, ResumeReason, Role, SetAside, Status, StopReason, Timestamp, ToolResult, Usage,
    history::has_content, legal_history, set_aside::replace_messages,
};

impl RunState {
    /// Takes one more event into account. An event that makes no sense here is passed over, so
    /// that any log can be read; [`check_log`](crate::check_log) is what finds such events.
    pub fn apply(&mut self, event: &Event) {
        self.count_time(event);
        self.last_seq = event.seq;
        match &event.kind {
            EventKind::TextDelta { text } => self.step.text.push_str(text),
            EventKind::ReasoningDelta { text } | EventKind::ToolInputDelta { text, .. } => {
                self.step.other_bytes += text.len();
            }
            _ => self.apply_lifecycle(event),
        }
    }

    fn count_time(&mut self, event: &Event) {
        let idle = self.last_seq == 0
            || self.rest.is_some()
            || matches!(event.kind, EventKind::RunResumed { .. })
            || self.waits_only_for_input();
        if !idle {
            let elapsed = event.time.millis_since(self.last_time);
            self.summary.duration_ms = self.summary.duration_ms.saturating_add(elapsed);
        }
        self.last_time = event.time;
    }

    fn apply_lifecycle(&mut self, event: &Event) {
        self.apply_outside(&event.kind);
        if event.kind.supersedes_all() {
            (self.step.text, self.step.other_bytes) = (String::new(), 0);
        }
        match &event.kind {
            EventKind::RunStarted { input, options, context, session_id, user, format, .. } => {
                self.outside = format.as_ref().map(|_| Box::default());
                self.run_id = event.run_id.clone();
                self.options = (!crate::is_default(&**options)).then(|| options.clone());
                self.user.clone_from(user);
                self.approved = options.approved.clone();
                (self.context, self.session_id) = (context.clone(), session_id.clone());
                let input = legal_history(input.clone());
                let tokens = input.iter().map(Message::estimated_tokens);
                self.view_tokens = tokens.fold(self.view_tokens, u64::saturating_add);
                self.view_mut().extend(input);
                self.turn_start =
                    self.view.iter().rposition(|it| it.role == Role::User).unwrap_or(0);
            }
            EventKind::StepStarted {
                step,
                model,
                fallback,
                estimated_input_tokens,
                last,
                instructions,
                tool_definitions,
                settings,
                continues: _,
                left_out: _,
            } => {
                self.step.instructions = instructions.clone().or(self.step.instructions.take());
                self.step.tool_definitions =
                    tool_definitions.clone().or(self.step.tool_definitions.take());
                self.step.settings = settings.as_ref().filter(|it| !it.configured).cloned();
                self.step.model.clone_from(model);
                self.step.is_last = *last;
                self.step.estimated_input_tokens = *estimated_input_tokens;
                self.summary.steps += u32::from(*step != self.step.number);
                if *fallback != self.step.fallback {
                    self.step.discards.clear();
                }
                (self.step.number, self.step.fallback) = (*step, *fallback);
                (self.step.in_flight, self.step.compacted) = (true, false);
            }
            EventKind::StepDiscarded { error, usage, .. } => {
                self.end_attempt(*usage);
                self.step.discards.push(error.clone());
            }
            EventKind::AssistantMessage { message, finish, usage, synthetic, cut_off, error } => {
                self.end_attempt(*usage);
                self.step.discards.clear();
                self.step.answered += u32::from(!synthetic && !self.continues_step());
                self.cut_off.clone_from(cut_off);
                let (finish, synthetic) = (*finish, *synthetic);
                let error = error.clone().filter(|_| finish != Finish::Refusal);
                self.reply = Some(Reply { finish, synthetic, error });
                self.take_response(message, usage, event.time);
            }
            EventKind::UserMessage { message, source, unanswered } => {
                self.note_user_message(message, *source, *unanswered);
            }
            EventKind::ContextCompacted { summary, through, tokens_after, usage, .. } => {
                let older = 0..(*through).min(self.view.len());
                self.shorten_view(older.end, |view| {
                    replace_messages(view, older, Self::summary_message(summary))
                });
                (self.view_tokens, self.view_measured) = (*tokens_after, true);
                self.summary.usage += *usage;
                self.step.compacted = true;
            }
            EventKind::CompactionFailed { usage, .. } => {
                self.summary.usage += *usage;
                self.step.compacted = true;
            }
            EventKind::ContextSetAside { parts, .. } => self.set_aside(parts),
            EventKind::RunPaused { .. } => self.rest = Some(ResumeReason::Input),
            EventKind::RunSuspended {} => self.rest = Some(ResumeReason::Handover),
            EventKind::RunResumed { usage, .. } => {
                self.rest = None;
                self.end_attempt(usage.unwrap_or_default());
                for call in &mut self.calls {
                    if let CallPhase::Running { retry_safe } = call.phase {
                        call.phase = CallPhase::Interrupted { retry_safe };
                    }
                }
            }
            EventKind::RunSummary { stop_reason, duration_ms, .. } => {
                self.summarised = Some(*stop_reason);
                self.summary.duration_ms = *duration_ms;
                // The clock stops here, so the totals stay those that the summary gave.
                self.rest = Some(ResumeReason::Crash);
            }
            EventKind::RunCompleted { status, stop_reason, error, .. } => {
                // A newer version may have other reasons to cancel.
                let cancelled = *status == Status::Cancelled;
                let stop_reason = if cancelled { StopReason::Cancelled } else { *stop_reason };
                self.ending = Some(Ending { stop_reason, error: error.clone() });
            }
            _ => self.apply_to_call(event),
        }
    }

    fn set_aside(&mut self, parts: &[SetAside]) {
        let size = |view: &[Message]| view.iter().map(Message::estimated_tokens).sum::<u64>();
        let before = size(&self.view);
        for part in parts {
            let end = if let SetAside::Messages { end, .. } = part { *end } else { 0 };
            self.shorten_view(end, |view| part.apply(view));
        }
        self.view_tokens = self.view_tokens.saturating_add(size(&self.view)).saturating_sub(before);
    }

    /// `change` may put fewer messages in place of those before `end`.
    fn shorten_view(&mut self, end: usize, change: impl FnOnce(&mut Vec<Message>)) {
        let last_affected = self.turn_start.max(end.saturating_sub(1));
        let from_end = self.view.len().saturating_sub(last_affected);
        change(self.view_mut());
        self.turn_start = self.view.len().saturating_sub(from_end);
    }

    fn end_attempt(&mut self, usage: Usage) {
        self.summary.usage += usage;
        self.step.in_flight = false;
    }

    fn continues_step(&self) -> bool {
        self.outside.as_ref().is_some_and(|outside| outside.continues)
    }

    fn take_response(&mut self, message: &Message, usage: &Usage, time: Timestamp) {
        if !self.continues_step() {
            self.output.clear();
        }
        self.output += &message.text();
        if !usage.estimated && usage.input_tokens > 0 {
            (self.view_tokens, self.view_measured) = (usage.input_tokens, true);
        }
        let open_before = self.calls.len();
        let new = |request| Call {
            request,
            edited: None,
            phase: CallPhase::New,
            since: time,
            answered: None,
        };
        self.calls.extend(message.tool_calls().cloned().map(new));
        self.summary.tool_calls += (self.calls.len() - open_before) as u32;
        if let Some(response) = self.deferred.first_mut() {
            // Only an outside agent writes on while calls are open.
            response.parts.extend_from_slice(&message.parts);
        } else if !self.calls.is_empty() {
            self.deferred = vec![message.clone()];
            self.corrections = 0;
        } else if has_content(message) {
            self.add_message(message.clone());
        }
    }

    fn apply_to_call(&mut self, event: &Event) {
        match &event.kind {
            EventKind::InputRequested { call_id, arguments, .. } => {
                self.note_arguments(call_id, arguments);
                if let Some(request) = event.kind.input_request() {
                    self.advance(call_id, CallPhase::Waiting(request), event.time);
                }
            }
            EventKind::InputReceived { call_id, decision } => self.decide(call_id, decision),
            EventKind::ToolCalled { call_id, arguments, retry_safe, .. } => {
                self.note_arguments(call_id, arguments);
                self.advance(call_id, CallPhase::Running { retry_safe: *retry_safe }, event.time);
            }
            EventKind::ToolCompleted { call_id, tool, output, files, .. } => {
                let result = ToolResult::new(call_id.clone(), tool, output, false);
                self.settle(ToolResult { files: files.clone(), ..result });
            }
            EventKind::ToolFailed { call_id, tool, error, .. } => {
                self.settle(ToolResult::new(call_id.clone(), tool, &error.message, true));
            }
            EventKind::ToolDenied { call_id, tool, reason } => {
                self.settle(ToolResult::new(
                    call_id.clone(),
                    tool,
                    format!("Denied: {reason}"),
                    true,
                ));
            }
            EventKind::DelegationStarted { delegation_id, call_id, task, .. } => {
                let state = Self::new(delegation_id.as_str().into(), Vec::new());
                let (id, task) = (delegation_id.clone(), task.clone());
                let delegation = Delegation { id, task, state, reported: false };
                self.advance(call_id, CallPhase::Delegated(Box::new(delegation)), event.time);
            }
            EventKind::DelegationEvent { delegation_id, event } => {
                self.apply_to_delegation(delegation_id, event);
            }
            EventKind::DelegationCompleted { delegation_id, .. } => {
                if let Some(delegation) = find_delegation(&mut self.calls, delegation_id) {
                    delegation.reported = true;
                }
            }
            _ => {}
        }
    }

    /// A hook may have changed them.
    fn note_arguments(&mut self, call_id: &CallId, arguments: &Value) {
        if let Some(call) = find_open(&mut self.calls, call_id)
            && call.arguments() != arguments
        {
            call.edited = Some(arguments.clone());
        }
    }

    fn advance(&mut self, call_id: &CallId, phase: CallPhase, time: Timestamp) {
        if let Some(call) = find_open(&mut self.calls, call_id) {
            call.answered.take_if(|_| matches!(phase, CallPhase::Running { .. }));
            (call.phase, call.since) = (phase, time);
        }
    }

    fn decide(&mut self, call_id: &CallId, decision: &Decision) {
        let Some(call) = find_open(&mut self.calls, call_id) else { return };
        let CallPhase::Waiting(request) = &call.phase else { return };
        let mut decision = decision.clone();
        if let Some(fields) = decision.fields() {
            self.options.get_or_insert_default().fields.clone_from(fields);
        }
        let is_approved = matches!(decision, Decision::Approve { .. });
        if request.reason == InputReason::Elicitation
            || request.reason.is_from_tool() && is_approved
        {
            // A tool that stood in for the one called has passed the gate in its own name only.
            let stood_in = request.tool != call.request.tool;
            call.answered = Some(Box::new(Answered { request: request.clone(), decision }));
            call.phase =
                if stood_in { CallPhase::New } else { CallPhase::Decided(Decision::approve()) };
            return;
        }
        if let Decision::Approve { arguments, always, .. } = &mut decision {
            arguments.take_if(|given| *given == request.arguments);
            call.edited = arguments.clone().or(call.edited.take());
            self.approved.extend(request.rule.clone().filter(|_| *always));
        }
        call.phase = CallPhase::Decided(decision);
    }

    /// The response and its results enter the history together, in call order, with the last result.
    fn settle(&mut self, result: ToolResult) {
        let Some(call) = find_open(&mut self.calls, &result.call_id) else { return };
        call.phase = CallPhase::Done(result);
        if self.calls.iter().any(Call::is_open) {
            return;
        }
        let results = self.calls.drain(..).filter_map(|call| match call.phase {
            CallPhase::Done(result) => Some(result.into()),
            _ => None,
        });
        let results = Message::new(Role::Tool, results.collect());
        let mut joining = std::mem::take(&mut self.deferred);
        joining.insert(joining.len().min(1), results);
        joining.into_iter().for_each(|message| self.add_message(message));
        self.reply = None;
    }

    fn apply_to_delegation(&mut self, id: &DelegationId, event: &Event) {
        let Some(delegation) = find_delegation(&mut self.calls, id) else { return };
        let child = &mut delegation.state;
        let (before, approved_before) = (child.summary, child.approved.len());
        child.apply(event);
        self.summary.steps += child.summary.steps - before.steps;
        self.summary.tool_calls += child.summary.tool_calls - before.tool_calls;
        match event.kind.innermost() {
            EventKind::AssistantMessage { usage, .. }
            | EventKind::StepDiscarded { usage, .. }
            | EventKind::ContextCompacted { usage, .. }
            | EventKind::CompactionFailed { usage, .. }
            | EventKind::RunResumed { usage: Some(usage), .. } => self.summary.usage += *usage,
            EventKind::InputReceived { .. } => {
                self.approved.extend_from_slice(&child.approved[approved_before..]);
            }
            _ => {}
        }
    }
}

fn find_open<'a>(calls: &'a mut [Call], call_id: &CallId) -> Option<&'a mut Call> {
    calls.iter_mut().find(|call| call.request.call_id == *call_id && call.is_open())
}

fn find_delegation<'a>(calls: &'a mut [Call], id: &DelegationId) -> Option<&'a mut Delegation> {
    calls.iter_mut().find_map(|call| match &mut call.phase {
        CallPhase::Delegated(delegation) if delegation.id == *id => Some(&mut **delegation),
        _ => None,
    })
}
