//! Editing, regenerating, switching, forking and withdrawing.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{access::mint, support::*};

/// A session with the finished turns `one` and `two`.
async fn two_turns(api: &Api) -> (String, Value, Value) {
    let session = api.session(Value::Null).await;
    let one = api.turn(&session, json!({"input": "one"})).await;
    let two = api.turn(&session, json!({"input": "two"})).await;
    (session, one, two)
}

/// The user messages that the model is given at the session's next turn.
async fn history(api: &Api, session: &str) -> Value {
    api.turn(session, json!({"input": "history"})).await["output"].take()
}

async fn texts(api: &Api, messages: &str) -> Vec<Value> {
    api.list(messages).await.iter().map(|it| it["parts"][0]["text"].clone()).collect()
}

async fn fork(api: &Api, session: &str, body: Value) -> String {
    let fork = api.post(&format!("{session}/fork"), body).expect(201).await;
    format!("/v1/sessions/{}", id(&fork))
}

fn regenerate(run: &Value) -> String {
    format!("{}/regenerate", run_path(run))
}

#[tokio::test]
async fn an_edit_is_a_branch_and_the_head_can_go_back() {
    let site = Site::open().await;
    let (session, one, two) = two_turns(&site).await;
    assert_eq!((&one["parent"], &two["parent"]), (&Value::Null, &one["id"]));
    site.turn(&session, json!({"input": "edited", "parent": two["parent"]})).await;
    assert_eq!(history(&site, &session).await, "one, edited, history");
    site.turn(&session, json!({"input": "afresh", "parent": null})).await;
    assert_eq!(texts(&site, &format!("{session}/messages")).await, ["afresh", "afresh"]);
    let old = format!("{session}/messages?head={}", id(&two));
    assert_eq!(texts(&site, &old).await, ["one", "one", "two", "two"]);

    let switched = site.patch(&session, json!({"head": two["id"]})).expect(200).await;
    assert_eq!(switched["head"], two["id"]);
    assert_eq!(history(&site, &session).await, "one, two, history");
    site.patch(&session, json!({"head": null})).expect(200).await;
    assert_eq!(history(&site, &session).await, "history");
}

#[tokio::test]
async fn renaming_leaves_the_head_and_outlasts_later_turns() {
    let site = Site::open().await;
    let (session, _, two) = two_turns(&site).await;
    let renamed = site.patch(&session, json!({"title": "Plans"})).expect(200).await;
    assert_eq!((&renamed["title"], &renamed["head"]), (&json!("Plans"), &two["id"]));
    site.turn(&session, json!({"input": "afresh", "parent": null})).await;
    assert_eq!(site.list("/v1/sessions").await[0]["title"], "Plans");
}

