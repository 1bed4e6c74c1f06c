use runstream_store::Command;

use crate::{faulty::*, support::*};

fn cautious(model: &Script, effects: &Effects) -> Agent {
    named(model).tool(effects.tool("act").needs_approval()).build().unwrap()
}

/// Stores a command just before the first commit that holds an event of this type.
fn overtaking(disk: &Disk, kind: &'static str, command: fn(&[Event]) -> Command) -> Arc<Faulty> {
    let mut done = false;
    Faulty::new(disk, move |op| match op {
        Op::Commit(appends) if carries(appends, kind) && !std::mem::replace(&mut done, true) => {
            let events: Vec<_> =
                appends[0].lines.iter().map(|line| line.parse().unwrap()).collect();
            Fault::Overtaken(appends[0].lease.run.clone(), command(&events))
        }
        _ => Fault::None,
    })
}

#[tokio::test]
async fn an_approval_holds_no_task_survives_a_kill_and_is_decided_once() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let agent = cautious(&Script::new().calls("act", json!({})).says("Done"), &effects);
    let (host, tenant) = disk.serve(&agent).await;
    let mut options = RunOptions::default();
    options.ask = AskMode::Wait;
    let id = tenant.start(NewRun::new("a", "hi").options(options)).await.unwrap().run.id;
    let paused = tenant.wait(&id).await.unwrap();
    eventually(async || host.stats().await.running == 0).await;
    assert_eq!((paused.status, host.stats().await.paused), (RunStatus::Paused, 1));

    let disk = disk.after_kill().await;
    let (_host, tenant) = disk.serve(&agent).await;
    assert_eq!(tenant.run(&id).await.unwrap(), paused);
    let decide = || tenant.decide(&id, approve(&paused.pending[0]));
    let (one, two) = tokio::join!(decide(), decide());
    assert!(one.is_ok() != two.is_ok());
    assert_eq!((count(&log(&tenant, &id).await, "input_received"), effects.count()), (1, 1));
}

#[tokio::test]
async fn a_decision_that_races_the_pause_has_the_run_go_on() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let agent = cautious(&Script::new().calls("act", json!({})).says("Done"), &effects);
    let store = overtaking(&disk, "run_paused", |events| match &events[0].kind {
        EventKind::RunPaused { pending, .. } => Command::Decide(approve(&pending[0]).remove(0)),
        other => panic!("{other:?}"),
    });
    let (_host, tenant) = serve(Host::builder(store).agent(agent)).await;
    let events = log(&tenant, &start(&tenant, "hi").await).await;
    assert!(outline(&events).contains("run_paused run_resumed input_received tool_called"));
    assert_eq!(effects.count(), 1);
}

#[tokio::test]
async fn steering_that_races_the_end_is_answered() {
    let disk = Disk::new();
    let store = overtaking(&disk, "assistant_message", |_| Command::Steer(Message::user("more")));
    let (_host, tenant) = serve(Host::builder(store).agent(plain(&parrot()))).await;
    let id = start(&tenant, "hi").await;
    assert!(
        outline(&log(&tenant, &id).await).contains("assistant_message user_message step_started")
    );
    assert_eq!(tenant.run(&id).await.unwrap().output.unwrap(), "re more");
    assert_eq!(tenant.steer(&id, "late").await.unwrap_err(), HostError::RunClosed);
}

#[tokio::test]
async fn a_cancel_stored_before_a_call_is_committed_keeps_it_from_starting() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let agent = named(&Script::new().calls("act", json!({}))).tool(effects.tool("act"));
    let store = overtaking(&disk, "tool_called", |_| Command::Cancel);
    let (_host, tenant) = serve(Host::builder(store).agent(agent.build().unwrap())).await;
    let run = ended(&tenant, &start(&tenant, "hi").await).await;
    assert_eq!((run.status, effects.count()), (RunStatus::Cancelled, 0));
}

#[tokio::test]
async fn a_paused_run_takes_steering_and_a_cancel() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let (_host, tenant) =
        disk.serve(&cautious(&Script::new().calls("act", json!({})), &effects)).await;
    let id = start(&tenant, "hi").await;
    tenant.wait(&id).await.unwrap();
    tenant.steer(&id, [Message::user("one"), Message::user("two")].to_vec()).await.unwrap();
    assert_eq!(tenant.wait(&id).await.unwrap().pending.len(), 1);
    tenant.cancel(&id).await.unwrap();
    let ending = "run_resumed user_message run_paused tool_failed run_summary run_completed";
    assert!(outline(&log(&tenant, &id).await).ends_with(ending));
    assert_eq!(tenant.cancel(&id).await.unwrap().status, RunStatus::Cancelled);
}

