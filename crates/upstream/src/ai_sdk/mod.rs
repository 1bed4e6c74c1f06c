//! The AI SDK format.

use runstream_agent::{UpstreamEvent, UpstreamRequest};
use serde_json::Value;

use crate::decode::{Decoder, Fault};

pub(crate) fn request(_: &UpstreamRequest<'_>) -> Result<Value, String> {
    Err("this build does not speak it".into())
}

pub(crate) fn decoder(_: &UpstreamRequest<'_>) -> Box<dyn Decoder> {
    Box::new(Frames)
}

struct Frames;

impl Decoder for Frames {
    fn frame(&mut self, _: &str, _: &mut Vec<UpstreamEvent>) -> Result<(), Fault> {
        Err(Fault::Malformed("this build does not speak it".into()))
    }
}
