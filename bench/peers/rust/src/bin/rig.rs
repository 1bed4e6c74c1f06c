use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use rig::{
    prelude::*,
    providers::openai::OpenAIConfig,
    streaming::{Item, StreamEvent},
};
use runstream_bench_peers::{measure, save, schema, take, upstream};
use serde_json::Value;

struct Save;

impl Tool for Save {
    const NAME: &'static str = "save";
    type Args = Value;
    type Output = String;
    type Error = Infallible;

    fn description(&self) -> String {
        "Saves text.".into()
    }

    fn parameters(&self) -> Value {
        schema()
    }

    async fn call(&self, _: &mut ToolContext, arguments: Value) -> Result<String, Infallible> {
        Ok(save(&arguments))
    }
}

async fn run(agent: Arc<Agent>, prompt: String, stall: Duration) -> Result<()> {
    let mut items = agent.prompt(prompt).max_turns(10_000).stream();
    while let Some(item) = items.next().await {
        if let MultiTurnStreamItem::StreamAssistantItem(Item::Event(event)) = item?
            && let StreamEvent::Text { text, .. } = event
            && !take(&text, stall).await
        {
            break;
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let model = OpenAIConfig::new("none").with_base_url(upstream()?).client().chat("bench");
    let agent = Arc::new(AgentBuilder::new(model).tool(Save).build());
    measure(|prompt, stall| run(agent.clone(), prompt, stall)).await
}
