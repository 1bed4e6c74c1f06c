//! A message sent into a live turn of a session joins at its next step.

use runstream::prelude::*;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = Script::new().says("The tower is 1,083 feet tall.").says("That is 330 metres.");
    let session = Session::new(Agent::builder(model).build()?);

    let mut run = session.run_stream("How tall is the Eiffel Tower?");
    let handle = run.handle();
    while let Some(event) = run.next().await {
        if let EventKind::StepStarted { step: 1, .. } = event?.kind {
            handle.steer("In metres, please.")?;
        }
    }
    for message in session.history() {
        println!("{:?}: {}", message.role, message.text());
    }
    Ok(())
}
