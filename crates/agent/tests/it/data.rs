//! Data that tools emit for a front end, and the front end's fields that they read.

use crate::support::*;

fn showing(show: impl Fn(&ToolContext) + Send + Sync + 'static) -> AgentBuilder {
    let tool = dynamic_tool("show", "", any_object(), move |_, call| {
        show(&call);
        async { Ok("Shown.") }
    });
    Agent::builder(two_steps(Reply::new().call("show", json!({})), "Done.")).tool(tool)
}

fn fields(value: Value) -> serde_json::Map<String, Value> {
    serde_json::from_value(value).unwrap()
}

#[tokio::test]
async fn a_tool_s_data_is_logged_with_its_call_and_is_in_no_message() {
    let agent = showing(|call| {
        call.data("weather", json!({"degrees": 21}));
        call.emit(Data::new("progress", json!(1)).id("bar").transient());
    });
    let played = play(agent.build().unwrap().run_stream("Go")).await;
    assert!(played.outline().contains("tool_called data data tool_completed"));
    let call_id = &played.each("tool_called", "/call_id")[0];
    let expected = json!([
        {"type": "data", "name": "weather", "value": {"degrees": 21}, "call_id": call_id},
        {"type": "data", "name": "progress", "value": 1, "id": "bar", "transient": true, "call_id": call_id},
    ]);
    assert_eq!(played.each("data", ""), expected);
    assert!(!json!(played.response().history).to_string().contains("degrees"));
}

#[tokio::test]
async fn data_has_its_secrets_masked_and_passes_the_guardrails() {
    let agent = showing(|call| {
        call.data("a", json!({"key": call.secret("KEY").unwrap(), "card": ["4111-1111"]}));
        call.data("b", "forbidden");
    });
    let agent = agent.guardrail(Patterns::new(["[0-9]{4}-[0-9]{4}"]).unwrap());
    let agent =
        agent.guardrail(Patterns::new(["forbidden"]).unwrap().block("No.")).build().unwrap();
    let secrets = Secrets::of("ada").with("KEY", "a-long-secret");
    let played = play(agent.start(RunRequest::new("Go").secrets(secrets))).await;
    assert_eq!(
        played.each("data", "/value"),
        json!([{"key": "[redacted]", "card": ["[REDACTED]"]}])
    );
}

#[tokio::test]
async fn data_past_the_limits_is_left_out_with_a_warning() {
    let deep = (0..120).fold(json!(1), |inner, _| json!([inner]));
    for (value, kept) in [(json!("x".repeat(1 << 20)), 3), (deep, 0)] {
        let agent = showing(move |call| (0..6).for_each(|_| call.data("big", value.clone())));
        let played = play(agent.build().unwrap().run_stream("Go")).await;
        assert_eq!(played.count("data"), kept);
        assert_eq!(played.each("log", "/title"), json!(["Further data is left out"]));
        assert_eq!(played.results(), ["Shown."]);
    }
}

#[tokio::test]
async fn a_sub_agent_s_tool_reads_the_fields_apart_from_the_context() {
    let helper = showing(|call| call.data("seen", json!([call.fields(), call.context()])));
    let lead = Agent::builder(two_steps(Reply::new().call("helper", json!({"task": "Go"})), "Ok."));
    let lead = lead.delegate(helper.name("helper").build().unwrap()).build().unwrap();
    let request = RunRequest::new("Go").fields(fields(json!({"context": "forged"})));
    let played = play(lead.start(request.context(json!("trusted")))).await;
    assert_eq!(played.each("data", "/value"), json!([[{"context": "forged"}, "trusted"]]));
}

#[tokio::test]
async fn the_fields_that_come_with_a_decision_replace_the_run_s() {
    let agent =
        showing(|call| call.data("seen", call.fields().clone())).ask("show").build().unwrap();
    let paused = play(agent.start(RunRequest::new("Go").fields(fields(json!({"a": 1}))))).await;
    let decision = Decision::approve().with_fields(fields(json!({"b": 2})));
    let played = paused.resume(&agent, vec![decision]).await;
    assert_eq!(played.each("data", "/value"), json!([{"b": 2}]));
}
