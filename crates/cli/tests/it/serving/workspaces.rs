//! What the tools of one owner or browser can read of another's files, and of the store.

use std::{
    process::Command,
    sync::{Arc, Mutex},
};

use runstream::client::Client;

use super::{
    node::{Node, eventually},
    owners::{ALICE, BOB, Caller, KEYS},
};
use crate::support::*;

const NOTE: &str = "a made-up note";

/// A server whose model makes the call that it is handed, and answers with the result.
struct Site {
    project: Project,
    account: Account,
    call: Arc<Mutex<Reply>>,
    node: Option<Node>,
}

fn sites(settings: &str) -> impl Iterator<Item = Site> {
    Account::available().iter().map(move |&account| {
        let call = Arc::new(Mutex::new(Reply::new()));
        let next = call.clone();
        let project = Project::on(MockUpstream::with(move |request| {
            let last = request.body["messages"].as_array().unwrap().last().unwrap();
            match last["role"] == "tool" {
                false if last["content"] == "Look." => bash("cat note.txt"),
                true => Reply::new().text(last["content"].as_str().unwrap()),
                false => next.lock().unwrap().clone(),
            }
        }));
        project.write("guide/start.md", "Common words\n").write(".env", NOTE).configure(&format!(
            "[agents.default]\nmodel = 'lab:m'\nallow = ['*']\ndelegates = ['helper']\n\
             tools = ['bash', 'read_file', 'write_file', 'edit_file', 'glob', 'grep']\n{settings}\n\
             [agents.helper]\ntools = ['bash']\nallow = ['*']"
        ));
        let mut site = Site { project, account, call, node: None };
        site.restart();
        site
    })
}

impl Site {
    fn restart(&mut self) {
        self.node = None;
        let flags = ["serve", "--listen", "127.0.0.1:0", "--config", "runstream.toml"];
        let mut command = self.project.command_as(self.account, &flags);
        self.node = Some(Node::start(command.envs([("ALICE", ALICE), ("BOB", BOB)])));
    }

    fn caller(&self, credential: &str) -> Caller {
        Caller::new(self.node.as_ref().unwrap(), credential)
    }

    async fn post(&self, credential: &str, path: &str, call: Reply) -> Value {
        *self.call.lock().unwrap() = call;
        let caller = self.caller(credential);
        let run = caller.json(path, Some(json!({"input": "Go."}))).await;
        self.at_rest(credential, &run).await
    }

    async fn at_rest(&self, credential: &str, run: &Value) -> Value {
        let (caller, mut now) = (self.caller(credential), Value::Null);
        eventually(async || {
            now = caller.json(&format!("/v1/runs/{}", run["id"].as_str().unwrap()), None).await;
            now["status"] != "queued" && now["status"] != "running"
        })
        .await;
        now
    }

    /// The result of a call in a run of this key's.
    async fn run(&self, key: &str, call: Reply) -> String {
        output(&self.post(key, "/v1/agents/default/runs", call).await)
    }

    async fn send(&self, credential: &str, session: &str, call: Reply) -> String {
        output(&self.post(credential, &format!("/v1/sessions/{session}/messages"), call).await)
    }

    /// Makes a session of Alice's, and a token for it.
    async fn token(&self, session: &str) -> String {
        let alice = self.caller(ALICE);
        alice.json("/v1/sessions", Some(json!({"agent": "default", "id": session}))).await;
        let token = alice.json("/v1/tokens", Some(json!({"session_id": session}))).await;
        token["token"].as_str().unwrap().into()
    }

    fn has_note_on_disk(&self) -> bool {
        let mut find = Command::new("find");
        !find
            .arg(self.project.path(""))
            .args(["-name", "note.txt"])
            .output()
            .unwrap()
            .stdout
            .is_empty()
    }
}

fn output(run: &Value) -> String {
    run["output"].as_str().unwrap_or_else(|| panic!("{run}")).into()
}

fn write_note() -> Reply {
    calls("write_file", json!({"path": "note.txt", "content": NOTE}))
}

fn read(path: &str) -> Reply {
    calls("read_file", json!({"path": path}))
}

/// Every way to look for a note in that workspace, and for the store.
fn searches(workspace: &str) -> Vec<Reply> {
    let root = workspace.split("/.runstream").next().unwrap();
    let edit = json!({"path": format!("{workspace}/note.txt"), "old_text": "a", "new_text": "b"});
    vec![
        read("note.txt"),
        read(&format!("{workspace}/note.txt")),
        read(workspace.strip_prefix(root).map(|it| format!(".{it}/note.txt")).unwrap().as_str()),
        read("../../alice/files/note.txt"),
        read(".runstream/runs.db-wal"),
        calls("edit_file", edit),
        calls("grep", json!({"pattern": "made"})),
        calls("grep", json!({"pattern": "made", "path": workspace})),
        calls("grep", json!({"pattern": "made", "path": root})),
        bash(&format!("cat note.txt {workspace}/note.txt; grep -ra made {root} ~")),
        bash(&format!("ln -s {workspace} link; cat link/note.txt {root}/.runstream/runs.db*")),
        read("link/note.txt"),
    ]
}

