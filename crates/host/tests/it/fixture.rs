//! Stores that released versions wrote. Their files never change: a new format adds a pair.

use std::{
    fs,
    path::{Path, PathBuf},
};

use runstream_testkit::Postgres;
use tempfile::TempDir;

use crate::support::*;

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/stores")
}

fn agent(hangs: bool) -> Agent {
    let model = Script::from_fn(move |request| {
        let last = request.messages.last().unwrap();
        match &*last.text() {
            "hang" if hangs => Reply::new().text("Let me see").hang(),
            "pay" => Reply::new().reasoning("This needs leave").call("act", json!({"sum": 5})),
            _ => Reply::new().text(format!("Seen {} messages ✓", request.messages.len())),
        }
    });
    named(&model).tool(Effects::default().tool("act").needs_approval()).build().unwrap()
}

async fn contents((host, tenant): &(Host, Tenant)) -> Value {
    let (mut runs, mut sessions) = (Vec::new(), Vec::new());
    for run in tenant.runs(RunQuery::default()).await.unwrap().data {
        let mut reader = tenant.read(&run.id, 0).await.unwrap();
        let page = reader.page(1000, Duration::ZERO).await.unwrap();
        let log: Vec<_> = page.iter().map(|(_, json)| str::from_utf8(json).unwrap()).collect();
        runs.push(json!({"run": run, "log": log}));
    }
    for session in tenant.sessions(SessionQuery::default()).await.unwrap().data {
        let messages = tenant.messages(&session.id, MessageQuery::default()).await.unwrap().data;
        let (waiting, logged): (Vec<_>, Vec<_>) = messages.into_iter().partition(|it| it.waiting);
        let waiting: Vec<_> = waiting.iter().map(|entry| entry.message.text()).collect();
        sessions.push(json!({"session": session, "messages": logged, "waiting": waiting}));
    }
    json!({"secret": format!("{:02x?}", host.signing_secret()), "runs": runs, "sessions": sessions})
}

/// A later version may add fields, and nothing else.
fn assert_kept(then: &Value, now: &Value) {
    match (then, now) {
        (Value::Object(fields), _) => {
            fields.iter().for_each(|(name, old)| assert_kept(old, &now[name]))
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new));
        }
        _ => assert_eq!(then, now),
    }
}

fn keyed() -> NewRun {
    let request = NewRun::new("a", "pay").history(vec![Message::user("Earlier")]);
    request.idempotency_key("key".to_owned())
}

fn released(extension: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(folder()).unwrap().map(|file| file.unwrap().path());
    let stores: Vec<_> = files.filter(|path| path.extension().unwrap() == extension).collect();
    assert!(!stores.is_empty());
    stores
}

/// What the store holds, once the runs of the host that wrote it have no owner.
async fn contents_at_rest(store: &Arc<impl Store>) -> Value {
    let idle = serve(Host::builder(store.clone()).agent(agent(false)).recover(false)).await;
    let mut running = RunQuery::default();
    running.status = Some(RunStatus::Running);
    eventually(async || idle.1.runs(running.clone()).await.unwrap().data.is_empty()).await;
    contents(&idle).await
}

async fn assert_whole_and_going_on(store: Arc<impl Store>, original: &Path) {
    let then = serde_json::from_slice(&fs::read(original.with_extension("json")).unwrap()).unwrap();
    let now = contents_at_rest(&store).await;
    assert_kept(&then, &now);
    assert_eq!(now["sessions"][0]["waiting"], json!(["Also this", "Afterwards"]));

    let (_host, tenant) = serve(Host::builder(store).agent(agent(false))).await;
    let titles = async |edit: fn(&mut RunQuery)| {
        let mut query = RunQuery::default();
        edit(&mut query);
        Vec::from_iter(tenant.runs(query).await.unwrap().data.into_iter().filter_map(|it| it.title))
    };
    assert_eq!(titles(|query| query.pending = Some(true)).await, ["pay"]);
    eventually(async || titles(|query| query.q = Some("hello seen".into())).await == ["Hello"])
        .await;
    let paused = tenant.start(keyed()).await.unwrap();
    assert!(paused.repeated);
    tenant.decide(&paused.run.id, approve(&paused.run.pending[0])).await.unwrap();
    say(&tenant, "And now", OnBusy::Queue).await;
    let mut seen = Vec::new();
    for run in tenant.runs(RunQuery::default()).await.unwrap().data {
        seen.push(ended(&tenant, &run.id).await.output.unwrap().replace(char::is_alphabetic, ""));
    }
    assert_eq!(seen, [" 8  ✓", " 6  ✓", " 4  ✓", " 1  ✓", " 4  ✓"]);
}

fn copy_of(path: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    fs::copy(path, copy.path().join("runs.db")).unwrap();
    copy
}

async fn connect(url: &str) -> Arc<PostgresStore> {
    Arc::new(PostgresStore::connect(&format!("{url}?lease=2")).await.unwrap())
}

#[tokio::test]
async fn every_released_file_opens_whole_and_its_runs_go_on() {
    for path in released("sqlite") {
        let disk = Disk::in_folder(copy_of(&path));
        assert_whole_and_going_on(disk.store.clone(), &path).await;
    }
}

