use std::collections::HashMap;

use proptest::prelude::*;
use runstream_protocol::api::{Parent, RunStatus};

use crate::support::*;

/// Its replies depend on the request alone. It calls `act` when it is told to.
fn model() -> Script {
    Script::from_fn(|request| {
        let last = request.messages.last().unwrap();
        match last.text() {
            text if text.starts_with("<transcript>") => {
                let marks = text.split_whitespace().filter(|word| word.starts_with('#'));
                Reply::new().text(format!("Of {}", marks.collect::<Vec<_>>().join(" ")))
            }
            text if text.starts_with("act") => Reply::new().call("act", what("it")),
            _ => Reply::new().text(format!("Seen {}.", request.messages.len())),
        }
    })
}

fn agent(model: &Script) -> Agent {
    let builder = Agent::builder(model.clone()).tool(Effects::default().tool("act"));
    builder.ask("act").context_window(1200).build().unwrap()
}

fn texts(session: &Session) -> Vec<String> {
    session.history().iter().map(Message::text).collect()
}

async fn say(session: &Session, text: &str) -> RunId {
    session.run(text).await.unwrap().run_id
}

/// Finishes a turn, approving for good. It says whether the turn asked.
async fn finish(session: &Session, run: Run) -> bool {
    let pending = run.finish().await.unwrap().pending;
    for request in &pending {
        let decision = (request.call_id.clone(), Decision::approve_always());
        session.resume([decision]).finish().await.unwrap();
    }
    !pending.is_empty()
}

#[tokio::test]
async fn an_edit_and_a_regenerated_answer_are_siblings() {
    let session = Session::new(agent(&model()));
    let (first, second) = (say(&session, "One").await, say(&session, "Two").await);
    let edit = session.start(RunRequest::new("Deux").parent(first.clone()));
    let edit = play(edit).await.response().run_id.clone();
    assert_eq!(texts(&session), ["One", "Seen 1.", "Deux", "Seen 3."]);
    let again = session.regenerate(&second).finish().await.unwrap().run_id;
    assert_eq!(texts(&session), ["One", "Seen 1.", "Two", "Seen 3."]);
    assert_eq!(session.branch(), [first.clone(), again.clone()]);

    let runs: Vec<_> = session.runs().into_iter().map(|run| (run.id, run.parent)).collect();
    let child = |id: &RunId| (id.clone(), Some(first.clone()));
    assert_eq!(runs, [(first.clone(), None), child(&second), child(&edit), child(&again)]);
    session.set_head(Parent::Start).unwrap();
    assert_eq!((session.head(), session.history()), (None, Vec::new()));
}

#[tokio::test]
async fn a_regenerated_run_keeps_its_options_and_context_unless_others_are_given() {
    let session = Session::new(agent(&model()));
    let request = RunRequest::new("One").max_steps(7).instructions("Hush.").context(json!("ada"));
    let first = session.start(request).finish().await.unwrap().run_id;
    let same = play(session.regenerate(&first)).await;
    let other = play(session.start(RunRequest::regenerate(first).max_steps(3))).await;
    for (played, steps) in [(same, 7), (other, 3)] {
        assert_eq!(played.each("run_started", "/options/max_steps"), json!([steps]));
        assert_eq!(played.each("run_started", "/options/instructions"), json!(["Hush."]));
        assert_eq!(played.each("run_started", "/context"), json!(["ada"]));
    }
}

#[tokio::test]
async fn a_regenerated_run_is_given_the_default_of_an_option_that_is_set_to_that() {
    let session = Session::new(agent(&model()));
    let fields = json!({"page": 1}).as_object().cloned().unwrap();
    let request = RunRequest::new("One").ask(AskMode::Deny).approved(["pay".into()]).fields(fields);
    let first = session.start(request.max_steps(7)).finish().await.unwrap().run_id;
    let again = RunRequest::regenerate(first).ask(AskMode::Pause).approved([]);
    let played = play(session.start(again.fields(Default::default()))).await;
    assert_eq!(played.each("run_started", "/options"), json!([{"max_steps": 7}]));
}

#[tokio::test]
async fn a_blank_message_is_refused_unless_the_given_history_awaits_an_answer() {
    let asked = Session::with_history(agent(&model()), vec![Message::user("One")]);
    asked.run(Vec::new()).await.unwrap();
    let answered = Session::with_history(agent(&model()), asked.history());
    for session in [asked, answered, Session::new(agent(&model()))] {
        let before = session.runs();
        assert_eq!(session.run(" \n").await.unwrap_err().code(), "empty_input");
        assert_eq!(session.runs(), before);
    }
}

