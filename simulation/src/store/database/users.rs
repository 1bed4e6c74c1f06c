//! Users' rows, and webhooks.

use std::time::Duration;

use runstream_protocol::api::RunStatus;
use runstream_store::{Delivery, Result, UserRow, UserWrite, rules::shares};

use super::{Database, Run};

pub(super) struct Webhook {
    /// The place of its run.
    pub(super) run: usize,
    delivery: Delivery,
    due_at: i64,
}

impl Database {
    /// Whether any webhook has yet to be sent.
    pub fn has_webhooks(&self) -> bool {
        !self.webhooks.is_empty()
    }

    pub(crate) fn user(&self, owner: String, user: String) -> Result<Option<UserRow>> {
        let running = self.running(&owner, &shares::of_user(&user)).count() as u64;
        Ok(self.users.get(&(owner, user)).map(|row| UserRow { running, ..*row }))
    }

    /// The runs of a share that count against a quota of runs at once.
    pub(super) fn running(&self, owner: &str, share: &str) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| {
            (run.is_unfinished() && run.status() != RunStatus::Paused && !run.row.cancelled)
                && (run.owner == owner && run.share == share)
        })
    }

    pub(super) fn put_user(&mut self, owner: &str, write: UserWrite) {
        let new = UserRow {
            created_at: self.time(),
            version: 0,
            window: None,
            runs: 0,
            tokens: 0,
            cost_usd: 0.0,
            is_unpriced: false,
            running: 0,
        };
        let row = self.users.entry((owner.into(), write.id)).or_insert(new.clone());
        if write.window.is_some() {
            let (created_at, version) = (row.created_at, row.version);
            *row = UserRow { created_at, version, window: write.window, ..new };
        }
        (row.version, row.runs) = (row.version + 1, row.runs + u64::from(write.counts_run));
    }

    pub(crate) fn erase_user(&mut self, owner: String, user: String) -> Result<()> {
        let theirs = self.usage.iter_mut().filter(|it| it.owner == owner && it.user == user);
        theirs.for_each(|spent| spent.user.clear());
        self.users.remove(&(owner, user));
        Ok(())
    }

    pub(super) fn add_webhook(&mut self, run: usize, body: &str) {
        let (key, due_at) = (self.next_ticket(), self.now());
        let delivery = Delivery { key, body: body.into(), attempts: 0 };
        self.webhooks.insert(key, Webhook { run, delivery, due_at });
    }

    pub(crate) fn take_deliveries(
        &mut self,
        owner: String,
        most: usize,
        lease: Duration,
    ) -> Result<Vec<Delivery>> {
        let now = self.now();
        let due = self.webhooks.values_mut();
        let due =
            due.filter(|webhook| webhook.due_at <= now && self.runs[webhook.run].owner == owner);
        let take = |webhook: &mut Webhook| {
            webhook.due_at = now + lease.as_millis() as i64;
            webhook.delivery.attempts += 1;
            webhook.delivery.clone()
        };
        Ok(due.take(most).map(take).collect())
    }

    pub(crate) fn settle_delivery(&mut self, key: i64, retry_in: Option<Duration>) -> Result<()> {
        let now = self.now();
        if let Some((webhook, wait)) = self.webhooks.remove(&key).zip(retry_in) {
            self.webhooks.insert(key, Webhook { due_at: now + wait.as_millis() as i64, ..webhook });
        }
        Ok(())
    }
}
