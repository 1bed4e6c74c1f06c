//! The events of real runs, in any order and with any numbers in them. Every such log can be read
//! and closed. One that the checker accepts is still accepted once it is closed, leaves a legal
//! history, and comes to the same without its provisional events.

#![no_main]

use std::{fs, sync::LazyLock};

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use runstream_protocol::{
    Ending, Event, RunState, StopReason, check_finished_log, check_log, legal_history,
};
use serde_json::Value;

static LOGS: LazyLock<Vec<Vec<Value>>> = LazyLock::new(|| {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../testkit/transcripts"));
    let mut paths: Vec<_> = folder.unwrap().map(|file| file.unwrap().path()).collect();
    paths.sort();
    let event = |line| serde_json::from_str::<Value>(line).unwrap()["event"].take();
    let texts: Vec<_> = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    texts.iter().map(|text| text.lines().map(event).collect()).collect()
});

#[derive(Arbitrary, Debug)]
struct Case {
    log: u8,
    /// How many of its events come first, as they are.
    prefix: u8,
    more: Vec<Pick>,
}

#[derive(Arbitrary, Debug)]
struct Pick {
    event: u8,
    /// Which of its numbers to change, and to what.
    change: Option<(u8, u64)>,
}

fn numbers<'a>(value: &'a mut Value, found: &mut Vec<&'a mut Value>) {
    match value {
        Value::Number(_) => found.push(value),
        Value::Array(items) => items.iter_mut().for_each(|item| numbers(item, found)),
        Value::Object(fields) => fields.values_mut().for_each(|field| numbers(field, found)),
        _ => {}
    }
}

fn picked(log: &[Value], pick: &Pick) -> Option<Event> {
    let (mut event, mut found) = (log[usize::from(pick.event) % log.len()].clone(), Vec::new());
    numbers(&mut event, &mut found);
    if let Some((which, number)) = pick.change {
        *found.swap_remove(usize::from(which) % found.len()) = number.into();
    }
    serde_json::from_value(event).ok()
}

fn fold<'a>(events: impl IntoIterator<Item = &'a Event>) -> RunState {
    let mut state = RunState::new("".into(), Vec::new());
    events.into_iter().for_each(|event| state.apply(event));
    state
}

fn closed(mut log: Vec<Event>) -> Vec<Event> {
    let mut state = fold(&log);
    log.extend(state.close(Ending::because(StopReason::Cancelled), state.last_time()));
    assert!(state.ending().is_some());
    log
}

fuzz_target!(|case: Case| {
    let source = &LOGS[usize::from(case.log) % LOGS.len()];
    let start = source[..=usize::from(case.prefix) % source.len()].iter().cloned();
    let mut sound: Vec<Event> = start.map(|event| serde_json::from_value(event).unwrap()).collect();
    let mut any = sound.clone();
    for mut event in case.more.iter().take(24).filter_map(|pick| picked(source, pick)) {
        any.push(event.clone());
        event.seq = sound.len() as u64 + 1;
        sound.push(event);
        if check_log(&sound).is_err() {
            sound.pop();
        }
    }
    closed(any);

    let log = closed(sound);
    if let Err(fault) = check_finished_log(&log) {
        panic!("{fault}\n{}", log.iter().map(|event| format!("{event}\n")).collect::<String>());
    }
    let (whole, lean) = (fold(&log), fold(log.iter().filter(|event| !event.kind.is_provisional())));
    assert_eq!(legal_history(whole.view().to_vec()), whole.view());
    assert_eq!(
        (whole.view(), whole.output(), whole.summary(), whole.ending()),
        (lean.view(), lean.output(), lean.summary(), lean.ending())
    );
});
