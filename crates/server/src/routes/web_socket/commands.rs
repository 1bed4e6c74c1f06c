//! Carries out what a WebSocket's client asks.

use runstream_protocol::api::{RunInfo, SessionInfo};
use serde::Deserialize;
use tokio_tungstenite::tungstenite::Utf8Bytes;

use super::{
    messages::{Action, Command, CommandId, ServerMessage, StartOptions},
    subscriptions::{Subscriptions, Topic},
};
use crate::{auth::Scope, caller::Caller, error::ApiError, extract::parse, fairness::Permit};

/// What a `reply` carries.
enum Reply {
    Empty,
    Run(RunInfo),
    Session(SessionInfo),
}

/// `room` is what the message has reserved in memory.
pub(super) async fn answer(
    json: Utf8Bytes,
    room: Option<Permit>,
    caller: &Caller,
    subscriptions: &mut Subscriptions,
) -> ServerMessage {
    #[derive(Deserialize)]
    struct OnlyId {
        id: Option<CommandId>,
    }
    caller.admission.enter(json.len(), room).await;
    let (id, outcome) = match parse(&json) {
        Ok(Command { id, action }) => {
            drop(json);
            (id, execute(action, caller, subscriptions).await)
        }
        Err(error) => (serde_json::from_str(&json).ok().and_then(|OnlyId { id }| id), Err(error)),
    };
    caller.admission.leave();
    let (run, session) = match outcome {
        Ok(Reply::Empty) => (None, None),
        Ok(Reply::Run(run)) => (Some(Box::new(run)), None),
        Ok(Reply::Session(session)) => (None, Some(Box::new(session))),
        Err(refusal) => return ServerMessage::Error { id, error: refusal.error },
    };
    ServerMessage::Reply { id, run, session }
}

async fn execute(
    action: Action,
    caller: &Caller,
    subscriptions: &mut Subscriptions,
) -> Result<Reply, ApiError> {
    caller.check_user().await?;
    Ok(match action {
        Action::Subscribe { run_id, after, deltas } => {
            let (after, deltas) = (after.unwrap_or(0), deltas.unwrap_or(true));
            subscriptions.remove(&Topic::Run(run_id.clone()));
            let permit = subscriptions.make_room(&caller.admission)?;
            let reader = caller.read(&run_id, after, deltas).await?;
            let run = reader.run().clone();
            subscriptions.add_run(reader, permit);
            Reply::Run(run)
        }
        Action::Unsubscribe { run_id } => {
            subscriptions.remove(&Topic::Run(run_id));
            Reply::Empty
        }
        Action::SubscribeSession { session_id, after, deltas } => {
            subscriptions.remove(&Topic::Session(session_id.clone()));
            let permit = subscriptions.make_room(&caller.admission)?;
            let reader = caller.read_session(&session_id, after.as_deref(), deltas.unwrap_or(true));
            let (reader, session) = (reader.await?, caller.session(&session_id).await?);
            subscriptions.add_session(session_id, reader, permit);
            Reply::Session(session)
        }
        Action::UnsubscribeSession { session_id } => {
            subscriptions.remove(&Topic::Session(session_id));
            Reply::Empty
        }
        Action::Start { agent, body, options } => {
            let run = caller.start(&agent, body, options.idempotency_key.as_deref());
            start(run, &options, caller, subscriptions).await?
        }
        Action::Send { session_id, body, options } => {
            let run = caller.send(&session_id, body, options.idempotency_key.as_deref());
            start(run, &options, caller, subscriptions).await?
        }
        Action::Regenerate { run_id, body, options } => {
            let key = options.idempotency_key.as_deref();
            let run = caller.regenerate(&run_id, body.unwrap_or_default(), key);
            start(run, &options, caller, subscriptions).await?
        }
        Action::Steer { run_id, body, idempotency_key } => {
            Reply::Run(caller.steer(&run_id, body, idempotency_key.as_deref()).await?)
        }
        Action::Withdraw { run_id, steering_id } => {
            Reply::Run(caller.withdraw(&run_id, steering_id).await?)
        }
        Action::Resume { run_id, body } => Reply::Run(caller.resume(&run_id, body).await?),
        Action::Cancel { run_id } => Reply::Run(caller.cancel(&run_id).await?),
        Action::CancelSession { session_id } => {
            caller.cancel_session(&session_id).await?.map_or(Reply::Empty, Reply::Run)
        }
        Action::UpdateSession { session_id, body } => {
            Reply::Session(caller.update_session(&session_id, body).await?)
        }
        Action::Fork { session_id, body, idempotency_key } => {
            let (body, key) = (body.unwrap_or_default(), idempotency_key.as_deref());
            Reply::Session(caller.fork(&session_id, body, key).await?)
        }
    })
}

/// Starts a run and follows it, unless asked not to. One that could not be followed is refused
/// before it starts.
async fn start(
    run: impl Future<Output = Result<RunInfo, ApiError>>,
    options: &StartOptions,
    caller: &Caller,
    subscriptions: &mut Subscriptions,
) -> Result<Reply, ApiError> {
    if options.subscribe == Some(false) {
        return run.await.map(Reply::Run);
    }
    caller.require(Scope::Read)?;
    let permit = subscriptions.make_room(&caller.admission)?;
    let run = run.await?;
    if !subscriptions.contains(&Topic::Run(run.id.clone())) {
        subscriptions.add_run(caller.read(&run.id, 0, true).await?, permit);
    }
    Ok(Reply::Run(run))
}
