//! Calls that stay open at a server while the user answers its question, as they do before
//! 2026-07-28. The run may pause meanwhile, and finds its call here when it goes on.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures_util::future::BoxFuture;
use runstream_agent::{Hold, ToolContext, ToolError};
use runstream_protocol::{CallId, RunId};
use tokio::sync::{mpsc, oneshot};

use super::{
    call::Outcome,
    routing::{Question, Recipient},
};

/// After this, the call is cancelled at the server.
const PATIENCE: Duration = Duration::from_secs(600);

/// A request on its way. To drop it cancels it.
pub(super) struct OpenCall {
    pub(super) outcome: BoxFuture<'static, Result<Outcome, ToolError>>,
    pub(super) recipient: Arc<Recipient>,
    pub(super) questions: mpsc::Receiver<Question>,
}

/// Asks the task that keeps a call to hand it over.
type Claim = oneshot::Sender<oneshot::Sender<(OpenCall, Question)>>;

#[derive(Default)]
pub(super) struct WaitingCalls(Mutex<HashMap<(RunId, CallId), Claim>>);

fn key(context: &ToolContext) -> (RunId, CallId) {
    (context.run_id().clone(), context.call_id().clone())
}

impl WaitingCalls {
    pub(super) fn keep(&self, context: &ToolContext, call: OpenCall, question: Question) -> Hold {
        let ((claim, claimed), hold) = (oneshot::channel(), Hold::default());
        let mut calls = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        calls.retain(|_, claim| !claim.is_closed());
        calls.insert(key(context), claim);
        let Hold { settled, abandoned } = hold.clone();
        tokio::spawn(async move {
            let _over = settled.clone().drop_guard();
            let lapse = async {
                question.lapsed.cancelled().await;
                settled.cancel();
                abandoned.cancelled().await;
            };
            let taker = tokio::select! {
                taker = claimed => taker.ok(),
                () = lapse => None,
                () = abandoned.cancelled() => None,
                () = tokio::time::sleep(PATIENCE) => None,
            };
            if let Some(taker) = taker {
                taker.send((call, question)).ok();
            }
        });
        hold
    }

    pub(super) async fn take(&self, context: &ToolContext) -> Option<(OpenCall, Question)> {
        let claim = self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&key(context))?;
        let (taker, taken) = oneshot::channel();
        claim.send(taker).ok()?;
        taken.await.ok()
    }
}