#[tokio::test]
async fn regenerating_makes_one_sibling_for_each_idempotency_key() {
    let site = Site::open().await;
    let (session, one, two) = two_turns(&site).await;
    let again = || site.request(Method::POST, &regenerate(&two)).header("idempotency-key", "k");
    let sibling = again().expect(202).await;
    assert!(sibling["id"] != two["id"] && sibling["parent"] == one["id"], "{sibling}");
    let end = again().stream().await.until("run_completed").await;
    assert_eq!((&end["run_id"], &end["output"]), (&sibling["id"], &json!("two")));
    assert_eq!(site.get(&session).expect(200).await["head"], sibling["id"]);

    let limited = site.post(&regenerate(&one), json!({"options": {"max_steps": 3}}));
    let started = limited.stream().await.until("run_started").await;
    assert_eq!(started["options"]["max_steps"], 3);
    assert_eq!(history(&site, &session).await, "one, history");

    let fields = json!({"options": {"fields": {"a": 1}}});
    let again = site.post(&regenerate(&json!({"id": started["run_id"]})), fields);
    let options = &again.stream().await.until("run_started").await["options"];
    assert_eq!(json!([options["max_steps"], options["fields"]]), json!([3, {"a": 1}]));

    // One that is sent with its default is dropped.
    let (mut run, ruled) = (one, json!({"max_steps": 3, "ask": "deny", "approved": ["pay"]}));
    for (sent, logged) in [
        (ruled.clone(), ruled),
        (json!({"ask": "pause", "approved": []}), json!({"max_steps": 3})),
        (json!({"max_steps": null, "stop": ["."]}), json!({"stop": ["."]})),
        (
            json!({"stop": [], "budget": {"tokens": 900, "time_ms": 60_000}}),
            json!({"budget": {"tokens": 900, "time_ms": 60_000}}),
        ),
        (
            json!({"budget": {"tokens": null, "time_ms": 50_000}}),
            json!({"budget": {"time_ms": 50_000}}),
        ),
        (json!({"budget": {}}), json!({"budget": {"time_ms": 50_000}})),
    ] {
        let again = site.post(&regenerate(&run), json!({"options": sent}));
        let started = again.stream().await.until("run_started").await;
        assert_eq!(started["options"], logged);
        run = json!({"id": started["run_id"]});
    }

    let dropping = |options| {
        site.post(&regenerate(&run), json!({"options": options})).header("idempotency-key", "d")
    };
    let first = dropping(json!({"stop": [], "budget": {"tokens": null, "time_ms": null}}));
    let reordered = dropping(json!({"budget": {"time_ms": null, "tokens": null}, "stop": []}));
    assert_eq!(first.expect(202).await["id"], reordered.expect(202).await["id"]);
}

#[tokio::test]
async fn a_compaction_can_be_regenerated() {
    let site = Site::open().await;
    let (session, _, two) = two_turns(&site).await;
    let compaction = site.turn(&session, json!({"input": [], "options": {"compact": true}})).await;
    let again = site.post(&regenerate(&compaction), json!({})).expect(202).await;
    assert_eq!(site.finished(&again).await["parent"], two["id"]);
}

#[tokio::test]
async fn regenerating_in_a_busy_session_follows_on_busy() {
    let site = Site::open().await;
    let (session, _, two) = two_turns(&site).await;
    let busy = run_path(&site.send(&session, json!({"input": "hang"})).await);
    site.follow(&busy).await.until("text_delta").await;
    site.post(&regenerate(&two), json!({"on_busy": "reject"})).refused(409, "session_busy").await;
    let sibling = site.post(&regenerate(&two), json!({"on_busy": "interrupt"})).expect(202).await;
    assert_eq!(site.finished(&sibling).await["output"], "two");
    assert_eq!(site.ending(&busy).await["status"], "cancelled");
}

#[tokio::test]
async fn a_repeated_fork_gives_the_first_even_after_the_head_has_moved() {
    let site = Site::open().await;
    let (session, _, two) = two_turns(&site).await;
    let fork =
        |key| site.post(&format!("{session}/fork"), json!({})).header("idempotency-key", key);
    let first = fork("k").expect(201).await;
    site.turn(&session, json!({"input": "three"})).await;

    let repeat = fork("k").expect(201).await;
    assert_eq!((id(&repeat), &repeat["head"]), (id(&first), &two["id"]));
    assert_eq!(site.list("/v1/sessions").await.len(), 2);
    assert_ne!(id(&fork("other").expect(201).await), id(&first));

    site.request(Method::DELETE, &session).expect(204).await;
    site.post("/v1/sessions", json!({"agent": "default", "id": id_in(&session)})).expect(201).await;
    assert_eq!(fork("k").expect(201).await["head"], Value::Null);
}

#[tokio::test]
async fn deleting_a_fork_or_its_origin_leaves_the_other_whole() {
    let site = Site::open().await;
    let (session, one, _) = two_turns(&site).await;
    let early = fork(&site, &session, json!({"from": one["id"]})).await;
    assert_eq!(history(&site, &early).await, "one, history");
    site.request(Method::DELETE, &early).expect(204).await;

    let whole = site.request(Method::POST, &format!("{session}/fork")).expect(201).await;
    let whole = format!("/v1/sessions/{}", id(&whole));
    assert_eq!(history(&site, &session).await, "one, two, history");
    site.request(Method::DELETE, &session).expect(204).await;
    assert_eq!(site.ending(&run_path(&one)).await["output"], "one");
    assert_eq!(history(&site, &whole).await, "one, two, history");
    site.request(Method::DELETE, &whole).expect(204).await;
    site.get(&run_path(&one)).refused(404, "run_not_found").await;
}

