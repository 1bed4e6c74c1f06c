//! The runs and sessions that one WebSocket follows.

use std::collections::HashMap;

use bytes::Bytes;
use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, AbortHandle, BoxStream, SelectAll},
};
use runstream_host::{HostError, Reader, SessionReader};
use runstream_protocol::{RunId, SessionId};
use serde_json::json;

use super::messages::ServerMessage;
use crate::{
    error::{ApiError, Code},
    fairness::{Admission, Permit},
    references::Expander,
    routes::events::with_events,
    sse,
};

const MAX_SUBSCRIPTIONS: usize = 1_000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Topic {
    Run(RunId),
    Session(SessionId),
}

enum Update {
    Messages(Vec<Bytes>),
    End(Topic, Option<HostError>),
}

pub(super) struct Subscriptions {
    expander: Expander,
    streams: SelectAll<BoxStream<'static, Update>>,
    handles: HashMap<Topic, (AbortHandle, Permit)>,
}

impl Subscriptions {
    pub(super) fn new(expander: Expander) -> Self {
        Self { expander, streams: SelectAll::new(), handles: HashMap::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.handles.is_empty()
    }

    pub(super) fn contains(&self, topic: &Topic) -> bool {
        self.handles.contains_key(topic)
    }

    pub(super) fn make_room(&self, admission: &Admission) -> Result<Permit, ApiError> {
        if self.handles.len() < MAX_SUBSCRIPTIONS {
            return admission.subscription();
        }
        let message =
            format!("One WebSocket follows at most {MAX_SUBSCRIPTIONS} runs and sessions.");
        Err(ApiError::new(Code::TooManySubscriptions, message))
    }

    pub(super) fn add_run(&mut self, reader: Reader, permit: Permit) {
        let (id, expander) = (reader.run().id.clone(), self.expander.clone());
        let fields = format!(r#""type":"events","run_id":{}"#, json!(id));
        let messages = sse::batches(reader)
            .map_ok(move |batch| messages(&expander, batch.iter(), |_| fields.clone()));
        self.add(Topic::Run(id), permit, messages);
    }

    pub(super) fn add_session(&mut self, id: SessionId, reader: SessionReader, permit: Permit) {
        let expander = self.expander.clone();
        let fields = format!(r#""type":"session_events","session_id":{}"#, json!(id));
        let messages = sse::session_batches(reader).map_ok(move |batch| {
            messages(&expander, batch.iter(), |cursor| format!(r#"{fields},"cursor":"{cursor}""#))
        });
        self.add(Topic::Session(id), permit, messages);
    }

    fn add(
        &mut self,
        topic: Topic,
        permit: Permit,
        messages: impl Stream<Item = Result<Vec<Bytes>, HostError>> + Send + 'static,
    ) {
        let (name, end) = (topic.clone(), Update::End(topic.clone(), None));
        let updates = messages.map(move |next| {
            next.map_or_else(|error| Update::End(name.clone(), Some(error)), Update::Messages)
        });
        let (updates, handle) = stream::abortable(updates.chain(stream::iter([end])));
        self.streams.push(updates.boxed());
        self.handles.insert(topic, (handle, permit));
    }

    pub(super) fn remove(&mut self, topic: &Topic) {
        if let Some((handle, _)) = self.handles.remove(topic) {
            handle.abort();
        }
    }

    /// The next messages of any subscription, which may hold references. `None` at once if there is
    /// no subscription. Nothing is lost if the wait is abandoned.
    pub(super) async fn next(&mut self) -> Option<Vec<Bytes>> {
        let (topic, error) = match self.streams.next().await? {
            Update::Messages(messages) => return Some(messages),
            Update::End(topic, error) => (topic, error.map(|error| ApiError::from(error).error)),
        };
        self.remove(&topic);
        let end = match topic {
            Topic::Run(run_id) => ServerMessage::End { run_id, error },
            Topic::Session(session_id) => ServerMessage::SessionEnd { session_id, error },
        };
        Some(vec![end.to_json()])
    }
}

/// A batch as messages, each with the `fields` for its last cursor.
fn messages<'a, C: Copy>(
    expander: &Expander,
    batch: impl Iterator<Item = (C, &'a [u8])>,
    fields: impl Fn(C) -> String,
) -> Vec<Bytes> {
    let events: Vec<_> = batch.collect();
    let groups = expander.groups(&events);
    groups.filter_map(|group| Some(with_events(&fields(group.last()?.0), group).into())).collect()
}
