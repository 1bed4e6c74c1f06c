//! Permission rules as people spell them, and as sub-agents inherit them.

use crate::support::*;

fn read(path: &str) -> Reply {
    calls("read_file", json!({"path": path}))
}

/// Runs one step of calls under these settings, and gives what the model was told of each.
fn results(project: &Project, settings: &str) -> Vec<String> {
    let settings = settings.replace("ROOT", project.path("").to_str().unwrap());
    project.configure(&format!("[agents.default]\nmodel = 'lab:m'\n{settings}"));
    project.command(&["run", "Go"]).finish().exited(0);
    project.upstream.requests().pop().unwrap().tool_results()
}

fn calling(step: Reply) -> Project {
    Project::on(MockUpstream::with(move |request| match request.tool_results().is_empty() {
        true => step.clone(),
        false => says("Done."),
    }))
}

#[test]
fn a_rule_on_a_folder_covers_what_it_holds_under_every_spelling() {
    let others = read("secrets/deep/k").call("read_file", json!({"path": "secrets2"}));
    let project = calling(others.call("grep", json!({"pattern": "gold|tin$"})));
    project.write("secrets/deep/k", "gold").write("secrets2", "tin");
    std::os::unix::fs::symlink(project.path(""), project.path("../link")).unwrap();
    let linked = project.path("../link/secrets/*").display().to_string();
    for list in ["deny", "ask"] {
        for path in [
            "./secrets/*",
            "secrets/",
            "secrets",
            "*/deep",
            "a/../secrets",
            "ROOTsecrets",
            "~/project/secrets",
            &linked,
        ] {
            let told = results(
                &project,
                &format!("tools = ['read_file', 'grep']\n{list} = ['read_file({path})']"),
            );
            assert!(told[0].contains("Denied") && told[1] == "tin", "{path}: {told:?}");
            assert!(
                told[2].contains("secrets2") && !told[2].contains("deep/k"),
                "{path}: {told:?}"
            );
        }
    }
}

#[test]
fn an_allow_rule_takes_the_same_spellings_and_no_more_files() {
    let write = |path: &str| json!({"path": path, "content": "x"});
    let project =
        calling(calls("write_file", write("src/a")).call("write_file", write("src/../b")));
    for path in ["./src/*", "src/", "ROOTsrc/*", "./src/a"] {
        let told =
            results(&project, &format!("tools = ['write_file']\nallow = ['write_file({path})']"));
        assert!(!told[0].contains("Denied") && told[1].contains("Denied"), "{path}: {told:?}");
    }
}

#[test]
fn a_command_may_end_in_a_colon_and_a_star() {
    let project = calling(bash("touch a").call("bash", json!({"command": "touchy"})));
    let told = results(&project, "tools = ['bash']\nallow = ['bash']\ndeny = ['bash(touch:*)']");
    assert!(told[0].contains("forbids") && !told[1].contains("forbids"), "{told:?}");
}

#[test]
fn a_number_matches_however_it_is_written() {
    let refund = |amount: Value| json!({"amount": amount});
    let step = calls("refund", refund(json!(500.0))).call("refund", refund(json!(500)));
    let project = calling(step.call("refund", refund(json!(500.5))));
    for rule in ["refund.amount(500)", "refund.amount(500.00)", "refund(5e2)"] {
        let settings = format!(
            "tools = ['refund']\ndeny = ['{rule}']\n[tools.refund]\ndescription = ''\nclient = true\n\
             parameters = {{ properties = {{ amount = {{}} }}, required = ['amount'] }}"
        );
        let forbidden: Vec<_> =
            results(&project, &settings).iter().map(|it| it.contains("forbids")).collect();
        assert_eq!(forbidden, [true, true, false], "{rule}");
    }
}

#[test]
fn a_parents_file_rules_start_at_the_parents_root() {
    for (root, path, is_denied) in
        [("secrets", "k", true), ("..", "project/secrets/k", true), ("docs", "secrets/k", false)]
    {
        let task = calls("helper", json!({"task": "Look."}));
        let project = Project::new([
            task,
            read(path),
            says("Seen."),
            says("Done."),
            read(path),
            says("Done."),
        ]);
        project.write("secrets/k", "gold").write("docs/secrets/k", "tin");
        results(
            &project,
            &format!(
                "delegates = ['helper']\ndeny = ['read_file(secrets/*)']\n[agents.helper]\nroot = '{root}'\ntools = ['read_file']"
            ),
        );
        project.command(&["run", "Go", "--agent", "helper"]).finish().exited(0);
        for request in [2, 5] {
            let told = project.upstream.requests()[request].tool_results();
            assert_eq!(told[0].contains("forbids"), is_denied, "{root}: {told:?}");
        }
    }
}

#[test]
fn the_template_keeps_env_files_back_at_any_depth() {
    let step = read(".env").call("read_file", json!({"path": "api/.env.local"}));
    let project = calling(step.call("read_file", json!({"path": "a.env.md"})));
    project.write("a.env.md", "Notes").command(&["init"]).finish().exited(0);
    project.mocked(&["run", "Go"]).finish().exited(0);
    let told = project.upstream.requests()[1].tool_results();
    assert!(told[..2].iter().all(|it| it.contains("needs approval")) && told[2] == "Notes");
}