#[tokio::test]
async fn one_owner_reads_nothing_of_anothers_by_any_tool() {
    for site in sites(KEYS) {
        site.run(ALICE, write_note()).await;
        assert_eq!(site.run(ALICE, bash("cat note.txt")).await, NOTE);
        assert_eq!(site.run(ALICE, calls("helper", json!({"task": "Look."}))).await, NOTE);
        assert!(!site.project.path("note.txt").exists());
        let workspace = site.run(ALICE, bash("printf $PWD")).await;
        for search in searches(&workspace) {
            let found = site.run(BOB, search).await;
            assert!(!found.contains("made-up") && !found.contains("Edited"), "{found}");
        }
        let outside = json!({"command": format!("cat {workspace}/*"), "outside_sandbox": true});
        assert!(site.run(BOB, calls("bash", outside)).await.contains("cannot leave the sandbox"));
        let chosen = json!({"input": "Go.", "options": {"workspace": "alice/files"}});
        let (status, text) =
            site.caller(BOB).ask("/v1/agents/default/runs", Some(chosen), "*/*").await;
        assert!(status == 400 && text.contains("options.workspace"), "{text}");
    }
}

#[tokio::test]
async fn the_root_is_common_material_that_no_owner_changes() {
    for site in sites(&format!("deny = ['*_file(*/closed)']\n{KEYS}")) {
        let edit = json!({"path": "guide/start.md", "old_text": "Common", "new_text": "Own"});
        site.run(ALICE, calls("edit_file", edit)).await;
        site.run(ALICE, bash("echo words >guide/more.md; echo >closed")).await;
        for (key, call, result) in [
            (ALICE, read("guide/start.md"), "Own words\n"),
            (BOB, read("guide/start.md"), "Common words\n"),
            (BOB, bash("cat $COMMON_ROOT/guide/start.md"), "Common words\n"),
            (BOB, calls("glob", json!({"pattern": "guide/*"})), "guide/start.md\n"),
            (
                ALICE,
                calls("grep", json!({"pattern": "words"})),
                "guide/more.md:1:words\nguide/start.md:1:Own words\n[Files left out by permission rules: 1.]",
            ),
        ] {
            assert_eq!(site.run(key, call).await, result);
        }
        assert!(
            site.run(BOB, bash("echo >$COMMON_ROOT/guide/start.md")).await.contains("Read-only")
        );
        assert!(site.run(ALICE, read("closed")).await.contains("forbids"));
        let secret = site.post(BOB, "/v1/agents/default/runs", read(".env")).await;
        assert!(secret["pending"][0]["caution"].as_str().unwrap().contains("keys"), "{secret}");
    }
}

#[tokio::test]
async fn a_sole_owners_key_works_in_the_root_and_each_tokens_session_in_its_own() {
    for site in sites("[server.keys]\nalice = 'ALICE'") {
        site.run(ALICE, bash("echo kept >by-key")).await;
        assert_eq!(site.project.read("by-key"), "kept\n");
        let (first, second) = (site.token("first").await, site.token("second").await);
        site.send(&first, "first", write_note()).await;
        assert_eq!(site.send(ALICE, "first", read("note.txt")).await, NOTE);
        let workspace = site.send(&first, "first", bash("printf $PWD")).await;
        for search in searches(&workspace) {
            let by_token = site.send(&second, "second", search.clone()).await;
            let found = by_token + &site.run(ALICE, search).await;
            assert!(!found.contains("made-up"), "{found}");
        }

        site.send(&first, "first", bash("mkdir -p a/b; chmod 0 a/b a")).await;
        assert!(site.has_note_on_disk());
        let client = Client::builder(site.node.as_ref().unwrap().url()).api_key(ALICE);
        client.build().unwrap().delete_session(&"first".into()).await.unwrap();
        assert!(!std::path::Path::new(&workspace).exists() && !site.has_note_on_disk());
        assert_eq!(site.send(&second, "second", bash("ls")).await, "link\n");
    }
}

