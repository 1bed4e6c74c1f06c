use runstream_agent::{ModelError, ModelErrorKind};

use crate::support::*;

async fn transcript(tenant: &Tenant) -> Vec<String> {
    let (mut query, mut all) = (MessageQuery::default(), Vec::new());
    query.limit = Some(2);
    loop {
        let page = tenant.messages(&"s".into(), query.clone()).await.unwrap();
        all.extend(page.data.iter().map(|one| one.message.text()));
        query.cursor = page.next_cursor;
        if query.cursor.is_none() {
            return all;
        }
    }
}

#[tokio::test]
async fn a_session_keeps_its_history_across_runs_and_restarts() {
    let (disk, model) = (Disk::new(), parrot());
    let first = disk.serve(&plain(&model)).await;
    say(&first.1, "one", OnBusy::Queue).await;
    log(&first.1, &say(&first.1, "two", OnBusy::Queue).await).await;
    stop(first).await;

    let (host, tenant) = disk.serve(&plain(&model)).await;
    log(&tenant, &tenant.start(NewRun::in_session("s", "three")).await.unwrap().run.id).await;
    let all = ["one", "re one", "two", "re two", "three", "re three"];
    assert_eq!(texts(&model.requests()[2].messages), all[..5]);
    assert_eq!(transcript(&tenant).await, all);
    let listed = tenant.sessions(SessionQuery::default()).await.unwrap().data;
    assert_eq!((listed[0].title.as_deref(), &listed[0].active_run_id), (Some("one"), &None));
    assert!(host.tenant("bob").session(&"s".into()).await.is_err());
}

#[tokio::test]
async fn a_message_to_a_busy_session_follows_on_busy() {
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&plain(&parrot())).await;
    let first = say(&tenant, "hang", OnBusy::Steer).await;
    let said = until(&tenant, &first, "text_delta").await;
    eventually(async || tenant.run(&first).await.unwrap().last_seq == said.len() as u64 + 2).await;
    let rejected = tenant.start(NewRun::in_session("s", "no").on_busy(OnBusy::Reject)).await;
    assert_eq!(rejected.unwrap_err(), HostError::SessionBusy(first.clone()));
    assert_eq!(say(&tenant, "aside", OnBusy::Steer).await, first);
    let queued = say(&tenant, "later", OnBusy::Queue).await;
    say(&tenant, "now", OnBusy::Interrupt).await;

    log(&tenant, &queued).await;
    assert_eq!(ended(&tenant, &first).await.status, RunStatus::Cancelled);
    assert_eq!(
        transcript(&tenant).await,
        ["hang", "Let me see", "aside", "now", "re now", "later", "re later"]
    );
    assert_eq!(tenant.cancel_session(&"s".into()).await.unwrap(), None);
}

#[tokio::test]
async fn later_turns_keep_the_context_and_what_was_approved_for_good() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let model = Script::new().calls("act", json!({})).says("1").calls("act", json!({})).says("2");
    let agent = named(&model).tool(effects.tool("act").needs_approval()).build().unwrap();
    let (_host, tenant) = disk.serve(&agent).await;
    tenant.create_session(NewSession::new("a").id("s").context(json!(7))).await.unwrap();
    let first = tenant.wait(&say(&tenant, "one", OnBusy::Queue).await).await.unwrap();
    let always = CallDecision::new(first.pending[0].call_id.clone(), Decision::approve_always());
    tenant.decide(&first.id, vec![always]).await.unwrap();
    let second = say(&tenant, "two", OnBusy::Queue).await;
    assert_eq!(tenant.wait(&second).await.unwrap().status, RunStatus::Completed);
    assert!(wire(&log(&tenant, &second).await).contains("done for 7"));
}

#[tokio::test]
async fn a_stored_history_is_the_one_that_the_loop_would_have_passed_on() {
    let talker = || Script::from_fn(|_| Reply::new().text("word ".repeat(200)));
    let agent = |model| {
        let summariser = Script::from_fn(|_| Reply::new().text("In short."));
        named(model).context_window(2000).compaction_model(summariser).build().unwrap()
    };
    let (disk, stored, direct) = (Disk::new(), talker(), talker());
    let (_host, tenant) = disk.serve(&agent(&stored)).await;
    let (mut history, mut compactions) = (Vec::new(), 0);
    for turn in 0..16 {
        let input = format!("turn {turn}");
        let events = log(&tenant, &say(&tenant, &input, OnBusy::Queue).await).await;
        compactions += count(&events, "context_compacted");
        let request = runstream_agent::RunRequest::new(input).history(history);
        history = agent(&direct).start(request).finish().await.unwrap().history;
    }
    assert!(compactions >= 2 && stored.requests() == direct.requests());
    assert_eq!(transcript(&tenant).await.len(), 32);
}

