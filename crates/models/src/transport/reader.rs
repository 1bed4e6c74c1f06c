//! From the bytes of a successful response to model events, with no I/O.

use std::{borrow::Cow, mem::take};

use bytes::Bytes;
use runstream_agent::ModelEvent;
use runstream_protocol::Usage;

#[cfg(feature = "bedrock")]
use super::event_stream::Frames;
use super::{
    explain::Trouble,
    sse::{LONGEST_EVENT, Name, Splitter},
};
use crate::{
    Dialect,
    price::Extras,
    wire::{Decoder, Fault, Flow, Output, Surrogates, Target},
};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
/// How much of a body that is not a model's response is read, to say what it is.
const SAMPLE: usize = 16 * 1024;
/// The loop limits what it is given. This limits what a decoder may be keeping from it.
pub(super) const MOST_UNSEEN: usize = 4 * LONGEST_EVENT;

pub(super) struct Reader {
    form: Form,
    decoder: Box<dyn Decoder>,
    output: Output,
    surrogates: Surrogates,
    /// The bytes of upstream events that came to no event of ours.
    unseen: usize,
    /// The dialect has binary frames, and no byte has come yet.
    may_be_framed: bool,
}

/// Servers mislabel their bodies, so the first bytes decide and the content type does not.
enum Form {
    Unknown(Vec<u8>),
    Events(Splitter),
    #[cfg(feature = "bedrock")]
    Frames(Box<Frames>),
    Json(Vec<u8>),
    Foreign(Vec<u8>),
}

pub(super) enum Step {
    Decoded,
    NeedsBytes,
    /// The dialect's end marker has come.
    Ended,
}

impl Reader {
    pub(super) fn new(target: &Target) -> Self {
        Self {
            form: Form::Unknown(Vec::new()),
            decoder: target.decoder(),
            output: Output::new(target.origin().into()),
            surrogates: Surrogates::default(),
            unseen: 0,
            may_be_framed: target.dialect == Dialect::Bedrock,
        }
    }

    pub(super) fn next_event(&mut self) -> Option<ModelEvent> {
        self.output.events.pop_front()
    }

    pub(super) fn has_finish(&self) -> bool {
        self.output.finish.is_some()
    }

    /// Whether the response would stand if nothing more came.
    pub(super) fn is_whole(&self) -> bool {
        self.has_finish() && self.decoder.finish_is_final()
    }

    pub(super) fn usage(&self) -> Usage {
        self.output.usage
    }

    /// The tokens to pay for, if they are more than the usage shows, and what else there is to pay.
    pub(super) fn billed(&self) -> (Option<Usage>, Extras) {
        (self.output.billed, self.output.extras)
    }

    /// Gives it more bytes, after [`Step::NeedsBytes`].
    pub(super) fn push(&mut self, chunk: Bytes) -> Result<(), Trouble> {
        match &mut self.form {
            Form::Events(splitter) => splitter.push(chunk),
            #[cfg(feature = "bedrock")]
            Form::Frames(frames) => frames.push(&chunk),
            Form::Json(body) if body.len() + chunk.len() > LONGEST_EVENT => {
                return Err(Trouble::TooLarge);
            }
            Form::Json(body) | Form::Foreign(body) => body.extend_from_slice(&chunk),
            // A frame begins with its length, whose first byte no text begins with.
            #[cfg(feature = "bedrock")]
            Form::Unknown(_) if self.may_be_framed && matches!(chunk[..], [0 | 1, ..]) => {
                self.form = Form::Frames(Box::new(Frames::new(&chunk)));
            }
            Form::Unknown(start) => {
                self.may_be_framed &= chunk.is_empty();
                start.extend_from_slice(&chunk);
                self.form = Form::of(take(start));
            }
        }
        match &self.form {
            Form::Foreign(body) if body.len() > SAMPLE => Err(Trouble::Foreign(text(body).into())),
            _ => Ok(()),
        }
    }