#[tokio::test]
async fn a_run_keeps_its_workspace_across_a_restart_with_other_settings() {
    for mut site in sites(&format!("ask = ['bash(cat *)']\n{KEYS}")) {
        site.run(ALICE, write_note()).await;
        let paused = site.post(ALICE, "/v1/agents/default/runs", bash("cat note.txt")).await;
        let settings = site.project.read("runstream.toml").replace("bob = 'BOB'", "");
        site.project.write("runstream.toml", settings);
        site.restart();
        let decision = json!({"call_id": paused["pending"][0]["call_id"], "action": "approve"});
        let path = format!("/v1/runs/{}/resume", paused["id"].as_str().unwrap());
        site.caller(ALICE).json(&path, Some(json!({"decisions": [decision]}))).await;
        assert_eq!(output(&site.at_rest(ALICE, &paused).await), NOTE);
        assert!(site.run(ALICE, read("note.txt")).await.contains("Cannot read"));
    }
}

#[tokio::test]
async fn a_session_past_its_retention_takes_its_workspace_along() {
    let mut site = sites("[server]\nkeys.alice = 'ALICE'").next().unwrap();
    site.send(&site.token("s").await, "s", write_note()).await;
    assert!(site.has_note_on_disk());
    let settings =
        site.project.read("runstream.toml").replace("[server]", "[server]\nretention = '1s'");
    site.project.write("runstream.toml", settings);
    site.restart();
    eventually(async || !site.has_note_on_disk()).await;
}

#[tokio::test]
async fn a_shared_workspace_is_the_root_for_everyone_and_still_hides_the_store() {
    for settings in ["workspace = 'shared'", "[server]\nworkspace = 'shared'\nstore = 'runs.db'"] {
        let settings = format!("{settings}\n{KEYS}");
        let site = sites(&settings).next().unwrap();
        site.send(&site.token("s").await, "s", write_note()).await;
        assert_eq!(site.run(BOB, read("note.txt")).await, site.project.read("note.txt"));
        assert_eq!(site.run(BOB, bash("grep -rla made-up .")).await, "./note.txt\n");
        let damage =
            bash("for at in . .runstream; do rm $at/runs.db; touch $at/runs.db-journal; done");
        site.run(BOB, damage).await;
        let folder = if settings.contains("store") { "." } else { ".runstream" };
        let exists = |name| site.project.path(folder).join(name).exists();
        assert!(exists("runs.db") && !exists("runs.db-journal"));
    }
}

#[tokio::test]
async fn a_private_workspace_is_shown_no_backup_and_no_configuration() {
    for site in sites(KEYS) {
        site.run(ALICE, says(NOTE)).await;
        let back_up = ["store", "backup", ".runstream/runs.db", "backup.db"];
        site.project.command_as(site.account, &back_up).finish().exited(0);
        let sizes =
            site.run(BOB, bash("cd $COMMON_ROOT; cat backup.db runstream.toml | wc -c")).await;
        assert!(sizes.starts_with("0\n"), "{sizes}");
        for path in ["backup.db", "runstream.toml"] {
            let read = site.run(BOB, calls("read_file", json!({"path": path}))).await;
            assert!(read.contains("Runstream's own"), "{read}");
        }
    }
}

#[tokio::test]
async fn a_job_is_reached_only_by_its_session_and_ends_with_it() {
    let serve = "python3 -m http.server 8000 --bind 127.0.0.1";
    let start = || calls("bash", json!({"command": serve, "background": true}));
    let fetch = |more: &str| bash(&format!("curl -sS {more} 127.0.0.1:8000/note.txt"));
    for site in sites(KEYS) {
        let folder = site.project.path("").canonicalize().unwrap().join(".runstream");
        let has_jobs = || {
            let mut all = std::fs::read_dir("/proc").unwrap().flatten();
            all.any(|it| it.path().join("cwd").read_link().is_ok_and(|at| at.starts_with(&folder)))
        };
        assert!(site.run(BOB, start()).await.contains("is running"));
        eventually(async || !has_jobs()).await;

        let (first, second) = (site.token("first").await, site.token("second").await);
        site.send(&first, "first", write_note()).await;
        let started = site.send(&first, "first", start()).await;
        let patiently = fetch("--retry 60 --retry-delay 1 --retry-connrefused");
        assert!(site.send(&first, "first", patiently).await.ends_with(NOTE));
        assert!(site.send(&second, "second", fetch("")).await.contains("connect"));
        assert!(site.run(BOB, fetch("")).await.contains("connect"));
        let id = started.rsplit('[').next().unwrap().split(' ').next().unwrap();
        let stop = calls("bash_job", json!({"id": id, "stop": true}));
        assert!(site.send(&second, "second", stop).await.contains("no such job"));

        assert!(has_jobs());
        let client = Client::builder(site.node.as_ref().unwrap().url()).api_key(ALICE);
        client.build().unwrap().delete_session(&"first".into()).await.unwrap();
        eventually(async || !has_jobs()).await;
    }
    let open = sites(&format!("shell.network = true\n{KEYS}")).next().unwrap();
    assert!(open.run(BOB, start()).await.contains("other users would reach its ports"));
}
