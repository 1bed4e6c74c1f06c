//! Tools from an MCP server and from your own backend, on a real model. It needs `npx`, a vendor's
//! key or `RUNSTREAM_MODEL`, and in `TOOL_SECRET` the secret that your backend checks.

use runstream::{HttpTool, McpServer, prelude::*};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = runstream::default_model_name().ok_or("Set RUNSTREAM_MODEL or a vendor's key.")?;
    let secret = std::env::var("TOOL_SECRET").map_err(|_| "Set TOOL_SECRET.")?;
    let parameters = json!({"type": "object", "properties": {"order": {"type": "string"}}});
    let track =
        HttpTool::new("track", "Finds an order.", parameters, "http://127.0.0.1:3000/track");
    let server = McpServer::stdio("everything", "npx")
        .args(["-y", "@modelcontextprotocol/server-everything"]);
    let connection = server.connect().await?;

    let agent = Agent::builder(runstream::model(&model)?)
        .tool(track.secret(secret).build()?)
        .toolset(connection.clone())
        .build()?;
    let outcome = run_live(&agent, "Add 2 and 3 with a tool, and find order 17.").await;
    connection.shutdown().await;
    Ok(outcome.map(drop)?)
}
