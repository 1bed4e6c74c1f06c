use futures_util::FutureExt;

use crate::{faulty::*, support::*};

fn seqs(batch: &Batch) -> Vec<u64> {
    batch.iter().map(|(seq, _)| seq).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_reader_gets_each_later_event_once_whatever_its_pace() {
    let burst = |reply: Reply, _| reply.text("word ".repeat(300)).wait(Duration::from_millis(3));
    let model = Script::new().reply((0..10).fold(Reply::new(), burst));
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&plain(&model)).await;
    let id = start(&tenant, "hi").await;
    let mut stalled = tenant.read(&id, 0).await.unwrap();
    let mut readers = tokio::task::JoinSet::new();
    for (after, limit) in [(0, 10_000), (1, 7), (1500, 100), (2999, 1)] {
        let mut reader = tenant.read(&id, after).await.unwrap();
        readers.spawn(async move {
            let mut seen = Vec::<Event>::new();
            while !reader.is_done() {
                let page = reader.page(limit, Duration::from_millis(1)).await.unwrap();
                assert!(page.len() <= limit);
                seen.extend(page.iter().map(|(_, json)| serde_json::from_slice(json).unwrap()));
            }
            (after as usize, seen)
        });
    }
    let whole = log(&tenant, &id).await;
    for (after, seen) in readers.join_all().await {
        assert!(seen == whole[after..], "after {after}");
    }
    let mut late = Vec::new();
    while let Some(batch) = stalled.next().await.unwrap() {
        assert!(batch.byte_len() < 400 << 10);
        late.extend(seqs(&batch));
    }
    assert!(late.into_iter().eq(1..=whole.len() as u64));
    assert!(tenant.read(&id, u64::MAX).await.unwrap().is_done());
}

#[tokio::test]
async fn a_quick_catch_up_leaves_out_only_replaced_deltas() {
    let effects = Effects::default();
    let calls =
        Reply::new().text("One moment").call("act", json!({})).call("act", json!({"wait": true}));
    let model = Script::new().reply(calls).says("All done");
    let disk = Disk::new();
    let (_host, tenant) =
        disk.serve(&named(&model).tool(effects.tool("act")).build().unwrap()).await;
    let id = start(&tenant, "hi").await;
    let catch_up = async |limit| {
        let mut reader = tenant.read(&id, 0).await.unwrap().without_replaced_deltas();
        let page = reader.page(limit, Duration::ZERO).await.unwrap();
        let events = page.iter().map(|(_, json)| serde_json::from_slice(json).unwrap());
        (events.collect::<Vec<Event>>(), reader)
    };
    eventually(async || {
        let events = catch_up(100).await.0;
        let last = events.last().map(|event| event.kind.type_name());
        count(&events, "tool_called") == 2 && last == Some("tool_output_delta")
    })
    .await;
    let (events, mut reader) = catch_up(100).await;
    assert_eq!(events.iter().filter(|event| event.kind.is_provisional()).count(), 1);

    effects.gate.cancel();
    let mut whole = log(&tenant, &id).await;
    let rest = reader.cursor() + 1..=whole.len() as u64;
    assert!(seqs(&reader.page(100, LONG).await.unwrap()).into_iter().eq(rest));
    whole.retain(|event| !event.kind.is_provisional());
    assert_eq!(catch_up(100).await.0, whole);
    let (three, reader) = catch_up(3).await;
    assert_eq!((&three[..], reader.cursor()), (&whole[..3], whole[2].seq));
}

#[tokio::test]
async fn another_node_serves_a_run_and_reads_it_once_for_all_its_readers() {
    let (disk, reads, effects) = (Disk::new(), Arc::new(AtomicUsize::new(0)), Effects::default());
    let model = parrot().calls("act", json!({"wait": true}));
    let agent = named(&model).tool(effects.tool("act")).build().unwrap();
    let counted = reads.clone();
    let store = Faulty::new(&disk, move |op| {
        counted.fetch_add(usize::from(matches!(op, Op::ReadLog)), SeqCst);
        Fault::None
    });
    let (_front, tenant) = serve(Host::builder(store).agent(agent.clone()).max_running(0)).await;
    let (id, mut readers) = (start(&tenant, "hi").await, tokio::task::JoinSet::new());
    for _ in 0..50 {
        let events = tenant.read(&id, 0).await.unwrap().into_events();
        readers.spawn(futures_util::TryStreamExt::try_collect::<Vec<_>>(events));
    }
    let (_worker, local) = disk.serve(&agent).await;
    until(&local, &id, "tool_output_delta").await;
    tenant.steer(&id, "and this").await.unwrap();
    effects.gate.cancel();

    assert_eq!(tenant.wait(&id).await.unwrap().status, RunStatus::Completed);
    let whole = log(&local, &id).await;
    assert_eq!(count(&whole, "user_message"), 1);
    assert!(readers.join_all().await.into_iter().all(|seen| seen.unwrap() == whole));
    assert!(reads.load(SeqCst) < 25, "{reads:?} reads");
}

#[tokio::test]
async fn readers_that_are_not_polled_hold_up_nobody() {
    let (disk, agent) = (Disk::new(), plain(&parrot()));
    let (_front, tenant) = serve(disk.host(&agent).max_running(0)).await;
    let (id, mut readers) = (start(&tenant, "hi").await, Vec::new());
    for _ in 0..20 {
        readers.push(tenant.read(&id, 0).await.unwrap());
    }
    let (_worker, local) = disk.serve(&agent).await;
    let whole = log(&local, &id).await;

    // Each is left where it first waits: for the store, or for its turn to fetch.
    let mut lively = readers.pop().unwrap();
    let mut fetches: Vec<_> = readers.iter_mut().map(|reader| Box::pin(reader.next())).collect();
    let mut lookups: Vec<_> = (0..20).map(|_| Box::pin(tenant.run(&id))).collect();
    for (fetch, lookup) in fetches.iter_mut().zip(&mut lookups) {
        drop((fetch.now_or_never(), lookup.now_or_never()));
    }
    let batch = tokio::time::timeout(LONG, lively.next()).await.unwrap().unwrap().unwrap();
    assert_eq!(batch.len(), whole.len());
}
