//! Sessions as trees: editing, regenerating, switching, forking and withdrawing.

use std::collections::HashMap;

use fastrand::Rng;
use runstream_agent::ScriptRequest;
use runstream_protocol::{AskMode, Budget};
use runstream_testkit::Postgres;

use crate::support::*;

async fn shown(tenant: &Tenant, session: &SessionId, head: Option<&RunId>) -> Vec<String> {
    let (mut query, mut texts) = (MessageQuery::default(), Vec::new());
    (query.head, query.limit) = (head.cloned(), Some(2));
    loop {
        let page = tenant.messages(session, query.clone()).await.unwrap();
        let mark = |entry: &SessionMessage| if entry.waiting { "waiting " } else { "" };
        texts.extend(page.data.iter().map(|it| format!("{}{}", mark(it), it.message.text())));
        query.cursor = page.next_cursor;
        if query.cursor.is_none() {
            return texts;
        }
    }
}

#[tokio::test]
async fn a_message_is_edited_an_answer_regenerated_and_each_branch_stays() {
    let (disk, id) = (Disk::new(), SessionId::from("s"));
    let (_host, tenant) = disk.serve(&plain(&parrot())).await;
    let one = finish(&tenant, NewRun::new("a", "one").session("s")).await;
    let two = finish(&tenant, NewRun::in_session("s", "two").context(json!(7))).await;
    let edited = finish(&tenant, NewRun::in_session("s", "2").parent(two.parent.clone())).await;
    assert_eq!(shown(&tenant, &id, None).await, ["one", "re one", "2", "re 2"]);
    let again = finish(&tenant, NewRun::regenerate(two.id.clone())).await;
    assert_eq!([&edited.parent, &again.parent], [&Some(one.id.clone()); 2]);
    assert!(wire(&log(&tenant, &again.id).await).contains(r#""context":7"#));
    assert_eq!(tenant.branch(&id, None).await.unwrap(), [one.id, again.id]);
    assert_eq!(shown(&tenant, &id, Some(&edited.id)).await[2], "2");

    let switched = SessionUpdate::new().head(edited.id.clone()).title("Counting");
    let session = tenant.update_session(&id, switched).await.unwrap();
    assert_eq!((session.head, session.title.unwrap()), (Some(edited.id), "Counting".into()));
    for (request, code) in [
        (NewRun::in_session("s", "x").parent(RunId::from("nope")), "run_not_found"),
        (NewRun::new("a", "x").parent(Parent::Start), "invalid_request"),
        (NewRun::regenerate(two.id.clone()).agent("b"), "invalid_request"),
        (NewRun::regenerate(two.id.clone()).user("bob"), "invalid_request"),
        (NewRun::regenerate(two.id).parent(Parent::Start), "invalid_request"),
    ] {
        assert_eq!(tenant.start(request).await.unwrap_err().code(), code);
    }
    let blank = tenant.update_session(&id, SessionUpdate::new().title(" ")).await;
    assert_eq!(blank.unwrap_err().code(), "invalid_request");
}

#[tokio::test]
async fn a_regenerated_run_keeps_every_option_that_its_request_does_not_set() {
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&plain(&parrot())).await;
    let (tokens, time) = (Budget::new().tokens(900), Budget::new().time(Duration::from_secs(60)));
    let first =
        NewRun::new("a", "one").tools([""; 0]).max_steps(7).budget(tokens).ask(AskMode::Deny);
    let first = finish(&tenant, first).await;
    let again = finish(&tenant, NewRun::regenerate(first.id).max_steps(3).budget(time)).await;
    let options = &json!(log(&tenant, &again.id).await[0])["options"];
    let kept = ["max_steps", "budget", "ask", "tools"].map(|name| &options[name]);
    assert_eq!(json!(kept), json!([3, {"tokens": 900, "time_ms": 60_000}, "deny", []]));
}

#[tokio::test]
async fn a_branch_asks_again_for_what_another_has_approved() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let model = Script::from_fn(|request| match request.messages.last().unwrap().role {
        Role::User => Reply::new().call("act", json!({})),
        _ => Reply::new().text("Done"),
    });
    let agent = named(&model).tool(effects.tool("act").needs_approval()).build().unwrap();
    let (_host, tenant) = disk.serve(&agent).await;
    let first = tenant.wait(&say(&tenant, "pay", OnBusy::Queue).await).await.unwrap();
    let always = CallDecision::new(first.pending[0].call_id.clone(), Decision::approve_always());
    tenant.decide(&first.id, vec![always]).await.unwrap();
    finish(&tenant, NewRun::in_session("s", "again")).await;
    let sibling = tenant.start(NewRun::regenerate(first.id)).await.unwrap().run.id;
    assert_eq!(
        (tenant.wait(&sibling).await.unwrap().status, effects.count()),
        (RunStatus::Paused, 2)
    );
}

