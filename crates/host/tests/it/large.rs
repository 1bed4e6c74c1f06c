//! Files and pastes: stored once, read on demand, and limited in bytes.

use futures_util::TryStreamExt;

use crate::{faulty::*, support::*};

/// Base64 of this many random bytes, which cannot be compressed further.
pub(crate) fn noise(seed: u64, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let block: String = (0..100_003).map(|_| random.alphanumeric()).collect();
    block.repeat(bytes.div_ceil(75_000))[..bytes / 3 * 4].into()
}

fn with_file(text: &str, seed: u64) -> Message {
    Message::user(text).with(File::new("image/png", noise(seed, 600_000)))
}

fn fine() -> Script {
    Script::from_fn(|_| Reply::new().text("Fine."))
}

async fn turn(tenant: &Tenant, input: Message) -> RunId {
    let run = tenant.start(NewRun::new("a", input).session("s")).await.unwrap().run.id;
    tenant.wait(&run).await.unwrap().id
}

#[tokio::test]
async fn any_large_text_comes_back_as_it_was_by_every_way_of_reading() {
    let (disk, model) = (Disk::new(), parrot());
    let (_host, tenant) = disk.serve(&plain(&model)).await;
    // The cut after the first kilobyte falls at each place in an escape and in a character.
    for padding in 1010..1026 {
        let text = " ".repeat(padding) + &"\u{1}\"🦀\\\n".repeat(3000);
        let run = tenant.start(NewRun::new("a", &text).session(padding.to_string())).await;
        let run = ended(&tenant, &run.unwrap().run.id).await;
        assert!(
            run.output == Some(format!("re {text}"))
                && !run.title.unwrap_or_default().contains('~')
        );
        let messages = tenant.messages(&run.session_id.unwrap(), MessageQuery::default()).await;
        assert!(messages.unwrap().data[0].message.text() == text);

        let lean = tenant.clone().redacted().by_reference();
        let page = lean.read(&run.id, 0).await.unwrap().page(1, LONG).await.unwrap();
        let json = page.iter().next().unwrap().1.to_vec();
        assert!(json.len() < 2000 && lean.has_references(&json));
        let pieces: Vec<_> = lean.expand(json.into()).try_collect().await.unwrap();
        let event: Event = serde_json::from_slice(&pieces.concat()).unwrap();
        assert!(
            matches!(event.kind, EventKind::RunStarted { input, .. } if input[0].text() == text)
        );
    }
}

#[tokio::test]
async fn a_file_is_stored_once_however_often_it_is_used_and_goes_with_the_last_use() {
    let (disk, model) = (Disk::new(), fine());
    let size = || std::fs::metadata(disk.folder.path().join("runs.db")).unwrap().len();
    let served = disk.serve(&plain(&model)).await;
    let (tenant, empty) = (&served.1, disk.store.scrub().await.map(|()| size()).unwrap());
    let first = turn(tenant, with_file("look", 1)).await;
    for _ in 0..4 {
        tenant
            .wait(&tenant.start(NewRun::regenerate(first.clone())).await.unwrap().run.id)
            .await
            .unwrap();
    }
    turn(tenant, with_file("again", 1)).await;
    let fork = tenant.fork_session(&"s".into(), None).await.unwrap().id;
    tenant.delete_session(&"s".into()).await.unwrap();
    assert!((500_000..900_000).contains(&(size() - empty)), "{} bytes", size() - empty);

    log(tenant, &tenant.start(NewRun::in_session(fork.clone(), "more")).await.unwrap().run.id)
        .await;
    let sent = model.requests().pop().unwrap().messages;
    assert!(sent[0] == with_file("look", 1) && sent[2] == with_file("again", 1));
    tenant.delete_session(&fork).await.unwrap();
    eventually(async || size() < empty + 100_000).await;
}

#[tokio::test]
async fn instructions_are_stored_once_for_all_the_runs_that_were_given_them() {
    let (place, instructions) = (crate::stores::Place::sqlite(), noise(1, 3000));
    let agent = named(&fine()).instructions(&instructions).build().unwrap();
    let (_host, tenant) = place.serve(&agent).await;
    for _ in 0..5 {
        let run = start(&tenant, "hi").await;
        assert!(wire(&log(&tenant, &run).await).contains(&instructions));
    }
    assert_eq!(place.number("SELECT count(*) FROM blob_parts"), 1);
    assert!(place.number("SELECT max(size) FROM segments") < 3000);
}

