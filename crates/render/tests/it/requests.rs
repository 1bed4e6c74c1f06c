use insta::assert_snapshot;
use runstream_protocol::{InputReason, InputRequest};
use runstream_render::{RenderOptions, format_input_request};
use serde_json::{Value, json};

fn shown(reason: InputReason, tool: &str, arguments: Value) -> String {
    let request = InputRequest::new("call", tool, arguments, reason);
    format_input_request(&request, &RenderOptions::new().size(40, 24))
}

fn approval(tool: &str, arguments: Value) -> String {
    shown(InputReason::Approval, tool, arguments)
}

#[test]
fn each_kind_of_request_shows_all_of_its_arguments() {
    let edit =
        json!({"path": "a.rs", "old_text": "a\nb\n", "new_text": "a\n\tc\n", "replace_all": true});
    let requests = [
        approval("bash", json!({"command": "cd crates\ncargo test"})),
        approval("edit_file", edit),
        approval("write_file", json!({"path": "notes.md", "content": "one\ntwo"})),
        approval("deploy", json!({"to": "production", "hosts": [1, 2]})),
        approval("bash", json!({"command": ["not", "text"]})),
        shown(InputReason::Question, "ask_user", json!({"question": "Which one? ⚠️\x1b[2J"})),
    ];
    assert_snapshot!(requests.join("\n"));
}

#[test]
fn what_would_be_invisible_is_spelt_out() {
    let command = "ls\x1b[2K\rpwd\u{202e}\u{200b}\u{a0}x  \n? bash needs approval";
    assert_snapshot!(approval("bash", json!({"command": command})));
}

#[test]
fn a_space_where_a_command_wraps_is_visible() {
    let command = "rm -r /srv/build/cache/old-artifact /";
    assert_snapshot!(approval("bash", json!({"command": command})));
}

#[test]
fn a_request_whose_start_has_scrolled_away_says_so() {
    let shown = approval("bash", json!({"command": format!("first{}last", "\n".repeat(40))}));
    assert!(shown.contains("│ first") && shown.contains("│ last\n↑ This is 42 rows long"));
}
