use std::sync::atomic::{AtomicU32, Ordering};

use crate::support::*;

fn is_summary(request: &ScriptRequest) -> bool {
    request.instructions.starts_with("You write the summary")
}

fn size(request: &ScriptRequest) -> u64 {
    request.messages.iter().map(Message::estimated_tokens).sum::<u64>() + 100
}

/// Calls a tool `steps` times, and refuses any prompt over `window` tokens as a provider would.
fn long_job(steps: u32, window: u64, summary: Reply) -> Script {
    let done = AtomicU32::new(0);
    Script::from_fn(move |request| {
        assert_eq!(legal_history(request.messages.clone()), request.messages);
        if size(request) > window {
            return Reply::new().fail(ModelError::new(ModelErrorKind::ContextTooLong, "Too long."));
        }
        let reply = match is_summary(request) {
            true => summary.clone(),
            false if done.fetch_add(1, Ordering::Relaxed) < steps => {
                Reply::new().call("act", what(&"word ".repeat(30))).call("act", what("more"))
            }
            false => Reply::new().text("Done."),
        };
        reply.usage(Usage::new(size(request), 50))
    })
}

fn agent(model: &Script) -> AgentBuilder {
    Agent::builder(model.clone()).tool(Effects::default().tool("act")).max_steps(1000)
}

#[tokio::test(start_paused = true)]
async fn five_hundred_steps_stay_inside_a_small_window() {
    let model = long_job(500, 2000, Reply::new().text("The story so far."));
    let agent = agent(&model).context_window(2000).build().unwrap();
    let played =
        play(agent.run_stream([Message::system("House rules"), Message::user("Go")].to_vec()))
            .await;

    let (requests, response) = (model.requests(), played.response());
    assert_eq!((played.count("step_discarded"), &*response.output), (0, "Done."));
    assert!((40..100).contains(&played.count("context_compacted")));
    assert_eq!(response.usage().input_tokens, requests.iter().map(size).sum::<u64>());
    assert_eq!(response.new_messages.len(), 1001, "nothing is lost to the caller");
    assert_eq!(response.history[0], Message::system("House rules"));
    assert!(
        response.history[1].text().ends_with("The story so far.") && response.history.len() < 30
    );
    let later_summary = requests.iter().rfind(|request| is_summary(request)).unwrap();
    assert!(later_summary.messages[0].text().contains("The story so far."));
}

#[tokio::test(start_paused = true)]
async fn a_prompt_refused_as_too_long_is_compacted_with_no_retry_spent() {
    let model = long_job(60, 2000, Reply::new().text("So far."));
    let played = play(agent(&model).max_retries(0).build().unwrap().run_stream("Go")).await;
    assert!(played.outline().contains("step_discarded context_compacted"));
    assert_eq!(played.response().output, "Done.");
}

#[tokio::test(start_paused = true)]
async fn a_failed_summary_changes_nothing() {
    for summary in [
        Reply::new().text("Half").finish(Finish::Length),
        Reply::new().text(" "),
        Reply::new().text("long ".repeat(3000)),
        Reply::new().text("Half").cut(),
    ] {
        let model = long_job(60, 2000, summary);
        let played =
            play(agent(&model).context_window(2000).build().unwrap().run_stream("Go")).await;
        assert_eq!(
            (played.count("context_compacted"), played.error().code()),
            (0, "context_too_long")
        );
        assert!(played.each("compaction_failed", "/usage/input_tokens")[0].as_u64() > Some(0));
        assert_eq!(played.response().history[1..], played.response().new_messages);
    }
}

#[tokio::test]
async fn a_history_many_windows_long_is_summarised_in_rounds_and_the_question_stays() {
    let turn = |n| [Message::user(format!("Q{n} {}", "word ".repeat(80))), Message::assistant("A")];
    let history: Vec<_> = (0..100).flat_map(turn).chain([Message::user("And now?")]).collect();
    let model = long_job(0, 2000, Reply::new().text("So far."));
    let played =
        play(agent(&model).context_window(2000).build().unwrap().run_stream(&history)).await;

    let requests = model.requests();
    let everything_sent: String =
        requests.iter().flat_map(|r| &r.messages).map(Message::text).collect();
    assert!((0..100).all(|n| everything_sent.contains(&format!("Q{n} "))));
    assert_eq!(requests.last().unwrap().messages.last(), history.last());
    assert_eq!(played.response().output, "Done.");
}

