use std::{env, fs};

use jsonschema::Validator;
use serde_json::{Value, json};

use crate::support::*;

/// Checks values against one of the document's schemas.
pub(crate) async fn validator(site: &Site, name: &str) -> Validator {
    let mut document = site.get("/openapi.json").expect(200).await;
    document["$ref"] = format!("#/components/schemas/{name}").into();
    jsonschema::draft202012::new(&document).unwrap()
}

#[tokio::test]
async fn the_committed_document_is_the_served_one() {
    let site = Site::open().await;
    let served = site.get("/openapi.json").send().await.unwrap().text().await.unwrap();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/openapi.json");
    if env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write(path, &served).unwrap();
    }
    let committed = fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(committed == served, "docs/openapi.json is stale: run this test with UPDATE_OPENAPI=1");
}

#[tokio::test]
async fn real_events_and_runs_fit_their_schemas_and_broken_ones_do_not() {
    let site = Site::open().await;
    let (event_schema, run_schema) =
        (validator(&site, "Event").await, validator(&site, "RunInfo").await);
    let document = site.get("/openapi.json").expect(200).await;
    let mapping = &document["components"]["schemas"]["Event"]["discriminator"]["mapping"];
    site.gate.add_permits(1);
    for input in ["work", "fail", "helper pay", "pay"] {
        let run = site.start(input).await;
        if input.ends_with("pay") {
            let paused = site.follow(&run).await.until("run_paused").await;
            run_schema.validate(&site.get(&run).expect(200).await).unwrap();
            let action = if input == "pay" { "deny" } else { "approve" };
            let decision = decide(&paused, json!({"action": action}));
            site.post(&format!("{run}/resume"), decision).expect(200).await;
        }
        for mut event in site.log(&run).await {
            assert!(event_schema.is_valid(&event), "{event}");
            assert!(mapping[event["type"].as_str().unwrap()].is_string(), "{event}");
            let (last, _) = event.as_object().unwrap().iter().next_back().unwrap();
            let last = last.clone();
            event[last] = Value::Array(vec![Value::Null]);
            assert!(!event_schema.is_valid(&event), "{event}");
        }
        run_schema.validate(&site.get(&run).expect(200).await).unwrap();
    }
}
