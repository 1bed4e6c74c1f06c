//! The PostgreSQL store, shared by nodes whose connections fail.

use std::{collections::HashSet, time::Duration};

use futures_util::{StreamExt, future::join_all};
use runstream_protocol::api::RunStatus;
use runstream_store::{
    Append, Appended, Claim, Command, IdempotencyKey, Lease, Notice, PostgresStore, Release,
    Submission,
    conformance::{Rig, append, submission},
};
use runstream_testkit::{Postgres, Wire};

const COMMITTED: Appended = Appended::Committed { unread: false };

runstream_store::conformance_suite!({
    let Some(cluster) = Postgres::shared() else { return };
    (PostgresStore::connect(&cluster.new_database()).await.unwrap(), ())
});

pub(crate) async fn node(url: &str) -> Rig {
    Rig::new(PostgresStore::connect(url).await.unwrap()).await
}

/// A node behind a wire, whose lease lasts this many seconds, and one that is not.
async fn pair(cluster: &Postgres, lease: u32) -> (Wire, Rig, Rig) {
    let (wire, url) = (Wire::to(cluster), cluster.new_database());
    let far = node(&format!("{}&lease={lease}", wire.url(&url))).await;
    (wire, far, node(&format!("{url}?lease=2")).await)
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_is_repeated_without_harm() {
    let Some(cluster) = Postgres::shared() else { return };
    let (wire, rig, other) = pair(cluster, 60).await;
    rig.submit("r", Some("s")).await;
    rig.submit("next", Some("s")).await;
    let claim = rig.next_claim();
    wire.lose_answer_to("runstream.claim(");
    rig.store.claim(claim.clone()).await.unwrap_err();
    assert_eq!(other.run("r").await.status, RunStatus::Running);
    let lease = rig.store.claim(claim).await.unwrap().remove(0).lease;

    // A first append, a plain one, one that fills the tail, one that seals it, a large one, the end.
    for (after, last) in [(0, 2), (2, 4), (4, 120), (120, 122), (122, 900), (900, 903)] {
        let release = (last == 903).then_some(Release::End(RunStatus::Completed));
        let append = Append { release, ..append(&lease, after, last) };
        wire.lose_answer_to("runstream.append(");
        rig.store.commit([append.clone()].into()).await.unwrap_err();
        other.assert_log("r", 0, last).await;
        assert_eq!(rig.commit(append).await, COMMITTED);
        other.assert_log("r", 0, last).await;
    }
    other.take("next").await;
}

#[tokio::test]
async fn a_node_that_was_cut_off_hears_of_its_loss_and_can_write_nothing() {
    let Some(cluster) = Postgres::shared() else { return };
    let (wire, mut far, mut near) = pair(cluster, 2).await;
    let old = far.begin("r", None).await;
    far.commit(append(&old, 0, 5)).await;
    wire.set_cut(true);
    far.store.commit([append(&old, 5, 9)].into()).await.unwrap_err();
    let new = near.claim_orphans().await.remove(0);
    assert_eq!((new.last_seq, new.crashes), (5, 1));

    // What was held up arrives now, and so does a renewal whose answer nobody waits for.
    wire.lose_answer_to("runstream.renew(");
    wire.set_cut(false);
    far.hear(Notice::Missed).await;
    assert_eq!(far.commit(append(&old, 5, 9)).await, Appended::Fenced);
    assert_eq!(far.store.confirm(&old).await, Ok(false));
    near.assert_log("r", 0, 5).await;
    near.end(&new.lease).await;
    far.assert_log("r", 0, 8).await;
    far.begin("later", None).await;
}

#[tokio::test]
async fn a_statement_that_is_never_finished_holds_no_run() {
    let Some(cluster) = Postgres::shared() else { return };
    let (wire, url) = (Wire::to(cluster), cluster.new_database());
    let far = node(&format!("{}&lease=2", wire.url(&url))).await;
    let lease = far.begin("r", Some("s")).await;
    wire.strand("runstream.append(");
    let error = far.store.commit([append(&lease, 0, 5)].into()).await.unwrap_err();
    assert!(error.to_string().contains("terminating connection"), "{error}");
    assert_eq!(far.commit(append(&lease, 0, 5)).await, COMMITTED);

    // This time the node falls silent too, and another must end the statement.
    wire.strand("runstream.append(");
    let cut = async {
        let held = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
            AND wait_event = 'ClientRead' AND state = 'active' AND query ~ 'runstream.append'";
        while cluster.sql_in(&url, held) == "0" {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        wire.set_cut(true);
    };
    tokio::join!(far.store.commit([append(&lease, 5, 9)].into()), cut).0.unwrap_err();
    assert_eq!(node(&format!("{url}?lease=2")).await.claim_orphans().await[0].last_seq, 5);
}

#[tokio::test]
async fn a_lease_that_is_not_being_renewed_starts_no_tool() {
    let Some(cluster) = Postgres::shared() else { return };
    let url = cluster.new_database();
    let rig = node(&format!("{url}?lease=600")).await;
    let lease = rig.begin("r", None).await;
    assert_eq!(rig.store.confirm(&lease).await, Ok(true));
    let ignore_renewals = "
        CREATE FUNCTION stuck() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN NEW.expires_at := now() + interval '5 s'; RETURN NEW; END $$;
        CREATE TRIGGER stuck BEFORE UPDATE ON runstream.nodes FOR EACH ROW EXECUTE FUNCTION stuck();
        UPDATE runstream.nodes SET id = id";
    cluster.sql_in(&url, ignore_renewals);
    assert!(rig.store.confirm(&lease).await.unwrap_err().to_string().contains("not renewed"));
}

#[tokio::test]
async fn lost_notifications_only_delay() {
    let Some(cluster) = Postgres::shared() else { return };
    let (wire, mut far, near) = pair(cluster, 3).await;
    wire.set_deaf(true);
    near.submit("r", None).await;
    far.hear(Notice::Claimable).await;
    far.take("r").await;
    near.tell("r", Command::Cancel).await.unwrap();
    far.hear(Notice::Command("r".into())).await;
    far.hear(Notice::Unheard).await;
    assert_eq!(wire.notifications(), 0);
}

#[tokio::test]
async fn a_node_that_takes_no_notifications_cannot_fill_the_databases_queue() {
    let Some(cluster) = Postgres::shared() else { return };
    let (wire, url) = (Wire::to(cluster), cluster.new_database());
    let _far = node(&format!("{}&lease=60", wire.url(&url))).await;
    let _near = node(&format!("{url}?lease=1")).await;
    let listening = "SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND query = 'LISTEN runstream' AND backend_start < 'TIME'";
    let listening = listening.replace("TIME", &cluster.sql("SELECT now()"));
    assert_eq!(cluster.sql_in(&url, &listening), "2");
    wire.set_cut(true);
    let flood = "SELECT count(pg_notify('runstream', repeat('x', 7000) || n)) FROM generate_series(1, 100) n";
    let ended = async {
        while cluster.sql_in(&url, &listening) == "2" {
            cluster.sql_in(&url, flood);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), ended).await.unwrap();
}

fn committed(append: &Append) -> Notice {
    let (run, lines) = (append.lease.run.clone(), append.lines.clone());
    Notice::Committed { run, lines, finished: append.status().is_finished() }
}

/// What the node hears of logs, up to and with `last`.
async fn heard_until(rig: &mut Rig, last: &Notice) -> Vec<Notice> {
    let mut heard = Vec::new();
    while heard.last() != Some(last) {
        let next = tokio::time::timeout(Duration::from_secs(20), rig.member.notices.next());
        heard.extend(next.await.unwrap().filter(|notice| *notice != Notice::Claimable));
    }
    heard
}

#[tokio::test]
async fn other_nodes_hear_the_events_of_a_commit_only_if_all_of_it_was_taken() {
    let Some(cluster) = Postgres::shared() else { return };
    let url = format!("{}?lease=60", cluster.new_database());
    let (writer, mut reader) = (node(&url).await, node(&url).await);
    writer.submit("r", None).await;
    let lease = writer.take("r").await;
    let ending = |after| Append {
        release: Some(Release::End(RunStatus::Completed)),
        ..append(&lease, after, after + 1)
    };
    let stale = Lease { token: lease.token - 1, ..lease.clone() };
    let (first, large, last) =
        (append(&lease, 0, 2), append(&lease, 2, 900), Append { commands_read: 1, ..ending(900) });

    assert_eq!(writer.commit(first.clone()).await, COMMITTED);
    assert_eq!(writer.commit(append(&stale, 2, 3)).await, Appended::Fenced);
    assert_eq!(writer.commit(large).await, COMMITTED);
    writer.tell("r", Command::Cancel).await.unwrap();
    assert_eq!(writer.commit(ending(900)).await, Appended::Overtaken);
    assert_eq!(writer.commit(last.clone()).await, COMMITTED);

    let released = Notice::Released("r".into());
    let mut heard = heard_until(&mut reader, &released).await;
    heard.retain(|notice| !matches!(notice, Notice::Command(_)));
    let announced = Notice::Appended("r".into());
    assert_eq!(
        heard,
        [
            committed(&first),
            Notice::Unheard,
            announced,
            Notice::Unheard,
            committed(&last),
            released
        ]
    );
}

/// Any role that may connect to a database can listen on a channel, and send on it.
#[tokio::test]
async fn a_notification_shows_no_event_and_one_from_another_store_is_not_believed() {
    let Some(cluster) = Postgres::shared() else { return };
    let (ours, theirs) = (cluster.new_database(), cluster.new_database());
    let (writer, mut reader) = (node(&ours).await, node(&ours).await);
    let foreign = node(&theirs).await;
    let keep_notices = "CREATE TABLE public.sent (words text);
        CREATE OR REPLACE FUNCTION runstream.announce(_notices text) RETURNS void
        LANGUAGE sql AS 'INSERT INTO public.sent VALUES (_notices)'";
    cluster.sql_in(&theirs, keep_notices);
    foreign.submit("visible", None).await;
    foreign.commit(append(&foreign.take("visible").await, 0, 1)).await;
    let words = cluster.sql_in(&theirs, "SELECT words FROM public.sent WHERE words LIKE 'n% d%'");
    let digest = words.trim().split_once(" d").unwrap().1;
    let decoded = cluster.sql(&format!("SELECT encode(decode('{digest}', 'base64'), 'escape')"));
    assert!(!decoded.contains("visible"), "{decoded}");

    cluster.sql_in(&ours, &format!("NOTIFY runstream, 'n0 d{digest}'"));
    writer.submit("r", None).await;
    let own = append(&writer.take("r").await, 0, 1);
    writer.commit(own.clone()).await;
    assert_eq!(heard_until(&mut reader, &committed(&own)).await, [committed(&own)]);
}

#[tokio::test]
async fn many_runs_take_one_statement_to_write_and_none_to_follow_and_one_to_read() {
    let Some(cluster) = Postgres::shared() else { return };
    let (ear, wire, url) = (Wire::to(cluster), Wire::to(cluster), cluster.new_database());
    let writer = node(&format!("{}&lease=60", wire.url(&url))).await;
    // They compress so badly that a commit of all of them needs several notifications.
    let mut random = fastrand::Rng::with_seed(1);
    let ids: Vec<String> =
        (0..100).map(|_| (0..250).map(|_| random.alphanumeric()).collect()).collect();
    join_all(ids.iter().map(|id| writer.submit(id, None))).await;
    let claimed = writer.claim().await;
    let mut reader = node(&format!("{}&lease=60", ear.url(&url))).await;
    for (after, runs) in [(0, &claimed[..10]), (0, &claimed[10..]), (1, &claimed[..])] {
        let appends = Vec::from_iter(runs.iter().map(|run| append(&run.lease, after, after + 1)));
        writer.store.commit(appends.clone().into()).await.unwrap();
        for append in &appends {
            reader.hear(committed(append)).await;
        }
    }
    assert_eq!(wire.statements("SELECT * FROM runstream.append("), 3);
    assert!(ear.notifications() >= 7);

    let chunks = join_all(claimed.iter().map(|run| reader.store.read(&run.lease.run, 0))).await;
    assert!(chunks.into_iter().all(|chunk| chunk.unwrap().lines.len() == 2));
    assert_eq!(ear.statements("SELECT * FROM runstream.follow("), 1);
}

#[tokio::test]
async fn racing_nodes_share_out_runs_keys_and_turns() {
    let Some(cluster) = Postgres::shared() else { return };
    let url = cluster.new_database();
    let nodes = join_all((0..4).map(|_| node(&url))).await;
    let each = nodes.iter().enumerate().flat_map(|node| (0..20).map(move |number| (node, number)));
    let admitted = join_all(each.map(async |((index, rig), number)| {
        let key = Some(IdempotencyKey { key: format!("key {number}"), fingerprint: [0; 32] });
        let run = submission(&format!("{index}-{number}"), (number < 5).then_some("s"));
        rig.store.submit(Submission { key, ..run }).await.unwrap().run.info.id
    }));
    assert_eq!(HashSet::<_>::from_iter(admitted.await).len(), 20);

    let claims = nodes.iter().map(|rig| rig.store.claim(Claim { room: 5, ..rig.next_claim() }));
    let claimed: Vec<_> = join_all(claims).await.into_iter().flat_map(Result::unwrap).collect();
    let runs: HashSet<_> = claimed.iter().map(|run| &run.lease.run).collect();
    assert_eq!((claimed.len(), runs.len()), (16, 16));
    assert!(nodes[0].session("s").await.active_run_id.is_some());
}

#[tokio::test]
async fn an_outage_longer_than_the_lease_moves_no_run() {
    let Some(cluster) = Postgres::start() else { return };
    let (wire, url) = (Wire::to(&cluster), cluster.url());
    let far = node(&format!("{}&lease=2", wire.url(&url))).await;
    let near = node(&format!("{url}?lease=5")).await;
    let lease = far.begin("r", None).await;
    far.commit(append(&lease, 0, 5)).await;
    wire.set_cut(true);
    cluster.stop();
    tokio::time::sleep(Duration::from_secs(3)).await;
    cluster.resume();
    // The owner is the last to come back, and a new node the first.
    let newcomer = node(&url).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    wire.set_cut(false);
    while far.store.confirm(&lease).await.is_err() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(far.commit(append(&lease, 5, 6)).await, COMMITTED);
    near.assert_log("r", 0, 6).await;
    newcomer.assert_log("r", 0, 6).await;
}

/// Statistics that were taken while nothing ran make the indexes of live runs look empty.
#[tokio::test]
async fn finding_one_run_never_scans_all_the_live_ones() {
    let Some(cluster) = Postgres::shared() else { return };
    let url = cluster.new_database();
    PostgresStore::connect(&url).await.unwrap();
    let cancel = r#"{"id": "1", "revision": 0, "cancelled": true, "last_command": 1}"#;
    let script = format!(
        "SET search_path = runstream;
         INSERT INTO runs (id, owner, agent, interrupts, claimable, status, ended_at)
         SELECT n, '', '', false, false, 'completed', now() FROM generate_series(1, 5000) n;
         ANALYZE;
         BEGIN;
         UPDATE runs SET status = 'running', node = 1, ended_at = NULL WHERE key = 1;
         SELECT fenced FROM append('{{1}}', '', '{{1}}', '{{0}}', '{{0}}', '{{1}}', '{{x}}'{}, NULL);
         SELECT id FROM write('', '1', '{{\"runs\": [{cancel}]}}', NULL, NULL, NULL, NULL);
         SELECT pg_stat_get_xact_numscans('runs_by_node'::regclass),
             pg_stat_get_xact_numscans('runs_unfinished'::regclass)",
        ", '{}'".repeat(24)
    );
    assert_eq!(cluster.sql_in(&url, &script), "{}\n1\n0|0");
}