#[tokio::test]
async fn steering_that_cannot_be_answered_is_refused_or_kept() {
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&plain(&parrot())).await;
    let mut options = RunOptions::default();
    options.max_steps = Some(1);
    let last_step = tenant.start(NewRun::new("a", "hang").options(options)).await.unwrap().run.id;
    until(&tenant, &last_step, "text_delta").await;
    assert_eq!(tenant.steer(&last_step, "more").await.unwrap_err(), HostError::RunClosed);

    let id = say(&tenant, "hang", OnBusy::Queue).await;
    until(&tenant, &id, "text_delta").await;
    assert_eq!(
        tenant.steer(&id, Message::system("x")).await.unwrap_err().code(),
        "invalid_request"
    );
    let once = |text| tenant.steer_once(&id, text, Some("key".into()));
    once("more").await.unwrap();
    once("more").await.unwrap();
    assert_eq!(once("other").await.unwrap_err().code(), "idempotency_conflict");
    tenant.cancel(&id).await.unwrap();
    assert_eq!(count(&log(&tenant, &id).await, "user_message"), 1);
    assert_eq!(once("more").await.unwrap().status, RunStatus::Cancelled);
    assert_eq!(unanswered(&tenant).await, ["more"]);
}

#[tokio::test]
async fn an_answer_that_was_cut_short_is_marked_among_the_messages() {
    let model = Script::new()
        .says("Whole.")
        .reply(Reply::new().text("Broken").cut())
        .reply(Reply::new().text("Long").finish(Finish::Length))
        .reply(Reply::new().text("Stopped").hang());
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&named(&model).max_retries(0).build().unwrap()).await;
    for _ in 0..3 {
        ended(&tenant, &say(&tenant, "Go.", OnBusy::Queue).await).await;
    }
    let id = say(&tenant, "Go.", OnBusy::Queue).await;
    until(&tenant, &id, "text_delta").await;
    tenant.cancel(&id).await.unwrap();
    ended(&tenant, &id).await;

    let all = tenant.messages(&"s".into(), MessageQuery::default()).await.unwrap().data;
    let marked = all.iter().filter(|entry| entry.incomplete).map(|entry| entry.message.text());
    assert_eq!(Vec::from_iter(marked), ["Broken", "Long", "Stopped"]);
}

async fn unanswered(tenant: &Tenant) -> Vec<String> {
    let all = tenant.messages(&"s".into(), MessageQuery::default()).await.unwrap().data;
    all.iter().filter(|entry| entry.unanswered).map(|entry| entry.message.text()).collect()
}

#[tokio::test]
async fn steering_that_races_a_failure_is_checked_and_kept() {
    let late = |_: &[Event]| Command::Steer(Message::user("late hunter2"));
    let redacts = Patterns::new(["hunter2"]).unwrap().replacement("X").on_input();
    let blocks = Patterns::new(["forbidden"]).unwrap().block("No.").on_input();
    let agent = named(&Script::new()).guardrail(redacts).guardrail(blocks).build().unwrap();
    // The first reaches the loop as it fails, and the second only the host, after the loop has gone.
    for (input, kind) in [("hi", "assistant_message"), ("forbidden", "run_completed")] {
        let disk = Disk::new();
        let host = Host::builder(overtaking(&disk, kind, late)).agent(agent.clone());
        let (_host, tenant) = serve(host).await;
        let id = say(&tenant, input, OnBusy::Queue).await;
        assert_eq!(ended(&tenant, &id).await.status, RunStatus::Failed);
        assert_eq!(unanswered(&tenant).await, ["late X"]);
    }
}

#[tokio::test]
async fn a_decision_sent_with_a_cancel_is_logged_or_refused() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let model = Script::from_fn(|request| match request.messages.len() {
        1 => Reply::new().call("act", json!({})),
        _ => Reply::new().hang(),
    });
    let (_host, tenant) = disk.serve(&cautious(&model, &effects)).await;
    let mut acknowledged = 0;
    for _ in 0..30 {
        let id = start(&tenant, "hi").await;
        let pending = tenant.wait(&id).await.unwrap().pending;
        let (decided, _) =
            tokio::join!(tenant.decide(&id, approve(&pending[0])), tenant.cancel(&id));
        assert_eq!(count(&log(&tenant, &id).await, "input_received"), usize::from(decided.is_ok()));
        acknowledged += usize::from(decided.is_ok());
    }
    assert!(acknowledged > 0);
}

