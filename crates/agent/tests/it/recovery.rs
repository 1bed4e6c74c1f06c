//! Stopping one busy run at each of its events, in every way.

use std::collections::HashSet;

use proptest::prelude::*;

use crate::support::*;

/// Reasoning, parallel calls, a failing call, a retry-safe tool, a sub-agent and approvals.
fn busy_team(effects: &Effects, pace: [u64; 4]) -> Agent {
    let inner = Reply::new().text("Sub step.").call("pay", slow("inner pay", pace[0]));
    let helper = Agent::builder(two_steps(inner, "Helped out.")).name("helper");
    let helper = helper.tool(effects.tool("pay").needs_approval()).build().unwrap();
    let first = Reply::new()
        .reasoning("Think first")
        .text("Working on it.")
        .call("act", slow("act", pace[1]))
        .call("helper", json!({"task": "Help"}))
        .call("read", slow("read", pace[2]))
        .call("missing", json!({}))
        .call("pay", slow("pay", pace[3]));
    Agent::builder(two_steps(first, "All done now."))
        .tools([
            effects.tool("act"),
            effects.tool("read").retry_safe(),
            effects.tool("pay").needs_approval(),
        ])
        .delegate(helper)
        .max_parallel_tools(2)
        .build()
        .unwrap()
}

async fn approve_to_the_end(mut played: Played, agent: &Agent) -> Played {
    while played.response().checkpoint.is_some() {
        played = played.resume(agent, vec![Decision::approve()]).await;
    }
    played
}

fn approve(event: &Event, handle: &RunHandle) {
    if let Some(request) = event.kind.input_request() {
        handle.decide(&request.call_id, Decision::approve()).ok();
    }
}

fn assert_no_effect_twice(effects: &Effects) {
    let unsafe_effects: Vec<_> =
        effects.all().into_iter().filter(|effect| effect != "read").collect();
    assert_eq!(unsafe_effects.iter().collect::<HashSet<_>>().len(), unsafe_effects.len());
}

/// The log of a process that died just after `seq`, or `None` if the run was over by then.
async fn crash_at(agent: &Agent, seq: u64) -> Option<Vec<Event>> {
    let (mut run, mut events) = (agent.run_stream("Go"), Vec::new());
    for _ in 0..seq {
        let event = run.next().await?.unwrap();
        approve(&event, &run.handle());
        events.push(event);
    }
    Some(events)
}

