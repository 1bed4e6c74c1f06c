//! Joins the notifications of a transaction whose words were too long for one. Each piece starts with
//! its number and a space, and the last has the number 0.

use std::borrow::Cow;

/// Several times the words of the largest commit. Any role that may connect can send pieces.
const MAX_BYTES: usize = 4 << 20;

/// The text so far. It is `None` before a first piece, and once it has grown too long.
#[derive(Default)]
pub(super) struct Pieces(Option<String>);

#[derive(Debug, PartialEq)]
pub(super) enum Joined<'a> {
    Whole(Cow<'a, str>),
    Unfinished,
    /// The words were too long, or their first piece was not heard. So the node must read what it may have missed.
    Lost,
}

impl Pieces {
    pub(super) fn add<'a>(&mut self, payload: &'a str) -> Joined<'a> {
        let piece =
            payload.split_once(' ').and_then(|(number, text)| Some((number.parse().ok()?, text)));
        let Some((number, text)): Option<(u32, _)> = piece else {
            return Joined::Whole(payload.into());
        };
        let before = if number == 1 { Some(String::new()) } else { self.0.take() };
        self.0 = before.filter(|it| it.len() + text.len() <= MAX_BYTES).map(|it| it + text);
        match number {
            0 => self.0.take().map_or(Joined::Lost, |words| Joined::Whole(words.into())),
            _ => Joined::Unfinished,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_past_the_limit_are_dropped_and_the_next_words_are_whole() {
        let (mut pieces, text) = (Pieces::default(), "x".repeat(7900));
        for number in 1..1000 {
            assert_eq!(pieces.add(&format!("{number} {text}")), Joined::Unfinished);
            assert!(pieces.0.as_ref().is_none_or(|held| held.len() <= MAX_BYTES));
        }
        assert_eq!(pieces.add("0 q"), Joined::Lost);

        assert_eq!(pieces.add("1 q s"), Joined::Unfinished);
        assert_eq!(pieces.add("0 12"), Joined::Whole("q s12".into()));
        assert_eq!(pieces.add("q s12"), Joined::Whole("q s12".into()));
    }
}
