//! The fold from a run's events to its state.

mod apply;
mod calls;
mod close;
mod outside;

use std::sync::{Arc, LazyLock};

use serde_json::Value;

pub use calls::{Call, CallPhase, Delegation};
pub use outside::Decided;
use outside::Outside;

use crate::{
    Ending, ErrorInfo, Event, EventKind, Finish, InputRequest, Message, MessageSource,
    ResumeReason, RunId, RunOptions, SessionId, Status, StepSettings, StopReason, Summary,
    Timestamp, Usage, estimate_tokens, legal_history,
};

/// What a run must do next, as far as its log can tell.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Ask the model.
    CallModel,
    /// Settle the open calls.
    RunTools,
    /// Tell the model that its calls to these tools were cut off.
    ReportCutOff(Vec<String>),
    /// The model has stopped. End with this reason, unless the agent has more to say to it.
    Answered(StopReason),
    /// The ending is already decided.
    End(Ending),
}

/// Everything that follows from a history and the events logged after it.
///
/// Only [`RunState::apply`] changes it. Provisional events may be left out of a log that is
/// folded; only the text and usage of a step in flight depend on them.
#[derive(Clone, Debug)]
pub struct RunState {
    run_id: RunId,
    last_seq: u64,
    last_time: Timestamp,
    /// `None` for the default ones, so that most runs stay small.
    options: Option<Box<RunOptions>>,
    context: Option<Value>,
    user: Option<String>,
    session_id: Option<SessionId>,
    /// What the model sees: the history, compacted, up to the last whole step.
    /// Shared with a request for as long as that is being sent, during which it does not change.
    view: Arc<Vec<Message>>,
    view_tokens: u64,
    view_measured: bool,
    turn_start: usize,
    new_messages: Vec<Message>,
    unanswered: Vec<Message>,
    /// The latest response's calls, until all of them have results.
    calls: Vec<Call>,
    /// The response with the open calls, then the messages that join after their results.
    deferred: Vec<Message>,
    step: Step,
    /// How the latest response ended, until something else joins the conversation.
    reply: Option<Reply>,
    cut_off: Vec<String>,
    corrections: u32,
    output: String,
    approved: Vec<String>,
    summary: Summary,
    rest: Option<ResumeReason>,
    summarised: Option<StopReason>,
    ending: Option<Ending>,
    outside: Option<Box<Outside>>,
}

#[derive(Clone, Debug, Default)]
struct Step {
    number: u32,
    answered: u32,
    in_flight: bool,
    is_last: bool,
    model: String,
    /// 0 in a log that does not give it.
    estimated_input_tokens: u64,
    text: String,
    other_bytes: usize,
    fallback: u32,
    discards: Vec<ErrorInfo>,
    compacted: bool,
    instructions: Option<Arc<str>>,
    tool_definitions: Option<Arc<str>>,
    settings: Option<Box<StepSettings>>,
}

/// What the model was given in a run's latest attempt.
#[derive(Clone, Copy, Debug)]
pub struct Given<'a> {
    /// The step's number; 0 before the first.
    pub step: u32,
    /// The model's name.
    pub model: &'a str,
    /// The instructions.
    pub instructions: &'a str,
    /// The tools, as a JSON list.
    pub tool_definitions: &'a str,
    /// Present if hooks prepared the step.
    pub settings: Option<&'a StepSettings>,
}

#[derive(Clone, Debug)]
struct Reply {
    finish: Finish,
    synthetic: bool,
    error: Option<ErrorInfo>,
}

impl RunState {
    /// The state before a run's first event.
    pub fn new(run_id: RunId, history: Vec<Message>) -> Self {
        let view = legal_history(history);
        Self {
            run_id,
            last_seq: 0,
            last_time: Timestamp::default(),
            options: None,
            context: None,
            user: None,
            session_id: None,
            view_tokens: view.iter().map(Message::estimated_tokens).sum(),
            view_measured: false,
            view: Arc::new(view),
            turn_start: 0,
            new_messages: Vec::new(),
            unanswered: Vec::new(),
            calls: Vec::new(),
            deferred: Vec::new(),
            step: Step::default(),
            reply: None,
            cut_off: Vec::new(),
            corrections: 0,
            output: String::new(),
            approved: Vec::new(),
            summary: Summary::default(),
            rest: None,
            summarised: None,
            ending: None,
            outside: None,
        }
    }

