//! Whatever makes a user wait says so, and whatever stops leaves things in order.

use std::{
    fs,
    io::{BufRead, BufReader},
};

use runstream::NewRun;
use runstream_testkit::{MockUpstream, Reply};
use serde_json::json;

use super::node::*;
use crate::{
    support::{Finish, Project, bash},
    terminal::Terminal,
};

const ASKS: &str = "[y/a/n]";
const GUARDRAIL: &str =
    "guardrails = ['hush']\n[guardrails.hush]\npatterns = ['hush-[0-9]']\non = ['input']";

fn two_approvals() -> Project {
    let both = bash("touch one").call("bash", json!({"command": "touch two"}));
    Project::served(MockUpstream::start([both, Reply::new().text("Made both.")]), "")
}

fn approve_both(mut terminal: Terminal, project: &Project) {
    terminal.answer(ASKS, "y").wait_until(|screen| screen.matches(ASKS).count() == 2);
    terminal.answer(ASKS, "y").wait_for("Made both.").answer("\n>", "/exit").exited(0);
    assert!(project.path("one").exists() && project.path("two").exists());
    let screen = terminal.screen();
    assert!(screen.contains("is unfinished") && !screen.contains("Paused"), "{screen}");
}

#[tokio::test]
async fn chat_first_asks_what_a_session_on_a_server_waits_for() {
    let project = two_approvals();
    let node = project.serve();
    let session = node.client().create_session("default", None).await.unwrap().id;
    let request = NewRun::in_session(session.clone(), "Go.");
    until(&mut node.client().start(request).await.unwrap(), "run_paused").await;
    let chat = project.command(&["chat", "--server", &node.url(), "--session", session.as_str()]);
    approve_both(Terminal::open(&chat, 80), &project);
}

#[test]
fn chat_first_asks_what_a_saved_conversation_waits_for() {
    let project = two_approvals();
    let mut first = Terminal::open(&project.command(&["chat"]), 80);
    first.answer("\n>", "Go.").wait_for(ASKS).kill();
    approve_both(Terminal::open(&project.command(&["chat", "--continue"]), 80), &project);
}

#[test]
fn chat_leaves_no_unchecked_input_in_its_store() {
    fn search(folder: &std::path::Path, found: &mut Vec<String>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                search(&path, found);
            } else if path.file_name().unwrap().to_str().unwrap().contains(".db") {
                found.push(String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned());
            }
        }
    }
    let project = Project::served(MockUpstream::with(|_| Reply::new().text("Noted.")), GUARDRAIL);
    let mut chat = project.command(&["chat"]);
    let typed = "I am hush-1\n/new\nI am hush-2\n";
    chat.env("XDG_STATE_HOME", project.path("state")).finish_with_input(typed).exited(0);
    let mut files = Vec::new();
    search(&project.path("state"), &mut files);
    assert!(files.iter().any(|file| file.contains("I am ")));
    assert!(!files.iter().any(|file| file.contains("hush-")));
}

#[tokio::test]
async fn a_full_queue_and_a_missing_agent_are_explained() {
    let limits = "[server]\nmax_running = 1\nmax_queued = 1";
    let stalls = MockUpstream::with(|_| Reply::new().text("More").stall());
    let project = Project::served(stalls, limits);
    let node = project.serve();
    until(&mut node.client().run_stream("default", "Go.").await.unwrap(), "text_delta").await;
    drop(node.client().run_stream("default", "Next.").await.unwrap());
    let mut refused = project.command(&["run", "Me too.", "--server", &node.url()]);
    let mut refused = Process(refused.spawn().unwrap());
    let line = BufReader::new(refused.0.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(line.contains("queue is full") && line.contains("Trying again in 1 s"), "{line}");

    drop((refused, node));
    project.configure("[agents.other]\nmodel = 'lab:mock'");
    let node = project.serve();
    eventually(async || node.log().contains(r#""agent":"default","runs":2"#)).await;
}

#[tokio::test]
async fn an_idle_server_notices_that_its_store_was_deleted() {
    let project = Project::served(MockUpstream::with(|_| Reply::new().text("Noted.")), "");
    let node = project.serve();
    let run = node.client().run_stream("default", "Go.").await.unwrap().wait().await.unwrap();
    fs::remove_dir_all(project.path(".runstream")).unwrap();
    eventually(async || node.log().contains("rescued")).await;
    let client = runstream::client::Client::builder(node.url()).reconnect_delays([]);
    let refusal = client.build().unwrap().run_stream("default", "More.").await.unwrap_err();
    assert_eq!(refusal.status(), Some(503));

    drop(node);
    let rescued = format!(".runstream/{}", refusal.to_string().split('`').nth(1).unwrap());
    let node = Node::start(project.serve_command().args(["--store", &rescued]));
    assert_eq!(node.client().runs(&Default::default()).await.unwrap().data, [run]);
}
