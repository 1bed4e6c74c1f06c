//! Gemini's `generateContent`.

mod arguments;
mod decode;
mod encode;
mod grounding;

pub(super) use self::{decode::GeminiDecoder, encode::encode};

/// What Google documents as the signature of a call that Gemini did not make.
pub(super) const FOREIGN_SIGNATURE: &str = "skip_thought_signature_validator";
/// Goes before a tool's name that starts with a digit or a dash, which Gemini refuses.
const NAME_PREFIX: &str = "_0_";
