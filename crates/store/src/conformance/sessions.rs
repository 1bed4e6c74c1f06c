//! Sessions, their turns and their end.

use std::time::Duration;

use runstream_protocol::api::{OnBusy, SessionQuery};
use serde_json::json;

use super::{
    rig::{OWNER, Rig, append, commands, refusal, submission},
    trees::branch,
};
use crate::{Appended, Backlog, Command, Notice, Refusal, Submission, Written, rules::Plan};

pub async fn turns_go_one_at_a_time(rig: Rig) {
    for id in ["r1", "r2", "r3", "r4"] {
        rig.submit(id, Some("s")).await;
    }
    let first = rig.take("r1").await;
    rig.tell("r2", Command::Cancel).await.unwrap();
    let out_of_turn = rig.take("r2").await;
    rig.end(&first).await;
    let third = rig.take("r3").await;
    rig.end(&out_of_turn).await;
    assert_eq!(rig.claim().await, []);
    assert_eq!(rig.session("s").await.active_run_id, Some("r3".into()));
    rig.end(&third).await;
    rig.commit(append(&rig.take("r4").await, 0, 15)).await;
    assert_eq!(branch(&rig, "s").await, "r1 r3 r4");
    assert!(rig.run("r2").await.withdrawn && !rig.run("r3").await.withdrawn);
}

pub async fn a_busy_session_rejects_steers_or_is_interrupted(rig: Rig) {
    let send = async |id, on_busy| {
        rig.store.submit(Submission { on_busy, ..submission(id, Some("s")) }).await
    };
    let first = rig.begin("r1", Some("s")).await;
    assert_eq!(refusal(send("x", OnBusy::Reject).await), Refusal::SessionBusy("r1".into()));
    let steered = send("x", OnBusy::Steer).await.unwrap();
    assert!(steered.steered && steered.run.info.id == first.run);
    send("queued", OnBusy::Queue).await.unwrap();
    send("cuts", OnBusy::Interrupt).await.unwrap();
    send("cuts again", OnBusy::Interrupt).await.unwrap();
    assert!(!send("too late", OnBusy::Steer).await.unwrap().steered);
    assert_eq!(rig.store.commands(&first.run, 1).await.unwrap()[0].command, Command::Cancel);
    assert_eq!(rig.claim().await, []);
    rig.end(&first).await;
    for (id, commands) in [("cuts", 1), ("cuts again", 0), ("queued", 0), ("too late", 0)] {
        let lease = rig.take(id).await;
        assert_eq!(rig.store.commands(&lease.run, 0).await.unwrap().len(), commands);
        rig.end(&lease).await;
    }
    assert_eq!(branch(&rig, "s").await, "r1 cuts cuts again queued too late");
}

pub async fn sessions_are_made_once_and_listed_by_use(rig: Rig) {
    let make = async |id: &str, agent, user: u8| {
        rig.store
            .create_session(
                OWNER,
                super::rig::new_session(id, agent, Some(json!({ "user": user }))),
            )
            .await
    };
    let first = make("s1", "a", 1).await.unwrap();
    assert_eq!(make("s1", "a", 1).await.unwrap(), first);
    assert_eq!(refusal(make("s1", "a", 2).await), Refusal::SessionExists("s1".into()));
    make("s2", "b", 1).await.unwrap();
    make("s3", "a", 1).await.unwrap();
    rig.submit("r", Some("s1")).await;
    let other_agent = rig.store.submit(submission("x", Some("s2"))).await;
    assert_eq!(refusal(other_agent), Refusal::SessionExists("s2".into()));
    let unknown =
        rig.store.submit(Submission { make_session: false, ..submission("x", Some("s9")) });
    assert_eq!(refusal(unknown.await), Refusal::UnknownSession("s9".into()));

    let list = async |owner, query: &SessionQuery| {
        let page = rig.store.sessions(owner, query.clone()).await.unwrap();
        (page.data.iter().map(|one| one.id.as_str()).collect::<String>(), page.next_cursor)
    };
    let mut query = SessionQuery::default();
    assert_eq!(list("bob", &query).await.0, "");
    query.limit = Some(2);
    let (page, cursor) = list(OWNER, &query).await;
    query.cursor = cursor;
    assert_eq!((&*page, list(OWNER, &query).await), ("s1s3", ("s2".into(), None)));
    (query.cursor, query.agent) = (None, Some("b".into()));
    assert_eq!(list(OWNER, &query).await.0, "s2");
}

