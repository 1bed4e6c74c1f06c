//! Following one run: showing its events, and settling its requests for input.

use std::{
    collections::{HashMap, VecDeque},
    io::{self, Write},
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::time::{MissedTickBehavior, interval};

use super::{files, keyboard::Keyboard, prompt};
use crate::{
    AskMode, CallId, Decision, DelegationId, Event, EventKind, InputRequest, Message,
    RenderOptions, Run, StandardStream, StreamRenderer,
};

const TICK: Duration = Duration::from_millis(100);
/// Events that may wait to be shown while a question is on the screen. Then the run waits too.
const MAX_HELD: usize = 10_000;

/// A run that is being read, here or elsewhere.
pub trait Followed {
    /// The next event, or `None` when no more will come. No event is lost if the wait is abandoned.
    fn next_event(&mut self) -> impl Future<Output = Option<Event>> + Send;

    /// Decides a call. It is no fault if someone else was first.
    fn decide(&mut self, call_id: &CallId, decision: Decision) -> impl Future<Output = ()> + Send;

    /// Cancels the run, whose events then go on to its end.
    fn cancel(&mut self) -> impl Future<Output = ()> + Send;

    /// Whether a run that began with this event would wait for our decisions.
    fn waits(&self, _ask: AskMode) -> bool {
        true
    }
}

impl Followed for Run {
    async fn next_event(&mut self) -> Option<Event> {
        self.next().await?.ok()
    }

    async fn decide(&mut self, call_id: &CallId, decision: Decision) {
        let _ = self.handle().decide(call_id, decision);
    }

    async fn cancel(&mut self) {
        self.handle().cancel();
    }

    fn waits(&self, ask: AskMode) -> bool {
        ask == AskMode::Wait
    }
}

/// Where events go.
#[derive(Debug)]
pub enum Display {
    /// Through the renderer.
    Rendered(Box<StreamRenderer<StandardStream>>),
    /// To standard output, as one line of JSON each.
    Json,
}

impl Display {
    fn show(&mut self, event: &Event) -> io::Result<()> {
        match self {
            Self::Rendered(renderer) => renderer.feed(event),
            Self::Json => {
                let mut line = serde_json::to_vec(event)?;
                line.push(b'\n');
                io::stdout().write_all(&line)
            }
        }
    }

    fn with_renderer(
        &mut self,
        act: impl FnOnce(&mut StreamRenderer<StandardStream>) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Self::Rendered(renderer) => act(renderer),
            Self::Json => Ok(()),
        }
    }

    fn options(&self) -> RenderOptions {
        match self {
            Self::Rendered(renderer) => renderer.options().clone(),
            Self::Json => RenderOptions::default(),
        }
    }
}

/// Follows one run to the end of its events.
#[derive(Debug)]
pub struct Watcher {
    display: Display,
    /// The flag that takes an allow rule, to name when a call is denied for want of a terminal.
    pub allow_flag: Option<&'static str>,
    /// A request whose own rule is one of these is approved without asking.
    pub allowed: Vec<String>,
    /// Stops the terminal from echoing while the view is live. Only for a program that handles
    /// Ctrl-C, as one that is killed leaves the terminal so.
    pub mutes_keys: bool,
    /// Whether to settle requests for input. If not, they are only shown.
    pub decides: bool,
    /// Unless it has a folder, it is not used when the events are printed, which hold the files.
    pub files: files::FileSaver,
    /// Gets the run's input as it was logged, after any guardrails.
    pub input: Arc<OnceLock<Vec<Message>>>,
    /// Each with the sub-agent that made it, if one did.
    requests: VecDeque<(InputRequest, Option<String>)>,
    /// The names of those at work.
    sub_agents: HashMap<DelegationId, String>,
    held: Vec<Event>,
    is_over: bool,
    fault: Option<io::Error>,
}

impl Watcher {
    /// A watcher that decides requests, and leaves the terminal's settings alone.
    pub fn new(display: Display) -> Self {
        Self {
            display,
            allow_flag: None,
            allowed: Vec::new(),
            mutes_keys: false,
            decides: true,
            files: files::FileSaver::default(),
            input: Arc::default(),
            requests: VecDeque::new(),
            sub_agents: HashMap::new(),
            held: Vec::new(),
            is_over: false,
            fault: None,
        }
    }

