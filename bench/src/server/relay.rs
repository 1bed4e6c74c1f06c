//! The server's floor: an axum route that passes the upstream's bytes on, and neither parses nor
//! stores them.

use anyhow::Result;
use axum::{Router, body::Body, http::StatusCode, routing::post, serve::ListenerExt};

use crate::process;

pub(crate) async fn serve(upstream: String) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let url = format!("{upstream}/chat/completions");
    let relay = move |body: String| {
        let request = client.post(&url).body(body);
        async move {
            let response = request.send().await.map_err(|_| StatusCode::BAD_GATEWAY)?;
            Ok::<_, StatusCode>(Body::from_stream(response.bytes_stream()))
        }
    };
    let listener = process::listen()?.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, Router::new().route("/v1/agents/default/runs", post(relay))).await?)
}