#[test]
fn a_call_that_is_cancelled_as_it_starts_again_is_not_said_never_to_have_run() {
    let model = two_steps(Reply::new().call("read", what("read")), "Done.");
    let agent =
        Agent::builder(model).tool(Effects::default().tool("read").retry_safe()).build().unwrap();
    let played = block_on(async {
        let mut events = play_with(agent.run_stream("Go"), |_, _| {}).await.events;
        events.truncate(
            events.iter().position(|it| it.kind.type_name() == "tool_completed").unwrap(),
        );
        let run = agent.start(RunRequest::resume(Checkpoint::new(Vec::new(), events.clone())));
        let cancel = |event: &Event, handle: &RunHandle| {
            if event.kind.type_name() == "tool_called" {
                handle.cancel();
            }
        };
        play_after(events, run, cancel).await
    });
    assert_eq!(played.each("tool_failed", "/kind"), json!(["outcome_unknown"]));
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn a_cancel_at_any_event_leaves_a_whole_log_and_true_results(pace in any::<[bool; 4]>(), approving: bool) {
        for seq in 1.. {
            let effects = Effects::default();
            let agent = busy_team(&effects, pace.map(u64::from));
            let played = block_on(play_with(agent.run_stream("Go"), |event, handle| {
                if approving { approve(event, handle) }
                if event.seq == seq { handle.cancel() }
            }));
            let unstarted = played.results().iter().filter(|result| result.contains("did not run")).count();
            prop_assert!(effects.all().len() + unstarted <= 5);
            prop_assert!(!played.wire().contains("outcome_unknown"));
            if played.events.len() as u64 <= seq {
                prop_assert!(seq > 25);
                break;
            }
        }
    }

    #[test]
    fn a_suspension_at_any_event_loses_and_repeats_nothing(pace in any::<[bool; 4]>()) {
        for seq in 1.. {
            let effects = Effects::default();
            let agent = busy_team(&effects, pace.map(u64::from));
            let played = block_on(async {
                let suspended = play_with(agent.run_stream("Go"), |event, handle| {
                    approve(event, handle);
                    if event.seq == seq { handle.suspend() }
                });
                approve_to_the_end(suspended.await, &agent).await
            });
            let mut done = effects.all();
            done.sort();
            prop_assert_eq!(done, ["act", "inner pay", "pay", "read"]);
            prop_assert_eq!(played.each("tool_failed", "/kind"), json!(["unknown_tool"]));
            prop_assert_eq!(&played.response().output, "All done now.");
            if played.count("run_suspended") == 0 {
                prop_assert!(seq > 40);
                break;
            }
        }
    }

    #[test]
    fn a_crash_at_any_event_is_continued_with_no_side_effect_twice(pace in any::<[bool; 4]>()) {
        for seq in 1.. {
            let effects = Effects::default();
            let agent = busy_team(&effects, pace.map(u64::from));
            let Some(events) = block_on(crash_at(&agent, seq)) else { break };
            let run = agent.start(RunRequest::resume(Checkpoint::new(Vec::new(), events.clone())));
            let played = block_on(async {
                approve_to_the_end(play_after(events, run, |_, _| {}).await, &agent).await
            });
            assert_no_effect_twice(&effects);
            prop_assert_eq!(&played.response().output, "All done now.");
            prop_assert_eq!(&played.results()[1..3], ["Helped out.", "did read"]);
        }
    }

    #[test]
    fn a_log_cut_at_any_event_can_be_closed_with_no_loop(pace in any::<[bool; 4]>()) {
        for seq in 1.. {
            let agent = busy_team(&Effects::default(), pace.map(u64::from));
            let Some(mut events) = block_on(crash_at(&agent, seq)) else { break };
            let started: Vec<_> = events.iter().filter_map(|event| match event.kind.innermost() {
                EventKind::ToolCalled { call_id, .. } => Some(call_id.clone()),
                _ => None,
            }).collect();
            let mut state = RunState::new(events[0].run_id.clone(), Vec::new());
            events.iter().for_each(|event| state.apply(event));
            events.extend(state.close(Ending::because(StopReason::Cancelled), state.last_time()));
            prop_assert_eq!(check_finished_log(&events), Ok(()));
            prop_assert_eq!(legal_history(state.view().to_vec()), state.view());
            for event in &events {
                if let EventKind::ToolFailed { call_id, kind, .. } = event.kind.innermost() {
                    let is_said_not_to_have_run = *kind == FailureKind::NotStarted;
                    prop_assert!(!(is_said_not_to_have_run && started.contains(call_id)));
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_in_flight_at_a_crash_has_an_unknown_outcome_and_a_step_is_tried_again() {
    let effects = Effects::default();
    let model = two_steps(Reply::new().text("On it.").call("act", slow("it", 9)), "Done.");
    let agent = Agent::builder(model).tool(effects.tool("act")).max_retries(0).build().unwrap();
    for (seq, after, resumed_usage) in
        [(3, "run_resumed step_started", true), (8, "run_resumed tool_failed", false)]
    {
        let events = crash_at(&agent, seq).await.unwrap();
        let run = agent.start(RunRequest::resume(Checkpoint::new(Vec::new(), events.clone())));
        let played = play_after(events, run, |_, _| {}).await;
        assert!(played.outline().contains(after), "{}", played.outline());
        assert_eq!(played.each("run_resumed", "/reason"), json!(["crash"]));
        assert_eq!(played.response().usage().estimated, resumed_usage);
        assert_eq!(played.results()[0].contains("may have taken effect"), !resumed_usage);
    }
    assert_eq!(effects.all().len(), 2, "once in each of the two runs");
}
