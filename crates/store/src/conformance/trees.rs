//! Branches and forks.

use runstream_protocol::{
    RunId,
    api::{OnBusy, Parent, RunQuery, SessionUpdate},
};

use super::rig::{OWNER, Rig, refusal, submission};
use crate::{Admission, Command, PathEnd, Refusal, Result, Submission, Terms};

fn joined(runs: &[RunId]) -> String {
    Vec::from_iter(runs.iter().map(RunId::as_str)).join(" ")
}

/// The runs from the root to the session's head.
pub(super) async fn branch(rig: &Rig, session: &str) -> String {
    let Some(head) = rig.session(session).await.head else { return String::new() };
    joined(&rig.store.path(&head, PathEnd::Root).await.unwrap())
}

/// All of the session's runs that have a turn, in that order.
async fn turns(rig: &Rig, session: &str) -> String {
    let key = rig.store.open_session(OWNER, &session.into()).await.unwrap().key;
    let (mut runs, mut from) = (Vec::new(), 0);
    while let Some((turn, run)) = rig.store.turn(key, from).await.unwrap() {
        assert!(rig.store.has_run(key, &run).await.unwrap());
        runs.push(run);
        from = turn + 1;
    }
    joined(&runs)
}

async fn send(rig: &Rig, id: &str, parent: Parent, on_busy: OnBusy) -> Result<Admission> {
    rig.store.submit(Submission { parent, on_busy, ..submission(id, Some("s")) }).await
}

fn after(run: &str) -> Parent {
    Parent::Run(run.into())
}

async fn finish(rig: &Rig, session: &str, runs: &[&str]) {
    for id in runs {
        rig.end(&rig.begin(id, Some(session)).await).await;
    }
}

pub async fn a_parent_makes_a_branch_and_the_head_moves(rig: Rig) {
    finish(&rig, "s", &["r1", "r2"]).await;
    finish(&rig, "other", &["foreign"]).await;
    send(&rig, "edit", after("r1"), OnBusy::Queue).await.unwrap();
    assert_eq!(branch(&rig, "s").await, "r1 edit");
    send(&rig, "anew", Parent::Start, OnBusy::Queue).await.unwrap();
    assert_eq!(branch(&rig, "s").await, "anew");
    rig.tell("anew", Command::Cancel).await.unwrap();
    assert_eq!(branch(&rig, "s").await, "");

    let update = async |update| rig.store.update_session(OWNER, &"s".into(), update).await;
    for id in ["foreign", "anew", "none"] {
        let unknown = Refusal::UnknownRun(id.into());
        assert_eq!(refusal(send(&rig, "x", after(id), OnBusy::Queue).await), unknown);
        assert_eq!(refusal(update(SessionUpdate::new().head(after(id))).await), unknown);
    }
    update(SessionUpdate::new().head(after("r2"))).await.unwrap();
    let renamed = update(SessionUpdate::new().title("Plans")).await.unwrap().info;
    assert_eq!((renamed.title, renamed.head), (Some("Plans".into()), Some("r2".into())));
    rig.submit("r3", Some("s")).await;
    assert_eq!(branch(&rig, "s").await, "r1 r2 r3");
    assert_eq!(turns(&rig, "s").await, "r1 r2 edit r3");
}

pub async fn steering_keeps_to_its_branch_and_its_terms(rig: Rig) {
    let steers = async |id, context: &str, options: &str| {
        let terms = Terms { context: context.into(), options: options.into() };
        let run = Submission { terms, on_busy: OnBusy::Steer, ..submission(id, Some("s")) };
        rig.store.submit(run).await.unwrap().steered
    };
    assert!(!steers("first", "c1", "o1").await);
    assert!(!steers("other context", "c2", "").await && !steers("other options", "c1", "o2").await);
    assert!(steers("x", "c1", "o1").await && steers("x", "c1", "").await);
    send(&rig, "other branch", Parent::Start, OnBusy::Queue).await.unwrap();
    assert!(!steers("on that branch", "c1", "o1").await);
    assert_eq!(branch(&rig, "s").await, "other branch on that branch");
}

