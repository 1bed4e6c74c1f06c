//! Regular expressions over a stream, with the same matches as over the whole text.
//!
//! A regex engine cannot say whether a match may still be under way at the end of its input. So
//! the patterns' automaton is also run here, byte by byte, only to find the earliest place at which
//! one could be. Everything before that place is settled, and is searched in the ordinary way.

use std::sync::Arc;

use regex_automata::{
    Input,
    meta::Regex,
    nfa::thompson::{NFA, State},
    util::primitives::StateID,
};

use super::{Scanner, patterns::OnMatch};

pub(super) struct Matcher {
    regex: Regex,
    nfa: NFA,
    /// The bytes that a match can start with.
    starts: [bool; 256],
}

impl Matcher {
    pub(super) fn new(patterns: &[impl AsRef<str>]) -> Result<Self, String> {
        if patterns.is_empty() {
            return Err("A pattern guardrail needs at least one pattern.".into());
        }
        let regex = Regex::new_many(patterns).map_err(|error| match error.syntax_error() {
            Some(why) => format!("A guardrail's pattern is not valid: {why}"),
            None => format!("A guardrail's patterns are too large: {error}"),
        })?;
        let nfa = NFA::new_many(patterns).map_err(|error| error.to_string())?;
        let mut first = Threads::new(&nfa);
        first.add(&nfa, nfa.start_anchored(), 0);
        if first.matched.is_some() {
            return Err("A guardrail's pattern matches empty text. Use `+` in place of `*`.".into());
        }
        let starts = std::array::from_fn(|byte| {
            first.live.iter().any(|(state, _)| follow(&nfa, *state, byte as u8).is_some())
        });
        Ok(Self { regex, nfa, starts })
    }
}

fn follow(nfa: &NFA, state: StateID, byte: u8) -> Option<StateID> {
    match nfa.state(state) {
        State::ByteRange { trans } => trans.matches_byte(byte).then_some(trans.next),
        State::Sparse(transitions) => transitions.matches_byte(byte),
        State::Dense(transitions) => transitions.matches_byte(byte),
        _ => None,
    }
}

/// The matches that may be under way, each with where it began, earliest first.
struct Threads {
    live: Vec<(StateID, usize)>,
    seen: Vec<bool>,
    visited: Vec<StateID>,
    stack: Vec<StateID>,
    /// Where the earliest of them that is a whole match began.
    matched: Option<usize>,
}

impl Threads {
    fn new(nfa: &NFA) -> Self {
        Self {
            live: Vec::new(),
            seen: vec![false; nfa.states().len()],
            visited: Vec::new(),
            stack: Vec::new(),
            matched: None,
        }
    }

    /// Assertions such as `\b` are taken to hold, which can only hold text back for longer.
    fn add(&mut self, nfa: &NFA, from: StateID, began: usize) {
        self.stack.push(from);
        while let Some(id) = self.stack.pop() {
            if std::mem::replace(&mut self.seen[id.as_usize()], true) {
                continue;
            }
            self.visited.push(id);
            match nfa.state(id) {
                State::Look { next, .. } | State::Capture { next, .. } => self.stack.push(*next),
                State::Union { alternates } => self.stack.extend(alternates.iter()),
                State::BinaryUnion { alt1, alt2 } => self.stack.extend([*alt1, *alt2]),
                State::Fail => {}
                state => {
                    if matches!(state, State::Match { .. }) {
                        self.matched.get_or_insert(began);
                    }
                    self.live.push((id, began));
                }
            }
        }
    }

    fn clear(&mut self) {
        self.visited.drain(..).for_each(|id| self.seen[id.as_usize()] = false);
        self.live.clear();
        self.matched = None;
    }
}

/// Positions are offsets into the whole text.
pub(super) struct Scan {
    matcher: Arc<Matcher>,
    on_match: OnMatch,
    /// The text not yet released, after at least one released character that assertions look at.
    buffer: String,
    buffer_start: usize,
    released: usize,
    threads: Threads,
    next_threads: Threads,
    /// Where the earliest possible match that has not been searched for began.
    candidate: Option<usize>,
}

impl Scan {
    pub(super) fn new(matcher: Arc<Matcher>, on_match: OnMatch) -> Self {
        Self {
            threads: Threads::new(&matcher.nfa),
            next_threads: Threads::new(&matcher.nfa),
            matcher,
            on_match,
            buffer: String::new(),
            buffer_start: 0,
            released: 0,
            candidate: None,
        }
    }

    pub(super) fn whole(mut self, text: &str) -> Result<String, String> {
        self.buffer.push_str(text);
        self.finish()
    }

    fn end(&self) -> usize {
        self.buffer_start + self.buffer.len()
    }

    fn step(&mut self, byte: u8, at: usize) {
        let nfa = &self.matcher.nfa;
        if self.matcher.starts[usize::from(byte)] {
            self.threads.add(nfa, nfa.start_anchored(), at);
        }
        for &(state, began) in &self.threads.live {
            if let Some(next) = follow(nfa, state, byte) {
                self.next_threads.add(nfa, next, began);
            }
        }
        self.threads.clear();
        std::mem::swap(&mut self.threads, &mut self.next_threads);
        self.candidate = self.candidate.into_iter().chain(self.threads.matched).min();
    }

    /// Releases the text before `settled`, and the whole of any match that begins there.
    fn release(&mut self, settled: usize, search: bool) -> Result<String, String> {
        let (mut from, settled) = (self.released - self.buffer_start, settled - self.buffer_start);
        let mut out = String::new();
        while search && from < settled {
            let found = self.matcher.regex.find(Input::new(&self.buffer).range(from..));
            let Some(found) = found.filter(|found| found.start() < settled) else { break };
            match &self.on_match {
                OnMatch::Replace(text) => out.extend([&self.buffer[from..found.start()], text]),
                OnMatch::Block(reason) => return Err(reason.clone()),
            }
            from = found.end();
        }
        let to = from.max(settled);
        out.push_str(&self.buffer[from..to]);
        self.released = self.buffer_start + to;
        // Dropping only when it halves the buffer keeps the cost of a long hold linear.
        let spent = self.buffer.floor_char_boundary(to.saturating_sub(1));
        if spent > self.buffer.len() / 2 {
            self.buffer.drain(..spent);
            self.buffer_start += spent;
        }
        Ok(out)
    }

    /// Runs the automaton again from the end of a match. Threads that began inside the match are
    /// void, and may have stood in for later ones that reached the same state.
    fn restart(&mut self) {
        self.threads.clear();
        self.candidate = None;
        for at in self.released..self.end() {
            self.step(self.buffer.as_bytes()[at - self.buffer_start], at);
        }
    }
}

impl Scanner for Scan {
    fn push(&mut self, text: &str) -> Result<String, String> {
        for (at, byte) in (self.end()..).zip(text.bytes()) {
            self.step(byte, at);
        }
        self.buffer.push_str(text);
        let settled = self.threads.live.first().map_or(self.end(), |&(_, began)| began);
        let search = self.candidate.is_some_and(|began| began < settled);
        let out = self.release(settled, search)?;
        if search {
            self.restart();
        }
        Ok(out)
    }

    fn finish(&mut self) -> Result<String, String> {
        let out = self.release(self.end(), true);
        self.restart();
        out
    }
}
