//! Trust for a `runstream.toml` that was found, not named: it may have come with a clone.

mod grants;
mod harmless;
mod record;

use std::{
    fmt::Write,
    path::{Path, PathBuf},
};

use self::{grants::Grant, record::Record};
use super::{Config, ConfigError, FILE_NAME};

/// What a file asks for beyond what is harmless.
pub struct Review {
    file: PathBuf,
    folder: PathBuf,
    /// Those that are not trusted yet, or all of them.
    grants: Vec<Grant>,
    was_trusted: bool,
}

impl Review {
    /// Every setting that needs trust, under what it does. No character of it acts on a terminal.
    pub fn describe(&self) -> String {
        let file = printable(&self.file.to_string_lossy());
        let mut text = match self.was_trusted {
            true => format!("{file} has changed since you trusted it.\n"),
            false => format!("{file} needs your trust.\n"),
        };
        for alike in self.grants.chunk_by(|a, b| a.effect == b.effect) {
            let _ = writeln!(text, "\nIt would {}:", alike[0].effect.phrase());
            for line in alike.iter().flat_map(Grant::shown_lines) {
                let _ = writeln!(text, "  │ {}", printable(line));
            }
        }
        text
    }

    /// The effects in our own words alone, which no padding in the file can push off the screen.
    pub fn summary(&self) -> String {
        let mut phrases: Vec<_> = self.grants.iter().rev().map(|it| it.effect.phrase()).collect();
        phrases.dedup();
        match phrases.split_last() {
            Some((last, [])) => (*last).into(),
            Some((last, others)) => format!("{} and {last}", others.join(", ")),
            None => String::new(),
        }
    }

    /// The error for when nobody can be asked. It quotes no value, as it may go to a log.
    pub fn refusal(&self) -> ConfigError {
        let state = if self.was_trusted { "has changed since it was" } else { "is not" };
        ConfigError::new(format!(
            "{} {state} trusted, and it would {}. See how with `runstream trust --show`. To \
             accept that, run `runstream trust` in {}, or name the file: with --config, or by its \
             path in a program.",
            printable(&self.file.to_string_lossy()),
            self.summary(),
            printable(&self.folder.to_string_lossy()),
        ))
    }
}

/// Spells out each character that would not show as itself.
fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

fn real_folder(folder: &Path) -> Result<PathBuf, ConfigError> {
    let real = Path::new(".").join(folder).canonicalize();
    real.map_err(|why| ConfigError::new(format!("Cannot find {}: {why}.", folder.display())))
}

#[doc(hidden)]
impl Config {
    /// The folder above the current one that has the nearest `runstream.toml`, if that is not in the
    /// current one.
    pub fn folder_above() -> Option<PathBuf> {
        let has_file = |folder: &Path| folder.join(FILE_NAME).symlink_metadata().is_ok();
        let mut folders = runstream_tools::enclosing_folders(".".as_ref()).into_iter().skip(1);
        folders.find(|folder| has_file(folder)).filter(|_| !has_file("".as_ref()))
    }

    /// The nearest `runstream.toml`, if there is one, before any check of trust.
    pub fn find() -> Result<Option<Self>, ConfigError> {
        let found_in = Self::folder_above();
        let path = found_in.clone().unwrap_or_default().join(FILE_NAME);
        let mut config = path.symlink_metadata().ok().map(|_| Self::load(&path)).transpose()?;
        if let Some(config) = &mut config {
            config.overrides.found_in = found_in;
        }
        Ok(config)
    }

    /// Refuses a file that asks for more than its folder is trusted with.
    pub fn require_trust(self) -> Result<Self, ConfigError> {
        self.untrusted()?.map_or(Ok(self), |review| Err(review.refusal()))
    }

    /// All that the file needs trust for, whether or not it has it.
    pub fn review(&self) -> Result<Option<Review>, ConfigError> {
        let Some(path) = self.path() else { return Ok(None) };
        let folder = real_folder(&self.resolve_path(""))?;
        let grants = grants::of(&self.source, &folder)?;
        let file = folder.join(path.file_name().unwrap_or_default());
        Ok((!grants.is_empty()).then_some(Review { file, folder, grants, was_trusted: false }))
    }

    /// What the file needs trust for, and does not have it.
    pub fn untrusted(&self) -> Result<Option<Review>, ConfigError> {
        let Some(mut review) = self.review()? else { return Ok(None) };
        if let Some(trust) = Record::read()?.of(&review.folder) {
            if trust.covers_any_version_of(&review.file) {
                return Ok(None);
            }
            review.grants.retain(|grant| !trust.covers(grant));
            review.was_trusted = true;
        }
        Ok((!review.grants.is_empty()).then_some(review))
    }

    /// Records trust in all that `review` shows, beside what the folder is trusted with already.
    pub fn trust(review: &Review) -> Result<(), ConfigError> {
        Record::change(|record| record.entry(&review.folder).add(&review.grants))
    }

    /// Records trust in whatever the folder's file will ever ask for.
    pub fn trust_always(folder: &Path) -> Result<(), ConfigError> {
        let folder = real_folder(folder)?;
        Record::change(|record| record.entry(&folder).cover_any_version(&folder))
    }

    /// Takes back all trust in a folder.
    pub fn revoke_trust(folder: &Path) -> Result<(), ConfigError> {
        let folder = real_folder(folder)?;
        Record::change(|record| record.remove(&folder))
    }
}
