//! What the mock upstream streams. The prompt of a request describes it.

use std::{fmt, str::FromStr, sync::LazyLock};

use anyhow::{Context, Error};

/// Starts a workload's name, so that it can be found in any request body.
pub(crate) const MARK: &str = "workload:";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    /// Answer text.
    Words,
    /// The arguments of one call, and then an answer of one word.
    Arguments,
    /// As [`Content::Arguments`], with ten words in each delta.
    WideArguments,
    /// As many calls as the workload has deltas, one a step, and then an answer of one word.
    Steps,
    /// Answer text in which each delta is the microsecond when it was sent, after an `@`.
    Clock,
}

#[derive(Clone, Copy)]
pub(crate) struct Workload {
    pub(crate) content: Content,
    pub(crate) deltas: u64,
    /// Between deltas; 0 is as fast as the reader takes them.
    pub(crate) gap_ms: u64,
}

impl Workload {
    pub(crate) fn burst(content: Content, deltas: u64) -> Self {
        Self { content, deltas, gap_ms: 0 }
    }

    /// At 50 deltas a second.
    pub(crate) fn paced(content: Content, deltas: u64) -> Self {
        Self { content, deltas, gap_ms: 20 }
    }

    /// The response to a request that holds this many tool results.
    pub(crate) fn response(self, results: u64) -> Self {
        match self.content {
            Content::Words | Content::Clock => self,
            Content::Arguments | Content::WideArguments if results == 0 => self,
            Content::Steps if results < self.deltas => Self::burst(Content::Arguments, STEP_WORDS),
            _ => Self::burst(Content::Words, 1),
        }
    }

    /// The text of a whole run, in its answer and its tool's arguments.
    pub(crate) fn text_bytes(self) -> u64 {
        WORD_BYTES
            * match self.content {
                Content::Words | Content::Clock => self.deltas,
                Content::Arguments => self.deltas + 1,
                Content::WideArguments => self.deltas * WIDE_WORDS + 1,
                Content::Steps => self.deltas * STEP_WORDS + 1,
            }
    }
}

const NAMES: [(Content, &str); 5] = [
    (Content::Words, "words"),
    (Content::Arguments, "arguments"),
    (Content::WideArguments, "wide"),
    (Content::Steps, "steps"),
    (Content::Clock, "clock"),
];

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = NAMES.iter().find(|(content, _)| *content == self.content).map_or("", |it| it.1);
        write!(f, "{MARK}{name}:{}:{}", self.deltas, self.gap_ms)
    }
}

impl FromStr for Workload {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut fields = text.split(':').skip(1);
        let mut next = || fields.next().context("a workload has three fields");
        let name = next()?;
        let (content, _) = NAMES.iter().find(|it| it.1 == name).context("unknown content")?;
        Ok(Self { content: *content, deltas: next()?.parse()?, gap_ms: next()?.parse()? })
    }
}

/// 4,096 made-up words of four letters, each after a space. Drawn evenly they carry 12 bits each,
/// which is no easier to compress than English tokens.
pub(crate) static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(1);
    let word = |_| [' '].into_iter().chain((0..4).map(|_| random.lowercase())).collect();
    (0..4096).map(word).collect()
});

pub(crate) fn word(random: &mut fastrand::Rng) -> &'static str {
    &WORDS[random.usize(..WORDS.len())]
}

/// A word, or one time in sixteen the end of a paragraph, which JSON has to escape.
pub(crate) fn prose(random: &mut fastrand::Rng) -> &'static str {
    if random.u8(..16) == 0 { "ed.\n\n" } else { word(random) }
}

/// Every word has this length, so a reader can check what it got.
const WORD_BYTES: u64 = 5;
pub(crate) const WIDE_WORDS: u64 = 10;
const STEP_WORDS: u64 = 20;
