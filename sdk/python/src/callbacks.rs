//! Python functions as tools, guardrails and deciders. Each is known by a number.

use std::time::Duration;

use runstream::{
    Decision, Guardrail, GuardrailFuture, InputRequest, InvalidArguments, MissingSecret, PartKind,
    Patterns, Permission, PermissionRequest, Stage, Tool, ToolContext, ToolDefinition, ToolFuture,
    ToolOutput, ToolSpec, Verdict, internal::Time,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    calls::{Scope, call},
    hooks::describe,
    outcome::Outcome,
};

#[derive(Deserialize)]
pub(crate) struct ToolPlan {
    target: u64,
    definition: ToolDefinition,
    needs_approval: bool,
    read_only: bool,
    retry_safe: bool,
    timeout: Option<Time>,
    idle_timeout: Option<Time>,
}

struct PythonTool(u64, ToolSpec);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ToolReply {
    Text(String),
    Streamed,
    InvalidArguments(String),
    MissingSecret(String),
}

impl ToolPlan {
    pub(crate) fn build(&self) -> impl Tool + use<> {
        let ToolDefinition { name, description, parameters, .. } = &self.definition;
        let mut spec = ToolSpec::new(name, description, parameters.clone());
        (spec.needs_approval, spec.retry_safe) = (self.needs_approval, self.retry_safe);
        spec.read_only = self.read_only;
        spec.timeout = self.idle_timeout.or(self.timeout).map(|time| -> Duration { time.0 });
        spec.progress_extends_timeout = self.idle_timeout.is_some();
        PythonTool(self.target, spec)
    }
}

impl Tool for PythonTool {
    fn spec(&self) -> &ToolSpec {
        &self.1
    }

    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_> {
        let request = json!({
            "arguments": arguments.to_string(),
            "call_id": context.call_id(),
            "workspace": context.workspace().map(std::path::Path::to_string_lossy),
            "run": describe(context.run()),
            "output_limit": context.output_limit(),
        });
        Box::pin(async move {
            let (reply, file) = call(self.0, request, Some(Scope::Tool(context))).await?;
            match (reply, file.map(|part| part.kind)) {
                (ToolReply::InvalidArguments(why), _) => Err(InvalidArguments(why).into()),
                (ToolReply::MissingSecret(why), _) => Err(MissingSecret(why).into()),
                (_, Some(PartKind::Text { text, .. })) => Ok(ToolOutput::text(text)),
                (_, Some(PartKind::File(file))) => Ok(ToolOutput::streamed("").with_file(file)),
                (ToolReply::Text(text), _) => Ok(ToolOutput::text(text)),
                (ToolReply::Streamed, _) => Ok(ToolOutput::streamed("")),
            }
        })
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Checked {
    Input,
    Answer,
    ToolOutput,
}

/// A function, if it has a `target`, and otherwise patterns.
#[derive(Clone, Deserialize)]
pub(crate) struct GuardrailPlan {
    target: Option<u64>,
    /// `None` stands for the usual secrets.
    patterns: Option<Vec<String>>,
    block: Option<String>,
    replacement: Option<String>,
    /// With none of these and no `tools`, it checks everything.
    on: Vec<Checked>,
    pub(crate) tools: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum GuardrailReply {
    Pass,
    Redact(String),
    Block(String),
}

impl GuardrailPlan {
    pub(crate) fn build(&self) -> Outcome<std::sync::Arc<dyn Guardrail>> {
        if self.target.is_some() {
            return Ok(std::sync::Arc::new(self.clone()));
        }
        let mut check = self.patterns.as_ref().map_or(Ok(Patterns::secrets()), Patterns::new)?;
        check = self.block.iter().fold(check, Patterns::block);
        check = self.replacement.iter().fold(check, Patterns::replacement);
        check = self.on.iter().fold(check, |check, stage| match stage {
            Checked::Input => check.on_input(),
            Checked::Answer => check.on_answer(),
            Checked::ToolOutput if self.tools.is_empty() => check.on_tool_output(),
            Checked::ToolOutput => check,
        });
        Ok(std::sync::Arc::new(self.tools.iter().fold(check, Patterns::on_output_of)))
    }
}

impl Guardrail for GuardrailPlan {
    fn applies_to(&self, stage: Stage<'_>) -> bool {
        match stage {
            _ if self.on.is_empty() && self.tools.is_empty() => true,
            Stage::Input => self.on.contains(&Checked::Input),
            Stage::Answer => self.on.contains(&Checked::Answer),
            Stage::ToolOutput(_) if self.tools.is_empty() => self.on.contains(&Checked::ToolOutput),
            Stage::ToolOutput(tool) => self.tools.iter().any(|name| name == tool),
            _ => false,
        }
    }

    fn check<'a>(&'a self, text: &'a str, _: Stage<'a>) -> GuardrailFuture<'a> {
        Box::pin(async move {
            match call(self.target.unwrap_or_default(), text.into(), None).await {
                Ok((GuardrailReply::Pass, _)) => Verdict::Pass,
                Ok((GuardrailReply::Redact(text), _)) => Verdict::Redact(text),
                Ok((GuardrailReply::Block(why), _)) | Err(why) => Verdict::Block(why),
            }
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PermissionReply {
    Allow,
    Ask,
    Deny(String),
}

pub(crate) fn permission_name(permission: &Permission) -> &'static str {
    match permission {
        Permission::Allow => "allow",
        Permission::Ask => "ask",
        _ => "deny",
    }
}

pub(crate) async fn permission(target: u64, request: PermissionRequest) -> Permission {
    let asked = json!({
        "call_id": request.call_id,
        "tool": request.tool,
        "arguments": request.arguments,
        "context": request.context,
        "user": request.user,
        "by_rules": permission_name(&request.by_rules),
    });
    match call(target, asked, None).await.map(|(reply, _)| reply) {
        Ok(None) => request.by_rules,
        Ok(Some(PermissionReply::Allow)) => Permission::Allow,
        Ok(Some(PermissionReply::Ask)) => Permission::Ask,
        Ok(Some(PermissionReply::Deny(why))) | Err(why) => Permission::Deny(why),
    }
}

pub(crate) async fn decision(target: u64, request: InputRequest) -> Option<Decision> {
    let reply = call(target, json!(request), None).await;
    reply.map_or_else(|why| Some(Decision::deny(why)), |(decision, _)| decision)
}

/// Python replies with what is wrong with the answer, if anything is.
pub(crate) async fn validate_output(target: u64, answer: String) -> Result<(), String> {
    let (problem, _): (Option<String>, _) = call(target, answer.into(), None).await?;
    problem.map_or(Ok(()), Err)
}
