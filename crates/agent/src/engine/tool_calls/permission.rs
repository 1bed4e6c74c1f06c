//! What a call goes through before it may start: its schema and the permission gate.

use std::{borrow::Cow, sync::Arc};

use futures_util::FutureExt;
use runstream_protocol::{
    AskMode, Call, CallPhase, EventKind, FailureKind, InputReason, InputRequest, ToolChoice,
};
use serde_json::Value;

use super::{
    after_tool::hook_failure,
    before_tool::{Inquiry, PermissionCheck},
    in_flight::InFlight,
};
use crate::{
    BeforeTool, Permission, agent::Entry, engine::Engine, excerpt::clip, nesting::MAX_NESTING,
    permission::Case,
};

const QUOTED_BYTES: usize = 400;

/// What keeps a call at the gate.
enum Obstacle {
    Ask(ApprovalDetails),
    Deny(String),
    Fail(FailureKind, String),
}

/// What a request for approval says beside the call.
#[derive(Default)]
pub(super) struct ApprovalDetails {
    rule: Option<String>,
    caution: Option<String>,
}

/// The call with the arguments that hooks have given it, if they have.
pub(super) fn with_arguments(call: &Call, changed: Option<Value>) -> Cow<'_, Call> {
    match changed {
        Some(_) => Cow::Owned(Call { edited: changed, ..call.clone() }),
        None => Cow::Borrowed(call),
    }
}

impl Engine {
    /// Admits a call, or logs its refusal or its request for approval. If the hooks have no answer
    /// yet, they are left to `in_flight`, and the call comes back here once they have.
    pub(super) async fn admit(&mut self, call: &Call, in_flight: &mut InFlight) {
        let call_id = call.request.call_id.clone();
        let check = in_flight.checked.remove(&call_id);
        let entry = match self.validate(call) {
            Ok(entry) => entry,
            Err(refusal) => return self.turn_away(call, refusal).await,
        };
        let Some(mut check) = check.or_else(|| self.check_permission(call, &entry, in_flight))
        else {
            return;
        };
        if let Some(why) = check.failure.take() {
            self.emit(hook_failure(call_id.clone(), why)).await;
        }
        let call = with_arguments(call, check.arguments.clone());
        match self.judge(&call, &entry, check.permission.clone()) {
            Ok(()) => drop(in_flight.admitted.insert(call_id, check)),
            Err(refusal) => self.turn_away(&call, refusal).await,
        }
    }

    async fn turn_away(&mut self, call: &Call, obstacle: Obstacle) {
        let (call_id, tool) = (call.request.call_id.clone(), &call.request.tool);
        match obstacle {
            Obstacle::Ask(details) => {
                self.request_input(call, InputReason::Approval, details).await
            }
            Obstacle::Deny(why) => self.emit(EventKind::new_tool_denied(call_id, tool, why)).await,
            Obstacle::Fail(kind, why) => self.emit(call.failure(kind, why, self.now())).await,
        }
    }

    /// Whether the rules still say of a call what they said when it was admitted. The calls that it
    /// has waited for may have changed what it acts on, as by making a link.
    pub(super) fn rules_still_say(&self, call: &Call, by_rules: &Permission) -> bool {
        let entry =
            self.toolbox().resolve(&call.request.tool).filter(|_| self.state.calls().len() > 1);
        entry.is_none_or(|entry| {
            self.by_rules(entry, &Case::new(entry, call.arguments())) == *by_rules
        })
    }

    fn by_rules(&self, entry: &Entry, case: &Case<'_>) -> Permission {
        match entry.has_taken_name {
            true => Permission::Allow,
            false => self.agent.gate.judge(case, &self.inherited_deny),
        }
    }

