//! How the loop is started, read and stopped.
//!
//! [`lifecycle`] logs what comes before and after the loop, and [`generator`] makes all of that a
//! pulled stream. A handle reaches a live run through its [`inbox`] (steering and decisions) and
//! its signals ([`stop`]).

mod after_run;
mod clock;
mod generator;
mod inbox;
mod lifecycle;
mod steering;
mod stop;

pub(super) use clock::Clock;
pub(crate) use clock::wall_clock;
pub(super) use generator::Yielder;
pub(crate) use generator::{Generator, GeneratorState};
pub(crate) use inbox::Inbox;
pub(crate) use lifecycle::{Inherited, RunInput};
pub(super) use steering::GUARDRAIL_GRACE;
pub(crate) use steering::{UNCHECKED, steering_events};
pub(crate) use stop::Signals;
pub(super) use stop::{Stop, unless};
