//! Python functions as hooks. Each is sent what it may read, and replies with what it may change.

use runstream::{
    AfterRun, AfterTool, AgentBuilder, BeforeModel, BeforeTool, ReasoningEffort, RunContext,
    ToolChoice, ToolError,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    callbacks::{PermissionReply, permission_name},
    calls::{Scope, call},
};

/// Python's number for the `deps` of an agent.
struct Deps(u64);

/// The numbers of an agent's functions.
#[derive(Deserialize)]
pub(crate) struct HookPlan {
    deps: Option<u64>,
    instructions_fn: Option<u64>,
    model_fn: Option<u64>,
    tools_fn: Option<u64>,
    before_model: Vec<u64>,
    before_tool: Vec<u64>,
    after_tool: Vec<u64>,
    after_run: Vec<u64>,
}

impl HookPlan {
    pub(crate) fn add_to(&self, mut builder: AgentBuilder) -> AgentBuilder {
        builder = self.deps.map(Deps).into_iter().fold(builder, AgentBuilder::dependency);
        if let Some(target) = self.instructions_fn {
            builder = builder.instructions_fn(move |run| ask(target, run, json!({})));
        }
        if let Some(target) = self.model_fn {
            builder = builder.model_fn(move |run| ask(target, run, json!({})));
        }
        if let Some(target) = self.tools_fn {
            builder = builder.tools_fn(move |run| ask(target, run, json!({})));
        }
        for &target in &self.before_model {
            builder = builder.before_model(move |step| before_model(target, step));
        }
        for &target in &self.before_tool {
            builder = builder.before_tool(move |call| before_tool(target, call));
        }
        for &target in &self.after_tool {
            builder = builder.after_tool(move |result| after_tool(target, result));
        }
        for &target in &self.after_run {
            builder = builder.after_run(move |end| after_run(target, end));
        }
        builder
    }
}

/// What Python makes its `RunContext` from. Secrets stay here until one is asked for.
pub(crate) fn describe(run: &RunContext) -> Value {
    json!({
        "run_id": run.run_id(),
        "session_id": run.session_id(),
        "user": run.user(),
        "context": run.context(),
        "fields": run.fields(),
        "deps": run.dependency::<Deps>().ok().map(|deps| deps.0),
    })
}

async fn ask<T: DeserializeOwned>(
    target: u64,
    run: RunContext,
    mut request: Value,
) -> Result<T, ToolError> {
    request["run"] = describe(&run);
    Ok(call(target, request, Some(Scope::Hook(run))).await?.0)
}

async fn before_model(target: u64, mut step: BeforeModel) -> Result<BeforeModel, ToolError> {
    #[derive(Deserialize)]
    struct Reply {
        model: String,
        instructions: String,
        tools: Vec<String>,
        temperature: Option<f64>,
        max_output_tokens: Option<u32>,
        reasoning_effort: Option<ReasoningEffort>,
        tool_choice: String,
    }
    let tool_choice = match &step.tool_choice {
        ToolChoice::Tool(name) => json!(name),
        other => json!(other),
    };
    let request = json!({
        "step": step.step(),
        "messages": step.messages(),
        "usage": step.summary().usage,
        "model": step.model,
        "instructions": step.instructions,
        "tools": step.tools,
        "temperature": step.temperature,
        "max_output_tokens": step.max_output_tokens,
        "reasoning_effort": step.reasoning_effort.map(|effort| effort.to_string()),
        "tool_choice": tool_choice,
    });
    let reply: Reply = ask(target, step.run().clone(), request).await?;
    step.model = reply.model;
    step.instructions = reply.instructions;
    step.tools = reply.tools;
    step.temperature = reply.temperature;
    step.max_output_tokens = reply.max_output_tokens;
    step.reasoning_effort = reply.reasoning_effort;
    if tool_choice != reply.tool_choice {
        let named = serde_json::from_value(json!(reply.tool_choice));
        step.tool_choice = named.unwrap_or(ToolChoice::Tool(reply.tool_choice));
    }
    Ok(step)
}

async fn before_tool(target: u64, mut call: BeforeTool) -> Result<BeforeTool, ToolError> {
    #[derive(Deserialize)]
    struct Reply {
        arguments: Value,
        verdict: Option<PermissionReply>,
    }
    let request = json!({
        "call_id": call.call_id(),
        "tool": call.tool(),
        "arguments": call.arguments,
        "permission": permission_name(call.permission()),
    });
    let reply: Reply = ask(target, call.run().clone(), request).await?;
    call.arguments = reply.arguments;
    match reply.verdict {
        Some(PermissionReply::Allow) => call.allow(),
        Some(PermissionReply::Ask) => call.ask(),
        Some(PermissionReply::Deny(reason)) => call.deny(reason),
        None => {}
    }
    Ok(call)
}

async fn after_tool(target: u64, mut result: AfterTool) -> Result<AfterTool, ToolError> {
    #[derive(Deserialize)]
    struct Reply {
        output: String,
        files: Vec<runstream::File>,
        is_error: bool,
        denial: Option<String>,
    }
    let request = json!({
        "call_id": result.call_id(),
        "tool": result.tool(),
        "arguments": result.arguments(),
        "output": result.output,
        "files": result.files,
        "is_error": result.is_error,
    });
    let reply: Reply = ask(target, result.run().clone(), request).await?;
    (result.output, result.files, result.is_error) = (reply.output, reply.files, reply.is_error);
    if let Some(reason) = reply.denial {
        result.deny(reason);
    }
    Ok(result)
}

async fn after_run(target: u64, end: AfterRun) -> Result<(), ToolError> {
    let request = json!({
        "status": end.status(),
        "stop_reason": end.stop_reason(),
        "output": end.output(),
        "error": end.error(),
        "usage": end.summary().usage,
    });
    ask(target, end.run().clone(), request).await
}
