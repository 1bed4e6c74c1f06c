//! The promises that are checked once a history has settled, against all that was ever committed.
//! Those about what a client is told are checked where it is told.

mod commands;
mod effects;
mod logs;
mod sessions;
mod users;

use std::time::Duration;

use runstream_protocol::{Event, EventKind, RunId};
use runstream_simulation::{
    note,
    store::{Database, Run},
};
use tokio::time::{sleep, timeout};

use crate::{
    cluster::{cluster, database, ledger},
    history::SETTLES_WITHIN,
    ledger::{Ledger, marks},
    runner::{ensure, fail},
    scenario::Scenario,
};

/// All that is known of a history.
struct Facts<'a> {
    scenario: &'a Scenario,
    database: &'a Database,
    ledger: &'a Ledger,
    /// One for every run, erased or not.
    logs: Vec<Log<'a>>,
}

struct Log<'a> {
    run: &'a Run,
    events: Vec<Event>,
}

pub(crate) async fn check_all() {
    let branches = {
        let (ledger, mut database) = (ledger(), database());
        let logs = database.runs.iter().map(Log::read).collect();
        let facts =
            Facts { scenario: &cluster().scenario, database: &database, ledger: &ledger, logs };
        logs::check(&facts);
        commands::check(&facts);
        effects::check(&facts);
        sessions::check(&facts);
        users::check(&facts);
        let (branches, seen) = (sessions::branches(&facts), logs::remarkable(&facts));
        seen.into_iter().for_each(|what| database.count(what));
        branches
    };
    sessions::check_reading(branches).await;
    for node in cluster().nodes() {
        let Some(host) = node.host.get().cloned() else { continue };
        // The answer to a run's last commit may still be on its way, or be lost and waited for.
        let idling = async move {
            while host.stats().await.running > 0 {
                sleep(Duration::from_millis(100)).await;
            }
        };
        let idled = timeout(SETTLES_WITHIN, node.process.runtime().spawn(idling)).await;
        let is_idle = matches!(idled, Ok(Ok(())));
        ensure!(is_idle, "A run that has ended holds no task", "{} has one.", node.process.name());
    }
    note!("check", "every promise was kept");
}

impl Facts<'_> {
    fn log(&self, id: &RunId) -> &Log<'_> {
        let found = self.logs.iter().find(|log| log.run.id() == id);
        found.unwrap_or_else(|| fail("What is acknowledged is on disk", &format!("{id} is not.")))
    }

    /// The run, and then its ancestors.
    fn ancestry(&self, id: &RunId) -> impl Iterator<Item = &Log<'_>> {
        let parent = |log: &&Log<'_>| log.run.row.info.parent.as_ref().map(|id| self.log(id));
        std::iter::successors(Some(self.log(id)), parent)
    }
}

impl<'a> Log<'a> {
    fn read(run: &'a Run) -> Self {
        let lines = run.log.iter().flat_map(|commit| commit.lines.iter());
        let events = lines.map(|line| line.parse()).collect::<Result<_, _>>();
        Self { run, events: events.unwrap_or_else(|it| fail(logs::SOUND, &it.to_string())) }
    }

    /// What each event says, also one of a sub-agent, and the number of its commit.
    fn kinds(&self) -> impl Iterator<Item = (&EventKind, u64)> {
        let number = |seq| self.run.commit_of(seq).map_or(0, |commit| commit.number);
        self.events.iter().map(move |event| (event.kind.innermost(), number(event.seq)))
    }

    /// The marks of its input and of its steering.
    fn said(&self) -> Vec<String> {
        marks(self.events.iter().flat_map(|event| match &event.kind {
            EventKind::RunStarted { input, .. } => &input[..],
            EventKind::UserMessage {
                message,
                source: runstream_protocol::MessageSource::User,
                ..
            } => std::slice::from_ref(message),
            _ => &[],
        }))
    }

    /// Whether it has a warning with this title that mentions this.
    fn warns(&self, wanted: &str, about: &str) -> bool {
        self.kinds().any(|(kind, _)| {
            matches!(kind, EventKind::Log { title, content, .. } if title == wanted && content.contains(about))
        })
    }
}
