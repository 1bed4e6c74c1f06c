use runstream_agent::{Agent, Script};
use runstream_protocol::{Message, Part, PartKind};
use runstream_tools::{Workspace, inline_attachment};
use serde_json::{Value, json};

use crate::support::{PNG, Project, savings};

/// The part as the model receives it.
async fn sent(part: Part) -> Message {
    let model = Script::new().says("Done.");
    let agent = Agent::builder(model.clone()).build().unwrap();
    agent.run_stream(Message::user("Look.").with(part)).finish().await.unwrap();
    model.requests().remove(0).messages.remove(0)
}

fn long_text() -> String {
    (1..=9000).map(|number| format!("line {number}\n")).collect()
}

/// The call that the note under a long text asks for.
fn call_for_the_rest(message: &str) -> Value {
    let (_, note) = message.split_once("read_file with path ").unwrap();
    let (path, offset) = note.trim_end_matches(".]\n").split_once(" and offset ").unwrap();
    let [path, offset] = [path, offset].map(|json| json.parse::<Value>().unwrap());
    json!({"path": path, "offset": offset, "limit": 1})
}

#[tokio::test]
async fn a_short_text_goes_in_whole_however_it_was_saved() {
    let project = Project::new();
    for (way, bytes) in savings("café\n🦀") {
        let part = project.workspace.attach_bytes("a \"b\".txt", &bytes).unwrap();
        let wanted = "Look.\n<file name=\"a \\\"b\\\".txt\">\ncafé\n🦀\n</file>\n";
        assert_eq!(sent(part).await.text(), wanted, "{way}");
    }
}

#[tokio::test]
async fn images_and_pdfs_are_known_by_their_content() {
    let project = Project::new();
    for (bytes, media_type, start) in
        [(PNG, "image/png", "iVBORw0KGgo"), (b"%PDF-1.7\n", "application/pdf", "JVBERi0xLjcK")]
    {
        let message = sent(project.workspace.attach(project.write("a.txt", bytes)).unwrap()).await;
        let PartKind::File(file) = &message.parts[1].kind else { panic!("{message:?}") };
        assert_eq!((&*file.media_type, file.name.as_deref()), (media_type, Some("a.txt")));
        assert!(file.data.starts_with(start));
    }
}

#[tokio::test]
async fn read_file_goes_on_where_the_start_of_a_long_text_ends() {
    let project = Project::new();
    project.write("../outside/neighbour", "private");
    for (way, bytes) in savings(&long_text()) {
        let from_disk = project.workspace.attach(project.write("../outside/long.log", &bytes));
        for part in [from_disk, project.workspace.attach_bytes("long.log", &bytes)] {
            let message = sent(part.unwrap()).await.text();
            let start = format!("long.log\" bytes=\"{}\">\nline 1\nline 2\n", bytes.len());
            assert!(message.contains(&start) && message.contains("line 467\n</file>"), "{way}");
            let rest = project.call("read_file", call_for_the_rest(&message)).await;
            assert!(rest.text().starts_with("line 468\n"), "{way}");
        }
    }
    let other = project.call("read_file", json!({"path": "../outside/neighbour"})).await;
    other.assert_ended("error", "outside the root");
    let write = json!({"path": "../outside/long.log", "content": ""});
    project.call("write_file", write).await.assert_ended("error", "outside the root");
}

#[tokio::test]
async fn an_upload_outlives_its_workspace_only_in_an_upload_folder() {
    let project = Project::new().with(|it| it.upload_dir("../uploads"));
    let upload = |workspace: Workspace| workspace.attach_bytes("a", long_text().as_bytes());
    let earlier = || Workspace::open(&project.root).unwrap();

    let kept = sent(upload(earlier().upload_dir("../uploads")).unwrap()).await.text();
    project.call("read_file", call_for_the_rest(&kept)).await.assert_ended("completed", "line 468");
    let temporary = call_for_the_rest(&sent(upload(earlier()).unwrap()).await.text());
    assert!(!std::fs::exists(temporary["path"].as_str().unwrap()).unwrap());
}

#[tokio::test]
async fn bytes_that_are_not_text_are_pointed_out() {
    let project = Project::new();
    for times in [1, 9000] {
        let part = project.workspace.attach_bytes("a", &b"caf\xE9\n".repeat(times)).unwrap();
        assert!(sent(part).await.text().contains("not all valid UTF-8"));
    }
}

#[test]
fn what_cannot_be_attached_is_refused_by_name() {
    let project = Project::new();
    let padded = |start: &[u8], mebibytes: usize| [start, &vec![b'a'; mebibytes << 20]].concat();
    let attach = |name, bytes| project.workspace.attach(project.write(name, bytes));
    for (result, name, reason) in [
        (project.workspace.attach(project.root.join("gone")), "gone", "No such file"),
        (project.workspace.attach(&project.outside), "outside", "folder"),
        (attach("a.zip", b"PK\x03\x04\0\0".to_vec()), "a.zip", "not text"),
        (attach("a.png", padded(PNG, 5)), "a.png", "5 MiB"),
        (attach("a.pdf", padded(b"%PDF-", 20)), "a.pdf", "20 MiB"),
        (project.workspace.attach_bytes("a.log", &padded(b"a", 32)), "a.log", "32 MiB"),
        (inline_attachment("b.log", &padded(b"a", 1)), "b.log", "1 MiB"),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(reason), "{error}");
    }
    assert!(inline_attachment("b.log", &padded(b"", 1)).is_ok());
}
