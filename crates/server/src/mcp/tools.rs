//! How the agents are described to a client.

use rmcp::ErrorData;
use runstream_agent::Agent;
use serde_json::{Value, json};

use super::Agents;

impl Agents {
    /// Those that the caller can talk to.
    pub(super) async fn offered(&self) -> Result<Vec<&Agent>, ErrorData> {
        let names = self.caller.agent_names(&self.app.host).await;
        let mut names = names.map_err(|why| ErrorData::internal_error(why.error.message, None))?;
        names.retain(|name| self.only.as_ref().is_none_or(|only| only == name));
        Ok(names.iter().filter_map(|name| self.app.host.agent(name).ok()).collect())
    }

    pub(super) async fn named(&self, name: &str) -> Result<&Agent, ErrorData> {
        let offered = self.offered().await?;
        offered.iter().copied().find(|agent| agent.name() == name).ok_or_else(|| {
            let known = offered.iter().map(|agent| agent.name()).collect::<Vec<_>>().join(", ");
            let message = format!("There is no tool named `{name:.100}`. The tools are: {known}.");
            ErrorData::invalid_params(message, None)
        })
    }
}

/// The agent as a tool.
pub(super) fn describe(agent: &Agent) -> Value {
    let description = match agent.description().trim() {
        "" => format!("Gives a task to the AI agent `{}`, and returns its answer.", agent.name()),
        own => own.to_owned(),
    };
    let text = |description: &str| json!({"type": "string", "description": description});
    let file = json!({
        "type": "object",
        "properties": {
            "name": text("The file's name, such as notes.md."),
            "text": text("The content of a text file."),
            "data": text("The content of any other file, in base64."),
        },
        "required": ["name"],
        "additionalProperties": false,
    });
    let mut tool = json!({
        "name": agent.name(),
        "description": description,
        "inputSchema": {
            "type": "object",
            "properties": {
                "message": text(
                    "The task or question. The agent cannot see your conversation, so include all \
                     that it needs to know."
                ),
                "session_id": text(
                    "Continues the conversation of an earlier result. Leave it out to start a new one."
                ),
                "files": {"type": "array", "maxItems": super::call::MAX_FILES, "items": file},
            },
            "required": ["message"],
            "additionalProperties": false,
        },
    });
    if let Some(schema) = agent.output_schema().filter(|schema| schema.is_object()) {
        tool["outputSchema"] = schema.clone();
    }
    tool
}
