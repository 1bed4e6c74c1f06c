//! Search, and the filters of the lists.

use serde_json::{Value, json};

use crate::{access::mint, support::*};

async fn titles(api: &Api, path: &str) -> Vec<Value> {
    api.list(path).await.iter().map(|entry| entry["title"].clone()).collect()
}

#[tokio::test]
async fn search_finds_all_of_its_words_on_any_branch_within_what_the_caller_reaches() {
    let site = Site::with(with_keys).await;
    let alice = site.holding(ALICE);
    let (first, second) = (alice.session(Value::Null).await, alice.session(Value::Null).await);
    alice.turn(&first, json!({"input": "Red invoice"})).await;
    alice.turn(&first, json!({"input": "Green tea", "parent": null})).await;
    alice.turn(&second, json!({"input": "Blue invoice"})).await;
    for list in ["/v1/runs", "/v1/sessions"] {
        let search = |words: &str| format!("{list}?q={words}");
        assert_eq!(titles(&alice, &search("INVOICE")).await, ["Blue invoice", "Red invoice"]);
        assert_eq!(titles(&alice, &search("invoice+red")).await, ["Red invoice"]);
        assert!(alice.list(&search("%22blue%22+OR+(tea*")).await.is_empty());
        assert!(site.holding(BOB).list(&search("invoice")).await.is_empty());
    }
    let holder = site.holding(&mint(&alice, &second, json!({})).await);
    let own = format!("/v1/runs?q=invoice&session_id={}", id_in(&second));
    assert_eq!(titles(&holder, &own).await, ["Blue invoice"]);
}

#[tokio::test]
async fn lists_are_filtered_by_pending_calls_and_by_time() {
    let site = Site::open().await;
    site.turn(&site.session(Value::Null).await, json!({"input": "done"})).await;
    let paying = site.send(&site.session(Value::Null).await, json!({"input": "pay"})).await;
    site.follow(&run_path(&paying)).await.until("run_paused").await;
    for (list, time) in [("/v1/runs", "created_at"), ("/v1/sessions", "updated_at")] {
        assert_eq!(titles(&site, &format!("{list}?pending=true")).await, ["pay"]);
        assert_eq!(titles(&site, &format!("{list}?pending=false")).await, ["done"]);
        let all = site.list(list).await;
        let newest = all[0][time].as_str().unwrap();
        let (since, until): (Vec<_>, Vec<_>) =
            all.iter().cloned().partition(|it| it[time] == newest);
        assert_eq!(site.list(&format!("{list}?since={newest}")).await, since);
        assert_eq!(site.list(&format!("{list}?until={newest}")).await, until);
    }
}