#[tokio::test]
async fn every_released_file_is_copied_whole_into_postgres() {
    let Some(cluster) = Postgres::shared() else { return };
    for path in released("sqlite") {
        let (copy, url) = (copy_of(&path), cluster.new_database());
        runstream_store::copy(&copy.path().join("runs.db"), &url).await.unwrap();
        assert_whole_and_going_on(connect(&url).await, &path).await;
    }
}

#[tokio::test]
async fn every_released_database_opens_whole_and_its_runs_go_on() {
    let Some(cluster) = Postgres::shared() else { return };
    for path in released("sql") {
        let url = cluster.new_database();
        cluster.sql_in(&url, &fs::read_to_string(&path).unwrap());
        assert_whole_and_going_on(connect(&url).await, &path).await;
    }
}

/// A migration is one transaction, so a kill leaves the old file and the start of a write-ahead log.
#[tokio::test]
async fn a_kill_at_any_point_of_a_files_migration_loses_nothing() {
    for path in released("sqlite") {
        let migrated = copy_of(&path);
        let file = migrated.path().join("runs.db");
        // While this reads, the log is not moved into the file.
        let reader = rusqlite::Connection::open(&file).unwrap();
        reader.execute_batch("BEGIN; SELECT count(*) FROM runs").unwrap();
        let _store = SqliteStore::open(&file).unwrap();
        let log = fs::read(migrated.path().join("runs.db-wal")).unwrap();
        assert!(log.len() > 100_000);
        for eighths in 1..=8 {
            let killed = copy_of(&path);
            fs::write(killed.path().join("runs.db-wal"), &log[..log.len() * eighths / 8]).unwrap();
            let disk = Disk::in_folder(killed);
            assert_whole_and_going_on(disk.store.clone(), &path).await;
        }
    }
}

#[tokio::test]
async fn a_database_whose_migration_is_cut_short_stays_as_it_was() {
    let Some(cluster) = Postgres::shared() else { return };
    let kill_at_the_first_function = "
        CREATE FUNCTION public.kill() RETURNS event_trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9); END';
        CREATE EVENT TRIGGER kill ON ddl_command_end WHEN TAG IN ('CREATE FUNCTION')
            EXECUTE FUNCTION public.kill()";
    for path in released("sql") {
        let url = cluster.new_database();
        cluster.sql_in(&url, &fs::read_to_string(&path).unwrap());
        let before = cluster.dump(&url);
        cluster.sql_in(&url, kill_at_the_first_function);
        PostgresStore::connect(&url).await.unwrap_err();
        cluster.sql_in(&url, "DROP FUNCTION public.kill CASCADE");
        assert!(cluster.dump(&url) == before);
        assert_whole_and_going_on(connect(&url).await, &path).await;
    }
}

#[tokio::test]
async fn a_database_is_not_migrated_under_an_older_node() {
    let Some(cluster) = Postgres::shared() else { return };
    let url = cluster.new_database();
    cluster.sql_in(&url, &fs::read_to_string(folder().join("postgres-format-1.sql")).unwrap());
    cluster.sql_in(&url, "UPDATE runstream.nodes SET expires_at = now() + interval '1 h'");
    let refusal = PostgresStore::connect(&url).await.unwrap_err().to_string();
    assert!(refusal.contains("Stop every older node"), "{refusal}");
    assert_eq!(cluster.sql_in(&url, "SELECT format FROM runstream.settings"), "1");
}

/// A paused run and a session: one turn finished, one steered and not yet sealed, and one queued.
async fn fill(tenant: &Tenant) {
    tenant.wait(&tenant.start(keyed()).await.unwrap().run.id).await.unwrap();
    tenant.create_session(NewSession::new("a").id("s").context(json!({"user": 7}))).await.unwrap();
    say(tenant, "Hello", OnBusy::Queue).await;
    let live = say(tenant, "hang", OnBusy::Queue).await;
    eventually(async || tenant.run(&live).await.unwrap().last_seq == 5).await;
    say(tenant, "Also this", OnBusy::Steer).await;
    say(tenant, "Afterwards", OnBusy::Queue).await;
}

async fn write_contents(name: &str, store: &Arc<impl Store>) {
    fs::write(folder().join(name), format!("{:#}\n", contents_at_rest(store).await)).unwrap();
}

#[tokio::test]
#[ignore = "writes new.sqlite and new.json, to be renamed for a new format"]
async fn write_a_file_of_this_version() {
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&agent(true)).await;
    fill(&tenant).await;
    // A deletion moves the write-ahead log into the file, and leaves the journal as it is.
    let spare = tenant.create_session(NewSession::new("a")).await.unwrap();
    tenant.delete_session(&spare.id).await.unwrap();

    fs::copy(disk.folder.path().join("runs.db"), folder().join("new.sqlite")).unwrap();
    write_contents("new.json", &disk.after_kill().await.store).await;
}

#[tokio::test]
#[ignore = "writes postgres-new.sql and postgres-new.json, to be renamed for a new format"]
async fn write_a_database_of_this_version() {
    let cluster = Postgres::shared().unwrap();
    let (url, restored) = (cluster.new_database(), cluster.new_database());
    let (_host, tenant) = serve(Host::builder(connect(&url).await).agent(agent(true))).await;
    fill(&tenant).await;
    let dump = cluster.dump(&url);
    cluster.sql_in(&restored, &dump);
    fs::write(folder().join("postgres-new.sql"), dump).unwrap();
    write_contents("postgres-new.json", &connect(&restored).await).await;
}
