//! What must hold for any text, split and window.

use proptest::{collection::vec, prelude::*, sample::select};
use runstream_protocol::{
    ErrorInfo, Event, EventKind, FailureKind, InputReason, Level, Message, MessageSource, Status,
    StopReason, Usage,
};
use runstream_render::{
    RenderOptions, StreamRenderer, format_event_line, format_input_request, sanitize,
};
use serde_json::json;

use crate::{
    markdown::SAMPLE,
    terminal::{Terminal, Writes, answer, at, delta, seeded, step},
};

#[rustfmt::skip]
const MARKUP: &[&str] = &[
    "word ", "a", " ", "\n", "\n", "\n\n", "\r\n", "\t", "    ", "# ", "- ", "1. ", "> ", "*", "**",
    "_", "`", "~~", "\n```rust\n", "\n```py\n", "\n```\n", "[", "](u)", "|", "\n| a | b |\n|-|:-:|\n",
    "| x | 語 |\n", "---", "\\", "<br>", "&amp;", "\"", "/*", "*/", "日本語", "🎉", "é",
    "a sentence that is long enough to fill most of a row in a narrow window ",
];

#[rustfmt::skip]
const CONTROLS: &[&str] = &[
    "\x1b", "[", "]", "2J", "\x1b[31m", "\x1b[?1049h", "\x1b]0;title\x07", "\x1b]52;c;aGk=\x1b\\",
    "\x1bP", "\x1bc", "\x07", "\x08", "\r", "\0", "\x0e", "\x7f", "\u{9b}", "\u{9d}", "\u{85}",
    "\u{202e}", "\u{2066}", "\u{2028}", "&#27;[2J", "&#x9b;", "&#x202e;", "&#13;", "[a](&#27;c)",
    "e\u{301}", "👩‍💻",
];

fn text(pieces: Vec<&'static str>, most: usize) -> impl Strategy<Value = String> {
    vec(select(pieces), 1..most).prop_map(|pieces| pieces.concat())
}

fn split<'a>(mut text: &'a str, lengths: &[usize]) -> Vec<&'a str> {
    let mut lengths = lengths.iter().cycle();
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let piece;
        (piece, text) = text.split_at(text.ceil_char_boundary(*lengths.next().unwrap()));
        pieces.push(piece);
    }
    pieces
}

/// A run with `text` in every field that a model, a tool or a server can fill.
fn run_full_of(text: &str, lengths: &[usize]) -> Vec<Event> {
    let (pieces, error) = (split(text, lengths), ErrorInfo::new(text, text));
    let arguments = json!({
        "command": text, "path": text, "content": text, "question": text,
        "old_text": "old", "new_text": text, text: [text],
    });
    let mut kinds = vec![EventKind::new_run_started(
        text,
        vec![Message::user(text)],
        Box::default(),
        None,
        None,
    )];
    kinds.push(EventKind::new_step_started(1, text, 0));
    kinds.extend(pieces.iter().map(|&piece| EventKind::new_reasoning_delta(piece)));
    kinds.extend(pieces.iter().map(|&piece| EventKind::new_text_delta(piece)));
    kinds.push(EventKind::new_step_discarded(error.clone(), 0, Usage::default()));
    for tool in ["bash", "edit_file", "write_file", "ask_user", text] {
        let (id, arguments) = (|| tool.into(), || arguments.clone());
        kinds.push(EventKind::new_tool_input_delta(id(), tool, arguments().to_string()));
        kinds.push(EventKind::new_input_requested(
            id(),
            tool,
            arguments(),
            InputReason::Approval,
            None,
        ));
        kinds.push(EventKind::new_tool_called(id(), tool, arguments(), false));
        kinds.extend(
            pieces.iter().map(|&piece| EventKind::new_tool_output_delta(id(), piece, None)),
        );
        kinds.push(EventKind::new_tool_completed(id(), tool, text, Vec::new(), 0));
    }
    kinds.extend([
        EventKind::tool_failure("a".into(), text, FailureKind::Error, text, 0),
        EventKind::new_tool_denied("b".into(), text, text),
        EventKind::new_log(Level::Warn, text, text, None),
        EventKind::new_user_message(Message::user(text), MessageSource::User),
        EventKind::new_compaction_failed(error.clone(), Usage::default()),
        EventKind::new_delegation_started("task".into(), "c".into(), text, text),
    ]);
    let wrap = |&piece| EventKind::new_delegation_event("task".into(), Box::new(delta(piece)));
    kinds.extend(pieces.iter().map(wrap));
    let end = EventKind::new_run_completed(Status::Failed, StopReason::Error, text, Some(error));
    kinds.into_iter().chain([end]).map(|kind| at(0, kind)).collect()
}

