//! `runstream run` with no terminal.

use crate::support::*;

#[test]
fn every_dialect_reads_a_file_and_answers() {
    for dialect in Dialect::ALL {
        let mut project =
            Project::new([calls("read_file", json!({"path": "plan.txt"})), says("On Tuesday.")]);
        project.dialect = dialect;
        project.write("work/plan.txt", "Launch on Tuesday.\n");
        let ran = project.mocked(&["run", "When?", "--root", "work", "--json"]).finish().exited(0);
        assert_eq!(ran.each("text_delta", "/text"), json!(["On ", "Tuesday."]), "{dialect}");
        assert_eq!(ran.each("run_summary", "/usage/input_tokens"), json!([20]));
        assert!(project.upstream.requests()[1].tool_results()[0].contains("Launch on Tuesday."));
        assert_eq!(ran.stderr, "");
    }
}

#[test]
fn a_pipe_gets_only_the_final_answer_exactly_as_written() {
    let answer = "# Title\n\n**bold**\t\x1b[31m  ";
    let project = Project::new([
        says("Let me look.").call("glob", json!({"pattern": "*"})),
        says("A first try").cut(),
        says(answer),
    ]);
    let ran = project.mocked(&["run", "Go"]).finish().exited(0);
    assert_eq!(ran.stdout, answer);
    assert!(!ran.stderr.contains('\x1b'));
    ran.complained("Let me look.").complained("glob").complained("2 steps");
}

#[test]
fn the_prompt_can_come_from_standard_input_however_it_was_saved() {
    for saved in as_people_save_it("Line é\nLine 2\n") {
        let project = Project::new([says("Yes.")]);
        let ran = project.mocked(&["run", "--json"]).finish_with_input(saved).exited(0);
        assert_eq!(ran.first("run_started", "/input/0/parts/0/text"), "Line é\nLine 2");
    }
}

#[test]
fn a_cut_stream_is_a_failure_with_nothing_on_standard_output() {
    let project = Project::new([says("Half an ans").stop_short()]);
    let ran = project.mocked(&["run", "Go", "--max-retries", "0"]).finish().exited(1);
    assert_eq!((&*ran.stdout, project.upstream.requests().len()), ("", 1));
}

#[test]
fn a_refused_key_is_named_but_never_shown_or_retried() {
    let key = "sk-test-0123456789abcdefghij";
    let project = Project::new([Reply::error(401, format!("Incorrect key {key}"))]);
    let ran =
        project.mocked(&["run", "Go", "--json"]).env("OPENAI_API_KEY", key).finish().exited(1);
    assert_eq!(ran.first("run_completed", "/error/code"), "auth");
    assert_eq!(
        project.upstream.requests()[0].header("authorization"),
        Some(&*format!("Bearer {key}"))
    );
    assert!(!format!("{ran:?}").contains(key));
    ran.complained("OPENAI_API_KEY");
}

#[test]
fn the_step_limit_completes_with_its_message() {
    let project = Project::on(MockUpstream::with(|_| calls("glob", json!({"pattern": "*"}))));
    let ran = project.mocked(&["run", "Go", "--max-steps", "2", "--json"]).finish().exited(0);
    assert_eq!(ran.first("run_completed", "/stop_reason"), "max_steps");
    assert_eq!(project.upstream.requests().len(), 2);
}