#[tokio::test(start_paused = true)]
async fn compaction_can_be_turned_off_or_given_to_another_model() {
    let model = long_job(60, 2000, Reply::new().text("So far."));
    let off = agent(&model).context_window(2000).compaction(false).build().unwrap();
    assert_eq!(off.run("Go").await.unwrap_err().code(), "context_too_long");

    let scribe = Script::from_fn(|_| Reply::new().text("By the scribe."));
    let other = agent(&model).context_window(2000).compaction_model(scribe).build().unwrap();
    assert!(other.run("Go").await.unwrap().history[0].text().ends_with("By the scribe."));
}

#[tokio::test(start_paused = true)]
async fn a_summary_has_its_own_output_limit() {
    let model = long_job(60, 4000, Reply::new().text("So far."));
    let agent = agent(&model).context_window(4000).max_output_tokens(60);
    agent.reasoning_effort(ReasoningEffort::High).build().unwrap().run("Go").await.unwrap();
    let asked = model.requests().into_iter().find(is_summary).unwrap().settings;
    assert_eq!(
        (asked.max_output_tokens, asked.reasoning_effort),
        (Some(1000), Some(ReasoningEffort::Low))
    );
}

#[tokio::test(start_paused = true)]
async fn a_summary_that_fails_is_not_paid_for_again_at_every_step() {
    let model = long_job(60, 100_000, Reply::new().text("Half").finish(Finish::Length));
    let played = play(agent(&model).context_window(4000).build().unwrap().run_stream("Go")).await;
    assert_eq!(played.response().output, "Done.");
    assert!((1..10).contains(&played.count("compaction_failed")), "{}", played.outline());
}

#[tokio::test]
async fn a_run_that_only_compacts_takes_no_input_and_says_why_it_failed() {
    let model = Script::new().says("A long answer.").says(" ");
    let session = Session::new(agent(&model).build().unwrap());
    let first = session.run("Go").await.unwrap().run_id;
    let mut options = RunOptions::default();
    options.compact = true;
    for request in [RunRequest::new("And then?"), RunRequest::regenerate(first)] {
        let refusal = session.try_start(request.options(options.clone())).unwrap_err();
        assert!(refusal.message.contains("`compact`"), "{refusal:?}");
    }
    let failed = session.start(RunRequest::default().options(options)).finish().await.unwrap_err();
    assert_eq!(failed.code(), "compaction_failed");
    assert!(failed.to_string().contains("The summary was blank."), "{failed}");
}

#[tokio::test]
async fn a_run_takes_over_its_history_without_a_copy() {
    let address = |history: &[Message]| match &history[0].parts[0].kind {
        PartKind::Text { text, .. } => text.as_ptr(),
        other => panic!("{other:?}"),
    };
    let history = vec![Message::user("Earlier"), Message::assistant("Yes.")];
    let given = address(&history);
    let agent = Agent::builder(Script::new().says("Done.")).build().unwrap();
    let response = agent.start(RunRequest::new("Go").history(history)).finish().await.unwrap();
    assert_eq!(address(&response.history), given);
}

#[tokio::test]
async fn a_checkpoint_has_the_history_as_it_was_before_compaction() {
    let model = Script::from_fn(|request| match request.tools.is_empty() {
        true => Reply::new().text("So far."),
        false => Reply::new().call("pay", what("it")),
    });
    let agent = Agent::builder(model).tool(Effects::default().tool("pay")).ask("pay");
    let agent = agent.context_window(1000).build().unwrap();
    let long = "word ".repeat(200);
    let turn = [Message::user(&long), Message::assistant(&long)];
    let history = [turn.clone(), turn].concat();
    let paused = play(agent.start(RunRequest::new("Go").history(history.clone()))).await;
    assert!(paused.count("context_compacted") > 0);
    assert_eq!(paused.response().checkpoint.as_ref().unwrap().history, history);
    let again = paused.resume(&agent, vec![Decision::approve()]).await;
    assert_eq!(again.response().checkpoint.as_ref().unwrap().history, history);
}