#[tokio::test]
async fn a_forks_token_reaches_the_runs_that_it_inherited_and_no_others() {
    let site = Site::with(with_keys).await;
    let alice = site.holding(ALICE);
    let (session, one, two) = two_turns(&alice).await;
    let fork = fork(&alice, &session, json!({"from": one["id"]})).await;
    let holder = site.holding(&mint(&alice, &fork, json!({})).await);
    assert_eq!(holder.ending(&run_path(&one)).await["output"], "one");
    assert_eq!(holder.list(&format!("/v1/runs?session_id={}", id_in(&fork))).await.len(), 1);
    for request in [
        holder.get(&run_path(&two)),
        holder.post(&regenerate(&two), json!({})),
        holder.post(&regenerate(&one), json!({"session_id": id_in(&session)})),
        holder.post(&format!("{fork}/fork"), json!({})),
    ] {
        request.refused(403, "forbidden").await;
    }
    for request in [
        holder.get(&format!("{fork}/messages?head={}", id(&two))),
        holder.patch(&fork, json!({"head": two["id"]})),
        holder.post(&format!("{fork}/messages"), json!({"input": "x", "parent": two["id"]})),
    ] {
        request.refused(404, "run_not_found").await;
    }
    for (api, body) in [(&holder, json!({})), (&alice, json!({"session_id": id_in(&fork)}))] {
        let sibling = api.post(&regenerate(&one), body).expect(202).await;
        assert_eq!(sibling["session_id"], id_in(&fork));
    }
    assert_eq!(alice.get(&session).expect(200).await["head"], two["id"]);
}

#[tokio::test]
async fn a_token_branches_only_within_its_scopes() {
    let site = Site::with(with_keys).await;
    let alice = site.holding(ALICE);
    let (session, _, two) = two_turns(&alice).await;
    let holding = async |path: &str, scope: &str| {
        site.holding(&mint(&alice, path, json!({"scopes": [scope]})).await)
    };
    let (reader, sender) = (holding(&session, "read").await, holding(&session, "send").await);
    let (again, of_one_run) = (regenerate(&two), holding(&run_path(&two), "send").await);
    for (request, cause) in [
        (reader.post(&again, json!({})), "`send`"),
        (reader.patch(&session, json!({"title": "Mine"})), "`send`"),
        (reader.request(Method::DELETE, &format!("{}/messages/1", run_path(&two))), "`send`"),
        (sender.get(&format!("{session}/events")), "`read`"),
        (sender.post(&again, json!({})).header("accept", "text/event-stream"), "`read`"),
        (sender.post(&again, json!({"on_busy": "interrupt"})), "`cancel`"),
        (sender.post(&again, json!({"options": {"approved": ["pay"]}})), "`options`"),
        (sender.post(&again, json!({"options": {"tools": null}})), "`options`"),
        (sender.post(&again, json!({"options": {"budget": {"tokens": null}}})), "`options`"),
        (of_one_run.post(&again, json!({})), "one run"),
    ] {
        let message = request.refused(403, "forbidden").await;
        assert!(message.contains(cause), "{cause} is not in: {message}");
    }
    let masked = sender.patch(&session, json!({})).expect(200).await;
    assert_eq!((&masked["title"], &masked["head"]), (&Value::Null, &Value::Null));
    sender.post(&again, json!({})).expect(202).await;
}