#[test]
fn a_signal_cancels_with_a_whole_log() {
    for signal in [Signal::INT, Signal::TERM] {
        let project = Project::new([says("Partly").stall()]);
        let mut live = project.mocked(&["run", "Go", "--json"]).live();
        live.until("text_delta");
        live.signal(signal);
        let ran = live.finish().exited(130);
        assert_eq!(ran.first("run_completed", "/status"), "cancelled");
        assert_eq!(ran.first("run_completed", "/output"), "Partly");
        project.upstream.block_for_hang_ups(1);
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let gate = Gate::new();
    let project = Project::new([says("One").hold(&gate).text("Two").stall()]);
    let mut live = project.mocked(&["run", "Go", "--json"]).live();
    live.until("text_delta");
    assert_eq!(live.hang_up(|| gate.open()).exited(130).stderr, "");
}

#[test]
fn a_wrong_call_names_the_fix_and_calls_no_model() {
    let project = Project::new([]);
    project.write("data.bin", [0, 159, 146, 150, 0]);
    for (arguments, complaint) in [
        (&["run"][..], "There is no prompt"),
        (&["run", " "], "There is no prompt"),
        (&["run", "Go", "--jsno"], "--json"),
        (&["run", "Go", "--max-steps", "0"], "--max-steps"),
        (&["run", "Go", "--root", "nowhere"], "Cannot use nowhere as the root"),
        (&["run", "Go", "--allow", "bash(ls"], "--allow"),
        (&["run", "Go", "--allow", "bsah"], "Did you mean `bash`?"),
        (&["run", "Go", "--agent", "other"], "Choose from: default."),
        (&["run", "Go", "--config", "gone.toml"], "Cannot read gone.toml"),
        (&["run", "Go", "--file", "gone.txt"], "Cannot attach \"gone.txt\""),
        (&["run", "Go", "--file", "data.bin"], "Cannot attach \"data.bin\""),
        (&["run", "--file", "-"], "only once"),
    ] {
        assert_eq!(project.mocked(arguments).finish().exited(2).complained(complaint).stdout, "");
    }
    for (flags, complaint) in [
        (["--model", "gpt-5"], "PROVIDER:NAME"),
        (["--model", "antropic:x"], "Did you mean `anthropic`?"),
        (["--model", "anthropic:x"], "ANTHROPIC_API_KEY"),
        (["--base-url", &project.upstream.url()], "needs a model too"),
    ] {
        project.command(&["run", "Go"]).args(flags).finish().exited(2).complained(complaint);
    }
    assert_eq!(project.upstream.requests().len(), 0);
}

#[test]
fn attachments_reach_the_model_and_the_rest_of_a_long_one_can_be_read() {
    let long: String = (1..=9000).map(|line| format!("row {line}\n")).collect();
    let project = Project::new([
        calls("read_file", json!({"path": "../long.txt", "offset": 8999})),
        says("Read."),
    ]);
    project.write("long.txt", long).write("work/dot.png", b"\x89PNG\r\n\x1a\nimage");
    let files = ["--file", "long.txt", "--file", "work/dot.png", "--file", "-"];
    let mut command = project.mocked(&["run", "Look", "--root", "work"]);
    command.args(files).finish_with_input("piped words").exited(0);

    let requests = project.upstream.requests();
    for text in ["row 1\n", "piped words", "data:image/png;base64,"] {
        assert!(requests[0].mentions(text), "{text}");
    }
    assert!(!requests[0].mentions("row 9000"));
    assert!(requests[1].tool_results()[0].contains("row 9000"));
}

#[test]
fn completions_name_the_flags() {
    let project = Project::new([]);
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            project.command(&["completions", shell]).finish().exited(0).stdout.contains("base-url")
        );
    }
}

#[test]
fn a_provider_s_tools_are_asked_for_and_its_sources_and_images_are_kept() {
    let cited = json!({"type": "url_citation", "url": "https://sky.example", "title": "Sky"});
    let output = json!([
        {"type": "web_search_call", "id": "ws", "action": {"type": "search", "query": "sky"}},
        {"type": "image_generation_call", "id": "ig", "result": "aW1hZ2U="},
        {"type": "message", "content": [{"text": "Blue.", "annotations": [cited]}]},
    ]);
    let mut project = Project::new([Reply::raw(json!({"output": output}).to_string())]);
    project.dialect = Dialect::Responses;
    project
        .configure("[agents.default]\nprovider_tools = [{ name = 'web_search', country = 'NO' }]");
    let flags = ["run", "Go", "--provider-tool", "image_generation", "--save-files", "made"];
    let ran = project.mocked(&flags).finish().exited(0);
    assert_eq!(ran.stdout, "Blue.");
    ran.complained("web_search sky").complained("https://sky.example").complained("Saved as");
    let tools = &project.upstream.requests()[0].body["tools"];
    assert_eq!(
        json!([tools[0]["user_location"]["country"], tools[1]["type"]]),
        json!(["NO", "image_generation"])
    );
    let saved = std::fs::read_dir(project.path("made")).unwrap().next().unwrap().unwrap().path();
    assert!(saved.extension().unwrap() == "png" && std::fs::read(saved).unwrap() == b"image");
    let refused = project.mocked(&["run", "Go", "--provider-tool", "web_fetch"]).finish();
    refused.exited(2).complained("cannot run `web_fetch`");
}

#[test]
fn an_image_that_cannot_be_saved_fails_the_command() {
    let output = json!([
        {"type": "image_generation_call", "id": "ig", "result": "not base64!"},
        {"type": "message", "content": [{"text": "Here."}]},
    ]);
    let mut project = Project::new([Reply::raw(json!({"output": output}).to_string())]);
    project.dialect = Dialect::Responses;
    let ran = project.mocked(&["run", "Go", "--save-files", "made"]).finish().exited(1);
    assert_eq!(ran.stdout, "Here.");
    ran.complained("could not be saved");
}

#[test]
fn a_folder_that_can_take_no_files_is_refused_before_the_model_is_called() {
    let project = Project::new([]);
    project.write("taken", "");
    for folder in ["taken", "taken/below"] {
        let ran = project.mocked(&["run", "Go", "--save-files", folder]).finish();
        ran.exited(2).complained("taken is not a folder");
    }
    assert!(project.upstream.requests().is_empty());
}

#[test]
fn a_list_of_queries_is_shown_as_plain_text() {
    let output = json!([
        {"type": "file_search_call", "id": "fs", "queries": ["sky", "sea"], "results": []},
        {"type": "message", "content": [{"text": "Blue."}]},
    ]);
    let mut project = Project::new([Reply::raw(json!({"output": output}).to_string())]);
    project.dialect = Dialect::Responses;
    project.mocked(&["run", "Go"]).finish().exited(0).complained("file_search sky, sea");
}
