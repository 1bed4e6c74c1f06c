use crate::{
    faulty::*,
    recovery::{assert_whole, attend, errand, queue_errand},
    support::*,
};

#[tokio::test]
async fn a_full_disk_shows_nothing_uncommitted_starts_no_tool_and_passes() {
    let (disk, effects, refusals) =
        (Disk::new(), Effects::default(), Arc::new(AtomicUsize::new(0)));
    let (freed, counted) = (CancellationToken::new(), refusals.clone());
    let has_space = freed.clone();
    let store = Faulty::new(&disk, move |op| match op {
        Op::Commit(appends) if carries(appends, "tool_called") && !has_space.is_cancelled() => {
            counted.fetch_add(1, SeqCst);
            Fault::Fails
        }
        _ => Fault::None,
    });
    let agent =
        named(&Script::new().calls("act", json!({})).says("Done")).tool(effects.tool("act"));
    let (host, tenant) = serve(Host::builder(store).agent(agent.build().unwrap())).await;
    let id = start(&tenant, "hi").await;
    let mut reader = tenant.read(&id, 0).await.unwrap();
    eventually(async || refusals.load(SeqCst) >= 3).await;

    assert_eq!(host.health(), Health::StoreFailing("The disk is full.".into()));
    let shown = reader.page(100, Duration::ZERO).await.unwrap().len() as u64;
    assert_eq!((shown, effects.count()), (disk.store.read(&id, 0).await.unwrap().last_seq, 0));
    freed.cancel();
    assert_eq!(count(&log(&tenant, &id).await, "run_resumed"), 0);
    assert_eq!((host.health(), effects.count()), (Health::Ready, 1));
}

#[tokio::test]
async fn an_idle_host_notices_that_its_store_fails_and_that_it_works_again() {
    let (disk, broken) = (Disk::new(), Arc::new(AtomicBool::new(false)));
    let is_broken = broken.clone();
    let store = Faulty::new(&disk, move |op| match op {
        Op::Request | Op::Commit(_) if is_broken.load(SeqCst) => Fault::Fails,
        _ => Fault::None,
    });
    let (host, tenant) = serve(Host::builder(store).agent(plain(&parrot()))).await;
    broken.store(true, SeqCst);
    let error = tenant.start(NewRun::new("a", "hi")).await.unwrap_err();
    assert_eq!((error.class(), host.health() == Health::Ready), (ErrorClass::Unavailable, false));
    broken.store(false, SeqCst);
    eventually(async || host.health() == Health::Ready).await;
}

#[tokio::test]
async fn failures_and_unknown_outcomes_only_delay_a_run() {
    for seed in 0..8 {
        println!("seed {seed}");
        let (disk, effects, mut seen) = (Disk::new(), Effects::default(), Vec::new());
        let (agent, mut random) = (errand(&effects), fastrand::Rng::with_seed(seed));
        let id = queue_errand(&disk, &agent).await;
        let store = Faulty::new(&disk, move |op| match (op, random.u8(..8)) {
            (Op::Request | Op::ReadLog, _) | (_, 3..) => Fault::None,
            (_, 0) => Fault::Fails,
            _ => Fault::AnswerLost,
        });
        let (_host, tenant) = serve(Host::builder(store).agent(agent)).await;
        attend(&tenant, &id, &mut seen).await;
        assert_whole(&tenant, &id, &seen, &effects).await;
        assert_eq!((effects.count(), count(&seen, "tool_failed")), (3, 0));
    }
}

#[tokio::test]
async fn a_tool_waits_for_its_lease_and_a_stuck_store_holds_up_no_shutdown() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let store = Faulty::new(&disk, |op| match op {
        Op::Confirm => Fault::Dies { after: false },
        _ => Fault::None,
    });
    let agent =
        named(&Script::new().calls("act", json!({})).says("Done")).tool(effects.tool("act"));
    let agent = agent.build().unwrap();
    let (host, tenant) = serve(Host::builder(store.clone()).agent(agent.clone())).await;
    let id = start(&tenant, "hi").await;
    store.dead.cancelled().await;
    host.shutdown(Duration::ZERO).await;

    let (_host, tenant) = disk.serve(&agent).await;
    assert!(wire(&log(&tenant, &id).await).contains("outcome_unknown"));
    assert_eq!(effects.count(), 0);
}

#[tokio::test]
async fn an_owner_that_loses_its_lease_stops_and_the_next_goes_on() {
    for seed in 0..8 {
        println!("seed {seed}");
        let (disk, effects, mut seen) = (Disk::new(), Effects::default(), Vec::new());
        let (agent, mut random) = (errand(&effects), fastrand::Rng::with_seed(seed));
        let id = queue_errand(&disk, &agent).await;
        let store = Faulty::new(&disk, move |op| match op {
            Op::Commit([append]) if random.u8(..3) == 0 => Fault::Evicted(append.clone()),
            _ => Fault::None,
        });
        let (_host, tenant) = serve(Host::builder(store).agent(agent)).await;
        attend(&tenant, &id, &mut seen).await;
        assert_whole(&tenant, &id, &seen, &effects).await;
    }
}

#[tokio::test]
async fn a_run_whose_log_is_damaged_is_failed_and_frees_its_session() {
    let (disk, agent) = (Disk::new(), plain(&parrot()));
    let first = disk.serve(&agent).await;
    let id = say(&first.1, "hang", OnBusy::Queue).await;
    until(&first.1, &id, "text_delta").await;
    stop(first).await;

    let store = Faulty::new(&disk, |op| match op {
        Op::ReadLog => Fault::Damaged,
        _ => Fault::None,
    });
    let (_host, tenant) = serve(Host::builder(store).agent(agent)).await;
    assert_eq!(tenant.wait(&id).await.unwrap().error.unwrap().code, "damaged_store");
    assert_eq!(tenant.session(&"s".into()).await.unwrap().active_run_id, None);
}

/// A run of an AG-UI agent reads the log of the branch that its session has left, which can be deleted.
#[tokio::test]
async fn a_run_goes_on_if_another_is_erased_while_it_reads_that() {
    let (disk, erased) = (Disk::new(), Arc::new(Mutex::new(None)));
    let once = erased.clone();
    let store = Faulty::new(&disk, move |op| match op {
        Op::ReadLog => once.lock().take().map_or(Fault::None, Fault::Erased),
        _ => Fault::None,
    });
    let (_host, tenant) = serve(Host::builder(store).agent(plain(&parrot()))).await;
    let turn = |input| finish(&tenant, NewRun::new("a", input).session("s"));
    let first = turn("one").await;
    *erased.lock() = Some(first.id);
    let second = tokio::time::timeout(LONG, turn("two")).await.unwrap();
    assert_eq!((second.output.as_deref(), erased.lock().take()), (Some("re two"), None));
}