    /// Decodes at most one upstream event, so that what waits for the reader stays small.
    pub(super) fn advance(&mut self) -> Result<Step, Trouble> {
        let next = match &mut self.form {
            Form::Events(splitter) => splitter.next().map_err(|_| Trouble::TooLarge)?,
            #[cfg(feature = "bedrock")]
            Form::Frames(frames) => frames.next()?,
            _ => None,
        };
        let Some((name, data)) = next else { return Ok(Step::NeedsBytes) };
        let data = data.trim_ascii();
        if data.is_empty() || name == Name::KeepAlive {
            return Ok(Step::Decoded);
        }
        if name == Name::Other && self.decoder.familiar_event(data, &mut self.output) {
            let length = data.len();
            return self.count_if_unseen(length);
        }
        let data = text(data);
        let mut decoded = self.decoder.event(&data, &mut self.output);
        if matches!(decoded, Err(Fault::Malformed(_)))
            && let Some(mended) = self.surrogates.mend(&data)
        {
            decoded = self.decoder.event(&mended, &mut self.output);
        }
        let length = data.len();
        match decoded {
            Ok(_) | Err(Fault::Malformed(_)) if name == Name::Error => {
                Err(Fault::Reported(data.into()).into())
            }
            Ok(Flow::More) => self.count_if_unseen(length),
            Ok(Flow::End) => Ok(Step::Ended),
            Err(fault) => Err(fault.into()),
        }
    }

    fn count_if_unseen(&mut self, bytes: usize) -> Result<Step, Trouble> {
        if self.output.events.is_empty() {
            self.unseen += bytes;
        }
        if self.unseen > MOST_UNSEEN { Err(Trouble::Endless) } else { Ok(Step::Decoded) }
    }

    pub(super) fn end_of_body(&mut self) -> Result<(), Trouble> {
        match &mut self.form {
            Form::Unknown(start) if start.is_empty() => Err(Trouble::Empty),
            Form::Unknown(_) => Err(Trouble::Unfinished),
            #[cfg(feature = "bedrock")]
            Form::Frames(_) => Ok(()),
            Form::Foreign(body) => Err(Trouble::Foreign(text(body).into())),
            Form::Json(body) => {
                let body = take(body);
                self.replay(&text(&body))
            }
            Form::Events(splitter) => {
                // The last event may lack its blank line. If it lacks more, it does not parse.
                splitter.push(Bytes::from_static(b"\n\n\n"));
                match self.advance() {
                    Err(Trouble::Malformed(_)) if self.is_whole() => Ok(()),
                    Err(Trouble::Malformed(_)) => Err(Trouble::Unfinished),
                    outcome => outcome.map(drop),
                }
            }
        }
    }

    /// Gives out what was held back, and the finish if all went well.
    pub(super) fn close(&mut self, outcome: Result<(), Trouble>) -> Result<(), Trouble> {
        self.decoder.flush(&mut self.output);
        if matches!(std::mem::replace(&mut self.form, Form::Unknown(Vec::new())), Form::Json(_)) {
            self.output.join_deltas();
        }
        outcome?;
        let finish = self.output.finish.ok_or(Trouble::Unfinished)?;
        self.output.events.push_back(ModelEvent::Finish(finish));
        Ok(())
    }

    fn replay(&mut self, body: &str) -> Result<(), Trouble> {
        let mended = self.surrogates.mend(body);
        match self.decoder.document(mended.as_deref().unwrap_or(body), &mut self.output) {
            Err(Fault::Malformed(error)) if error.is_eof() => Err(Trouble::Unfinished),
            Err(Fault::Malformed(_)) => Err(Trouble::Foreign(body.into())),
            Err(fault) => Err(fault.into()),
            Ok(()) if self.output.finish.is_none() && self.output.events.is_empty() => {
                Err(Trouble::Foreign(body.into()))
            }
            Ok(()) => Ok(()),
        }
    }
}

impl Form {
    fn of(start: Vec<u8>) -> Self {
        const OPENINGS: [&[u8]; 6] = [b":", b"data:", b"event:", b"id:", b"retry:", b"error:"];
        let start =
            start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start).trim_ascii_start().to_vec();
        if OPENINGS.iter().any(|opening| start.starts_with(opening)) {
            let mut splitter = Splitter::default();
            splitter.push(start.into());
            Self::Events(splitter)
        } else if OPENINGS
            .iter()
            .chain([&BYTE_ORDER_MARK])
            .any(|opening| opening.starts_with(&start))
        {
            Self::Unknown(start)
        } else if matches!(start.first(), Some(b'{' | b'[')) {
            Self::Json(start)
        } else {
            Self::Foreign(start)
        }
    }
}

/// The strict check is several times faster than the lossy one, and nearly always passes.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
