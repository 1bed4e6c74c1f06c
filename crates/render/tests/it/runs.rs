//! Runs of the real loop, with a scripted model.

use std::time::Duration;

use insta::assert_snapshot;
use runstream_agent::{
    Agent, AgentBuilder, FunctionTool, Reply, Run, RunRequest, Script, ToolError, dynamic_tool,
};
use runstream_protocol::{Decision, Event, EventKind, File, Finish, Source, Timestamp, Usage};
use runstream_render::{RenderOptions, StreamRenderer};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::terminal::{Terminal, at, delta};

/// Streams `lines`, one each `pause_ms`, and returns them, or fails if there are none.
pub(crate) fn printing(name: &str, pause_ms: u64, lines: &'static str) -> FunctionTool {
    dynamic_tool(name, "Prints.", json!({"type": "object"}), move |_, context| async move {
        for line in lines.split_inclusive('\n') {
            sleep(Duration::from_millis(pause_ms)).await;
            context.output(line);
        }
        if lines.is_empty() { Err(ToolError::from("The disk is full.")) } else { Ok(lines) }
    })
}

pub(crate) fn reply() -> Reply {
    Reply::new().usage(Usage::new(1200, 80))
}

/// The run's events, timed by Tokio's paused clock.
async fn log(run: &mut Run) -> Vec<Event> {
    let (start, mut events) = (Instant::now(), Vec::new());
    while let Some(Ok(mut event)) = run.next().await {
        event.time = Timestamp::from_unix_millis(start.elapsed().as_millis() as i64);
        match &mut event.kind {
            EventKind::StepDiscarded { retry_in_ms, .. } => *retry_in_ms = 1500,
            EventKind::RunSummary { duration_ms, .. } => {
                *duration_ms = event.time.unix_millis() as u64;
            }
            _ => {}
        }
        events.push(event);
    }
    events
}

pub(crate) async fn events(agent: AgentBuilder) -> Vec<Event> {
    log(&mut agent.build().unwrap().run_stream("Fix the test")).await
}

fn before<'a>(events: &'a [Event], type_name: &str) -> &'a [Event] {
    events.split(|event| event.kind.innermost().type_name() == type_name).next().unwrap()
}

pub(crate) fn repair() -> AgentBuilder {
    let edit = json!({
        "path": "src/sum.rs",
        "old_text": "fn sum(a: u8, b: u8) -> u8 {\n    a - b\n}\n",
        "new_text": "fn sum(a: u8, b: u8) -> u8 {\n    a + b\n}\n",
    });
    let first = reply().reasoning("The test names `sum`, so that is where to look first.");
    let first = first.text("I will run it.").call("bash", json!({"command": "cargo test"}));
    let note = json!({"path": "check.py", "content": "assert sum(1, 2) == 3\n"});
    let model = Script::new()
        .priced(3.0)
        .reply(first.call("read_file", json!({"path": "src/sum.rs", "limit": 2})))
        .reply(reply().call("edit_file", edit))
        .reply(reply().call("write_file", note))
        .reply(reply().text("Fixed: `sum` **subtracted**.\n"));
    let output = "Compiling sum\n10%\r100%\none ok\ntwo ok\nthree ok\nfour ok\n\
                  \x1b[31mfive FAILED\x1b[0m\n[exit status 101]";
    Agent::builder(model)
        .tool(printing("bash", 300, output).read_only())
        .tool(
            printing("read_file", 1, "a\nb\n\n[Lines 1-2 shown. For more, use offset=3.]")
                .read_only(),
        )
        .tool(printing("edit_file", 1, "Edited."))
        .tool(printing("write_file", 1, "Created."))
}

fn team() -> AgentBuilder {
    let model = Script::from_fn(|request| match request.messages.len() {
        1 => reply().call("grep", json!({"pattern": request.messages[0].text()})),
        _ => reply().text("It is in two places."),
    });
    let scout = Agent::builder(model).name("scout").description("Searches.");
    let scout = scout.tool(printing("grep", 700, "a.rs:1:x\nb.rs:9:x\n")).build().unwrap();
    let first = reply().call("scout", json!({"task": "callers"}));
    let first = first.call("scout", json!({"task": "tests"}));
    Agent::builder(Script::new().reply(first).reply(reply().text("Four places."))).delegate(scout)
}