    /// If the output fails, the run is cancelled and read to its end, and that failure is returned.
    pub async fn follow(mut self, run: &mut impl Followed) -> io::Result<()> {
        let keyboard = Keyboard::open();
        let mutes = self.mutes_keys && matches!(self.display, Display::Rendered(_));
        let mute = || keyboard.as_ref().filter(|_| mutes).and_then(Keyboard::mute);
        let mut muted = mute();
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut has_cancelled = false;
        while !self.is_over {
            if self.fault.is_some() && !std::mem::replace(&mut has_cancelled, true) {
                run.cancel().await;
            }
            if let Some((request, sub_agent)) = self.requests.pop_front() {
                let is_allowed =
                    request.rule.as_ref().is_some_and(|rule| self.allowed.contains(rule));
                let decision = match &keyboard {
                    _ if is_allowed => Some(Decision::approve()),
                    Some(keyboard) => {
                        drop(muted);
                        let decision =
                            self.ask(keyboard, &request, sub_agent.as_deref(), run).await;
                        muted = mute();
                        decision
                    }
                    None => Some(prompt::refuse(&request, self.allow_flag)),
                };
                if let Some(decision) = decision {
                    if matches!(decision, Decision::Approve { always: true, .. }) {
                        self.allowed.extend(request.rule);
                    }
                    run.decide(&request.call_id, decision).await;
                }
                continue;
            }
            tokio::select! {
                biased;
                _ = ticks.tick() => self.attempt(|display| display.with_renderer(StreamRenderer::tick)),
                event = run.next_event() => {
                    self.note(event.as_ref(), run);
                    event.inspect(|event| self.show(event));
                }
            }
        }
        self.attempt(|display| display.with_renderer(StreamRenderer::close));
        self.fault.map_or(Ok(()), Err)
    }

    /// Reads on while the question is open, so that other calls are not held back. Gives `None` if
    /// the request lapses first: the run was cancelled, or someone else decided.
    async fn ask(
        &mut self,
        keyboard: &Keyboard,
        request: &InputRequest,
        sub_agent: Option<&str>,
        run: &mut impl Followed,
    ) -> Option<Decision> {
        // A handler of the agent's own, or another client, may have the decision at hand.
        let mut asking = pin!(tokio::time::sleep(TICK));
        let options = self.display.options();
        let mut answer = pin!(prompt::ask(keyboard, request, sub_agent, &options));
        let mut is_shown = false;
        let decision = loop {
            tokio::select! {
                biased;
                () = &mut asking, if !is_shown => {
                    self.attempt(|display| display.with_renderer(StreamRenderer::clear_live));
                    is_shown = true;
                }
                decision = &mut answer, if is_shown => break Some(decision),
                event = run.next_event(), if self.held.len() < MAX_HELD => {
                    self.note(event.as_ref(), run);
                    let lapsed = event.as_ref().is_none_or(|event| settles(event) == Some(&request.call_id));
                    match (event, &self.display) {
                        (Some(event), Display::Rendered(_)) if is_shown => self.held.push(event),
                        (Some(event), _) => self.show(&event),
                        (None, _) => {}
                    }
                    if lapsed {
                        prompt::say(if is_shown { "\n" } else { "" });
                        break None;
                    }
                }
            }
        };
        for event in std::mem::take(&mut self.held) {
            self.show(&event);
        }
        decision
    }

    /// Keeps the list of open requests.
    fn note(&mut self, event: Option<&Event>, run: &impl Followed) {
        let Some(event) = event else {
            self.is_over = true;
            return;
        };
        if let EventKind::RunStarted { options, input, .. } = &event.kind {
            self.input.get_or_init(|| input.clone());
            self.decides &= run.waits(options.ask);
        }
        if let Some(call_id) = settles(event) {
            self.requests.retain(|(request, _)| request.call_id != *call_id);
        }
        match event.kind.innermost() {
            EventKind::DelegationStarted { delegation_id, agent, .. } => {
                self.sub_agents.insert(delegation_id.clone(), agent.clone());
            }
            EventKind::DelegationCompleted { delegation_id, .. } => {
                self.sub_agents.remove(delegation_id);
            }
            _ => {}
        }
        if let Some(request) = event.kind.input_request().filter(|_| self.decides) {
            let sub_agent = innermost_delegation(event).and_then(|id| self.sub_agents.get(id));
            self.requests.push_back((request, sub_agent.cloned()));
        }
    }

    fn show(&mut self, event: &Event) {
        self.attempt(|display| display.show(event));
        let is_rendered = matches!(self.display, Display::Rendered(_));
        if is_rendered || self.files.folder.is_some() {
            for note in self.files.save(event) {
                match is_rendered {
                    true => self.attempt(|display| display.show(&note)),
                    false => prompt::say(&format!("{note}\n")),
                }
            }
        }
    }

    fn attempt(&mut self, write: impl FnOnce(&mut Display) -> io::Result<()>) {
        if self.fault.is_none() {
            self.fault = write(&mut self.display).err();
        }
    }
}

fn innermost_delegation(event: &Event) -> Option<&DelegationId> {
    let EventKind::DelegationEvent { delegation_id, event, .. } = &event.kind else { return None };
    innermost_delegation(event).or(Some(delegation_id))
}

/// The call that needs no decision after this event.
fn settles(event: &Event) -> Option<&CallId> {
    match event.kind.innermost() {
        EventKind::InputReceived { call_id, .. }
        | EventKind::ToolCompleted { call_id, .. }
        | EventKind::ToolFailed { call_id, .. }
        | EventKind::ToolDenied { call_id, .. } => Some(call_id),
        _ => None,
    }
}
