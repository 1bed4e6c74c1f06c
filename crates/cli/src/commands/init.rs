//! `runstream init`

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::PathBuf,
};

use crate::exit::{Exit, Outcome, note};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write it
    #[arg(default_value = "runstream.toml")]
    file: PathBuf,
}

pub(crate) fn execute(args: &Args) -> Outcome {
    let path =
        if args.file.is_dir() { args.file.join("runstream.toml") } else { args.file.clone() };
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
    Ok(())
}
