//! A run pauses for approval, is saved as JSON, and goes on from that, as another process would.

use runstream::{BuildError, prelude::*};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    dollars: u32,
}

fn agent(model: Script) -> Result<Agent, BuildError> {
    let refund = tool_with_context(
        "refund",
        "Refunds the user.",
        |refund: Refund, call: ToolContext| async move {
            let user = call
                .context()
                .and_then(|context| context["user"].as_str())
                .ok_or("Nobody is logged in.")?;
            Ok(format!("Refunded ${} to {user}.", refund.dollars))
        },
    );
    Agent::builder(model).tool(refund.needs_approval()).build()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let first = agent(Script::new().calls("refund", json!({"dollars": 500})))?;
    let request = RunRequest::new("I want my money back.").context(json!({"user": "user-17"}));
    let paused = first.start(request).finish().await?;
    let call = paused.pending.first().ok_or("nothing is pending")?;
    println!("Waiting: {} {}", call.tool, call.arguments);
    let saved = serde_json::to_string(&paused.checkpoint)?;

    let second = agent(Script::new().says("You have been refunded $50."))?;
    let less = Decision::approve_with(json!({"dollars": 50}));
    let mut run = second.start(
        RunRequest::resume(serde_json::from_str(&saved)?).decide(call.call_id.clone(), less),
    );
    while let Some(event) = run.next().await {
        println!("{}", event?);
    }
    Ok(())
}
