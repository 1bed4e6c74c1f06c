//! A dialect with no transport, for an outside agent that speaks it.

use runstream_agent::{ModelEvent, ModelRequest};
use serde_json::Value;

use crate::{
    Dialect,
    preset::Vendor,
    profile::look_up,
    wire::{Decoder, Fault, Flow, Output, Target},
};

/// Writes a dialect's requests and reads its responses, for a server of no known vendor.
pub struct Codec(Target);

/// Reads the frames of one response.
pub struct FrameDecoder {
    decoder: Box<dyn Decoder>,
    output: Output,
}

/// Why a response cannot be read any further.
pub enum FrameError {
    /// The frame does not follow the dialect.
    Malformed(serde_json::Error),
    /// The server reports a failure: its error as JSON, or its reason for stopping.
    Reported(String),
}

impl Codec {
    /// `model` is only sent: the name of an agent says nothing of what it takes.
    pub fn new(dialect: Dialect, model: &str) -> Self {
        Self(Target {
            dialect,
            vendor: Vendor::Unknown,
            model: model.into(),
            server: dialect.name().into(),
            traits: look_up(dialect, Vendor::Unknown, ""),
            streaming: true,
            prompt_caching: false,
        })
    }

    /// The origin of the provider data that it writes and reads.
    pub fn origin(&self) -> String {
        self.0.origin()
    }

    /// A request's body.
    pub fn body(&self, request: ModelRequest<'_>) -> Value {
        self.0.encode_as_value(request)
    }

    /// Begins to read a response.
    pub fn decoder(&self) -> FrameDecoder {
        FrameDecoder { decoder: self.0.decoder(), output: Output::new(self.origin().into()) }
    }
}

impl FrameDecoder {
    /// Takes the data of one server-sent event.
    pub fn frame(&mut self, data: &str) -> Result<(), FrameError> {
        if self.decoder.familiar_event(data.as_bytes(), &mut self.output) {
            return Ok(());
        }
        match self.decoder.event(data, &mut self.output) {
            Ok(Flow::More) => {}
            Ok(Flow::End) => self.end(),
            Err(Fault::Malformed(error)) => return Err(FrameError::Malformed(error)),
            Err(Fault::Reported(why) | Fault::GaveUp(_, why)) => {
                return Err(FrameError::Reported(why));
            }
        }
        Ok(())
    }

    /// Gives out what was held back, and the finish if the response is whole.
    pub fn end(&mut self) {
        self.decoder.flush(&mut self.output);
        self.output.events.extend(self.output.finish.take().map(ModelEvent::Finish));
    }

    /// The next event of the frames so far.
    pub fn next_event(&mut self) -> Option<ModelEvent> {
        self.output.events.pop_front()
    }
}
