//! Anthropic Messages.

mod decode;
mod encode;
mod server_tools;
mod thinking;

pub(super) use self::{
    decode::AnthropicDecoder,
    encode::encode,
    thinking::{BINDING_BETA, add_settings},
};