#[tokio::test(start_paused = true)]
async fn a_run_shows_reasoning_calls_diffs_and_totals() {
    let events = events(repair()).await;
    for columns in [80, 40] {
        assert_snapshot!(format!("repair_{columns}"), Terminal::new(columns, 10).play(&events));
    }
    let mut terminal = Terminal::new(80, 10);
    assert!(include_str!("../../../../docs/terminal.md").contains(&terminal.play(&events)));
    assert!(terminal.pen("The test names").is_faint());
    assert_eq!(terminal.pen("a - b").foreground(), Some(avt::Color::Indexed(1)));
    assert_eq!(terminal.pen("a + b").foreground(), Some(avt::Color::Indexed(2)));
}

#[tokio::test(start_paused = true)]
async fn a_running_call_shows_its_time_and_latest_output() {
    let mut events = events(repair()).await;
    events.retain(|event| event.time.unix_millis() <= 2200);
    assert_snapshot!(Terminal::new(60, 20).play(&events));
}

#[tokio::test(start_paused = true)]
async fn options_hide_and_show_parts() {
    let options = RenderOptions::new().show_input(true).show_reasoning(false);
    let options = options.show_tool_output(false).show_summary(false);
    assert_snapshot!(Terminal::with(60, 10, options).play(&events(repair()).await));
}

