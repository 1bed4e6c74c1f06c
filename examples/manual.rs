//! Checks the parts of the manual that are not Rust.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::{fs, path::Path};

use runstream::{Config, Event, McpServer};
use serde_json::{Value, json};

fn read(path: &str) -> String {
    fs::read_to_string(Path::new("..").join(path)).unwrap_or_else(|why| panic!("{path}: {why}"))
}

fn samples(page: &str, language: &str) -> Vec<String> {
    let blocks = page.split("\n```").filter_map(|it| it.strip_prefix(language)?.strip_prefix('\n'));
    blocks.map(str::to_owned).collect()
}

#[tokio::test]
async fn every_configuration_makes_its_agents() {
    let docs = fs::read_dir("../docs").unwrap().map(|page| page.unwrap().path());
    let pages = docs.filter_map(|it| fs::read_to_string(it).ok());
    let mut files: Vec<_> = pages.flat_map(|page| samples(&page, "toml")).collect();
    files.retain(|file| !file.contains("[dependencies]"));
    assert!(files.len() >= 5, "{files:?}");
    let folder = tempfile::tempdir().unwrap();
    // The support agent's `root`.
    fs::create_dir(folder.path().join("help")).unwrap();
    let file = folder.path().join("runstream.toml");
    for text in files {
        fs::write(&file, &text).unwrap();
        let config = Config::load(&file).unwrap_or_else(|why| panic!("{why}\n{text}"));
        // To make its agents would reach for the server.
        if text.contains("[mcp.crm]") {
            config.mcp_server("crm").unwrap();
            continue;
        }
        let config = config.environment(|name| match name {
            "RUNSTREAM_MODEL" => Some("anthropic:claude-sonnet-5-5".into()),
            "AWS_REGION" => Some("us-east-1".into()),
            _ => name.ends_with("_KEY").then(|| "made-up-for-this-test".into()),
        });
        config.agents().await.unwrap_or_else(|why| panic!("{why}\n{text}"));
    }
}

#[test]
fn the_event_is_written_as_we_write_it() {
    let [sample] = &samples(&read("docs/events.md"), "json")[..] else { panic!() };
    let event: Event = serde_json::from_str(sample).unwrap();
    assert_eq!(json!(event), sample.parse::<Value>().unwrap());
}

#[test]
fn the_file_of_mcp_servers_is_read() {
    let [sample] = &samples(&read("docs/mcp.md"), "json")[..] else { panic!() };
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, sample.replace("TICKETS_TOKEN", "PATH")).unwrap();
    let servers = McpServer::from_file(&file).unwrap();
    assert_eq!(servers.iter().map(McpServer::name).collect::<Vec<_>>(), ["demo", "tickets"]);
}

/// A test is named as ``[`name`](../its/file)``.
#[test]
fn every_guarantee_names_tests_that_exist() {
    let page = read("docs/guarantees.md");
    let promises = page.split_once("\n## Limits").unwrap().0.lines();
    let is_promise = |row: &&str| row.starts_with("| ") && row.contains(". |");
    let promises: Vec<_> = promises.filter(is_promise).collect();
    assert!(promises.len() >= 30, "only {} promises were found", promises.len());
    for promise in promises {
        assert!(promise.contains("[`"), "no test is named: {promise}");
        for link in promise.split("[`").skip(1) {
            let (name, rest) = link.split_once("`](../").unwrap();
            let source = read(rest.split_once(')').unwrap().0);
            let forms = ["fn NAME(", "def NAME(", "test('NAME'", "test(\"NAME\"", ")('NAME'"];
            let forms = forms.map(|form| form.replace("NAME", name));
            assert!(forms.iter().any(|form| source.contains(form)), "{name} is gone");
        }
    }
}
