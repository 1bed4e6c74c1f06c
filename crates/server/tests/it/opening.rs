use std::time::Duration;

use runstream_server::Server;

use crate::support::*;

/// Some proxies and browsers hold the headers back until there is a body.
#[tokio::test]
async fn a_stream_with_nothing_to_say_sends_its_first_bytes_at_once() {
    let site = Site::with(|host| Server::builder(host).heartbeat(Duration::from_secs(300))).await;
    let run = site.start("pay").await;
    let paused = site.follow(&run).await.until("run_paused").await;
    let mut feed = site.get(&format!("{run}/events?after={}", paused["seq"])).stream().await;
    let first = tokio::time::timeout(Duration::from_secs(20), feed.frame()).await;
    assert_eq!(first.unwrap().unwrap(), ": heartbeat");
}