fn acts_on_a_terminal(c: char) -> bool {
    (c.is_control() && c != '\n') || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `written` without the few sequences that a live renderer with no colour uses.
fn without_own_sequences(written: &str) -> String {
    let own = ["?2026h", "?2026l", "?25l", "?25h", "?7l", "?7h", "2K", "K", "C", "J"];
    let own = own.into_iter().map(str::to_owned).chain((1..8).map(|rows| format!("{rows}A")));
    own.fold(written.replace('\r', ""), |text, own| text.replace(&format!("\x1b[{own}"), ""))
}

/// Only lines of code are left for the terminal to wrap.
fn may_begin_code(piece: &str) -> bool {
    piece.contains(['`', '~', '\t']) || piece.starts_with(' ')
}

fn assert_append_only(terminal: &mut Terminal, events: &[Event]) {
    let mut before = Vec::new();
    for event in events {
        terminal.feed(event);
        let after = terminal.finished();
        assert!(after.starts_with(&before), "{before:#?} became {after:#?}");
        before = after;
    }
    terminal.call(StreamRenderer::close);
    assert!(terminal.finished().starts_with(&before));
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn any_split_gives_the_same_screen(
        text in text([MARKUP, MARKUP, CONTROLS].concat(), 80),
        lengths in vec(1..24usize, 1..8),
        columns in 8..90u16,
    ) {
        let (whole, parts) = (answer(columns, &[&text]), answer(columns, &split(&text, &lengths)));
        prop_assert_eq!(whole.text(), parts.text());
        prop_assert!(whole.cells() == parts.cells());
    }

    #[test]
    fn scrollback_is_never_rewritten_and_keeps_no_trace_of_the_tail(
        text in text(MARKUP.to_vec(), 50),
        lengths in vec(2..40usize, 1..8),
        (columns, rows) in (8..70u16, 1..10u16),
    ) {
        let events = step(&split(&text, &lengths));
        let mut terminal = Terminal::with(columns, rows, RenderOptions::new());
        assert_append_only(&mut terminal, &events);

        let writes = Writes::default();
        let mut plain = StreamRenderer::new(writes.clone(), RenderOptions::new().size(columns, rows));
        events.iter().for_each(|event| plain.feed(event).unwrap());
        let mut printed = Terminal::new(columns, rows);
        printed.emulator.feed(writes.take().concat().replace('\n', "\r\n").as_str());
        prop_assert_eq!(terminal.text(), printed.text());
    }

    #[test]
    fn a_resize_loses_nothing_and_repeats_nothing(
        sizes in vec((30..100u16, 20..30u16), 1..6),
        every in 2..9usize,
    ) {
        let words: Vec<_> = (0..120).map(|number| format!("w{number} ")).collect();
        let (mut terminal, mut sizes) = (Terminal::new(80, 24), sizes.into_iter().cycle());
        for (index, word) in words.iter().enumerate() {
            terminal.feed(&delta(word));
            if index % every == 0 {
                let (columns, rows) = sizes.next().unwrap();
                terminal.resize(columns, rows);
            }
        }
        terminal.call(StreamRenderer::close);
        let (lines, sent) = (terminal.emulator.screen().text().join(" "), words.concat());
        prop_assert!(lines.split_whitespace().eq(sent.split_whitespace()), "{}", lines);
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn no_control_sequence_gets_through(
        text in text([MARKUP, CONTROLS, CONTROLS].concat(), 24),
        lengths in vec(1..12usize, 1..8),
        columns in 1..90u16,
    ) {
        let events = run_full_of(&text, &lengths);
        let options = RenderOptions::new().show_input(true).size(columns, 8);
        let render = |options: RenderOptions| {
            let writes = Writes::default();
            let mut renderer = StreamRenderer::new(writes.clone(), options);
            for event in &events {
                renderer.feed(event).and_then(|()| renderer.tick()).unwrap();
            }
            writes.take().concat()
        };
        let mut shown = render(options.clone()) + &sanitize(&text).replace('\t', "");
        shown += &without_own_sequences(&render(options.clone().live(true)));
        for event in &events {
            prop_assert!(!format_event_line(event).contains(char::is_control));
            shown.extend(event.kind.input_request().map(|it| format_input_request(&it, &options)));
        }
        prop_assert!(!shown.contains(acts_on_a_terminal), "{:?}", shown);
    }

    #[test]
    fn no_kind_of_event_rewrites_scrollback_or_overflows_a_row(
        text in text(MARKUP.iter().copied().filter(|piece| !may_begin_code(piece)).collect(), 24),
        (columns, rows) in (8..70u16, 1..12u16),
    ) {
        let mut terminal = Terminal::new(columns, rows);
        assert_append_only(&mut terminal, &run_full_of(&text, &[40]));
        let wraps = terminal.emulator.screen().all_rows().any(avt::Row::wraps_to_next);
        prop_assert!(!wraps, "{}", terminal.text());
    }
}

#[test]
fn a_document_streamed_by_the_character_is_append_only() {
    assert_append_only(&mut Terminal::new(40, 5), &step(&split(SAMPLE, &[1])));
}

#[test]
fn a_sequence_is_removed_whole_wherever_it_is_cut() {
    let text = "a\x1b[31mb\x1b]0;title\x07c\x1b]8;;http://x\x1b\\d\u{9b}2Je\x1b(Bf\u{202e}g";
    assert_eq!(sanitize(text), "abcdefg");
    for (cut, _) in text.char_indices().skip(1) {
        assert_eq!(answer(20, &[&text[..cut], &text[cut..]]).text(), "abcdefg");

        let output = |piece| EventKind::new_tool_output_delta("c".into(), piece, None);
        let called = EventKind::new_tool_called("c".into(), "bash", json!({}), false);
        let events = [called, output(&text[..cut]), output(&text[cut..])].map(|kind| at(0, kind));
        let shown = Terminal::new(40, 8).play(&events);
        assert!(shown.ends_with("│ abcdefg"), "{shown}");
    }
}

#[test]
fn a_sequence_that_never_ends_hides_nothing() {
    assert_eq!(sanitize("a\x1b]b\r\nc\td\x1bPe"), "ab\nc\tde");
}
