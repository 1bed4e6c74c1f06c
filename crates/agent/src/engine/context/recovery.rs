//! Going on after a provider has refused the conversation, by trying one reduction after another.
//!
//! The recovery is not in the log. After a restart it begins again, and has lost nothing.

use std::{collections::VecDeque, sync::Arc};

use futures_util::StreamExt;
use runstream_protocol::{Ending, ErrorInfo, EventKind, Level, Message, Role, SetAside};

use super::reductions::{Reduction, RefusedRequest, group};
use crate::{
    Model, ModelError, ModelErrorKind, ModelStream,
    engine::{
        Engine, Stop,
        model_call::{AttemptError, ResponseBuilder},
        unless,
    },
    excerpt::clip,
};

/// How often one step is compacted because of a refusal.
const MAX_COMPACTIONS: u32 = 3;
const LONG_MESSAGE_TOKENS: u64 = 2000;
const LEFT_OUT: &str = "A part of the conversation was left out";
const NOTICE_BYTES: usize = 600;

pub(crate) struct Recovery {
    /// The refusal that began it.
    cause: ModelError,
    /// The first is what the next attempt tries. With none, the view is sent as it is.
    plan: VecDeque<Reduction>,
    /// The kinds of refusal that have had a plan since the view last changed.
    planned: Vec<ModelErrorKind>,
    compactions: u32,
}

impl Recovery {
    /// Moves past the current reduction.
    fn advance(&mut self, was_accepted: bool) {
        if let Some(Reduction::Probe { accepted, refused, .. }) = self.plan.pop_front() {
            self.plan = if was_accepted { accepted } else { refused }.into();
        }
    }
}

impl Engine {
    fn reduction(&self) -> Option<&Reduction> {
        self.recovery.as_ref()?.plan.front()
    }

    pub(crate) fn is_probing(&self) -> bool {
        matches!(self.reduction(), Some(Reduction::Probe { .. }))
    }

    /// What this attempt leaves out of the view, in the order in which it is to be applied.
    pub(crate) fn left_out(&self, model: &dyn Model) -> Vec<SetAside> {
        let mut parts = match self.reduction() {
            Some(Reduction::Without(parts) | Reduction::Probe { without: parts, .. }) => {
                parts.clone()
            }
            _ => Vec::new(),
        };
        parts.extend(unaccepted(&self.view_without(&parts), 0, model));
        parts
    }

    /// The view as this attempt sends it.
    pub(crate) fn messages_for(&self, model: &dyn Model) -> Arc<Vec<Message>> {
        self.view_without(&self.left_out(model))
    }

    fn view_without(&self, parts: &[SetAside]) -> Arc<Vec<Message>> {
        let mut view = self.state.shared_view().clone();
        parts.iter().for_each(|part| part.apply(Arc::make_mut(&mut view)));
        view
    }

    /// Tells the user of new files that the model is known not to take. They stay in the view, for
    /// a later model that does.
    pub(crate) async fn report_unaccepted_files(&mut self, model: &dyn Model) {
        let view = self.state.view();
        let new = view.iter().rposition(|message| message.role == Role::Assistant).unwrap_or(0);
        let files = unaccepted(view, new, model);
        if !files.is_empty() {
            let content = format!("{} does not take {}.", model.name(), describe(&files, view));
            self.emit(EventKind::new_log(Level::Warn, LEFT_OUT, content, None)).await;
        }
    }

