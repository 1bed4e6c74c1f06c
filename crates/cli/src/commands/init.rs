//! `runstream init`

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::PathBuf,
};

use runstream::Config;

use super::trust::FILE_NAME;
use crate::exit::{Exit, Outcome, note};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write it
    #[arg(default_value = FILE_NAME)]
    file: PathBuf,
}

pub(crate) fn execute(args: &Args) -> Outcome {
    let path = if args.file.is_dir() { args.file.join(FILE_NAME) } else { args.file.clone() };
    let name = path.display();
    let written =
        File::create_new(&path).and_then(|mut file| file.write_all(include_bytes!("init.toml")));
    written.map_err(|why| match why.kind() {
        ErrorKind::AlreadyExists => {
            Exit::misused(format!("{name} exists. Remove it, or name another file."))
        }
        _ => Exit::Failed(format!("Cannot write {name}: {why}.")),
    })?;
    note(format_args!("Wrote {name}. Edit it, and try it with `runstream check`."));
    // Beside a file of another name there may be a runstream.toml that is someone else's.
    if let Some(folder) = path.parent().filter(|_| path.ends_with(FILE_NAME)) {
        match Config::trust_always(folder) {
            Ok(()) => note("Its folder is trusted, so your changes to it need no more approval."),
            Err(why) => note(why),
        }
    }
    Ok(())
}
