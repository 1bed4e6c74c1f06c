use std::collections::HashSet;

use runstream_agent::ScriptRequest;
use runstream_store::{Append, Claim, Command, LinesWriter, Release, Store};

use crate::{faulty::*, support::*};

fn responses(request: &ScriptRequest) -> usize {
    request.messages.iter().filter(|message| message.role == Role::Assistant).count()
}

/// Acts, delegates to an agent that needs an approval, and answers.
pub(crate) fn errand(effects: &Effects) -> Agent {
    let helper = Script::from_fn(|request| match responses(request) {
        0 => Reply::new().text("May I").call("pay", json!({})),
        _ => Reply::new().text("It is paid"),
    });
    let helper = Agent::builder(helper).name("helper").tool(effects.tool("pay").needs_approval());
    let model = Script::from_fn(|request| match responses(request) {
        0 => Reply::new().text("On it").wait(Duration::from_millis(8)).call("act", json!({})),
        1 => Reply::new().call("helper", json!({"task": "Pay"})).call("act", json!({})),
        _ => Reply::new().text("All").wait(Duration::from_millis(8)).text(" is done"),
    });
    named(&model).tool(effects.tool("act")).delegate(helper.build().unwrap()).build().unwrap()
}

/// Reads on from what has been seen, and approves whatever is asked.
pub(crate) async fn attend(tenant: &Tenant, id: &RunId, seen: &mut Vec<Event>) {
    let mut events = tenant.read(id, seen.len() as u64).await.unwrap().into_events();
    loop {
        for request in tenant.run(id).await.unwrap().pending {
            tenant.decide(id, approve(&request)).await.unwrap();
        }
        let Some(event) = tokio::time::timeout(LONG, events.next()).await.unwrap() else { return };
        seen.push(event.unwrap());
    }
}

/// The run was steered once, and its log and its effects are as if nothing had gone wrong.
pub(crate) async fn assert_whole(tenant: &Tenant, id: &RunId, seen: &[Event], effects: &Effects) {
    let (events, calls) = (log(tenant, id).await, effects.calls.lock().clone());
    assert_eq!(seen, events);
    assert_eq!(tenant.run(id).await.unwrap().output.unwrap(), "All is done");
    assert_eq!((count(&events, "user_message"), count(&events, "input_received")), (1, 1));
    assert_eq!(calls.iter().collect::<HashSet<_>>().len(), calls.len(), "a call ran twice");
    let announced = |id: &CallId| {
        let mut kinds = events.iter().map(|event| event.kind.innermost());
        kinds.any(|kind| matches!(kind, EventKind::ToolCalled { call_id, .. } if call_id == id))
    };
    assert!(calls.iter().all(announced));
}

/// Queues the errand with a steering message, on a host that has no room for it.
pub(crate) async fn queue_errand(disk: &Disk, agent: &Agent) -> RunId {
    let served = serve(disk.host(agent).max_running(0)).await;
    let id = say(&served.1, "Go", OnBusy::Queue).await;
    served.1.steer(&id, "Quickly").await.unwrap();
    stop(served).await;
    id
}

/// Kills a host at each of these writes in turn. False if the run ended before the first.
async fn survive(kills: &[(usize, bool)]) -> bool {
    let (mut disk, effects, mut seen) = (Disk::new(), Effects::default(), Vec::new());
    let (agent, mut killed) = (errand(&effects), false);
    let id = queue_errand(&disk, &agent).await;
    for &(mut left, after) in kills {
        let store = Faulty::new(&disk, move |op| match op {
            Op::Commit(_) | Op::Claim if left == 0 => Fault::Dies { after },
            Op::Commit(_) | Op::Claim => {
                left -= 1;
                Fault::None
            }
            _ => Fault::None,
        });
        let builder = Host::builder(store.clone()).agent(agent.clone()).max_crashes(100);
        // The host lives until the files are copied, so that it has no chance to tidy up.
        let (_host, tenant) = serve(builder).await;
        if store.dead.run_until_cancelled(attend(&tenant, &id, &mut seen)).await.is_some() {
            break;
        }
        (killed, disk) = (true, disk.after_kill().await);
    }
    let (_host, tenant) = serve(disk.host(&agent).max_crashes(100)).await;
    attend(&tenant, &id, &mut seen).await;
    assert_whole(&tenant, &id, &seen, &effects).await;
    killed
}