#[tokio::test]
async fn a_refused_user_does_not_become_the_sessions() {
    let session = Session::new(agent(&model()));
    assert!(session.try_start(RunRequest::new("One").user("")).is_err());
    session.start(RunRequest::new("One").user("ada")).finish().await.unwrap();
}

#[tokio::test]
async fn every_later_turn_is_for_the_sessions_user() {
    let session = Session::new(agent(&model()));
    session.start(RunRequest::new("One").user("ada")).finish().await.unwrap();
    let edit = play(session.start(RunRequest::new("Un").parent(Parent::Start))).await;
    assert_eq!(edit.each("run_started", "/user"), json!(["ada"]));
}

#[tokio::test]
async fn a_turn_that_never_begins_changes_nothing() {
    let session = Session::new(agent(&model()));
    let first = say(&session, "One").await;
    drop(session.start(RunRequest::new("Never read").parent(Parent::Start)));
    let unknown = RunId::from("run_0");
    for (run, code) in [
        (session.start(RunRequest::new("Two").parent(unknown.clone())), "run_not_found"),
        (session.regenerate(&unknown), "run_not_found"),
        (session.start(RunRequest::new("Two").run_id(first.clone())), "invalid_run"),
        (session.start(RunRequest::new("Two").approved(["(".into()])), "invalid_run"),
    ] {
        assert_eq!(run.finish().await.unwrap_err().code(), code);
    }
    assert_eq!(session.set_head(unknown.clone()), Err(SessionError::RunNotFound(unknown)));
    assert_eq!((session.head(), session.runs().len()), (Some(first), 1));
}

#[tokio::test]
async fn a_setting_that_an_agent_or_a_session_cannot_honour_is_refused_by_name() {
    let session = Session::new(agent(&model()));
    let (first, agent) = (say(&session, "One").await, session.agent());
    let again = || RunRequest::regenerate(first.clone());
    for (run, name) in [
        (agent.start(RunRequest::new("Two").parent(first.clone())), "`parent`"),
        (agent.start(again()), "`regenerate`"),
        (session.start(again().input("Two")), "input"),
        (session.start(again().parent(Parent::Start)), "parent"),
        (session.start(again().user("ada")), "`user`"),
        (agent.start(RunRequest::new("Two").user("")), "`user`"),
        (session.start(RunRequest::new("Two").session("another")), "`session`"),
    ] {
        let error = run.finish().await.unwrap_err();
        assert!(error.code() == "invalid_run" && error.message().contains(name), "{error}");
    }
    assert_eq!(session.runs().len(), 1);
    session.start(RunRequest::new("Two").session(session.id().clone())).finish().await.unwrap();
}

#[tokio::test]
async fn a_paused_turn_stays_on_its_branch_when_the_head_moves() {
    let session = Session::new(agent(&model()));
    say(&session, "One").await;
    let paused = say(&session, "act").await;
    assert_eq!(session.runs()[1].status, RunStatus::Paused);
    assert_eq!(session.fork(Parent::Head).unwrap_err().code(), "session_busy");
    session.set_head(Parent::Start).unwrap();
    let decision = (session.pending()[0].call_id.clone(), Decision::approve());
    assert_eq!(session.resume([decision]).finish().await.unwrap().output, "Seen 5.");
    assert_eq!(session.head(), None);
    session.set_head(paused).unwrap();
    assert_eq!(session.history().len(), 6);
}

#[tokio::test]
async fn a_fork_takes_the_title_and_one_branch_and_then_goes_its_own_way() {
    let session = Session::with_history(agent(&model()), vec![Message::system("Be brief.")]);
    let first = say(&session, "The first\n  words").await;
    let second = say(&session, "Two").await;
    let fork = session.fork(first).unwrap();
    assert_eq!(session.rename(" "), Err(SessionError::InvalidTitle));
    session.rename("Renamed").unwrap();
    say(&fork, "Deux").await;

    assert_eq!([session.title().unwrap(), fork.title().unwrap()], ["Renamed", "The first words"]);
    assert_eq!(texts(&fork)[3..], ["Deux", "Seen 4."]);
    assert_eq!(texts(&session)[3..], ["Two", "Seen 4."]);
    assert_eq!(fork.set_head(second).unwrap_err().code(), "run_not_found");
}

