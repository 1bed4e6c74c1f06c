//! From SQLite to PostgreSQL.

use runstream_store::{
    Copied, SqliteStore,
    conformance::{Rig, append},
    copy,
};
use runstream_testkit::Postgres;

use crate::postgres::node;

#[tokio::test]
async fn a_copy_is_whole_or_not_made_at_all() {
    let Some(cluster) = Postgres::shared() else { return };
    let folder = tempfile::tempdir().unwrap();
    let (path, odd) = (folder.path().join("runs.db"), "a\0b %00 🦀");
    let refusal = async |url: &str| copy(&path, url).await.unwrap_err().to_string();
    let (url, in_use) = (cluster.new_database(), cluster.new_database());
    assert!(refusal(&url).await.contains("There is no store"));

    let source = Rig::new(SqliteStore::open(&path).unwrap()).await;
    source.end(&source.begin(odd, Some(odd)).await).await;
    let live = source.begin("live", Some(odd)).await;
    for round in 0..20 {
        source.commit(append(&live, round * 100, (round + 1) * 100)).await;
    }
    assert!(refusal(&url).await.contains("in use by another"));
    drop(source);
    let _server = node(&in_use).await;
    assert!(refusal(&in_use).await.contains("A server is using"));

    assert_eq!(copy(&path, &url).await, Ok(Copied { sessions: 1, runs: 2, events: 2003 }));
    assert!(refusal(&url).await.contains("has runs or sessions already"));
    let target = node(&url).await;
    target.end(&target.take("live").await).await;
    target.assert_log(odd, 0, 3).await;
    target.assert_log("live", 0, 2003).await;
    target.begin("new", Some("new")).await;

    for damage in [
        "UPDATE segments SET data = substr(data, 1, length(data) - 1) WHERE last_seq = 2000",
        "DELETE FROM segments WHERE last_seq = 2000",
    ] {
        rusqlite::Connection::open(&path).unwrap().execute(damage, []).unwrap();
        let url = cluster.new_database();
        assert!(refusal(&url).await.contains("the log of `live`"));
        assert_eq!(cluster.sql_in(&url, "SELECT count(*) FROM runstream.runs"), "0");
    }
}
