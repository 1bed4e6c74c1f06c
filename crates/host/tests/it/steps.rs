//! Each step's request, made again from the logs, and the figures that steps add to the totals.

use runstream_agent::{ModelError, ModelErrorKind, ScriptRequest};

use crate::{stores::*, support::*};

on_both_stores!(
    every_request_is_made_again_as_the_model_got_it,
    failures_and_first_tokens_are_counted_as_the_logs_have_them,
);

fn failure(kind: ModelErrorKind) -> Reply {
    Reply::new().fail(ModelError::new(kind, "No."))
}

/// The run's own events and its sub-agents', each with its task.
async fn unwrapped(tenant: &Tenant, run: &RunId) -> Vec<(Option<DelegationId>, Event)> {
    let unwrap = |event: Event| match event.kind {
        EventKind::DelegationEvent { delegation_id, event, .. } => (Some(delegation_id), *event),
        _ => (None, event),
    };
    log(tenant, run).await.into_iter().map(unwrap).collect()
}

async fn every_request_is_made_again_as_the_model_got_it(place: Place) {
    let model = Script::from_fn(|request| {
        let has_file = request.messages.iter().any(|message| message.files().next().is_some());
        match &*request.messages.last().unwrap().text() {
            _ if has_file => failure(ModelErrorKind::InvalidRequest),
            "delegate" => Reply::new().call("helper", json!({"task": "act"})),
            "act" => Reply::new().call("act", json!({})),
            "fill" => Reply::new().deltas(["Full. ".repeat(10_000)]),
            _ => Reply::new().text("Fine."),
        }
    });
    let act = || Effects::default().tool("act");
    let helper = Agent::builder(model.clone()).name("helper").description("Helps.");
    let helper = helper.tool(act()).allow("act").max_output_tokens(7).build().unwrap();
    let agent = named(&model).instructions("Be brief. ".repeat(200)).temperature(0.2);
    let agent = agent
        .context_window(30_000)
        .compaction_model(Script::from_fn(|_| Reply::new().text("Summary.")))
        .delegate(helper);
    let agent = agent.tool(act()).allow("act").before_model(|mut step| async {
        if step.step() == 2 {
            (step.instructions, step.tools) = ("Changed.".into(), vec!["act".into()]);
            step.temperature = Some(0.9);
        }
        Ok(step)
    });
    let (_host, owner) = place.serve(&agent.build().unwrap()).await;

    let turn = |input: Input| NewRun::new("a", input).session("s");
    let picture = File::new("image/png", "AAAA".repeat(20_000));
    let with_picture = Message::new(Role::User, vec![Part::text("Look"), picture.into()]);
    let mut runs = Vec::new();
    for input in ["long ".repeat(9000).into(), "delegate".into(), with_picture.into()] {
        runs.push(finish(&owner, turn(input)).await.id);
    }
    for input in ["fill", "after the summary", "later"] {
        runs.push(finish(&owner, turn(input.into())).await.id);
    }
    runs.push(finish(&owner, turn("a branch".into()).parent(runs[1].clone())).await.id);
    let alone = NewRun::new("a", "alone").history(vec![Message::user("Earlier")]);
    runs.push(finish(&owner, alone).await.id);

    let (mut sent, mut kinds) = (model.requests().into_iter(), Vec::new());
    for run in &runs {
        for (delegation_id, event) in unwrapped(&owner, run).await {
            let mut query = StepQuery::default();
            query.delegation_id = delegation_id;
            if matches!(event.kind, EventKind::StepStarted { .. }) {
                let made = owner.step_request(run, event.seq, query).await.unwrap();
                let ScriptRequest { instructions, messages, tools, settings, .. } =
                    sent.next().unwrap();
                assert!(made.messages == messages, "{}: {:?}", event.seq, texts(&made.messages));
                assert_eq!((made.instructions, made.tools), (instructions, tools));
                let StepSettings { temperature, max_output_tokens, tool_choice, .. } =
                    made.settings;
                assert_eq!(
                    (temperature, max_output_tokens, tool_choice),
                    (settings.temperature, settings.max_output_tokens, settings.tool_choice)
                );
            }
            kinds.push(event);
        }
    }
    assert!(sent.next().is_none());
    for kind in ["delegation_started", "context_set_aside", "context_compacted"] {
        assert!(count(&kinds, kind) > 0, "no {kind}");
    }

    let refusal = async |tenant: Tenant, seq| {
        tenant.step_request(&runs[0], seq, StepQuery::default()).await.unwrap_err().to_string()
    };
    assert!(refusal(owner.clone(), 1).await.contains("no `step_started` with the `seq` 1"));
    assert!(refusal(owner.redacted(), 2).await.contains("not shown to end users"));
}

async fn failures_and_first_tokens_are_counted_as_the_logs_have_them(place: Place) {
    let slowly = || Reply::new().wait(Duration::from_millis(5));
    let small = Script::new().reply(slowly().reasoning("Hm.").text("a b")).named("small");
    let small = small.reply(failure(ModelErrorKind::Auth));
    let helper = Agent::builder(small).name("helper").description("Helps.").build().unwrap();
    let delegate = || slowly().call("helper", json!({"task": "t"}));
    let large = Script::new().reply(delegate()).reply(delegate());
    let large = large.reply(failure(ModelErrorKind::Auth)).named("large");
    let (_host, owner) = place.serve(&named(&large).delegate(helper).build().unwrap()).await;
    let run = finish(&owner, NewRun::new("a", "go")).await;

    let (mut waits, events) = ([Vec::new(), Vec::new()], unwrapped(&owner, &run.id).await);
    for pair in events.windows(2) {
        let [(task, start), (_, next)] = pair else { continue };
        if matches!(start.kind, EventKind::StepStarted { .. }) && next.kind.is_provisional() {
            waits[usize::from(task.is_some())].push(next.time.millis_since(start.time) as f64);
        }
    }
    let average = |waits: &[f64]| Some(waits.iter().sum::<f64>() / waits.len() as f64);
    let totals =
        owner.usage(serde_json::from_value(json!({"by": "model"})).unwrap()).await.unwrap();
    let figures = |it: &UsageTotal| (it.runs, it.failed_runs, it.timed_calls, it.first_token_ms);
    assert_eq!(
        Vec::from_iter(totals.data.iter().map(figures)),
        [(1, 1, 2, average(&waits[0])), (0, 0, 1, average(&waits[1]))]
    );
}
