//! What a user of the binary sees when a provider refuses, or answers with nothing.

use crate::support::*;

/// One transparent pixel.
pub(crate) const PNG: &[u8] =
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\
    \0\0\0\nIDATx\x9cc\0\x01\0\0\x05\0\x01\r\n-\xb4\0\0\0\0IEND\xaeB`\x82";

#[test]
fn a_file_that_a_tool_read_and_the_model_refuses_ends_neither_the_turn_nor_the_chat() {
    for dialect in Dialect::ALL {
        let mut project =
            Project::on(MockUpstream::with(|request| match request.tool_results().len() {
                _ if request.mentions("iVBORw0KGgo") => Reply::error(400, "E1234"),
                0 => calls("read_file", json!({"path": "a.png"})),
                _ => says("Fine."),
            }));
        project.dialect = dialect;
        let ran =
            project.write("a.png", PNG).mocked(&["chat"]).finish_with_input("Look\nNever mind\n");
        assert_eq!(
            ran.stdout.split_whitespace().collect::<Vec<_>>(),
            ["Fine.", "Fine."],
            "{ran:?}"
        );
        ran.exited(0).complained("the model no longer sees the file");
        assert_eq!(project.upstream.requests().len(), 5, "{dialect}");
    }
}

#[test]
fn a_paste_or_a_document_that_is_too_large_fails_one_turn() {
    let pdf = [b"%PDF-1.4\n", &[b' '; 8 << 20][..]].concat();
    for first in ["pasted ".repeat(14_000), "/file scan.pdf\nRead it".into()] {
        let project =
            Project::on(MockUpstream::with(|request| match request.body.to_string().len() {
                50_000.. => Reply::error(413, "No."),
                _ => says("Fine."),
            }));
        let ran = project
            .write("scan.pdf", &pdf)
            .mocked(&["chat"])
            .finish_with_input(format!("{first}\nHi\n"));
        assert_eq!(ran.exited(0).complained("(context_too_long)").stdout.trim(), "Fine.");
    }
}

#[test]
fn a_read_sees_the_edit_before_it_in_the_same_response() {
    let edit = json!({"path": "a.txt", "old_text": "old", "new_text": "new"});
    let first = calls("edit_file", edit).call("read_file", json!({"path": "a.txt"}));
    let project = Project::new([first, says("Done.")]);
    project.write("a.txt", "old").mocked(&["run", "Go", "--allow", "edit_file"]).finish().exited(0);
    assert!(project.upstream.requests()[1].tool_results()[1].contains("new"));
}

#[test]
fn a_model_that_says_nothing_is_no_success() {
    let project = Project::on(MockUpstream::with(|_| Reply::new()));
    let ran = project.mocked(&["run", "Go", "--max-retries", "1"]).finish();
    assert_eq!(ran.exited(1).complained("(empty_response)").stdout, "");
}
