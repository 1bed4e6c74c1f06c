//! Turns the loop, which is one async function, into a pulled stream.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use runstream_protocol::Event;

use crate::engine::Engine;

/// The loop's end: it hands over one event at a time.
#[derive(Clone, Default)]
pub(crate) struct Yielder(Arc<Mutex<Option<Event>>>);

impl Yielder {
    /// Returns when the reader asks for the event after this one, which makes every event a
    /// barrier. It must be awaited directly, never raced against another future.
    pub(crate) fn send(&self, event: Event) -> impl Future<Output = ()> + use<> {
        *self.0.lock() = Some(event);
        let mut handed_over = false;
        poll_fn(move |_| match std::mem::replace(&mut handed_over, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
    }
}

/// The reader's end.
pub(crate) struct Generator {
    yielder: Yielder,
    body: BoxFuture<'static, Box<Engine>>,
}

#[allow(clippy::large_enum_variant, reason = "a box would cost an allocation for each delta")]
pub(crate) enum GeneratorState {
    Yielded(Event),
    /// The generator must not be polled again.
    Complete(Box<Engine>),
}

impl Generator {
    pub(crate) fn new(yielder: Yielder, body: BoxFuture<'static, Box<Engine>>) -> Self {
        Self { yielder, body }
    }

    pub(crate) fn poll_resume(&mut self, cx: &mut Context<'_>) -> Poll<GeneratorState> {
        match self.body.as_mut().poll(cx) {
            Poll::Ready(result) => Poll::Ready(GeneratorState::Complete(result)),
            Poll::Pending => match self.yielder.0.lock().take() {
                Some(event) => Poll::Ready(GeneratorState::Yielded(event)),
                None => Poll::Pending,
            },
        }
    }
}
