//! Any text as an answer, as a tool's output and in an approval prompt: nothing that a terminal
//! would act on gets out, harmless text is left alone, and how deltas split it changes nothing.

#![no_main]

use libfuzzer_sys::fuzz_target;
use runstream_fuzz::compose;
use runstream_protocol::{Event, EventKind, InputReason, InputRequest, Timestamp};
use runstream_render::{RenderOptions, StreamRenderer, format_input_request, sanitize};
use serde_json::json;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\x1b[", "\x1b]", "\x1b\\", "\u{85}", "\u{90}", "\u{9b}", "\u{9c}", "\u{9d}", "\u{2028}",
    "\u{202e}", "\u{2066}", "\u{feff}", "\u{200d}", "\u{301}", "\u{fe0f}", "\u{3000}", "\u{a0}", "é",
    "語", "🎉", "&#27;", "&#x9b;", "\n```rust\n", "\n```py\n", "\n```\n", "\n| a | b |\n|-|:-:|\n",
    "\n- ", "\n> ", "\n1. ", "\n# ", "](u)", "some words that take up a good part of a row ",
];

fn acts_on_a_terminal(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn render(deltas: &[String], options: &RenderOptions) -> String {
    let mut kinds = vec![EventKind::new_step_started(1, "model", 0)];
    kinds.extend(deltas.iter().map(EventKind::new_text_delta));
    kinds.push(EventKind::new_tool_called("c".into(), "bash", json!({"command": "a"}), false));
    kinds
        .extend(deltas.iter().map(|text| EventKind::new_tool_output_delta("c".into(), text, None)));
    kinds.push(EventKind::new_tool_completed("c".into(), "bash", deltas.concat(), Vec::new(), 0));
    let mut written = Vec::new();
    let mut renderer = StreamRenderer::new(&mut written, options.clone());
    for kind in kinds {
        renderer.feed(&Event::new(1, "run".into(), Timestamp::default(), kind)).unwrap();
    }
    drop(renderer);
    String::from_utf8(written).unwrap()
}

/// What a live renderer with no colour writes, without its own few sequences.
fn without_own_sequences(written: &str) -> String {
    let own = "?2026h ?2026l ?25l ?25h ?7l ?7h 2K K C J 1A 2A 3A 4A 5A 6A".split(' ');
    own.fold(written.replace('\r', ""), |text, own| text.replace(&format!("\x1b[{own}"), ""))
}

fuzz_target!(|input: (u8, u8, &[u8])| {
    let (columns, length, text) = (input.0, usize::from(input.1) + 1, compose(input.2, PIECES));
    assert!(text.contains(acts_on_a_terminal) || sanitize(&text) == text, "{text:?}");

    let options = RenderOptions::new().size(u16::from(columns % 100) + 1, 8);
    let characters: Vec<_> = text.chars().collect();
    let deltas: Vec<_> = characters.chunks(length).map(String::from_iter).collect();
    let plain = render(&deltas, &options);
    assert_eq!(plain, render(&[text.clone()], &options), "{text:?}");

    let mut shown = plain + &sanitize(&text);
    shown += &without_own_sequences(&render(&deltas, &options.clone().live(true)));
    for tool in ["bash", "edit_file", &text] {
        let arguments = json!({"command": text, "path": text, "old_text": "a", "new_text": text});
        let request = InputRequest::new("c", tool, arguments, InputReason::Approval);
        shown += &format_input_request(&request, &options);
    }
    assert!(!shown.contains(acts_on_a_terminal), "{text:?} gave {shown:?}");
});
