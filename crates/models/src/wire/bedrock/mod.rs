//! Amazon Bedrock's Converse and ConverseStream.

mod decode;
mod encode;
pub(super) mod system_tools;

pub(super) use self::{decode::BedrockDecoder, encode::encode};
