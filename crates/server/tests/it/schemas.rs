//! Schemas as front ends and their generators write them.

use runstream_agent::{Agent, Reply, Script};
use runstream_protocol::{AskMode, Role};
use runstream_server::Server;
use serde_json::{Value, json};

use crate::support::*;

/// Its agent `caller` calls the tool `f` with the JSON that it is sent.
async fn site() -> Site {
    let model = Script::from_fn(|request| match request.messages.last().unwrap() {
        last if last.role == Role::Tool => Reply::new().text("Refused."),
        last => Reply::new().call("f", serde_json::from_str::<Value>(&last.text()).unwrap()),
    });
    let agent = Agent::builder(model).name("caller").build().unwrap();
    Site::with(|host| Server::builder(host.agent(agent))).await
}

fn start(schema: &Value, arguments: &Value) -> Value {
    let tools = json!([{"name": "f", "parameters": schema}]);
    json!({"input": arguments.to_string(), "options": {"client_tools": tools, "ask": AskMode::Deny}})
}

/// Checks that the schema is taken, and lets `fitting` through to the client but not `unfit`.
async fn check(site: &Site, schema: Value, fitting: Value, unfit: Value) {
    for (arguments, expected) in [(fitting, "input_requested"), (unfit, "tool_failed")] {
        let run = site.post("/v1/agents/caller/runs", start(&schema, &arguments)).expect(202).await;
        let mut feed = site.follow(&run_path(&run)).await;
        feed.until("assistant_message").await;
        assert_eq!(feed.next().await.unwrap()["type"], expected, "{arguments} for {schema}");
    }
}

fn object(property: Value) -> Value {
    json!({"type": "object", "properties": {"x": property}})
}

#[tokio::test]
async fn the_forms_of_other_drafts_are_taken_and_enforced() {
    let site = site().await;
    let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
    let again = json!({"$ref": "#/properties/x/items/0"});
    for (property, fitting, unfit) in [
        (json!({"items": [text, number]}), json!(["a", 1]), json!([1, "a"])),
        (json!({"items": [text], "additionalItems": number}), json!(["a", 1]), json!(["a", "b"])),
        (json!({"items": [number, again]}), json!([1, 2]), json!([1, "b"])),
        (json!({"items": [], "maxItems": 0}), json!([]), json!([1])),
        (json!({"anyOf": [{"items": [{"const": null}]}]}), json!([null]), json!([0])),
        (json!({"minimum": 0, "exclusiveMinimum": true}), json!(1), json!(0)),
        (json!({"maximum": 5, "exclusiveMaximum": false}), json!(5), json!(6)),
        (json!({"type": "string", "enum": ["a"], "nullable": true}), json!(null), json!("b")),
        (json!({"type": "string", "description": null, "enum": null}), json!("a"), json!(1)),
        (object(json!({"required": true})), json!({"x": 1}), json!({})),
        (json!({"patternProperties": {r"^[\w-.]$": text}}), json!({"-": "a"}), json!({"-": 1})),
        (json!({"const": {"items": [], "a": null}}), json!({"items": [], "a": null}), json!({})),
        (json!({"properties": {"items": text}}), json!({"items": "a"}), json!({"items": 1})),
    ] {
        for draft in [None, Some("draft-07/schema#"), Some("schema#")] {
            let mut schema = object(property.clone());
            schema["$schema"] = json!(draft.map(|it| format!("http://json-schema.org/{it}")));
            check(&site, schema, json!({"x": fitting}), json!({"x": unfit})).await;
        }
    }
}

#[tokio::test]
async fn a_draft_that_checks_formats_still_does_when_its_tuples_are_rewritten() {
    let mut schema = object(json!({"items": [{"format": "ipv4"}]}));
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    check(&site().await, schema, json!({"x": ["127.0.0.1"]}), json!({"x": ["here"]})).await;
}

#[tokio::test]
async fn patterns_mean_what_they_do_in_javascript() {
    let site = site().await;
    for (pattern, fitting, unfit) in [
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^[+-\d]+$", "+-1", ","),
        (r"^[^\s-_]+$", "A", "-"),
        (r"^[a-c\-]\-\_\@\:\ \é$", "b-_@: é", "d-_@: é"),
        (r"^\<[^\<\>]+\>$", "<b>", "b"),
        (r"^{{\w{1,2}}}$", "{{ab}}", "{{abc}}"),
        (r"^a{,2}]$", "a{,2}]", "aa]"),
        (r"^[^]$", "\n", "ab"),
        (r"^(a|[])$", "a", ""),
        (r"^\uD83D\uDE00\u00e9\x41$", "😀éA", "éA"),
        (r"^\p{Lu}[\p{L}-']+$", "Ó'a-b", "óa"),
        (r"^(?=.*\d)(?<a>[\w-.])\k<a>\e", "11e", "12e"),
        // These mean nothing useful in JavaScript, and are read as Python reads them.
        (r"\A[^]]+\Z", "ab", "a]"),
        (r"(?i)^a$", "A", "b"),
    ] {
        let schema = object(json!({"pattern": pattern}));
        check(&site, schema, json!({"x": fitting}), json!({"x": unfit})).await;
    }
}

#[tokio::test]
async fn a_schema_that_cannot_be_enforced_is_refused_with_its_place() {
    let site = site().await;
    for property in [json!({"pattern": "("}), json!({"pattern": "[a\\"}), json!({"type": "text"})] {
        let request = site.post("/v1/agents/caller/runs", start(&object(property), &json!({})));
        let message = request.refused(400, "invalid_request").await;
        assert!(message.contains("`f`") && message.contains("/properties/x"), "{message}");
    }
}
