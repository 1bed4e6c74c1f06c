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
pub(super) struct Seldom<'a, F> {
    future: Pin<&'a mut F>,
    bell: Option<Arc<Bell>>,
}

struct Bell {
    has_rung: AtomicBool,
    task: Waker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

impl<'a, F: Future> Seldom<'a, F> {
    pub(super) fn new(future: Pin<&'a mut F>) -> Self {
        Self { future, bell: None }
    }

    /// The bell that the future was last given, if it has not rung it.
    fn silent_bell(&self) -> Option<&Bell> {
        self.bell.as_deref().filter(|bell| !bell.has_rung.load(Ordering::Acquire))
    }

    pub(super) fn may_be_ready(&self) -> bool {
        self.silent_bell().is_none()
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<F::Output> {
        if self.silent_bell().is_some_and(|bell| bell.task.will_wake(cx.waker())) {
            return Poll::Pending;
        }
        let bell = Arc::new(Bell { has_rung: AtomicBool::new(false), task: cx.waker().clone() });
        self.bell = Some(bell.clone());
        self.future.as_mut().poll(&mut Context::from_waker(&bell.into()))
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
        let mut seldom = Seldom::new(cancelled);
        let tasks = [(); 2]
            .map(|()| Arc::new(Bell { has_rung: false.into(), task: Waker::noop().clone() }));
        assert!(seldom.may_be_ready());
        for task in &tasks {
            assert!(seldom.poll(&mut Context::from_waker(&task.clone().into())).is_pending());
        }
        assert!(!seldom.may_be_ready());

        token.cancel();
        assert_eq!(tasks.map(|task| task.has_rung.load(Ordering::Acquire)), [false, true]);
        assert!(seldom.may_be_ready());
        assert!(seldom.poll(&mut Context::from_waker(Waker::noop())).is_ready());
    }
}
