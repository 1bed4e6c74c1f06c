//! Waiting for something rare beside something frequent, at the cost of reading one flag.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

/// A future that is polled only when it has asked to be, or has moved to another task.
pub(crate) struct PollOnWake<'a, F> {
    future: Pin<&'a mut F>,
    flag: Option<Arc<WakeFlag>>,
}

/// A waker that notes that it was woken, and passes that on to the task.
struct WakeFlag {
    is_woken: AtomicBool,
    task: Waker,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

impl<'a, F: Future> PollOnWake<'a, F> {
    pub(crate) fn new(future: Pin<&'a mut F>) -> Self {
        Self { future, flag: None }
    }

    /// The waker that the future was last given, if it has not woken it.
    fn unset_flag(&self) -> Option<&WakeFlag> {
        self.flag.as_deref().filter(|flag| !flag.is_woken.load(Ordering::Acquire))
    }

    pub(crate) fn may_be_ready(&self) -> bool {
        self.unset_flag().is_none()
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<F::Output> {
        if self.unset_flag().is_some_and(|flag| flag.task.will_wake(cx.waker())) {
            return Poll::Pending;
        }
        let flag =
            Arc::new(WakeFlag { is_woken: AtomicBool::new(false), task: cx.waker().clone() });
        self.flag = Some(flag.clone());
        self.future.as_mut().poll(&mut Context::from_waker(&flag.into()))
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use tokio_util::sync::CancellationToken;

    use super::*;

    #[test]
    fn it_wakes_the_task_that_polled_it_last() {
        let token = CancellationToken::new();
        let cancelled = pin!(token.cancelled());
        let mut future = PollOnWake::new(cancelled);
        let tasks = [(); 2]
            .map(|()| Arc::new(WakeFlag { is_woken: false.into(), task: Waker::noop().clone() }));
        assert!(future.may_be_ready());
        for task in &tasks {
            assert!(future.poll(&mut Context::from_waker(&task.clone().into())).is_pending());
        }
        assert!(!future.may_be_ready());

        token.cancel();
        assert_eq!(tasks.map(|task| task.is_woken.load(Ordering::Acquire)), [false, true]);
        assert!(future.may_be_ready());
        assert!(future.poll(&mut Context::from_waker(Waker::noop())).is_ready());
    }
}