    /// Makes the run's next event, and applies it.
    pub fn append(&mut self, kind: EventKind, time: Timestamp) -> Event {
        let event = Event::new(self.last_seq.saturating_add(1), self.run_id.clone(), time, kind);
        self.apply(&event);
        event
    }

    /// What comes next. It follows from the response's content, never from its label alone.
    pub fn next(&self) -> Next {
        if let Some(ending) = self.decided_ending() {
            return Next::End(ending);
        }
        if !self.calls.is_empty() {
            return Next::RunTools;
        }
        if !self.cut_off.is_empty() {
            return Next::ReportCutOff(self.cut_off.clone());
        }
        match self.reply.as_ref().map(|reply| reply.finish) {
            None | Some(Finish::Continue) => Next::CallModel,
            Some(Finish::Length) => Next::Answered(StopReason::Length),
            Some(Finish::Refusal) => Next::Answered(StopReason::Refusal),
            Some(_) => Next::Answered(StopReason::Answer),
        }
    }

    /// Whether a steering message that came now would be answered. It would not on the last step,
    /// nor once the model has stopped, unless the run then goes on.
    pub fn takes_steering(&self) -> bool {
        !self.step.is_last && !matches!(self.next(), Next::Answered(_) | Next::End(_))
    }

    fn decided_ending(&self) -> Option<Ending> {
        if self.ending.is_some() {
            return self.ending.clone();
        }
        match (&self.reply, self.summarised) {
            (Some(Reply { error: Some(error), .. }), _) => Some(Ending::failed(error.clone())),
            (_, Some(reason)) => {
                let mut ending = Ending::because(reason);
                ending.error = (ending.status() == Status::Failed).then(|| {
                    let message = "The run failed, and its log stops before it says why.";
                    ErrorInfo::new(reason.to_string(), message)
                });
                Some(ending)
            }
            (Some(Reply { synthetic: true, .. }), _) => Some(Ending::because(StopReason::MaxSteps)),
            (Some(Reply { finish: Finish::Cancelled, .. }), _) => {
                Some(Ending::because(StopReason::Cancelled))
            }
            _ => None,
        }
    }

    /// The run's id.
    pub fn run_id(&self) -> &RunId {
        &self.run_id
    }

    /// The `seq` of the latest event; 0 before the first.
    pub fn last_seq(&self) -> u64 {
        self.last_seq
    }

    /// The time of the latest event.
    pub fn last_time(&self) -> Timestamp {
        self.last_time
    }

    /// Where the run stands. A suspended one is `Running`, since its log waits for nobody.
    pub fn status(&self) -> Status {
        match (&self.ending, self.rest) {
            (Some(ending), _) => ending.status(),
            (None, Some(ResumeReason::Input)) => Status::Paused,
            _ => Status::Running,
        }
    }

    /// How the run ended, if it has.
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    /// Whether `run_summary` has been logged, so that only `run_completed` can follow.
    pub fn is_summarised(&self) -> bool {
        self.summarised.is_some()
    }

    /// The reason to log if a loop takes up the run from here.
    pub fn resume_reason(&self) -> ResumeReason {
        self.rest.unwrap_or(ResumeReason::Crash)
    }

    /// What was set for this run alone. Its `fields` are the latest that the front end sent.
    pub fn options(&self) -> &RunOptions {
        static DEFAULT: LazyLock<RunOptions> = LazyLock::new(RunOptions::default);
        self.options.as_deref().unwrap_or(&DEFAULT)
    }

