use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::StreamExt;
use runstream_client::{Client, Connection, RemoteRun};
use runstream_host::NewRun;
use runstream_protocol::{
    AskMode, Decision, Event, EventKind, RunId,
    api::{OnBusy, Parent, RunQuery, SessionEvent, SessionUpdate},
};
use runstream_server::Server;
use runstream_testkit::{Faults, MockUpstream, Proxy, Reply};
use serde_json::{Value, json};

use crate::support::*;

type Changes = Arc<Mutex<Vec<Connection>>>;

fn hasty(url: String) -> Client {
    let delays = [1, 2, 4, 8, 10].map(Duration::from_millis);
    let builder = Client::builder(url).reconnect_delays(delays).timeout(Duration::from_millis(500));
    builder.poll_interval(Duration::from_millis(20)).build().unwrap()
}

fn watched(client: &Client, run: &str) -> (RemoteRun, Changes) {
    let (changes, id) = (Changes::default(), RunId::from(run.rsplit('/').next().unwrap()));
    let record = changes.clone();
    (client.attach(&id).on_connection(move |now| record.lock().unwrap().push(now.clone())), changes)
}

async fn all(run: RemoteRun) -> Vec<Value> {
    soon(run.map(|event| json!(event.unwrap())).collect()).await
}

async fn until(run: &mut RemoteRun, kind: &str) -> Event {
    loop {
        let event = soon(run.next()).await.unwrap().unwrap();
        if event.kind.type_name() == kind {
            return event;
        }
    }
}

#[tokio::test]
async fn every_fault_of_the_network_leaves_each_event_once_and_in_order() {
    let site = Site::with(|host| Server::builder(host).heartbeat(Duration::from_millis(40))).await;
    let none = Faults::default();
    let cuts = Faults { cut_within: Some(6_000), ..none };
    for (seed, faults) in (1..).zip([
        cuts,
        Faults { stall_within: Some(6_000), ..none },
        Faults { cut_within: Some(20_000), drop_cursor: true, ..none },
        Faults { buffer_streams: true, ..none },
        Faults { block_streams: true, ..none },
    ]) {
        let proxy = Proxy::start([site.address], seed, faults);
        let run = site.start("drip 100").await;
        let (remote, changes) = watched(&hasty(proxy.url()), &run);
        assert_eq!(all(remote).await, site.log(&run).await, "{faults:?}");
        let changes = changes.lock().unwrap();
        assert!(changes.iter().any(|it| matches!(it, Connection::Lost { .. })), "{faults:?}");
    }
}

#[tokio::test]
async fn it_polls_after_five_failures_and_goes_back_to_streaming() {
    let site = Site::open().await;
    let proxy =
        Proxy::start([site.address], 0, Faults { block_streams: true, ..Faults::default() });
    let run = site.start("work").await;
    let (remote, changes) = watched(&hasty(proxy.url()), &run);
    let reading = tokio::spawn(all(remote));
    let is = |state| changes.lock().unwrap().last() == Some(&state);
    eventually(async || is(Connection::Polling)).await;
    let first_poll = proxy.requests().iter().position(|line| !line.ends_with("(stream)"));
    // At this pace the next attempt at a stream may overtake the first poll.
    assert!(first_poll >= Some(6), "the first attempt, and five more: {first_poll:?}");
    proxy.set_faults(Faults::default());
    eventually(async || is(Connection::Streaming)).await;
    site.gate.add_permits(1);
    assert_eq!(reading.await.unwrap(), site.log(&run).await);
}

#[tokio::test(start_paused = true)]
async fn the_default_waits_are_1_2_4_8_and_10_seconds_and_then_2() {
    let nowhere = Proxy::start([], 0, Faults::default());
    let (mut remote, changes) = watched(&Client::new(nowhere.url()).unwrap(), "run");
    tokio::time::timeout(Duration::from_secs(200), remote.next()).await.unwrap_err();
    let changes = changes.lock().unwrap();
    let waits = changes.iter().map(|change| match change {
        Connection::Lost { retry_in, .. } => retry_in.as_secs(),
        other => panic!("{other:?}"),
    });
    assert_eq!(waits.take(8).collect::<Vec<_>>(), [1, 2, 4, 8, 10, 0, 2, 2]);
}

#[tokio::test]
async fn a_reader_carries_on_across_a_restart() {
    let site = Site::open().await;
    let proxy = Proxy::start([site.address], 0, Faults::default());
    let client = hasty(proxy.url());
    let mut run = client.run_stream("default", "pay").await.unwrap();
    let request = until(&mut run, "input_requested").await.kind.input_request().unwrap();
    let (id, waiting) = (run.id().clone(), tokio::spawn(run.wait()));
    proxy.set_targets([]);
    let site = Site::in_folder(site.stop().await, Server::builder).await;
    proxy.set_targets([site.address]);
    let direct = Client::new(&site.url).unwrap();
    direct.decide(&id, [(request.call_id, Decision::approve())]).await.unwrap();
    assert_eq!(soon(waiting).await.unwrap().unwrap().output.unwrap(), "got paid {}");
}

