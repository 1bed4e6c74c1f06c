//! Telling an owner's back end that a run has ended or needs input.
//!
//! A delivery is committed with its event, and stays in the store until some host has sent it. So it is
//! sent at least once, and may come twice or out of order.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use runstream_protocol::{Event, EventKind};
use runstream_store::{Claimed, Delivery};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::{task::JoinSet, time::sleep};

use crate::drive::Services;

const SENT_AT_ONCE: usize = 8;
const SEND_TIMEOUT: Duration = Duration::from_secs(20);
/// After this long, another host sends what a dead one had taken.
const LEASE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// With waits that double from a second, these last three days.
const MAX_ATTEMPTS: u32 = 84;

/// Sends an owner's webhooks.
pub trait Webhook: Send + Sync + 'static {
    /// Sends this JSON, or says why it was not taken. Each attempt at one delivery has the same `id`.
    fn send<'a>(&'a self, id: &'a str, body: &'a str) -> BoxFuture<'a, Result<(), String>>;
}

/// What each of a run's webhooks says of it.
pub(crate) fn subject(run: &Claimed) -> Value {
    json!({"run_id": run.lease.run, "session_id": run.session, "user": run.user, "agent": run.agent})
}

/// The webhook that an event causes, if any. It holds no text of the conversation.
pub(crate) fn body(subject: &Value, event: &Event) -> Option<String> {
    let mut data = subject.clone();
    let what = match (&event.kind, event.kind.innermost()) {
        (EventKind::RunCompleted { status, stop_reason, .. }, _) => {
            data["stop_reason"] = json!(stop_reason);
            status.to_string()
        }
        (_, EventKind::InputRequested { call_id, tool, reason, .. }) => {
            (data["call_id"], data["tool"], data["reason"]) =
                (json!(call_id), json!(tool), json!(reason));
            "input_requested".into()
        }
        _ => return None,
    };
    data["seq"] = event.seq.into();
    Some(json!({"type": format!("run.{what}"), "timestamp": event.time, "data": data}).to_string())
}

/// Sends one owner's deliveries, for as long as the host lives.
pub(crate) async fn deliver(services: Arc<Services>, owner: String, webhook: Arc<dyn Webhook>) {
    let (mut sending, mut committed) = (JoinSet::new(), services.committer.watch_webhooks());
    loop {
        while sending.try_join_next().is_some() {}
        if let room @ 1.. = SENT_AT_ONCE - sending.len() {
            for delivery in
                services.store.take_deliveries(&owner, room, LEASE).await.unwrap_or_default()
            {
                sending.spawn(attempt(services.clone(), webhook.clone(), delivery));
            }
        }
        tokio::select! {
            Some(_) = sending.join_next() => {}
            Ok(()) = committed.changed() => {}
            () = sleep(POLL_INTERVAL) => {}
        }
    }
}

async fn attempt(services: Arc<Services>, webhook: Arc<dyn Webhook>, delivery: Delivery) {
    let Delivery { key, body, attempts } = delivery;
    let id = format!("msg_{}", hex::encode(&Sha256::digest(&body)[..16]));
    let sent = tokio::time::timeout(SEND_TIMEOUT, webhook.send(&id, &body)).await;
    let failure = sent.unwrap_or_else(|_| Err("There was no answer in time.".into())).err();
    let wait = Duration::from_secs(1 << attempts.saturating_sub(1).min(20)).min(LONGEST_WAIT);
    let retry_in = (failure.is_some() && attempts < MAX_ATTEMPTS).then_some(wait);
    match (failure, retry_in) {
        (Some(why), Some(_)) => tracing::warn!(id, attempts, why, "A webhook will be sent again."),
        (Some(why), None) => tracing::error!(id, attempts, why, "A webhook has been given up."),
        (None, _) => {}
    }
    // If this fails, the delivery is due again when its lease ends.
    services.store.settle_delivery(key, retry_in).await.ok();
}