pub async fn an_interruption_keeps_queued_runs_on_their_branch(rig: Rig) {
    finish(&rig, "s", &["r1"]).await;
    let active = rig.begin("r2", Some("s")).await;
    rig.submit("queued", Some("s")).await;
    send(&rig, "edit", after("r1"), OnBusy::Interrupt).await.unwrap();
    assert_eq!(branch(&rig, "s").await, "r1 edit");
    send(&rig, "follows", after("queued"), OnBusy::Interrupt).await.unwrap();
    assert_eq!(branch(&rig, "s").await, "r1 r2 queued follows");
    rig.end(&active).await;
    for id in ["edit", "queued", "follows"] {
        rig.end(&rig.take(id).await).await;
    }
    assert_eq!(turns(&rig, "s").await, "r1 r2 edit queued follows");
}

pub async fn forks_outlive_their_source_and_each_other(rig: Rig) {
    let fork = async |source: &str, from: Option<&str>, id: &str| {
        rig.store.fork_session(OWNER, &source.into(), from.map(Into::into), &id.into()).await
    };
    finish(&rig, "s", &["r1", "r2"]).await;
    let live = rig.begin("r3", Some("s")).await;
    assert_eq!(refusal(fork("s", None, "x").await), Refusal::SessionBusy("r3".into()));
    rig.end(&live).await;
    fork("s", Some("r2"), "one").await.unwrap();
    assert_eq!(refusal(fork("one", Some("r3"), "x").await), Refusal::UnknownRun("r3".into()));
    finish(&rig, "one", &["f1"]).await;
    fork("one", None, "two").await.unwrap();
    assert_eq!(fork("s", Some("r2"), "one").await.unwrap().info.head, Some("f1".into()));
    fork("s", None, "three").await.unwrap();
    rig.erase("three").await;
    assert_eq!(turns(&rig, "s").await, "r1 r2 r3");

    for source in ["s", "one"] {
        rig.erase(source).await;
        assert_eq!(branch(&rig, "two").await, "r1 r2 f1");
        assert_eq!(turns(&rig, "two").await, "r1 r2 f1");
        let mut query = RunQuery::default();
        query.session_id = Some("two".into());
        assert_eq!(rig.store.runs(OWNER, query).await.unwrap().data.len(), 3);
        rig.assert_log("r1", 0, 3).await;
    }
    assert_eq!(refusal(rig.store.read(&live.run, 0).await), Refusal::UnknownRun(live.run));
    rig.erase("two").await;
    assert_eq!(rig.store.runs(OWNER, RunQuery::default()).await.unwrap().data, []);
}

pub async fn a_path_ends_at_the_nearest_snapshot(rig: Rig) {
    finish(&rig, "s", &["r1", "r2", "r3", "r4"]).await;
    let path = async |end| joined(&rig.store.path(&"r4".into(), end).await.unwrap());
    assert_eq!(path(PathEnd::Snapshot).await, "r1 r2 r3 r4");
    for (run, snapshot) in [("r1", "old"), ("r3", "first"), ("r3", "second"), ("gone", "")] {
        rig.store.save_snapshot(&run.into(), snapshot.into(), None).await.unwrap();
    }
    assert_eq!(path(PathEnd::Snapshot).await, "r3 r4");
    assert_eq!(path(PathEnd::Run("r2".into())).await, "r2 r3 r4");
    assert_eq!(rig.store.snapshot(&"r3".into()).await, Ok(Some("first".into())));
    assert_eq!(rig.store.snapshot(&"r4".into()).await, Ok(None));

    rig.store.save_snapshot(&"r4".into(), "next".into(), Some("r3".into())).await.unwrap();
    assert_eq!(path(PathEnd::Snapshot).await, "r4");
    assert_eq!(rig.store.snapshot(&"r3".into()).await, Ok(None));
    assert_eq!(rig.store.snapshot(&"r1".into()).await, Ok(Some("old".into())));
}
