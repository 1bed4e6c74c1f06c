//! Amazon Bedrock's Converse and ConverseStream.

mod decode;
mod encode;

pub(super) use self::{decode::BedrockDecoder, encode::encode};
