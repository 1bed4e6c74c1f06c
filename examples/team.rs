//! Two tasks for a sub-agent run side by side, inside their parent's budget.

use std::time::Duration;

use runstream::prelude::*;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let answers = Script::from_fn(|request| match request.messages[0].text().contains("Norway") {
        true => Reply::new().text("Oslo"),
        false => Reply::new().text("Lima"),
    });
    let researcher =
        Agent::builder(answers).name("researcher").description("Looks up one fact.").build()?;

    let both = Reply::new()
        .call("researcher", json!({"task": "The capital of Norway"}))
        .call("researcher", json!({"task": "The capital of Peru"}));
    let lead = Agent::builder(Script::new().reply(both).says("Oslo and Lima."))
        .delegate(researcher)
        .budget(Budget::new().tokens(10_000).time(Duration::from_secs(60)))
        .build()?;
    run_live(&lead, "What are the capitals of Norway and Peru?").await?;
    Ok(())
}
