//! An axum application that serves an agent, with a tool of its own, under `/agents`.
//!
//! ```sh
//! cargo run -p runstream-server --example mounted
//! curl -N http://127.0.0.1:3000/agents/v1/agents/shop/runs -H 'Accept: text/event-stream' \
//!   --json '{"input": "Where is my order?", "context": {"customer": "c-42"}}'
//! ```

use axum::{Router, routing::get};
use runstream::{Host, Role, SqliteStore, prelude::*};
use runstream_server::Server;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The customer comes from the caller's context, which the model cannot change.
    let parameters = json!({"type": "object"});
    let orders = dynamic_tool("orders", "The customer's orders.", parameters, async |_, call| {
        let customer = call.context().and_then(|context| context["customer"].as_str());
        Ok(format!("The order of {} has shipped.", customer.ok_or("Nobody is logged in.")?))
    });
    // A real model is `runstream::model("anthropic:claude-sonnet-5-5")?`.
    let model = Script::from_fn(|request| match request.messages.last() {
        Some(last) if last.role == Role::Tool => {
            Reply::new().deltas(last.tool_results().map(|result| result.output.clone()))
        }
        _ => Reply::new().call("orders", json!({})),
    });
    let agent = Agent::builder(model).name("shop").tool(orders).build()?;

    let host = Host::builder(SqliteStore::open("shop.db")?).agent(agent);
    let server = Server::builder(host).start().await?;
    let app = Router::new().route("/", get("The shop")).nest("/agents", server.router());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    let stopped = async move {
        tokio::signal::ctrl_c().await.unwrap_or(());
        server.shutdown().await;
    };
    Ok(axum::serve(listener, app).with_graceful_shutdown(stopped).await?)
}