#[tokio::test]
async fn a_start_whose_answer_is_lost_makes_one_run() {
    let site = Site::open().await;
    let proxy =
        Proxy::start([site.address], 0, Faults { cut_within: Some(0), ..Faults::default() });
    let error = hasty(proxy.url()).run_stream("default", "hi").await.unwrap_err();
    assert_eq!((error.code(), proxy.requests().len()), ("connection_lost", 6));
    let runs = Client::new(&site.url).unwrap().runs(&RunQuery::default()).await.unwrap();
    assert_eq!(runs.data.len(), 1);
}

#[tokio::test]
async fn refusals_are_errors_not_retries() {
    let site = Site::with(with_keys).await;
    let alice = site.holding(ALICE);
    let run = alice.start("hi").await;
    let deaf = crate::access::mint(&alice, &run, json!({"scopes": ["cancel"]})).await;
    for (key, status) in [("wrong", 401), (&deaf, 403), (BOB, 404)] {
        let proxy = Proxy::start([site.address], 0, Faults::default());
        let (mut remote, _) =
            watched(&Client::builder(proxy.url()).api_key(key).build().unwrap(), &run);
        assert_eq!(remote.next().await.unwrap().unwrap_err().status(), Some(status));
        assert_eq!((remote.next().await, proxy.requests().len()), (None, 1));
    }
    assert_eq!(Client::new("localhost:7373").unwrap_err().code(), "invalid_client");
}

#[tokio::test]
async fn a_run_that_fails_or_is_cancelled_ends_as_a_local_one_does() {
    let site = Site::open().await;
    let client = Client::new(&site.url).unwrap();
    let mut failing = client.run_stream("default", "fail").await.unwrap();
    let end = until(&mut failing, "run_completed").await;
    let EventKind::RunCompleted { error: Some(error), .. } = end.kind else { panic!("{end}") };
    assert_eq!(failing.next().await.unwrap().unwrap_err().code(), error.code);
    assert_eq!(failing.next().await, None);
    let past_the_end = client.attach_after(failing.id(), end.seq);
    assert_eq!(past_the_end.wait().await.unwrap_err().message(), error.message);

    let hanging = client.run_stream("default", "hang").await.unwrap();
    client.cancel(hanging.id()).await.unwrap();
    assert!(soon(hanging.wait()).await.unwrap_err().is_cancelled());
}

#[tokio::test]
async fn sessions_work_through_the_client() {
    let site = Site::open().await;
    let client = Client::new(&site.url).unwrap();
    let agent = &client.agents().await.unwrap()[0].name;
    let id = client.create_session(agent, Some(json!(7))).await.unwrap().id;
    let mut run = client.start(NewRun::in_session(id.clone(), "work")).await.unwrap();
    until(&mut run, "tool_called").await;
    client.steer(run.id(), "who").await.unwrap();
    site.gate.add_permits(1);
    assert_eq!(soon(run.wait()).await.unwrap().output.unwrap(), "got 7");
    assert_eq!(client.messages(&id, &Default::default()).await.unwrap().data.len(), 7);
    let listed = client.sessions(&Default::default()).await.unwrap().data;
    assert_eq!(listed, [client.session(&id).await.unwrap()]);
    client.delete_session(&id).await.unwrap();
    assert_eq!(client.session(&id).await.unwrap_err().code(), "session_not_found");
}

#[tokio::test]
async fn a_session_is_branched_forked_and_renamed_through_the_client() {
    let site = Site::with(with_keys).await;
    let client = Client::builder(&site.url).api_key(ALICE).build().unwrap();
    let id = client.create_session("default", None).await.unwrap().id;
    let token =
        crate::access::mint(&site.holding(ALICE), &format!("/v1/sessions/{id}"), json!({})).await;
    let user = Client::builder(&site.url).api_key(token).build().unwrap();
    let turn = async |run: NewRun| soon(user.start(run).await.unwrap().wait()).await.unwrap();
    let first = turn(NewRun::in_session(id.clone(), "one")).await;
    let edit = turn(NewRun::in_session(id.clone(), "history").parent(Parent::Start)).await;
    let again = soon(user.regenerate(&edit.id).await.unwrap().wait()).await.unwrap();
    assert_ne!(edit.id, again.id);
    assert_eq!([edit.output.unwrap(), again.output.unwrap()], ["history"; 2]);

    let update = SessionUpdate::new().head(first.id.clone()).title("Plans");
    let session = user.update_session(&id, update).await.unwrap();
    assert_eq!((session.head.unwrap(), session.title.unwrap()), (first.id.clone(), "Plans".into()));
    let fork = client.fork_session(&id, None).await.unwrap().id;
    let in_fork = client.start(NewRun::regenerate(first.id).session(fork.clone())).await.unwrap();
    assert_eq!(soon(in_fork.wait()).await.unwrap().session_id, Some(fork));

    let strict = NewRun::in_session(id.clone(), "one").ask(AskMode::Deny).max_steps(3);
    let strict = soon(client.start(strict).await.unwrap().wait()).await.unwrap();
    let mut asking = client.start(NewRun::regenerate(strict.id).ask(AskMode::Pause)).await.unwrap();
    let options = &json!(until(&mut asking, "run_started").await)["options"];
    assert_eq!(json!([options["ask"], options["max_steps"]]), json!([null, 3]));
    soon(asking.wait()).await.unwrap();

    let mut busy = user.start(NewRun::in_session(id.clone(), "hang")).await.unwrap();
    until(&mut busy, "text_delta").await;
    user.steer(busy.id(), "never mind").await.unwrap();
    let mut messages = user.messages(&id, &Default::default()).await.unwrap().data;
    let number = messages.pop().unwrap().steering_id.unwrap();
    user.withdraw(busy.id(), number).await.unwrap();
    assert_eq!(user.withdraw(busy.id(), number).await.unwrap_err().code(), "not_waiting");
}

