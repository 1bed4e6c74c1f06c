use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use kova_sdk::{
    prelude::*,
    provider::openai::{OpenAiCompatibleProvider, OpenAiProviderConfig},
};
use runstream_bench_peers::{measure, save, schema, take, upstream};
use serde_json::Value;

struct Save;

#[async_trait::async_trait]
impl Tool for Save {
    fn name(&self) -> &str {
        "save"
    }

    fn description(&self) -> &str {
        "Saves text."
    }

    fn parameters_schema(&self) -> Value {
        schema()
    }

    async fn execute(&self, arguments: Value) -> Result<ToolResult, KovaError> {
        Ok(ToolResult { content: save(&arguments), is_error: false })
    }
}

async fn run(agent: Arc<Agent>, text: String, stall: Duration) -> Result<()> {
    let content = vec![ContentBlock::Text { text }];
    let history = [ConversationMessage { role: Role::User, content }];
    let mut events = pin!(agent.run_stream(&history));
    while let Some(event) = events.next().await {
        if let AgentEvent::TextDelta { text } = event?
            && !take(&text, stall).await
        {
            break;
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let config = OpenAiProviderConfig::new(upstream()?.trim_end_matches("/v1"), "bench");
    let builder = AgentBuilder::new().provider(Arc::new(OpenAiCompatibleProvider::new(config)?));
    let agent = Arc::new(builder.tool(Arc::new(Save)).max_iterations(10_000).build()?);
    measure(|prompt, stall| run(agent.clone(), prompt, stall)).await
}