#[tokio::test]
async fn a_decision_that_a_handler_has_beaten_is_noted() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let agent = named(&Script::new().calls("act", json!({})).says("Done"));
    let handler_goes = CancellationToken::new();
    let gate = handler_goes.clone();
    let agent = agent.tool(effects.tool("act").needs_approval()).on_input(move |_| {
        let gate = gate.clone();
        async move {
            gate.cancelled().await;
            Decision::approve()
        }
    });
    let store = overtaking(&disk, "input_received", |events| match &events[0].kind {
        EventKind::InputReceived { call_id, .. } => {
            Command::Decide(CallDecision::new(call_id.clone(), Decision::deny("No.")))
        }
        other => panic!("{other:?}"),
    });
    let (_host, tenant) = serve(Host::builder(store).agent(agent.build().unwrap())).await;
    let id = start(&tenant, "hi").await;
    until(&tenant, &id, "input_requested").await;
    handler_goes.cancel();
    assert!(wire(&log(&tenant, &id).await).contains("so `deny` had no effect"));
}

#[tokio::test]
async fn what_a_guardrail_redacts_does_not_stay_in_the_store() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let model = Script::new().calls("act", json!({"wait": true})).says("Noted");
    let redacts = Patterns::new(["hunter[0-9]"]).unwrap().on_input();
    let blocks = Patterns::new(["hunted"]).unwrap().block("No.").on_input();
    let agent = named(&model).tool(effects.tool("act")).guardrail(redacts).guardrail(blocks);
    let served = disk.serve(&agent.build().unwrap()).await;
    let id = say(&served.1, "visible hunter1", OnBusy::Queue).await;
    until(&served.1, &id, "tool_called").await;
    for message in ["hunted", "and hunter2"] {
        served.1.steer(&id, message).await.unwrap();
    }
    effects.gate.cancel();
    let events = log(&served.1, &id).await;
    assert_eq!((count(&events, "user_message"), count(&events, "log")), (1, 1));
    assert!(!wire(&events).contains("hunte"));
    stop(served).await;
    let left = String::from_utf8_lossy(&disk.into_bytes()).into_owned();
    assert!(left.contains("visible") && !left.contains("hunte"));
}

#[tokio::test]
async fn edited_arguments_that_do_not_fit_leave_the_call_pending() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let tool = |schema: &Value| dynamic_tool("act", "", schema.clone(), async |_, _| Ok("done"));
    let acts = || Script::new().calls("act", json!({})).says("Done");
    let own = named(&acts()).tool(tool(&schema).needs_approval());
    let helper = named(&acts()).name("helper").description("Helps.");
    let helper = helper.tool(tool(&schema).needs_approval()).build().unwrap();
    let delegates = Script::new().calls("helper", json!({"task": "Act."})).says("Done");
    let parent = named(&delegates).tool(tool(&json!({"type": "object"}))).delegate(helper);
    let mut lent = RunOptions::default();
    lent.client_tools.push(ToolDefinition::new("act", "", schema.clone()));
    let plain = RunOptions::default;
    for (agent, options) in [(own, plain()), (parent, plain()), (named(&acts()).ask("act"), lent)] {
        let disk = Disk::new();
        let (_host, tenant) = disk.serve(&agent.build().unwrap()).await;
        let id = tenant.start(NewRun::new("a", "hi").options(options)).await.unwrap().run.id;
        let pending = tenant.wait(&id).await.unwrap().pending;
        let edit = |arguments| {
            let decision = Decision::approve_with(arguments);
            tenant.decide(&id, vec![CallDecision::new(pending[0].call_id.clone(), decision)])
        };
        for (arguments, cause) in [(json!({"n": "one"}), "at /n"), (json!([]), "not a JSON object")]
        {
            let refusal = edit(arguments).await.unwrap_err();
            assert!(
                matches!(&refusal, HostError::Invalid(why) if why.contains(cause)),
                "{refusal}"
            );
        }
        assert_eq!(tenant.run(&id).await.unwrap().pending, pending);
        edit(json!({"n": 1})).await.unwrap();
    }
}
