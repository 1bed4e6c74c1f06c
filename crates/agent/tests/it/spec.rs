//! An agent's settings as data, and the paths of mistakes in them.

use std::time::Duration;

use runstream_agent::{Agent, AgentSpec, Script, ToolChoice, dynamic_tool};
use runstream_protocol::Budget;
use serde_json::{Value, json};

#[test]
fn settings_by_name_and_the_builder_fill_the_same_spec() {
    let settings = json!({
        "name": "clerk",
        "deny": ["a"],
        "budget": {"tokens": 9, "time": "1m"},
        "tool_choice": "none",
        "tool_timeout": 1.5,
        "extra_headers": {"x-team": "a"},
    });
    let mut spec = AgentSpec::default();
    for (name, value) in settings.as_object().unwrap() {
        spec.set(name, value).unwrap();
    }
    spec.set("deny", json!(["b"])).unwrap();
    let built = Agent::builder(Script::new())
        .name("clerk")
        .deny("a")
        .deny("b")
        .budget(Budget::new().tokens(9).time(Duration::from_secs(60)))
        .tool_choice(ToolChoice::None)
        .tool_timeout(Duration::from_millis(1500))
        .extra_header("x-team", "a");
    assert_eq!(*built.build().unwrap().spec(), spec);
}

#[test]
fn every_listed_setting_can_be_set() {
    for name in AgentSpec::SETTINGS {
        let takes = |value: Value| AgentSpec::default().set(name, value).is_ok();
        let values = [json!(1), json!("low"), json!([]), json!({}), json!(true)];
        assert!(values.into_iter().any(takes), "{name}");
    }
}

#[test]
fn a_mistake_has_the_path_of_its_setting() {
    let agent = || Agent::builder(Script::new());
    let tool = |schema| dynamic_tool("t", "", schema, |_, _| async { Ok(()) });
    let no_arguments = json!({"type": "object", "properties": {}});
    for (builder, path) in [
        (agent().name("a\tb"), "name"),
        (agent().max_steps(0), "max_steps"),
        (agent().temperature(-1.0), "temperature"),
        (agent().allow("a").deny("b").deny("c("), "deny[1]"),
        (agent().tool(tool(no_arguments)).allow("t").ask("t.x(1)"), "ask[0]"),
        (agent().tool(tool(json!({"type": "string"}))), "tools.t.parameters"),
        (agent().delegate(agent().name("a b").build().unwrap()), "delegates[0]"),
        (agent().output_schema(json!({"type": "thing"})), "output_schema"),
        (agent().budget(Budget::new().cost_usd(1.0)), "budget.cost_usd"),
    ] {
        assert_eq!(builder.build().unwrap_err().path().to_string(), path);
    }
}
