//! Clients that start runs and steer them, and repeat a request whose answer they did not get.

use runstream_host::{HostError, NewRun, Tenant};
use runstream_protocol::{
    RunId,
    api::{OnBusy, Parent},
};
use runstream_simulation::{note, store::Run};
use serde_json::json;

use crate::{
    agents::Agents,
    cluster::{Answer, OWNER, cluster, database, ledger},
    commands::some_turn,
    ledger::{KnownRun, KnownSession, Sent, USERS},
    readers,
    runner::ensure,
    scenario::{one_in, pick},
};

/// The size of a message that is stored as a blob.
pub(crate) const LARGE_BYTES: usize = 33 << 10;
const ONCE_FOR_A_KEY: &str = "A request with an idempotency key takes effect once";
const ATTEMPTS: usize = 4;

/// A text that no other request has.
struct Text {
    mark: String,
    whole: String,
    key: Option<String>,
}

enum Message {
    Start(Box<NewRun>),
    Steer(RunId),
}

impl Text {
    fn new() -> Self {
        let mark = format!("m{}", ledger().number());
        let mut whole = format!("{mark} please");
        if one_in(100) {
            whole += &"!".repeat(LARGE_BYTES - whole.len());
        }
        Self { key: (!one_in(4)).then(|| mark.clone()), mark, whole }
    }
}

/// A run outside any session.
pub(crate) async fn start_alone() {
    let text = Text::new();
    let request = NewRun::new(Agents::any_name(), text.whole.as_str());
    send(pick(&USERS), text, Message::Start(request.into())).await;
}

/// The next turn of a session, or with `branches` one that goes on from another place in it.
pub(crate) async fn send_to_session(branches: bool) {
    let (text, KnownSession { id, user, agent }) = (Text::new(), pick(&ledger().sessions));
    let mut request = NewRun::in_session(id.clone(), text.whole.as_str()).on_busy(any_on_busy());
    request.target.agent = agent.filter(|_| !one_in(8)).map(Into::into);
    if branches {
        request.parent = Parent::from(some_turn(id.as_str()));
    }
    send(user, text, Message::Start(request.into())).await;
}

/// Its input is that of the original, so its mark is in its context.
pub(crate) async fn regenerate(run: KnownRun) {
    let text = Text::new();
    let request = NewRun::regenerate(run.id).context(json!(text.mark)).on_busy(any_on_busy());
    send(run.user, text, Message::Start(request.into())).await;
}

pub(crate) async fn steer(run: KnownRun) {
    send(run.user, Text::new(), Message::Steer(run.id)).await;
}

fn any_on_busy() -> OnBusy {
    use OnBusy::{Interrupt, Queue, Reject, Steer};
    pick(&[Queue, Queue, Queue, Steer, Steer, Interrupt, Reject])
}

async fn send(user: Option<&'static str>, text: Text, message: Message) {
    let place = {
        let messages = &mut ledger().messages;
        messages.push(Sent { mark: text.mark.clone(), answer: Answer::Unknown, withdrawal: None });
        messages.len() - 1
    };
    let mut answers = Vec::new();
    while answers.len() < ATTEMPTS {
        let attempt = || attempt(user, &text, &message, place);
        match text.key.is_some() && one_in(8) {
            true => answers.extend(<[_; 2]>::from(tokio::join!(attempt(), attempt()))),
            false => answers.push(attempt().await),
        }
        if matches!(answers.last(), Some(Answer::Refused(HostError::UnknownAgent { .. }))) {
            continue;
        }
        if text.key.is_none() || answers.last() != Some(&Answer::Unknown) && !one_in(8) {
            break;
        }
        cluster().scenario.pause().await;
    }
    if answers.iter().all(Answer::is_refused) {
        ledger().messages[place].answer = answers.remove(0);
    }
}

async fn attempt(
    user: Option<&'static str>,
    text: &Text,
    message: &Message,
    place: usize,
) -> Answer<(RunId, bool)> {
    let (mark, earlier) = (&text.mark, ledger().messages[place].answer.clone());
    let answer = match message {
        Message::Start(request) => {
            start(user, mark, request.clone().idempotency_key(text.key.clone())).await
        }
        Message::Steer(run) => {
            note!("client", "steers {run} with {mark}");
            let (run, whole, key) = (run.clone(), text.whole.clone(), text.key.clone());
            let steer = async move |me: Tenant| me.steer_once(&run, whole.as_str(), key).await;
            cluster().ask(user, steer).await.map(|run| (run.id, true))
        }
    };
    note!("client", "has for {mark}: {answer:?}");
    let holds_key = |first: &Answer<(RunId, bool)>| matches!(first, Answer::Done((run, _)) if database().ever(run).is_some_and(is_in_place));
    match &answer {
        Answer::Done(_) => {
            let first = std::mem::replace(&mut ledger().messages[place].answer, answer.clone());
            ensure!(
                first == answer || !holds_key(&first),
                ONCE_FOR_A_KEY,
                "{mark} was {first:?} too."
            );
        }
        Answer::Refused(
            HostError::SessionBusy(_)
            | HostError::RunClosed
            | HostError::QueueFull(_)
            | HostError::QuotaExceeded(..)
            | HostError::KeyReused,
        ) => ensure!(!holds_key(&earlier), ONCE_FOR_A_KEY, "A repeat of {mark} was {answer:?}."),
        _ => {}
    }
    answer
}

async fn start(user: Option<&'static str>, mark: &str, request: NewRun) -> Answer<(RunId, bool)> {
    let NewRun { session, parent, regenerates, .. } = &request;
    let on_busy = request.target.on_busy;
    note!(
        "client",
        "sends {mark} to {session:?}, {on_busy:?}, after {parent:?}, again {regenerates:?}"
    );
    let closed = session.as_ref().and_then(|id| {
        database().find_session(OWNER, id.as_str()).filter(|it| it.deleted).map(|it| it.key)
    });
    let answer = cluster().ask(user, async move |me: Tenant| me.start(request).await).await;
    answer.map(|started| {
        let (id, session) = (started.run.id, started.run.session_id);
        let is_in_closed = database().ever(&id).is_some_and(|run| run.first_session == closed);
        let is_late = closed.is_some() && is_in_closed && !started.repeated;
        ensure!(!is_late, "A deleted session takes no more messages", "{mark} went to {id}.");
        let run = KnownRun { id: id.clone(), user, session };
        if one_in(2) {
            readers::follow_run(run.clone());
        }
        ledger().runs.push(run);
        (id, started.steered)
    })
}

/// Whether the run is stored in the session that it was started in. Its keys are kept for that long.
pub(crate) fn is_in_place(run: &Run) -> bool {
    !run.is_erased && run.session == run.first_session
}
