//! However a call ends, nothing that it started goes on.

use std::{env, fs, process::Stdio, time::Duration};

use runstream_tools::Workspace;
use serde_json::{Value, json};

use crate::support::{Project, Trial, all_die, eventually, members, own_process};

/// A shell that ignores SIGTERM, a child, one in a session of its own, and one with no environment
/// in a group of its own. All hold the output pipe.
fn family(ending: &str) -> Value {
    let start = "trap '' TERM; sleep 300 & setsid sleep 300 & set -m; env -i sleep 300 & \
                 touch started; echo started";
    json!({"command": format!("{start}; {ending}")})
}

/// One with the sandbox, and one without.
fn projects() -> [Project; 2] {
    [true, false].map(|sandbox| Project::new().with(|it| it.sandbox(sandbox)))
}

async fn running(project: &Project) -> Trial {
    let mut trial = project.start("bash", family("wait"));
    trial.until_output("started").await;
    assert!(members(project) >= 4);
    trial
}

#[tokio::test]
async fn a_cancel_kills_the_tree() {
    for project in projects() {
        running(&project).await.cancel().await.assert_ended("cancelled", "started");
        all_die(&project).await;
    }
}

#[tokio::test]
async fn dropping_the_run_kills_the_tree() {
    for project in projects() {
        drop(running(&project).await);
        all_die(&project).await;
    }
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
    for project in projects() {
        assert_eq!(project.call("bash", family("exit")).await.text(), "started\n");
        assert_eq!(members(&project), 0);
    }
}

#[tokio::test]
async fn a_child_gets_away_only_without_the_sandbox_and_does_not_hold_up_the_result() {
    let command = "env -i setsid sh -c 'touch away; while [ -e away ]; do sleep 0.02; done' & \
                   until [ -e away ]; do sleep 0.02; done";
    for (project, gets_away) in projects().iter().zip([false, true]) {
        project.bash(command).await.assert_ended("completed", "exit status 0");
        assert_eq!(members(project) > 0, gets_away);
        fs::remove_file(project.root.join("away")).unwrap();
        all_die(project).await;
    }
}

#[tokio::test]
async fn the_tree_dies_when_its_owner_is_killed() {
    let Some(mut command) = own_process() else {
        let workspace = Workspace::open(env::var("ROOT").unwrap()).unwrap();
        let tools = workspace.sandbox(env::var("SANDBOX").unwrap() == "true").tools();
        Trial::of(tools, "bash", family("wait")).finish().await;
        return;
    };
    for sandbox in ["true", "false"] {
        let project = Project::new();
        command.env("ROOT", &project.root).env("SANDBOX", sandbox).stdout(Stdio::null());
        let mut owner = command.spawn().unwrap();
        eventually("the start", || project.root.join("started").exists().then_some(())).await;
        assert!(members(&project) >= 4);
        owner.kill().unwrap();
        owner.wait().unwrap();
        all_die(&project).await;
    }
}
