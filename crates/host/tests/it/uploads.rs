//! Uploads, and the workspaces that they land in.

use std::fs;

use runstream_tools::Workspace;

use crate::{large::noise, stores::*, support::*};

on_both_stores!(
    a_large_file_lands_in_its_users_workspace_on_whichever_host_runs_it,
    an_image_and_a_short_text_go_to_the_model_and_are_stored_once,
);

/// Reads the line 50,000 of the file that its message names.
fn reader(root: &std::path::Path, tools: &[&str]) -> (Script, Agent) {
    let model = Script::from_fn(|request| {
        let last = request.messages.last().unwrap();
        match (
            last.tool_results().next(),
            last.text().split('"').find(|it| it.starts_with("uploads/")),
        ) {
            (Some(result), _) => Reply::new().text(&result.output),
            (None, Some(path)) => {
                Reply::new().call("read_file", json!({"path": path, "offset": 50_000, "limit": 1}))
            }
            (None, None) => Reply::new().text("Fine."),
        }
    });
    let workspace = Workspace::open(root).unwrap();
    let tools = tools.iter().map(|name| workspace.tool(name).unwrap());
    let agent = named(&model).tools(tools).build().unwrap();
    (model, agent)
}

fn csv() -> String {
    (1..=100_000).map(|row| format!("{row},row{row}\n")).collect()
}

async fn a_large_file_lands_in_its_users_workspace_on_whichever_host_runs_it(place: Place) {
    let root = tempfile::tempdir().unwrap();
    let (model, agent) = reader(root.path(), &["read_file"]);
    let front =
        place.host(&agent).await.max_running(0).max_file_bytes(2_000_000).sole_owner(Some(OWNER));
    let (_front, owner) = serve(front).await;
    let ann = owner.clone().for_user("ann");
    let file = upload(&ann, "../$(sales) 1.csv", csv().as_bytes()).await.unwrap();
    assert_eq!(file.path.unwrap(), format!("uploads/{}/__sales_ 1.csv", file.id));
    let send = |id: &str| NewRun::new("a", "Sum it.").files([id]);
    for tenant in [owner.clone().for_user("bob"), owner.clone().redacted(), owner.clone()] {
        assert_eq!(tenant.start(send(&file.id)).await.unwrap_err().code(), "file_not_found");
    }
    assert_eq!(
        owner.clone().for_user("bob").delete_file(&file.id).await.unwrap_err().code(),
        "file_not_found"
    );
    assert_eq!(upload(&ann, "big", &[0; 2_000_001]).await.unwrap_err().code(), "body_too_large");

    // A run that waits keeps the file, though its upload is deleted.
    let run = ann.start(send(&file.id)).await.unwrap().run.id;
    ann.delete_file(&file.id).await.unwrap();
    let _worker = serve(place.host(&agent).await.sole_owner(Some(OWNER))).await;
    assert!(ended(&ann, &run).await.output.unwrap().contains("50000,row50000"));
    assert!(model.requests()[0].messages[0].text().len() < 5000);
    assert!(fs::read_to_string(&files_in(place.workspaces())[0]).unwrap() == csv());
    assert_eq!(place.number("SELECT count(*) FROM blob_parts"), 0);
    assert!(finish(&ann, NewRun::regenerate(run)).await.output.unwrap().contains("row50000"));

    // With no user, the session gets a workspace, and the root is left alone.
    let (text, binary) = (
        upload(&owner, "a.csv", csv().as_bytes()).await,
        upload(&owner, "b.xlsx", b"PK\0\0").await,
    );
    let both =
        NewRun::new("a", "Sum it.").session("s").files([text.unwrap().id, binary.unwrap().id]);
    assert!(finish(&owner, both).await.output.unwrap().contains("row50000"));
    assert_eq!((files_in(place.workspaces()).len(), files_in(root.path().into()).len()), (3, 0));
    owner.delete_session(&"s".into()).await.unwrap();
    assert_eq!(files_in(place.workspaces()).len(), 1);
}

