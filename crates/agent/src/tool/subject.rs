use std::path::PathBuf;

use crate::permission::{Caution, Consent};

/// What a call acts on, in the terms that permission rules match.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subject {
    /// The whole of it, such as a command line or a path relative to the root. An allow rule with
    /// no wildcard that equals this always allows the call.
    pub text: String,
    /// The things it does, such as each command of a pipeline. Every one must match an allow rule,
    /// and a deny or ask rule applies if it matches any.
    pub parts: Vec<String>,
    /// Other spellings, which only deny and ask rules are tried on: a command without its folder,
    /// say, or a path before its links are followed.
    pub aliases: Vec<String>,
    /// It does more than `parts` says, as a redirection does, so matching them does not allow it.
    pub exceeds_parts: bool,
    /// What it does cannot be told from its text. Matching `parts` does not allow it, and it is
    /// put to a person if the tool has any deny or ask rule that it might be slipping past.
    pub opaque: bool,
    pub(crate) place: Option<Place>,
    pub(crate) kind: Option<String>,
    pub(crate) caution: Option<Caution>,
}

/// Where a file or folder is. Every path is absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) root: PathBuf,
    pub(crate) real: PathBuf,
    pub(crate) written: PathBuf,
    pub(crate) is_folder: bool,
}

impl Subject {
    /// A subject that is its own only part.
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        let parts = vec![text.clone()];
        Self {
            text,
            parts,
            aliases: Vec::new(),
            exceeds_parts: false,
            opaque: false,
            place: None,
            kind: None,
            caution: None,
        }
    }

    /// Has the call ask, unless an allow rule whose pattern does not start with `*` covers it.
    /// `why` is a sentence or two for whoever is asked.
    #[must_use]
    pub fn needs_narrow_rule(self, why: impl Into<String>) -> Self {
        self.needs(Consent::NarrowRule, why.into())
    }

    /// Has the call ask, unless an allow rule names this very subject, with no wildcard.
    #[must_use]
    pub fn needs_exact_rule(self, why: impl Into<String>) -> Self {
        self.needs(Consent::ExactRule, why.into())
    }

    /// Has the call ask each time, whatever the allow rules and earlier approvals say.
    #[must_use]
    pub fn needs_person(self, why: impl Into<String>) -> Self {
        self.needs(Consent::Person, why.into())
    }

    /// Has "always" cover all that this pattern matches, such as `cargo test*`, in place of this
    /// subject alone. It counts only if the pattern covers the call, and lifts no ask rule.
    #[must_use]
    pub fn of_kind(self, pattern: impl Into<String>) -> Self {
        Self { kind: Some(pattern.into()), ..self }
    }

    fn needs(mut self, consent: Consent, why: String) -> Self {
        self.caution = self.caution.max(Some(Caution { consent, why }));
        self
    }

    /// Has patterns read as paths that start at `root`. `real` has no links, and `written` is the
    /// path before they were followed. All three are absolute, with no `.` or `..`.
    #[must_use]
    pub fn at(self, root: PathBuf, real: PathBuf, written: PathBuf, is_folder: bool) -> Self {
        Self { place: Some(Place { root, real, written, is_folder }), ..self }
    }
}