#[tokio::test]
async fn a_kill_at_any_write_loses_and_repeats_nothing() {
    let mut write = 0;
    while survive(&[(write, false)]).await | survive(&[(write, true)]).await {
        write += 1;
    }
    assert!(write > 12, "only {write} writes");
}

#[tokio::test]
async fn so_do_many_kills_in_one_run() {
    for seed in 0..10 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let kills: Vec<_> = (0..8).map(|_| (random.usize(..6), random.bool())).collect();
        assert!(survive(&kills).await);
    }
}

#[tokio::test]
async fn a_run_that_keeps_crashing_is_failed_and_takes_no_other_with_it() {
    let (disk, crash, calm) =
        (Disk::new(), Arc::new(tokio::sync::Notify::new()), Arc::new(AtomicBool::new(false)));
    let (crashes, is_calm) = (crash.clone(), calm.clone());
    let bomb = dynamic_tool("bomb", "", json!({"type": "object"}), move |_, _| {
        crashes.notify_one();
        std::future::pending::<Result<String, _>>()
    });
    let model = Script::from_fn(move |request| match &*request.messages[0].text() {
        "poison" => Reply::new().call("bomb", json!({})),
        _ if is_calm.load(SeqCst) => Reply::new().text("Safe"),
        _ => Reply::new().hang(),
    });
    let agent = named(&model).tool(bomb).build().unwrap();
    let queueing = serve(disk.host(&agent).max_running(0)).await;
    let poison = start(&queueing.1, "poison").await;
    let others = [start(&queueing.1, "one").await, start(&queueing.1, "two").await];
    stop(queueing).await;

    let mut deaths = 0;
    let (_host, tenant) = loop {
        // From the trials on, the others can finish: all that they had done was to be there.
        calm.store(deaths >= 2, SeqCst);
        let served = serve(disk.host(&agent).max_crashes(3)).await;
        tokio::select! {
            () = crash.notified() => deaths += 1,
            _ = until(&served.1, &poison, "run_completed") => {}
        }
        if served.1.run(&poison).await.unwrap().status.is_finished() {
            break served;
        }
    };
    assert_eq!((deaths, &*ended(&tenant, &poison).await.error.unwrap().code), (3, "crash_loop"));
    for id in others {
        assert_eq!(ended(&tenant, &id).await.output.unwrap(), "Safe");
    }
}

#[tokio::test]
async fn a_shutdown_lets_tools_finish_within_its_grace_and_leaves_the_rest() {
    for (grace, wanted) in [
        (LONG, "tool_called tool_completed run_suspended run_resumed step_started"),
        (Duration::from_millis(20), "tool_called run_resumed tool_failed step_started"),
    ] {
        let (disk, effects) = (Disk::new(), Effects::default());
        let model = Script::new().calls("act", json!({"wait": true})).says("Done");
        let agent = named(&model).tool(effects.tool("act")).build().unwrap();
        let (host, tenant) = disk.serve(&agent).await;
        let id = start(&tenant, "hi").await;
        let seen = until(&tenant, &id, "tool_output_delta").await;
        let mut reader = tenant.read(&id, seen.len() as u64).await.unwrap();
        tokio::join!(biased; host.shutdown(grace), async {
            assert_eq!(host.health(), Health::ShuttingDown);
            assert_eq!(tenant.start(NewRun::new("a", "no")).await, Err(HostError::ShuttingDown));
            if grace == LONG {
                effects.gate.cancel();
            }
        });
        while reader.next().await.is_ok() {}
        let run = tenant.run(&id).await.unwrap();
        assert_eq!((run.status, run.last_seq), (RunStatus::Queued, reader.cursor()));

        let (_host, tenant) = disk.serve(&agent).await;
        let steps = outline(&log(&tenant, &id).await);
        assert!(steps.contains(wanted) && effects.count() == 1, "{steps}");
    }
}