    /// Moves on to the next reduction for an attempt that will not be retried as it was. With none
    /// left, it gives the error that the step fails with.
    pub(crate) fn next_reduction(&mut self, error: &ModelError) -> Result<(), ModelError> {
        use ModelErrorKind::*;
        let recovery = self.recovery.take();
        let kind = match (error.kind, error.status) {
            // Firewalls forbid requests for what is in them, and credit may not cover a large one.
            (Auth, Some(403)) => InvalidRequest,
            (Quota, Some(402)) | (InvalidRequest | ContextTooLong | ContentFilter, _) => error.kind,
            (Server | Connection | Truncated | InvalidResponse | EmptyResponse, _)
                if self.agent.spec.max_retries != Some(0) =>
            {
                error.kind
            }
            _ => return Err(error.clone()),
        };
        let mut recovery = recovery.unwrap_or_else(|| {
            let (plan, planned) = (VecDeque::new(), Vec::new());
            Box::new(Recovery { cause: error.clone(), plan, planned, compactions: 0 })
        });
        recovery.advance(false);
        // One thing that is refused can hide another, which shows as another kind of refusal.
        if recovery.plan.is_empty() && !recovery.planned.contains(&kind) {
            let refused = RefusedRequest {
                view: self.state.view(),
                turn: self.state.turn_start(),
                window: self.model(self.fallback_to_use()).context_window(),
                may_shorten: self.agent.spec.compaction,
                may_compact: recovery.compactions < MAX_COMPACTIONS && self.can_compact(),
            };
            recovery.plan = refused.plan(kind).into();
            recovery.planned.push(kind);
        }
        if recovery.plan.is_empty() {
            return Err(self.with_advice(recovery.cause));
        }
        self.recovery = Some(recovery);
        Ok(())
    }

    /// Names the suspects that a recovery may not leave out.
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
            && !self.agent.spec.compaction
            && (is_unexplained || error.kind == ModelErrorKind::ContextTooLong)
        {
            error.message +=
                " Earlier turns may be the cause, and `compaction = false` keeps them.";
        }
        error
    }

    /// Compacts if that is the current reduction. A summary that failed for a passing reason must not
    /// lead to earlier turns being left out, so that ends the recovery.
    pub(crate) async fn compact_to_recover(&mut self) -> Result<(), Stop> {
        let Some(mut recovery) =
            self.recovery.take_if(|it| it.plan.front() == Some(&Reduction::Compact))
        else {
            return Ok(());
        };
        let compacted = self.compact(self.window_after_overflow()).await?;
        recovery.plan.pop_front();
        if compacted.has_shrunk {
            recovery.plan.clear();
            recovery.planned.clear();
            recovery.compactions += 1;
        } else if recovery.plan.is_empty() || compacted.may_work_later {
            return Err(Stop::End(Ending::failed(recovery.cause.into())));
        }
        self.recovery = Some(recovery);
        Ok(())
    }

    /// Reads a probe's response as far as its first content, and discards the attempt. It gives back
    /// the outcome of one that failed.
    pub(crate) async fn probe(
        &mut self,
        model: &dyn Model,
        mut stream: ModelStream,
        response: &mut ResponseBuilder,
    ) -> Result<(), AttemptError> {
        let reading = async {
            while let Some(event) = stream.next().await {
                response.push(event?)?;
                if response.has_begun() {
                    return Ok(());
                }
            }
            response.complete().await?;
            response.check_is_answer()
        };
        let outcome = unless(self.interruption(), reading).await;
        drop(stream);
        response.forget_content();
        outcome??;
        let usage = response.usage(model, self.attempt_tokens(), &Ok(()));
        self.recovery.iter_mut().for_each(|recovery| recovery.advance(true));
        let found = "The provider takes the request without the earlier parts of the conversation.";
        self.emit(EventKind::new_step_discarded(ErrorInfo::new("probe", found), 0, usage)).await;
        Ok(())
    }

    /// The size of the prompt that this attempt sends.
    pub(crate) fn attempt_tokens(&self) -> u64 {
        let size = |view: &[Message]| view.iter().map(Message::estimated_tokens).sum::<u64>();
        let left_out = self.reduction().map_or(0, |_| {
            let sent = self.messages_for(&**self.model(self.fallback_to_use()));
            size(self.state.view()).saturating_sub(size(&sent))
        });
        self.prompt_tokens().saturating_sub(left_out)
    }

    /// Ends the recovery with a whole response, and makes lasting what that was asked without. What a
    /// fallback model refuses is not, since the first choice may be back for the next turn.
    pub(crate) async fn keep_reduction(&mut self) {
        let Some(Recovery { cause, mut plan, .. }) = self.recovery.take().map(|recovery| *recovery)
        else {
            return;
        };
        if let Some(Reduction::Without(parts)) = plan.pop_front()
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
