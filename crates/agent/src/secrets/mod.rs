//! The credentials of the user that a run is for.

mod events;
mod mask;
mod vault;

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fmt,
    sync::{Arc, OnceLock},
};

use mask::Mask;
pub(crate) use mask::MaskedStream;
pub use vault::{Callback, Change, Vault, VaultFuture};

/// One user's secrets, by name. They are given to a run, and are never logged or shown to a model.
#[derive(Clone, Default)]
#[must_use]
pub struct Secrets(Option<Arc<Held>>);

#[derive(Clone, Default)]
struct Held {
    holder: Arc<str>,
    values: BTreeMap<String, Result<String, String>>,
    /// Made when it is first needed.
    mask: OnceLock<Mask>,
    vault: Option<Arc<dyn Vault>>,
}

/// A secret is needed, and the run's user has none of that name that can be used. A tool that
/// returns this fails with `missing_secret`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct MissingSecret(pub String);

impl Secrets {
    /// The shortest secret that can be masked. To hide anything shorter would garble ordinary text.
    pub const MIN_BYTES: usize = 4;

    pub(crate) const NONE: Self = Self(None);

    /// None yet, of the one whom `holder` names. Runs with different holders share no connection
    /// that a secret has opened.
    pub fn of(holder: impl Into<Arc<str>>) -> Self {
        Self(Some(Arc::new(Held { holder: holder.into(), ..Held::default() })))
    }

    /// Adds one.
    pub fn with(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.insert(name.into(), Ok(value.into()))
    }

    /// Adds one that is stored and cannot be read, for this reason.
    pub fn with_unreadable(self, name: impl Into<String>, why: impl Into<String>) -> Self {
        self.insert(name.into(), Err(why.into()))
    }

    fn insert(mut self, name: String, value: Result<String, String>) -> Self {
        let held = Arc::make_mut(self.0.get_or_insert_default());
        held.values.insert(name, value);
        held.mask.take();
        self
    }

    /// Says where a host keeps them.
    #[doc(hidden)]
    pub fn in_vault(mut self, vault: Arc<dyn Vault>) -> Self {
        Arc::make_mut(self.0.get_or_insert_default()).vault = Some(vault);
        self
    }

    /// Where they are kept, if the run is a host's.
    #[doc(hidden)]
    pub fn vault(&self) -> Option<&Arc<dyn Vault>> {
        self.0.as_ref()?.vault.as_ref()
    }

    /// Whose they are.
    pub fn holder(&self) -> &str {
        self.0.as_ref().map_or("", |held| &held.holder)
    }

    /// The value of one, or a sentence that says why there is none.
    pub fn get(&self, name: &str) -> Result<&str, String> {
        match self.0.as_ref().and_then(|held| held.values.get(name)) {
            Some(Ok(value)) => Ok(value),
            Some(Err(why)) => Err(format!("The user's secret `{name}` cannot be read. {why}")),
            None => Err(format!("The run's user has no secret `{name}`.")),
        }
    }

    /// The value of one, without white space around it, if it can be sent in an HTTP header.
    #[doc(hidden)]
    pub fn header_value(&self, name: &str) -> Result<&str, MissingSecret> {
        let value = self.get(name).map_err(MissingSecret)?.trim();
        match !value.is_empty() && value.bytes().all(|it| it == b' ' || it.is_ascii_graphic()) {
            true => Ok(value),
            false => Err(MissingSecret(format!(
                "The user's secret `{name}` cannot be sent in a header: it is blank, or holds a \
                 line break or a character that is not ASCII."
            ))),
        }
    }

    /// Refuses what cannot be a secret's name. It is never quoted, since it may be the secret.
    #[doc(hidden)]
    pub fn check_name(name: &str) -> Result<(), &'static str> {
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
        match is_word && starts_well && name.len() <= 128 {
            true => Ok(()),
            false => Err("a secret's name has up to 128 letters, digits and `_`, and starts with \
                no digit; give the name, such as CRM_TOKEN, and never the secret itself"),
        }
    }

    /// The text with `[redacted]` in place of each secret of 4 bytes or more, be it as it is, or
    /// as JSON, a URL or base64 would write it. A run does this to all that its tools give it.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.masker().map_or(Cow::Borrowed(text), |mask| mask.apply(text))
    }

    /// As [`Secrets::mask`], for text that was cut short, and so may end in a part of a secret.
    #[doc(hidden)]
    pub fn mask_start(&self, text: &str) -> String {
        MaskedStream::new(self).push(text).into_owned()
    }

    pub(crate) fn mask_in_place(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    /// Whether `after` holds a secret more often than `before` does.
    pub(crate) fn is_added(&self, before: &str, after: &str) -> bool {
        self.masker().is_some_and(|mask| mask.find(after).len() > mask.find(before).len())
    }

    /// Whether there is nothing to mask.
    pub(crate) fn is_empty(&self) -> bool {
        self.masker().is_none()
    }

    fn masker(&self) -> Option<&Mask> {
        let held = self.0.as_ref().filter(|held| !held.values.is_empty())?;
        Some(held.mask.get_or_init(|| Mask::new(held.values.values().flatten())))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.iter().flat_map(|held| held.values.keys())).finish()
    }
}
