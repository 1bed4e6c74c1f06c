//! How a command ends.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use runstream::{ConfigError, sanitize};

pub(crate) const CANCELLED: u8 = 130;

pub(crate) type Outcome<T = ()> = Result<T, Exit>;

/// Any ending but success.
#[derive(Debug)]
pub(crate) enum Exit {
    /// The work failed, for this reason.
    Failed(String),
    /// The work failed, and the output has said why.
    FailedAsShown,
    /// The call or the configuration is wrong, for this reason.
    Misused(String),
    /// The user stopped it, or closed its output.
    Cancelled,
}

impl Exit {
    pub(crate) fn misused(why: impl Display) -> Self {
        Self::Misused(why.to_string())
    }
}

impl From<ConfigError> for Exit {
    fn from(error: ConfigError) -> Self {
        Self::misused(error)
    }
}

impl From<io::Error> for Exit {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::Cancelled,
            _ => Self::Failed(format!("Cannot write the output: {error}.")),
        }
    }
}

/// Writes a line to standard error, which may be closed.
pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", sanitize(&text.to_string()));
}

pub(crate) fn report(outcome: Outcome) -> ExitCode {
    if let Err(Exit::Failed(why) | Exit::Misused(why)) = &outcome {
        note(format_args!("error: {why}"));
    }
    ExitCode::from(match outcome {
        Ok(()) => 0,
        Err(Exit::Failed(_) | Exit::FailedAsShown) => 1,
        Err(Exit::Misused(_)) => 2,
        Err(Exit::Cancelled) => CANCELLED,
    })
}