    fn validate(&self, call: &Call) -> Result<Arc<Entry>, Obstacle> {
        let name = &call.request.tool;
        let Some(entry) = self.toolbox().resolve(name) else {
            let known: Vec<_> = self.toolbox().definitions.iter().map(|tool| &*tool.name).collect();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            let name = clip(name.clone(), QUOTED_BYTES, 0);
            let message = format!("There is no tool named `{name}`. The tools are: {known}.");
            return Err(Obstacle::Fail(FailureKind::UnknownTool, message));
        };
        match self.binding_tool_choice() {
            ToolChoice::None => return Err(Obstacle::Deny("No tool may be called now.".into())),
            ToolChoice::Tool(first) if first != name => {
                return Err(Obstacle::Deny(format!("Call `{first}` first.")));
            }
            _ => {}
        }
        let invalid = |why| Obstacle::Fail(FailureKind::InvalidArguments, why);
        if let Some(written) = &call.request.unparsed_arguments {
            let why = match serde_json::from_str::<Value>(written) {
                Ok(Value::Object(_)) => format!(" of at most {MAX_NESTING} levels"),
                Ok(_) => String::new(),
                Err(error) => format!(" ({error})"),
            };
            let written = clip(written.clone(), QUOTED_BYTES, 0);
            return Err(invalid(format!("The arguments are not a JSON object{why}: {written}")));
        }
        if !call.arguments().is_object() {
            return Err(invalid("The edited arguments are not a JSON object.".into()));
        }
        let checked = entry.schema.check(call.arguments());
        checked.map_err(|mismatch| invalid(format!("Invalid arguments: {mismatch}")))?;
        Ok(entry.clone())
    }

    /// `None` while the hooks are at work. A call that has started once has had their word.
    fn check_permission(
        &self,
        call: &Call,
        entry: &Arc<Entry>,
        in_flight: &mut InFlight,
    ) -> Option<PermissionCheck> {
        let by_rules = self.by_rules(entry, &Case::new(entry, call.arguments()));
        if self.agent.setup.hooks.before_tool.is_empty()
            || entry.has_taken_name
            || matches!(by_rules, Permission::Deny(_))
            || call.is_restarting()
        {
            return Some(PermissionCheck::by_rules(by_rules));
        }
        let inquiry = Inquiry {
            agent: self.agent.clone(),
            entry: entry.clone(),
            inherited_deny: self.inherited_deny.clone(),
            may_change: !call.has_final_arguments(),
        };
        let answer = inquiry.ask(BeforeTool {
            arguments: call.arguments().clone(),
            run: self.run_context(),
            call_id: call.request.call_id.clone(),
            tool: entry.spec.definition.name.clone(),
            permission: by_rules,
            verdict: None,
        });
        let mut check = answer.boxed();
        // Hooks that answer at once keep the events in call order.
        let ready = (&mut check).now_or_never();
        if ready.is_none() {
            in_flight.callbacks.insert(call.request.call_id.clone(), check);
        }
        ready
    }

    /// An approval answers only the gate's "ask". A denial stands, whoever has approved the call.
    fn judge(&self, call: &Call, entry: &Entry, permission: Permission) -> Result<(), Obstacle> {
        let case = Case::new(entry, call.arguments());
        let approved = !matches!(call.phase, CallPhase::New)
            || self.inbox.with_approved(|rules| case.is_covered_by(rules));
        let nobody_to_ask = self.config.ask == AskMode::Deny;
        // What a hook asks about is known for this call alone.
        let has_hooks = !self.agent.setup.hooks.before_tool.is_empty();
        let rule =
            || self.agent.gate.rule_for_kind(&case).filter(|_| !has_hooks).or_else(|| case.rule());
        Err(match (permission, entry.spec.answered_by) {
            (Permission::Deny(reason), _) => Obstacle::Deny(reason),
            (Permission::Ask, _) if !approved && nobody_to_ask => {
                let refusal = "This call needs approval, and there is nobody to ask.".to_owned();
                let rule = rule().map(|rule| clip(rule, QUOTED_BYTES, 0));
                let rule = rule.map(|rule| format!("The allow rule `{rule}` would permit it."));
                let sentences = [Some(refusal), case.caution(), rule].into_iter().flatten();
                Obstacle::Deny(sentences.collect::<Vec<_>>().join(" "))
            }
            (Permission::Ask, _) if !approved => {
                Obstacle::Ask(ApprovalDetails { rule: rule(), caution: case.caution() })
            }
            (_, Some(InputReason::Question)) if nobody_to_ask => {
                Obstacle::Deny("There is nobody to ask. Use your own judgement.".into())
            }
            _ => return Ok(()),
        })
    }

    pub(super) async fn request_input(
        &mut self,
        call: &Call,
        reason: InputReason,
        details: ApprovalDetails,
    ) {
        let (call_id, tool) = (call.request.call_id.clone(), &call.request.tool);
        let mut request = InputRequest::new(call_id, tool, call.arguments().clone(), reason);
        (request.rule, request.caution) = (details.rule, details.caution);
        self.inbox.open(&request);
        self.emit(request.clone().into()).await;
        self.inbox.ask_handler(request);
    }
}
