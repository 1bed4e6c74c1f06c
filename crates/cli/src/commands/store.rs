//! `runstream store`

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use runstream_store::{Copied, Location};

use crate::exit::{Exit, Outcome};

#[derive(clap::Subcommand)]
pub(crate) enum Args {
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

pub(crate) async fn execute(Args::Copy { from, to }: Args) -> Outcome {
    let (Location::File(path), target @ Location::Postgres(url)) = (locate(&from)?, locate(&to)?)
    else {
        return Err(Exit::misused("FROM is the path of an SQLite file, and TO a postgres:// URL."));
    };
    let copied = runstream_store::copy(path, url).await;
    let Copied { sessions, runs, events } = copied.map_err(|why| Exit::Failed(why.to_string()))?;
    let counts = format!("sessions: {sessions}, runs: {runs}, events: {events}");
    Ok(writeln!(io::stdout(), "Copied to {target} and verified ({counts}).")?)
}
