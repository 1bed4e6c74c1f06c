//! A tool that streams its progress, cancelled half-way. The history stays fit for the next turn.

use std::time::Duration;

use runstream::prelude::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Table {
    name: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let load =
        tool_with_context("load", "Loads a table.", |table: Table, call: ToolContext| async move {
            for rows in (1000..=100_000).step_by(1000) {
                tokio::time::sleep(Duration::from_millis(50)).await;
                call.output_with(format!("{rows} rows\n"), json!({"rows": rows}));
            }
            Ok(format!("Loaded {}.", table.name))
        });
    let agent = Agent::builder(Script::new().calls("load", json!({"name": "orders"})))
        .tool(load)
        .build()?;

    let token = CancellationToken::new();
    let mut run = agent.run_stream_cancellable("Load the orders.", token.clone());
    while let Some(Ok(event)) = run.next().await {
        println!("{event}");
        if matches!(event.kind, EventKind::ToolOutputDelta { text, .. } if text.contains("3000")) {
            token.cancel();
        }
    }
    let error = run.finish().await.err().ok_or("the run was not cancelled")?;
    println!("{error} {} messages are kept.", error.partial().history.len());
    Ok(())
}
