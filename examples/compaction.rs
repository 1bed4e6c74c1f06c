//! A long run stays inside a small context window.

use runstream::prelude::*;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let next_page =
        dynamic_tool("next_page", "Reads on.", json!({"type": "object"}), |_, _| async {
            Ok("Many words on this page. ".repeat(20))
        });
    let reader = (0..40).fold(Script::new(), |script, _| script.calls("next_page", json!({})));
    let agent = Agent::builder(reader.says("I have read it all."))
        .tool(next_page)
        .context_window(2000)
        .compaction_model(Script::from_fn(|_| Reply::new().text("The agent is reading a book.")))
        .build()?;

    let mut run = agent.run_stream("Read the book.");
    while let Some(event) = run.next().await {
        if let EventKind::ContextCompacted { tokens_before, tokens_after, .. } = event?.kind {
            println!("{tokens_before} tokens became {tokens_after}");
        }
    }
    let response = run.finish().await?;
    println!(
        "{} new messages; the next turn starts from {}.",
        response.new_messages.len(),
        response.history.len()
    );
    Ok(())
}
