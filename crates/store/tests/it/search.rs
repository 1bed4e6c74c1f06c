//! Choosing a way to search. That every way finds the same is a rule of conformance.

use runstream_store::{search::Plan, words::SAMPLE_SIZE};

#[test]
fn the_index_is_asked_only_for_the_rarest_words_and_only_if_the_sample_fills_no_page() {
    let words = |text: &str| Vec::from_iter(text.split_whitespace().map(String::from));
    let text = |key| match key {
        7 => "the rare",
        _ if key % 10 == 0 => "the tenth",
        _ if key % 2 == 1 => "the odd",
        _ => "the",
    };
    let sample = Vec::from_iter((0..SAMPLE_SIZE as i64).map(|key| (key, words(text(key)))));
    for (search, size, indexed, checked) in [
        ("the tenth", SAMPLE_SIZE, None, "the tenth"),
        ("the rare absent", SAMPLE_SIZE, Some("rare absent"), "the"),
        ("odd tenth", SAMPLE_SIZE, Some("tenth"), "odd"),
        ("absent", SAMPLE_SIZE - 1, None, "absent"),
        ("", 0, Some(""), ""),
    ] {
        let wanted = Plan { indexed: indexed.map(words), checked: words(checked) };
        assert_eq!(Plan::new(words(search), &sample[..size], 50), wanted, "{search}");
    }
}
