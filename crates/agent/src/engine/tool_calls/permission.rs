//! What a call goes through before it may start: its schema and the permission gate.

use std::sync::Arc;

use futures_util::FutureExt;
use runstream_protocol::{
    AskMode, Call, CallPhase, EventKind, FailureKind, InputReason, InputRequest, ToolChoice,
};
use serde_json::Value;

use super::in_flight::InFlight;
use crate::{
    Permission, PermissionRequest, agent::Entry, engine::Engine, excerpt::clip,
    nesting::MAX_NESTING, permission::Case,
};

const QUOTED_BYTES: usize = 400;

/// What becomes of a call at the gate.
enum Admission {
    /// With what the rules alone said of it.
    Run(Permission),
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

/// What the rules said of a call, and the last word, which is the callback's if there is one.
pub(super) struct PermissionCheck {
    by_rules: Permission,
    permission: Permission,
}

impl Engine {
    /// Admits a call, or logs its refusal or its request for approval. If the permission callback
    /// has no answer yet, it is left to `in_flight`, and the call comes back here once it has.
    pub(super) async fn admit(&mut self, call: &Call, in_flight: &mut InFlight) {
        let (call_id, tool) = (call.request.call_id.clone(), &call.request.tool);
        let check = in_flight.checked.remove(&call_id);
        let admission = match self.validate(call) {
            Ok(entry) => match check.or_else(|| self.check_permission(call, &entry, in_flight)) {
                Some(check) => self.judge(call, &entry, check),
                None => return,
            },
            Err(refusal) => refusal,
        };
        match admission {
            Admission::Run(by_rules) => drop(in_flight.admitted.insert(call_id, by_rules)),
            Admission::Ask(details) => {
                self.request_input(call, InputReason::Approval, details).await
            }
            Admission::Deny(why) => self.emit(EventKind::new_tool_denied(call_id, tool, why)).await,
            Admission::Fail(kind, why) => self.emit(call.failure(kind, why, self.now())).await,
        }
    }

    /// Whether the rules still say of a call what they said when it was admitted. The calls that it
    /// has waited for may have changed what it acts on, as by making a link.
    pub(super) fn rules_still_say(&self, call: &Call, by_rules: &Permission) -> bool {
        let entry = self.toolbox().get(&call.request.tool).filter(|_| self.state.calls().len() > 1);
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

    fn validate(&self, call: &Call) -> Result<Arc<Entry>, Admission> {
        let name = &call.request.tool;
        let Some(entry) = self.toolbox().get(name) else {
            let known: Vec<_> = self.toolbox().definitions.iter().map(|tool| &*tool.name).collect();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            let name = clip(name.clone(), QUOTED_BYTES, 0);
            let message = format!("There is no tool named `{name}`. The tools are: {known}.");
            return Err(Admission::Fail(FailureKind::UnknownTool, message));
        };
        match self.binding_tool_choice() {
            ToolChoice::None => return Err(Admission::Deny("No tool may be called now.".into())),
            ToolChoice::Tool(first) if first != name => {
                return Err(Admission::Deny(format!("Call `{first}` first.")));
            }
            _ => {}
        }
        let invalid = |why| Admission::Fail(FailureKind::InvalidArguments, why);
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

    /// `None` while the callback is at work.
    fn check_permission(
        &self,
        call: &Call,
        entry: &Entry,
        in_flight: &mut InFlight,
    ) -> Option<PermissionCheck> {
        let by_rules = self.by_rules(entry, &Case::new(entry, call.arguments()));
        let is_final = entry.has_taken_name || matches!(by_rules, Permission::Deny(_));
        let Some(callback) = self.agent.gate.callback.as_ref().filter(|_| !is_final) else {
            return Some(PermissionCheck { permission: by_rules.clone(), by_rules });
        };
        let answer = callback(PermissionRequest {
            call_id: call.request.call_id.clone(),
            tool: entry.spec.definition.name.clone(),
            arguments: call.arguments().clone(),
            context: self.state.context().cloned(),
            by_rules: by_rules.clone(),
        });
        let mut check = answer.map(|permission| PermissionCheck { by_rules, permission }).boxed();
        // Callbacks that answer at once keep the events in call order.
        let ready = (&mut check).now_or_never();
        if ready.is_none() {
            in_flight.callbacks.insert(call.request.call_id.clone(), check);
        }
        ready
    }

    /// An approval answers only the gate's "ask". A denial stands, whoever has approved the call.
    fn judge(&self, call: &Call, entry: &Entry, check: PermissionCheck) -> Admission {
        let PermissionCheck { by_rules, permission } = check;
        let case = Case::new(entry, call.arguments());
        let approved = !matches!(call.phase, CallPhase::New)
            || self.inbox.with_approved(|rules| case.is_covered_by(rules));
        let nobody_to_ask = self.config.ask == AskMode::Deny;
        match (permission, entry.spec.answered_by) {
            (Permission::Deny(reason), _) => Admission::Deny(reason),
            (Permission::Ask, _) if !approved && nobody_to_ask => {
                let refusal = "This call needs approval, and there is nobody to ask.".to_owned();
                let rule = case.rule().map(|rule| clip(rule, QUOTED_BYTES, 0));
                let rule = rule.map(|rule| format!("The allow rule `{rule}` would permit it."));
                let sentences = [Some(refusal), case.caution(), rule].into_iter().flatten();
                Admission::Deny(sentences.collect::<Vec<_>>().join(" "))
            }
            (Permission::Ask, _) if !approved => {
                Admission::Ask(ApprovalDetails { rule: case.rule(), caution: case.caution() })
            }
            (_, Some(InputReason::Question)) if nobody_to_ask => {
                Admission::Deny("There is nobody to ask. Use your own judgement.".into())
            }
            _ => Admission::Run(by_rules),
        }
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
