//! A typed tool, and a run read event by event.

use runstream::prelude::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    /// The city's name in English.
    city: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let weather = tool("weather", "Today's weather in a city.", |place: Place| async move {
        Ok(format!("Sunny in {}, 21 °C", place.city))
    });
    // For a real model: runstream::model("anthropic:claude-sonnet-5-5")?
    let model = Script::new().calls("weather", json!({"city": "Oslo"})).says("Sunny, and 21 °C.");
    let agent = Agent::builder(model).instructions("Answer briefly.").tool(weather).build()?;

    let mut history = vec![Message::user("How is the weather in Oslo?")];
    let mut run = agent.run_stream(&history);
    while let Some(event) = run.next().await {
        match event?.kind {
            EventKind::TextDelta { text, .. } => print!("{text}"),
            EventKind::ToolCalled { tool, .. } => eprintln!("calling {tool}"),
            _ => {}
        }
    }
    history.extend(run.finish().await?.new_messages);
    println!("\nThe next turn starts from {} messages.", history.len());
    Ok(())
}
