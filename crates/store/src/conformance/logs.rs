//! Logs, leases and lists.

use runstream_protocol::{
    Message,
    api::{RunQuery, RunStatus},
};
use serde_json::json;

use super::rig::{OWNER, Rig, append, commands, encoded, ids, refusal, submission};
use crate::{
    Append, Appended, Backlog, Claim, Command, IdempotencyKey, Notice, Progress, Refusal, Release,
    Submission,
};

const COMMITTED: Appended = Appended::Committed { unread: false };

pub async fn a_log_reads_the_same_from_every_cursor(rig: Rig) {
    let (one, two) = (rig.begin("one", None).await, rig.begin("two", None).await);
    let mut last = 0;
    for size in [1, 2, 150, 7, 0, 1500, 1, 90, 90, 90, 3] {
        let appends = [append(&one, last, last + size), append(&two, last, last + size)];
        assert_eq!(rig.store.commit(appends.into()).await.unwrap(), [COMMITTED; 2]);
        last += size;
        assert_eq!(rig.run("two").await.last_seq, last);
        rig.assert_log("two", last - size, last).await;
    }
    rig.end(&one).await;
    for after in [0, 1, 153, 160, 1000, last - 1, last, last + 3, u64::MAX - 1] {
        rig.assert_log("one", after, last + 3).await;
        rig.assert_log("two", after, last).await;
    }
    assert!(rig.store.read(&one.run, 0).await.unwrap().finished);
    assert!(!rig.store.read(&two.run, 0).await.unwrap().finished);
    assert_eq!(refusal(rig.store.read(&"x".into(), 0).await), Refusal::UnknownRun("x".into()));
    assert_eq!(rig.store.commit([].into()).await.unwrap(), []);
}

pub async fn a_repeated_commit_or_claim_changes_nothing(rig: Rig) {
    rig.submit("r", None).await;
    let claim = rig.next_claim();
    let claimed = rig.store.claim(claim.clone()).await.unwrap();
    assert_eq!(rig.store.claim(claim).await.unwrap(), claimed);
    let lease = &claimed[0].lease;
    let end = Append { release: Some(Release::End(RunStatus::Failed)), ..append(lease, 4, 6) };
    for append in [append(lease, 0, 4), append(lease, 0, 4), end.clone(), end] {
        assert_eq!(rig.commit(append).await, COMMITTED);
    }
    assert_eq!(rig.commit(append(lease, 6, 7)).await, Appended::Fenced);
    rig.assert_log("r", 0, 6).await;
    let run = rig.run("r").await;
    assert_eq!((run.status, run.ended_at.is_some()), (RunStatus::Failed, true));
}

pub async fn an_old_owner_is_fenced_and_its_run_moves(mut rig: Rig) {
    let mut owner = rig.peer().await;
    let mut lease = owner.begin("r", None).await;
    for (last, crashes) in [(1, 1), (2, 2), (3, 2)] {
        assert_eq!(owner.commit(append(&lease, last - 1, last)).await, COMMITTED);
        assert!(rig.store.confirm(&lease).await.unwrap() && rig.claim().await.is_empty());
        owner = rig.peer().await;
        let claimed = owner.claim_orphans().await.remove(0);
        assert_eq!((claimed.last_seq, claimed.crashes), (last, crashes));
        assert!(claimed.lease.token > lease.token && !rig.store.confirm(&lease).await.unwrap());
        assert_eq!(rig.commit(append(&lease, last, last + 1)).await, Appended::Fenced);
        lease = claimed.lease;
    }
    owner.commit(Append { attempts: Some(9), ..append(&lease, 3, 3) }).await;
    drop(owner);
    let claimed = rig.claim_orphans().await.remove(0);
    assert_eq!(claimed.crashes, 9);
    rig.commit(Append { release: Some(Release::Handover), ..append(&claimed.lease, 3, 4) }).await;
    assert_eq!(rig.claim().await[0].crashes, 0);
    rig.assert_log("r", 0, 4).await;
}

