//! Where a host keeps what a tool gains for a user, such as OAuth tokens.

use futures_util::future::BoxFuture;

/// Users' secrets as they stand now, for every node. `holder` is that of a run's
/// [`Secrets`](crate::Secrets), and each error is a sentence.
pub trait Vault: Send + Sync + 'static {
    /// The value of one.
    fn read<'a>(&'a self, holder: &'a str, name: &'a str) -> VaultFuture<'a, Option<String>>;

    /// Makes a change, and says whether it was made.
    fn write<'a>(
        &'a self,
        holder: &'a str,
        name: &'a str,
        change: Change<'a>,
    ) -> VaultFuture<'a, bool>;

    /// Where an OAuth server is to send this user's browser. The query that arrives there with this
    /// `state` becomes the secret `name`, and requests whose link holds the `state` are approved.
    ///
    /// `page` is the app's own, which passes the query on and must say whose browser brought it.
    fn callback(&self, holder: &str, name: &str, page: Option<&str>) -> Result<Callback, String>;
}

/// What a [`Vault`] is at work on.
pub type VaultFuture<'a, T> = BoxFuture<'a, Result<T, String>>;

/// A change to one secret.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// Gives it this value.
    Set(&'a str),
    /// Puts the second in place of the first, if it still has that.
    Replace(&'a str, &'a str),
    /// Erases it.
    Erase,
}

/// The end of an OAuth sign-in.
#[derive(Clone, Debug)]
pub struct Callback {
    /// The redirect URI: the app's page, or else the host's own address if it may use that.
    pub url: Option<String>,
    /// Cannot be guessed, and holds only letters and digits.
    pub state: String,
}
