use std::{
    fs::File,
    io::{BufRead, BufReader},
    process::Command,
};

use runstream::{Event, RunStatus, client::Client};
use runstream_testkit::{MockUpstream, Reply};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::node::*;
use crate::support::{Finish, Project, bash};

const KEY: &str = "a-key-of-ample-length";

fn remote(project: &Project, node: &Node, arguments: &[&str]) -> Command {
    let mut command = project.command(arguments);
    command.args(["--server", &node.url()]);
    command
}

#[tokio::test]
async fn run_and_tail_show_the_stored_log_and_runs_lists_it() {
    let replies =
        [bash("touch made"), Reply::new().text("Made it."), Reply::error(401, "Bad key.")];
    let project = Project::served(MockUpstream::start(replies), "");
    let node = project.serve();
    let call =
        |arguments: &[&str], status| remote(&project, &node, arguments).finish().exited(status);
    let lines = call(&["run", "Make\n\x1b[2Jit.", "--json", "--allow", "bash(touch*)"], 0).stdout;
    let events: Vec<Event> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let id = &events[0].run_id;
    assert_eq!(events, stored_log(&node.client(), id).await);
    assert!(project.path("made").exists());
    assert_eq!(call(&["tail", id.as_str(), "--json"], 0).stdout, lines);
    assert!(call(&["tail", id.as_str()], 0).stdout.contains("Made it."));
    call(&["run", "Fail."], 1).complained("Bad key.");

    let table = call(&["runs", "--status", "completed"], 0).stdout;
    let rows: Vec<_> = table.lines().collect();
    assert!(
        rows.len() == 2 && rows[1].starts_with(&format!("{id}  completed  default")),
        "{table}"
    );
    assert!(!table.contains('\x1b'));
    assert_eq!(call(&["runs", "--json"], 0).stdout.lines().count(), 2);
    call(&["tail", "absent"], 2).complained("no run `absent`");
    call(&["run", "Hi.", "--model", "a:b"], 2).complained("cannot be used with");
}

#[tokio::test]
async fn approve_and_cancel_act_on_a_detached_run() {
    let both = bash("touch one").call("bash", json!({"command": "touch two"}));
    let project =
        Project::served(MockUpstream::start([both, Reply::new().text("More").stall()]), "");
    let node = project.serve();
    let call =
        |arguments: &[&str], status| remote(&project, &node, arguments).finish().exited(status);
    let id = call(&["run", "Go.", "--detach"], 0).stdout.trim().to_owned();
    let mut run = node.client().attach(&id.as_str().into());
    until(&mut run, "run_paused").await;
    let pending = node.client().run(run.id()).await.unwrap().pending;
    let listed = call(&["approve", &id], 2).stderr;
    assert!(
        listed.contains(pending[1].call_id.as_str()) && listed.contains("touch two"),
        "{listed}"
    );
    call(&["approve", &id, pending[1].call_id.as_str(), "--deny", "Not that."], 0);
    until(&mut run, "tool_denied").await;
    call(&["approve", &id, "--arguments", r#"{"command": "touch three"}"#], 0);
    until(&mut run, "text_delta").await;
    assert_eq!(
        ["one", "two", "three"].map(|name| project.path(name).exists()),
        [false, false, true]
    );
    call(&["approve", &id], 1).complained("No call waits");
    call(&["cancel", &id], 0);
    call(&["tail", &id], 130);
    call(&["tail", &id, "--after", "1000"], 130);
}

#[tokio::test]
async fn ctrl_c_cancels_ones_own_run_and_any_other_stop_only_leaves() {
    let project = Project::served(MockUpstream::with(|_| Reply::new().text("More").stall()), "");
    let node = project.serve();
    let stop = async |arguments: &[&str], signal| {
        let mut child = Process(remote(&project, &node, arguments).arg("--json").spawn().unwrap());
        let mut lines = BufReader::new(child.0.stdout.take().unwrap()).lines();
        let first: Event = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        kill_process(Pid::from_child(&child.0), signal).unwrap();
        assert_eq!(child.0.wait().unwrap().code(), Some(130));
        node.client().run(&first.run_id).await.unwrap()
    };
    assert_eq!(stop(&["run", "Go."], Signal::INT).await.status, RunStatus::Cancelled);
    let left = stop(&["run", "Go."], Signal::TERM).await;
    assert_eq!(stop(&["tail", left.id.as_str()], Signal::INT).await.status, RunStatus::Running);
}

#[tokio::test]
async fn chat_holds_its_conversation_on_the_server() {
    let project =
        Project::served(MockUpstream::with(|_| Reply::new().text("Noted.").usage(5, 1)), "");
    let node = project.serve();
    project.write("notes.txt", "in the file");
    let typed = "first\n/file notes.txt\nsecond\n/usage\n/new\nthird\n";
    let ran = remote(&project, &node, &["chat"])
        .finish_with_input(typed)
        .exited(0)
        .complained("10 tokens in");
    assert_eq!(ran.stdout.matches("Noted.").count(), 3);
    let session = ran.stderr.split_whitespace().find(|word| word.starts_with("ses_")).unwrap();
    remote(&project, &node, &["chat", "--session", session])
        .finish_with_input("fourth\n")
        .exited(0);
    let requests = project.upstream.requests();
    assert!(requests[1].mentions("first") && requests[1].mentions("in the file"));
    assert!(!requests[2].mentions("first") && requests[3].mentions("first"));
    assert_eq!(node.client().sessions(&Default::default()).await.unwrap().data.len(), 2);
}

#[tokio::test]
async fn keys_come_from_the_environment_and_reach_no_tool_or_log() {
    let settings = "allow = ['bash']\n[server.keys]\nalice = 'ALICE'";
    let project =
        Project::served(MockUpstream::start([bash("env"), Reply::new().text("Done.")]), settings);
    project.serve_command().finish().exited(2).complained("Set ALICE");
    let mut serve = project.serve_command();
    let node = Node::start(serve.env("ALICE", KEY).env("RUNSTREAM_API_KEY", format!("{KEY}-too")));
    remote(&project, &node, &["runs"]).finish().exited(2).complained("RUNSTREAM_API_KEY");
    let mut run = remote(&project, &node, &["run", "Go.", "--json"]);
    let events = run.env("RUNSTREAM_API_KEY", KEY).finish().exited(0).stdout;
    assert!(events.contains("PATH=") && !events.contains(KEY));
    let other = Client::builder(node.url()).api_key(format!("{KEY}-too")).build().unwrap();
    assert_eq!(other.runs(&Default::default()).await.unwrap().data, []);

    eventually(async || node.log().contains("run ended")).await;
    let log = node.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["status"] == 401 && line["path"] == "/v1/runs"));
    assert!(!log.contains(KEY));
}

