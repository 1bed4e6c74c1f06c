//! An answer that must fit a Rust type. The model is asked again when it does not.

use runstream::prelude::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Triage {
    team: String,
    #[schemars(range(min = 1, max = 3))]
    priority: u8,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = Script::new()
        .says(r#"{"team": "billing", "priority": 9}"#)
        .says(r#"{"team": "billing", "priority": 1}"#);
    let agent = Agent::builder(model).output::<Triage>().build()?;
    let triage: Triage = agent.run("I was charged twice.").await?.parse()?;
    println!("For {}, at priority {}.", triage.team, triage.priority);
    Ok(())
}