#[tokio::test(start_paused = true)]
async fn sub_agents_at_work_stay_apart() {
    let events = events(team()).await;
    let working = before(&events, "tool_completed");
    assert_snapshot!(Terminal::new(60, 20).play(working));
    assert_snapshot!(Terminal::new(80, 20).play(&events));
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_joins_late_sees_sub_agents() {
    let events = events(team()).await;
    let text = Terminal::new(80, 20).play(&events[before(&events, "tool_output_delta").len()..]);
    assert!(text.contains("✓ sub-agent › grep") && !text.contains("unfinished"), "{text}");
}

#[tokio::test(start_paused = true)]
async fn more_calls_than_rows_are_counted() {
    let calls = (0..9).fold(reply(), |reply, n| reply.call("wait", json!({"number": n})));
    let agent = Agent::builder(Script::new().reply(calls).says("Done."));
    let events =
        events(agent.max_parallel_tools(2).tool(printing("wait", 500, "x").read_only())).await;
    assert_snapshot!(Terminal::new(40, 6).play(before(&events, "tool_output_delta")));
}

#[tokio::test(start_paused = true)]
async fn a_retry_takes_back_its_text() {
    let model = Script::new()
        .reply(reply().text("Only a tail").cut())
        .reply(reply().text("First line.\nSecond line.\nAnd a tail").cut())
        .reply(reply().text("The answer."));
    let options = RenderOptions::new().show_summary(false);
    assert_snapshot!(Terminal::with(80, 10, options).play(&events(Agent::builder(model)).await));
}

#[tokio::test(start_paused = true)]
async fn each_way_to_go_wrong_is_named() {
    let calls = ["save", "missing", "drop"].into_iter();
    let calls = calls.fold(reply(), |reply, tool| reply.call(tool, json!({})));
    let cut = reply().text("The start").finish(Finish::Length);
    let tools = [printing("save", 0, ""), printing("drop", 0, "x")];
    let agents = [
        Agent::builder(Script::new().reply(calls).reply(cut)).tools(tools).deny("drop"),
        Agent::builder(Script::new().reply(reply().text("Half").cut())).max_retries(0),
    ];
    let mut terminal = Terminal::new(80, 10);
    for agent in agents {
        terminal.play(&events(agent).await);
    }
    assert_snapshot!(terminal.text());
}

#[tokio::test(start_paused = true)]
async fn a_cancel_shows_what_it_stopped() {
    let mut run = repair().build().unwrap().run_stream("Fix the test");
    let handle = run.handle();
    let cancel = async {
        sleep(Duration::from_secs(1)).await;
        handle.cancel();
    };
    let (events, ()) = tokio::join!(log(&mut run), cancel);
    assert_snapshot!(Terminal::new(80, 10).play(&events));
}

#[tokio::test(start_paused = true)]
async fn a_paused_run_goes_on_after_close() {
    let model = Script::new().calls("bash", json!({"command": "make"})).says("Left alone.");
    let agent = Agent::builder(model).tool(printing("bash", 0, "x").needs_approval());
    let agent = agent.build().unwrap();
    let mut terminal = Terminal::with(60, 10, RenderOptions::new().show_summary(false));
    let mut run = agent.start(RunRequest::new("Build"));
    terminal.play(&log(&mut run).await);
    terminal.call(StreamRenderer::close);
    let paused = run.finish().await.unwrap();
    let request = RunRequest::resume(paused.checkpoint.unwrap());
    let request = request.decide(paused.pending[0].call_id.clone(), Decision::deny("Not now."));
    assert_snapshot!(terminal.play(&log(&mut agent.start(request)).await));
}

#[test]
fn a_prompt_has_the_terminal_until_the_next_event() {
    let mut terminal = Terminal::with(40, 6, RenderOptions::new().hide_cursor(true));
    terminal.feed(&at(0, EventKind::new_tool_called("a".into(), "build", json!({}), false)));
    assert!(!terminal.emulator.cursor().visible);
    terminal.call(StreamRenderer::clear_live);
    assert!(terminal.emulator.cursor().visible);
    terminal.emulator.feed("Allow? ");
    terminal.call(StreamRenderer::tick);
    terminal.emulator.feed("y\r\n");
    terminal.feed(&at(0, EventKind::new_tool_output_delta("a".into(), "linking", None)));
    assert_eq!(terminal.text(), "Allow? y\n⠋ build\n  │ linking");
    terminal.call(StreamRenderer::close);
    assert_eq!(terminal.text(), "Allow? y\n■ build · unfinished");
    assert!(terminal.emulator.cursor().visible);
}

#[test]
fn text_that_grows_is_written_over_and_never_blanked() {
    let mut terminal = Terminal::new(20, 6);
    terminal.play(&["Words ", "that ", "go ", "past ", "the ", "edge"].map(delta));
    assert_eq!(terminal.text(), "Words that go past\nthe edge\n\n⠋ Writing");
    assert!(!terminal.written.contains("\x1b[2KWords") && !terminal.written.contains("\x1b[J"));
}

#[test]
fn data_is_one_row_of_plain_text_unless_it_is_transient_or_an_echo() {
    use runstream_protocol::Data;
    let mut echo = Data::new("text-start", json!({}));
    echo.echo = true;
    let weather = Data::new("weather\x1b[2J", json!({"degrees": 21}));
    let data = [weather, Data::new("progress", json!(1)).transient(), echo];
    let mut terminal = Terminal::new(40, 6);
    terminal.play(&data.map(|data| at(0, data.into())));
    terminal.call(StreamRenderer::close);
    assert_eq!(terminal.text(), r#"· weather: {"degrees":21}"#);
}

#[tokio::test(start_paused = true)]
async fn searches_files_and_sources_show_the_same_with_or_without_deltas() {
    let sky = Source::new("https://sky.example/why", "Why the \x1b]0;owned\x07sky is blue", "");
    let found = [sky.clone(), Source::new("https://rain.example", "", "")];
    let said =
        reply().search("sky colour", found).text("The sky is blue.").cite("sky", sky.clone());
    let said = said.cite("blue", sky).cite("", Source::new("file:///etc/notes", "notes.pdf", ""));
    let script = Script::new().reply(said.file(File::new("image/png", "AAAA".repeat(500))));
    let mut events = events(Agent::builder(script)).await;
    let live = Terminal::new(60, 20).play(&events);
    assert!(include_str!("../../../../docs/provider-tools.md").contains(&live), "{live}");
    events.retain(|event| !event.kind.is_provisional());
    assert_eq!(Terminal::new(60, 20).play(&events), live);
}
