use tokio::time::Instant;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_token_stops_a_silent_model_and_keeps_the_text_and_usage() {
    let model =
        Script::new().reply(Reply::new().usage(Usage::new(40, 1)).text("Once upon a time").hang());
    let token = CancellationToken::new();
    let run = Agent::builder(model).build().unwrap().run_stream_cancellable("Go", token.clone());
    let (played, ()) = tokio::join!(play(run), async {
        tokio::time::sleep(seconds(1)).await;
        token.cancel();
    });
    assert!(played.error().is_cancelled());
    assert_eq!(played.each("assistant_message", "/finish"), json!(["cancelled"]));
    let partial = played.error().partial();
    assert_eq!(partial.history, [Message::user("Go"), Message::assistant("Once upon a time")]);
    let usage = partial.usage();
    assert_eq!((usage.input_tokens, usage.output_tokens, usage.estimated), (40, 4, true));
    assert_eq!(partial.summary.duration_ms, 1000);
}

#[tokio::test(start_paused = true)]
async fn every_call_gets_a_truthful_result_on_cancel() {
    let reply =
        Reply::new().call("act", slow("a", 0)).call("act", slow("b", 60)).call("act", slow("c", 0));
    let effects = Effects::default();
    let agent =
        Agent::builder(Script::new().reply(reply)).tool(effects.tool("act")).max_parallel_tools(1);
    let started = Instant::now();
    let played = play_with(agent.build().unwrap().run_stream("Go"), |event, handle| {
        if event.to_string() == "Tool output: b" {
            handle.cancel();
        }
    });
    let played = played.await;
    assert_eq!(played.results()[0], "did a");
    assert_eq!(played.each("tool_failed", "/kind"), json!(["cancelled", "not_started"]));
    assert_eq!((effects.all().concat(), started.elapsed().as_secs()), ("ab".into(), 0));
}

#[tokio::test(start_paused = true)]
async fn what_was_only_announced_does_not_start() {
    for (barrier, requests) in [("step_started", 0), ("tool_called", 1)] {
        let (effects, model) = (Effects::default(), Script::new().calls("act", what("it")));
        let agent = Agent::builder(model.clone()).tool(effects.tool("act")).build().unwrap();
        play_with(agent.run_stream("Go"), cancel_on(barrier)).await;
        assert_eq!((model.requests().len(), effects.all().len()), (requests, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_cuts_a_retry_wait_short() {
    let agent = Agent::builder(Script::new().fails(ModelErrorKind::Server, "")).build().unwrap();
    let played = play_with(agent.run_stream("Go"), cancel_on("step_discarded")).await;
    assert_eq!((played.ending().0, played.response().summary.duration_ms), (Status::Cancelled, 0));
}

struct NoteOnDrop(Effects);

impl Drop for NoteOnDrop {
    fn drop(&mut self) {
        self.0.note("dropped");
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_is_stopped_by_a_drop_or_a_token_with_nobody_reading() {
    for by_drop in [true, false] {
        let (effects, token) = (Effects::default(), CancellationToken::new());
        let noted = effects.clone();
        let endless = dynamic_tool("endless", "", any_object(), move |_, context| {
            let guard = NoteOnDrop(noted.clone());
            async move {
                let _guard = guard;
                context.output("started");
                std::future::pending::<Result<(), _>>().await
            }
        });
        let agent = Agent::builder(Script::new().calls("endless", json!({}))).tool(endless);
        let mut run = agent.build().unwrap().run_stream_cancellable("Go", token.clone());
        while !is(&run.next().await.unwrap().unwrap(), "tool_output_delta") {}
        let handle = run.handle();
        if by_drop {
            drop(run)
        } else {
            token.cancel()
        }
        tokio::time::sleep(seconds(1)).await;
        assert_eq!(effects.all(), ["dropped"]);
        assert_eq!(token.is_cancelled(), !by_drop);
        assert_eq!(handle.steer("More").is_err(), by_drop);
    }
}
