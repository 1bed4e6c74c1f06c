//! Blobs, sizes, and finding runs by what is in them.

use std::time::Duration;

use runstream_protocol::{
    Decision, InputReason, InputRequest, Message,
    api::{CallDecision, RunQuery, SessionQuery, SessionUpdate},
};

use super::rig::{OWNER, Rig, append, encoded, refusal, submission};
use crate::{
    Append, BLOB_PART_BYTES, Blob, Command, Commands, Encoded, Progress, Refusal, Submission,
    rules::{MAX_SESSION_QUEUE_BYTES, MAX_STEERING_BYTES},
    words,
};

fn blob(id: &str) -> Blob {
    Blob { id: id.into(), content: id.repeat(BLOB_PART_BYTES).into() }
}

fn steering(size: u64, blobs: Vec<Blob>) -> Commands {
    let list = vec![Encoded { value: Command::Steer(Message::user("x")), blobs, size }];
    Commands { list, ..Commands::default() }
}

pub async fn a_blob_lasts_as_long_as_any_of_its_holders(rig: Rig) {
    let is_kept = async |id| rig.store.blob(id, 0..100).await.unwrap() == blob(id).content;
    for id in ["one", "two"] {
        let request =
            Encoded { blobs: vec![blob("sent"), blob("unchecked")], ..encoded(String::new()) };
        rig.store.submit(Submission { request, ..submission(id, Some(id)) }).await.unwrap();
        let lease = rig.take(id).await;
        rig.store.command(OWNER, &lease.run, steering(1, vec![blob("steers")])).await.unwrap();
        assert!(is_kept("unchecked").await && is_kept("steers").await);
        rig.commit(Append { blobs: vec![blob("sent"), blob("sent")], ..append(&lease, 0, 1) })
            .await;
        assert!(!is_kept("unchecked").await && is_kept("steers").await);
        rig.end(&lease).await;
        assert!(!is_kept("steers").await);
    }
    let middle = rig.store.blob("sent", 1..3).await.unwrap();
    assert!(middle == blob("sent").content[BLOB_PART_BYTES..3 * BLOB_PART_BYTES]);
    rig.erase("one").await;
    assert!(is_kept("sent").await);
    rig.erase("two").await;
    assert_eq!(rig.store.blob("sent", 0..100).await, Ok(Vec::new()));
}

pub async fn waiting_input_is_limited_in_bytes(rig: Rig) {
    let submit = async |id, session, size| {
        let request = Encoded { size, ..encoded(String::new()) };
        let max_queued_bytes = 100 << 20;
        rig.store.submit(Submission { request, max_queued_bytes, ..submission(id, session) }).await
    };
    submit("r1", Some("s"), 70 << 20).await.unwrap();
    let too_large = Refusal::QueueTooLarge;
    assert_eq!(refusal(submit("r2", Some("s"), 1).await), too_large(MAX_SESSION_QUEUE_BYTES));
    let lease = rig.take("r1").await;
    submit("r2", None, 40 << 20).await.unwrap();
    assert_eq!(refusal(submit("r3", None, 1 << 20).await), too_large(100 << 20));
    submit("small", None, 100).await.unwrap();
    rig.commit(append(&lease, 0, 1)).await;
    submit("r3", Some("s"), 1 << 20).await.unwrap();

    let steer = async |size| rig.store.command(OWNER, &lease.run, steering(size, Vec::new())).await;
    steer(30 << 20).await.unwrap();
    assert_eq!(refusal(steer(30 << 20).await), too_large(MAX_STEERING_BYTES));
    steer(1 << 20).await.unwrap();
}

/// The ids of the runs, and then of the sessions, that pass these filters.
async fn found(rig: &Rig, owner: &str, edit: impl Fn(&mut RunQuery)) -> String {
    let (mut runs, mut sessions) = (RunQuery::default(), SessionQuery::default());
    edit(&mut runs);
    (sessions.q, sessions.pending) = (runs.q.clone(), runs.pending);
    (sessions.since, sessions.until) = (runs.since, runs.until);
    let runs = rig.store.runs(owner, runs).await.unwrap().data;
    let sessions = rig.store.sessions(owner, sessions).await.unwrap().data;
    let runs = runs.iter().map(|run| run.info.id.as_str());
    Vec::from_iter(runs.chain(sessions.iter().map(|session| session.id.as_str()))).join(" ")
}

