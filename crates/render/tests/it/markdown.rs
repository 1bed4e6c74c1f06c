use avt::Color;
use insta::assert_snapshot;
use runstream_render::{RenderOptions, StreamRenderer};

use crate::terminal::{Terminal, answer, delta, step};

pub(crate) const SAMPLE: &str = include_str!("sample.md");

#[test]
fn a_document_fits_wide_and_narrow_windows() {
    let words: Vec<_> = SAMPLE.split_inclusive(' ').collect();
    for columns in [80, 40, 20] {
        assert_snapshot!(format!("document_{columns}"), answer(columns, &words).text());
    }
}

#[test]
fn markup_becomes_style() {
    let terminal = answer(80, &[SAMPLE]);
    assert!(terminal.pen("Why the").is_bold());
    assert!(terminal.pen("absolute").is_bold());
    assert!(terminal.pen("same").is_italic());
    assert!(terminal.pen("the old notes").is_strikethrough());
    assert!(terminal.pen("so two").is_default());
    assert!(terminal.pen("/// Two").is_faint());
    assert_eq!(terminal.pen("let relative").foreground(), Some(Color::Indexed(5)));
    assert_eq!(terminal.pen("\"inside\"").foreground(), Some(Color::Indexed(2)));
}

#[test]
fn a_long_command_is_copied_as_one_line() {
    let command = "cargo test --package sum --no-default-features -- --nocapture";
    let terminal = answer(20, &["```sh\n", command, "\n```"]);
    assert_eq!(terminal.emulator.screen().text()[0].trim(), command);
}

#[test]
fn a_comment_keeps_its_style_over_many_lines() {
    let terminal = answer(80, &["```c\n/* a\nb\nc\nd\ne\nf\nlast */\nafter;\n```"]);
    assert!(terminal.pen("last").is_faint());
    assert!(terminal.pen("after").is_default());
}

#[test]
fn without_colour_the_markup_that_carries_meaning_stays() {
    let mut terminal = Terminal::with(80, 8, RenderOptions::new().color(false));
    let text = terminal.play(&step(&["## Title\nUse `x`, not ~~y~~.\n```rust\nlet a = 1;\n```"]));
    assert_snapshot!(text);
    assert!(terminal.cells().iter().all(|cell| cell.pen().is_default()));
}

#[test]
fn unfinished_markup_shows_as_it_will_end() {
    for (start, shown) in [
        ("Some **bol", "Some bol"),
        ("Call `foo(", "Call foo("),
        ("## Tit", "Tit"),
        ("- one\n- tw", "• one\n• tw"),
        ("```rust\nlet a", "  let a"),
        ("```rust\nlet a;\n``", "  let a;"),
        ("```ru", ""),
        ("| a | b |\n|---|--", "a │ b"),
        ("| a | b |\n|---|---|\n| 1 | 2", "a │ b\n──┼──\n1 │ 2"),
    ] {
        let mut terminal = Terminal::new(40, 8);
        let text = terminal.play(&[delta(start)]);
        assert_eq!(text.trim_end_matches("⠋ Writing").trim_end(), shown, "{start:?}");
    }
}

#[test]
fn text_that_only_looks_like_markup_is_kept() {
    for text in [
        "2 * 3 * 4 and a_b_c",
        "Vec<String> and <div>",
        "a | b\nc | d",
        "#hashtag and 1.5 and -3",
        "an open `tick and **stars",
        "[1] and a[i][j] & more",
        r"C:\Users\me",
        "[name]: https://example.com",
    ] {
        assert_eq!(answer(80, &[text]).text(), text);
    }
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let clean = answer(80, &[SAMPLE]).cells();
    for text in [SAMPLE.replace('\n', "\r\n"), format!("\u{feff}{SAMPLE}")] {
        assert!(answer(80, &[&text]).cells() == clean, "{:?}", &text[..30]);
    }
}

/// If the unfinished part cannot grow, neither can the work that a delta causes.
#[test]
fn an_endless_block_loses_nothing_and_is_finished_as_it_comes() {
    for (start, unit) in [
        ("", "a Z word "),
        ("", "Z"),
        ("", "Z語語"),
        ("", "*Z [a `b "),
        ("# ", "Z title "),
        ("> ", "Z quoted\n"),
        ("", "- Z item\n"),
        ("```rust\n", "let Z = 1;\n"),
        ("```rust\n", "let Z = 1; "),
        ("| a | b |\n|-|-|\n", "| Z | cell |\n"),
        ("| a | b |\n|-|-|\n", "| Z | cell "),
    ] {
        let (mut terminal, chunk) = (Terminal::new(60, 8), unit.repeat(1000 / unit.len()));
        let shown = |terminal: &Terminal| terminal.finished().concat().matches('Z').count();
        terminal.feed(&delta(start));
        (0..20).for_each(|_| terminal.feed(&delta(&chunk)));
        let sent = 20 * chunk.matches('Z').count();
        assert!((sent - shown(&terminal)) * unit.len() <= 4096, "{unit:?} is held back");
        terminal.call(StreamRenderer::close);
        assert_eq!(shown(&terminal), sent, "{unit:?}");
    }
}
