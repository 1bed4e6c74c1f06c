//! Going on after a provider has refused the conversation, by trying one remedy after another.
//!
//! The search is not in the log. After a restart it begins again, and has lost nothing.

use std::{borrow::Cow, collections::VecDeque};

use futures_util::StreamExt;
use runstream_protocol::{Ending, ErrorInfo, EventKind, Level, Message, Role, SetAside};

use super::{
    Engine, Stop,
    draft::{Break, Draft},
    remedies::{Refused, Remedy, group},
    unless,
};
use crate::{Model, ModelError, ModelErrorKind, ModelStream, excerpt::clip};

/// How often one step is compacted because of a refusal.
const MAX_COMPACTIONS: u32 = 3;
const LONG_MESSAGE_TOKENS: u64 = 2000;
const LEFT_OUT: &str = "A part of the conversation was left out";
const NOTICE_BYTES: usize = 600;

pub(super) struct Search {
    /// The refusal that began it.
    cause: ModelError,
    /// The first is what the next attempt tries. With none, the view is sent as it is.
    plan: VecDeque<Remedy>,
    /// The kinds of refusal that have had a plan since the view last changed.
    planned: Vec<ModelErrorKind>,
    compactions: u32,
}

impl Search {
    /// Is done with the remedy in turn.
    fn advance(&mut self, was_accepted: bool) {
        if let Some(Remedy::Probe { accepted, refused, .. }) = self.plan.pop_front() {
            self.plan = if was_accepted { accepted } else { refused }.into();
        }
    }
}

impl Engine {
    fn remedy(&self) -> Option<&Remedy> {
        self.search.as_ref()?.plan.front()
    }

    pub(super) fn is_probing(&self) -> bool {
        matches!(self.remedy(), Some(Remedy::Probe { .. }))
    }

