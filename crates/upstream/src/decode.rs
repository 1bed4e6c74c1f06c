//! From the bytes of a response to its events, with no I/O.

use bytes::Bytes;
use runstream_agent::{
    ModelErrorKind, UpstreamEvent, UpstreamRequest,
    upstream_code::{INTERRUPTED, REPORTED},
};
use runstream_models::sse::{LONGEST_EVENT, Name, Splitter};
use runstream_protocol::ErrorInfo;

use crate::Format;

const MAX_BODY_BYTES: usize = 128 << 20;
const QUOTED_FRAME_BYTES: usize = 200;
const QUOTED_ERROR_BYTES: usize = 4096;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// Reads one response in one format.
pub(crate) trait Decoder: Send {
    /// Takes the data of one server-sent event. It is not called again after `Finish` or a fault.
    fn frame(&mut self, data: &str, out: &mut Vec<UpstreamEvent>) -> Result<(), Fault>;

    /// The body has ended with no `Finish`. Unless this gives one, the response was cut short.
    fn end(&mut self, _out: &mut Vec<UpstreamEvent>) {}
}

pub(crate) enum Fault {
    /// The frame breaks the format, in this way.
    Malformed(String),
    /// The agent's own error, in words for its front end.
    Reported(String),
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// Takes the secrets out of text that an error quotes.
type Hide<'a> = &'a dyn Fn(&str) -> String;

pub(crate) struct Reader {
    format: Format,
    splitter: Splitter,
    decoder: Box<dyn Decoder>,
    /// The events of the latest frame, last first.
    events: Vec<UpstreamEvent>,
    /// It follows the events.
    error: Option<ErrorInfo>,
    frames: u64,
    bytes: usize,
    has_body_ended: bool,
    is_over: bool,
}

pub(crate) fn failure(kind: ModelErrorKind, message: impl Into<String>) -> ErrorInfo {
    ErrorInfo::new(kind.to_string(), message)
}

pub(crate) fn cut_short() -> ErrorInfo {
    ErrorInfo::new(INTERRUPTED, "The agent's response was cut off before its end.")
}

fn quote(text: &str, most: usize, hide: Hide<'_>) -> String {
    let text = hide(text);
    let end = text.floor_char_boundary(most);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

impl Reader {
    pub(crate) fn new(format: Format, request: &UpstreamRequest<'_>) -> Self {
        Self {
            format,
            splitter: Splitter::default(),
            decoder: format.decoder(request),
            events: Vec::new(),
            error: None,
            frames: 0,
            bytes: 0,
            has_body_ended: false,
            is_over: false,
        }
    }

    /// Whether it has given `Finish` or an error, after which it gives nothing.
    pub(crate) fn is_over(&self) -> bool {
        self.is_over
    }

    /// Gives it the next read, or the body's end, once [`Self::next`] has given `None`.
    pub(crate) fn push(&mut self, read: Option<Bytes>) {
        let Some(mut read) = read else {
            // The last frame may lack its blank line.
            self.has_body_ended = true;
            return self.splitter.push(Bytes::from_static(b"\n\n\n"));
        };
        let rest_of_mark = BYTE_ORDER_MARK.iter().skip(self.bytes);
        let marked = rest_of_mark.zip(&read).take_while(|(mark, byte)| mark == byte).count();
        self.bytes += read.len();
        if self.bytes > MAX_BODY_BYTES {
            let message = format!("The agent's response has over {} MiB.", MAX_BODY_BYTES >> 20);
            self.error = Some(failure(ModelErrorKind::ResponseTooLarge, message));
        }
        self.splitter.push(read.split_off(marked));
    }

    /// It decodes one frame at a time, so that what waits for the run's reader stays small.
    pub(crate) fn next(&mut self, hide: Hide<'_>) -> Option<Result<UpstreamEvent, ErrorInfo>> {
        while !self.is_over {
            if let Some(event) = self.events.pop().map(Ok).or_else(|| self.error.take().map(Err)) {
                self.is_over = matches!(event, Ok(UpstreamEvent::Finish(_)) | Err(_));
                return Some(event);
            }
            match self.decode_frame(hide) {
                Ok(true) => {}
                Ok(false) if self.has_body_ended => self.end(),
                Ok(false) => return None,
                Err(error) => self.error = Some(error),
            }
            self.events.reverse();
        }
        None
    }

    /// False if no whole frame is left.
    fn decode_frame(&mut self, hide: Hide<'_>) -> Result<bool, ErrorInfo> {
        let (number, format) = (self.frames + 1, self.format);
        let next = self.splitter.next().map_err(|_| {
            let limit = LONGEST_EVENT >> 20;
            let message = format!("Frame {number} of the agent's response has over {limit} MiB.");
            failure(ModelErrorKind::ResponseTooLarge, message)
        })?;
        let Some((name, data)) = next else { return Ok(false) };
        let data = data.trim_ascii();
        if data.is_empty() || name == Name::KeepAlive {
            return Ok(true);
        }
        self.frames = number;
        let decoded = match str::from_utf8(data) {
            Ok(data) => self.decoder.frame(data, &mut self.events),
            Err(_) => Err(Fault::Malformed("it is not UTF-8".into())),
        };
        let quoted = |most| quote(&String::from_utf8_lossy(data), most, hide);
        Err(match decoded {
            Err(Fault::Reported(why)) => {
                ErrorInfo::new(REPORTED, quote(&why, QUOTED_ERROR_BYTES, hide))
            }
            _ if name == Name::Error => ErrorInfo::new(REPORTED, quoted(QUOTED_ERROR_BYTES)),
            Ok(()) => return Ok(true),
            Err(Fault::Malformed(_)) if self.has_body_ended && is_unfinished(data) => cut_short(),
            Err(Fault::Malformed(why)) => {
                let (why, frame) =
                    (quote(&why, QUOTED_FRAME_BYTES, hide), quoted(QUOTED_FRAME_BYTES));
                let message = format!(
                    "Frame {number} of the agent's response is not valid {format}: {why}. The frame: {frame}"
                );
                failure(ModelErrorKind::InvalidResponse, message)
            }
        })
    }

    fn end(&mut self) {
        self.decoder.end(&mut self.events);
        self.error = Some(match self.frames {
            0 => {
                let message = format!(
                    "The agent's response has no server-sent events. Check that its `url` streams {}.",
                    self.format
                );
                failure(ModelErrorKind::InvalidResponse, message)
            }
            _ if self.format == Format::AiSdk => {
                ErrorInfo::new(INTERRUPTED, "The agent's response ended with no `finish` chunk.")
            }
            _ => cut_short(),
        });
    }
}

fn is_unfinished(frame: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(frame).is_err()
}
