//! Runs as the UI messages that a client holds once it has read their chunks.

use runstream_host::{HostError, Tenant};
use runstream_protocol::{
    Event, EventKind, Message, RunId, SessionId,
    api::{MessageQuery, Page, SessionMessage},
};
use runstream_upstream::ai_sdk::{MessageFold, to_ui_message};
use serde_json::{Value, json};

use super::answer::{Answer, Opening};
use crate::{
    error::ApiError,
    formats::{
        context,
        follow::Format,
        log::{Load, Stored, load_strings},
        thread::{Thread, run_of},
    },
    references::Expander,
};

/// The most that is read for a chat that is not paged, without its files and other long strings.
const WHOLE_CHAT_BYTES: usize = 16 << 20;

/// The run whose input has the message with this id, if the client loaded that from here.
pub(super) fn input_run(id: &str) -> Option<RunId> {
    run_of(id.strip_prefix("input-")?.split_once('-')?.1)
}

/// Gives `each` the events that a run has so far, with their chunks.
pub(super) async fn replay(
    tenant: &Tenant,
    run: &RunId,
    mut each: impl FnMut(&Event, Vec<Value>),
) -> Result<Answer, HostError> {
    let mut log = Stored::open(tenant, run, Load::AllText).await?;
    let mut answer = Answer::new(log.run(), Opening::new(run));
    while let Some(event) = log.next().await? {
        let mut frames = Vec::new();
        answer.event(&event, &mut frames).map_err(|error| HostError::Store(error.message))?;
        each(&event, frames);
    }
    Ok(answer)
}

/// The JSON of a chat's messages. One that has not been used yet has none.
///
/// It is paged only for a caller that asks for pages. A page that took a part for the whole would
/// drop the other turns from the branch with its next message.
pub(super) async fn list(
    thread: &Thread<'_>,
    id: &SessionId,
    mut query: MessageQuery,
) -> Result<String, ApiError> {
    let is_paged = query.limit.is_some() || query.cursor.is_some();
    let (tenant, mut transcript) = (thread.tenant.clone().by_reference(), Transcript::default());
    loop {
        let page = match tenant.messages(id, query.clone()).await {
            Err(HostError::UnknownSession(_)) => Page::new(Vec::new(), None),
            page => page?,
        };
        for turn in page.data.chunk_by(|one, next| one.run_id == next.run_id) {
            let run = &turn[0].run_id;
            let has_log = transcript.add_run(thread.tenant, run).await?;
            // The SDK resumes into its last message, so only the latest run's input may come last.
            if !has_log && thread.latest.as_ref().is_some_and(|latest| latest.id == *run) {
                transcript.add_waiting(thread.tenant, turn).await?;
            }
        }
        query.cursor = page.next_cursor;
        if is_paged || query.cursor.is_none() {
            let (data, cursor) = (transcript.into_json(), json!(query.cursor));
            return Ok(format!(r#"{{"data":[{data}],"next_cursor":{cursor}}}"#));
        }
        if transcript.json.len() > WHOLE_CHAT_BYTES {
            let size = WHOLE_CHAT_BYTES >> 20;
            let why = format!("The chat has over {size} MiB. Read it in pages, with `limit`.");
            return Err(ApiError::invalid(why));
        }
    }
}

/// The messages of runs that follow each other. Files stay references.
#[derive(Default)]
struct Transcript {
    /// Those that are whole, with commas between them.
    json: String,
    /// The last answer, which a run with no input continues.
    answer: Option<(RunId, MessageFold)>,
}

impl Transcript {
    /// Adds the run's input, and its answer as far as it has come. False if it has no log yet.
    async fn add_run(&mut self, tenant: &Tenant, run: &RunId) -> Result<bool, HostError> {
        let mut has_log = false;
        let answer = replay(tenant, run, |event, frames| {
            if let EventKind::RunStarted { input, .. } = &event.kind {
                has_log = true;
                self.add_input(run, input);
            }
            let (_, fold) = self.answer.get_or_insert_with(|| (run.clone(), Default::default()));
            frames.into_iter().for_each(|frame| fold.apply(frame));
        })
        .await?;
        if let (Some((_, fold)), Some(ours), true) = (&mut self.answer, answer.metadata(), has_log)
        {
            fold.apply(ours);
        }
        Ok(has_log)
    }

    /// Adds the input of a run that has no log yet, from its messages as they were read by reference.
    async fn add_waiting(
        &mut self,
        tenant: &Tenant,
        turn: &[SessionMessage],
    ) -> Result<(), HostError> {
        let input = turn.iter().filter(|it| it.waiting && it.steering_id.is_none());
        let mut input: Value = input.map(|it| json!(it.message)).collect();
        load_strings(&Expander::new(tenant), &mut input, Load::AllText).await?;
        let input: Vec<Message> = serde_json::from_value(input).unwrap_or_default();
        turn.first().into_iter().for_each(|first| self.add_input(&first.run_id, &input));
        Ok(())
    }

    fn add_input(&mut self, run: &RunId, input: &[Message]) {
        for (index, message) in input.iter().enumerate() {
            self.end_answer();
            let message =
                to_ui_message(&context::written(message), &format!("input-{index}-{run}"));
            self.push(message["parts"].get(0).is_some().then_some(message));
        }
    }

    fn end_answer(&mut self) {
        let answer = self.answer.take().and_then(|(run, fold)| fold.into_message(run.as_str()));
        self.push(answer);
    }

    fn push(&mut self, message: Option<Value>) {
        if let Some(message) = message {
            self.json.extend((!self.json.is_empty()).then_some(','));
            self.json += &message.to_string();
        }
    }

    fn into_json(mut self) -> String {
        self.end_answer();
        self.json
    }
}
