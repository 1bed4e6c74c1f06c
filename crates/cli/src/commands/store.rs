//! `runstream store`

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use runstream::{SqliteStore, sanitize};
use runstream_store::{Copied, Location};

use crate::exit::{Exit, Outcome};

#[derive(clap::Subcommand)]
pub(crate) enum Args {
    /// Copy an SQLite store, in use or not, to a new file that only you can read
    Backup {
        /// The SQLite file, such as .runstream/runs.db
        from: PathBuf,
        /// The file to make
        to: PathBuf,
    },
    /// Copy a store that no server is using into an empty PostgreSQL database, and verify the copy
    Copy {
        /// The SQLite file
        from: PathBuf,
        /// The database's postgres:// URL; PGPASSWORD can hold its password
        to: PathBuf,
    },
}

pub(crate) fn locate(place: &Path) -> Outcome<Location<'_>> {
    Location::new(place.as_os_str()).map_err(Exit::misused)
}

pub(crate) async fn execute(args: Args) -> Outcome {
    match args {
        Args::Backup { from, to } => back_up(&from, &to),
        Args::Copy { from, to } => copy(&from, &to).await,
    }
}

fn back_up(from: &Path, to: &Path) -> Outcome {
    let (Location::File(_), Location::File(_)) = (locate(from)?, locate(to)?) else {
        return Err(Exit::misused("FROM and TO are files. Back up PostgreSQL with pg_dump."));
    };
    SqliteStore::back_up(from, to).map_err(|why| Exit::Failed(why.to_string()))?;
    Ok(writeln!(io::stdout(), "Backed up to {}.", sanitize(&to.to_string_lossy()))?)
}

async fn copy(from: &Path, to: &Path) -> Outcome {
    let (Location::File(path), target @ Location::Postgres(url)) = (locate(from)?, locate(to)?)
    else {
        return Err(Exit::misused("FROM is the path of an SQLite file, and TO a postgres:// URL."));
    };
    let copied = runstream_store::copy(path, url).await;
    let Copied { sessions, runs, events } = copied.map_err(|why| Exit::Failed(why.to_string()))?;
    let counts = format!("sessions: {sessions}, runs: {runs}, events: {events}");
    Ok(writeln!(io::stdout(), "Copied to {target} and verified ({counts}).")?)
}
