//! The log of a run that took place outside any host, as a producer.

use std::vec;

use futures_util::{
    FutureExt,
    future::BoxFuture,
    stream::{self, Iter},
};
use runstream_protocol::{
    CallId, Ending, ErrorInfo, Event, EventKind, Message, RunOptions, RunState,
};
use runstream_store::StoredCommand;
use serde_json::Value;
use tokio::time::Instant;

use super::{Job, Producer, Production, Start};

/// It has no provisional events, and need not reach the run's end.
pub(crate) struct Recorded(pub(crate) Vec<Event>);

type Replay = Iter<vec::IntoIter<Result<Event, ErrorInfo>>>;

impl Producer for Recorded {
    fn start(&self, job: Job) -> Box<dyn Production> {
        let mut state = RunState::new(job.run, job.history);
        let mut events: Vec<_> =
            self.0.iter().map(|event| state.append(event.kind.clone(), event.time)).collect();
        if let Some(last) = self.0.last() {
            let cause = ErrorInfo::new("interrupted", "The process ended before the run did.");
            events.extend(state.close(Ending::failed(cause), last.time));
        }
        let stored = if let Start::Resume(stored) = job.start { stored.len() } else { 0 };
        let replay: Replay =
            stream::iter(events.into_iter().skip(stored).map(Ok).collect::<Vec<_>>());
        Box::new(replay)
    }

    fn check_options(&self, _: &RunOptions) -> Result<(), String> {
        Ok(())
    }

    fn takes_no_input(&self) -> bool {
        false
    }

    fn follows_branches(&self) -> bool {
        false
    }

    fn check_arguments(&self, _: &RunState, _: &CallId, _: &Value) -> Result<(), String> {
        Err("The run is over.".into())
    }

    fn unanswered(&self, _: Message, _: Instant) -> BoxFuture<'_, Vec<EventKind>> {
        std::future::ready(Vec::new()).boxed()
    }
}

impl Production for Replay {
    fn command(&mut self, command: StoredCommand) -> Result<(), StoredCommand> {
        Err(command)
    }

    fn take_answered(&mut self, _: &RunState) -> Vec<u64> {
        Vec::new()
    }

    fn suspend(&mut self) {}
}
