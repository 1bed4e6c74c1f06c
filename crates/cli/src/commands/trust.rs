//! `runstream trust`, and the question that stands in for it on a terminal.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    os::fd::AsFd,
    path::PathBuf,
};

use runstream::Config;
use rustix::{
    process::getpgrp,
    termios::{QueueSelector, tcflush, tcgetpgrp},
};

use crate::exit::{Exit, Outcome, note};

pub(crate) const FILE_NAME: &str = "runstream.toml";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder that has the runstream.toml [default: the nearest that has one]
    #[arg(value_hint = clap::ValueHint::DirPath)]
    folder: Option<PathBuf>,
    /// Show what the file asks for and whether it is trusted, and change nothing
    #[arg(long, group = "action")]
    show: bool,
    /// Also trust whatever the file asks for later, as in a project that only you change
    #[arg(long, group = "action")]
    always: bool,
    /// Take back all trust in the folder
    #[arg(long, group = "action")]
    revoke: bool,
}

pub(crate) fn execute(args: &Args) -> Outcome {
    let named = args.folder.clone().or_else(Config::folder_above).unwrap_or_else(|| ".".into());
    let folder = match named.parent() {
        Some(folder) if named.ends_with(FILE_NAME) => folder,
        _ => &named,
    };
    if args.revoke {
        Config::revoke_trust(folder)?;
        return Ok(writeln!(io::stdout(), "The folder is not trusted.")?);
    }
    let config = Config::load(folder.join(FILE_NAME))?;
    let review = config.review()?;
    if let Some(review) = &review {
        writeln!(io::stdout(), "{}", review.describe())?;
        if !args.show {
            Config::trust(review)?;
        }
    }
    let verdict = match review {
        _ if args.always => {
            Config::trust_always(folder)?;
            "It is trusted, and so are your later changes to it."
        }
        None => "The file asks for nothing that needs trust.",
        Some(_) if config.untrusted()?.is_some() => "It is not trusted.",
        Some(_) => "It is trusted.",
    };
    Ok(writeln!(io::stdout(), "{verdict}")?)
}

/// As [`Config::discover`], but a person who is there is asked.
pub(crate) fn discover() -> Outcome<Config> {
    let Some(config) = Config::find()? else { return Ok(Config::from_env()) };
    if let Some(path) =
        config.path().filter(|path| path.is_absolute() && io::stderr().is_terminal())
    {
        note(format_args!("Using {}, as if started in its folder.", path.display()));
    }
    let Some(review) = config.untrusted()? else { return Ok(config) };
    let Some(mut keyboard) = keyboard() else { return Err(review.refusal().into()) };
    // What was typed ahead was not meant for a question that nobody had seen.
    let _ = tcflush(&keyboard, QueueSelector::IFlush);
    let (details, summary) = (review.describe(), review.summary());
    write!(io::stderr(), "{details}\nIn all, it would {summary}.\nTrust it? [y/N] ")?;
    // A terminal hands over a whole line at once, and none is longer than this.
    let mut line = [0; 4096];
    let length = keyboard.read(&mut line).unwrap_or(0);
    let answer = String::from_utf8_lossy(&line[..length]).trim().to_lowercase();
    if !matches!(answer.as_str(), "y" | "yes") {
        return Err(Exit::misused(format!(
            "{FILE_NAME} is not trusted, so nothing was started. To work here without it, pass \
             --config /dev/null."
        )));
    }
    if let Err(why) = Config::trust(&review) {
        note(format_args!("It is trusted for this once. {why}"));
    }
    Ok(config)
}

/// The terminal's input, if a person is at it and can see standard error.
fn keyboard() -> Option<File> {
    let input = match io::stdin().is_terminal() {
        true => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        false => File::open("/dev/tty"),
    };
    // A background job that read the terminal would be stopped for it.
    let is_in_background = |input: &File| tcgetpgrp(input).is_ok_and(|front| front != getpgrp());
    input.ok().filter(|input| io::stderr().is_terminal() && !is_in_background(input))
}
