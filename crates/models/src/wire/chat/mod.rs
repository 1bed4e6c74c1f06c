//! OpenAI Chat Completions, and the many servers that speak something like it.

mod calls;
mod decode;
mod encode;
mod sources;
mod think;

pub(super) use self::{decode::ChatDecoder, encode::encode};

/// Where reasoning came from, and so where it goes back: the `in` of its provider data.
mod place {
    pub(super) const REASONING_CONTENT: &str = "reasoning_content";
    pub(super) const REASONING: &str = "reasoning";
    pub(super) const DETAILS: &str = "reasoning_details";
    pub(super) const TAGS: &str = "think_tags";
    pub(super) const CONTENT: &str = "content";
}
