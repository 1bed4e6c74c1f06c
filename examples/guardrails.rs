//! Built-in redaction while the answer streams, and a guardrail of one's own.

use runstream::{Guardrail, GuardrailFuture, Patterns, Stage, Verdict, prelude::*};

struct ShortInput;

impl Guardrail for ShortInput {
    fn applies_to(&self, stage: Stage<'_>) -> bool {
        stage == Stage::Input
    }

    fn check<'a>(&'a self, text: &'a str, _: Stage<'a>) -> GuardrailFuture<'a> {
        Box::pin(async move {
            if text.len() > 200 {
                Verdict::Block("The message is too long.".into())
            } else {
                Verdict::Pass
            }
        })
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = Script::new().reply(Reply::new().deltas(["Your card is 4111-11", "11-1111-1111."]));
    let agent = Agent::builder(model)
        .guardrail(Patterns::secrets())
        .guardrail(Patterns::new([r"[0-9]{4}(-[0-9]{4}){3}"])?.replacement("[CARD]").on_answer())
        .guardrail(ShortInput)
        .build()?;

    println!("{}", agent.run("Which card is on file?").await?.output);
    let blocked = agent.run("Why? ".repeat(100)).await.err().ok_or("it was not blocked")?;
    println!("{}: {blocked}", blocked.code());
    Ok(())
}
