//! Finds where a client's history ends in the session's tree.
//!
//! The id of every message that a run gives a client begins with the run's id. So the ids in a
//! history say which branch it is, and no log has to be read.

use std::{collections::HashMap, ops::Range};

use runstream_host::HostError;
use runstream_protocol::{
    Message, PartKind, Role, RunId, RunState,
    api::{Parent, RunInfo},
};

use super::Thread;
use crate::{
    error::ApiError,
    formats::log::{Load, Stored, steps_of},
};

/// The most runs of a history that one request looks up one by one, from its end.
const MAX_LOOKUPS: usize = 200;

/// A message as a client holds it.
pub(in crate::formats) trait HistoryMessage: Sync {
    fn id(&self) -> &str;
    fn role(&self) -> &str;
    fn read(&self) -> Result<Message, ApiError>;
}

/// How much of its conversation a client sends.
pub(in crate::formats) enum Coverage {
    /// All of it, so it has dropped any turn that is missing.
    Whole,
    /// Perhaps only the end. If no answer is among that, it continues from here.
    Recent(Parent),
}

/// What a new run continues, and what it adds.
pub(in crate::formats) struct Turn {
    pub(in crate::formats) parent: Parent,
    pub(in crate::formats) input: Vec<Message>,
}

/// The run that gave the message with this id.
pub(in crate::formats) fn run_of(id: &str) -> Option<RunId> {
    id.split('-').next().filter(|run| run.starts_with("run_")).map(RunId::from)
}

/// A run of which the client holds messages, from the first of them to the last.
struct Answer {
    run: RunId,
    span: Range<usize>,
}

/// In the order of their first messages.
fn answers(messages: &[impl HistoryMessage]) -> Vec<Answer> {
    let (mut answers, mut places) = (Vec::<Answer>::new(), HashMap::new());
    for (at, message) in messages.iter().enumerate() {
        let Some(run) = run_of(message.id()) else { continue };
        let place = *places.entry(run.clone()).or_insert(answers.len());
        match answers.get_mut(place) {
            Some(answer) => answer.span.end = at + 1,
            None => answers.push(Answer { run, span: at..at + 1 }),
        }
    }
    answers
}

