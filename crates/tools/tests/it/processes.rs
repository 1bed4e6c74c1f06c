//! However a call ends, nothing that it started goes on.

use std::{env, fs, process::Stdio, time::Duration};

use runstream_tools::Workspace;
use serde_json::{Value, json};

use crate::support::{Project, Trial, eventually, is_running, own_process};

/// A shell that ignores SIGTERM, a child, one in a session of its own, and one with no environment
/// in a group of its own. All hold the output pipe.
fn family(ending: &str) -> Value {
    let start = "trap '' TERM; sleep 300 & a=$!; setsid sleep 300 & b=$!; set -m; \
                 env -i sleep 300 & echo $$ $a $b $! >new; mv new pids; echo started";
    json!({"command": format!("{start}; {ending}")})
}

async fn members(project: &Project) -> Vec<String> {
    let pids = eventually("the ids", || fs::read_to_string(project.root.join("pids")).ok()).await;
    let pids: Vec<_> = pids.split_whitespace().map(str::to_owned).collect();
    assert_eq!(pids.len(), 4);
    pids
}

async fn all_die(project: &Project) {
    let pids = members(project).await;
    eventually("no process left", || (!pids.iter().any(|pid| is_running(pid))).then_some(())).await;
}

async fn running(project: &Project) -> Trial {
    let mut trial = project.start("bash", family("wait"));
    trial.until_output("started").await;
    assert!(members(project).await.iter().all(|pid| is_running(pid)));
    trial
}

#[tokio::test]
async fn a_cancel_kills_the_tree() {
    let project = Project::new();
    running(&project).await.cancel().await.assert_ended("cancelled", "started");
    all_die(&project).await;
}

#[tokio::test]
async fn dropping_the_run_kills_the_tree() {
    let project = Project::new();
    drop(running(&project).await);
    all_die(&project).await;
}

#[tokio::test]
async fn a_time_out_kills_the_tree_and_keeps_the_output() {
    // A busy machine may need longer to start the command at all.
    for seconds in [1, 5, 30] {
        let project = Project::new().with(|it| it.shell_timeout(Duration::from_secs(seconds)));
        let outcome = project.call("bash", family("wait")).await;
        outcome.assert_ended("timeout", &format!("ran for {seconds}s"));
        if outcome.results[0].output.contains("started") {
            return all_die(&project).await;
        }
    }
    panic!("the result never held the output");
}

#[tokio::test]
async fn background_children_neither_hold_up_the_result_nor_outlive_it() {
    let project = Project::new();
    assert_eq!(project.call("bash", family("exit")).await.text(), "started\n");
    assert!(!members(&project).await.iter().any(|pid| is_running(pid)));
}

#[tokio::test]
async fn a_child_that_got_away_does_not_hold_up_the_result() {
    let project = Project::new();
    let command = "env -i setsid sh -c 'echo $$ >pid; exec sleep 300' & \
                   until [ -s pid ]; do sleep 0.02; done; cat pid";
    let outcome = project.bash(command).await;
    let pid = rustix::process::Pid::from_raw(outcome.text().trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
}

#[tokio::test]
async fn the_tree_dies_when_its_owner_is_killed() {
    let Some(mut command) = own_process() else {
        let tools = Workspace::open(env::var("ROOT").unwrap()).unwrap().tools();
        Trial::of(tools, "bash", family("wait")).finish().await;
        return;
    };
    let project = Project::new();
    let mut owner = command.env("ROOT", &project.root).stdout(Stdio::null()).spawn().unwrap();
    assert!(members(&project).await.iter().all(|pid| is_running(pid)));
    owner.kill().unwrap();
    owner.wait().unwrap();
    all_die(&project).await;
}
