use std::{
    fs::{self, Permissions},
    io::Read,
    os::unix::fs::PermissionsExt,
    process::Command,
};

use runstream_agent::{Agent, AgentBuilder, Reply, RunRequest, Script};
use runstream_protocol::{Decision, InputReason};
use runstream_tools::Workspace;
use serde_json::{Value, json};

use crate::support::{PNG, Project, Trial, savings};

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old_text": old, "new_text": new})
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let (project, text) = (Project::new(), "café\n日本語 🦀\n");
    for (way, bytes) in savings(text) {
        project.write("a.txt", bytes);
        assert_eq!(project.call("read_file", json!({"path": "a.txt"})).await.text(), text, "{way}");
    }
}

#[tokio::test]
async fn offset_and_limit_choose_lines() {
    let project = Project::new();
    project.write("a", "1\n2\n3\n4");
    let page = |offset, limit| {
        project.call("read_file", json!({"path": "a", "offset": offset, "limit": limit}))
    };
    assert_eq!(page(2, 2).await.text(), "2\n3\n\n[Lines 2-3 shown. For more, use offset=4.]");
    assert_eq!(page(4, 9).await.text(), "4");
    assert_eq!(page(0, 0).await.text(), "1\n2\n3\n4");
    page(5, 1).await.assert_ended("error", "past its last line, which is 4");
}

#[tokio::test]
async fn following_the_notes_reads_every_byte_once() {
    let project = Project::new();
    let text = format!("{}{}\nend\n", "a short line\n".repeat(150), "é🦀".repeat(700));
    for (way, bytes) in savings(&text) {
        project.write("a", bytes);
        let (mut read, mut arguments) = (String::new(), json!({"path": "a"}));
        loop {
            let page = project.call_under(|it| it.max_tool_output(1000), "read_file", arguments);
            let page = page.await;
            let (content, note) = page.text().rsplit_once("\n[Line").unwrap_or((page.text(), ""));
            read.push_str(content);
            if note.is_empty() {
                break;
            }
            arguments = json!({"path": "a"});
            for (name, value) in note.split([' ', '.']).filter_map(|word| word.split_once('=')) {
                arguments[name] = value.parse().unwrap();
            }
        }
        assert_eq!(read, text, "{way}");
    }
}

#[tokio::test]
async fn what_is_not_plain_text_is_named_for_what_it_is() {
    let project = Project::new();
    project.write("empty", "");
    project.write("latin1", b"caf\xE9\n");
    project.write("program", b"\x7FELF\0\0");
    project.write("folder/picture", PNG);
    project.link("loop", "loop");
    assert!(Command::new("mkfifo").arg(project.root.join("pipe")).status().unwrap().success());
    for (path, ending, phrase) in [
        ("empty", "completed", "[The file is empty.]"),
        ("latin1", "completed", "not all valid UTF-8"),
        ("program", "error", "it is not text"),
        ("folder", "error", "it is a folder"),
        ("pipe", "error", "not a regular file"),
        ("loop", "error", "loop"),
        ("missing", "error", "Cannot read \"missing\": No such file"),
    ] {
        project.call("read_file", json!({"path": path})).await.assert_ended(ending, phrase);
    }
    let picture = project.call("read_file", json!({"path": "folder/picture"})).await;
    assert_eq!(picture.results[0].files[0].media_type, "image/png");
}

#[tokio::test]
async fn no_tool_leaves_the_root() {
    let project = Project::new();
    let file = project.outside.join("file");
    fs::write(&file, "private").unwrap();
    project.link("to-file", &file);
    project.link("to-folder", "../outside");
    project.link("to-nothing", "../outside/new");
    let paths = [
        "../outside/file",
        "x/../../outside/file",
        "to-file",
        "to-folder/file",
        "to-nothing",
        "..",
    ];
    for path in paths.into_iter().chain([file.to_str().unwrap(), "to-folder/new/deep"]) {
        for (tool, arguments) in [
            ("read_file", json!({"path": path})),
            ("write_file", json!({"path": path, "content": "changed"})),
            ("edit_file", edit(path, "private", "changed")),
            ("grep", json!({"path": path, "pattern": "p"})),
            ("glob", json!({"path": path, "pattern": "*"})),
            ("glob", json!({"pattern": format!("{path}/*")})),
        ] {
            project.call(tool, arguments).await.assert_ended("error", "outside the root");
        }
    }
    project.call("grep", json!({"pattern": "p"})).await.assert_ended("completed", "No lines");
    let listed = project.call("glob", json!({"pattern": "**/file"})).await;
    listed.assert_ended("completed", "No files");
    assert_eq!(fs::read(&file).unwrap(), b"private");
    assert_eq!(fs::read_dir(&project.outside).unwrap().count(), 1);
}

#[tokio::test]
async fn absolute_paths_and_links_that_stay_inside_work() {
    let project = Project::new();
    let real = project.write("real", "old");
    project.link("link", &real);
    assert_eq!(project.call("read_file", json!({"path": real})).await.text(), "old");
    project.call("edit_file", edit("link", "old", "new")).await.text();
    assert_eq!(project.read("real"), b"new");
    assert!(project.root.join("link").is_symlink());
}

#[tokio::test]
async fn a_readable_folder_can_be_read_but_not_written_or_left() {
    let project = Project::new().with(|it| it.readable("../outside/docs"));
    project.write("../outside/docs/a", "guide");
    project.write("../outside/b", "private");
    project.link("../outside/docs/up", "../b");
    let read = |path| project.call("read_file", json!({"path": path}));
    assert_eq!(read("../outside/docs/a").await.text(), "guide");
    read("../outside/docs/up").await.assert_ended("error", "outside the root");
    let edited = project.call("edit_file", edit("../outside/docs/a", "guide", "x")).await;
    edited.assert_ended("error", "outside the root");
}

