//! `runstream completions`

use std::io::{self, Write};

use clap::CommandFactory;

use crate::{Cli, exit::Outcome};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub(crate) fn execute(args: &Args) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "runstream", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
