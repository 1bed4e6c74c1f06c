//! The ids of the calls that a caller is given. They come back with its results, and are all that
//! ties its next request to a run.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use runstream_protocol::{CallId, Event, EventKind, Message, RunId, RunOptions};
use sha2::{Digest, Sha256};

/// Tells whether two requests ask the same of the same agent.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Fingerprint([u8; 6]);

impl Fingerprint {
    pub(super) fn of(agent: &str, options: &RunOptions, messages: &[Message]) -> Self {
        let json = serde_json::to_vec(&(agent, options, messages)).unwrap_or_default();
        let digest = Sha256::digest(json);
        Self(std::array::from_fn(|at| digest[at]))
    }
}

/// What a call's id says. It has 37 characters, because OpenAI takes at most 40.
pub(super) struct Origin {
    pub(super) run: RunId,
    /// Of the request that started the run.
    pub(super) request: Fingerprint,
    /// The call's place in [`Asked`].
    pub(super) index: usize,
}

impl Origin {
    pub(super) fn to_id(&self) -> String {
        let run = u128::from_str_radix(self.run.as_str().trim_start_matches("run_"), 16);
        let index = u16::try_from(self.index).unwrap_or(u16::MAX);
        let bytes = [&run.unwrap_or(0).to_be_bytes()[..], &self.request.0, &index.to_be_bytes()];
        format!("call_{}", URL_SAFE_NO_PAD.encode(bytes.concat()))
    }

    /// `None` for most ids that another service gave, and the rest name no run.
    pub(super) fn of(id: &CallId) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(id.as_str().strip_prefix("call_")?).ok()?;
        let (run, rest) = bytes.split_first_chunk()?;
        let (request, index) = rest.split_first_chunk()?;
        Some(Self {
            run: format!("run_{:032x}", u128::from_be_bytes(*run)).into(),
            request: Fingerprint(*request),
            index: u16::from_be_bytes(index.try_into().ok()?).into(),
        })
    }
}

/// The calls that a run has put to its caller, in order.
#[derive(Default)]
pub(super) struct Asked(pub(super) Vec<CallId>);

impl Asked {
    pub(super) fn note(&mut self, event: &Event) {
        if let EventKind::InputRequested { call_id, .. } = event.kind.innermost() {
            self.0.push(call_id.clone());
        }
    }
}
