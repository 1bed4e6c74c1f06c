use crate::support::*;

fn texts(session: &Session) -> Vec<String> {
    session.history().iter().map(Message::text).collect()
}

fn asking(effects: &Effects, model: Script) -> Session {
    Session::new(Agent::builder(model).tool(effects.tool("act")).ask("act").build().unwrap())
}

#[tokio::test(start_paused = true)]
async fn turns_add_up_however_they_end() {
    let model = Script::new()
        .priced(1e6)
        .reply(Reply::new().text("One.").usage(Usage::new(10, 1)))
        .reply(Reply::new().text("Tw").usage(Usage::new(20, 1)).hang())
        .reply(Reply::new().text("Three.").usage(Usage::new(30, 1)));
    let session = Session::new(Agent::builder(model.clone()).build().unwrap());
    session.run("1").await.unwrap();
    let cancelled = play_with(session.run_stream("2"), cancel_on("text_delta")).await;
    let last = play(session.run_stream("3")).await;

    assert_eq!(texts(&session), ["1", "One.", "2", "Tw", "3", "Three."]);
    assert_eq!(model.requests()[2].messages.len(), 5);
    assert_eq!(last.each("run_started", "/session_id"), json!([session.id()]));
    let total = 42 + cancelled.response().usage().total_tokens();
    assert!(total > 42);
    assert_eq!(
        (session.usage().total_tokens(), session.usage().cost_usd),
        (total, Some(total as f64))
    );
}

#[tokio::test(start_paused = true)]
async fn a_turn_dropped_in_a_tool_is_kept_and_frees_the_session() {
    let model = Script::new().calls("act", slow("it", 60)).says("Fine.");
    let session =
        Session::new(Agent::builder(model).tool(Effects::default().tool("act")).build().unwrap());
    let mut run = session.run_stream("Go");
    while !is(&run.next().await.unwrap().unwrap(), "tool_output_delta") {}
    assert!(session.run("Again").await.unwrap_err().message().contains("still live"));
    drop(run);
    drop(session.run_stream("Never read"));

    session.run("Again").await.unwrap();
    let history = session.history();
    assert_eq!(texts(&session), ["Go", "", "", "Again", "Fine."]);
    assert!(history[2].tool_results().next().unwrap().is_error);
}

#[tokio::test(start_paused = true)]
async fn an_approval_for_good_lasts_into_later_turns() {
    let effects = Effects::default();
    let model = Script::new().calls("act", what("a")).says("1").calls("act", what("b")).says("2");
    let session = asking(&effects, model);
    assert_eq!(session.run("Go").await.unwrap().status, Status::Paused);
    let wrong = session.resume([("call_0".into(), Decision::approve())]).finish().await;
    assert_eq!(wrong.unwrap_err().code(), "invalid_run");

    let call_id = session.pending()[0].call_id.clone();
    session.resume([(call_id, Decision::approve_always())]).finish().await.unwrap();
    assert_eq!(session.run("More").await.unwrap().output, "2");
    assert_eq!(effects.all(), ["a", "b"]);
    assert!(session.resume([]).finish().await.unwrap_err().message().contains("no paused turn"));
}

#[tokio::test(start_paused = true)]
async fn a_new_message_cancels_a_paused_turn() {
    let effects = Effects::default();
    let session = asking(&effects, Script::new().calls("act", what("a")).says("As you like."));
    session.run("Go").await.unwrap();
    session.run("No, stop").await.unwrap();
    let history = session.history();
    assert!(history[2].tool_results().next().unwrap().output.contains("It did not run"));
    assert_eq!((effects.all().len(), session.pending().len(), history.len()), (0, 0, 5));
}

#[tokio::test(start_paused = true)]
async fn a_session_is_not_continued_for_another_user() {
    let session = Session::new(Agent::builder(Script::new().says("One.")).build().unwrap());
    session.start(RunRequest::new("private").user("ann")).finish().await.unwrap();
    for session in [session.fork(runstream_protocol::api::Parent::Head).unwrap(), session] {
        let refusal = session.start(RunRequest::new("hi").user("bob")).finish().await.unwrap_err();
        assert_eq!(refusal.code(), "invalid_run");
    }
}
