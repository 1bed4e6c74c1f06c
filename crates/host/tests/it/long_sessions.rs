//! What a turn reads, and what the store keeps, when sessions and answers are long.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use runstream_testkit::Postgres;

use crate::{faulty::*, stores::*, support::*};

on_both_stores!(a_long_branch_has_one_snapshot_and_the_model_misses_nothing);

async fn converse(tenant: &Tenant, turns: std::ops::Range<usize>) -> Vec<RunId> {
    let mut runs = Vec::new();
    for turn in turns {
        runs.push(finish(tenant, NewRun::new("a", turn.to_string()).session("s")).await.id);
    }
    runs
}

fn conversation(turns: usize, then: &str) -> Vec<String> {
    let earlier = (0..turns).flat_map(|turn| [turn.to_string(), format!("re {turn}")]);
    earlier.chain([then.to_owned()]).collect()
}

async fn a_long_branch_has_one_snapshot_and_the_model_misses_nothing(place: Place) {
    let model = parrot();
    let (_host, tenant) = serve(place.host(&plain(&model)).await).await;
    let runs = converse(&tenant, 0..30).await;
    for (turn, request) in model.requests().iter().enumerate() {
        assert_eq!(texts(&request.messages), conversation(turn, &turn.to_string()));
    }
    assert_eq!(place.number("SELECT count(*) FROM snapshots"), 1);

    for turns in [3, 16, 24, 27] {
        finish(&tenant, NewRun::in_session("s", "edit").parent(runs[turns - 1].clone())).await;
        assert_eq!(texts(&model.requests().pop().unwrap().messages), conversation(turns, "edit"));
    }
}

#[tokio::test]
async fn a_turn_reads_only_a_few_logs_however_long_its_branch() {
    let (disk, reads) = (Disk::new(), Arc::new(AtomicUsize::new(0)));
    let counted = reads.clone();
    let store = Faulty::new(&disk, move |op| {
        counted.fetch_add(usize::from(matches!(op, Op::ReadLog)), SeqCst);
        Fault::None
    });
    let (_host, tenant) = serve(Host::builder(store).agent(plain(&parrot()))).await;
    for turn in 0..40 {
        converse(&tenant, turn..turn + 1).await;
        let read = reads.swap(0, SeqCst);
        assert!((turn.min(1)..=8).contains(&read), "turn {turn} read {read} logs");
    }
}

#[tokio::test]
async fn a_long_answer_is_kept_once_in_sqlite_and_is_whole_there_and_in_a_copy() {
    let (disk, word) = (Disk::new(), "a \"quoted\"\n\0 é 🙂 ");
    let served = disk.serve(&plain(&parrot())).await;
    // The last is so long that its event holds only a reference to it.
    let inputs = [1, 100, 10_000].map(|words| word.repeat(words) + ".");
    for input in &inputs {
        let output = finish(&served.1, NewRun::new("a", input)).await.output;
        assert!(output == Some(format!("re {input}")));
    }
    let runs = served.1.runs(RunQuery::default()).await.unwrap().data;
    stop(served).await;
    let (Disk { store, folder }, sql) = (disk, "SELECT length(progress) FROM runs WHERE key = 2");
    drop(store);
    let path = folder.path().join("runs.db");
    let row = rusqlite::Connection::open(&path).unwrap().query_row(sql, [], |row| row.get(0));
    assert!(matches!(row, Ok(..1000_i64)), "{row:?}");

    let Some(cluster) = Postgres::shared() else { return };
    let url = cluster.new_database();
    runstream_store::copy(&path, &url).await.unwrap();
    let store = Arc::new(PostgresStore::connect(&url).await.unwrap());
    let (_host, tenant) = serve(Host::builder(store).agent(plain(&parrot()))).await;
    let mut quoted = RunQuery::default();
    quoted.q = Some("quoted re".into());
    assert!(tenant.runs(quoted).await.unwrap().data == runs);
}