    /// The user that the run is for.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// What the model was given in the latest attempt.
    pub fn given(&self) -> Given<'_> {
        Given {
            step: self.step.number,
            model: &self.step.model,
            instructions: self.step.instructions.as_deref().unwrap_or(""),
            tool_definitions: self.step.tool_definitions.as_deref().unwrap_or("[]"),
            settings: self.step.settings.as_deref(),
        }
    }

    /// The caller's data.
    pub fn context(&self) -> Option<&Value> {
        self.context.as_ref()
    }

    /// The conversation that the run belongs to.
    pub fn session_id(&self) -> Option<&SessionId> {
        self.session_id.as_ref()
    }

    /// What the model sees next. It never holds a call without its result.
    pub fn view(&self) -> &[Message] {
        &self.view
    }

    /// [`Self::view`], in a form that can be kept without a copy.
    #[doc(hidden)]
    pub fn shared_view(&self) -> &Arc<Vec<Message>> {
        &self.view
    }

    /// The place in the view of the user's message that this run answers, or of the summary that
    /// has replaced it. All that comes before belongs to earlier turns.
    pub fn turn_start(&self) -> usize {
        self.turn_start
    }

    /// The whole steps that this run has added after its input.
    pub fn new_messages(&self) -> &[Message] {
        &self.new_messages
    }

    /// The steering messages that were logged as unanswered.
    pub fn unanswered(&self) -> &[Message] {
        &self.unanswered
    }

    /// The size of the next prompt: the last one as reported, and an estimate for what came since.
    pub fn view_tokens(&self) -> u64 {
        self.view_tokens
    }

    /// Whether [`RunState::view_tokens`] includes the instructions and tools, as it does once a
    /// provider has reported a prompt's size or the view has been compacted.
    pub fn is_view_measured(&self) -> bool {
        self.view_measured
    }

    /// The next turn's history, and the whole steps that this run added after its input.
    pub fn into_messages(self) -> (Vec<Message>, Vec<Message>) {
        (Arc::unwrap_or_clone(self.view), self.new_messages)
    }

    /// The latest response's calls, until all of them have results.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// The open requests for input, at every depth.
    pub fn pending(&self) -> Vec<InputRequest> {
        self.calls.iter().flat_map(Call::pending).collect()
    }

    /// Whether the first open call waits for input, and no other is under way. Those that have not
    /// started are waiting for their turn behind it. An outside agent waits once it has responded.
    pub fn waits_only_for_input(&self) -> bool {
        if let Some(outside) = &self.outside {
            return !outside.is_responding && self.calls.iter().any(Call::waits_only_for_input);
        }
        let mut open = self.calls.iter().filter(|call| call.is_open());
        open.next().is_some_and(Call::waits_only_for_input) && !open.any(Call::is_under_way)
    }

    /// The rules approved for good, by the run's options or by a decision at any depth.
    pub fn approved(&self) -> &[String] {
        &self.approved
    }

    /// The steps that have their response, without those of sub-agents.
    pub fn steps_answered(&self) -> u32 {
        self.step.answered
    }

    /// Which fallback model is in use; 0 for the first choice.
    pub fn fallback(&self) -> u32 {
        self.step.fallback
    }

    /// The errors of the current step's discarded attempts on the model in use.
    pub fn discards(&self) -> &[ErrorInfo] {
        &self.step.discards
    }

    /// Whether compaction was tried since the last attempt at a model call.
    pub fn just_compacted(&self) -> bool {
        self.step.compacted
    }

    /// How many notices the runtime has sent since a user last spoke or a call last ran.
    pub fn corrections(&self) -> u32 {
        self.corrections
    }

    /// The latest response's text.
    pub fn output(&self) -> &str {
        &self.output
    }

    /// Whether the attempt in flight has given text that the run's options forbid it to take back.
    pub fn is_bound_by_text(&self) -> bool {
        self.options().no_retry_after_text && !self.step.text.trim().is_empty()
    }

    /// The running totals.
    pub fn summary(&self) -> Summary {
        self.summary
    }

    /// An estimate for the model call in flight, if there is one.
    pub fn usage_in_flight(&self) -> Option<Usage> {
        let output = estimate_tokens(self.step.text.len() + self.step.other_bytes);
        let input = match self.step.estimated_input_tokens {
            0 => self.view_tokens,
            given => given,
        };
        let usage = Usage { estimated: true, ..Usage::new(input, output) };
        self.step.in_flight.then_some(usage)
    }

    /// The message that stands for everything that a summary replaced.
    pub fn summary_message(summary: &str) -> Message {
        Message::user(format!("The conversation so far, in summary:\n\n{summary}"))
    }

    fn note_user_message(&mut self, message: &Message, source: MessageSource, unanswered: bool) {
        self.unanswered.extend(unanswered.then(|| message.clone()));
        if !self.calls.is_empty() {
            return self.deferred.push(message.clone());
        }
        // The latest response stands, since it may be what decides how the run ends.
        if unanswered {
            return self.add_message(message.clone());
        }
        if source == MessageSource::Runtime {
            self.cut_off.clear();
            self.corrections += 1;
        } else {
            self.corrections = 0;
        }
        self.reply = None;
        self.add_message(message.clone());
    }

    fn view_mut(&mut self) -> &mut Vec<Message> {
        Arc::make_mut(&mut self.view)
    }

    fn add_message(&mut self, message: Message) {
        self.view_tokens = self.view_tokens.saturating_add(message.estimated_tokens());
        self.view_mut().push(message.clone());
        self.new_messages.push(message);
    }
}
