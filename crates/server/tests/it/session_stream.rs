use reqwest::Method;
use serde_json::{Value, json};

use crate::{access::mint, openapi::validator, support::*};

pub(crate) fn ends(run: &Value) -> impl Fn(&Value) -> bool {
    move |entry| entry["type"] == "run_completed" && entry["run_id"] == run["id"]
}

/// The entries, without the states of the session, of which a reader sees only the latest.
fn turns(entries: &[(String, Value)]) -> Vec<&Value> {
    entries.iter().map(|(_, entry)| entry).filter(|it| it["type"] != "session_updated").collect()
}

#[tokio::test]
async fn every_cursor_gives_each_later_entry_once() {
    let site = Site::open().await;
    let (session, schema) =
        (site.session(Value::Null).await, validator(&site, "SessionEvent").await);
    let (mut live, mut expected) = (site.follow(&session).await, Vec::new());
    let mut last = Value::Null;
    for body in [
        json!({"input": "many 3"}),
        json!({"input": "fail"}),
        json!({"input": "who", "parent": null}),
    ] {
        last = site.turn(&session, body).await;
        expected.push(json!({"type": "turn_started", "run": last}));
        expected.extend(site.log(&run_path(&last)).await);
    }
    let stored = site.follow(&session).await.entries_until(ends(&last)).await;
    assert_eq!(stored[0].1["session"], site.get(&session).expect(200).await);
    assert_eq!(turns(&stored), expected.iter().collect::<Vec<_>>());

    let path = format!("{session}/events");
    for entries in [live.entries_until(ends(&last)).await, stored] {
        assert_eq!(turns(&entries).len(), expected.len());
        for (at, (cursor, entry)) in entries[..entries.len() - 1].iter().enumerate() {
            assert!(schema.is_valid(entry), "{entry}");
            let rest = &expected[turns(&entries[..=at]).len()..];
            for request in [
                site.get(&format!("{path}?after={cursor}")),
                site.get(&format!("{path}?after=current")).header("last-event-id", cursor),
            ] {
                let later = request.stream().await.entries_until(ends(&last)).await;
                assert_eq!(turns(&later), rest.iter().collect::<Vec<_>>(), "after {cursor}");
            }
        }
    }
}

#[tokio::test]
async fn current_begins_with_the_active_run_and_replaced_deltas_can_be_left_out() {
    let site = Site::open().await;
    let session = site.session(Value::Null).await;
    let old = site.turn(&session, json!({"input": "many 3"})).await;
    let mut brief = site.get(&format!("{session}/events?deltas=false")).stream().await;
    assert!(brief.entries_until(ends(&old)).await.iter().all(|(_, it)| it["type"] != "text_delta"));

    let current = || site.get(&format!("{session}/events?after=current")).stream();
    let before = current().await;
    let active = site.send(&session, json!({"input": "hang"})).await;
    site.follow(&run_path(&active)).await.until("text_delta").await;
    for mut feed in [before, current().await] {
        let entries = feed.entries_until(|entry| entry["type"] == "text_delta").await;
        let turns = turns(&entries);
        assert_eq!((&turns[0]["run"]["id"], &turns[1]["seq"]), (&active["id"], &json!(1)));
    }
}

#[tokio::test]
async fn a_second_reader_sees_waiting_messages_changes_and_the_deletion() {
    let site = Site::with(with_keys).await;
    let alice = site.holding(ALICE);
    let session = alice.session(json!("PRIVATE")).await;
    let mut feed = site.holding(&mint(&alice, &session, json!({})).await).follow(&session).await;
    let mut until = async |wanted: &dyn Fn(&Value) -> bool| {
        let mut entries = feed.entries_until(wanted).await;
        assert!(!json!(entries).to_string().contains("PRIVATE"), "{entries:?}");
        entries.pop().unwrap().1
    };
    let waiting = |count| move |it: &Value| it["waiting"].as_array().map(Vec::len) == Some(count);

    let busy = alice.send(&session, json!({"input": "hang"})).await;
    until(&|entry| entry["type"] == "text_delta").await;
    alice.send(&session, json!({"input": "steering", "on_busy": "steer"})).await;
    let queued = alice.send(&session, json!({"input": "queued"})).await;
    let state = until(&waiting(2)).await;
    let number = &state["waiting"][0]["steering_id"];
    let expected = json!([
        {"run_id": busy["id"], "parent": null, "steering_id": number, "text": "steering"},
        {"run_id": queued["id"], "parent": busy["id"], "text": "queued"},
    ]);
    assert_eq!((&state["waiting"], &state["session"]["head"]), (&expected, &queued["id"]));

    let steering = format!("{}/messages/{number}", run_path(&busy));
    alice.request(Method::DELETE, &steering).expect(200).await;
    assert_eq!(until(&waiting(1)).await["waiting"][0], expected[1]);
    alice.patch(&session, json!({"title": "Bills"})).expect(200).await;
    until(&|entry| entry["session"]["title"] == "Bills").await;
    alice.request(Method::DELETE, &session).expect(204).await;
    until(&|entry| entry["type"] == "session_deleted").await;
    assert_eq!(feed.entry().await, None);
}
