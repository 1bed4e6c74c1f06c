//! What other accounts on the machine can have of a server and its files.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use runstream_testkit::{skip, skip_even_in_ci};
use rustix::process::kill_process;

use super::node::{Node, find};
use crate::support::*;

const KEY: &str = "a-key-of-some-length";

fn project() -> Project {
    Project::served(MockUpstream::with(|_| says("Hello.")), "")
}

fn serving(project: &Project, account: Account, listen: &str) -> std::process::Command {
    project.command_as(account, &["serve", "-c", "runstream.toml", "--listen", listen])
}

fn has_two_accounts() -> bool {
    let has_two = Account::available().len() == 2;
    if !has_two {
        skip_even_in_ci("only root can act as a second account");
    }
    has_two
}

#[test]
fn with_no_key_the_readmes_curl_works_for_the_servers_account_and_no_other() {
    if find(&["curl"], "--version").is_none() {
        return skip("curl is not installed");
    }
    has_two_accounts();
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    let addresses = ["127.0.0.1:0"].into_iter().chain(has_ipv6.then_some("[::1]:0"));
    for (listen, &owner) in
        addresses.flat_map(|it| Account::available().iter().map(move |owner| (it, owner)))
    {
        let project = project();
        let node = Node::start(&mut serving(&project, owner, listen));
        for &caller in Account::available() {
            let curl = |path: &str, more: &[&str]| {
                let url = format!("localhost:{}{path}", node.address.port());
                let mut curl = project.program("curl", &["-sN", "-w", "%{http_code}", &url]);
                caller.assume(curl.current_dir("/").args(more)).finish().exited(0).stdout
            };
            let start = ["-H", "Accept: text/event-stream", "--json", r#"{"input": "Hello"}"#];
            let (run, console) = (curl("/v1/agents/default/runs", &start), curl("/", &[]));
            if caller == owner {
                assert!(run.contains("run_completed") && console.ends_with("200"), "{run}");
            } else {
                assert!(run.ends_with("403") && console.ends_with("403"), "{run}");
                assert!(run.contains("account_not_allowed") && run.contains("RUNSTREAM_API_KEY"));
            }
        }
        assert_eq!(project.upstream.requests().len(), 1);
    }
}

/// The kernel may give a closed socket as root's.
#[test]
fn a_request_whose_sender_has_gone_is_nobodys() {
    if !has_two_accounts() {
        return;
    }
    let project = project();
    let node = project.serve();
    let body = r#"{"input": "Hello"}"#;
    let request = format!(
        "POST /v1/agents/default/runs HTTP/1.1\r\nhost: localhost\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let send = format!("printf %s \"$0\" > /dev/tcp/127.0.0.1/{}", node.address.port());
    kill_process(node.pid(), Signal::STOP).unwrap();
    let mut sender = project.program("bash", &["-c", &send, &request]);
    Account::Nobody.assume(sender.current_dir("/")).finish().exited(0);
    kill_process(node.pid(), Signal::CONT).unwrap();
    eventually("it is refused", || node.log().contains("account refused"));
    let runs = project.command(&["runs", "--json", "--server", &node.url()]).finish().exited(0);
    assert!(!runs.stdout.contains("run_"), "{runs:?}");
}

#[test]
fn a_key_serves_any_account() {
    let project = project();
    let node = Node::start(project.serve_command().env("RUNSTREAM_API_KEY", KEY));
    for &caller in Account::available() {
        let mut run = project.command_as(caller, &["run", "Go", "--server", &node.url()]);
        assert_eq!(run.env("RUNSTREAM_API_KEY", KEY).finish().exited(0).stdout, "Hello.");
    }
}

#[test]
fn a_backup_is_private_and_so_is_a_store_that_was_not() {
    for &account in Account::available() {
        let project = project();
        let finish = |arguments: &[&str]| project.command_as(account, arguments).finish();
        let node = Node::start(&mut serving(&project, account, "127.0.0.1:0"));
        finish(&["run", "Go", "--server", &node.url()]).exited(0);
        let back_up = ["store", "backup", ".runstream/runs.db", "file:backup.db"];
        finish(&back_up).exited(0);
        finish(&back_up).exited(1).complained("exists");
        finish(&["store", "backup", "absent.db", "b.db"]).exited(1).complained("absent.db");
        finish(&["store", "backup", "runstream.toml", "b.db"])
            .exited(1)
            .complained("not a Runstream");
        assert!(mode(project.path("file:backup.db")) == 0o600 && !project.path("b.db").exists());

        fs::rename(project.path("file:backup.db"), project.path("old.db")).unwrap();
        fs::set_permissions(project.path("old.db"), Permissions::from_mode(0o664)).unwrap();
        let node =
            Node::start(serving(&project, account, "127.0.0.1:0").args(["--store", "old.db"]));
        assert!(finish(&["runs", "--server", &node.url()]).exited(0).stdout.contains("completed"));
        for suffix in ["", "-wal", "-shm", "-lock"] {
            assert_eq!(mode(project.path(&format!("old.db{suffix}"))), 0o600, "{suffix}");
        }
    }
}

#[test]
fn a_store_that_cannot_be_made_private_is_refused() {
    if !has_two_accounts() {
        return;
    }
    let project = project();
    let mut serve = serving(&project, Account::Nobody, "127.0.0.1:0");
    project.write("roots.db", "");
    fs::set_permissions(project.path("roots.db"), Permissions::from_mode(0o666)).unwrap();
    serve.args(["--store", "roots.db"]).finish().exited(1).complained("`chown`");
}

#[test]
fn a_store_that_came_with_the_folder_is_not_run() {
    let project = project();
    drop(project.serve());
    for (path, as_git_makes_it) in [(".runstream", 0o755), (".runstream/runs.db", 0o644)] {
        fs::set_permissions(project.path(path), Permissions::from_mode(as_git_makes_it)).unwrap();
    }
    project.serve_command().finish().exited(1).complained("chmod 600 .runstream/runs.db");
    fs::set_permissions(project.path(".runstream/runs.db"), Permissions::from_mode(0o600)).unwrap();
    project.serve();
}
