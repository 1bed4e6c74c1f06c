//! One caller cannot take all of the room to run, all of the queue, or all of the store's time.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::{faulty::*, stores::*, support::*};

on_both_stores!(
    a_flood_of_runs_leaves_room_for_other_users_and_owners,
    a_sole_owner_alone_has_all_of_the_room,
    a_users_large_runs_wait_for_each_other_and_for_nobody_else,
    a_full_queue_still_takes_those_who_have_little_in_it,
);

async fn flood(tenant: &Tenant, runs: usize) -> Vec<RunId> {
    let mut ids = Vec::new();
    for _ in 0..runs {
        ids.push(start(tenant, "hang").await);
    }
    ids
}

async fn a_flood_of_runs_leaves_room_for_other_users_and_owners(place: Place) {
    let (host, owner) = serve(place.host(&plain(&parrot())).await.max_running(20)).await;
    let running = async |count| eventually(async || host.stats().await.running == count).await;
    let greedy = flood(&owner.clone().for_user("greedy"), 40).await;
    running(15).await;
    finish(&owner, NewRun::new("a", "hi").user("modest")).await;
    running(15).await;

    // However many users an owner has, it leaves room for other owners.
    for user in 0..10 {
        flood(&owner.clone().for_user(user.to_string()), 1).await;
    }
    running(18).await;
    finish(&host.tenant("other"), NewRun::new("a", "hi")).await;

    // Room that is freed goes to those who have none, though the greedy user's runs are older.
    for run in &greedy[..7] {
        owner.cancel(run).await.unwrap();
    }
    let mut last = RunQuery::default();
    last.user = Some("9".into());
    eventually(async || {
        owner.runs(last.clone()).await.unwrap().data[0].status == RunStatus::Running
    })
    .await;
    assert_eq!(owner.run(&greedy[39]).await.unwrap().status, RunStatus::Queued);
}

async fn a_sole_owner_alone_has_all_of_the_room(place: Place) {
    let host = place.host(&plain(&parrot())).await.max_running(8).sole_owner(Some(OWNER));
    let (host, owner) = serve(host).await;
    let runs = flood(&owner, 9).await;
    until(&owner, &runs[7], "text_delta").await;
    assert_eq!(
        (host.stats().await.running, owner.run(&runs[8]).await.unwrap().status),
        (8, RunStatus::Queued)
    );
}

async fn a_full_queue_still_takes_those_who_have_little_in_it(place: Place) {
    let host = place.host(&plain(&parrot())).await.max_running(0).max_queued(10);
    let (host, owner) = serve(host).await;
    let taken = async |tenant: &Tenant, requests: &mut dyn Iterator<Item = NewRun>| {
        let mut count = 0;
        for request in requests {
            match tenant.start(request).await {
                Ok(_) => count += 1,
                Err(error) => assert_eq!(error, HostError::QueueFull(10)),
            }
        }
        count
    };
    let of_token =
        |session: &'static str| (0..12).map(move |_| NewRun::new("a", "hi").session(session));
    let users = || (0..12).map(|user| NewRun::new("a", "hi").user(user.to_string()));
    assert_eq!(taken(&owner.clone().redacted(), &mut of_token("greedy")).await, 10);
    assert_eq!(taken(&owner.clone().redacted(), &mut of_token("modest")).await, 1);
    assert_eq!(
        taken(&owner, &mut users()).await,
        4,
        "its owner's other users have half as much again"
    );
    assert_eq!(taken(&host.tenant("other"), &mut users()).await, 5, "the rest is for other owners");
}

async fn a_users_large_runs_wait_for_each_other_and_for_nobody_else(place: Place) {
    let (host, owner) = serve(place.host(&plain(&parrot())).await.max_running_bytes(3 << 20)).await;
    let large = async |user: &str, seed| {
        let file = File::new("application/pdf", crate::large::noise(seed, 1_500_000));
        let request = NewRun::new("a", Message::user("hang").with(file)).user(user);
        owner.start(request).await.unwrap().run.id
    };
    let first = large("ann", 1).await;
    until(&owner, &first, "text_delta").await;
    let (second, third) = (large("ann", 2).await, large("ann", 3).await);
    eventually(async || host.stats().await.running == 3).await;
    until(&owner, &large("bob", 4).await, "text_delta").await;
    finish(&owner, NewRun::new("a", "small").user("ann")).await;
    assert_eq!(owner.run(&second).await.unwrap().last_seq, 0);

    owner.cancel(&third).await.unwrap();
    assert_eq!(ended(&owner, &third).await.status, RunStatus::Cancelled);
    owner.cancel(&first).await.unwrap();
    assert!(
        wire(&until(&owner, &second, "text_delta").await)
            .contains(&crate::large::noise(2, 1_500_000))
    );
    assert_eq!(place.number("SELECT count(*) FROM uploads"), 0);
}

#[tokio::test]
async fn one_users_many_streams_are_not_ahead_of_anothers_at_the_store() {
    const STREAMS: usize = 300;
    let (disk, reads) = (Disk::new(), Arc::new(AtomicUsize::new(0)));
    let counted = reads.clone();
    let store = Faulty::new(&disk, move |op| {
        counted.fetch_add(usize::from(matches!(op, Op::ReadLog)), SeqCst);
        Fault::None
    });
    let (_host, owner) = serve(Host::builder(store).agent(plain(&parrot()))).await;
    let mut readers = Vec::new();
    for (user, streams) in [("greedy", STREAMS), ("modest", 1)] {
        let theirs = owner.clone().for_user(user);
        let run = finish(&theirs, NewRun::new("a", "hi")).await.id;
        for _ in 0..streams {
            readers.push(theirs.read(&run, 0).await.unwrap());
        }
    }
    let first_batches = readers.iter_mut().map(async |reader| {
        assert!(reader.next().await.unwrap().is_some());
        reads.load(SeqCst)
    });
    let reads_begun = futures_util::future::join_all(first_batches).await;
    assert!(reads_begun[STREAMS] < STREAMS / 2, "it waited for {}", reads_begun[STREAMS]);
    assert_eq!(reads_begun.iter().max(), Some(&(STREAMS + 1)));
}
