//! Finding the model's words again in a text that guardrails have changed.

use std::ops::Range;

/// How many bytes beside a place are looked for, in turn, to find it again.
const ANCHORS: [usize; 2] = [24, 6];

/// The text as the model wrote it, kept only from where it differs from what was shown.
#[derive(Default)]
pub(super) struct Original {
    /// How many bytes the two begin with in common.
    same: usize,
    rest: String,
    has_changed: bool,
}

impl Original {
    pub(super) fn note_written(&mut self, text: &str) {
        self.rest.push_str(text);
    }

    pub(super) fn note_shown(&mut self, text: &str) {
        self.has_changed |= !self.rest.starts_with(text);
        if !self.has_changed {
            self.rest.drain(..text.len());
            self.same += text.len();
        }
    }

    pub(super) fn text(&self, shown: &str) -> String {
        [shown.get(..self.same).unwrap_or_default(), &self.rest].concat()
    }
}

pub(super) struct Rewrite<'a> {
    written: &'a str,
    shown: &'a str,
    /// How many bytes the two have in common at their starts, and at their ends.
    head: usize,
    tail: usize,
}

impl<'a> Rewrite<'a> {
    pub(super) fn new(written: &'a str, shown: &'a str) -> Self {
        let same = |pair: &(u8, u8)| pair.0 == pair.1;
        let head = written.bytes().zip(shown.bytes()).take_while(same).count();
        let ends = written.bytes().rev().zip(shown.bytes().rev()).take_while(same).count();
        let tail = ends.min(written.len().min(shown.len()) - head);
        Self { written, shown, head, tail }
    }

    /// Where these bytes of the written text are in the shown one. `None` if that is not certain.
    pub(super) fn range(&self, range: Range<usize>) -> Option<Range<usize>> {
        let found = self.place(range.start)?..self.place(range.end)?;
        self.shown.get(found.clone()).map(|_| found)
    }

    fn place(&self, at: usize) -> Option<usize> {
        let from_end = self.written.len() - at;
        if at <= self.head {
            return Some(at);
        } else if from_end <= self.tail {
            return Some(self.shown.len() - from_end);
        }
        ANCHORS.iter().find_map(|size| {
            let before = self.written.ceil_char_boundary(at.saturating_sub(*size))..at;
            let after = at..self.written.floor_char_boundary(at + size);
            let by_before = self.find(before.clone()).map(|start| start + before.len());
            by_before.or_else(|| self.find(after))
        })
    }

    /// Where some written words begin in the shown text, if that has them just as often.
    fn find(&self, words: Range<usize>) -> Option<usize> {
        let wanted = self.written.get(words.clone()).filter(|it| !it.is_empty())?;
        let starts = |text: &str| text.match_indices(wanted).map(|it| it.0).collect::<Vec<_>>();
        let (written, shown) = (starts(self.written), starts(self.shown));
        let number = written.iter().position(|start| *start == words.start)?;
        (written.len() == shown.len()).then(|| shown[number])
    }
}
