use crate::{faulty::*, support::*};

#[tokio::test]
async fn what_a_stalled_reader_missed_is_kept_in_the_store_and_not_in_memory() {
    let (disk, reads, effects) = (Disk::new(), Arc::new(AtomicUsize::new(0)), Effects::default());
    let counted = reads.clone();
    let store = Faulty::new(&disk, move |op| {
        counted.fetch_add(usize::from(matches!(op, Op::ReadLog)), SeqCst);
        Fault::None
    });
    let flood = Reply::new().deltas(vec!["x".repeat(1000); 500]);
    let model = Script::new().calls("act", json!({"wait": true})).reply(flood);
    let agent = named(&model).tool(effects.tool("act")).build().unwrap();
    let (_host, tenant) = serve(Host::builder(store).agent(agent)).await;
    let id = start(&tenant, "hi").await;
    let seen = until(&tenant, &id, "tool_output_delta").await.len() as u64;
    let mut stalled = tenant.read(&id, seen).await.unwrap();
    effects.gate.cancel();
    let last = tenant.wait(&id).await.unwrap().last_seq;

    reads.store(0, SeqCst);
    let mut late = Vec::new();
    while let Some(batch) = stalled.next().await.unwrap() {
        late.extend(batch.iter().map(|(seq, _)| seq));
    }
    assert!(late.into_iter().eq(seen + 1..=last) && last > 500);
    assert!(reads.load(SeqCst) > 0, "all of it had been held in memory");
}
