use std::{
    mem::take,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep};

use super::explain::Trouble;

/// A deadline is noticed at most this share of itself late.
const TICKS: u32 = 16;
/// How long usage and the end marker may follow the finish reason.
const AFTER_FINISH: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(crate) struct Deadlines {
    pub(crate) connect: Duration,
    pub(crate) first_token: Duration,
    pub(crate) idle: Duration,
}

/// Measures waits in ticks of one slow timer, so that a delta costs two flags and no clock reading.
///
/// It is polled only while the provider has nothing to give, and a tick starts only when the last
/// was seen. So however long the reader stays away, that counts as one tick at most.
pub(super) struct Watch {
    deadlines: Deadlines,
    timer: Option<Pin<Box<Sleep>>>,
    tick: Duration,
    without_bytes: Duration,
    without_tokens: Duration,
    saw_bytes: bool,
    saw_token: bool,
    started: bool,
    finished: bool,
}

impl Watch {
    pub(super) fn new(deadlines: Deadlines) -> Self {
        Self {
            deadlines,
            timer: None,
            tick: Duration::ZERO,
            without_bytes: Duration::ZERO,
            without_tokens: Duration::ZERO,
            saw_bytes: false,
            saw_token: false,
            started: false,
            finished: false,
        }
    }

    pub(super) fn saw_bytes(&mut self) {
        self.saw_bytes = true;
    }

    pub(super) fn saw_token(&mut self) {
        self.saw_token = true;
    }

    /// Ready once a deadline has passed. `finished` says that the finish reason has come.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>, finished: bool) -> Poll<Trouble> {
        if finished && !self.finished {
            self.finished = true;
            self.deadlines.first_token = AFTER_FINISH;
            self.deadlines.idle = self.deadlines.idle.min(AFTER_FINISH);
            self.saw_token = true;
            self.timer = None;
        }
        let Deadlines { first_token, idle, .. } = self.deadlines;
        let timer = self.timer.get_or_insert_with(|| {
            let tick = first_token.min(idle) / TICKS;
            self.tick = tick.clamp(Duration::from_millis(1), Duration::from_secs(60));
            Box::pin(sleep(self.tick))
        });
        loop {
            ready!(timer.as_mut().poll(cx));
            timer.as_mut().reset(Instant::now() + self.tick);
            self.started |= self.saw_token;
            let grow = |wait: Duration, over| if over { Duration::ZERO } else { wait + self.tick };
            self.without_bytes = grow(self.without_bytes, take(&mut self.saw_bytes));
            self.without_tokens = grow(self.without_tokens, take(&mut self.saw_token));

            // Keep-alives stretch a gap, but only to as long as the first token may take.
            let longest = first_token.max(idle);
            if !self.started && self.without_tokens >= first_token {
                return Poll::Ready(Trouble::NoFirstToken(first_token));
            } else if self.started && self.without_bytes >= idle {
                return Poll::Ready(Trouble::Stalled(idle));
            } else if self.started && self.without_tokens >= longest {
                return Poll::Ready(Trouble::Stalled(longest));
            }
        }
    }
}
