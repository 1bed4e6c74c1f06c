//! What reaches a live run from outside. A run and its sub-agents share one inbox.

use std::{
    collections::{HashMap, VecDeque},
    panic::AssertUnwindSafe,
    sync::Arc,
    task::Waker,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use runstream_protocol::{
    CallId, Decision, InputReason, InputRequest, Message, Role, legal_history,
};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::{Refused, Steering, agent::InputHandler, check_answer, permission::Rule};

const MAX_WAITING_MESSAGES: usize = 64;

pub(crate) struct Inbox {
    handler: Option<InputHandler>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: HashMap<CallId, OpenRequest>,
    decisions: HashMap<CallId, Decision>,
    steering: VecDeque<QueuedSteering>,
    steering_closed: bool,
    /// How many steering inputs have been taken. Each is known by its number.
    steering_count: u64,
    approved: Vec<Rule>,
    /// The whole tree of runs is polled by one task, so one waker serves them all.
    waker: Option<Waker>,
}

struct OpenRequest {
    reason: InputReason,
    /// The request, if it has a form that an answer must fit.
    form: Option<Box<InputRequest>>,
    handler: Option<AbortOnDropHandle<()>>,
}

struct QueuedSteering {
    number: u64,
    /// The loop has begun to log it, so it can no longer be withdrawn.
    is_read: bool,
    messages: Vec<Message>,
    receipt: oneshot::Sender<Result<(), Refused>>,
}

impl State {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    fn is_being_decided(&self, request: &InputRequest) -> bool {
        self.decisions.contains_key(&request.call_id)
            || self.open.get(&request.call_id).is_some_and(|open| open.handler.is_some())
    }
}

impl Inbox {
    pub(crate) fn new(handler: Option<InputHandler>, pending: &[InputRequest]) -> Self {
        let inbox = Self { handler, state: Mutex::default() };
        pending.iter().for_each(|request| inbox.open(request));
        inbox
    }

    /// From now on, a decision on this request is taken.
    pub(crate) fn open(&self, request: &InputRequest) {
        let form = request.prompt.schema.as_ref().map(|_| Box::new(request.clone()));
        let open = OpenRequest { reason: request.reason, form, handler: None };
        self.state.lock().open.insert(request.call_id.clone(), open);
    }

    /// Puts a request to the agent's handler, unless it has been decided already.
    pub(crate) fn ask_handler(self: &Arc<Self>, request: InputRequest) {
        let mut state = self.state.lock();
        let (Some(handler), Some(open)) = (&self.handler, state.open.get_mut(&request.call_id))
        else {
            return;
        };
        let (inbox, handler) = (self.clone(), handler.clone());
        open.handler = Some(AbortOnDropHandle::new(crate::caller::spawn(async move {
            let (asked, call_id, reason) =
                (request.clone(), request.call_id.clone(), request.reason);
            let fits = |reply: &Decision| reply.fits(reason) && check_answer(&asked, reply).is_ok();
            let decision =
                match AssertUnwindSafe(async { handler(request).await }).catch_unwind().await {
                    Ok(Some(unfit)) if !fits(&unfit) => Some(Decision::deny(format!(
                        "The input handler gave no fit reply to a {reason}."
                    ))),
                    Ok(decision) => decision,
                    Err(_) => Some(Decision::deny("The input handler panicked.")),
                };
            if decision.is_none_or(|decision| inbox.decide(&call_id, decision).is_err()) {
                let mut state = inbox.state.lock();
                state.open.entry(call_id).and_modify(|open| open.handler = None);
                state.wake();
            }
        })));
    }

    pub(crate) fn decide(&self, call_id: &CallId, decision: Decision) -> Result<(), Refused> {
        let mut state = self.state.lock();
        let open = state.open.get(call_id).ok_or_else(|| Refused::NotPending(call_id.clone()))?;
        if !decision.fits(open.reason) {
            return Err(Refused::WrongAction(open.reason));
        }
        if let Decision::Approve { arguments: Some(value), .. }
        | Decision::Answer { output: value, .. } = &decision
            && crate::nesting::nests_too_deep(value)
        {
            return Err(Refused::TooDeep);
        }
        if decision
            .fields()
            .is_some_and(|fields| fields.values().any(crate::nesting::nests_too_deep))
        {
            return Err(Refused::TooDeep);
        }
        if let Some(form) = &open.form {
            check_answer(form, &decision).map_err(Refused::DoesNotFit)?;
        }
        state.open.remove(call_id);
        state.decisions.insert(call_id.clone(), decision);
        state.wake();
        Ok(())
    }

    pub(crate) fn has_decision(&self, call_id: &CallId) -> bool {
        self.state.lock().decisions.contains_key(call_id)
    }

    /// It stays until it is settled, so that no stop can lose it.
    pub(crate) fn peek_decision(&self, call_id: &CallId) -> Option<Decision> {
        self.state.lock().decisions.get(call_id).cloned()
    }

    pub(crate) fn settle_decision(&self, call_id: &CallId) {
        self.state.lock().decisions.remove(call_id);
    }

    /// From now on, no decision on these requests is taken.
    pub(crate) fn withdraw(&self, requests: &[InputRequest]) {
        let mut state = self.state.lock();
        requests.iter().for_each(|request| drop(state.open.remove(&request.call_id)));
    }

    /// Has `waker` woken by the next change. Look at the inbox only after this, or one may be missed.
    pub(crate) fn watch(&self, waker: &Waker) {
        self.state.lock().waker = Some(waker.clone());
    }

    /// Whether a decision on any of these has come, or a handler is working on one.
    pub(crate) fn expects_decision(&self, pending: &[InputRequest]) -> bool {
        let state = self.state.lock();
        pending.iter().any(|request| state.is_being_decided(request))
    }

    /// Refuses all input from now on, unless some is waiting to be read.
    pub(crate) fn close_if_empty(&self) -> bool {
        let mut state = self.state.lock();
        let empty = state.steering.is_empty() && state.decisions.is_empty();
        if empty {
            state.steering_closed = true;
            state.open.clear();
        }
        empty
    }

    /// Refuses all input from now on.
    pub(crate) fn close(&self) {
        self.close_steering();
        self.state.lock().open.clear();
    }

    /// Closes the inbox for good, and gives back the steering messages that were never logged.
    pub(crate) fn close_and_drain(&self) -> Vec<Message> {
        self.close();
        self.state.lock().steering.drain(..).flat_map(|steer| steer.messages).collect()
    }

    pub(crate) fn close_steering(&self) {
        self.state.lock().steering_closed = true;
    }

    pub(crate) fn steer(&self, messages: Vec<Message>) -> Result<Steering, Refused> {
        let from_user = messages.iter().all(|message| message.role == Role::User);
        let messages = legal_history(messages);
        let mut state = self.state.lock();
        if state.steering_closed {
            Err(Refused::Stopped)
        } else if !from_user || messages.is_empty() {
            Err(Refused::NotAUserMessage)
        } else if state.steering.len() >= MAX_WAITING_MESSAGES {
            Err(Refused::Full(MAX_WAITING_MESSAGES))
        } else {
            let (receipt, receiver) = oneshot::channel();
            state.steering_count += 1;
            let number = state.steering_count;
            state.steering.push_back(QueuedSteering { number, is_read: false, messages, receipt });
            Ok(Steering { number, receipt: receiver })
        }
    }

    /// True if the steering input was still waiting, and now never joins.
    pub(crate) fn withdraw_steering(&self, number: u64) -> bool {
        let steering = &mut self.state.lock().steering;
        let place = steering.iter().position(|steer| steer.number == number && !steer.is_read);
        place.and_then(|place| steering.remove(place)).is_some()
    }

    /// The oldest steering input. It stays until it is settled, so that no stop can lose it.
    pub(super) fn peek_steering(&self) -> Option<Vec<Message>> {
        let mut state = self.state.lock();
        let steer = state.steering.front_mut()?;
        steer.is_read = true;
        Some(steer.messages.clone())
    }

    pub(super) fn settle_steering(&self, outcome: Result<(), Refused>) {
        if let Some(steer) = self.state.lock().steering.pop_front() {
            steer.receipt.send(outcome).ok();
        }
    }

    /// Adds rules that stand approved for the whole tree of runs.
    pub(crate) fn approve(&self, rules: impl IntoIterator<Item = Rule>) {
        self.state.lock().approved.extend(rules);
    }

    pub(crate) fn with_approved<T>(&self, read: impl FnOnce(&[Rule]) -> T) -> T {
        read(&self.state.lock().approved)
    }
}
