//! `runstream tail`

use crate::{
    exit::Outcome,
    interrupts::Interrupts,
    remote::{Remote, Stake, follow},
    view::{Pauses, View},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The run's id
    run: String,
    /// Begin after the event with this number
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    after: u64,
    /// Print one event a line, and nothing else, on standard output
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    view: View,
}

pub(crate) async fn execute(args: Args) -> Outcome {
    let (interrupts, client) = (Interrupts::listen()?, args.remote.client()?);
    // A stream would wait for ever for a server that was never there.
    let run = client.run(&args.run.into()).await?;
    let (events, watcher) =
        (client.attach_after(&run.id, args.after), args.view.watcher(args.json, &[]));
    if run.status.is_finished() && args.after >= run.last_seq {
        return Ok(events.wait().await.map(drop)?);
    }
    follow(&client, events, Stake::Onlooker, watcher, Pauses::Shown, &interrupts).await.outcome?;
    args.view.check_files_were_saved()
}
