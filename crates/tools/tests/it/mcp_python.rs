//! Servers on old and new releases of the official Python package.

use std::path::Path;

use serde_json::json;

use crate::{
    mcp_fixture::{Fixture, call, start},
    support::skip,
};

pub(crate) fn python(release: &str) -> Option<Fixture> {
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("mcp");
    if !environment.join(release).is_dir() {
        skip(&format!("Python's mcp {release} is not installed; `cargo xtask test` installs it"));
        return None;
    }
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/python");
    let command = [environment.join("bin/python"), "server.py".into()];
    Some(Fixture::stdio(folder, command, vec![("PYTHONPATH", environment.join(release).into())]))
}

async fn works_through_a_restart(fixture: &mut Fixture) -> runstream_tools::McpConnection {
    let connection = fixture.server.connect().await.unwrap();
    assert_eq!(call(&connection, "order", json!({"item": "thé"})).await.text(), "Ordered thé.");
    call(&connection, "refuse", json!({})).await.assert_ended("error", "refuse");
    assert_eq!(fixture.count("pid "), 1);

    fixture.restart().await;
    assert_eq!(call(&connection, "order", json!({"item": "jam"})).await.text(), "Ordered jam.");
    assert_eq!(fixture.count("ordered jam"), 1);
    connection
}

/// The old releases exit on the message that follows a cancel.
async fn works_through_a_restart_and_a_cancel(mut fixture: Fixture) {
    let connection = works_through_a_restart(&mut fixture).await;
    let mut waiting = start(&connection, "wait", json!({}));
    waiting.until_output("1/2").await;
    assert_eq!(waiting.cancel().await.ending(), "cancelled");
    assert_eq!(call(&connection, "order", json!({"item": "rye"})).await.text(), "Ordered rye.");
    assert_eq!(fixture.count("ordered rye"), 1);
    connection.shutdown().await;
}

#[tokio::test]
async fn release_1_6_over_stdio() {
    let Some(fixture) = python("1.6.0") else { return };
    works_through_a_restart_and_a_cancel(fixture).await;
}

#[tokio::test]
async fn release_1_9_over_stdio() {
    let Some(fixture) = python("1.9.2") else { return };
    works_through_a_restart_and_a_cancel(fixture).await;
}

#[tokio::test]
async fn release_1_9_over_http() {
    let Some(fixture) = python("1.9.2") else { return };
    works_through_a_restart_and_a_cancel(fixture.over_http(&[]).await).await;
}

#[tokio::test]
async fn release_2_over_stdio() {
    let Some(fixture) = python("2.4.1") else { return };
    works_through_a_restart_and_a_cancel(fixture).await;
}

#[tokio::test]
async fn release_2_over_http() {
    let Some(fixture) = python("2.4.1") else { return };
    works_through_a_restart_and_a_cancel(fixture.over_http(&[]).await).await;
}
