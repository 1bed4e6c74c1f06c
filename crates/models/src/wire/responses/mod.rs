//! OpenAI Responses. Nothing is stored with the provider: each request carries the whole history.

mod decode;
mod encode;
mod hosted;

pub(super) use self::{decode::ResponsesDecoder, encode::encode};
