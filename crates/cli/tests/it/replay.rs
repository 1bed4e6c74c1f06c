//! `runstream replay`

use crate::{support::*, terminal::Terminal};

fn recorded() -> (Project, String) {
    let project =
        Project::new([calls("glob", json!({"pattern": "*.md"})), says("There is **one** café.")]);
    let log =
        project.write("a.md", "").mocked(&["run", "Count", "--json"]).finish().exited(0).stdout;
    (project, log)
}

#[test]
fn a_saved_log_is_shown_as_the_run_was() {
    let (project, log) = recorded();
    let command =
        project.write("run.jsonl", log).command(&["replay", "run.jsonl", "--speed", "50"]);
    insta::assert_snapshot!(Terminal::open(&command, 80).exited(0).screen());
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let (project, log) = recorded();
    let clean = project.command(&["replay", "-"]).finish_with_input(&log).exited(0);
    assert_eq!(clean.stdout, "There is **one** café.");
    let pretty = log
        .lines()
        .map(|line| format!("{:#}\n\n", line.parse::<Value>().unwrap()))
        .collect::<String>();
    let newer = log.replacen(
        '\n',
        "\n{\"seq\":2,\"run_id\":\"r\",\"time\":\"2030-01-01T00:00:00.000Z\",\"type\":\"new\"}\n",
        1,
    );
    for saved in
        as_people_save_it(&log).into_iter().chain([pretty.into_bytes(), newer.into_bytes()])
    {
        let ran =
            project.write("run.jsonl", saved).command(&["replay", "run.jsonl"]).finish().exited(0);
        assert_eq!((&ran.stdout, &ran.stderr), (&clean.stdout, &clean.stderr));
    }
}

#[test]
fn a_damaged_log_shows_what_it_has_and_says_what_is_wrong() {
    let (project, log) = recorded();
    let before_the_end = log.trim_end().rfind('\n').unwrap();
    let replay = |text: &str| project.write("log", text).command(&["replay", "log"]).finish();
    replay(&log[..before_the_end])
        .exited(1)
        .complained("glob")
        .complained("ends before its run did");
    replay(&log[..before_the_end + 9]).exited(1).complained("cut off in the middle of line");
    replay(&log.replacen('\n', "\nwarning: x\n", 2)).exited(2).complained("line 2");
    replay("").exited(2).complained("holds no events");
    project.command(&["replay", "gone"]).finish().exited(2).complained("Cannot read gone");
}
