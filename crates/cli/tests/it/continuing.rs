//! Going on with an earlier conversation, and the commands that change a chat's course.

use crate::{chat::PROMPT, support::*, terminal::Terminal};

/// Its model numbers its answers.
pub(crate) fn counting() -> MockUpstream {
    let count = std::sync::atomic::AtomicU32::new(1);
    MockUpstream::with(move |request| match request.mentions("<transcript>") {
        true => says("In short."),
        false => {
            let number = count.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            says(&format!("Answer {number}.{}", " More words.".repeat(20)))
        }
    })
}

/// The start of each message of the model's last request, without the instructions.
fn heard(project: &Project) -> Vec<String> {
    let Some(request) = project.upstream.requests().pop() else { return Vec::new() };
    let messages = request.body["messages"].as_array().unwrap().iter();
    let texts =
        messages.filter(|it| it["role"] != "system").filter_map(|it| it["content"].as_str());
    texts.map(|text| text.split(['.', '\n']).next().unwrap().to_owned()).collect()
}

#[test]
fn a_run_is_continued_by_run_and_by_chat() {
    let project = Project::on(counting());
    let run = |arguments: &[&str]| project.mocked(&[&["run"], arguments].concat()).finish();
    run(&["Unsaved", "--no-save"]).exited(0);
    run(&["None", "--continue"]).exited(2).complained("No conversation");
    let first = run(&["Apples", "--json"]).exited(0).first("run_started", "/session_id");
    run(&["Pears"]).exited(0);
    run(&["More", "--continue"]).exited(0);
    assert_eq!(heard(&project), ["Pears", "Answer 3", "More"]);
    let ran = run(&["Again", "--session", &first, "--json"]).exited(0);
    assert_eq!(ran.first("run_started", "/session_id"), first);
    run(&["Lost", "--session", "nope"]).exited(2).complained("No conversation `nope`");

    let mut terminal = Terminal::open(&project.mocked(&["chat", "--continue"]), 80);
    terminal.wait_for("Continuing: Apples").answer(PROMPT, "/retry").wait_for("Answer 6.");
    run(&["Meanwhile", "--continue"]).exited(1).complained("in use");
    terminal.answer(PROMPT, "/exit").exited(0);
    run(&["Last", "--continue"]).exited(0);
    assert_eq!(heard(&project), ["Apples", "Answer 2", "Again", "Answer 6", "Last"]);
}

#[test]
fn a_turn_that_was_killed_is_closed_before_the_next_run() {
    let project = Project::new([bash("echo up; sleep 300"), bash("touch made"), says("Fine.")]);
    let mut killed = project.mocked(&["run", "First", "--json", "--allow", "bash"]).live();
    killed.until("tool_output_delta");
    project.mocked(&["run", "Early", "--continue"]).finish().exited(1).complained("still taking");
    killed.signal(Signal::KILL);
    killed.finish();
    let mut chat = Terminal::open(&project.mocked(&["chat", "--continue"]), 80);
    chat.answer(PROMPT, "Second").wait_for("[y/a/n]").kill();
    project.mocked(&["run", "Third", "--continue"]).finish().exited(0).complained("is cancelled");
    assert_eq!(project.upstream.requests()[2].tool_results().len(), 2);
    assert!(!project.path("made").exists());
}

#[test]
fn an_earlier_conversation_is_picked_from_a_list() {
    let project = Project::on(counting());
    project.mocked(&["run", "About apples"]).finish().exited(0);
    project.mocked(&["chat"]).finish_with_input("About pears\n").exited(0);
    let mut terminal = Terminal::open(&project.mocked(&["chat", "--resume"]), 80);
    let which = "(Enter for none)";
    terminal.answer(which, "7").wait_for("from 1 to 2").answer(which, "2").answer(PROMPT, "Go on");
    terminal.wait_for("Answer 3.");
    assert_eq!(heard(&project), ["About apples", "Answer 1", "Go on"]);
    terminal.answer(PROMPT, "/res\t PEAR").answer(which, "1").wait_for("Continuing: About pears");
    terminal.answer(PROMPT, "/exit").exited(0);
}

