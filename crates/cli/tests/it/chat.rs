//! `runstream chat`

use crate::{support::*, terminal::Terminal};

pub(crate) const PROMPT: &str = "\n>";

#[test]
fn ctrl_c_stops_the_turn_and_keeps_the_conversation() {
    let project =
        Project::new([says("Hello, Ada."), says("A long sto").stall(), says("You are Ada.")]);
    let mut terminal = Terminal::open(&project.mocked(&["chat"]), 80);
    terminal.answer(PROMPT, "I am Ada").wait_for("Hello, Ada.").answer(PROMPT, "Tell a story");
    terminal
        .wait_for("A long sto")
        .press("\x03")
        .answer(PROMPT, "Who am I?")
        .wait_for("You are Ada.");
    terminal.wait_until(|screen| screen.ends_with(PROMPT)).press("\x04").exited(0);

    let tokens = regex::Regex::new(r"~?\d[\d,.k]* (tokens|out)").unwrap();
    insta::assert_snapshot!(tokens.replace_all(&terminal.screen(), "N $1"));
    let last = &project.upstream.requests()[2];
    assert!(
        last.mentions("I am Ada") && last.mentions("Hello, Ada.") && last.mentions("A long sto")
    );
}

#[test]
fn always_lasts_for_the_conversation_and_for_that_command_only() {
    let project = Project::on(MockUpstream::with(|request| {
        let last = request.body["messages"].as_array().unwrap().last().unwrap();
        if last["role"] == "tool" { says("Over.") } else { bash(last["content"].as_str().unwrap()) }
    }));
    let mut terminal = Terminal::open(&project.mocked(&["chat"]), 80);
    let turns = |count| move |screen: &str| screen.matches("Over.").count() == count;
    terminal.answer(PROMPT, "echo a >> log").answer("[y/a/n]", "a").wait_until(turns(1));
    terminal.answer(PROMPT, "echo a >> log").wait_until(turns(2));
    terminal.answer(PROMPT, "echo b >> log").answer("[y/a/n]", "n").wait_until(turns(3));
    terminal.answer(PROMPT, "/new").wait_for("new conversation");
    terminal.answer(PROMPT, "echo a >> log").answer("[y/a/n]", "n").wait_until(turns(4));
    terminal.answer(PROMPT, "/exit").exited(0);
    assert_eq!(project.read("log"), "a\na\n");
}

#[test]
fn lines_can_be_edited_and_recalled_in_a_later_chat() {
    let project = Project::new([says("First."), says("Second.")]);
    for (keys, answer) in [("world\x01hello ", "First."), ("\x1b[A\x1b[A again", "Second.")] {
        let mut terminal = Terminal::open(&project.mocked(&["chat"]), 80);
        terminal.answer(PROMPT, keys).wait_for(answer).answer(PROMPT, "/exit").exited(0);
    }
    assert!(project.upstream.requests()[1].mentions("hello world again"));
}

#[test]
fn piped_lines_are_turns_and_a_failed_one_ends_nothing() {
    let project = Project::new([says("One."), Reply::error(401, "Bad"), says("Three.")]);
    let input = "/file note.txt\n/tmp/x is a path\n\n/nope\ntwo\nthree\n/usage\n";
    let ran =
        project.write("note.txt", "Noted").mocked(&["chat"]).finish_with_input(input).exited(0);
    assert_eq!(ran.stdout.split_whitespace().collect::<Vec<_>>(), ["One.", "Three."]);
    ran.complained("There is no command /nope").complained("Bad").complained("In all: ");
    assert!(project.upstream.requests()[0].mentions("Noted"));
}

#[test]
fn the_line_history_keeps_no_secret_and_nothing_that_a_guardrail_caught() {
    let project = Project::on(MockUpstream::with(|_| says("Noted.")));
    project.configure("[guardrails.ids]\npatterns = ['ID-7']\n[guardrails.no]\npatterns = ['hunter2']\naction = 'block'");
    let mut terminal = Terminal::open(&project.mocked(&["chat"]), 80);
    for line in ["I am ID-7", "It is hunter2", &format!("Use ghp_{}", "Zq7".repeat(12)), "Hello"] {
        terminal.answer(PROMPT, line);
    }
    terminal.answer(PROMPT, "/exit").exited(0);
    let history = project.read("../.local/state/runstream/history");
    assert_eq!(history.lines().skip(1).collect::<Vec<_>>(), ["Hello", "/exit"]);
}
