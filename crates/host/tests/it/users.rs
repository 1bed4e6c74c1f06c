//! Users: what each can reach, their usage, and deleting what is theirs.

use crate::{session_stream::read_to, stores::*, support::*};

on_both_stores!(
    a_user_reaches_only_their_own,
    usage_is_summed_by_user_agent_model_and_day_and_outlives_its_runs,
    a_run_is_deleted_with_the_turns_that_continue_it,
    erasing_a_user_leaves_nothing_of_them,
);

fn map(value: Value) -> serde_json::Map<String, Value> {
    serde_json::from_value(value).unwrap()
}

async fn a_user_reaches_only_their_own(place: Place) {
    let other_agent = Agent::builder(parrot()).name("b").build().unwrap();
    let (_host, owner) = serve(place.host(&plain(&parrot())).await.agent(other_agent)).await;
    let [ann, bob] =
        ["ann é", "bob"].map(|it| owner.clone().for_user(it).only_sessions_of(vec!["a".into()]));
    let id = &ann
        .create_session(NewSession::new("a").metadata(map(json!({"pin": 1}))))
        .await
        .unwrap()
        .id;
    // The owner's message to her session is hers.
    let run = finish(&owner, NewRun::in_session(id.clone(), "apples")).await;
    assert_eq!(run.user.as_deref(), Some("ann é"));
    assert!(wire(&log(&owner, &run.id).await).contains(r#""user":"ann é""#));
    let alone = finish(&owner, NewRun::new("a", "apples").user("ann é")).await.id;
    let of_b = finish(&owner, NewRun::new("b", "apples").session("of-b").user("ann é")).await.id;
    let keyed = |session: &str| NewRun::new("a", "apples").session(session).idempotency_key("k");
    let (his, hers) = (finish(&bob, keyed("his")).await, finish(&ann, keyed("hers")).await);

    let (mut runs, mut sessions) = (RunQuery::default(), SessionQuery::default());
    for words in [None, Some("apples".to_owned())] {
        (runs.q, sessions.q) = (words.clone(), words);
        let found = ann.runs(runs.clone()).await.unwrap().data.into_iter().map(|it| it.id);
        assert_eq!(Vec::from_iter(found), [hers.id.clone(), run.id.clone()]);
        assert_eq!(bob.sessions(sessions.clone()).await.unwrap().data.len(), 1);
    }
    (runs.user, sessions.user) = (Some("bob".into()), Some("ann é".into()));
    assert_eq!(owner.runs(runs.clone()).await.unwrap().data, std::slice::from_ref(&his));
    assert_eq!(owner.sessions(sessions).await.unwrap().data.len(), 3);
    assert_eq!(ann.runs(runs).await.unwrap_err().code(), "invalid_request");

    for (tenant, run) in [(&bob, &run.id), (&ann, &alone), (&ann, &of_b)] {
        let refusals = [
            tenant.run(run).await.err(),
            tenant.read(run, 0).await.err(),
            tenant.wait(run).await.err(),
            tenant.cancel(run).await.err(),
            tenant.steer(run, "x").await.err(),
            tenant.start(NewRun::regenerate(run.clone())).await.err(),
            tenant.delete_run(run).await.err(),
        ];
        assert!(
            refusals.iter().all(|it| *it == Some(HostError::UnknownRun(run.clone()))),
            "{refusals:?}"
        );
    }
    let refusals = [
        bob.session(id).await.err(),
        bob.messages(id, MessageQuery::default()).await.err(),
        bob.read_session(id, None).await.err(),
        bob.update_session(id, SessionUpdate::new().title("x")).await.err(),
        bob.fork_session(id, None).await.err(),
        bob.start(NewRun::in_session(id.clone(), "x")).await.err(),
        bob.cancel_session(id).await.err(),
        bob.delete_session(id).await.err(),
    ];
    assert!(
        refusals.iter().all(|it| *it == Some(HostError::UnknownSession(id.clone()))),
        "{refusals:?}"
    );
    for (tenant, request, code) in [
        (&bob, NewRun::new("a", "x").session(id.clone()), "session_exists"),
        (&owner, NewRun::in_session(id.clone(), "x").user("bob"), "session_exists"),
        (&bob, NewRun::new("b", "x").session("new"), "agent_not_found"),
        (&bob, NewRun::new("a", "x"), "invalid_request"),
        (&owner, NewRun::new("a", "x").user("a\nb"), "invalid_request"),
    ] {
        assert_eq!(tenant.start(request).await.unwrap_err().code(), code);
    }

    let fork = ann.fork_session(id, None).await.unwrap();
    assert_eq!((fork.user.as_deref(), &fork.metadata["pin"]), (Some("ann é"), &json!(1)));
    ann.update_session(id, SessionUpdate::new().metadata(map(json!({"tag": "\0"})))).await.unwrap();
    let renamed = ann.update_session(id, SessionUpdate::new().title("Fruit")).await.unwrap();
    assert_eq!(json!(renamed.metadata), json!({"tag": "\0"}));
}

async fn usage_is_summed_by_user_agent_model_and_day_and_outlives_its_runs(place: Place) {
    let reply = |reply: Reply| reply.usage(Usage::new(100, 10));
    let small = Script::from_fn(move |_| reply(Reply::new().text("Done."))).named("small");
    let helper = Agent::builder(small).name("helper").description("Helps.").build().unwrap();
    let large = Script::from_fn(move |request| match &*request.messages.last().unwrap().text() {
        "delegate" => reply(Reply::new().call("helper", json!({"task": "t"}))),
        _ => reply(Reply::new().text("Fine.")),
    });
    let agent = named(&large.named("large").priced(1000.0)).delegate(helper).build().unwrap();
    let (host, owner) = place.serve(&agent).await;
    let run = finish(&owner, NewRun::new("a", "delegate").session("s").user("ann")).await;
    finish(&owner, NewRun::new("a", "hi").user("bob")).await;
    finish(&owner, NewRun::new("a", "hi")).await;
    finish(&host.tenant("other"), NewRun::new("a", "hi").user("ann")).await;
    owner.delete_session(&"s".into()).await.unwrap();

    let totals = async |query: Value| {
        let page = owner.usage(serde_json::from_value(query).unwrap()).await?;
        let line = |it: &UsageTotal| {
            let labels = [&it.user, &it.agent, &it.model, &it.day].into_iter().flatten();
            let (labels, tokens) =
                (Vec::from_iter(labels.cloned()).join(" "), it.input_tokens + it.output_tokens);
            format!("{labels}: {} {tokens} ${:.2} {}", it.runs, it.cost_usd, it.unpriced_tokens)
        };
        Ok::<_, HostError>((
            Vec::from_iter(page.data.iter().map(line)).join(", "),
            page.next_cursor,
        ))
    };
    let (today, tomorrow) = (
        run.created_at,
        Timestamp::from_unix_millis(run.created_at.unix_millis() + 2 * 86_400_000),
    );
    for (query, expected) in [
        (json!({}), ": 3 550 $0.44 110"),
        (json!({"by": "user"}), ": 1 110 $0.11 0, ann: 1 330 $0.22 110, bob: 1 110 $0.11 0"),
        (
            json!({"by": "agent,model", "user": "ann"}),
            "a large: 1 220 $0.22 0, a small: 0 110 $0.00 110",
        ),
        (json!({"since": today, "until": tomorrow, "agent": "a"}), ": 3 550 $0.44 110"),
        (json!({"since": tomorrow}), ": 0 0 $0.00 0"),
        (json!({"by": "user", "limit": 2, "cursor": "2"}), "bob: 1 110 $0.11 0"),
    ] {
        assert_eq!(totals(query).await.unwrap().0, expected);
    }
    assert_eq!(totals(json!({"by": "user", "limit": 2})).await.unwrap().1.unwrap(), "2");
    assert!(totals(json!({"by": "day"})).await.unwrap().0.starts_with(&today.to_string()[..10]));
    assert!(totals(json!({"by": "week"})).await.unwrap_err().to_string().contains("`week`"));
}

async fn a_run_is_deleted_with_the_turns_that_continue_it(place: Place) {
    let (model, id) = (parrot(), SessionId::from("s"));
    let (_host, owner) = place.serve(&plain(&model)).await;
    let alone = start(&owner, "hang").await;
    until(&owner, &alone, "text_delta").await;
    owner.delete_run(&alone).await.unwrap();
    assert_eq!(owner.run(&alone).await, Err(HostError::UnknownRun(alone)));

    let turn = async |text: &str| finish(&owner, NewRun::new("a", text).session("s")).await.id;
    let (one, two) = (turn("one").await, turn("two").await);
    let fork = owner.fork_session(&id, None).await.unwrap().id;
    let (three, live) = (turn("three").await, say(&owner, "hang", OnBusy::Queue).await);
    let queued = say(&owner, "queued", OnBusy::Queue).await;
    let mut stream = owner.read_session(&id, None).await.unwrap().into_events();
    read_to(&mut stream, r#"see""#).await;
    assert_eq!(owner.delete_run(&two).await, Err(HostError::RunShared(two.clone())));
    owner.delete_run_in(&id, &two).await.unwrap();
    // A repeat must not reach the fork.
    assert_eq!(owner.delete_run_in(&id, &two).await, Err(HostError::UnknownRun(two.clone())));
    for run in [three, live, queued] {
        assert_eq!(owner.run(&run).await, Err(HostError::UnknownRun(run)));
    }
    assert_eq!(owner.branch(&id, None).await.unwrap(), std::slice::from_ref(&one));
    assert_eq!(owner.branch(&fork, None).await.unwrap(), [one.clone(), two.clone()]);
    turn("four").await;
    assert_eq!(texts(&model.requests().pop().unwrap().messages), ["one", "re one", "four"]);
    read_to(&mut stream, "re four").await;

    // The fork has taken the run over. The title was made from the first message, and goes with it.
    owner.delete_run(&two).await.unwrap();
    let spare = owner.fork_session(&id, None).await.unwrap().id;
    owner.delete_run_in(&spare, &one).await.unwrap();
    assert_eq!(owner.branch(&spare, None).await.unwrap(), []);
    assert_eq!(owner.branch(&id, None).await.unwrap().len(), 2);
    owner.delete_session(&spare).await.unwrap();
    owner.delete_run_in(&id, &one).await.unwrap();
    let session = owner.session(&id).await.unwrap();
    assert_eq!((session.head, session.title), (None, None));
    assert_eq!(owner.branch(&fork, None).await.unwrap(), [one]);
    assert_eq!(
        (place.number("SELECT count(*) FROM runs"), place.number("SELECT count(*) FROM sessions")),
        (1, 2)
    );
}

async fn erasing_a_user_leaves_nothing_of_them(place: Place) {
    struct Down;
    impl Webhook for Down {
        fn send<'a>(
            &'a self,
            _: &'a str,
            _: &'a str,
        ) -> futures_util::future::BoxFuture<'a, Result<(), String>> {
            Box::pin(async { Err("It is down.".into()) })
        }
    }
    let host =
        place.host(&plain(&parrot())).await.quota(Quota::new().runs(100)).webhook(OWNER, Down);
    let (host, owner) = serve(host).await;
    let fill = async |user: &str| {
        let theirs = owner.clone().for_user(user);
        owner.register_user(user).await.unwrap();
        owner.set_secret(user, &format!("{user}_KEY"), "value").await.unwrap();
        let csv = format!("{user},1\n").repeat(20_000);
        let file = upload(&theirs, &format!("{user}.csv"), csv.as_bytes()).await.unwrap().id;
        let new = NewSession::new("a").metadata(map(json!({"of": user}))).context(json!(user));
        let id = theirs.create_session(new).await.unwrap().id;
        let message = NewRun::in_session(id.clone(), format!("{user}words")).files([file]);
        finish(&theirs, message.idempotency_key("key")).await;
        theirs.fork_session(&id, None).await.unwrap();
        finish(&theirs, NewRun::new("a", csv)).await;
        for text in ["hang", "queued"] {
            theirs.start(NewRun::in_session(id.clone(), text)).await.unwrap();
        }
        until(&theirs, &start(&theirs, "hang").await, "text_delta").await;
    };
    fill("zanzibar").await;
    fill("quagmire").await;
    owner.erase_user("zanzibar").await.unwrap();
    assert_eq!(owner.user_since("zanzibar").await, Ok(None));
    let files = files_in(place.workspaces());
    assert!(files.len() == 1 && files[0].ends_with("quagmire.csv"), "{files:?}");
    assert_eq!(
        owner.clone().for_user("quagmire").runs(RunQuery::default()).await.unwrap().data.len(),
        5
    );
    assert_eq!(owner.secrets("quagmire").await.unwrap().len(), 1);

    owner.erase_user("quagmire").await.unwrap();
    let tables = "sessions runs inherited requests commands idempotency_keys segments snapshots \
        blob_parts blob_holders message_words users secrets uploads deliveries";
    for table in tables.split_whitespace() {
        assert_eq!(place.number(&format!("SELECT count(*) FROM {table}")), 0, "{table}");
    }
    assert_eq!(owner.usage(UsageQuery::default()).await.unwrap().data[0].runs, 10);
    stop((host, owner)).await;
    let holds = place.into_contents();
    assert!(holds(OWNER) && !holds("zanzibar") && !holds("quagmire"));
}