#[tokio::test]
async fn what_no_route_takes_is_refused_by_name_before_it_is_sent() {
    let nowhere = Proxy::start([], 0, Faults::default());
    let client = Client::new(nowhere.url()).unwrap();
    let earlier = || vec![runstream_protocol::Message::user("earlier")];
    for (run, name) in [
        (NewRun::default(), "`agent`"),
        (NewRun::new("default", "hi").session("s"), "`agent`"),
        (NewRun::new("default", "hi").parent(Parent::Start), "`parent`"),
        (NewRun::new("default", "hi").on_busy(OnBusy::Steer), "`on_busy`"),
        (NewRun::in_session("s", "hi").history(earlier()), "`history`"),
        (NewRun::regenerate("run_1").context(json!(1)), "`context`"),
        (NewRun::regenerate("run_1").parent(Parent::Start), "`parent`"),
    ] {
        let error = client.start(run).await.unwrap_err();
        assert!(error.code() == "invalid_request" && error.message().contains(name), "{error}");
    }
}

#[tokio::test]
async fn a_sessions_stream_gives_each_entry_once_through_faults_and_ends_with_the_session() {
    let site = Site::with(|host| Server::builder(host).heartbeat(Duration::from_millis(40))).await;
    let none = Faults::default();
    for (seed, faults) in (1..).zip([
        Faults { cut_within: Some(6_000), drop_cursor: true, ..none },
        Faults { stall_within: Some(6_000), ..none },
    ]) {
        let (proxy, path) =
            (Proxy::start([site.address], seed, faults), site.session(json!(1)).await);
        let (id, changes) = (id_in(&path).into(), Changes::default());
        let record = changes.clone();
        let session = hasty(proxy.url()).follow_session(&id, None);
        let mut session =
            session.on_connection(move |now| record.lock().unwrap().push(now.clone()));
        let mut cursor = String::new();
        for _ in 0..2 {
            let run = run_path(&site.send(&path, json!({"input": "drip 50"})).await);
            let (mut events, mut turns) = (Vec::<Value>::new(), 0);
            while events.last().is_none_or(|event| event["type"] != "run_completed") {
                let entry;
                (cursor, entry) = soon(session.next()).await.unwrap().unwrap();
                match entry {
                    SessionEvent::Run(event) => events.push(json!(event)),
                    SessionEvent::TurnStarted { .. } => turns += 1,
                    _ => {}
                }
            }
            assert_eq!((turns, events), (1, site.log(&run).await), "{faults:?}");
        }
        assert!(changes.lock().unwrap().iter().any(|it| matches!(it, Connection::Lost { .. })));

        let client = Client::new(&site.url).unwrap();
        let mut later = client.follow_session(&id, Some(&cursor));
        client.update_session(&id, SessionUpdate::new().title("Last")).await.unwrap();
        let (_, changed) = soon(later.next()).await.unwrap().unwrap();
        assert!(matches!(changed, SessionEvent::SessionUpdated { .. }), "{changed:?}");
        client.delete_session(&id).await.unwrap();
        let mut rest: Vec<_> = soon(later.map(|entry| entry.unwrap().1).collect()).await;
        assert!(matches!(rest.pop(), Some(SessionEvent::SessionDeleted { .. })));
        let gone = client.follow_session(&id, None).next().await.unwrap().unwrap_err();
        assert_eq!(gone.code(), "session_not_found");
    }
}

#[tokio::test]
async fn a_connection_is_given_up_before_the_server_would_close_it_as_idle() {
    let server = MockUpstream::start([]);
    server.page("/v1/runs/old", Reply::raw(""));
    let client = Client::builder(format!("http://{}", server.address())).build().unwrap();
    for (idle, connections) in [(0, 1), (0, 1), (29, 2)] {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(idle)).await;
        tokio::time::resume();
        client.delete_run(&RunId::from("old")).await.unwrap();
        assert_eq!(server.connections(), connections);
    }
}
