//! The built-in tools under permission rules, an attachment, and the live terminal view.

use runstream::{Workspace, prelude::*};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("notes.txt"), "The launch is on Monday.\n")?;
    let workspace = Workspace::open(&folder)?;

    let model = Script::new()
        .calls(
            "edit_file",
            json!({"path": "notes.txt", "old_text": "Monday", "new_text": "Friday"}),
        )
        .calls("bash", json!({"command": "cat notes.txt; rm notes.txt"}))
        .calls("bash", json!({"command": "cat notes.txt"}))
        .says("The notes now say **Friday**.");
    let agent = Agent::builder(model)
        .tools(workspace.tools())
        .allow("edit_file(*.txt)")
        .allow("bash(cat *)")
        .deny("bash(rm *)")
        .build()?;

    let notes = workspace.attach(folder.path().join("notes.txt"))?;
    run_live(&agent, Message::user("Move the launch to Friday.").with(notes)).await?;
    Ok(())
}
