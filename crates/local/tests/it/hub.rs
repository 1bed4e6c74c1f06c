//! Downloads and the cache.

use std::{fs, time::Duration};

use runstream_local::{LoadError, LocalModel};
use serde_json::json;

use crate::{
    mock_hub::{COMMIT, Hub, PIECE, Store, start},
    support::assert_says,
    toy::WEIGHTS,
};

const PARTIAL: &str = "blobs/tag-model.safetensors.incomplete";

#[track_caller]
fn assert_whole(hub: &Hub) {
    let cached = fs::read(hub.cached(&format!("snapshots/{COMMIT}/{WEIGHTS}"))).unwrap();
    assert!(cached == hub.toy.read(WEIGHTS), "the cached weights differ");
    assert!(!hub.cached(PARTIAL).exists());
}

fn starts(hub: &Hub) -> Vec<Option<usize>> {
    hub.record.lock().unwrap().downloads.iter().map(start).collect()
}

#[tokio::test]
async fn a_download_fills_the_standard_cache_and_later_loads_ask_for_nothing() {
    let hub = Hub::start(Store::Sound).await;
    hub.model().ready().await.unwrap();
    assert_whole(&hub);
    assert_eq!(fs::read_to_string(hub.cached("refs/main")).unwrap(), COMMIT);
    #[cfg(unix)]
    assert_eq!(
        fs::read_link(hub.cached(&format!("snapshots/{COMMIT}/config.json"))).unwrap(),
        std::path::Path::new("../../blobs/tag-config.json")
    );

    hub.record.lock().unwrap().lookups = 0;
    hub.model().ready().await.unwrap();
    LocalModel::lazy("lab/toy", hub.options().offline(true)).ready().await.unwrap();
    assert_eq!(hub.record.lock().unwrap().lookups, 0);
    assert_eq!(starts(&hub), [None]);
}

#[tokio::test]
async fn offline_with_an_empty_cache_says_so_and_asks_for_nothing() {
    let hub = Hub::start(Store::Sound).await;
    let model = LocalModel::lazy("lab/toy", hub.options().offline(true));
    assert_says(model.ready().await.unwrap_err(), "HF_HUB_OFFLINE");
    assert_eq!(hub.record.lock().unwrap().lookups, 0);
}

#[tokio::test]
async fn a_download_that_keeps_breaking_fails_and_the_next_one_goes_on_from_there() {
    let hub = Hub::start(Store::Cuts).await;
    let error = hub.model().ready().await.unwrap_err();
    assert!(matches!(&error, LoadError::Download(text) if !text.contains("secret")), "{error:?}");
    let kept = fs::read(hub.cached(PARTIAL)).unwrap().len();
    assert!(kept > PIECE, "each attempt adds to the last");

    hub.record.lock().unwrap().store = Store::Sound;
    hub.model().ready().await.unwrap();
    assert_eq!(starts(&hub).last(), Some(&Some(kept)));
    assert_whole(&hub);
}

#[tokio::test]
async fn a_dropped_download_does_no_harm() {
    for next in [Store::Sound, Store::IgnoresRanges] {
        let hub = Hub::start(Store::Stalls).await;
        let model = hub.model();
        let stalled = async {
            while fs::read(hub.cached(PARTIAL)).unwrap_or_default().len() < PIECE {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::select! {
            outcome = model.ready() => panic!("the download ended: {outcome:?}"),
            () = stalled => {}
        }
        hub.record.lock().unwrap().store = next;
        model.ready().await.unwrap();
        assert_eq!(starts(&hub), [None, Some(PIECE)]);
        assert_whole(&hub);
    }
}

#[tokio::test]
async fn two_loads_at_once_download_the_weights_once() {
    let hub = Hub::start(Store::Sound).await;
    let (one, other) = (hub.model(), hub.model());
    tokio::try_join!(one.ready(), other.ready()).unwrap();
    assert_eq!(starts(&hub), [None]);
    assert_whole(&hub);
}

#[tokio::test]
async fn a_deleted_blob_is_downloaded_again() {
    let hub = Hub::start(Store::Sound).await;
    hub.model().ready().await.unwrap();
    fs::remove_dir_all(hub.cached("blobs")).unwrap();
    hub.model().ready().await.unwrap();
    assert_whole(&hub);
}

#[tokio::test]
async fn the_token_goes_to_the_hub_and_nowhere_else() {
    let hub = Hub::start(Store::Sound).await;
    hub.record.lock().unwrap().token = Some("hf_private");
    assert_says(hub.model().ready().await.unwrap_err(), "HF_TOKEN");

    let options = hub.options().token("hf_private");
    assert!(!format!("{options:?}").contains("hf_private"));
    LocalModel::lazy("lab/toy", options).ready().await.unwrap();
    assert!(!hub.record.lock().unwrap().downloads[0].contains_key("authorization"));
}

#[tokio::test]
async fn an_unknown_or_unsupported_model_costs_no_large_download() {
    let hub = Hub::start(Store::Sound).await;
    let error = LocalModel::lazy("lab/typo", hub.options()).ready().await.unwrap_err();
    assert!(matches!(error, LoadError::NotFound(_)), "{error:?}");

    hub.toy.set("config.json", "model_type", json!("bert"));
    let error = hub.model().ready().await.unwrap_err();
    assert!(matches!(error, LoadError::Unsupported(_)), "{error:?}");
    assert_eq!(starts(&hub), []);
}