#[test]
fn wrong_settings_are_refused_with_their_cause() {
    for (settings, flags, cause) in [
        ("", &["--listen", "0.0.0.0:0"][..], "needs an API key"),
        ("", &["--listen", "7373"], "a host and a port"),
        ("", &["--store", "mysql://user:secret@127.0.0.1/runs"], "begins with `postgres://`"),
        ("", &["--store", "host=127.0.0.1 password=secret"], "begins with `postgres://`"),
        ("", &["--store", "postgres//127.0.0.1/runs"], "begins with `postgres://`"),
        ("", &["--store", "user:secret@127.0.0.1/runs"], "begins with `postgres://`"),
        ("", &["--store", "postgres://user:my@secret@127.0.0.1:1/runs"], "as %40"),
        ("[server]\nstore = 'postgres://user:secret@127.0.0.1:1/runs'", &[], "PGPASSWORD"),
        ("[server]\nstore = 'postgres://127.0.0.1:1/runs?password=secret'", &[], "PGPASSWORD"),
        ("[server]\nmax_running = 0", &[], "only with a PostgreSQL store"),
        ("[server]\nlisen = 'x'", &[], "runstream.toml:5"),
        ("[server]\nretention = 'soon'", &[], "\"10m\""),
        ("[server]\nlisten = '127.0.0.1:0'\nallowed_origins = ['*']", &[], "not an origin"),
    ] {
        let project = Project::served(MockUpstream::start([]), settings);
        let complaint = project.command(&["serve"]).args(flags).finish().exited(2).stderr;
        assert!(complaint.contains(cause) && !complaint.contains("secret"), "{complaint}");
    }
}

#[test]
fn chat_continues_the_latest_saved_conversation_even_after_a_crash() {
    let project = Project::served(MockUpstream::with(|_| Reply::new().text("Noted.")), "");
    let continuing = || project.command(&["chat", "--continue"]);
    project.command(&["chat", "--no-save"]).finish_with_input("unsaved\n").exited(0);
    continuing().finish().exited(2).complained("No conversation");
    project.command(&["chat"]).finish_with_input("earlier-one\n/new\nnewer\n").exited(0);
    project.command(&["chat"]).finish().exited(0);
    project.upstream.push(Reply::new().text("Half").stall());
    let typed = File::open(project.write("typed", "crashed\n").path("typed")).unwrap();
    let crashing = Process(continuing().stdin(typed).spawn().unwrap());
    project.upstream.block_for_requests(4);
    drop(crashing);
    continuing().finish_with_input("last\n").exited(0).complained("Continuing: newer");
    let requests = project.upstream.requests();
    let mentioned =
        ["unsaved", "earlier-one", "newer", "crashed", "last"].map(|it| requests[5].mentions(it));
    assert_eq!((requests.len(), mentioned), (6, [false, false, true, true, true]));
}

#[tokio::test]
async fn a_session_on_a_server_takes_the_chats_commands_and_run() {
    let project = Project::on(crate::continuing::counting());
    let node =
        project.configure("[agents.default]\nmodel = 'lab:m'\nmodels = ['lab:other']").serve();
    crate::continuing::change_course(&project, &remote(&project, &node, &["chat"]), "lab:other");
    let sessions = node.client().sessions(&Default::default()).await.unwrap().data;
    remote(&project, &node, &["run", "Back", "--session", sessions[1].id.as_str()])
        .finish()
        .exited(0);
    assert!(project.upstream.requests().pop().unwrap().mentions("Three"));
    let typed = "1\n/model lab:unknown\nLost\nOnce more\n";
    let ran = remote(&project, &node, &["chat", "--resume"]).finish_with_input(typed);
    ran.exited(0).complained("The model is lab:m again.");
    let last = project.upstream.requests().pop().unwrap();
    assert!(last.mentions("Back") && last.mentions("Once more"));
}