#[tokio::test]
async fn old_logs_are_dropped_and_the_conversation_is_not() {
    let (small, whole) = (Session::new(agent(&model())).max_bytes(30_000), agent(&model()));
    let whole = Session::new(whole);
    let first = say(&small, "One").await;
    say(&whole, "One").await;
    for turn in 0..200 {
        let text = format!("Turn {turn} {}", "word ".repeat(40));
        let run = say(&small, &text).await;
        small.regenerate(&run).finish().await.unwrap();
        small.set_head(run).unwrap();
        say(&whole, &text).await;
        assert!(small.byte_len() < 45_000, "{} bytes", small.byte_len());
    }
    assert_eq!(small.history(), whole.history());
    assert!(whole.byte_len() > 300_000);
    assert_eq!(small.set_head(first).unwrap_err().code(), "run_not_found");
}

#[derive(Clone, Debug)]
enum Action {
    Send { acts: bool },
    Edit { acts: bool, run: usize },
    Regenerate(usize),
    Switch(usize),
    Fork(usize),
}

fn action() -> impl Strategy<Value = Action> {
    let (acts, run) = (prop::bool::weighted(0.3), 0..100_usize);
    prop_oneof![
        6 => acts.prop_map(|acts| Action::Send { acts }),
        2 => (acts, run.clone()).prop_map(|(acts, run)| Action::Edit { acts, run }),
        2 => run.clone().prop_map(Action::Regenerate),
        1 => run.clone().prop_map(Action::Switch),
        1 => run.prop_map(Action::Fork),
    ]
}

/// The model's latest request, without the ids that each run draws anew.
fn last_request(model: &Script) -> Vec<String> {
    let describe = |message: &Message| {
        let results: Vec<_> = message.tool_results().map(|result| &result.output).collect();
        format!("{:?} {} {results:?}", message.role, message.text())
    };
    model.requests().pop().unwrap().messages.iter().map(describe).collect()
}

/// Checks each turn against a fresh session, and gives the number that saw a summary.
async fn check_against_fresh_sessions(actions: Vec<Action>, max_bytes: usize) -> usize {
    let (model, fresh_model) = (model(), model());
    let fresh_agent = agent(&fresh_model);
    let mut session = Session::new(agent(&model)).max_bytes(max_bytes);
    // For each run, the messages that the user sent on the way to it.
    let mut paths = HashMap::<Option<RunId>, Vec<String>>::from([(None, Vec::new())]);
    let mut summarised = 0;
    for (number, action) in actions.into_iter().enumerate() {
        let runs = session.runs();
        let pick = |run: usize| runs.get(run % runs.len().max(1));
        let send = |parent: Option<RunId>, acts: bool| {
            let text =
                format!("{} #{number} {}", if acts { "act" } else { "say" }, "x".repeat(900));
            let path = [paths[&parent].clone(), vec![text.clone()]].concat();
            (session.start(RunRequest::new(text).parent(parent)), path)
        };
        let (run, path) = match action {
            Action::Send { acts } => send(session.head(), acts),
            Action::Edit { acts, run } => send(pick(run).and_then(|it| it.parent.clone()), acts),
            Action::Regenerate(run) => match pick(run) {
                Some(run) => (session.regenerate(&run.id), paths[&Some(run.id.clone())].clone()),
                None => continue,
            },
            Action::Switch(run) => {
                session.set_head(pick(run).map(|run| run.id.clone())).unwrap();
                continue;
            }
            Action::Fork(run) => {
                session = session.fork(pick(run).map(|run| run.id.clone())).unwrap();
                continue;
            }
        };
        let asked = finish(&session, run).await;

        let (fresh, mut fresh_asked) = (Session::new(fresh_agent.clone()), false);
        for text in &path {
            fresh_asked = finish(&fresh, fresh.run_stream(text)).await;
        }
        let request = last_request(&model);
        assert_eq!((&request, asked), (&last_request(&fresh_model), fresh_asked));
        assert_eq!(texts(&session), texts(&fresh));
        summarised += usize::from(request[0].contains("in summary"));
        paths.insert(session.head(), path);
    }
    summarised
}

#[test]
fn a_branch_asks_the_model_what_a_fresh_session_with_only_that_branch_would() {
    let summarised = std::cell::Cell::new(0);
    let limits = prop::sample::select(vec![0, 20_000, 50_000, usize::MAX]);
    proptest!(seeded(48), |(actions in prop::collection::vec(action(), 1..30), max in limits)| {
        summarised.set(summarised.get() + block_on(check_against_fresh_sessions(actions, max)));
    });
    assert!(summarised.get() > 20, "only {} turns saw a summary", summarised.get());
}
