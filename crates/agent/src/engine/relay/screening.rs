//! What an outside agent's response goes through before it is logged. The agent is sent the user's
//! secrets, and may repeat them anywhere. Its data may repeat its answer and its tools' output.

use std::{
    collections::{HashSet, VecDeque},
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::Stream;
use runstream_protocol::{Data, ErrorInfo};

use super::{Failure, response::too_large};
use crate::{
    CallOutcome, Secrets, Span, Stage, UpstreamEvent, UpstreamStream,
    engine::{Engine, Stop, unless},
    nesting::nests_too_deep,
    secrets::MaskedStream,
};

impl Engine {
    /// `None` for transient data under a guardrail, since it may repeat a text in small pieces.
    pub(super) async fn screen_data(
        &self,
        mut data: Data,
        tools: &HashSet<String>,
    ) -> Result<Option<Data>, Failure> {
        if nests_too_deep(&data.value) {
            return Err(too_large("data that is nested too deeply"));
        }
        self.resources.secrets.mask_data(&mut data);
        let (answer, output) = (&self.guards.answer, self.guards.output_of_any(tools));
        if answer.is_empty() && output.is_empty() {
            return Ok(Some(data));
        } else if data.transient {
            return Ok(None);
        }
        let checked = async {
            answer.json(&mut data.value, Stage::Answer).await?;
            output.json(&mut data.value, Stage::ToolOutput(&data.name)).await
        };
        unless(self.termination(), checked).await?.map_err(|why| Stop::blocked("answer", &why))?;
        Ok(Some(data))
    }

    pub(super) async fn screen_outcome(
        &self,
        tool: &str,
        mut outcome: CallOutcome,
    ) -> Result<CallOutcome, Stop> {
        let (CallOutcome::Output(text) | CallOutcome::Error(text) | CallOutcome::Denied(text)) =
            &mut outcome;
        self.resources.secrets.mask_in_place(text);
        let checks = self.guards.tool_output(tool);
        let checked = checks.text(std::mem::take(text), Stage::ToolOutput(tool));
        Ok(match unless(self.termination(), checked).await? {
            Ok(checked) => {
                *text = checked;
                outcome
            }
            Err(why) => CallOutcome::Denied(format!(
                "The call ran, and a guardrail blocked its output: {why}"
            )),
        })
    }
}

/// A response with the secrets masked in its blocks, even where one lies across deltas.
pub(super) struct Masking {
    stream: UpstreamStream,
    secrets: Secrets,
    /// For each open block, an empty delta of it, and the text that may be the start of a secret.
    blocks: Vec<(UpstreamEvent, MaskedStream)>,
    ready: VecDeque<Result<UpstreamEvent, ErrorInfo>>,
    /// The bytes of answer text that came, and those that went on.
    text_in: usize,
    text_out: usize,
}

fn delta(event: &mut UpstreamEvent) -> Option<(usize, &mut String)> {
    match event {
        UpstreamEvent::Text { block, text }
        | UpstreamEvent::Reasoning { block, text }
        | UpstreamEvent::Arguments { block, text } => Some((*block, text)),
        _ => None,
    }
}

impl Masking {
    /// How many blocks may be open before the oldest counts as ended.
    const OPEN_BLOCKS: usize = 256;

    pub(super) fn wrap(stream: UpstreamStream, secrets: &Secrets) -> UpstreamStream {
        if secrets.is_empty() {
            return stream;
        }
        let (secrets, ready) = (secrets.clone(), VecDeque::new());
        Box::pin(Self { stream, secrets, blocks: Vec::new(), ready, text_in: 0, text_out: 0 })
    }

    fn place(&mut self, number: usize) -> Option<usize> {
        self.blocks.iter_mut().rposition(|it| delta(&mut it.0).is_some_and(|it| it.0 == number))
    }

    fn release(&mut self, place: usize) {
        let (mut event, mut mask) = self.blocks.remove(place);
        if let Some((_, text)) = delta(&mut event) {
            *text = mask.finish();
            self.ready.extend((!text.is_empty()).then_some(Ok(event)));
        }
    }

    fn mask(&mut self, event: &mut UpstreamEvent) {
        if let UpstreamEvent::Text { text, .. } = event {
            self.text_in += text.len();
        }
        if let Some((block, text)) = delta(event) {
            let raw = std::mem::take(text);
            if self.blocks.len() > Self::OPEN_BLOCKS {
                self.release(0);
            }
            let place = self.place(block).unwrap_or_else(|| {
                self.blocks.push((event.clone(), MaskedStream::new(&self.secrets)));
                self.blocks.len() - 1
            });
            let masked = self.blocks[place].1.push(&raw).into_owned();
            return delta(event).into_iter().for_each(|(_, text)| text.clone_from(&masked));
        }
        match event {
            UpstreamEvent::BlockEnd { block } | UpstreamEvent::CallEnd { block, .. } => {
                self.place(*block).into_iter().for_each(|place| self.release(place));
            }
            UpstreamEvent::Step | UpstreamEvent::Finish(_) => {
                (0..self.blocks.len()).for_each(|_| self.release(0));
            }
            UpstreamEvent::Part(part) => self.secrets.mask_part(part),
            UpstreamEvent::Source { source, span } => {
                self.secrets.mask_source(source);
                // The agent counted in a text that has been changed, or of which some is held back.
                if self.text_in != self.text_out {
                    *span = Span::All;
                }
            }
            _ => {}
        }
        if let UpstreamEvent::CallEnd { arguments: Some(value), .. }
        | UpstreamEvent::Provider { data: value, .. } = event
        {
            self.secrets.mask_json(value);
        }
    }
}

impl Stream for Masking {
    type Item = Result<UpstreamEvent, ErrorInfo>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.ready.is_empty()
            && let Some(mut next) = ready!(self.stream.as_mut().poll_next(cx))
        {
            next.iter_mut().for_each(|event| self.mask(event));
            self.ready.push_back(next);
        }
        let next = self.ready.pop_front();
        if let Some(Ok(UpstreamEvent::Text { text, .. })) = &next {
            self.text_out += text.len();
        }
        Poll::Ready(next)
    }
}