async fn an_image_and_a_short_text_go_to_the_model_and_are_stored_once(place: Place) {
    let model = Script::from_fn(|_| Reply::new().text("Fine."));
    let (_host, owner) = place.serve(&plain(&model)).await;
    let png = [&b"\x89PNG"[..], noise(1, 450_000).as_bytes()].concat();
    let image = upload(&owner, "chart.txt", &png).await.unwrap();
    let parts = place.number("SELECT count(*) FROM blob_parts");
    // As Notepad saves it.
    let utf_16: Vec<_> = "\u{feff}é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let note = upload(&owner, "note.txt", &utf_16).await.unwrap();
    assert_eq!((&image.path, &note.path), (&None, &None));
    for _ in 0..2 {
        let request = NewRun::new("a", "Look.").user("ann").files([&image.id, &note.id]);
        assert_eq!(finish(&owner, request).await.title.unwrap(), "Look.");
    }
    owner.delete_file(&image.id).await.unwrap();
    assert!(parts > 1 && place.number("SELECT count(*) FROM blob_parts") == parts);
    let sent = model.requests().pop().unwrap().messages.remove(0);
    assert_eq!(sent.text(), "Look.\n<file name=\"note.txt\">\né\n</file>\n");
    let file = sent.files().next().unwrap();
    assert_eq!((&*file.media_type, file.data.len()), ("image/png", png.len().div_ceil(3) * 4));
}

#[tokio::test]
async fn an_applications_own_tool_finds_an_upload() {
    let measure =
        dynamic_tool("measure", "", json!({"type": "object"}), async |arguments, call| {
            let path = call.workspace().unwrap().join(arguments["path"].as_str().unwrap());
            Ok(path.metadata()?.len().to_string())
        });
    let (place, model) = (Place::sqlite(), parrot());
    let (_host, owner) = place.serve(&named(&model).tool(measure).build().unwrap()).await;
    let file = upload(&owner, "a.csv", csv().as_bytes()).await.unwrap();
    let _model = model.calls("measure", json!({"path": file.path}));
    let run = finish(&owner, NewRun::new("a", "").user("ann").files([file.id])).await;
    assert_eq!(run.title.unwrap(), "a.csv");
    assert!(wire(&log(&owner, &run.id).await).contains(&format!(r#""output":"{}""#, file.size)));
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_that_a_command_has_left_takes_no_upload_out_of_the_workspace() {
    let (place, outside) = (Place::sqlite(), tempfile::tempdir().unwrap());
    let (_host, owner) = place.serve(&plain(&parrot())).await;
    let send = async || {
        let file = upload(&owner, "a.csv", csv().as_bytes()).await.unwrap();
        finish(&owner, NewRun::new("a", "hi").user("ann").files([file.id])).await
    };
    send().await;
    let uploads = files_in(place.workspaces())[0].ancestors().nth(2).unwrap().to_owned();
    fs::remove_dir_all(&uploads).unwrap();
    std::os::unix::fs::symlink(outside.path(), &uploads).unwrap();
    assert_eq!(send().await.error.unwrap().code, "upload_failed");
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn nodes_whose_workspaces_differ_are_refused_where_files_would_be_lost() {
    let Some(place) = Place::postgres() else { return };
    let (root, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (writes, reads) =
        (reader(root.path(), &["write_file"]).1, reader(root.path(), &["read_file"]).1);
    let _together = (place.serve(&writes).await, place.serve(&writes).await);
    let refusal = place.host(&writes).await.workspaces(elsewhere.path()).start().await.unwrap_err();
    assert!(refusal.to_string().contains("same `workspaces` folder"), "{refusal}");

    let (_host, owner) = serve(place.host(&reads).await.workspaces(elsewhere.path())).await;
    let file = upload(&owner, "a.csv", csv().as_bytes()).await.unwrap();
    assert_eq!(owner.start(NewRun::new("a", "hi").files([file.id])).await.unwrap_err(), refusal);
}