/// Tries every command that changes the course of a chat, wherever that is kept.
pub(crate) fn change_course(project: &Project, chat: &std::process::Command, other_model: &str) {
    let mut terminal = Terminal::open(chat, 80);
    let mut say = |line: &str, shown: &str| {
        let before = terminal.wait_until(|it| it.ends_with(PROMPT)).screen().matches(shown).count();
        terminal.press(&format!("{line}\r")).wait_until(|it| it.matches(shown).count() > before);
        heard(project)
    };
    say("/retry", "no message yet");
    say("/nope with words", "There is no command /nope");
    assert!(say("/usage now", "takes nothing").is_empty());
    say(" /nope is text", "Answer 1.");
    say("Two", "Answer 2.");
    assert_eq!(say("/retry", "Answer 3."), ["/nope is text", "Answer 1", "Two"]);
    assert_eq!(say("/edit Three", "Answer 4."), ["/nope is text", "Answer 1", "Three"]);
    say("/model other", &format!("The model is now {other_model}."));
    say("/fork", "This is a copy.");
    say("/compact the colours", "Compacted the context");
    assert!(project.upstream.requests().pop().unwrap().mentions("The user adds: the colours"));
    let summarised = say("Four", "Answer 5.");
    let last = project.upstream.requests().pop().unwrap();
    assert!(last.mentions("In short.") && !last.mentions("Three"), "{summarised:?}");
    assert_eq!(last.body["model"], "other");
    terminal.answer(PROMPT, "/edit").answer("edit> Four", " and more").wait_for("Answer 6.");
    assert!(project.upstream.requests().pop().unwrap().mentions("Four and more"));
    let dropped = "the summary is dropped";
    assert!(!terminal.screen().contains(dropped));
    terminal.answer(PROMPT, "/compact").wait_until(|it| it.matches("Compacted the").count() == 2);
    terminal.answer(PROMPT, "/retry").wait_for(dropped).wait_for("Answer 7.");
    terminal.answer(PROMPT, "/exit").exited(0);
}

#[test]
fn commands_change_the_course_of_a_chat_in_memory() {
    let project = Project::on(counting());
    change_course(&project, &project.mocked(&["chat", "--no-save"]), "openai-chat:other");
}

#[test]
fn commands_change_the_course_of_a_saved_chat_and_a_fork_leaves_the_original() {
    let project = Project::on(counting());
    change_course(&project, &project.mocked(&["chat"]), "openai-chat:other");
    project
        .mocked(&["chat", "--resume"])
        .finish_with_input("2\nBack\n")
        .exited(0)
        .complained("(fork)");
    assert_eq!(heard(&project), ["/nope is text", "Answer 1", "Three", "Answer 4", "Back"]);
}

#[test]
fn a_compaction_that_fails_counts_its_attempts_and_leaves_no_summary_to_drop() {
    for flags in [&[][..], &["--no-save"]] {
        let down = || Reply::error(500, "Down");
        let project = Project::new([says("One."), down(), down(), says("Two.")]);
        let mut chat = project.mocked(&["chat", "--max-retries", "1"]);
        let ran = chat.args(flags).finish_with_input("Hello\n/compact\n/retry\n").exited(0);
        assert_eq!(ran.stderr.matches("Compaction failed: ").count(), 1, "{}", ran.stderr);
        assert!(ran.stdout.contains("Two.") && !ran.stderr.contains("dropped"));
        ran.complained("Tried the compaction again (attempt 2)");
    }
}

#[test]
fn another_providers_model_is_not_sought_at_this_ones_address() {
    let project = Project::on(counting());
    let ran = project.mocked(&["chat"]).finish_with_input("/model anthropic:other\nHello\n");
    ran.exited(0).complained("ANTHROPIC_API_KEY");
    assert_eq!(project.upstream.requests()[0].body["model"], "m");
}

#[test]
fn only_the_latest_hundred_runs_are_kept_but_for_those_that_were_continued() {
    let project = Project::on(counting());
    project.mocked(&["chat"]).finish_with_input("Kept\n").exited(0);
    let here = project.path("").canonicalize().unwrap();
    let folder =
        project.path(&format!("../.local/state/runstream/chats{}/@default", here.display()));
    for number in 0..120 {
        std::fs::write(folder.join(format!("{number:020}.jsonl")), "{}").unwrap();
    }
    project.mocked(&["run", "Newest"]).finish().exited(0);
    let count = |kind: &str| {
        let files = std::fs::read_dir(&folder).unwrap().flatten();
        files.filter(|file| file.path().extension().is_some_and(|it| it == kind)).count()
    };
    assert_eq!((count("jsonl"), count("db")), (100, 1));
}
