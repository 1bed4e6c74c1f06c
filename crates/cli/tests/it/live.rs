//! The binary on a real model: SmolLM2 behind llama.cpp, at the base URL in `RUNSTREAM_LIVE_URL`.

use runstream_testkit::skip;

use crate::{going_on::PNG, support::*};

fn project(agent: &str) -> Option<Project> {
    let Ok(url) = std::env::var("RUNSTREAM_LIVE_URL") else {
        skip("RUNSTREAM_LIVE_URL names no llama.cpp server");
        return None;
    };
    let project = Project::new([]);
    let provider = format!("[providers.live]\napi = 'openai-chat'\nbase_url = '{url}'");
    project.write(
        "runstream.toml",
        format!("{provider}\n[agents.default]\nmodel = 'live:smollm2'\n{agent}"),
    );
    Some(project)
}

/// The model is so small that it can only copy calls, and it may stop after any of them.
#[test]
fn a_real_model_edits_tests_and_reads() {
    let settings = "tools = ['edit_file', 'bash', 'read_file']\nallow = ['edit_file', 'bash']\n\
        extra_body = { parallel_tool_calls = true }";
    let Some(project) = project(settings) else { return };
    project
        .write("calc.sh", "echo $((1 - 2))\n")
        .write("test.sh", "[ $(sh calc.sh) = 3 ] && echo passed\n");
    let calls = [
        ("edit_file", r#"{"path": "calc.sh", "old_text": "1 - 2", "new_text": "1 + 2"}"#, "Edited"),
        ("bash", r#"{"command": "sh test.sh"}"#, "passed"),
        ("read_file", r#"{"path": "calc.sh"}"#, "1 + 2"),
    ];
    let mut left = &calls[..];
    while !left.is_empty() {
        let written = left.iter().map(|(name, arguments, _)| {
            format!(
                "<tool_call>\n{{\"name\": \"{name}\", \"arguments\": {arguments}}}\n</tool_call>\n"
            )
        });
        let prompt = format!("Make these calls:\n{}", written.collect::<String>());
        let ran = project.command(&["run", "--json", &prompt]).finish().exited(0);
        let outputs = ran.each("tool_completed", "/output");
        let results = left.iter().zip(outputs.as_array().unwrap());
        let done = results.take_while(|(call, output)| output.to_string().contains(call.2)).count();
        assert!(done > 0, "{ran:?}");
        left = &left[done..];
    }
}

#[test]
fn a_chat_with_a_real_model_goes_on_after_an_image_and_a_paste_that_it_cannot_take() {
    let Some(project) = project("max_output_tokens = 24") else { return };
    let paste = "Every line of this report says the same. ".repeat(2400);
    let input = format!("/file a.png\nName a colour.\n{paste}\nName a fruit.\n");
    let ran = project.write("a.png", PNG).command(&["chat"]).finish_with_input(input).exited(0);
    let ran = ran.complained("no longer sees the file a.png").complained("(context_too_long)");
    let ran = ran.complained("no longer sees an earlier");
    let endings =
        ran.stderr.lines().filter(|line| line.contains(" step") && line.contains("tokens in"));
    let has_failed: Vec<_> = endings.map(|line| line.contains("Failed")).collect();
    assert_eq!(has_failed, [false, true, false], "{ran:?}");
}
