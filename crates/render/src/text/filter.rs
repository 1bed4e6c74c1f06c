//! Takes control sequences out of a stream of text.

use std::mem;

/// The longest OSC, DCS, APC, PM or SOS string that is waited for.
const STRING_BYTES: usize = 4096;
/// The most parameter and intermediate bytes that a sequence may have.
const SEQUENCE_BYTES: u8 = 64;

/// Makes outside text safe to print on a terminal.
///
/// Escape sequences, control characters and bidirectional overrides are removed. Tabs and line
/// ends are kept, the latter as `\n`.
pub fn sanitize(text: &str) -> String {
    Filter::whole(text).replace("\r\n", "\n").replace('\r', "\n")
}

/// Whether a terminal would act on the character, or reorder the text around it.
pub(crate) fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[derive(Clone, Default)]
enum State {
    #[default]
    Text,
    Escape,
    Intermediate(u8),
    Csi(u8),
    /// The content is held, so that it can be given back as text if the string never ends.
    String(String),
}

/// Lets through text, `\t`, `\n` and `\r`. What comes out does not depend on how the input is split.
#[derive(Clone, Default)]
pub(crate) struct Filter(State);

impl Filter {
    pub(crate) fn whole(text: &str) -> String {
        let (mut filter, mut safe) = (Self::default(), String::with_capacity(text.len()));
        filter.push(text, |c| safe.push(c));
        filter.finish(|c| safe.push(c));
        safe
    }

    pub(crate) fn push(&mut self, text: &str, mut out: impl FnMut(char)) {
        for c in text.chars() {
            self.0 = match (mem::take(&mut self.0), c) {
                (State::Escape, '[') => State::Csi(0),
                (State::Escape, ']' | 'P' | 'X' | '^' | '_') => State::String(String::new()),
                (State::Escape, '!'..='/') => State::Intermediate(0),
                (State::Intermediate(n), ' '..='/') if n < SEQUENCE_BYTES => {
                    State::Intermediate(n + 1)
                }
                (State::Escape | State::Intermediate(_), '0'..='~') => State::Text,
                (State::Csi(n), ' '..='?') if n < SEQUENCE_BYTES => State::Csi(n + 1),
                (State::Csi(_), '@'..='~') | (State::String(_), '\x07' | '\u{9c}') => State::Text,
                (State::String(_), '\x1b') => State::Escape,
                (State::String(mut held), c) if !is_unsafe(c) && held.len() < STRING_BYTES => {
                    held.push(c);
                    State::String(held)
                }
                (State::String(held), c) => {
                    held.chars().for_each(&mut out);
                    begin(c, &mut out)
                }
                (_, c) => begin(c, &mut out),
            };
        }
    }

    pub(crate) fn finish(&mut self, out: impl FnMut(char)) {
        if let State::String(held) = mem::take(&mut self.0) {
            held.chars().for_each(out);
        }
    }
}

fn begin(c: char, out: &mut impl FnMut(char)) -> State {
    match c {
        '\x1b' => return State::Escape,
        '\u{9b}' => return State::Csi(0),
        '\u{90}' | '\u{98}' | '\u{9d}'..='\u{9f}' => return State::String(String::new()),
        '\t' | '\n' | '\r' => out(c),
        '\u{2028}' | '\u{2029}' => out('\n'),
        c if is_unsafe(c) => {}
        c => out(c),
    }
    State::Text
}