#[tokio::test]
async fn storage_grows_with_the_turns_and_no_faster() {
    let mut sizes = Vec::new();
    // Snapshots come every eight turns, so each of these ends just after one.
    for turns in [0, 17, 169] {
        let (disk, model) = (Disk::new(), parrot());
        let served = disk.serve(&plain(&model)).await;
        let mut random = fastrand::Rng::with_seed(turns);
        for _ in 0..turns {
            let input: String = (0..2000).map(|_| random.alphanumeric()).collect();
            served.1.wait(&say(&served.1, &input, OnBusy::Queue).await).await.unwrap();
        }
        let longest = model.requests().pop().map_or(0, |request| request.messages.len() + 1);
        assert_eq!(longest as u64, turns * 2);
        stop(served).await;
        sizes.push(disk.into_bytes().len());
    }
    println!("{sizes:?}");
    assert!(sizes[2] - sizes[0] <= 11 * (sizes[1] - sizes[0]), "{sizes:?}");
}

#[tokio::test]
async fn deleting_a_busy_session_ends_its_runs_and_erases_them() {
    let disk = Disk::new();
    let served = disk.serve(&plain(&parrot())).await;
    let tenant = &served.1;
    let live = say(tenant, "hang", OnBusy::Queue).await;
    say(tenant, "a private matter", OnBusy::Queue).await;
    until(tenant, &live, "text_delta").await;
    tenant.delete_session(&"s".into()).await.unwrap();
    assert_eq!(tenant.run(&live).await.unwrap_err(), HostError::UnknownRun(live));
    stop(served).await;
    let left = String::from_utf8_lossy(&disk.into_bytes()).into_owned();
    assert!(!left.contains("private matter") && !left.contains("Let me see"));
}

#[tokio::test]
async fn retention_deletes_what_is_finished_and_old() {
    let disk = Disk::new();
    let (_host, tenant) =
        serve(disk.host(&plain(&parrot())).retention(Duration::from_millis(50))).await;
    let (live, done) = (start(&tenant, "hang").await, say(&tenant, "hi", OnBusy::Queue).await);
    eventually(async || tenant.run(&done).await.is_err()).await;
    assert!(tenant.session(&"s".into()).await.is_err() && tenant.run(&live).await.is_ok());
}

#[tokio::test]
async fn a_message_steers_only_a_run_with_its_context_and_options() {
    for room in [0, 1] {
        let disk = Disk::new();
        let (_host, tenant) = serve(disk.host(&plain(&parrot())).max_running(room)).await;
        let send = async |context: Option<u8>, max_steps| {
            let mut options = RunOptions::default();
            options.max_steps = max_steps;
            let run = NewRun::new("a", "hang").session("s").on_busy(OnBusy::Steer);
            tenant.start(run.context(context.map(Value::from)).options(options)).await.unwrap()
        };
        let live = send(Some(1), Some(9)).await.run.id;
        if room > 0 {
            until(&tenant, &live, "text_delta").await;
        }
        for (context, max_steps, steers) in [
            (Some(1), Some(9), true),
            (Some(1), None, true),
            (Some(2), Some(9), false),
            (None, Some(9), false),
            (Some(1), Some(3), false),
        ] {
            let sent = send(context, max_steps).await;
            assert_eq!((sent.steered, sent.run.id == live), (steers, steers));
        }
    }
}

#[tokio::test]
async fn steering_messages_that_race_into_an_idle_session_make_one_run() {
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&plain(&parrot())).await;
    let racing = (0..8).map(|_| say(&tenant, "hang", OnBusy::Steer));
    let runs = futures_util::future::join_all(racing).await;
    assert!(runs.iter().all(|run| *run == runs[0]), "{runs:?}");
}

#[tokio::test]
async fn what_one_turn_set_aside_stays_out_of_later_ones() {
    let model =
        Script::from_fn(|request| match request.messages.iter().any(|it| it.files().count() > 0) {
            true => Reply::new().fail(ModelError::new(ModelErrorKind::InvalidRequest, "E1")),
            false => Reply::new().text("Fine."),
        });
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&plain(&model)).await;
    log(&tenant, &say(&tenant, "one", OnBusy::Queue).await).await;
    let attached = Message::user("two").with(File::new("image/png", "AAAA"));
    log(&tenant, &tenant.start(NewRun::in_session("s", attached)).await.unwrap().run.id).await;
    let last = log(&tenant, &say(&tenant, "three", OnBusy::Queue).await).await;
    assert_eq!((count(&last, "step_started"), count(&last, "step_discarded")), (1, 0));
    let stored = tenant.messages(&"s".into(), MessageQuery::default()).await.unwrap().data;
    assert_eq!(stored[2].message.files().count(), 1, "the session still shows the file");
}
