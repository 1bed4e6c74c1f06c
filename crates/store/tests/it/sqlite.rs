//! The SQLite store, on real files.

use std::{fs, path::Path};

use runstream_store::{
    Append, Blob, SqliteStore, Store, StoreError,
    conformance::{OWNER, Rig, append, submission},
};
use tempfile::{TempDir, tempdir};

fn open(folder: &TempDir) -> SqliteStore {
    SqliteStore::open(folder.path().join("runs.db")).unwrap()
}

fn fresh() -> (SqliteStore, TempDir) {
    let folder = tempdir().unwrap();
    (open(&folder), folder)
}

fn refusal(path: &Path) -> String {
    SqliteStore::open(path).unwrap_err().to_string()
}

fn files(folder: &TempDir) -> Vec<u8> {
    let entries = fs::read_dir(folder).unwrap();
    entries.flat_map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect()
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

/// The files as a killed process would leave them.
fn snapshot(folder: &TempDir) -> TempDir {
    let copy = tempdir().unwrap();
    for name in ["runs.db", "runs.db-wal"] {
        fs::copy(folder.path().join(name), copy.path().join(name)).unwrap();
    }
    copy
}

runstream_store::conformance_suite!(fresh());

#[tokio::test]
async fn the_journal_stays_short_and_is_recovered_whole() {
    let (store, folder) = fresh();
    let rig = Rig::new(store).await;
    let (slow, mut leases) = (rig.begin("slow", None).await, Vec::new());
    rig.commit(append(&slow, 0, 2)).await;
    for number in 0..8 {
        leases.push(rig.begin(&format!("{number}{}", "x".repeat(4000)), None).await);
    }
    for round in 0..700 {
        let appends = leases.iter().map(|lease| append(lease, round, round + 1));
        rig.store.commit(appends.collect()).await.unwrap();
    }
    rig.commit(append(&slow, 2, 3)).await;
    let copy = snapshot(&folder);
    let size = fs::metadata(copy.path().join("runs.db")).unwrap().len();
    assert!(size < 24 << 20, "{size} bytes hold 43 MB of commits");

    let recovered = Rig::new(open(&copy)).await;
    assert_eq!(recovered.member.secret, rig.member.secret);
    recovered.assert_log("slow", 0, 3).await;
    for lease in &leases {
        recovered.assert_log(lease.run.as_str(), 0, 700).await;
    }
    let crashes: Vec<_> = recovered.claim().await.iter().map(|run| run.crashes).collect();
    assert_eq!(crashes, [1; 9]);
}

#[tokio::test]
async fn a_deleted_session_leaves_no_trace_beside_a_live_run() {
    let (store, folder) = fresh();
    let rig = Rig::new(store).await;
    let (live, secret) = (rig.begin("live", None).await, rig.begin("hush", Some("hush")).await);
    let blobs = vec![Blob { id: "hush".into(), content: "hush, a file".into() }];
    let first = Append { blobs, words: vec!["hush says".into()], ..append(&secret, 0, 5) };
    rig.store.commit([append(&live, 0, 50), first].into()).await.unwrap();
    let is_in_journal = || {
        let db = rusqlite::Connection::open(folder.path().join("runs.db")).unwrap();
        let sql = "SELECT frames, is_packed FROM journal";
        let row = db.query_row(sql, [], |row| <(Vec<u8>, bool)>::try_from(row));
        let unpack = |(frames, is_packed): (Vec<u8>, bool)| match is_packed {
            true => zstd::decode_all(&*frames).unwrap(),
            false => frames,
        };
        row.is_ok_and(|row| holds(&unpack(row), "hush says"))
    };
    assert!(is_in_journal());
    rig.end(&secret).await;
    assert!(holds(&files(&folder), "hush"));
    rig.erase("hush").await;
    assert!(!holds(&files(&folder), "hush") && !is_in_journal());
    let copy = snapshot(&folder);
    Rig::new(open(&copy)).await.assert_log("live", 0, 50).await;
    let db = rusqlite::Connection::open(copy.path().join("runs.db")).unwrap();
    assert_eq!(db.query_row("SELECT count(*) FROM segments", [], |row| row.get(0)), Ok(1));
}

#[tokio::test]
async fn a_backup_under_way_holds_up_no_deletion_and_no_commit() {
    let (store, folder) = fresh();
    let rig = Rig::new(store).await;
    let live = rig.begin("live", None).await;
    rig.end(&rig.begin("hush", Some("hush")).await).await;
    let backup = rusqlite::Connection::open(folder.path().join("runs.db")).unwrap();
    backup.execute_batch("BEGIN; SELECT count(*) FROM runs").unwrap();
    let key = rig.store.close_session(OWNER, &"hush".into()).await.unwrap().key;
    while rig.store.purge(Some(key)).await.unwrap() {}
    // The scrub tries for a while, and commits are made between its tries.
    let mut scrub = rig.store.scrub();
    for seq in 0..3 {
        tokio::select! {
            biased;
            _ = &mut scrub => panic!("the commits waited for the scrub"),
            _ = rig.commit(append(&live, seq, seq + 1)) => {}
        }
    }
    scrub.await.unwrap_err();
    drop(backup);
    rig.store.scrub().await.unwrap();
    assert!(!holds(&files(&folder), "hush"));
}

#[tokio::test]
async fn a_damaged_segment_is_reported_and_stops_no_commit() {
    let (store, folder) = fresh();
    let rig = Rig::new(store).await;
    rig.commit(append(&rig.begin("r", None).await, 0, 5)).await;
    drop(rig);
    let db = rusqlite::Connection::open(folder.path().join("runs.db")).unwrap();
    db.execute("UPDATE segments SET data = substr(data, 1, length(data) - 1)", []).unwrap();
    let rig = Rig::new(open(&folder)).await;
    rig.end(&rig.take("r").await).await;
    assert!(matches!(rig.store.read(&"r".into(), 0).await, Err(StoreError::Damaged(_))));
    rig.assert_log("r", 5, 8).await;
}

#[tokio::test]
async fn a_write_that_sqlite_refuses_leaves_nothing_and_can_be_repeated() {
    let (store, folder) = fresh();
    let rig = Rig::new(store).await;
    let lease = rig.begin("r", None).await;
    rig.commit(append(&lease, 0, 2)).await;
    let other = rusqlite::Connection::open(folder.path().join("runs.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let error = rig.store.commit([append(&lease, 2, 400)].into()).await.unwrap_err();
    assert!(error.to_string().contains("Close the other program"), "{error}");
    assert!(rig.store.submit(submission("refused", None)).await.is_err());
    rig.assert_log("r", 0, 2).await;

    drop(other);
    rig.commit(append(&lease, 2, 400)).await;
    rig.assert_log("r", 0, 400).await;
    rig.begin("next", None).await;
}

#[tokio::test]
async fn a_backup_of_a_store_in_use_opens_whole() {
    let ((store, folder), backup) = (fresh(), tempdir().unwrap());
    let rig = Rig::new(store).await;
    rig.commit(append(&rig.begin("r", None).await, 0, 5)).await;
    let db = rusqlite::Connection::open(folder.path().join("runs.db")).unwrap();
    db.execute("VACUUM INTO ?", [backup.path().join("runs.db").to_str()]).unwrap();
    let restored = Rig::new(open(&backup)).await;
    restored.end(&restored.take("r").await).await;
    restored.assert_log("r", 0, 8).await;
}

#[test]
fn a_file_has_one_holder_at_a_time() {
    let (store, folder) = fresh();
    let other_spelling = folder.path().join(".").join("runs.db");
    assert!(refusal(&other_spelling).contains("in use by another Runstream process"));
    drop(store);
    open(&folder);
}

#[test]
fn files_that_are_not_ours_to_write_are_refused_untouched() {
    let (store, folder) = fresh();
    drop(store);
    let path = |name| folder.path().join(name);
    let run =
        |name, sql| rusqlite::Connection::open(path(name)).unwrap().execute_batch(sql).unwrap();
    run("runs.db", "PRAGMA user_version = 999");
    run("shop.db", "CREATE TABLE orders (id)");
    fs::write(path("notes.txt"), "Not a database. ".repeat(20)).unwrap();
    for (name, why) in [
        ("runs.db", "It has format 999"),
        ("shop.db", "not a Runstream store"),
        ("notes.txt", "not a Runstream store"),
    ] {
        let (before, message) = (fs::read(path(name)).unwrap(), refusal(&path(name)));
        assert!(message.contains(name) && message.contains(why), "{message}");
        assert!(fs::read(path(name)).unwrap() == before, "{name} was changed");
    }
    assert!(refusal(folder.path()).contains("It is a folder"));
}

#[cfg(unix)]
#[tokio::test]
async fn only_its_owner_can_read_a_new_store() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("new/runs.db")).unwrap();
    store.backlog().await.unwrap();
    for entry in fs::read_dir(folder.path().join("new")).unwrap() {
        assert_eq!(entry.unwrap().metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_store_whose_files_go_refuses_writes_and_saves_what_it_had() {
    let mishaps: [fn(&Path); 4] = [
        |folder| fs::remove_dir_all(folder).unwrap(),
        |folder| fs::remove_file(folder.join("runs.db")).unwrap(),
        |folder| fs::remove_file(folder.join("runs.db-wal")).unwrap(),
        |folder| {
            fs::write(folder.join("other"), "").unwrap();
            fs::rename(folder.join("other"), folder.join("runs.db")).unwrap();
        },
    ];
    for mishap in mishaps {
        let (store, folder) = fresh();
        let rig = Rig::new(store).await;
        let lease = rig.begin("r", None).await;
        rig.commit(append(&lease, 0, 5)).await;
        mishap(folder.path());
        let refused = rig.store.submit(submission("late", None)).await.unwrap_err();
        assert_eq!(rig.store.commit([append(&lease, 5, 6)].into()).await, Err(refused.clone()));
        let message = refused.to_string();
        assert!(message.contains("deleted, moved or replaced"), "{message}");
        drop(rig);

        let rescued = folder.path().join(message.split('`').nth(1).unwrap());
        fs::rename(rescued, folder.path().join("runs.db")).unwrap();
        let restored = Rig::new(open(&folder)).await;
        restored.assert_log("r", 0, 5).await;
        assert_eq!(restored.store.unfinished_by_agent().await.unwrap(), [("a".into(), 1)]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_small_store_holds_no_reserve_once_it_is_closed() {
    use std::os::unix::fs::MetadataExt;

    let (store, folder) = fresh();
    let reserved = || folder.path().join("runs.db-lock").metadata().unwrap().blocks() * 512;
    assert!(reserved() >= 1 << 20);
    drop(store);
    assert_eq!(reserved(), 0);
}