pub async fn deleting_cancels_first(rig: Rig) {
    let (session, first) = ("s".into(), rig.begin("r1", Some("s")).await);
    rig.submit("r2", Some("s")).await;
    assert!(rig.store.close_session("bob", &session).await.is_err());
    assert_eq!(rig.store.close_session(OWNER, &session).await.unwrap().unfinished.len(), 2);
    let late = rig.store.submit(submission("late", Some("s"))).await;
    assert_eq!(refusal(late), Refusal::UnknownSession(session.clone()));
    assert_eq!(rig.store.sessions(OWNER, SessionQuery::default()).await.unwrap().data, []);
    rig.end(&rig.take("r2").await).await;
    assert_eq!(rig.store.purge(None).await, Ok(false));
    assert_eq!(rig.store.commands(&first.run, 0).await.unwrap()[0].command, Command::Cancel);
    rig.end(&first).await;
    rig.erase("s").await;
    assert_eq!(refusal(rig.store.read(&first.run, 0).await), Refusal::UnknownRun(first.run));
    assert_eq!(rig.store.session(OWNER, &session, crate::Runs::None).await, Ok(None));
    rig.submit("r3", Some("s")).await;
    assert_eq!(branch(&rig, "s").await, "r3");
}

pub async fn a_run_that_does_not_end_is_erased_under_its_owner(mut rig: Rig) {
    let lease = rig.begin("r1", Some("s")).await;
    rig.commit(append(&lease, 0, 2)).await;
    rig.submit("r2", Some("s")).await;
    let key = rig.store.open_session(OWNER, &"s".into()).await.unwrap().key;
    assert_eq!(rig.store.purge(Some(key)).await, Ok(false), "it has not been deleted");
    rig.erase("s").await;
    rig.hear(Notice::Released("r1".into())).await;
    assert_eq!(rig.commit(append(&lease, 2, 4)).await, Appended::Fenced);
    assert_eq!(rig.store.confirm(&lease).await, Ok(false));
    assert_eq!(
        (rig.claim().await, rig.store.backlog().await),
        (Vec::new(), Ok(Backlog::default()))
    );
    assert_eq!(rig.store.session(OWNER, &"s".into(), crate::Runs::None).await, Ok(None));
}

pub async fn a_large_session_is_erased_a_little_at_a_time(rig: Rig) {
    for number in 0..70 {
        rig.end(&rig.begin(&format!("r{number}"), Some("s")).await).await;
    }
    let key = rig.store.close_session(OWNER, &"s".into()).await.unwrap().key;
    let is_there = async |run: &str| rig.store.run(OWNER, &run.into()).await.is_ok();
    while is_there("r69").await {
        assert_eq!(rig.store.purge(Some(key)).await, Ok(true));
    }
    assert!(is_there("r0").await, "other writes had to wait for all of it");
    while rig.store.purge(None).await.unwrap() {}
    assert!(!is_there("r0").await);
}

pub async fn expiry_takes_whole_finished_sessions(rig: Rig) {
    for (id, session) in [("alone", None), ("idle", Some("s1")), ("earlier", Some("s2"))] {
        rig.end(&rig.begin(id, session).await).await;
    }
    rig.begin("live", Some("s2")).await;
    rig.submit("queued", None).await;
    assert_eq!(rig.store.expire(Duration::from_secs(3600)).await.unwrap(), 0);
    tokio::time::sleep(Duration::from_millis(2)).await;
    while rig.store.expire(Duration::ZERO).await.unwrap() > 0 {}
    while rig.store.purge(None).await.unwrap() {}
    let left = rig.store.runs(OWNER, Default::default()).await.unwrap().data;
    assert_eq!(
        left.iter().map(|run| run.info.id.as_str()).collect::<Vec<_>>(),
        ["queued", "live", "earlier"]
    );
}

pub async fn a_write_on_rows_that_have_changed_is_not_made(mut rig: Rig) {
    let (active, alone) = (rig.begin("r1", Some("s")).await, rig.begin("alone", None).await);
    let seen = rig.store.open_session(OWNER, &"s".into()).await.unwrap();
    let (key, mut queues) = (seen.key, Plan::in_session(OWNER, seen));
    queues.submit(&submission("r2", Some("s"))).unwrap();
    let mut cancels = Plan::without_session(OWNER, rig.store.run(OWNER, &alone.run).await.ok());
    cancels.command(&alone.run, &commands([Command::Cancel])).unwrap();

    rig.end(&active).await;
    rig.end(&alone).await;
    rig.hear(Notice::Session(key)).await;
    for plan in [queues, cancels] {
        assert_eq!(rig.store.write(plan.finish()).await, Ok(Written::Conflict));
    }
    assert_eq!(rig.store.runs(OWNER, Default::default()).await.unwrap().data.len(), 2);
    assert_eq!(rig.store.commands(&alone.run, 0).await.unwrap(), []);
}