    /// The view as this attempt sends it.
    pub(super) fn messages_for(&self, model: &dyn Model) -> Cow<'_, [Message]> {
        let mut view = Cow::Borrowed(self.state.view());
        if let Some(Remedy::Without(parts) | Remedy::Probe { without: parts, .. }) = self.remedy() {
            parts.iter().for_each(|part| part.apply(view.to_mut()));
        }
        unaccepted(&view, 0, model).iter().for_each(|part| part.apply(view.to_mut()));
        view
    }

    /// Tells the user of new files that the model is known not to take. They stay in the view, for
    /// a later model that does.
    pub(super) async fn report_unaccepted_files(&mut self, model: &dyn Model) {
        let view = self.state.view();
        let new = view.iter().rposition(|message| message.role == Role::Assistant).unwrap_or(0);
        let files = unaccepted(view, new, model);
        if !files.is_empty() {
            let content = format!("{} does not take {}.", model.name(), describe(&files, view));
            self.emit(EventKind::new_log(Level::Warn, LEFT_OUT, content, None)).await;
        }
    }

    /// Moves on to the next remedy for an attempt that will not be retried as it was. With none
    /// left, it gives the error that the step fails with.
    pub(super) fn next_remedy(&mut self, error: &ModelError) -> Result<(), ModelError> {
        use ModelErrorKind::*;
        let search = self.search.take();
        let kind = match (error.kind, error.status) {
            // Firewalls forbid requests for what is in them, and credit may not cover a large one.
            (Auth, Some(403)) => InvalidRequest,
            (Quota, Some(402)) | (InvalidRequest | ContextTooLong | ContentFilter, _) => error.kind,
            (Server | Connection | Truncated | InvalidResponse | EmptyResponse, _)
                if self.agent.setup.max_retries != Some(0) =>
            {
                error.kind
            }
            _ => return Err(error.clone()),
        };
        let mut search = search.unwrap_or_else(|| {
            let (plan, planned) = (VecDeque::new(), Vec::new());
            Box::new(Search { cause: error.clone(), plan, planned, compactions: 0 })
        });
        search.advance(false);
        // One thing that is refused can hide another, which shows as another kind of refusal.
        if search.plan.is_empty() && !search.planned.contains(&kind) {
            let refused = Refused {
                view: self.state.view(),
                turn: self.state.turn_start(),
                window: self.model(self.fallback_to_use()).context_window(),
                may_shorten: self.agent.setup.compaction,
                may_compact: search.compactions < MAX_COMPACTIONS && self.can_compact(),
            };
            search.plan = refused.remedies(kind).into();
            search.planned.push(kind);
        }
        if search.plan.is_empty() {
            return Err(self.with_advice(search.cause));
        }
        self.search = Some(search);
        Ok(())
    }

    /// Names the suspects that a search may not leave out.
    fn with_advice(&self, mut error: ModelError) -> ModelError {
        let (earlier, own) = self.state.view().split_at(self.state.turn_start());
        let is_unexplained = error.kind == ModelErrorKind::InvalidRequest;
        if is_unexplained
            && own.first().is_some_and(|it| it.estimated_tokens() > LONG_MESSAGE_TOKENS)
        {
            error.message += " Your message is long, and may be too large for the model.";
        }
        let has_turns = earlier.iter().any(|message| message.role == Role::Assistant);
        if has_turns
            && !self.agent.setup.compaction
            && (is_unexplained || error.kind == ModelErrorKind::ContextTooLong)
        {
            error.message +=
                " Earlier turns may be the cause, and `compaction = false` keeps them.";
        }
        error
    }

    /// Compacts if that is the remedy in turn. A summary that failed for a passing reason must not
    /// lead to earlier turns being left out, so that ends the search.
    pub(super) async fn compact_as_remedy(&mut self) -> Result<(), Stop> {
        let Some(mut search) = self.search.take_if(|it| it.plan.front() == Some(&Remedy::Compact))
        else {
            return Ok(());
        };
        let compacted = self.compact(self.window_after_overflow()).await?;
        search.plan.pop_front();
        if compacted.has_shrunk {
            search.plan.clear();
            search.planned.clear();
            search.compactions += 1;
        } else if search.plan.is_empty() || compacted.may_work_later {
            return Err(Stop::End(Ending::failed(search.cause.into())));
        }
        self.search = Some(search);
        Ok(())
    }

    /// Reads a probe's response as far as its first content, and discards the attempt. It gives back
    /// the outcome of one that failed.
    pub(super) async fn probe(
        &mut self,
        model: &dyn Model,
        mut stream: ModelStream,
        draft: &mut Draft,
    ) -> Result<(), Break> {
        let reading = async {
            while let Some(event) = stream.next().await {
                draft.push(event?)?;
                if draft.has_begun() {
                    return Ok(());
                }
            }
            draft.complete().await?;
            draft.check_is_answer()
        };
        let outcome = unless(self.interruption(), reading).await;
        drop(stream);
        draft.forget_content();
        outcome??;
        let usage = draft.usage(model, self.attempt_tokens(), &Ok(()));
        self.search.iter_mut().for_each(|search| search.advance(true));
        let found = "The provider takes the request without the earlier parts of the conversation.";
        self.emit(EventKind::new_step_discarded(ErrorInfo::new("probe", found), 0, usage)).await;
        Ok(())
    }

    /// The size of the prompt that this attempt sends.
    pub(super) fn attempt_tokens(&self) -> u64 {
        let size = |view: &[Message]| view.iter().map(Message::estimated_tokens).sum::<u64>();
        let left_out = self.remedy().map_or(0, |_| {
            let sent = self.messages_for(&**self.model(self.fallback_to_use()));
            size(self.state.view()).saturating_sub(size(&sent))
        });
        self.prompt_tokens().saturating_sub(left_out)
    }

    /// Ends the search with a whole response, and makes lasting what that was asked without. What a
    /// fallback model refuses is not, since the first choice may be back for the next turn.
    pub(super) async fn keep_remedy(&mut self) {
        let Some(Search { cause, mut plan, .. }) = self.search.take().map(|search| *search) else {
            return;
        };
        if let Some(Remedy::Without(parts)) = plan.pop_front()
            && !parts.is_empty()
        {
            let what = describe(&parts, self.state.view());
            if self.state.fallback() > 0 {
                let content =
                    format!("The fallback model refused the request, and answered without {what}.");
                return self.emit(EventKind::new_log(Level::Warn, LEFT_OUT, content, None)).await;
            }
            let notice =
                format!("The provider refused the request, so the model no longer sees {what}.");
            self.emit(EventKind::new_context_set_aside(parts, notice, Some(cause.into()))).await;
        }
    }
}

/// The files, from message `start` on, that the model is known not to take.
fn unaccepted(view: &[Message], start: usize, model: &dyn Model) -> Vec<SetAside> {
    group(view.iter().enumerate().skip(start).flat_map(|(place, message)| {
        let files = message.files().enumerate().filter(|(_, file)| !model.accepts(file));
        files.map(move |(number, file)| (place, number, file))
    }))
}

fn describe(parts: &[SetAside], view: &[Message]) -> String {
    let mut named = Vec::new();
    for part in parts {
        match part {
            SetAside::Files { message, files } => {
                let chosen = files.iter().filter_map(|number| view[*message].files().nth(*number));
                named.extend(chosen.map(|file| format!("the file {}", file.label())));
            }
            SetAside::Text { message } if view[*message].role == Role::Tool => {
                named.extend(
                    view[*message].tool_results().map(|it| format!("a result of `{}`", it.tool)),
                );
            }
            SetAside::Text { message } => {
                named.push(format!("an earlier message of {} bytes", view[*message].text().len()));
            }
            SetAside::Messages { start, end } if end - start == 1 => {
                named.push("an earlier message".into())
            }
            SetAside::Messages { start, end } => {
                named.push(format!("{} earlier messages", end - start))
            }
            _ => named.push("its earlier reasoning".into()),
        }
    }
    clip(named.join(", "), NOTICE_BYTES, 0)
}
