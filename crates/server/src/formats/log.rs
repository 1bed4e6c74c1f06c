//! Reads a run's log as events, and loads only those large strings that the reader needs. The
//! others stay references, which are expanded if they go out in a response.

use futures_util::TryStreamExt;
use runstream_host::{Batch, HostError, Reader, Tenant};
use runstream_protocol::{
    Ending, Event, EventKind, Message, RunId, RunState, StopReason, api::RunInfo,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::interleave::Interleave;
use crate::references::Expander;

/// Which large strings to load.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Load {
    /// The text of all that follows the run's input.
    AnswerText,
    /// The text of its input too.
    AllText,
    /// The text and files of all that follows its input.
    AnswerWithFiles,
}

/// A run's events from its first, live or stored.
pub(super) struct LogReader {
    reader: Reader,
    pub(super) expander: Expander,
    load: Load,
    /// A batch that has been given only as far as the `seq` beside it.
    rest: Option<(Batch, u64)>,
    /// Present for the run of an outside agent.
    interleave: Option<Box<Interleave>>,
}

impl LogReader {
    pub(super) async fn open(tenant: &Tenant, run: &RunId, load: Load) -> Result<Self, HostError> {
        let reader = tenant.clone().by_reference().read(run, 0).await?;
        Ok(Self { reader, expander: Expander::new(tenant), load, rest: None, interleave: None })
    }

    pub(super) fn without_replaced_deltas(self) -> Self {
        Self { reader: self.reader.without_replaced_deltas(), ..self }
    }

    /// The run as it stood when the reader was opened.
    pub(super) fn run(&self) -> &RunInfo {
        self.reader.run()
    }

    /// The `seq` that the next event follows.
    pub(super) fn cursor(&self) -> u64 {
        self.rest.as_ref().map_or(self.reader.cursor(), |(_, given)| *given)
    }

    pub(super) fn is_done(&self) -> bool {
        self.rest.is_none() && self.reader.is_done()
    }

    /// The next events, which may be none. It loads the large strings of one event at a time. `None`
    /// after the end.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<Event>>, HostError> {
        let (batch, given) = match self.rest.take() {
            Some(rest) => rest,
            None => match self.reader.next().await? {
                Some(batch) => (batch, 0),
                None => return Ok(None),
            },
        };
        let (mut events, mut large) = (Vec::new(), None);
        for (seq, json) in batch.iter().filter(|(seq, _)| *seq > given) {
            if self.expander.has_references(json) {
                large = Some((seq, parse(json)?));
                break;
            }
            events.push(parse(json)?);
        }
        if let Some((seq, mut event)) = large {
            Box::pin(load_strings(&self.expander, &mut event, self.load)).await?;
            events.push(serde_json::from_value(event).map_err(damaged)?);
            let has_more = batch.iter().any(|(later, _)| later > seq);
            self.rest = has_more.then_some((batch, seq));
        }
        Ok(Some(self.in_order(events)))
    }

    fn in_order(&mut self, events: Vec<Event>) -> Vec<Event> {
        if let Some(EventKind::RunStarted { format: Some(_), .. }) =
            events.first().map(|it| &it.kind)
        {
            self.interleave = Some(Box::new(Interleave::new(self.run().last_seq)));
        }
        let Some(interleave) = &mut self.interleave else { return events };
        let mut ordered = Vec::with_capacity(events.len());
        events.into_iter().for_each(|event| interleave.push(event, &mut ordered));
        ordered
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, HostError> {
    serde_json::from_slice(json).map_err(damaged)
}

fn damaged(error: serde_json::Error) -> HostError {
    HostError::Store(format!("The run's log cannot be read: {error}."))
}

/// Replaces the references in `json` that `load` asks for.
pub(super) async fn load_strings(
    expander: &Expander,
    json: &mut Value,
    load: Load,
) -> Result<(), HostError> {
    let mut wanted = Vec::new();
    find_wanted(json, load, &mut wanted);
    for value in wanted {
        let Some(mut pieces) = expander.expand(&value.to_string().into()) else { continue };
        let mut whole = Vec::new();
        while let Some(piece) = pieces.try_next().await? {
            whole.extend_from_slice(&piece);
        }
        *value = parse(&whole)?;
    }
    Ok(())
}

fn find_wanted<'a>(json: &'a mut Value, load: Load, wanted: &mut Vec<&'a mut Value>) {
    let is_input = json["type"] == "run_started";
    match json {
        Value::Object(_) if is_input && load != Load::AllText => {}
        Value::Object(fields) => {
            let is_file = fields.contains_key("media_type");
            for (name, value) in fields {
                match name.as_str() {
                    "data" if is_file && load != Load::AnswerWithFiles => {}
                    // Formats send these as JSON within a string, where no reference can stand.
                    "arguments" => wanted.push(value),
                    _ => find_wanted(value, load, wanted),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| find_wanted(item, load, wanted)),
        Value::String(_) => wanted.push(json),
        _ => {}
    }
}

/// The events that a run has so far, without the deltas that later ones replace.
pub(super) struct Stored {
    reader: LogReader,
    events: std::vec::IntoIter<Event>,
    /// The `seq` of the last event given.
    seq: u64,
}

impl Stored {
    pub(super) async fn open(tenant: &Tenant, run: &RunId, load: Load) -> Result<Self, HostError> {
        let reader = LogReader::open(tenant, run, load).await?.without_replaced_deltas();
        Ok(Self { reader, events: Vec::new().into_iter(), seq: 0 })
    }

    pub(super) fn run(&self) -> &RunInfo {
        self.reader.run()
    }

    pub(super) async fn next(&mut self) -> Result<Option<Event>, HostError> {
        if self.seq >= self.run().last_seq {
            return Ok(None);
        }
        while self.events.len() == 0
            && let Some(events) = self.reader.next().await?
        {
            self.events = events.into_iter();
        }
        Ok(self.events.next().inspect(|event| self.seq = event.seq))
    }
}

/// The messages that follow a run's input, with every call answered as if it had been cancelled.
pub(super) fn steps_of(mut state: RunState) -> Vec<Message> {
    state.close(Ending::because(StopReason::Cancelled), state.last_time());
    state.into_messages().1
}