#[tokio::test]
async fn withdrawn_messages_never_reach_the_model() {
    let site = Site::open().await;
    let session = site.session(Value::Null).await;
    let busy = site.send(&session, json!({"input": "hang"})).await;
    site.follow(&run_path(&busy)).await.until("text_delta").await;
    let queued = site.send(&session, json!({"input": "queued"})).await;
    let last = site.send(&session, json!({"input": "history"})).await;
    assert_eq!(last["waiting_for"], "turn");
    let steering = format!("{}/messages", run_path(&busy));
    site.post(&steering, json!({"input": "steering"})).expect(200).await;

    let mut waiting = site.list(&format!("{session}/messages")).await;
    waiting.retain(|message| message["waiting"] == true);
    let said: Vec<_> = waiting.iter().map(|it| &it["parts"][0]["text"]).collect();
    assert_eq!(said, ["steering", "queued", "history"]);
    let steering = format!("{steering}/{}", waiting[0]["steering_id"]);
    site.request(Method::DELETE, &steering).expect(200).await;
    site.request(Method::DELETE, &steering).refused(409, "not_waiting").await;
    site.request(Method::POST, &format!("{}/cancel", run_path(&queued))).expect(200).await;

    site.request(Method::POST, &format!("{}/cancel", run_path(&busy))).expect(200).await;
    let last = site.finished(&last).await;
    assert_eq!((&last["output"], &last["parent"]), (&json!("hang, history"), &busy["id"]));
    assert_eq!(site.finished(&queued).await["withdrawn"], true);
}

#[tokio::test]
async fn a_bad_request_names_its_cause() {
    let site = Site::open().await;
    let (session, one, _) = two_turns(&site).await;
    let (_, foreign, _) = two_turns(&site).await;
    let (messages, fork) = (format!("{session}/messages"), format!("{session}/fork"));
    let (again, withdraw) = (regenerate(&one), format!("{}/messages/x", run_path(&one)));
    for (request, cause) in [
        (site.post(&messages, json!({"input": "x", "parent": 1})), "`parent`"),
        (site.post(START, json!({"input": "x", "parent": null})), "`parent`"),
        (site.post(&again, json!({"input": "x"})), "`input`"),
        (site.post(&again, json!({"options": {"workspace": null}})), "`workspace`"),
        (site.post(&again, json!({"options": {"compact": true}})), "`compact`"),
        (site.post(&messages, json!({"input": "x", "options": {"compact": true}})), "`compact`"),
        (site.post(&again, json!({"options": {"max_step": 1}})), "`max_step`"),
        (site.post(&again, json!({"options": {"max_steps": "1"}})), "max_steps"),
        (site.patch(&session, json!({"name": "x"})), "`name`"),
        (site.patch(&session, json!({"title": ""})), "title"),
        (site.patch(&session, json!({"title": null})), "`title`"),
        (site.patch(&session, json!({"metadata": null})), "`metadata`"),
        (site.patch(&session, json!({"title": "x".repeat(201)})), "200"),
        (site.post(&fork, json!({"head": one["id"]})), "`head`"),
        (site.request(Method::DELETE, &withdraw), "`steering_id`"),
        (site.get(&format!("{session}/events?after=x")), "cursor"),
        (site.get(&format!("{session}/events")).header("last-event-id", "x"), "cursor"),
        (site.get("/v1/runs?since=yesterday"), "`since`"),
        (site.get("/v1/sessions?pending=maybe"), "`pending`"),
    ] {
        let message = request.refused(400, "invalid_request").await;
        assert!(message.contains(cause), "{cause} is not in: {message}");
    }
    for run in [id(&foreign), "run_absent"] {
        for request in [
            site.post(&messages, json!({"input": "x", "parent": run})),
            site.get(&format!("{messages}?head={run}")),
            site.patch(&session, json!({"head": run})),
            site.post(&fork, json!({"from": run})),
        ] {
            assert!(request.refused(404, "run_not_found").await.contains(run));
        }
    }
    site.request(Method::POST, &fork).body("{}").refused(415, "unsupported_media_type").await;
    site.send(&session, json!({"input": "hang"})).await;
    site.post(&fork, json!({})).refused(409, "session_busy").await;
}