#[tokio::test]
async fn a_turn_reads_only_the_logs_and_files_that_its_model_will_see() {
    let (disk, model, reads) = (Disk::new(), fine(), Arc::new(Mutex::new([0, 0])));
    let counted = reads.clone();
    let store = Faulty::new(&disk, move |op| {
        let [logs, blobs] = &mut *counted.lock();
        *logs += usize::from(matches!(op, Op::ReadLog));
        *blobs += usize::from(matches!(op, Op::ReadBlob));
        Fault::None
    });
    let agent = named(&model).context_window(10_000).compaction_model(fine()).build().unwrap();
    let (_host, tenant) = serve(Host::builder(store).agent(agent)).await;
    let mut most = 0;
    for number in 0..30 {
        *reads.lock() = [0, 0];
        let file = File::new("image/png", noise(number, 30_000));
        turn(&tenant, Message::user("look").with(file.clone())).await;
        most = most.max(reads.lock().into_iter().max().unwrap());
        let sent = model.requests().pop().unwrap().messages;
        assert!(sent.iter().flat_map(Message::files).all(|it| it.data.len() == file.data.len()));
    }
    assert!((2..=7).contains(&most), "{most} reads for a window of six files");
}

#[tokio::test]
async fn a_run_is_closed_without_reading_its_files() {
    let disk = Disk::new();
    let first = disk.serve(&plain(&parrot())).await;
    let run = first.1.start(NewRun::new("a", with_file("hang", 1))).await.unwrap().run.id;
    until(&first.1, &run, "text_delta").await;
    first.1.steer(&run, noise(2, 100_000)).await.unwrap();
    stop(first).await;

    let store = Faulty::new(&disk, |op| match op {
        Op::ReadBlob => Fault::Dies { after: false },
        _ => Fault::None,
    });
    let (_host, tenant) = serve(Host::builder(store)).await;
    assert_eq!(tenant.run(&run).await.unwrap().waiting_for, Some(WaitingFor::Agent));
    tenant.cancel(&run).await.unwrap();
    let closed = tokio::time::timeout(LONG, tenant.wait(&run)).await.unwrap().unwrap();
    assert_eq!((closed.status, &*closed.output.unwrap()), (RunStatus::Cancelled, "Let me see"));
}

#[tokio::test]
async fn a_run_that_has_compacted_goes_on_with_the_files_that_it_still_sees() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let model = Script::from_fn(|request| match &*request.messages.last().unwrap().text() {
        "pay" => Reply::new().call("act", json!({})),
        _ => Reply::new().text("Fine."),
    });
    let agent = named(&model).tool(effects.tool("act").needs_approval()).context_window(9_000);
    let (_host, tenant) = disk.serve(&agent.compaction_model(fine()).build().unwrap()).await;
    let mut compactions = 0;
    for number in 0..8 {
        let context = json!(noise(9, 40_000));
        let run = NewRun::new("a", with_file("pay", number)).session("s").context(context.clone());
        let paused = tenant.wait(&tenant.start(run).await.unwrap().run.id).await.unwrap();
        let before = model.requests().pop().unwrap().messages;
        tenant.decide(&paused.id, approve(&paused.pending[0])).await.unwrap();
        let events = log(&tenant, &paused.id).await;
        let after = model.requests().pop().unwrap().messages;
        assert!(after.contains(&before[before.len() - 1]));
        assert!(after.iter().flat_map(Message::files).all(|file| file.data.len() == 800_000));
        assert!(wire(&events).contains(&format!(r#"done for \"{}"#, &noise(9, 3000))));
        compactions += count(&events, "context_compacted");
    }
    assert!(compactions > 0);
}

#[tokio::test]
async fn steering_is_limited_in_bytes() {
    let disk = Disk::new();
    let (_host, tenant) = serve(disk.host(&plain(&parrot())).max_running(0)).await;
    let (run, paste) = (start(&tenant, "hi").await, "x".repeat(17 << 20));
    tenant.steer(&run, &paste).await.unwrap();
    let refusal = tenant.steer(&run, &paste).await.unwrap_err();
    assert!(refusal.code() == "queue_full" && refusal.to_string().contains("32 MiB"), "{refusal}");
}
