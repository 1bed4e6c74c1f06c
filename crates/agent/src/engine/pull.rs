//! Turns the loop, which is one async function, into a pulled stream.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use runstream_protocol::Event;

use super::Engine;

/// The loop's end: it hands over one event at a time.
#[derive(Clone, Default)]
pub(super) struct Outlet(Arc<Mutex<Option<Event>>>);

impl Outlet {
    /// Returns when the reader asks for the event after this one, which makes every event a
    /// barrier. It must be awaited directly, never raced against another future.
    pub(super) fn send(&self, event: Event) -> impl Future<Output = ()> + use<> {
        *self.0.lock() = Some(event);
        let mut handed_over = false;
        poll_fn(move |_| match std::mem::replace(&mut handed_over, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
    }
}

/// The reader's end.
pub(crate) struct Puller {
    outlet: Outlet,
    body: BoxFuture<'static, Box<Engine>>,
}

pub(crate) enum Pulled {
    Event(Event),
    /// The puller must not be polled again.
    Done(Box<Engine>),
}

impl Puller {
    pub(super) fn new(outlet: Outlet, body: BoxFuture<'static, Box<Engine>>) -> Self {
        Self { outlet, body }
    }

    pub(crate) fn poll_pull(&mut self, cx: &mut Context<'_>) -> Poll<Pulled> {
        match self.body.as_mut().poll(cx) {
            Poll::Ready(result) => Poll::Ready(Pulled::Done(result)),
            Poll::Pending => match self.outlet.0.lock().take() {
                Some(event) => Poll::Ready(Pulled::Event(event)),
                None => Poll::Pending,
            },
        }
    }
}
