//! Real providers' streams, from the folder that `RUNSTREAM_RECORDINGS` names.

use std::{
    fs,
    path::{Path, PathBuf},
};

use runstream_protocol::Message;
use runstream_testkit::{Dialect, MockUpstream, Reply, assert_legal_request, skip};
use serde_json::{Value, json};

use crate::support::{agent, in_pieces, model, model_events, play};

pub(crate) fn folder() -> Option<PathBuf> {
    let folder = std::env::var_os("RUNSTREAM_RECORDINGS").filter(|path| !path.is_empty());
    if folder.is_none() {
        skip("RUNSTREAM_RECORDINGS names no folder of recordings");
    }
    folder.map(PathBuf::from)
}

pub(crate) fn recordings() -> Vec<(Dialect, PathBuf)> {
    let Some(folder) = folder() else { return Vec::new() };
    let mut found = Vec::new();
    for dialect in Dialect::ALL {
        let folder = folder.join(dialect.name());
        let entries = fs::read_dir(&folder).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| {
            path.extension()
                .is_some_and(|extension| extension == "sse" || extension == "eventstream")
        });
        paths.sort();
        assert!(!paths.is_empty(), "{folder:?} holds no recording");
        found.extend(paths.into_iter().map(|path| (dialect, path)));
    }
    found
}

fn beside(path: &Path, extension: &str) -> Option<Value> {
    Some(serde_json::from_slice(&fs::read(path.with_extension(extension)).ok()?).unwrap())
}

#[track_caller]
pub(crate) fn report(what: &str, checked: usize, faults: &[String]) {
    println!("{} of {checked} {what}", checked - faults.len());
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[tokio::test]
async fn each_decodes_to_its_expected_result() {
    let (all, mut faults) = (recordings(), Vec::new());
    for (dialect, path) in &all {
        let expected = beside(path, "expected.json").unwrap();
        let (run, _) = play(*dialect, fs::read(path).unwrap()).await;
        let (mut decoded, usage) = (run.decoded(), json!(run.first_response().2));
        // The loop fails a response that decodes well and holds nothing.
        if run.outcome.as_ref().is_err_and(|error| error.code() == "empty_response") {
            decoded["finish"] = "stop".into();
        }
        match expected["usage"].as_object() {
            Some(figures) => {
                figures.keys().for_each(|key| decoded["usage"][key] = usage[key].clone())
            }
            None => assert_eq!(usage["estimated"], true, "{path:?}"),
        }
        if decoded != expected {
            faults.push(format!("{path:?}\n decoded {decoded}\nexpected {expected}"));
        }
    }
    report("recordings decode as expected", all.len(), &faults);
}

#[tokio::test]
async fn each_decodes_alike_in_small_reads() {
    for (dialect, path) in recordings() {
        let body = fs::read(&path).unwrap();
        let size = 1 + body.len() / 4096;
        let mock = MockUpstream::start([Reply::raw(&*body), in_pieces(body.chunks(size))]);
        let model = model(dialect, &mock);
        assert!(model_events(&model).await == model_events(&model).await, "{path:?}");
    }
}

#[tokio::test]
async fn each_leaves_a_history_that_every_dialect_takes() {
    for (dialect, path) in recordings() {
        let (run, mock) = play(dialect, fs::read(&path).unwrap()).await;
        let history = [run.response().history.clone(), vec![Message::user("More.")]].concat();
        for next in Dialect::ALL {
            let outcome = agent(model(next, &mock)).build().unwrap().run(&history).await;
            outcome.unwrap_or_else(|error| panic!("{path:?}: {error}"));
        }
        mock.requests().iter().for_each(|sent| assert_legal_request(sent.dialect, &sent.body));
    }
}

#[tokio::test]
async fn each_follow_up_carries_the_recorded_ids_signatures_and_reasoning() {
    let (mut checked, mut faults) = (0, Vec::new());
    for (dialect, path) in recordings() {
        let Some(recorded) = beside(&path, "next-request.json") else { continue };
        let stream = fs::read_to_string(&path).unwrap();
        let (_, mock) = play(dialect, &*stream).await;
        let mut theirs = carried(&recorded);
        // Some clients make up ids for Gemini's calls.
        theirs.retain(|(field, value)| field != "id" || stream.contains(value));
        assert!(!theirs.is_empty(), "{path:?} has nothing to compare");
        let mut ours = carried(&mock.requests()[1].body);
        // Some clients leave out the ids of Responses items, which are optional.
        ours.retain(|fact| {
            let is_item_id = dialect == Dialect::Responses && fact.0 == "id";
            !(is_item_id && stream.contains(&fact.1)) || theirs.contains(fact)
        });
        checked += 1;
        if ours != theirs {
            faults.push(format!("{path:?}\n    ours {ours:?}\nrecorded {theirs:?}"));
        }
    }
    report("follow-ups match", checked, &faults);
}

/// The ids, signatures and reasoning in a request's conversation, in order.
fn carried(body: &Value) -> Vec<(String, String)> {
    const FIELDS: [&str; 10] = [
        "id",
        "call_id",
        "tool_call_id",
        "tool_use_id",
        "phase",
        "signature",
        "thoughtSignature",
        "encrypted_content",
        "thinking",
        "reasoning_content",
    ];
    fn collect(value: &Value, facts: &mut Vec<(String, String)>) {
        let is_reasoning = value["type"].as_str().is_some_and(|kind| kind.starts_with("reasoning"));
        for field in FIELDS.into_iter().chain(is_reasoning.then_some("text")) {
            facts.extend(value[field].as_str().map(|text| match field {
                // Google takes either alphabet of base64.
                "thoughtSignature" => (field.into(), text.replace('-', "+").replace('_', "/")),
                _ => (field.into(), text.into()),
            }));
        }
        let mut fields: Vec<_> = value.as_object().into_iter().flatten().collect();
        fields.sort_by_key(|(name, _)| *name);
        let inner = fields.into_iter().map(|(_, value)| value);
        inner.chain(value.as_array().into_iter().flatten()).for_each(|value| collect(value, facts));
    }
    let mut facts = Vec::new();
    ["messages", "input", "contents"].iter().for_each(|turns| collect(&body[turns], &mut facts));
    facts
}