pub async fn claims_keep_to_room_queues_and_versions(rig: Rig) {
    rig.store.submit(Submission { queue: "b".into(), ..submission("odd", None) }).await.unwrap();
    for id in ["r1", "r2", "r3", "r4"] {
        rig.submit(id, None).await;
    }
    let claim = async |claim| rig.store.claim(claim).await.unwrap();
    let newer = claim(Claim { room: 2, log_version: 2, ..rig.next_claim() }).await;
    assert_eq!(ids(&newer), ["r1", "r2"]);
    rig.commit(Append { release: Some(Release::Handover), ..append(&newer[0].lease, 0, 1) }).await;
    assert_eq!(
        ids(&claim(Claim { only: Some(vec!["r4".into()]), ..rig.next_claim() }).await),
        ["r4"]
    );
    rig.tell("odd", Command::Cancel).await.unwrap();
    assert_eq!(ids(&claim(Claim { room: 0, ..rig.next_claim() }).await), ["odd"]);
    rig.take("r3").await;
    assert_eq!(rig.store.backlog().await.unwrap(), Backlog { queued: 1, paused: 0 });
}

pub async fn other_members_hear_of_appends_and_commands(mut rig: Rig) {
    let mut peer = rig.peer().await;
    assert_eq!(peer.member.secret, rig.member.secret);
    peer.submit("r", None).await;
    rig.hear(Notice::Claimable).await;
    let lease = rig.take("r").await;
    let added = append(&lease, 0, 2);
    rig.commit(added.clone()).await;
    let whole = Notice::Committed { run: "r".into(), lines: added.lines, finished: false };
    peer.hear_any(&[whole, Notice::Appended("r".into())]).await;
    peer.tell("r", Command::Cancel).await.unwrap();
    rig.hear(Notice::Command("r".into())).await;
    rig.end(&lease).await;
    peer.hear(Notice::Released("r".into())).await;
}

pub async fn the_request_goes_with_the_first_event_and_the_history_stays(rig: Rig) {
    let history = Some("earlier".to_owned());
    rig.store
        .submit(Submission { history: history.clone().map(encoded), ..submission("r", None) })
        .await
        .unwrap();
    let lease = rig.take("r").await;
    for (last, request) in [(0, Some("request of r")), (1, None)] {
        rig.commit(append(&lease, 0, last)).await;
        let origin = rig.store.origin(&lease.run).await.unwrap();
        assert_eq!((origin.request.as_deref(), &origin.history), (request, &history));
    }
}

pub async fn lists_are_paged_filtered_and_private(rig: Rig) {
    rig.end(&rig.begin("r1", Some("s")).await).await;
    rig.submit("r2", Some("s")).await;
    rig.store.submit(Submission { agent: "b".into(), ..submission("r3", None) }).await.unwrap();
    rig.store
        .submit(Submission { owner: "bob".into(), ..submission("r4", Some("s")) })
        .await
        .unwrap();
    let (queued, done) = (Some(RunStatus::Queued), Some(RunStatus::Completed));
    for (agent, session, status, wanted) in [
        (None, None, None, "r3 r2 r1 "),
        (Some("a"), None, None, "r2 r1 "),
        (None, None, queued, "r3 r2 "),
        (Some("a"), None, queued, "r2 "),
        (None, Some("s"), None, "r2 r1 "),
        (None, Some("s"), done, "r1 "),
        (Some("b"), Some("s"), None, ""),
    ] {
        let (mut query, mut listed) = (RunQuery::default(), String::new());
        (query.agent, query.session_id) = (agent.map(Into::into), session.map(Into::into));
        (query.status, query.limit) = (status, Some(2));
        loop {
            let page = rig.store.runs(OWNER, query.clone()).await.unwrap();
            assert!(page.data.len() <= 2);
            listed.extend(page.data.iter().map(|run| format!("{} ", run.info.id)));
            query.cursor = page.next_cursor;
            if query.cursor.is_none() {
                break;
            }
        }
        assert_eq!(listed, wanted);
    }
    let mut query = RunQuery::default();
    query.cursor = Some("' OR 1".into());
    assert_eq!(refusal(rig.store.runs(OWNER, query).await), Refusal::BadCursor);
    assert_eq!(refusal(rig.store.run(OWNER, &"r4".into()).await), Refusal::UnknownRun("r4".into()));
    assert_eq!(refusal(rig.tell("r4", Command::Cancel).await), Refusal::UnknownRun("r4".into()));
}

