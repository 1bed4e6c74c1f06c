//! Checks on the text that enters a run's log.

mod patterns;
mod scan;
mod screen;

use std::pin::Pin;

pub use patterns::Patterns;
pub(crate) use screen::{Checks, Guards, Screen};

/// Where in a run some text is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage<'a> {
    /// This turn's input and each steering message, before they are logged.
    Input,
    /// The result of the named tool, whole, before any of it is streamed, logged or sent on.
    ToolOutput(&'a str),
    /// The model's text, in every step.
    Answer,
}

/// What a guardrail makes of some text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It goes on as it is.
    Pass,
    /// This goes on in its place.
    Redact(String),
    /// It goes no further, for this reason. The reason is logged, so it must not quote the text.
    Block(String),
}

/// A check in progress.
pub type GuardrailFuture<'a> = Pin<Box<dyn Future<Output = Verdict> + Send + 'a>>;

/// Blocks or redacts text. [`Patterns`] is the built-in one.
///
/// Blocking the input or the answer fails the run with `stop_reason: guardrail`. Blocking a tool's
/// output denies that call, and the run goes on.
pub trait Guardrail: Send + Sync + 'static {
    /// Whether it checks text at this stage.
    fn applies_to(&self, stage: Stage<'_>) -> bool;

    /// Checks one whole text.
    fn check<'a>(&'a self, text: &'a str, stage: Stage<'a>) -> GuardrailFuture<'a>;

    /// Begins a check of an answer as it streams, in place of [`Guardrail::check`]. With `None`,
    /// each step's text is held back until it is whole, and reasoning is not checked.
    fn scanner(&self) -> Option<Box<dyn Scanner>> {
        None
    }
}

impl<G: Guardrail + ?Sized> Guardrail for std::sync::Arc<G> {
    fn applies_to(&self, stage: Stage<'_>) -> bool {
        (**self).applies_to(stage)
    }

    fn check<'a>(&'a self, text: &'a str, stage: Stage<'a>) -> GuardrailFuture<'a> {
        (**self).check(text, stage)
    }

    fn scanner(&self) -> Option<Box<dyn Scanner>> {
        (**self).scanner()
    }
}

/// Checks one text piece by piece. What it releases in all must not depend on where the pieces
/// split. An error blocks the text, and gives the reason.
pub trait Scanner: Send + Sync {
    /// Takes the next piece, and releases whatever later text can no longer change.
    fn push(&mut self, text: &str) -> Result<String, String>;

    /// Releases the rest, now that the text is whole.
    fn finish(&mut self) -> Result<String, String>;
}
