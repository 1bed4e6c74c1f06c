//! A run as a chat completion.

use std::{collections::HashSet, time::Duration};

use runstream_protocol::{
    CallId, ErrorInfo, Event, EventKind, InputRequest, Message, RunId, StopReason, Usage,
    api::RunInfo,
};
use serde_json::{Value, json};

use super::{
    call_id::{Asked, Fingerprint, Origin},
    common::url_citation,
    errors::{cancelled, error_body, status_of},
};
use crate::formats::{
    follow::{End, Format},
    usage_of,
};

/// How long calls that wait behind the caller's are kept for its results.
const TIME_FOR_RESULTS: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Copy)]
pub(super) struct Delivery {
    pub(super) streamed: bool,
    pub(super) with_usage: bool,
    /// The answer must fit a schema, so no text is sent until it is known to.
    pub(super) only_output: bool,
    /// The caller takes one call at a time.
    pub(super) one_call: bool,
}

/// Streamed, its frames are chunks. Otherwise its one frame is the whole completion.
pub(super) struct Completion {
    run: RunId,
    /// The events up to this one were in earlier responses.
    after: u64,
    request: Fingerprint,
    model: String,
    created: i64,
    delivery: Delivery,
    /// Text has been sent: at all, in this step, and since the latest `assistant_message`. An
    /// outside agent's step can have several of those.
    has_spoken: bool,
    step_has_spoken: bool,
    attempt_has_spoken: bool,
    is_outside: bool,
    /// They go out together at the end, since clients cannot join lists of them.
    annotations: Vec<Value>,
    images: Vec<Value>,
    /// The code points of content that have been sent.
    sent: usize,
    /// A step's leading white space, which is not sent until it is known to begin an answer.
    blank: String,
    last_text: String,
    asked: Asked,
    /// The calls that have no result.
    open: HashSet<CallId>,
    usage: Usage,
}

/// The format has no finish reason for a run that failed or was cancelled.
pub(super) fn failure(end: &End) -> Option<ErrorInfo> {
    match end {
        End::Failed(error) => Some(error.clone()),
        End::Stopped(StopReason::Cancelled) => Some(cancelled()),
        _ => None,
    }
}

impl Completion {
    pub(super) fn new(run: &RunInfo, after: u64, request: Fingerprint, delivery: Delivery) -> Self {
        Self {
            run: run.id.clone(),
            after,
            request,
            model: run.agent.clone(),
            created: run.created_at.unix_millis() / 1000,
            delivery,
            has_spoken: false,
            step_has_spoken: false,
            attempt_has_spoken: false,
            is_outside: false,
            annotations: Vec::new(),
            images: Vec::new(),
            sent: 0,
            blank: String::new(),
            last_text: String::new(),
            asked: Asked::default(),
            open: HashSet::new(),
            usage: Usage::default(),
        }
    }

    fn frame(&self, choices: Value, usage: Value) -> Value {
        let object =
            if self.delivery.streamed { "chat.completion.chunk" } else { "chat.completion" };
        // Clients merge messages that have one id.
        let part = if self.after == 0 { String::new() } else { format!("-{}", self.after) };
        let mut frame = json!({
            "id": format!("chatcmpl-{}{part}", self.run),
            "object": object,
            "created": self.created,
            "model": self.model,
        });
        frame["choices"] = choices;
        if self.delivery.with_usage {
            frame["usage"] = usage;
        }
        frame
    }

    fn chunk(&self, delta: Value, finish: Option<&str>) -> Value {
        let choice = json!({"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish});
        self.frame(Value::Array(vec![choice]), Value::Null)
    }

    fn say(&mut self, text: &str, frames: &mut Vec<Value>) {
        if !self.delivery.streamed || self.delivery.only_output || text.is_empty() {
            return;
        }
        if !self.step_has_spoken && text.trim().is_empty() {
            return self.blank.push_str(text);
        }
        let gap = if self.has_spoken && !self.step_has_spoken { "\n\n" } else { "" };
        let blank = std::mem::take(&mut self.blank);
        let content = format!("{gap}{blank}{text}");
        self.sent += content.chars().count();
        frames.push(self.chunk(json!({"content": content}), None));
        (self.has_spoken, self.step_has_spoken, self.attempt_has_spoken) = (true, true, true);
    }

    /// Keeps the sources and images of a message whose text is now the end of the content.
    fn attach(&mut self, message: &Message) {
        let sources = message.sources();
        if !sources.is_empty() {
            let said = message.text().chars().count();
            let whole = match self.delivery {
                Delivery { only_output: true, .. } => said,
                Delivery { streamed: true, .. } => self.sent,
                _ => self.last_text.chars().count(),
            };
            let cited = sources.iter().filter_map(|source| url_citation(source, said, whole));
            self.annotations
                .extend(cited.map(|it| json!({"type": "url_citation", "url_citation": it})));
        }
        let images = message.files().filter(|file| file.media_type.starts_with("image/"));
        self.images.extend(
            images.map(|it| json!({"type": "image_url", "image_url": {"url": it.data_url()}})),
        );
    }

    /// Content that is only the last step's text has no place for the sources of earlier steps.
    fn forget_places(&mut self) {
        for fields in self.annotations.iter_mut().map(|it| &mut it["url_citation"]) {
            (fields["start_index"], fields["end_index"]) = (0.into(), 0.into());
        }
    }

    fn take_attachments(&mut self) -> serde_json::Map<String, Value> {
        let lists = [("annotations", &mut self.annotations), ("images", &mut self.images)];
        let filled = lists.into_iter().filter(|(_, list)| !list.is_empty());
        filled.map(|(name, list)| (name.into(), std::mem::take(list).into())).collect()
    }

    /// The calls that the caller is given now.
    fn given<'a>(&self, end: &'a End) -> &'a [InputRequest] {
        match end {
            End::Paused(pending) if self.delivery.one_call => pending.get(..1).unwrap_or_default(),
            End::Paused(pending) => pending,
            _ => &[],
        }
    }