#[tokio::test]
async fn a_run_that_nobody_takes_up_waits_until_it_is_adopted_or_cancelled() {
    let (disk, agent) = (Disk::new(), plain(&parrot()));
    let queueing = serve(disk.host(&agent).max_running(0)).await;
    let (adopted, left) = (start(&queueing.1, "one").await, start(&queueing.1, "two").await);
    stop(queueing).await;

    let served = serve(disk.host(&agent).recover(false)).await;
    served.1.adopt(&adopted).await.unwrap();
    log(&served.1, &adopted).await;
    stop(served).await;
    let (_host, tenant) = serve(Host::builder(disk.store.clone())).await;
    assert_eq!(tenant.cancel(&left).await.unwrap().status, RunStatus::Queued);
    assert_eq!(ended(&tenant, &left).await.status, RunStatus::Cancelled);
}

#[tokio::test]
async fn a_sub_agent_numbers_on_from_its_deltas_though_an_owner_in_between_has_voided_them() {
    let helper = Script::new().reply(Reply::new().text("Hm").hang()).says("Helped");
    let lead = Script::new().calls("helper", json!({"task": "Help"})).says("Done");
    let agent =
        named(&lead).delegate(named(&helper).name("helper").build().unwrap()).build().unwrap();
    let disk = Disk::new();
    let (_host, tenant) = disk.serve(&agent).await;
    let id = start(&tenant, "hi").await;
    let mut events = tenant.read(&id, 0).await.unwrap().into_events();
    let delta = loop {
        let event = events.next().await.unwrap().unwrap();
        if event.kind.innermost().type_name() == "text_delta" {
            break event;
        }
    };

    // The second owner is shut down before it comes to the sub-agent.
    let disk = disk.after_kill().await;
    let member = disk.store.join(1).await.unwrap();
    let claim = Claim {
        node: member.node,
        serial: 0,
        room: 1,
        queues: ["a".into()].into(),
        log_version: LOG_VERSION,
        only: None,
        chosen: None,
        attempts_cap: 5,
    };
    let lease = disk.store.claim(claim).await.unwrap().remove(0).lease;
    let (mut lines, resumed) =
        (LinesWriter::new(delta.seq), EventKind::new_run_resumed(ResumeReason::Crash, None));
    lines.push(&Event::new(delta.seq + 1, id.clone(), delta.time, resumed));
    let append = Append { release: Some(Release::Handover), ..Append::new(lease, lines.finish()) };
    disk.store.commit([append].into()).await.unwrap();

    let (_host, tenant) = disk.serve(&agent).await;
    assert_eq!(ended(&tenant, &id).await.output.unwrap(), "Done");
}

#[tokio::test]
async fn a_withdrawal_that_came_too_late_is_reported_by_the_next_owner() {
    let (disk, effects) = (Disk::new(), Effects::default());
    let model = Script::new().calls("act", json!({"wait": true})).says("Done").says("Done");
    let agent = named(&model).tool(effects.tool("act")).build().unwrap();
    let store = Faulty::new(&disk, |op| match op {
        Op::Commit(appends) if carries(appends, "user_message") => {
            Fault::Overtaken(appends[0].lease.run.clone(), Command::Withdraw(1))
        }
        Op::Commit(appends) if carries(appends, "run_completed") => Fault::Dies { after: false },
        _ => Fault::None,
    });
    let (_host, tenant) = serve(Host::builder(store.clone()).agent(agent.clone())).await;
    let id = say(&tenant, "hi", OnBusy::Queue).await;
    until(&tenant, &id, "tool_called").await;
    say(&tenant, "oops", OnBusy::Steer).await;
    effects.gate.cancel();
    store.dead.cancelled().await;

    let disk = disk.after_kill().await;
    let (_host, tenant) = disk.serve(&agent).await;
    let log = wire(&log(&tenant, &id).await);
    assert!(log.contains("oops") && log.contains("A message was withdrawn too late"), "{log}");
}
