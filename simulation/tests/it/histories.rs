//! The program, as `cargo xtask simulate` runs it.

use std::process::Command;

/// What it prints, and its exit status.
fn simulate(seeds: &str) -> (String, Option<i32>) {
    let output = Command::new(env!("CARGO_BIN_EXE_simulate")).arg(seeds).output().unwrap();
    (String::from_utf8([output.stdout, output.stderr].concat()).unwrap(), output.status.code())
}

#[test]
fn three_nodes_keep_every_promise_through_every_kind_of_fault() {
    let (report, status) = simulate("0..200");
    assert_eq!(status, Some(0), "{report}");
    assert!(report.contains("200 histories kept every promise"), "{report}");
    for reached in [
        "crashes",
        "shutdowns",
        "freezes",
        "partitions",
        "clock jumps",
        "outages of the store",
        "fenced commits",
        "repeated commits",
        "repeated claims",
        "conflicting writes",
        "endings overtaken by a command",
        "runs recovered",
        "tools with an unknown outcome",
        "runs stopped by a quota",
        "readers that resumed",
        "forks",
    ] {
        assert!(report.contains(&format!(" {reached}\n")), "no history had {reached}:\n{report}");
    }
}

/// The journal has the time of every commit to the millisecond, and the random end of every id.
#[test]
fn a_seed_replays_exactly() {
    let mut journals = Vec::new();
    for seed in (1000..1010).map(|seed| seed.to_string()) {
        let (journal, status) = simulate(&seed);
        assert_eq!(status, Some(0), "{journal}");
        assert_eq!(journal, simulate(&seed).0);
        assert!(journal.contains("every promise was kept"), "{journal}");
        journals.push(journal);
    }
    assert!(journals.concat().matches(" commits run_").count() > 100);
}

/// A history is the same whichever others run before it or beside it.
#[test]
fn a_range_is_the_sum_of_its_parts() {
    let totals = |ranges: &[&str]| {
        let mut totals = std::collections::BTreeMap::<String, u64>::new();
        for report in ranges.iter().map(|range| simulate(range).0) {
            let counts = report.lines().filter(|line| line.starts_with(' '));
            for (count, what) in counts.filter_map(|line| line.trim().split_once(' ')) {
                *totals.entry(what.into()).or_default() += count.parse::<u64>().unwrap();
            }
        }
        totals
    };
    let whole = totals(&["2000..2012"]);
    assert!(whole["runs"] > 12);
    assert_eq!(whole, totals(&["2007..2012", "2000..2001", "2001..2007"]));
}

#[test]
fn what_is_no_seed_or_range_is_refused() {
    for seeds in ["many", "5..5", "9..2", "-1"] {
        let (said, status) = simulate(seeds);
        assert!(status == Some(2) && said.contains("simulate FROM..TO"), "{said}");
    }
}
