//! Drawing a delta costs the same however much came before it, counted in bytes allocated.

use runstream_render::{RenderOptions, StreamRenderer};

use crate::terminal::delta;

#[test]
fn an_answer_is_drawn_at_a_cost_in_line_with_its_length() {
    for (start, unit) in [
        ("", "Some *words* of one endless line. "),
        ("", "- An item of an endless list\n"),
        ("```\n", "a_line_of(endless, code);\n"),
        ("| a | b |\n|-|-|\n", "| A row of | an endless table |\n"),
    ] {
        let mut renderer = StreamRenderer::new(std::io::sink(), RenderOptions::new().live(true));
        let mut draw = |text, times| {
            let once = |_| renderer.feed(&delta(text)).and_then(|()| renderer.tick()).unwrap();
            allocation_counter::measure(|| (0..times).for_each(once)).bytes_total
        };
        draw(start, 1);
        let [_, early, _, late] = [64, 64, 384, 64].map(|times| draw(unit, times));
        // A slow machine may draw twice for each delta, and a fast one once.
        assert!(early > 0 && late < 3 * early, "{unit:?}: {early} bytes, then {late}");
    }
}
