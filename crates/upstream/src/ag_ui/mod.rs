//! AG-UI 1.0, as an outside agent speaks it.
//!
//! The agent's page and the agent itself must get back the ids and fields that the agent wrote. So
//! each frame is logged as `data`, less what an event of ours holds: text, arguments and results.
//! Those pass the guardrails and the masking of secrets, which a copy in a frame would not.
//!
//! | Module | Does |
//! | --- | --- |
//! | [`frame`] | Names the parts of a frame, and puts one in `data` |
//! | [`shorthand`] | Spells out chunks and older frames |
//! | [`decode`] | Turns frames into events |
//! | [`snapshot`] | Keeps snapshots from repeating the conversation in every run |
//! | [`interrupt`] | Turns interrupts into requests for input, and decisions into answers |
//! | [`transcript`], [`patch`] | Applies frames to messages and state, as a client does |
//! | [`history`] | Makes a transcript of a branch's messages |
//! | [`thread`] | Chooses the thread id |
//! | [`request`](mod@request) | Writes the `RunAgentInput` |

mod decode;
mod frame;
mod history;
mod interrupt;
mod patch;
mod request;
mod shorthand;
mod snapshot;
mod thread;
mod transcript;

pub(crate) use decode::decoder;
pub use frame::{CHECKPOINTED, EXTRAS, FORMAT, Span, frame_of, text};
pub use history::{
    History, UserDetails, arguments_of, file_activity, result_frame, sources_activity,
};
pub use interrupt::{Interrupt, decision_of, legacy_answer};
pub(crate) use request::request;
pub use transcript::Transcript;