#[tokio::test]
async fn rules_see_the_real_path() {
    let project = Project::new();
    let secret = project.write("secret.txt", "private");
    project.write("src/a", "");
    project.link("src/harmless", "../secret.txt");
    let spellings = ["./secret.txt", "src/../secret.txt", "../root/secret.txt", "src/harmless"];
    let rules = |agent: AgentBuilder| agent.deny("read_file(secret*)").allow("write_file(src/*)");
    for path in spellings.into_iter().chain(secret.to_str()) {
        let read = project.call_under(rules, "read_file", json!({"path": path})).await;
        read.assert_ended("denied", "read_file(secret*)");
        let write = project.call_under(rules, "write_file", json!({"path": path, "content": ""}));
        write.await.assert_ended("asked", "write_file(secret.txt)");
    }
    project.call_under(rules, "write_file", json!({"path": "./src/b", "content": ""})).await.text();
}

#[tokio::test]
async fn a_write_replaces_the_whole_file_at_once_and_keeps_its_mode() {
    let project = Project::new();
    let write = |content| project.call("write_file", json!({"path": "a/b/c", "content": content}));
    assert_eq!(write("old\r\n").await.text(), "Created a/b/c (5 bytes).");
    let path = project.root.join("a/b/c");
    fs::set_permissions(&path, Permissions::from_mode(0o750)).unwrap();
    let mut reader = fs::File::open(&path).unwrap();

    assert_eq!(write("new").await.text(), "Replaced a/b/c (3 bytes).");
    let mut seen = String::new();
    reader.read_to_string(&mut seen).unwrap();
    assert_eq!((&*seen, &*project.read("a/b/c")), ("old\r\n", &b"new"[..]));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(fs::read_dir(project.root.join("a/b")).unwrap().count(), 1);

    fs::set_permissions(&path, Permissions::from_mode(0o444)).unwrap();
    write("newer").await.assert_ended("error", "read-only");
}

#[tokio::test]
async fn an_edit_keeps_line_ends_mark_encoding_and_mode() {
    let project = Project::new();
    let mut cases: Vec<_> =
        savings("é\none\ntwo\n🦀").into_iter().zip(savings("é\n1\n1½\n2\n🦀")).collect();
    let mut add = |way, old: &str, new: &str| cases.push(((way, old.into()), (way, new.into())));
    add("mixed", "a\none\r\ntwo\r\nb\n", "a\n1\r\n1½\r\n2\r\nb\n");
    add("CR", "a\rone\rtwo\r", "a\r1\r1½\r2\r");
    for ((way, before), (_, after)) in cases {
        let path = project.write("a", before);
        fs::set_permissions(&path, Permissions::from_mode(0o711)).unwrap();
        project.call("edit_file", edit("a", "one\ntwo", "1\n1½\n2")).await.text();
        assert_eq!(project.read("a"), after, "{way}");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o711);
    }
}

#[tokio::test]
async fn an_edit_that_is_not_sure_changes_nothing() {
    let project = Project::new();
    let huge = "a".repeat((16 << 20) + 1);
    for (content, old, phrase) in [
        (&b"x x"[..], "x", "2 times"),
        (b"}\n}\n}\n", "}\n}", "overlap"),
        (b"x", "y", "is not in it"),
        (b"x", "", "old_text is empty"),
        (b"caf\xE9 x", "x", "could damage it"),
        (huge.as_bytes(), "x", "16 MiB"),
    ] {
        project.write("a", content);
        project.call("edit_file", edit("a", old, "z")).await.assert_ended("error", phrase);
        assert!(project.read("a") == content);
    }
    project.write("a", "x x");
    let all = json!({"path": "a", "old_text": "x", "new_text": "xx", "replace_all": true});
    assert_eq!(project.call("edit_file", all).await.text(), "Edited a in 2 places.");
    assert_eq!(project.read("a"), b"xx xx");
}

#[tokio::test]
async fn parallel_edits_of_one_file_all_land() {
    let project = Project::new();
    project.write("a", "0 1 2 3 4 5 6 7");
    let edits = (0..8).map(|digit| edit("a", &digit.to_string(), "x"));
    let reply = edits.fold(Reply::new(), |reply, edit| reply.call("edit_file", edit));
    Trial::new(reply, |agent| agent.tools(project.workspace.tools()).allow("*")).finish().await;
    assert_eq!(project.read("a"), b"x x x x x x x x");
}

#[tokio::test]
async fn ask_user_pauses_until_there_is_an_answer() {
    let model = Script::new().calls("ask_user", json!({"question": "Which?"})).says("Done.");
    let agent = Agent::builder(model.clone()).tools(Project::new().workspace.tools());
    let agent = agent.build().unwrap();
    let paused = agent.run_stream("Go.").finish().await.unwrap();
    assert_eq!(paused.pending[0].reason, InputReason::Question);
    let request = RunRequest::resume(paused.checkpoint.unwrap())
        .decide(paused.pending[0].call_id.clone(), Decision::answer("Blue"));
    agent.start(request).finish().await.unwrap();
    let heard = model.requests()[1].messages.last().unwrap().tool_results().next().cloned();
    assert_eq!(heard.unwrap().output, "Blue");
}

#[test]
fn a_wrong_root_or_tool_name_is_named() {
    let project = Project::new();
    let error = Workspace::open(project.root.join("nowhere")).unwrap_err().to_string();
    assert!(error.contains("nowhere as the root folder"), "{error}");
    let error = project.workspace.tool("cat").err().unwrap().to_string();
    assert!(error.contains("\"cat\"") && error.contains("read_file"), "{error}");
}
