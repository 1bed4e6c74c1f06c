//! Ending a response at the first of some texts. The loop does it, since many models refuse to.

/// Passes text through, holding back what may be the start of a stop sequence.
pub(super) struct StopSequences {
    sequences: Vec<String>,
    held: String,
    pub(super) is_met: bool,
}

impl StopSequences {
    pub(super) fn new(sequences: &[String]) -> Self {
        Self { sequences: sequences.to_vec(), held: String::new(), is_met: false }
    }

    /// The text that is now known to come before any stop sequence.
    pub(super) fn push(&mut self, text: &str) -> String {
        let mut text = std::mem::take(&mut self.held) + text;
        if let Some(start) = self.sequences.iter().filter_map(|stop| text.find(stop)).min() {
            self.is_met = true;
            text.truncate(start);
            return text;
        }
        let longest = self.sequences.iter().map(String::len).max().unwrap_or(0);
        let may_begin_one = |start: &usize| {
            let rest = text.get(*start..);
            rest.is_some_and(|rest| self.sequences.iter().any(|stop| stop.starts_with(rest)))
        };
        let start = (text.len().saturating_sub(longest)..text.len()).find(may_begin_one);
        self.held = text.split_off(start.unwrap_or(text.len()));
        text
    }

    /// What was held back, once the response has ended.
    pub(super) fn finish(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}
