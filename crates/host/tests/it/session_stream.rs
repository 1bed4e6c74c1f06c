//! A session's one stream.

use runstream_testkit::Postgres;

use crate::support::*;

type Entry = (SessionCursor, SessionEvent);

async fn open(tenant: &Tenant, after: Option<&str>) -> SessionEvents {
    tenant.read_session(&"s".into(), after).await.unwrap().into_events()
}

/// The entries up to the first whose JSON has this text.
pub(crate) async fn read_to(stream: &mut SessionEvents, text: &str) -> Vec<Entry> {
    let mut seen = Vec::<Entry>::new();
    while seen.last().is_none_or(|(_, last)| !json!(last).to_string().contains(text)) {
        let next = tokio::time::timeout(LONG, stream.next()).await;
        seen.push(next.unwrap_or_else(|_| panic!("no {text} in {seen:?}")).unwrap().unwrap());
    }
    seen
}

/// What is not about the session's state: the ids of the turns, and the runs' events.
fn of_runs(entries: &[Entry]) -> Vec<Value> {
    let entries = entries.iter().filter_map(|(_, entry)| match entry {
        SessionEvent::TurnStarted { run } => Some(json!(run.id)),
        SessionEvent::Run(event) => Some(json!(event)),
        _ => None,
    });
    entries.collect()
}

/// `reader` follows what `writer` does.
async fn follow(writer: &Tenant, reader: &Tenant) {
    let id = writer.create_session(NewSession::new("a").id("s").context(json!("hush"))).await;
    let (id, mut live) = (id.unwrap().id, open(&reader.clone().redacted(), None).await);
    let mut seen = read_to(&mut live, r#""head":null"#).await;
    let first = say(writer, "hang", OnBusy::Queue).await;
    seen.extend(read_to(&mut live, "text_delta").await);
    say(writer, "aside", OnBusy::Steer).await;
    let second = say(writer, "later", OnBusy::Queue).await;
    seen.extend(read_to(&mut live, r#""text":"later""#).await);
    let Some((_, SessionEvent::SessionUpdated { session, waiting })) = seen.last() else {
        panic!()
    };
    let waiting = Vec::from_iter(waiting.iter().map(|it| (&it.run_id, it.steering_id, &*it.text)));
    assert_eq!(waiting, [(&first, Some(1), "aside"), (&second, None, "later")]);
    assert_eq!((session.head.as_ref(), session.title.as_deref()), (Some(&second), Some("hang")));

    let joined = read_to(&mut open(reader, Some("current")).await, "run_started").await;
    assert_eq!(of_runs(&joined)[0], json!(first));
    writer.update_session(&id, SessionUpdate::new().title("Renamed")).await.unwrap();
    seen.extend(read_to(&mut live, "Renamed").await);
    writer.cancel(&first).await.unwrap();
    seen.extend(read_to(&mut live, r#""output":"re later""#).await);
    if !matches!(seen.last(), Some((_, SessionEvent::Run(_)))) {
        seen.extend(read_to(&mut live, "run_completed").await);
    }
    assert!(!format!("{seen:?}").contains("hush"));

    let (redacted, mut whole) = (reader.clone().redacted(), Vec::new());
    for run in [&first, &second] {
        whole.push(json!(run));
        whole.extend(log(&redacted, run).await.iter().map(|event| json!(event)));
    }
    assert_eq!(of_runs(&seen), whole);
    for (place, (cursor, _)) in seen.iter().enumerate().take(seen.len() - 1) {
        let (mut again, mut got) =
            (open(&redacted, Some(&cursor.to_string())).await, seen[..=place].to_vec());
        while of_runs(&got).len() < whole.len() {
            got.push(again.next().await.unwrap().unwrap());
        }
        assert_eq!(of_runs(&got), whole, "after {cursor}");
    }

    writer.delete_session(&id).await.unwrap();
    read_to(&mut live, "session_deleted").await;
    assert!(live.next().await.is_none());
    writer.create_session(NewSession::new("a").id("s")).await.unwrap();
    for cursor in [&seen[0].0.to_string(), "7", ""] {
        let refusal = reader.read_session(&id, Some(cursor)).await.unwrap_err();
        assert_eq!(refusal.code(), "invalid_request");
    }
}

#[tokio::test]
async fn it_has_each_event_once_from_any_cursor_and_every_change() {
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&plain(&parrot())).await;
    follow(&tenant, &tenant).await;
}

#[tokio::test]
async fn so_it_has_on_another_node() {
    let Some(cluster) = Postgres::shared() else { return };
    let url = cluster.new_database();
    let node = async |room| {
        let store = PostgresStore::connect(&url).await.unwrap();
        serve(Host::builder(store).agent(plain(&parrot())).max_running(room)).await
    };
    let (owner, front) = (node(10).await, node(0).await);
    follow(&owner.1, &front.1).await;
}

#[tokio::test]
async fn it_ends_with_an_error_when_its_host_shuts_down() {
    let disk = Disk::new();
    let (host, tenant) = disk.serve(&plain(&parrot())).await;
    log(&tenant, &say(&tenant, "hi", OnBusy::Queue).await).await;
    let mut stream = open(&tenant, Some("current")).await;
    assert_eq!(read_to(&mut stream, "session_updated").await.len(), 1);
    let (next, ()) = tokio::join!(stream.next(), host.shutdown(LONG));
    assert_eq!(next, Some(Err(HostError::ShuttingDown)));
}
