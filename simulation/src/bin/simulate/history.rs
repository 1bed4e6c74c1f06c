//! One history: requests among faults, then calm until all work has ended, and then the checks.

use std::{io, time::Duration};

use runstream_host::Health;
use runstream_simulation::{journal, note, store::Counts};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use crate::{
    agents::Agents,
    checks,
    cluster::{Cluster, NODES, cluster, database, ledger},
    commands, deletions, faults,
    machine::{self, Process},
    messages, readers,
    runner::{ensure, fail},
    scenario::Scenario,
};

const ALL_WORK_ENDS: &str = "All work ends once the faults stop";
/// Longer than the faults of a history last together.
const REQUESTS_WITHIN: Duration = Duration::from_secs(3600);
/// Enough for a webhook's lease, and for a run that kills five nodes in turn.
pub(crate) const SETTLES_WITHIN: Duration = Duration::from_secs(180);
/// Longer than any statement is on its way.
const LAST_STATEMENTS: Duration = Duration::from_millis(2500);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Request {
    Send,
    StartAlone,
    Branch,
    Regenerate,
    Steer,
    Withdraw,
    Decide,
    Cancel,
    SwitchBranch,
    Fork,
    DeleteSession,
    DeleteRun,
    DeleteTurn,
    EraseUser,
    FollowRun,
    FollowSession,
    Wait,
    Trespass,
}

impl Request {
    /// Of all but `Send`, whose weight the scenario sets.
    pub(crate) const WEIGHTS: [(Self, u32); 17] = [
        (Self::StartAlone, 6),
        (Self::Branch, 4),
        (Self::Regenerate, 2),
        (Self::Steer, 10),
        (Self::Withdraw, 4),
        (Self::Decide, 8),
        (Self::Cancel, 4),
        (Self::SwitchBranch, 2),
        (Self::Fork, 4),
        (Self::DeleteSession, 2),
        (Self::DeleteRun, 2),
        (Self::DeleteTurn, 2),
        (Self::EraseUser, 1),
        (Self::FollowRun, 2),
        (Self::FollowSession, 3),
        (Self::Wait, 2),
        (Self::Trespass, 1),
    ];

    /// Until there is a run, every request is for one.
    async fn make(self) {
        let Some(run) = ledger().some_run() else {
            return messages::send_to_session(false).await;
        };
        match self {
            Self::Send => messages::send_to_session(false).await,
            Self::StartAlone => messages::start_alone().await,
            Self::Branch => messages::send_to_session(true).await,
            Self::Regenerate => messages::regenerate(run).await,
            Self::Steer => messages::steer(run).await,
            Self::Withdraw => commands::withdraw().await,
            Self::Decide => {
                if let Some((run, call)) = fastrand::choice(commands::pending()) {
                    commands::decide(run, call).await;
                }
            }
            Self::Cancel => commands::cancel(run.id).await,
            Self::SwitchBranch => commands::switch_branch().await,
            Self::Fork => commands::fork().await,
            Self::DeleteSession => deletions::delete_session().await,
            Self::DeleteRun => deletions::delete_run(run).await,
            Self::DeleteTurn => deletions::delete_turn().await,
            Self::EraseUser => deletions::erase_user().await,
            Self::FollowRun => readers::follow_run(run),
            Self::FollowSession => readers::follow_session(),
            Self::Wait => readers::wait_for_run(run),
            Self::Trespass => commands::trespass(run).await,
        }
    }
}

/// Returns only if every promise was kept, with how often each thing happened.
pub(crate) fn run(seed: u64, agents: &Agents, is_aloud: bool) -> io::Result<Counts> {
    machine::switch_on(seed);
    if is_aloud {
        journal::open();
    }
    let (scenario, agents) = (Scenario::random(), agents.clone());
    if is_aloud {
        println!("Seed {seed}: {scenario:?}\n");
    }
    let history = Process::start("outside".into())?.runtime().spawn(async {
        let cluster = Cluster::start(scenario, agents);
        let mut actors = JoinSet::from_iter((0..cluster.scenario.clients).map(|_| client()));
        actors.spawn(faults::inject());
        let is_answered = timeout(REQUESTS_WITHIN, actors.join_all()).await.is_ok();
        ensure!(is_answered, ALL_WORK_ENDS, "A request was never answered.");
        cluster.calm_down();
        settle().await;
        checks::check_all().await;
    });
    machine::run(|| history.is_finished());
    Ok(std::mem::take(&mut database().counts))
}

async fn client() {
    let scenario = &cluster().scenario;
    for _ in 0..scenario.requests_each {
        scenario.pause().await;
        database().count("requests");
        scenario.requests.draw().make().await;
    }
}

/// Does only what a run can rightly wait for: it decides pending calls, and cancels a run whose model hangs.
async fn settle() {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(50));
    let mut left = None;
    let settling = async {
        loop {
            for (run, call) in commands::pending() {
                commands::decide(run, call).await;
            }
            let hanging = Vec::from_iter(ledger().under_way.values().flatten().cloned());
            for run in hanging.into_iter().filter(|run| !ledger().cancels.contains_key(run)) {
                commands::cancel(run).await;
            }
            left = unfinished_work();
            if left.is_none() && began.elapsed() > LAST_STATEMENTS {
                return note!("check", "all work has ended");
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    };
    if timeout(SETTLES_WITHIN, settling).await.is_err() {
        fail(ALL_WORK_ENDS, &left.unwrap_or_else(|| "A command was never answered.".into()));
    }
}

fn unfinished_work() -> Option<String> {
    let (nodes, ledger, database) = (cluster().nodes(), ledger(), database());
    if let Some(run) = database.runs.iter().find(|run| run.is_unfinished()) {
        let owner = run.node.map(|node| database.name_of(node));
        return Some(format!("{} is still {}, with the owner {owner:?}.", run.id(), run.status()));
    }
    if let Some(session) = database.sessions.iter().find(|it| it.deleted && !it.is_erased) {
        return Some(format!("Session {} is deleted, and has not been erased.", session.info.id));
    }
    if let Some(watch) = ledger.watches.iter().find(|watch| !watch.has_caught_up(&database)) {
        return Some(format!(
            "The reader of a session has not got all of it, or not once: {watch:?}"
        ));
    }
    let ready =
        nodes.iter().filter(|it| it.host.get().is_some_and(|it| it.health() == Health::Ready));
    [
        (ready.count() < NODES, "A node is not ready."),
        (ledger.followers > 0, "Someone still waits for a run that has ended."),
        (!ledger.under_way.is_empty(), "A model call or a tool has outlived its run."),
        (database.has_webhooks(), "A webhook has not been sent."),
    ]
    .into_iter()
    .find_map(|(is_left, what)| is_left.then(|| what.to_owned()))
}
