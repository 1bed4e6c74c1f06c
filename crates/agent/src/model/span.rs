//! How a model says which of its words a source supports.

use std::ops::Range;

/// A place in a response's text, which is that of all its blocks as the model wrote them. Providers
/// count in different ways, and the loop makes code points of each. A place that is not in the text
/// counts as [`Span::All`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Span {
    /// The text as a whole.
    All,
    /// These bytes of UTF-8.
    Bytes(Range<usize>),
    /// Unicode code points.
    Chars {
        /// The byte that they are counted from.
        from: usize,
        /// The code points.
        range: Range<usize>,
    },
    /// UTF-16 code units, as in JavaScript.
    Utf16 {
        /// The byte that they are counted from.
        from: usize,
        /// The code units.
        range: Range<usize>,
    },
    /// These words.
    Words {
        /// The words.
        text: String,
        /// If they come more than once, those that begin nearest to this byte.
        near: usize,
    },
    /// Each place where the text has this mark, such as `[1]`.
    Marks(String),
}

impl Span {
    /// The bytes of `text` that it stands for.
    pub(crate) fn find(&self, text: &str) -> Vec<Range<usize>> {
        let places = |words| text.match_indices(words).map(|(at, words)| at..at + words.len());
        let found = match self {
            Self::All => None,
            Self::Bytes(range) => counted(text, 0, range, char::len_utf8),
            Self::Chars { from, range } => counted(text, *from, range, |_| 1),
            Self::Utf16 { from, range } => counted(text, *from, range, char::len_utf16),
            Self::Words { text: words, .. } | Self::Marks(words) if words.is_empty() => None,
            Self::Words { text, near } => places(text).min_by_key(|it| it.start.abs_diff(*near)),
            Self::Marks(mark) => return places(mark).collect(),
        };
        found.into_iter().collect()
    }

    /// The same place, in the text that is left without its first `bytes`.
    pub(crate) fn without_first(self, bytes: usize) -> Self {
        let less = |at: usize| at.checked_sub(bytes);
        let moved = match self {
            Self::Bytes(range) => {
                less(range.start).zip(less(range.end)).map(|(a, b)| Self::Bytes(a..b))
            }
            Self::Chars { from, range } => less(from).map(|from| Self::Chars { from, range }),
            Self::Utf16 { from, range } => less(from).map(|from| Self::Utf16 { from, range }),
            Self::Words { text, near } => less(near).map(|near| Self::Words { text, near }),
            other => Some(other),
        };
        moved.unwrap_or(Self::All)
    }
}

/// An end inside a character, or past the text, moves to the end of that.
fn counted(
    text: &str,
    from: usize,
    range: &Range<usize>,
    units: fn(char) -> usize,
) -> Option<Range<usize>> {
    let rest = text.get(from..).filter(|_| range.start <= range.end)?;
    let byte = |wanted: usize| {
        let mut passed = 0;
        for (at, character) in rest.char_indices() {
            if passed >= wanted {
                return Some(from + at);
            }
            passed += units(character);
        }
        (passed >= wanted).then_some(text.len())
    };
    Some(byte(range.start)?..byte(range.end).unwrap_or(text.len()))
}
