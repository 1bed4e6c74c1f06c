//! A real disk that fills up: a small file system, in a namespace of the test's own.

use std::{env, fs, io::Write, path::Path, process::Command};

use crate::{large::noise, support::*};

const FOLDER: &str = "RUNSTREAM_TEST_SMALL_DISK";

/// Runs the calling test again with a 40 MiB disk, whose folder that run is given.
fn small_disk() -> Option<String> {
    if let Ok(folder) = env::var(FOLDER) {
        return Some(folder);
    }
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount"]);
        command
    };
    if !unshare().arg("true").output().is_ok_and(|output| output.status.success()) {
        runstream_testkit::skip("user namespaces do not work here");
        return None;
    }
    let (folder, test) = (tempfile::tempdir().unwrap(), std::thread::current());
    let script =
        format!(r#"mount -t tmpfs -o size=40m none "${FOLDER}" && exec "$0" --exact "$1""#);
    let mut again = unshare();
    again.args(["sh", "-c", &script]).arg(env::current_exe().unwrap()).arg(test.name().unwrap());
    let output = again.env(FOLDER, folder.path()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("1 passed"), "{said}{}", String::from_utf8_lossy(&output.stderr));
    None
}

async fn open(folder: &str) -> (Host, Tenant) {
    let store = SqliteStore::open(Path::new(folder).join("runs.db")).unwrap();
    serve(Host::builder(store).agent(plain(&parrot()))).await
}

/// Takes every free block, as another program might.
fn fill(folder: &str) {
    let path = Path::new(folder).join("filler");
    let mut file = fs::OpenOptions::new().create(true).append(true).open(path).unwrap();
    while file.write_all(&[1; 4096]).is_ok() {}
}

async fn send(tenant: &Tenant, session: u64, text: &str) -> Result<Started, HostError> {
    let file = File::new("application/pdf", noise(session, 3 << 20));
    tenant
        .start(NewRun::new("a", Message::user(text).with(file)).session(session.to_string()))
        .await
}

async fn assert_works(tenant: &Tenant) {
    let run = loop {
        match tenant.start(NewRun::new("a", "again")).await {
            Err(HostError::Store(_)) => tokio::time::sleep(Duration::from_millis(20)).await,
            started => break started.unwrap().run.id,
        }
    };
    assert_eq!(ended(tenant, &run).await.output.unwrap(), "re again");
}

#[tokio::test]
async fn deleting_is_the_way_out_of_a_disk_that_the_store_has_filled() {
    let Some(folder) = small_disk() else { return };
    let (_host, tenant) = open(&folder).await;
    let mut sessions = 0;
    let refusal = loop {
        match send(&tenant, sessions, "hi").await {
            Ok(started) => drop(ended(&tenant, &started.run.id).await),
            Err(refusal) => break refusal,
        }
        sessions += 1;
    };
    assert!(sessions > 5 && refusal.to_string().contains("Delete some sessions"), "{refusal}");
    for session in ["0", "1"] {
        tenant.delete_session(&session.into()).await.unwrap();
    }
    ended(&tenant, &send(&tenant, sessions, "hi").await.unwrap().run.id).await;
}

#[tokio::test]
async fn a_store_on_a_full_disk_opens_and_deletes_even_a_busy_session() {
    let Some(folder) = small_disk() else { return };
    let (host, tenant) = open(&folder).await;
    ended(&tenant, &send(&tenant, 0, "hi").await.unwrap().run.id).await;
    let busy = send(&tenant, 1, "hang").await.unwrap().run.id;
    until(&tenant, &busy, "text_delta").await;
    let refused = async |tenant: &Tenant| loop {
        fill(&folder);
        let session = NewSession::new("a").context(json!(noise(0, 100_000)));
        if let Err(refusal) = tenant.create_session(session).await {
            break assert_eq!(refusal.class(), ErrorClass::Unavailable);
        }
    };
    refused(&tenant).await;
    tenant.delete_session(&"1".into()).await.unwrap();
    assert_eq!(tenant.run(&busy).await, Err(HostError::UnknownRun(busy)));
    assert_works(&tenant).await;

    refused(&tenant).await;
    stop((host, tenant)).await;
    fill(&folder);
    let (_host, tenant) = open(&folder).await;
    refused(&tenant).await;
    tenant.delete_session(&"0".into()).await.unwrap();
    assert_works(&tenant).await;
}
