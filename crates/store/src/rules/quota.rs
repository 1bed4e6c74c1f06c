//! Hard limits on each user.

use std::time::Duration;

use runstream_protocol::{Timestamp, api::RunStatus};

use super::Plan;
use crate::{Refusal, UserRow, UserWrite};

/// Limits on each of an owner's users, which hold over all the hosts of a store.
///
/// Tokens, cost and runs are counted in a window. It begins with the user's first run, and the first run
/// after it has ended begins the next.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Quota {
    tokens: Option<u64>,
    cost_usd: Option<f64>,
    runs: Option<u64>,
    per: Duration,
    running: Option<u64>,
}

impl Default for Quota {
    fn default() -> Self {
        let per = Duration::from_secs(24 * 60 * 60);
        Self { tokens: None, cost_usd: None, runs: None, per, running: None }
    }
}

impl Quota {
    /// No limits yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the input and output tokens in a window. No model call begins once they are used.
    pub fn tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// Limits the cost in a window, in US dollars. No model call begins once it is reached, or once
    /// something with no known price has been used.
    pub fn cost_usd(self, dollars: f64) -> Self {
        Self { cost_usd: Some(dollars), ..self }
    }

    /// Limits the runs that are started in a window.
    pub fn runs(self, runs: u64) -> Self {
        Self { runs: Some(runs), ..self }
    }

    /// Sets how long a window lasts. The default is a day.
    pub fn per(self, per: Duration) -> Self {
        Self { per, ..self }
    }

    /// Refuses a new run while the user has this many that are queued or running.
    pub fn running(self, runs: u64) -> Self {
        Self { running: Some(runs), ..self }
    }

    /// Whether a run that has begun can pass it.
    pub fn limits_spending(&self) -> bool {
        self.tokens.is_some() || self.cost_usd.is_some()
    }

    /// Refuses a model call, and with `is_new_run` a run. Otherwise it gives the change to the user's
    /// row, if there is any to make.
    pub(crate) fn check(
        &self,
        (id, row): (&str, Option<&UserRow>),
        now: Timestamp,
        is_new_run: bool,
    ) -> Result<Option<UserWrite>, Refusal> {
        let age = |row: &UserRow| Some(Duration::from_millis(now.millis_since(row.window?)));
        let left = row.and_then(|row| self.per.checked_sub(age(row)?)).filter(|it| !it.is_zero());
        let used = row.filter(|_| left.is_some());
        let refuse = |why: String| Err(Refusal::QuotaExceeded(why, left));
        if let Some(most) = self.tokens.filter(|most| used.map_or(0, |it| it.tokens) >= *most) {
            return refuse(format!("The user has used their quota of {most} tokens."));
        }
        if let Some(most) = self.cost_usd.filter(|most| used.map_or(0.0, |it| it.cost_usd) >= *most)
        {
            return refuse(format!("The user has used their quota of ${most}."));
        }
        if self.cost_usd.is_some() && used.is_some_and(|it| it.is_unpriced) {
            return refuse(
                "The user has used something with no known price, so their quota of cost cannot be \
                 kept. The server's operator can give the model a price."
                    .into(),
            );
        }
        if let Some(most) =
            self.runs.filter(|most| is_new_run && used.map_or(0, |it| it.runs) >= *most)
        {
            return refuse(format!("The user has used their quota of {most} runs."));
        }
        Ok((is_new_run || left.is_none()).then(|| UserWrite {
            id: id.into(),
            seen: row.map(|row| row.version),
            window: left.is_none().then_some(now),
            counts_run: is_new_run,
        }))
    }
}

impl Plan {
    /// Counts the new run, if the plan has one, against the quota of its user.
    pub fn count_run(
        &mut self,
        quota: &Quota,
        user: (&str, Option<&UserRow>),
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if self.write.new_run.is_none() {
            return Ok(());
        }
        self.write.user = quota.check(user, now, true)?;
        let cancelled_now =
            self.write.runs.iter().filter(|run| run.cancelled && !run.commands.is_empty());
        let was_running =
            |id| self.place_of(id).is_some_and(|at| self.runs[at].info.status != RunStatus::Paused);
        let interrupted = cancelled_now.filter(|run| was_running(&run.id)).count() as u64;
        let running = user.1.map_or(0, |row| row.running).saturating_sub(interrupted);
        match quota.running.filter(|most| running >= *most) {
            Some(most) => {
                let why = format!("The user has reached their quota of {most} runs at once.");
                Err(Refusal::QuotaExceeded(why, None))
            }
            None => Ok(()),
        }
    }
}
