use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_started_stream_a_replay_and_pages_give_the_same_events() {
    let site = Site::open().await;
    let feed = site.post(START, json!({"input": "drip 40"})).stream().await;
    let headers = feed.response.headers().clone();
    assert_eq!(headers["content-type"], "text/event-stream");
    assert_eq!(headers["x-accel-buffering"], "no");
    assert_eq!(headers["cache-control"], "no-store, no-cache, no-transform");
    let run = format!("/v1/runs/{}", headers["runstream-run-id"].to_str().unwrap());
    let mut polled = Vec::<Value>::new();
    loop {
        let path = format!("{run}/events?after={}&limit=7&wait=30", polled.len());
        let page = site.get(&path).expect(200).await;
        let events = page["events"].as_array().unwrap();
        assert!((1..=7).contains(&events.len()), "{page}");
        polled.extend(events.clone());
        if page["done"] == true {
            break;
        }
    }
    assert_eq!(polled.len(), 45);
    assert_eq!(feed.rest().await, polled);
    assert_eq!(site.log(&run).await, polled);
    let info = site.get(&run).expect(200).await;
    assert_eq!((&info["status"], &info["last_seq"]), (&json!("completed"), &json!(45)));
    assert_eq!(info["output"], polled[44]["output"]);
}

#[tokio::test]
async fn a_reader_goes_on_from_any_cursor_and_stops_past_the_end() {
    let site = Site::open().await;
    let run = site.start("many 5").await;
    let (log, events) = (site.log(&run).await, format!("{run}/events"));
    for seq in 0..log.len() {
        let by_header = site.get(&format!("{events}?after=1")).header("last-event-id", seq);
        assert_eq!(by_header.stream().await.rest().await, log[seq..]);
        assert_eq!(
            site.get(&format!("{events}?after={seq}")).stream().await.rest().await,
            log[seq..]
        );
    }
    for seq in [log.len() as u64, u64::MAX] {
        let past = || site.get(&events).header("last-event-id", seq);
        past().header("accept", "text/event-stream").expect(204).await;
        assert_eq!(past().expect(200).await, json!({"events": [], "done": true}));
    }
}

#[tokio::test]
async fn replaced_deltas_can_be_left_out() {
    let site = Site::open().await;
    let run = site.start("many 5").await;
    let mut whole = site.log(&run).await;
    whole.retain(|event| event["type"] != "text_delta");
    let path = format!("{run}/events?deltas=false");
    assert_eq!(site.get(&path).stream().await.rest().await, whole);
    assert_eq!(site.get(&path).expect(200).await, json!({"events": whole, "done": true}));
}

#[tokio::test]
async fn leaving_does_not_stop_a_run_and_cancelling_does() {
    let site = Site::open().await;
    let mut feed = site.post(START, json!({"input": "hang"})).stream().await;
    let delta = feed.until("text_delta").await;
    let run = format!("/v1/runs/{}", delta["run_id"].as_str().unwrap());
    drop(feed);
    eventually(async || site.metric("readers").await == 0.0).await;
    assert_eq!(site.get(&run).expect(200).await["status"], "running");
    let quiet = site.get(&format!("{run}/events?after={}&wait=0.05", delta["seq"]));
    assert_eq!(quiet.expect(200).await, json!({"events": [], "done": false}));
    for _ in 0..2 {
        site.post(&format!("{run}/cancel"), json!({})).expect(200).await;
        assert_eq!(site.ending(&run).await["status"], "cancelled");
    }
}

#[tokio::test]
async fn a_stream_stays_open_through_a_pause_which_is_decided_once() {
    let site = Site::open().await;
    let run = site.start("helper pay").await;
    let mut feed = site.follow(&run).await;
    let paused = feed.until("run_paused").await;
    assert_eq!(site.get(&run).expect(200).await["pending"], paused["pending"]);
    let resume = |decision| site.post(&format!("{run}/resume"), decide(&paused, decision));
    resume(json!({"action": "answer", "output": 1})).refused(400, "wrong_action").await;
    resume(json!({"action": "approve", "arguments": {"sum": 5}})).expect(200).await;
    resume(json!({"action": "deny"})).expect(409).await;
    assert!(feed.until("run_completed").await["output"].as_str().unwrap().contains(r#"{"sum":5}"#));
    assert_eq!(feed.frame().await, None);
}

#[tokio::test]
async fn steering_reaches_a_live_run_and_not_an_ended_one() {
    let site = Site::open().await;
    let run = site.start("work").await;
    site.follow(&run).await.until("tool_called").await;
    let steer = || site.post(&format!("{run}/messages"), json!({"input": "turn left"}));
    steer().expect(200).await;
    site.gate.add_permits(1);
    assert_eq!(site.ending(&run).await["output"], "turn left");
    steer().refused(409, "run_closed").await;
}

#[tokio::test]
async fn a_repeated_start_attaches_to_the_first() {
    let site = Site::open().await;
    let start = |input| site.post(START, json!({"input": input})).header("idempotency-key", "k");
    let (first, second) = tokio::join!(start("one").expect(202), start("one").expect(202));
    assert_eq!(first["id"], second["id"]);
    let log = site.log(&run_path(&first)).await;
    assert_eq!(start("one").header("last-event-id", 2).stream().await.rest().await, log[2..]);
    start("two").refused(409, "idempotency_conflict").await;
}

#[tokio::test]
async fn context_history_and_options_reach_the_run() {
    let site = Site::open().await;
    let said = |role, text| json!({"role": role, "parts": [{"type": "text", "text": text}]});
    let history = [said("user", "a"), said("assistant", "b")];
    for (body, output) in [
        (json!({"input": "who", "context": {"user": 7}}), r#"got {"user":7}"#),
        (json!({"input": [said("user", "count")], "history": history}), "3"),
    ] {
        let run = run_path(&site.post(START, body).expect(202).await);
        assert_eq!(site.ending(&run).await["output"], output);
    }
    let denying = site.post(START, json!({"input": "pay", "options": {"ask": "deny"}}));
    assert_eq!(denying.stream().await.until("tool_denied").await["tool"], "pay");
}

#[tokio::test]
async fn runs_are_listed_in_filtered_pages() {
    let site = Site::open().await;
    let mut runs = Vec::new();
    for input in ["a", "fail", "c"] {
        runs.insert(0, site.start(input).await);
        site.log(&runs[0]).await;
    }
    let paths =
        |page: &Value| page["data"].as_array().unwrap().iter().map(run_path).collect::<Vec<_>>();
    let first = site.get("/v1/runs?limit=2").expect(200).await;
    assert_eq!(paths(&first), runs[..2]);
    let next = format!("/v1/runs?limit=2&cursor={}", first["next_cursor"].as_str().unwrap());
    let second = site.get(&next).expect(200).await;
    assert_eq!((paths(&second), &second["next_cursor"]), (runs[2..].to_vec(), &Value::Null));
    assert_eq!(paths(&site.get("/v1/runs?status=failed").expect(200).await), runs[1..2]);
    assert_eq!(site.get("/v1/agents").expect(200).await["data"][0]["name"], "default");
}
