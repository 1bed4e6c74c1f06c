//! Finds where a page's history ends in the session's tree, when its ids are the agent's own.

use std::collections::HashSet;

use runstream_host::{HostError, Tenant};
use runstream_protocol::{EventKind, RunId, api::RunQuery};
use runstream_upstream::ag_ui::{UserDetails, frame_of, text};
use serde_json::Value;

use super::Written;
use crate::formats::{
    ag_ui::request::{AgUiRequest, Held},
    log::{Load, Stored},
    thread::HistoryMessage,
};

/// The most runs whose logs one request searches, from the newest.
const MAX_RUNS: usize = 200;

/// What a run's log says of the messages that a page holds.
pub(super) struct Survey {
    run: RunId,
    /// The id and the text of the message that it answers.
    input: (String, String),
    /// The ids of the messages that it gave.
    ids: HashSet<String>,
    /// That of its latest message which a page sends back.
    last: Option<String>,
    /// Its latest `RUN_FINISHED`.
    pub(super) finished: Value,
}

impl Survey {
    pub(super) async fn of(tenant: &Tenant, run: &RunId) -> Result<Self, HostError> {
        let mut survey = Self {
            run: run.clone(),
            input: Default::default(),
            ids: HashSet::new(),
            last: None,
            finished: Value::Null,
        };
        let mut log = Stored::open(tenant, run, Load::AllText).await?;
        while let Some(event) = log.next().await? {
            match &event.kind {
                EventKind::RunStarted { input, .. } => {
                    let Some(last) = input.last() else { continue };
                    survey.input = (UserDetails::of(last).fields.id().into(), last.text());
                }
                EventKind::Data { data, .. } => {
                    frame_of(data).into_iter().for_each(|it| survey.read(it))
                }
                _ => {}
            }
        }
        Ok(survey)
    }

    fn read(&mut self, frame: &Value) {
        match text(frame, "type") {
            "TEXT_MESSAGE_START" | "REASONING_MESSAGE_START" | "TOOL_CALL_RESULT" => {
                self.add(text(frame, "messageId"));
            }
            "TOOL_CALL_START" => {
                self.add(frame["parentMessageId"].as_str().unwrap_or(text(frame, "toolCallId")));
            }
            // It has the earlier runs' messages too. One that has not changed is only an id.
            "MESSAGES_SNAPSHOT" => {
                let entries = frame["messages"].as_array().map_or(&[][..], Vec::as_slice);
                let is_input = |entry: &Value| entry["role"] == "user" || *entry == *self.input.0;
                let turn = entries.iter().rposition(is_input).map_or(0, |at| at + 1);
                self.last = entries.last().and_then(Value::as_str).map(str::to_owned);
                for message in
                    entries[turn..].iter().filter(|it| it.is_object() && it["role"] != "activity")
                {
                    self.add(text(message, "id"));
                }
            }
            "RUN_FINISHED" => self.finished = frame.clone(),
            _ => {}
        }
    }

    fn add(&mut self, id: &str) {
        self.ids.insert(id.into());
        self.last = Some(id.into());
    }

    pub(super) fn began_with(&self, message: &Held) -> bool {
        let said = || Written::Message(message).read().ok().map(|message| message.text());
        self.input.0 == message.id() && said().as_ref() == Some(&self.input.1)
    }

    /// Whether a page with these messages has read the run as far as it goes.
    pub(super) fn is_held_by(&self, messages: &[Held]) -> bool {
        self.last.as_ref().is_none_or(|last| messages.iter().any(|message| message.id() == last))
    }

    pub(super) fn gave(&self, message: &Held) -> bool {
        let id = message.id();
        self.ids.contains(id)
            || id.strip_prefix(self.run.as_str()).is_some_and(|it| it.starts_with("-m"))
    }

    /// The place of the last of these messages that is the run's. Its input counts only before the
    /// last answer, as a message after that is to be answered anew.
    fn place_in(&self, messages: &[Held], last_answer: usize) -> Option<usize> {
        let is_input = |message: &Held| !message.id().is_empty() && message.id() == self.input.0;
        let given = messages.iter().rposition(|message| self.gave(message));
        given.or_else(|| messages[..last_answer].iter().rposition(is_input))
    }
}

/// The run that the page's new messages follow, and the place of its last message in the history.
/// It is nearly always the latest run, or the one before.
pub(super) async fn last_answer(
    tenant: &Tenant,
    request: &AgUiRequest,
    latest: Option<Survey>,
) -> Result<Option<(RunId, usize)>, HostError> {
    let is_answer = |message: &Held| matches!(message.role(), "assistant" | "reasoning");
    let (Some(latest), Some(end)) = (latest, request.messages.iter().rposition(is_answer)) else {
        return Ok(None);
    };
    let place = |survey: Survey| Some((survey.place_in(&request.messages, end)?, survey.run));
    let latest_run = latest.run.clone();
    let mut found = place(latest);
    if found.as_ref().is_none_or(|(at, _)| *at < end) {
        let mut query = RunQuery::default();
        (query.session_id, query.limit) = (Some(request.thread_id.clone()), Some(MAX_RUNS as u32));
        let own = tenant.runs(query).await?.data.into_iter().filter(|run| !run.withdrawn);
        // A fork's branch begins with runs of another session.
        let branch = tenant.branch(&request.thread_id, None).await?.into_iter().rev();
        let mut seen = HashSet::from([latest_run]);
        let runs = own.map(|run| run.id).chain(branch).filter(|run| seen.insert(run.clone()));
        for run in runs.take(MAX_RUNS).collect::<Vec<_>>() {
            let Some(next) = place(Survey::of(tenant, &run).await?) else { continue };
            let best = found.take().filter(|best| best.0 >= next.0).unwrap_or(next);
            if found.insert(best).0 >= end {
                break;
            }
        }
    }
    Ok(found.map(|(at, run)| (run, at)))
}
