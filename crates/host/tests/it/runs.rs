use crate::support::*;

#[tokio::test]
async fn a_run_goes_on_with_no_reader_and_is_described() {
    let (disk, model) = (Disk::new(), parrot());
    let (host, tenant) = disk.serve(&plain(&model)).await;
    let request = NewRun::new("a", " two\n words ").history(vec![Message::user("earlier")]);
    let id = tenant.start(request).await.unwrap().run.id;
    let run = tenant.wait(&id).await.unwrap();

    assert_eq!((run.status, run.title.as_deref()), (RunStatus::Completed, Some("two words")));
    assert_eq!((run.output.as_deref(), run.summary.steps), (Some("re  two\n words "), 1));
    assert_eq!(texts(&model.requests()[0].messages), ["earlier", " two\n words "]);
    let steps = "run_started step_started assistant_message run_summary run_completed";
    assert_eq!(outline(&log(&tenant, &id).await), steps);
    let stranger = host.tenant("bob");
    assert_eq!(stranger.read(&id, 0).await.unwrap_err(), HostError::UnknownRun(id));
}

#[tokio::test]
async fn a_repeated_start_attaches_to_the_first_across_restarts() {
    let (disk, model) = (Disk::new(), parrot());
    let keyed = |input| NewRun::new("a", input).idempotency_key("k".to_owned());
    let first = disk.serve(&plain(&model)).await;
    let id = first.1.start(keyed("one")).await.unwrap().run.id;
    log(&first.1, &id).await;
    stop(first).await;

    let (_host, tenant) = disk.serve(&plain(&model)).await;
    let again = tenant.start(keyed("one")).await.unwrap();
    assert_eq!((again.run.id, again.repeated, model.requests().len()), (id, true, 1));
    assert_eq!(tenant.start(keyed("two")).await.unwrap_err(), HostError::KeyReused);
}

#[tokio::test]
async fn bad_requests_are_refused_with_their_cause_and_leave_nothing() {
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&plain(&parrot())).await;
    let (hi, mut options) = (|| NewRun::new("a", "hi"), RunOptions::default());
    options.client_tools.push(ToolDefinition::new("no good", "", json!({})));
    let deep = (0..120).fold(json!(1), |inner, _| json!([inner]));
    for (request, why) in [
        (NewRun::new("b", "hi"), "no agent named `b`. The agents are: a."),
        (NewRun::new("a", " \n"), "blank"),
        (NewRun::in_session("s", "hi"), "no session `s`"),
        (hi().session("a/b"), "A session id has"),
        (hi().session("s").history(vec![Message::user("x")]), "its own history"),
        (hi().idempotency_key(String::new()), "1 to 255 bytes"),
        (hi().options(options), "cannot name a tool"),
        (hi().context(deep), "nested too deeply"),
    ] {
        let message = tenant.start(request).await.unwrap_err().to_string();
        assert!(message.contains(why), "{message}");
    }
    assert_eq!(tenant.runs(RunQuery::default()).await.unwrap().data, []);
    let twins = disk.host(&plain(&parrot())).agent(plain(&parrot())).start().await;
    assert!(twins.unwrap_err().to_string().contains("Two agents"));
}

#[tokio::test]
async fn runs_beyond_the_limit_wait_and_then_are_refused() {
    let disk = Disk::new();
    let (host, tenant) = serve(disk.host(&plain(&parrot())).max_running(1).max_queued(2)).await;
    let first = start(&tenant, "hang").await;
    let (second, third) = (start(&tenant, "two").await, start(&tenant, "three").await);
    assert_eq!(tenant.start(NewRun::new("a", "four")).await.unwrap_err(), HostError::QueueFull(2));
    until(&tenant, &first, "text_delta").await;
    let stats = host.stats().await;
    assert_eq!((stats.running, stats.queued), (1, 2));

    tenant.cancel(&third).await.unwrap();
    assert_eq!(outline(&log(&tenant, &third).await), "run_started run_summary run_completed");
    assert_eq!(tenant.run(&second).await.unwrap().status, RunStatus::Queued);
    tenant.cancel(&first).await.unwrap();
    assert_eq!(ended(&tenant, &second).await.output.unwrap(), "re two");
}

#[tokio::test]
async fn a_model_that_panics_fails_only_its_own_run() {
    let model = Script::from_fn(|request| match &*request.messages[0].text() {
        "boom" => panic!("a bug in a model"),
        _ => Reply::new().text("fine"),
    });
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&plain(&model)).await;
    let (bad, good) = (start(&tenant, "boom").await, start(&tenant, "hi").await);
    assert_eq!(ended(&tenant, &bad).await.error.unwrap().code, "panic");
    assert_eq!(ended(&tenant, &good).await.status, RunStatus::Completed);
}

#[derive(Clone, Default)]
struct Diary(Arc<Mutex<Vec<String>>>, Arc<AtomicUsize>);

impl Observer for Diary {
    fn event(&self, _: &RunLabel, event: &Event) {
        self.0.lock().push(event.kind.type_name().into());
    }

    fn first_token(&self, run: &RunLabel, _: Duration) {
        self.0.lock().push(format!("token from {}", run.agent));
    }

    fn released(&self, _: &RunLabel) {
        self.0.lock().push("released".into());
        panic!("a bug in an observer");
    }

    fn commit(&self, events: u64, _: Duration) {
        self.1.fetch_add(events as usize, SeqCst);
    }
}

#[tokio::test]
async fn observers_and_totals_follow_the_commits() {
    let model = Script::new().reply(Reply::new().text("a b c").usage(Usage::new(7, 3)));
    let (disk, diary) = (Disk::new(), Diary::default());
    let (host, tenant) = serve(disk.host(&plain(&model)).observer(diary.clone())).await;
    let events = log(&tenant, &start(&tenant, "hi").await).await;
    host.shutdown(LONG).await;

    let told = "run_started step_started token from a assistant_message run_summary run_completed released";
    assert_eq!((&*diary.0.lock().join(" "), diary.1.load(SeqCst)), (told, events.len()));
    let stats = host.stats().await;
    assert_eq!((stats.completed, stats.events, stats.readers), (1, events.len() as u64, 0));
    assert_eq!((stats.input_tokens, stats.output_tokens), (7, 3));
}

#[tokio::test]
async fn a_finished_run_takes_under_forty_bytes_a_delta() {
    let mut random = fastrand::Rng::with_seed(1);
    let word = |_| (0..4).map(|_| random.lowercase()).chain([' ']).collect::<String>();
    let model = Script::new().reply(Reply::new().deltas((0..20_000).map(word)));
    let disk = Disk::new();
    let served = disk.serve(&plain(&model)).await;
    served.1.wait(&start(&served.1, "hi").await).await.unwrap();
    stop(served).await;
    let bytes = disk.into_bytes().len() - Disk::new().into_bytes().len();
    println!("{} bytes a delta", bytes / 20_000);
    assert!(bytes < 40 * 20_000, "{bytes}");
}