pub async fn search_finds_whole_words_of_one_owner(rig: Rig) {
    for (id, session, messages) in [
        ("r1", "s1", ["Book a CAFÉ in Zürich", "See main.rs: it's \"NOT\" 100% done\0"]),
        ("r2", "s1", ["And a hotel", "东京的酒店 Привет"]),
        ("r3", "s2", ["A hotel in Oslo", "booking"]),
    ] {
        say(&rig, id, session, messages).await;
    }
    rig.store.fork_session(OWNER, &"s1".into(), Some("r1".into()), &"fork".into()).await.unwrap();
    let search = async |owner, q: &str| search(&rig, owner, q).await;
    for (q, wanted) in [
        ("hotel", "r3 r2 s2 s1"),
        ("cafe ZURICH book", "r1 fork s1"),
        ("book main", "r1 fork s1"),
        ("book hotel", "s1"),
        ("酒店 привет", "r2 s1"),
        ("\"not' & (100%* -done", "r1 fork s1"),
        ("hot", ""),
        ("'\"*", ""),
        (" ", "r3 r2 r1 fork s2 s1"),
    ] {
        assert_eq!(search(OWNER, q).await, wanted, "{q}");
    }
    assert_eq!(search("bob", "hotel").await, "");
    let mut wordy = RunQuery::default();
    wordy.q = Some((0..33).map(|number| format!("{number} ")).collect());
    assert_eq!(refusal(rig.store.runs(OWNER, wordy).await), Refusal::SearchTooLong);
    rig.erase("s1").await;
    assert_eq!(
        (search(OWNER, "cafe").await, search(OWNER, "hotel").await),
        ("r1 fork".into(), "r3 s2".into())
    );
}

async fn say(rig: &Rig, id: &str, session: &str, messages: impl IntoIterator<Item = &str>) {
    let lease = rig.begin(id, Some(session)).await;
    let words = messages.into_iter().filter_map(words::index).collect();
    rig.commit(Append { words, progress: Some(Box::default()), ..append(&lease, 0, 1) }).await;
    rig.end(&lease).await;
}

async fn search(rig: &Rig, owner: &str, q: &str) -> String {
    found(rig, owner, |query| query.q = Some(q.into())).await
}

async fn rename(rig: &Rig, session: &str, title: &str) {
    let update = SessionUpdate::new().title(title);
    rig.store.update_session(OWNER, &session.into(), update).await.unwrap();
}

/// The newest run fills a sample, so rare words go to the index and common ones are checked.
pub async fn search_finds_the_same_in_a_list_too_long_to_read(rig: Rig) {
    say(&rig, "r1", "s1", ["the café", "in Oslo"]).await;
    say(&rig, "r2", "s1", ["a hotel"]).await;
    say(&rig, "r3", "s2", ["a café"]).await;
    rig.store.fork_session(OWNER, &"s1".into(), Some("r1".into()), &"fork".into()).await.unwrap();
    rename(&rig, "s2", "The holiday").await;
    say(&rig, "r4", "s3", std::iter::repeat_n("the usual", words::SAMPLE_SIZE)).await;
    for (q, wanted) in [
        ("cafe", "r3 r1 fork s2 s1"),
        ("the cafe", "r1 fork s2 s1"),
        ("the oslo hotel", "s1"),
        ("holiday cafe", "s2"),
        ("the", "r4 r1 s3 fork s2 s1"),
        ("usual oslo", ""),
        ("*", ""),
    ] {
        assert_eq!(search(&rig, OWNER, q).await, wanted, "{q}");
    }
}

pub async fn search_finds_a_session_by_its_latest_title(rig: Rig) {
    say(&rig, "r1", "s1", ["Book a hotel"]).await;
    rename(&rig, "s1", "Trip to Zürich").await;
    rig.store.fork_session(OWNER, &"s1".into(), None, &"fork".into()).await.unwrap();
    assert_eq!(search(&rig, OWNER, "zurich HOTEL").await, "fork s1");
    assert_eq!(search(&rig, "bob", "zurich").await, "");
    rename(&rig, "s1", "?!").await;
    assert_eq!(search(&rig, OWNER, "zurich").await, "fork");
}

pub async fn lists_go_by_pending_and_by_time(rig: Rig) {
    let lease = rig.begin("r1", Some("s1")).await;
    let ask = |call| InputRequest::new(call, "t", serde_json::json!({}), InputReason::Approval);
    let progress = Progress { pending: vec![ask("c 1"), ask("c2")], ..Progress::default() };
    rig.commit(Append { progress: Some(progress.into()), ..append(&lease, 0, 1) }).await;
    tokio::time::sleep(Duration::from_millis(2)).await;
    rig.submit("r2", Some("s2")).await;

    let second = Some(rig.run("r2").await.created_at);
    let later = Some(rig.session("s2").await.created_at).min(second);
    assert_eq!(found(&rig, OWNER, |query| query.since = later).await, "r2 s2");
    assert_eq!(found(&rig, OWNER, |query| query.until = later).await, "r1 s1");
    assert_eq!(found(&rig, OWNER, |query| query.pending = Some(false)).await, "r2 s2");
    for (call, wanted) in [("c 1", "r1 s1"), ("c2", "")] {
        rig.tell("r1", Command::Decide(CallDecision::new(call, Decision::approve())))
            .await
            .unwrap();
        assert_eq!(found(&rig, OWNER, |query| query.pending = Some(true)).await, wanted);
        let listed = rig.store.sessions(OWNER, SessionQuery::default()).await.unwrap().data;
        let flags = [listed[0].pending, listed[1].pending, rig.session("s1").await.pending];
        assert_eq!(flags, [false, !wanted.is_empty(), !wanted.is_empty()]);
    }
}