#[tokio::test]
async fn a_key_that_regenerates_an_end_users_run_keeps_it_in_the_sessions_workspace() {
    let disk = Disk::new();
    let (_host, tenant) = serve(disk.host(&plain(&parrot())).sole_owner(Some(OWNER))).await;
    let first = finish(&tenant.clone().redacted(), NewRun::new("a", "hi").session("s")).await;
    let again = finish(&tenant, NewRun::regenerate(first.id)).await;
    assert!(wire(&log(&tenant, &again.id).await).contains(r#""workspace":"ada/sessions/s/"#));
}

#[tokio::test]
async fn waiting_messages_show_at_once_and_can_be_withdrawn() {
    let (disk, effects, id) = (Disk::new(), Effects::default(), SessionId::from("s"));
    let model = parrot().calls("act", json!({"wait": true}));
    let (_host, tenant) =
        disk.serve(&named(&model).tool(effects.tool("act")).build().unwrap()).await;
    let active = say(&tenant, "work", OnBusy::Queue).await;
    let dropped = say(&tenant, "dropped", OnBusy::Queue).await;
    let kept = say(&tenant, "kept", OnBusy::Queue).await;
    assert_eq!(tenant.run(&kept).await.unwrap().waiting_for, Some(WaitingFor::Turn));
    until(&tenant, &active, "tool_output_delta").await;
    assert_eq!(shown(&tenant, &id, None).await, ["work", "waiting dropped", "waiting kept"]);
    assert!(tenant.cancel(&dropped).await.unwrap().withdrawn);
    effects.gate.cancel();
    assert_eq!(ended(&tenant, &kept).await.parent, Some(active));
    log(&tenant, &dropped).await;
    let mut query = SessionQuery::default();
    query.q = Some("dropped".into());
    assert_eq!(tenant.sessions(query).await.unwrap().data, []);
    let refusal = tenant.start(NewRun::regenerate(dropped)).await.unwrap_err();
    assert!(refusal.to_string().contains("withdrawn"), "{refusal}");

    // Steering waits for as long as the model is answering.
    let slow = Script::new().reply(Reply::new().text("Hm").wait(Duration::from_secs(1)).text("m"));
    let (disk, model) = (Disk::new(), slow.says("Both"));
    let (_host, tenant) = disk.serve(&plain(&model)).await;
    let active = say(&tenant, "think", OnBusy::Queue).await;
    until(&tenant, &active, "text_delta").await;
    for text in ["oops", "this"] {
        assert_eq!(say(&tenant, text, OnBusy::Steer).await, active);
    }
    let waiting = tenant.messages(&id, MessageQuery::default()).await.unwrap().data;
    let oops = waiting[1].steering_id.unwrap();
    tenant.withdraw(&active, oops).await.unwrap();
    assert!(!wire(&log(&tenant, &active).await).contains("oops"));
    assert_eq!(shown(&tenant, &id, None).await, ["think", "Hmm", "this", "Both"]);
    assert_eq!(tenant.withdraw(&active, oops).await, Err(HostError::NotWaiting(oops)));
}

#[tokio::test(flavor = "multi_thread")]
async fn steering_messages_a_moment_apart_are_all_taken() {
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&plain(&parrot())).await;
    for round in 0..150 {
        let send = async |text, delay| {
            tokio::time::sleep(Duration::from_micros(delay)).await;
            let run = NewRun::new("a", text).session(round.to_string()).on_busy(OnBusy::Steer);
            tenant.wait(&tenant.start(run).await.unwrap().run.id).await.unwrap()
        };
        tokio::join!(send("one", 0), send("two", round * 40));
        let messages = tenant.messages(&round.to_string().into(), MessageQuery::default()).await;
        let mut said = messages.unwrap().data;
        said.retain(|entry| entry.message.role == Role::User && !entry.unanswered);
        assert_eq!(said.len(), 2, "round {round}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_is_closed_to_its_senders_as_soon_as_it_is_deleted() {
    let (disk, model) = (Disk::new(), parrot());
    let (_host, tenant) = disk.serve(&plain(&model)).await;
    until(&tenant, &say(&tenant, "hang", OnBusy::Queue).await, "text_delta").await;
    let sent = AtomicUsize::new(0);
    let senders = (0..4).map(async |_| {
        loop {
            match tenant.start(NewRun::in_session("s", "more")).await {
                Ok(_) => drop(sent.fetch_add(1, SeqCst)),
                Err(refusal) => return refusal.code(),
            }
        }
    });
    let deleting = async {
        eventually(async || sent.load(SeqCst) >= 20).await;
        tenant.delete_session(&"s".into()).await.unwrap();
    };
    let (refusals, ()) = tokio::join!(futures_util::future::join_all(senders), deleting);
    assert_eq!((refusals, model.requests().len()), (vec!["session_not_found"; 4], 1));
    assert_eq!(tenant.runs(RunQuery::default()).await.unwrap().data, []);
}

#[tokio::test]
async fn steering_stays_among_the_messages_while_its_run_is_paused() {
    let (disk, model) = (Disk::new(), parrot().calls("act", json!({})));
    let agent = named(&model).tool(Effects::default().tool("act").needs_approval());
    let (_host, tenant) = disk.serve(&agent.build().unwrap()).await;
    let run = tenant.wait(&say(&tenant, "pay", OnBusy::Queue).await).await.unwrap().id;
    tenant.steer(&run, "in euros").await.unwrap();
    until(&tenant, &run, "user_message").await;
    assert_eq!(shown(&tenant, &"s".into(), None).await, ["pay", "in euros"]);
}

#[tokio::test]
async fn an_offer_has_not_ended_until_the_runs_that_it_took_have() {
    let disk = Disk::new();
    let (host, tenant) = serve(Host::builder(disk.store.clone())).await;
    let (offer, tenant) = (host.offer("q", plain(&parrot())), tenant.in_queue("q"));
    let run = start(&tenant, "hang").await;
    until(&tenant, &run, "text_delta").await;
    let mut ending = std::pin::pin!(offer.end());
    assert!(futures_util::FutureExt::now_or_never(&mut ending).is_none());
    tenant.cancel(&run).await.unwrap();
    tokio::time::timeout(LONG, ending).await.unwrap();
}

#[tokio::test]
async fn a_run_that_waits_for_one_call_while_another_runs_is_listed_as_pending() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let calls = Reply::new().call("look", json!({"wait": true})).call("peek", json!({}));
    let agent = named(&Script::new().reply(calls)).tool(effects.tool("look").read_only());
    let agent = agent.tool(effects.tool("peek").read_only().needs_approval()).build().unwrap();
    let (_host, tenant) = disk.serve(&agent).await;
    until(&tenant, &start(&tenant, "hi").await, "input_requested").await;
    let mut query = RunQuery::default();
    query.pending = Some(true);
    let listed = tenant.runs(query).await.unwrap().data;
    assert_eq!(
        (listed.len(), listed[0].status, listed[0].pending.len()),
        (1, RunStatus::Running, 1)
    );
}

#[tokio::test]
async fn a_run_is_taken_only_by_a_host_that_offers_its_queue() {
    let (disk, ours, theirs) = (Disk::new(), parrot(), parrot());
    let (_server, other) = disk.serve(&plain(&theirs)).await;
    let (worker, tenant) = serve(Host::builder(disk.store.clone()).max_running(0)).await;
    let offer = worker.offer("mine", plain(&ours));
    let run = start(&tenant.in_queue("mine"), "hi").await;
    drop(offer);
    log(&other, &start(&other, "theirs").await).await;
    assert_eq!(other.run(&run).await.unwrap().waiting_for, Some(WaitingFor::Agent));

    let (worker, _) = serve(Host::builder(disk.store.clone())).await;
    let _offer = worker.offer("mine", plain(&ours));
    log(&other, &run).await;
    assert_eq!((ours.requests().len(), theirs.requests().len()), (1, 1));
}

/// The `<n>` that each message of the property test has, wherever they stand in these messages.
fn marks(messages: &[Message]) -> Vec<String> {
    let text = texts(messages).concat();
    let mut marks: Vec<_> =
        text.split('<').skip(1).map(|it| it.split('>').next().unwrap().into()).collect();
    marks.retain(|mark: &String| mark.parse::<u8>().is_ok());
    marks.sort();
    marks.dedup();
    marks
}

/// An agent whose answer depends only on its input, and whose summaries name all that they replace.
fn marker(window: Option<u64>) -> (Script, Agent) {
    let answer = |it: &ScriptRequest| format!("re {}", it.messages.last().unwrap().text());
    let model = Script::from_fn(move |request| Reply::new().text(answer(request)));
    let summary = |it: &ScriptRequest| format!("<{}>", marks(&it.messages).join("><"));
    let agent =
        named(&model).compaction_model(Script::from_fn(move |it| Reply::new().text(summary(it))));
    let agent = window.into_iter().fold(agent, AgentBuilder::context_window);
    (model, agent.build().unwrap())
}

/// Takes random turns, several at once at times. For each run, it gives the inputs of its branch,
/// worked out here alone, and the request that the model got.
async fn wander(
    tenant: &Tenant,
    model: &Script,
    mut random: Rng,
) -> Vec<(Vec<String>, Vec<Message>)> {
    let first = tenant.create_session(NewSession::new("a")).await.unwrap().id;
    // Each session's runs and head, and each run's branch.
    let mut sessions = vec![(first, Vec::<RunId>::new(), None::<RunId>)];
    let (mut branches, mut turns) = (HashMap::<RunId, Vec<String>>::new(), Vec::new());
    for number in 0..25 {
        let place = random.usize(..sessions.len());
        let (id, runs, head) = &mut sessions[place];
        let (some_run, text) =
            (random.choice(runs.clone()), format!("<{number}> {}", "word ".repeat(150)));
        let after = |run: &Option<RunId>| {
            let earlier = run.iter().flat_map(|run| branches[run].clone());
            Vec::from_iter(earlier.chain([text.clone()]))
        };
        let next = NewRun::in_session(id.clone(), &text);
        let (request, branch) = match (random.u8(..14), some_run) {
            (0, Some(run)) => {
                (NewRun::regenerate(run.clone()).session(id.clone()), branches[&run].clone())
            }
            (1, _) => (next.parent(Parent::Start), after(&None)),
            (2 | 3, run) => (next.parent(run.clone()), after(&run)),
            (4, Some(run)) => {
                tenant.update_session(id, SessionUpdate::new().head(run.clone())).await.unwrap();
                *head = Some(run);
                continue;
            }
            (5, Some(run)) => {
                tenant.wait(runs.last().unwrap()).await.unwrap();
                let fork = tenant.fork_session(id, Some(run.clone())).await.unwrap().id;
                let inherited = tenant.branch(&fork, None).await.unwrap();
                if random.bool() {
                    tenant.delete_session(id).await.unwrap();
                    sessions.remove(place);
                }
                sessions.push((fork, inherited, Some(run)));
                continue;
            }
            _ => (next, after(head)),
        };
        let run = tenant.start(request).await.unwrap().run.id;
        if random.bool() {
            tenant.wait(&run).await.unwrap();
        }
        (*head, _) = (Some(run.clone()), runs.push(run.clone()));
        branches.insert(run, branch.clone());
        turns.push(branch);
    }
    for last in sessions.iter().filter_map(|(_, runs, _)| runs.last()) {
        tenant.wait(last).await.unwrap();
    }
    let requests = model.requests();
    assert_eq!(requests.len(), turns.len());
    // A regenerated run has the branch of its original, so a request is known by its last message.
    let with_branch = |request: ScriptRequest| {
        let input = request.messages.last().map(Message::text);
        (turns.iter().find(|it| it.last() == input.as_ref()).unwrap().clone(), request.messages)
    };
    requests.into_iter().map(with_branch).collect()
}

async fn check_branches(store: Arc<impl Store>, seeds: u64) {
    let mut summaries = 0;
    for seed in 0..seeds {
        println!("seed {seed}");
        let (model, agent) = marker(None);
        let served = serve(Host::builder(store.clone()).agent(agent)).await;
        for (branch, request) in wander(&served.1, &model, Rng::with_seed(seed)).await {
            let fresh = served.1.create_session(NewSession::new("a")).await.unwrap().id;
            for text in branch {
                let run = served.1.start(NewRun::in_session(fresh.clone(), text)).await.unwrap();
                served.1.wait(&run.run.id).await.unwrap();
            }
            assert!(request == model.requests().pop().unwrap().messages);
        }
        stop(served).await;

        let (model, agent) = marker(Some(1600));
        let served = serve(Host::builder(store.clone()).agent(agent)).await;
        for (branch, request) in wander(&served.1, &model, Rng::with_seed(seed)).await {
            assert_eq!(marks(&request), marks(&Vec::from_iter(branch.iter().map(Message::user))));
            summaries += usize::from(request[0].text().contains("in summary"));
        }
        stop(served).await;
    }
    assert!(summaries as u64 > seeds, "only {summaries} requests had a summary");
}

#[tokio::test]
async fn a_branch_gives_the_model_what_a_fresh_session_would_and_no_summary_of_another() {
    let disk = Disk::new();
    check_branches(disk.store.clone(), 8).await;
}

#[tokio::test]
async fn so_does_a_branch_in_postgres() {
    let Some(cluster) = Postgres::shared() else { return };
    check_branches(Arc::new(PostgresStore::connect(&cluster.new_database()).await.unwrap()), 2)
        .await;
}
