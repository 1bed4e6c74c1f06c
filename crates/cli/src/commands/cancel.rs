//! `runstream cancel`

use crate::{
    exit::{Outcome, note},
    remote::Remote,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The run's id
    run: String,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) async fn execute(args: Args) -> Outcome {
    let run = args.remote.client()?.cancel(&args.run.into()).await?;
    note(match run.status.is_finished() {
        true => format!("{} has ended: it is {}.", run.id, run.status),
        false => format!("{} is being cancelled.", run.id),
    });
    Ok(())
}