pub async fn the_queue_has_a_limit_beyond_free_room(rig: Rig) {
    let submit =
        async |id| rig.store.submit(Submission { max_queued: 1, ..submission(id, Some(id)) }).await;
    for id in ["r1", "r2", "r3"] {
        submit(id).await.unwrap();
    }
    assert_eq!(refusal(submit("r4").await), Refusal::QueueFull(1));
    assert_eq!(
        rig.store.session(OWNER, &"r4".into(), crate::Runs::None).await,
        Ok(None),
        "a refusal leaves nothing"
    );
    let running = rig.store.claim(Claim { room: 2, ..rig.next_claim() }).await.unwrap();
    assert_eq!(refusal(submit("r4").await), Refusal::QueueFull(1));
    rig.end(&running[0].lease).await;
    submit("r4").await.unwrap();
}

pub async fn any_text_is_kept_as_it_is(mut rig: Rig) {
    const ODD: &str = "a\0b %00 '\"\\ {,} $$\n é 🦀";
    let (run, session, context) = (ODD.into(), ODD.into(), Some(json!({ODD: ODD})));
    let made = rig
        .store
        .create_session(ODD, super::rig::new_session(ODD, ODD, context.clone()))
        .await
        .unwrap()
        .info;
    assert_eq!((made.id.as_str(), &*made.agent, made.context), (ODD, ODD, context));
    let odd = Submission {
        owner: ODD.into(),
        agent: ODD.into(),
        queue: ODD.into(),
        history: Some(encoded(ODD.into())),
        key: Some(IdempotencyKey { key: ODD.into(), fingerprint: [0; 32] }),
        ..submission(ODD, Some(ODD))
    };
    for repeated in [false, true] {
        assert_eq!(rig.store.submit(odd.clone()).await.unwrap().repeated, repeated);
    }
    let claim = Claim { queues: [ODD.to_owned()].into(), ..rig.next_claim() };
    let claimed = rig.store.claim(claim).await.unwrap().remove(0);
    assert_eq!((&*claimed.owner, &claimed.lease.run), (ODD, &run));
    assert_eq!(rig.store.origin(&run).await.unwrap().history.as_deref(), Some(ODD));

    let progress = Progress { title: Some(ODD.into()), ..Progress::default() };
    rig.commit(Append { progress: Some(progress.into()), ..append(&claimed.lease, 0, 2) }).await;
    let steer = Command::Steer(Message::user(ODD));
    let told = rig.store.command(ODD, &run, commands([steer.clone()])).await.unwrap().info;
    rig.hear(Notice::Command(run.clone())).await;
    assert_eq!(rig.store.commands(&run, 0).await.unwrap()[0].command, steer);
    let titles = [told.title, rig.store.open_session(ODD, &session).await.unwrap().info.title];
    assert_eq!(titles, [Some(ODD.into()), Some(ODD.into())]);
    assert_eq!(refusal(rig.store.run("a", &run).await), Refusal::UnknownRun(run));
    rig.assert_log(ODD, 0, 2).await;
}

pub async fn the_events_that_a_run_is_said_to_have_can_be_read(rig: Rig) {
    for number in 0..100 {
        let id = format!("r{number}");
        let lease = rig.begin(&id, None).await;
        let reader = async || {
            while rig.run(&id).await.last_seq == 0 {}
            rig.assert_log(&id, 0, 3).await;
        };
        tokio::join!(rig.end(&lease), reader(), reader());
    }
}
