//! What a call goes through before it may start: its schema, the permission gate, and any decision.

use std::sync::Arc;

use runstream_protocol::{
    AskMode, Call, CallPhase, Decision, EventKind, FailureKind, InputReason, InputRequest,
};
use serde_json::Value;

use super::{Engine, Stop, unless, worker::blocked_reason};
use crate::{
    Permission, PermissionRequest, Stage,
    agent::Entry,
    excerpt::clip,
    nesting::MAX_NESTING,
    permission::{Case, value_text},
};

const QUOTED_BYTES: usize = 400;

/// What becomes of a call at the gate.
enum Admission {
    Run,
    Ask(InputReason, Option<String>),
    Deny(String),
    Fail(FailureKind, String),
}

impl Engine {
    /// Says whether the call may start. If not, its refusal or its request for input is logged.
    pub(super) async fn admit(&mut self, call: &Call) -> Result<bool, Stop> {
        let (call_id, tool) = (call.request.call_id.clone(), &call.request.tool);
        let admission = match self.validate(call) {
            Ok(entry) => unless(self.termination(), self.judge(call, &entry)).await?,
            Err(refusal) => refusal,
        };
        match admission {
            Admission::Run => return Ok(true),
            Admission::Ask(reason, rule) => {
                let mut request =
                    InputRequest::new(call_id, tool, call.arguments().clone(), reason);
                request.rule = rule;
                self.request_input(request).await;
            }
            Admission::Deny(why) => self.emit(EventKind::new_tool_denied(call_id, tool, why)).await,
            Admission::Fail(kind, why) => self.emit(call.failure(kind, why, self.now())).await,
        }
        Ok(false)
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

    /// An approval answers only the gate's "ask". A denial stands, whoever has approved the call.
    async fn judge(&self, call: &Call, entry: &Entry) -> Admission {
        let case = Case::new(entry, call.arguments());
        let mut permission = self.agent.gate.judge(&case, &self.inherited_deny);
        if let Some(callback) = &self.agent.gate.callback
            && !matches!(permission, Permission::Deny(_))
        {
            permission = callback(PermissionRequest {
                call_id: call.request.call_id.clone(),
                tool: call.request.tool.clone(),
                arguments: call.arguments().clone(),
                context: self.state.context().cloned(),
                by_rules: permission,
            })
            .await;
        }
        let approved = !matches!(call.phase, CallPhase::New)
            || self.inbox.with_approved(|rules| case.is_covered_by(rules));
        let nobody_to_ask = self.ask == AskMode::Deny;
        match (permission, entry.spec.answered_by) {
            (Permission::Deny(reason), _) => Admission::Deny(reason),
            (Permission::Ask, _) if !approved && nobody_to_ask => Admission::Deny(format!(
                "This call needs approval, and there is nobody to ask. The allow rule `{}` would \
                 permit it.",
                clip(case.rule(), QUOTED_BYTES, 0)
            )),
            (Permission::Ask, _) if !approved => {
                Admission::Ask(InputReason::Approval, Some(case.rule()))
            }
            (_, Some(InputReason::Question)) if nobody_to_ask => {
                Admission::Deny("There is nobody to ask. Use your own judgement.".into())
            }
            (_, Some(reason)) => Admission::Ask(reason, None),
            (_, None) => Admission::Run,
        }
    }

    async fn request_input(&mut self, request: InputRequest) {
        self.inbox.open(&request);
        let InputRequest { call_id, tool, arguments, reason, rule, .. } = request.clone();
        self.emit(EventKind::new_input_requested(call_id, tool, arguments, reason, rule)).await;
        self.inbox.consult_handler(request);
    }

    /// Logs the decision that has come for a request.
    pub(super) async fn receive_input(&mut self, request: &InputRequest) -> Result<(), Stop> {
        let Some(decision) = self.inbox.take_decision(&request.call_id) else { return Ok(()) };
        let decision =
            unless(self.termination(), self.check_answer(decision, &request.tool)).await?;
        let mut edited = None;
        if let Decision::Approve { arguments, always, .. } = &decision {
            edited = arguments.clone().filter(|arguments| *arguments != request.arguments);
            let rule = request.rule.as_ref().filter(|_| *always);
            self.inbox.approve(rule.and_then(|rule| rule.parse().ok()));
        }
        self.emit(EventKind::new_input_received(request.call_id.clone(), decision)).await;
        if let Some(arguments) = edited {
            let arguments = clip(arguments.to_string(), self.result_limit(), 0);
            let tool = &request.tool;
            let notice =
                format!("The user changed the arguments of your `{tool}` call to {arguments}");
            self.tell_model(notice).await;
        }
        Ok(())
    }

    /// An answer is a tool's output, so the same guardrails and size limit apply before it is logged.
    async fn check_answer(&self, mut decision: Decision, tool: &str) -> Decision {
        let Decision::Answer { output, .. } = &mut decision else { return decision };
        let given = value_text(output);
        match self.guards.tool_output(tool).text(given.clone(), Stage::ToolOutput(tool)).await {
            Ok(checked) if checked == given && given.len() <= self.result_limit() => {}
            Ok(checked) => *output = clip(checked, self.result_limit(), 0).into(),
            Err(reason) => return Decision::deny(blocked_reason(&reason)),
        }
        decision
    }
}