    fn call(&self, request: &InputRequest) -> Value {
        let index = self.asked.0.iter().position(|id| *id == request.call_id).unwrap_or(usize::MAX);
        let id = Origin { run: self.run.clone(), request: self.request, index }.to_id();
        let function = json!({"name": request.tool, "arguments": request.arguments.to_string()});
        json!({"id": id, "type": "function", "function": function})
    }

    fn track(&mut self, event: &Event) {
        self.asked.note(event);
        match &event.kind {
            EventKind::RunStarted { format, .. } => self.is_outside = format.is_some(),
            EventKind::AssistantMessage { message, .. } => {
                self.open.extend(message.tool_calls().map(|call| call.call_id.clone()));
            }
            EventKind::ToolCompleted { call_id, .. }
            | EventKind::ToolFailed { call_id, .. }
            | EventKind::ToolDenied { call_id, .. } => drop(self.open.remove(call_id)),
            _ => {}
        }
    }

    fn usage(&self) -> Value {
        json!({
            "prompt_tokens": self.usage.input_tokens,
            "completion_tokens": self.usage.output_tokens,
            "total_tokens": self.usage.total_tokens(),
            "prompt_tokens_details": {"cached_tokens": self.usage.cache_read_tokens},
            "completion_tokens_details": {"reasoning_tokens": self.usage.reasoning_tokens},
        })
    }
}

impl Format for Completion {
    fn begin(&mut self, frames: &mut Vec<Value>) {
        if self.delivery.streamed {
            frames.push(self.chunk(json!({"role": "assistant", "content": ""}), None));
        }
    }

    fn event(&mut self, event: &Event, frames: &mut Vec<Value>) -> Result<(), ErrorInfo> {
        self.track(event);
        if event.seq <= self.after {
            return Ok(());
        }
        self.usage += usage_of(event);
        if event.kind.voids_attempt() {
            self.blank.clear();
            // Text that has been sent cannot be taken back, so it is not tried again.
            if self.attempt_has_spoken {
                return Err(match &event.kind {
                    EventKind::StepDiscarded { error, .. } => error.clone(),
                    _ => ErrorInfo::new("truncated", "The answer was cut off by a restart."),
                });
            }
        }
        match &event.kind {
            EventKind::TextDelta { text, .. } => self.say(text, frames),
            EventKind::StepStarted { continues: false, .. } => {
                (self.step_has_spoken, self.last_text) = (false, String::new());
                if self.delivery.only_output || !self.delivery.streamed {
                    self.forget_places();
                }
            }
            EventKind::AssistantMessage { message, .. } => {
                if !self.delivery.only_output {
                    self.last_text += &message.text();
                }
                if !self.attempt_has_spoken {
                    self.blank.clear();
                    self.say(&message.text(), frames);
                }
                self.attach(message);
                self.attempt_has_spoken = false;
                self.step_has_spoken &= self.is_outside;
            }
            EventKind::RunCompleted { output, .. } => self.last_text.clone_from(output),
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, end: &End, frames: &mut Vec<Value>) {
        if let Some(error) = failure(end) {
            return frames.push(error_body(status_of(&error), &error));
        }
        let finish = match end {
            End::Paused(_) => "tool_calls",
            End::Stopped(StopReason::Length | StopReason::MaxSteps) => "length",
            End::Stopped(StopReason::Refusal) => "content_filter",
            _ => "stop",
        };
        let (attachments, pending) = (self.take_attachments(), self.given(end));
        let calls = pending.iter().map(|request| self.call(request));
        if self.delivery.streamed {
            if self.delivery.only_output && !self.last_text.is_empty() {
                frames.push(self.chunk(json!({"content": self.last_text}), None));
            }
            frames.extend((!attachments.is_empty()).then(|| self.chunk(attachments.into(), None)));
            for (index, mut call) in calls.enumerate() {
                call["index"] = index.into();
                frames.push(self.chunk(json!({"tool_calls": [call]}), None));
            }
            frames.push(self.chunk(json!({}), Some(finish)));
            frames.extend(self.delivery.with_usage.then(|| self.frame(json!([]), self.usage())));
        } else {
            let content = Some(&self.last_text).filter(|it| !it.is_empty() || pending.is_empty());
            let mut message = json!({"role": "assistant", "content": content, "refusal": null});
            if !pending.is_empty() {
                message["tool_calls"] = calls.collect();
            }
            attachments.into_iter().for_each(|(name, list)| message[name] = list);
            let choice =
                json!({"index": 0, "message": message, "logprobs": null, "finish_reason": finish});
            frames.push(self.frame(json!([choice]), self.usage()));
        }
    }

    /// The request with the results starts a new run, unless more calls of the step wait for them.
    fn time_to_return(&self, end: &End) -> Option<Duration> {
        let given = self.given(end);
        let waits = |id: &CallId| given.iter().all(|request| request.call_id != *id);
        let goes_on = !given.is_empty() && self.open.iter().any(waits);
        Some(if goes_on { TIME_FOR_RESULTS } else { Duration::ZERO })
    }
}