impl Thread<'_> {
    /// The turn after which the model has seen what the client holds, and no turn that it has
    /// dropped.
    pub(in crate::formats) async fn next_turn(
        &self,
        messages: &[impl HistoryMessage],
        coverage: Coverage,
    ) -> Result<Turn, ApiError> {
        let answers = answers(messages);
        let mut branch = self.last_branch(&answers).await?;
        self.add_continuations(&mut branch).await?;
        // A history that begins with an answer is the end of a longer one.
        let is_whole = matches!(coverage, Coverage::Whole)
            && answers.first().is_none_or(|first| first.span.start > 0);
        let spans: HashMap<_, _> = answers.iter().map(|it| (&it.run, it.span.clone())).collect();
        if !is_whole {
            branch.drain(..branch.iter().position(|run| spans.contains_key(run)).unwrap_or(0));
        }
        let (parent, from) = match (self.last_intact(&branch, &spans, messages).await?, coverage) {
            (Some((run, end)), _) => (Parent::Run(run), end),
            (None, Coverage::Recent(Parent::Head)) if self.latest.is_some() => {
                (Parent::Head, messages.len().saturating_sub(1))
            }
            (None, Coverage::Recent(parent)) => (parent, 0),
            (None, Coverage::Whole) => (Parent::Start, 0),
        };
        let is_first = parent.resolve(self.latest.as_ref().map(|run| &run.id)).is_none();
        let input = self.input_from(from, messages, &answers, is_first).await?;
        Ok(Turn { parent, input })
    }

    /// What the client has added since the last answer that it holds, or else its last message.
    pub(in crate::formats) fn added(
        &self,
        messages: &[impl HistoryMessage],
    ) -> Result<Vec<Message>, ApiError> {
        let last_answer = messages.iter().rposition(|message| run_of(message.id()).is_some());
        let from = last_answer.map_or(messages.len().saturating_sub(1), |at| at + 1);
        input_of(self.sendable(&messages[from..], false))
    }

    /// The last run that the client holds, if it has gone back to another branch than the latest.
    pub(in crate::formats) async fn other_branch(
        &self,
        messages: &[impl HistoryMessage],
    ) -> Result<Option<RunInfo>, HostError> {
        let Some(held) = self.last_branch(&answers(messages)).await?.pop() else { return Ok(None) };
        let latest = self.latest.as_ref().map(|run| run.id.clone());
        if self.tenant.branch(self.id, latest).await?.contains(&held) {
            return Ok(None);
        }
        self.tenant.run(&held).await.map(Some)
    }

    /// The branch that ends in the last of these answers that is on one. The others were withdrawn,
    /// or came with a history from another session.
    async fn last_branch(&self, answers: &[Answer]) -> Result<Vec<RunId>, HostError> {
        for answer in answers.iter().rev().take(MAX_LOOKUPS) {
            match self.tenant.branch(self.id, Some(answer.run.clone())).await {
                Err(HostError::UnknownSession(_)) => break,
                Err(HostError::UnknownRun(_)) => {}
                branch => return branch,
            }
        }
        Ok(Vec::new())
    }

    /// The last run of the branch up to which the client has dropped nothing, and the place of the
    /// message that follows it. Of a run that gave no answer, a client holds only its own message.
    async fn last_intact(
        &self,
        branch: &[RunId],
        spans: &HashMap<&RunId, Range<usize>>,
        messages: &[impl HistoryMessage],
    ) -> Result<Option<(RunId, usize)>, HostError> {
        let (mut intact, mut end, mut unanswered) = (None, 0, 0);
        for run in branch {
            let Some(span) = spans.get(run) else {
                if unanswered == 0 && intact.is_some() && self.is_continuation(run).await? {
                    intact = Some(run.clone());
                    continue;
                } else if self.has_answered(run).await? {
                    break;
                }
                unanswered += 1;
                continue;
            };
            let Some(between) = messages.get(end..span.start) else { break };
            let sent = between.iter().filter(|message| message.role() == "user").count();
            if unanswered > 0 && sent <= unanswered {
                break;
            }
            (intact, end, unanswered) = (Some(run.clone()), span.end, 0);
        }
        Ok(intact.map(|run| (run, end)))
    }

    async fn has_answered(&self, run: &RunId) -> Result<bool, HostError> {
        let run = self.tenant.run(run).await?;
        let has_text = run.output.is_some_and(|text| !text.trim().is_empty());
        Ok(has_text || run.summary.tool_calls > 0 || !run.status.is_finished())
    }

    /// The messages from `from` on. The session's own answers among them follow a turn that was
    /// dropped. They are copied from their logs, which have their calls and need no trust.
    async fn input_from(
        &self,
        mut from: usize,
        messages: &[impl HistoryMessage],
        answers: &[Answer],
        is_first: bool,
    ) -> Result<Vec<Message>, ApiError> {
        let mut input = Vec::new();
        for Answer { run, span } in &answers[answers.len().saturating_sub(MAX_LOOKUPS)..] {
            if let Some(before) = messages.get(from..span.start)
                && let Some(steps) = self.steps_of(run).await?
            {
                input.extend(self.sendable(before, is_first));
                input.extend(steps.into_iter().map(Ok));
                from = span.end;
            }
        }
        input.extend(self.sendable(&messages[from..], is_first));
        input_of(input)
    }

    /// `None` if the run is not one of this session's.
    async fn steps_of(&self, run: &RunId) -> Result<Option<Vec<Message>>, HostError> {
        if !self.has_run(run).await? {
            return Ok(None);
        }
        let mut log = Stored::open(self.tenant, run, Load::AnswerWithFiles).await?;
        let mut state = RunState::new(run.clone(), Vec::new());
        while let Some(event) = log.next().await? {
            state.apply(&event);
        }
        Ok(Some(steps_of(state)))
    }

    /// Reads those that the caller may send. Answers from elsewhere can come only with the first
    /// turn, and from a token only for an outside agent, which has always taken them from its page.
    fn sendable(
        &self,
        messages: &[impl HistoryMessage],
        is_first: bool,
    ) -> Vec<Result<Message, ApiError>> {
        let has_key = self.client.caller.key().is_ok();
        let sendable = messages.iter().filter(|message| match message.role() {
            "assistant" => is_first && (has_key || self.format.is_some()),
            "system" | "developer" => has_key,
            role => role == "user",
        });
        sendable.map(HistoryMessage::read).collect()
    }
}

/// A turn's input, from its messages as they were read. Clients keep a refused message and send it
/// again, so only the last can be refused. An earlier one that cannot be read is left out, with the
/// user's messages just before it, which were refused along with it.
fn input_of(mut read: Vec<Result<Message, ApiError>>) -> Result<Vec<Message>, ApiError> {
    let (last, mut input) = (read.pop().transpose()?, Vec::<Message>::new());
    for message in read {
        match message {
            Ok(message) if !is_blank(&message) => input.push(message),
            _ => while input.pop_if(|message| message.role == Role::User).is_some() {},
        }
    }
    input.extend(last);
    Ok(input)
}

pub(super) fn is_blank(message: &Message) -> bool {
    message.role == Role::User
        && message.text().trim().is_empty()
        && message.parts.iter().all(|part| match &part.kind {
            PartKind::Data(data) => data.echo,
            kind => !matches!(kind, PartKind::File(_)),
        })
}

pub(in crate::formats) fn role(name: &str) -> Role {
    match name {
        "assistant" => Role::Assistant,
        "system" | "developer" => Role::System,
        _ => Role::User,
    }
}
