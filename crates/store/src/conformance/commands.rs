//! Commands and idempotency keys.

use runstream_protocol::{
    Decision, InputReason, InputRequest, Message,
    api::{CallDecision, RunStatus},
};

use super::rig::{OWNER, Rig, append, commands, refusal, submission};
use crate::{
    Append, Appended, Command, Commands, IdempotencyKey, Progress, Refusal, Release, StoredCommand,
    Submission, rules::MAX_STEERING,
};

fn steer() -> Command {
    Command::Steer(Message::user("also"))
}

pub async fn a_run_neither_pauses_nor_ends_past_a_command(rig: Rig) {
    let lease = rig.begin("r", None).await;
    rig.tell("r", steer()).await.unwrap();
    for release in [Release::Pause, Release::End(RunStatus::Completed)] {
        let early = Append { release: Some(release), ..append(&lease, 0, 2) };
        assert_eq!(rig.commit(early).await, Appended::Overtaken);
    }
    assert_eq!(rig.commit(append(&lease, 0, 0)).await, Appended::Committed { unread: true });
    let stored = rig.store.commands(&lease.run, 0).await.unwrap();
    assert_eq!(stored, [StoredCommand { number: 1, command: steer() }]);
    assert_eq!(rig.store.commands(&lease.run, 1).await.unwrap(), []);

    let (release, consumed) = (Some(Release::Pause), vec![1]);
    rig.commit(Append { release, consumed, commands_read: 1, ..append(&lease, 0, 2) }).await;
    assert_eq!(rig.store.commands(&lease.run, 0).await.unwrap(), []);
    assert_eq!((rig.run("r").await.status, rig.claim().await), (RunStatus::Paused, Vec::new()));
    assert_eq!(rig.store.backlog().await.unwrap().paused, 1);
    assert_eq!(rig.tell("r", Command::Cancel).await.unwrap().status, RunStatus::Queued);
    assert_eq!(rig.store.commands(&rig.take("r").await.run, 0).await.unwrap()[0].number, 2);
}

pub async fn what_an_earlier_owner_consumed_holds_nothing_up(rig: Rig) {
    let lease = rig.begin("r", None).await;
    rig.tell("r", steer()).await.unwrap();
    let (release, consumed) = (Some(Release::Handover), vec![1]);
    rig.commit(Append { release, consumed, commands_read: 1, ..append(&lease, 0, 2) }).await;
    rig.end(&rig.take("r").await).await;
}

pub async fn a_call_is_decided_once(rig: Rig) {
    let lease = rig.begin("r", None).await;
    let ask = |call| InputRequest::new(call, "t", serde_json::json!({}), InputReason::Approval);
    let progress = Progress { pending: vec![ask("c1"), ask("c2")], ..Progress::default() };
    let asking = |after| Append {
        progress: Some(Box::new(progress.clone())),
        ..append(&lease, after, after + 1)
    };
    rig.commit(asking(0)).await;
    let decide = |call, decision| Command::Decide(CallDecision::new(call, decision));
    let unfit = vec![decide("c1", Decision::approve()), decide("c2", Decision::answer(1))];
    let refused = refusal(rig.store.command(OWNER, &lease.run, commands(unfit)).await);
    assert_eq!(refused, Refusal::WrongAction("c2".into(), InputReason::Approval));

    assert_eq!(
        rig.tell("r", decide("c1", Decision::approve())).await.unwrap().pending,
        [ask("c2")]
    );
    // The owner has not read the decision, and still counts the call as pending.
    assert_eq!(rig.commit(asking(1)).await, Appended::Committed { unread: true });
    let again = rig.tell("r", decide("c1", Decision::deny("no"))).await;
    assert_eq!(refusal(again), Refusal::NotPending("c1".into()));
}

pub async fn steering_has_a_limit_and_an_end(rig: Rig) {
    let lease = rig.begin("r", None).await;
    rig.store.command(OWNER, &lease.run, commands(vec![steer(); MAX_STEERING])).await.unwrap();
    assert_eq!(refusal(rig.tell("r", steer()).await), Refusal::QueueFull(MAX_STEERING));
    rig.tell("r", Command::Cancel).await.unwrap();
    rig.tell("r", Command::Cancel).await.unwrap();
    assert_eq!(rig.store.commands(&lease.run, 0).await.unwrap().len(), MAX_STEERING + 1);
    assert_eq!(refusal(rig.tell("r", steer()).await), Refusal::RunClosed);
    rig.end(&lease).await;
    assert_eq!(rig.store.commands(&lease.run, 0).await.unwrap(), []);
    assert_eq!(rig.tell("r", Command::Cancel).await.unwrap().status, RunStatus::Completed);
}

pub async fn a_key_names_one_request_of_one_owner(rig: Rig) {
    let submit = async |id, owner: &str, fingerprint| {
        let key = Some(IdempotencyKey { key: "k".into(), fingerprint: [fingerprint; 32] });
        rig.store.submit(Submission { key, owner: owner.into(), ..submission(id, None) }).await
    };
    let (one, two) = tokio::join!(submit("r1", OWNER, 1), submit("r2", OWNER, 1));
    let (one, two) = (one.unwrap(), two.unwrap());
    assert!(one.run.info.id == two.run.info.id && one.repeated != two.repeated);
    assert_eq!(refusal(submit("r3", OWNER, 2).await), Refusal::KeyReused);
    assert!(!submit("r4", "bob", 2).await.unwrap().repeated);
}

pub async fn steering_with_a_key_is_stored_once(rig: Rig) {
    let lease = rig.begin("r", None).await;
    let send = async |fingerprint| {
        let key = IdempotencyKey { key: "k".into(), fingerprint: [fingerprint; 32] };
        rig.store
            .command(OWNER, &lease.run, Commands { key: Some(key), ..commands([steer()]) })
            .await
    };
    let (one, two) = tokio::join!(send(1), send(1));
    assert_eq!(one.unwrap().info.id, two.unwrap().info.id);
    assert_eq!(refusal(send(2).await), Refusal::KeyReused);
    assert_eq!(rig.store.commands(&lease.run, 0).await.unwrap().len(), 1);
    rig.end(&lease).await;
    assert_eq!(send(1).await.unwrap().info.status, RunStatus::Completed);
}

pub async fn steering_can_be_withdrawn_while_it_waits(rig: Rig) {
    let lease = rig.begin("r", None).await;
    rig.store.command(OWNER, &lease.run, commands([steer(), steer()])).await.unwrap();
    rig.commit(Append { consumed: vec![1], commands_read: 2, ..append(&lease, 0, 2) }).await;
    assert_eq!(refusal(rig.tell("r", Command::Withdraw(1)).await), Refusal::NotWaiting(1));
    rig.tell("r", Command::Withdraw(2)).await.unwrap();
    let left = rig.store.commands(&lease.run, 0).await.unwrap();
    assert_eq!(left, [StoredCommand { number: 3, command: Command::Withdraw(2) }]);
    assert_eq!(refusal(rig.tell("r", Command::Withdraw(2)).await), Refusal::NotWaiting(2));
}
