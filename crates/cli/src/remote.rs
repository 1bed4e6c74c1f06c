//! Reaching runs on a server.

use std::{fs::File, io::Read, path::Path, time::Duration};

use runstream::{
    CallId, CancellationToken, Decision, Event, EventKind, Part, Usage,
    client::{Client, ClientError, Connection, RemoteRun},
    inline_attachment,
    internal::{Followed, Watcher},
};
use runstream_server::section::KEY_VARIABLE;

use crate::{
    exit::{Exit, Outcome, note},
    interrupts::Interrupts,
    view::Pauses,
};

/// The server that a command is for.
#[derive(clap::Args)]
pub(crate) struct Remote {
    /// The server; its API key, if it needs one, is read from RUNSTREAM_API_KEY
    #[arg(
        long,
        value_name = "URL",
        env = "RUNSTREAM_SERVER",
        default_value = "http://127.0.0.1:7373"
    )]
    server: String,
}

impl Remote {
    pub(crate) fn client(&self) -> Outcome<Client> {
        connect(&self.server)
    }
}

/// For a command that runs its agent in this process unless it is told otherwise.
#[derive(clap::Args)]
pub(crate) struct Elsewhere {
    /// Use the agent of this server; its API key, if it needs one, is read from RUNSTREAM_API_KEY
    #[arg(id = "server", long, value_name = "URL", conflicts_with_all = ["model", "base_url", "root", "max_retries", "provider_tool"])]
    pub(crate) url: Option<String>,
}

/// A server cannot open our files, so each goes in the message.
pub(crate) fn attach(path: &Path) -> Result<Part, String> {
    /// Above every limit on attachments, so that each is refused by its own.
    const MOST_BYTES: u64 = 64 << 20;
    let (name, mut bytes) = (path.to_string_lossy(), Vec::new());
    let read = File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes));
    read.map_err(|why| format!("Cannot attach {name:?}: {why}."))?;
    inline_attachment(&name, &bytes).map_err(|why| why.to_string())
}

pub(crate) fn connect(url: &str) -> Outcome<Client> {
    let key = std::env::var(KEY_VARIABLE).ok().filter(|key| !key.trim().is_empty());
    let client = Client::builder(url).on_retry(note_retry);
    Ok(key.into_iter().fold(client, |client, key| client.api_key(key)).build()?)
}

fn note_retry(error: &ClientError, wait: Duration) {
    note(format_args!("{error} Trying again in {} s.", wait.as_secs()));
}

/// The agent that `--agent` names, or else `default`, or else the server's only one.
pub(crate) async fn agent_name(client: &Client, named: Option<&str>) -> Outcome<String> {
    if let Some(name) = named {
        return Ok(name.into());
    }
    Ok(match &client.agents().await?[..] {
        [only] => only.name.clone(),
        _ => "default".into(),
    })
}

impl From<ClientError> for Exit {
    fn from(error: ClientError) -> Self {
        match error.status() {
            Some(401) => Self::misused(format!("{error} The key is read from {KEY_VARIABLE}.")),
            Some(400 | 403 | 404) => Self::misused(error),
            _ if error.code() == "invalid_client" => Self::misused(error),
            _ if error.is_cancelled() => Self::Cancelled,
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// What a stop, such as Ctrl-C, does to the run that is being followed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stake {
    /// Ctrl-C cancels it. A closed terminal or SIGTERM leaves it going.
    Owner,
    /// Nothing does.
    Onlooker,
}

/// How following a run came to an end.
pub(crate) struct Seen {
    pub(crate) outcome: Outcome,
    pub(crate) usage: Usage,
}

pub(crate) async fn follow(
    client: &Client,
    run: RemoteRun,
    stake: Stake,
    mut watcher: Watcher,
    pauses: Pauses,
    interrupts: &Interrupts,
) -> Seen {
    watcher.decides = stake == Stake::Owner;
    let run = run.on_connection(|connection| match connection {
        Connection::Lost { error, retry_in, .. } => note_retry(error, *retry_in),
        Connection::Polling => note("The stream keeps failing, so the run is being polled."),
        _ => {}
    });
    let watch = async |token| {
        let seen = Seen { outcome: Ok(()), usage: Usage::default() };
        let stop = Some(token);
        let mut attached =
            Attached { client, run, stake, interrupts, pauses, stop, has_ended: false, seen };
        let shown = watcher.follow(&mut attached).await;
        if !attached.has_ended && matches!(attached.seen.outcome, Err(Exit::Cancelled)) {
            note(format_args!(
                "The run goes on. See it with: runstream tail {}",
                attached.run.id()
            ));
        }
        Seen { outcome: shown.map_err(Exit::from).and(attached.seen.outcome), ..attached.seen }
    };
    interrupts.guard(watch).await
}

struct Attached<'a> {
    client: &'a Client,
    run: RemoteRun,
    stake: Stake,
    interrupts: &'a Interrupts,
    pauses: Pauses,
    /// `None` once the run has been asked to cancel.
    stop: Option<CancellationToken>,
    has_ended: bool,
    seen: Seen,
}

impl Followed for Attached<'_> {
    async fn next_event(&mut self) -> Option<Event> {
        while self.seen.outcome.is_ok() {
            let stop = self.stop.clone().unwrap_or_default();
            match stop.run_until_cancelled(self.run.next()).await {
                Some(None) => break,
                Some(Some(Ok(event))) if self.pauses.hides(&event) => {}
                Some(Some(Ok(event))) => {
                    match &event.kind {
                        EventKind::RunSummary { usage, .. } => self.seen.usage = *usage,
                        EventKind::RunCompleted { .. } => self.has_ended = true,
                        _ => {}
                    }
                    return Some(event);
                }
                Some(Some(Err(error))) if self.has_ended && !error.is_cancelled() => {
                    self.seen.outcome = Err(Exit::FailedAsShown);
                }
                Some(Some(Err(error))) => self.seen.outcome = Err(error.into()),
                None if self.interrupts.must_quit() => self.seen.outcome = Err(Exit::Cancelled),
                None => self.cancel().await,
            }
        }
        None
    }

    async fn decide(&mut self, call_id: &CallId, decision: Decision) {
        loop {
            let stop = self.stop.clone().unwrap_or_default();
            let decisions = [(call_id.clone(), decision.clone())];
            let sent = stop.run_until_cancelled(self.client.decide(self.run.id(), decisions)).await;
            // A repeat is safe, for only the first decision counts.
            let Some(Err(error)) = sent else { return };
            match error.status() {
                Some(409) => return,
                Some(400..=499) => return self.seen.outcome = Err(error.into()),
                _ => note(format_args!("{error} The decision will be sent again.")),
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    async fn cancel(&mut self) {
        if self.stake == Stake::Onlooker {
            return self.seen.outcome = Err(Exit::Cancelled);
        }
        // The watcher may abandon this wait, and the request must still go.
        let (client, id) = (self.client.clone(), self.run.id().clone());
        self.stop = None;
        tokio::spawn(async move {
            if let Err(error) = client.cancel(&id).await {
                note(format_args!("The run was not cancelled. {error}"));
            }
        });
    }
}
