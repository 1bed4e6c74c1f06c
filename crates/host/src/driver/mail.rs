//! A run's commands, from the store to the loop. Each stays in the store until the commit of the
//! event that it causes, so a crash can neither lose nor repeat one.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use runstream_agent::{Refused, RunHandle};
use runstream_protocol::{Decision, EventKind, Level, RunState};
use runstream_store::{Command, StoredCommand};

use super::{Driver, Exit, patiently};

/// How long a run that is ending waits for guardrails to check steering that has come too late.
const LAST_CHECK: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Mail {
    /// The number of the latest command that has been fetched.
    pub(super) read: u64,
    /// The log is being closed with no loop, whatever the commands say.
    pub(super) is_final: bool,
    /// The mutex only makes this `Sync`, and is never locked.
    letters: parking_lot::Mutex<Vec<Letter>>,
}

struct Letter {
    stored: StoredCommand,
    delivered: bool,
    receipt: Option<BoxFuture<'static, Result<(), Refused>>>,
}

impl Letter {
    fn steers(&self) -> bool {
        matches!(self.stored.command, Command::Steer(_))
    }

    /// Whether it is a decision on a call that is no longer waiting.
    fn has_no_request(&self, state: &RunState) -> bool {
        let Command::Decide(decided) = &self.stored.command else { return false };
        !state.pending().iter().any(|request| request.call_id == decided.call_id)
    }

    fn deliver(&mut self, handle: &RunHandle) {
        self.delivered = match &self.stored.command {
            Command::Cancel => {
                handle.cancel();
                true
            }
            Command::Decide(one) => handle.decide(&one.call_id, one.decision.clone()).is_ok(),
            Command::Steer(message) => {
                // Tokio's budget must not make a receipt that has come look as if it had not.
                let receipt = handle.steer(message.clone()).ok();
                self.receipt = receipt.map(|one| tokio::task::unconstrained(one.joined()).boxed());
                self.receipt.is_some()
            }
        };
    }

    /// The loop gives a steering message its receipt just before it logs the message, or the note
    /// that a guardrail blocked it.
    fn is_answered(&mut self, state: &RunState) -> bool {
        if self.has_no_request(state) {
            return self.delivered;
        }
        let Some(outcome) = self.receipt.as_mut().and_then(FutureExt::now_or_never) else {
            return false;
        };
        self.receipt = None;
        matches!(outcome, Ok(()) | Err(Refused::Blocked(_)))
    }
}

impl Mail {
    /// The numbers of the commands that the log, up to its latest event, has answered.
    pub(super) fn take_answered(&mut self, state: &RunState) -> Vec<u64> {
        let answered = self.letters.get_mut().extract_if(.., |letter| letter.is_answered(state));
        answered.map(|letter| letter.stored.number).collect()
    }

    /// A new loop has heard none of them.
    pub(super) fn forget_deliveries(&mut self) {
        for letter in self.letters.get_mut() {
            (letter.delivered, letter.receipt) = (false, None);
        }
    }

    /// Whether a loop could act on any of them.
    pub(super) fn has_work(&mut self, state: &RunState) -> bool {
        self.letters.get_mut().iter().any(|letter| !letter.has_no_request(state))
    }

    pub(super) fn cancels(&mut self) -> bool {
        self.letters.get_mut().iter().any(|letter| letter.stored.command == Command::Cancel)
    }

    pub(super) fn has_unheard_steering(&mut self) -> bool {
        self.letters.get_mut().iter().any(|letter| letter.steers() && !letter.delivered)
    }
}

impl Driver {
    pub(super) async fn fetch_mail(&mut self) -> Result<(), Exit> {
        let fetch = || self.node.store.commands(&self.slot.lease.run, self.mail.read);
        for stored in patiently(fetch).await? {
            self.mail.read = stored.number;
            self.mail.letters.get_mut().push(Letter { stored, delivered: false, receipt: None });
        }
        Ok(())
    }

    /// The numbers of the commands that are left as a run pauses or ends, and the events that keep
    /// them in its log. They came too late for the loop, or there is none.
    pub(super) async fn late_mail(&mut self) -> (Vec<u64>, Vec<EventKind>) {
        let left: Vec<_> = self.mail.letters.get_mut().iter().map(|it| it.stored.clone()).collect();
        let agent = self.node.agent_in(self.claimed.session.as_ref(), &self.claimed.agent);
        let warning =
            |title, content: String| EventKind::new_log(Level::Warn, title, content, None);
        let (numbers, mut events) = (left.iter().map(|stored| stored.number).collect(), Vec::new());
        let deadline = tokio::time::Instant::now() + LAST_CHECK;
        for stored in left {
            match stored.command {
                Command::Steer(message) => {
                    let kept = async {
                        let patience = tokio::time::sleep_until(deadline);
                        Some(agent.as_ref()?.unanswered(vec![message], patience).await)
                    };
                    let kept = AssertUnwindSafe(kept).catch_unwind().await.ok().flatten();
                    let why = "The agent's guardrails could not check it, so its text is left out.";
                    events.extend(
                        kept.unwrap_or_else(|| {
                            vec![warning("Steering was not answered", why.into())]
                        }),
                    );
                }
                Command::Decide(late) => {
                    let action = match late.decision {
                        Decision::Approve { .. } => "approve",
                        Decision::Deny { .. } => "deny",
                        _ => "answer",
                    };
                    let content = format!(
                        "Call `{}` was no longer waiting, so `{action}` had no effect.",
                        late.call_id
                    );
                    events.push(warning("A decision came too late", content));
                }
                Command::Cancel => {}
            }
        }
        (numbers, events)
    }

    pub(super) fn deliver(&mut self, handle: &RunHandle) {
        let waiting = self.mail.letters.get_mut().iter_mut().filter(|letter| !letter.delivered);
        waiting.for_each(|letter| letter.deliver(handle));
    }
}
