//! Stores that released versions wrote. Their files never change: a new format adds a pair.

use std::{fs, path::PathBuf};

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
        sessions.push(json!({"session": session, "messages": messages}));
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

#[tokio::test]
async fn every_released_store_opens_whole_and_its_runs_go_on() {
    let files = fs::read_dir(folder()).unwrap().map(|file| file.unwrap().path());
    let stores: Vec<_> = files.filter(|path| path.extension().unwrap() == "sqlite").collect();
    assert!(!stores.is_empty());
    for path in stores {
        let copy = tempfile::tempdir().unwrap();
        fs::copy(&path, copy.path().join("runs.db")).unwrap();
        let disk = Disk::in_folder(copy);
        let idle = serve(disk.host(&agent(false)).recover(false)).await;
        let then = serde_json::from_slice(&fs::read(path.with_extension("json")).unwrap()).unwrap();
        assert_kept(&then, &contents(&idle).await);

        let (_host, tenant) = disk.serve(&agent(false)).await;
        let paused = tenant.start(keyed()).await.unwrap();
        assert!(paused.repeated);
        tenant.decide(&paused.run.id, approve(&paused.run.pending[0])).await.unwrap();
        let mut seen = Vec::new();
        for run in tenant.runs(RunQuery::default()).await.unwrap().data {
            seen.push(
                ended(&tenant, &run.id).await.output.unwrap().replace(char::is_alphabetic, ""),
            );
        }
        assert_eq!(seen, [" 6  ✓", " 4  ✓", " 1  ✓", " 4  ✓"]);
    }
}

/// It holds a paused run and a session: one turn finished, one steered and still in the journal,
/// and one queued.
#[tokio::test]
#[ignore = "writes new.sqlite and new.json, to be renamed for a new format"]
async fn write_a_store_of_this_version() {
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&agent(true)).await;
    tenant.wait(&tenant.start(keyed()).await.unwrap().run.id).await.unwrap();
    tenant.create_session(NewSession::new("a").id("s").context(json!({"user": 7}))).await.unwrap();
    say(&tenant, "Hello", OnBusy::Queue).await;
    let live = say(&tenant, "hang", OnBusy::Queue).await;
    eventually(async || tenant.run(&live).await.unwrap().last_seq == 5).await;
    say(&tenant, "Also this", OnBusy::Steer).await;
    say(&tenant, "Afterwards", OnBusy::Queue).await;
    // A deletion moves the write-ahead log into the file, and leaves the journal as it is.
    let spare = tenant.create_session(NewSession::new("a")).await.unwrap();
    tenant.delete_session(&spare.id).await.unwrap();

    fs::create_dir_all(folder()).unwrap();
    fs::copy(disk.folder.path().join("runs.db"), folder().join("new.sqlite")).unwrap();
    let disk = disk.after_kill().await;
    let contents = contents(&serve(disk.host(&agent(false)).recover(false)).await).await;
    fs::write(folder().join("new.json"), format!("{contents:#}\n")).unwrap();
}
