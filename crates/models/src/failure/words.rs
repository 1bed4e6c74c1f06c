/// What a provider said, in lower case.
pub(crate) struct Words(String);

impl Words {
    pub(super) fn new(text: &str) -> Self {
        Self(text.to_lowercase())
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn has(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.0.contains(phrase))
    }

    pub(crate) fn has_word(&self, word: &str) -> bool {
        self.0.split(|c: char| !c.is_alphanumeric()).any(|it| it == word)
    }

    /// What follows the first of these phrases that is there.
    pub(crate) fn after(&self, phrases: &[&str]) -> Option<Self> {
        phrases.iter().find_map(|phrase| Some(Self(self.0.split_once(phrase)?.1.into())))
    }

    /// The whole numbers that stand by themselves, and so are no part of an id or a name.
    pub(crate) fn numbers(&self) -> impl Iterator<Item = u64> {
        let joins = |c: char| c.is_ascii_alphanumeric() || "_-,.".contains(c);
        self.0.split(move |c| !joins(c)).filter_map(number)
    }

    /// The number that directly follows one of these phrases.
    pub(super) fn number_after(&self, phrases: &[&str]) -> Option<u64> {
        let mut places = phrases.iter().flat_map(|phrase| self.0.split(phrase).skip(1));
        places.find_map(|rest| number(rest.trim_start().split([' ', ')', '\n', ';', '"']).next()?))
    }
}

fn number(word: &str) -> Option<u64> {
    word.trim_end_matches(['.', ',']).replace(',', "").parse().ok()
}
