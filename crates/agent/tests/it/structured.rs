use crate::support::*;

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct City {
    name: String,
    people: u32,
}

#[tokio::test]
async fn the_model_is_asked_again_until_the_answer_fits() {
    let model = Script::new().says("Oslo, I think.").says(r#"{"name": "Oslo", "people": "many"}"#);
    let model = model.says(r#"{"name": "Oslo", "people": 700000}"#);
    let played =
        play(Agent::builder(model.clone()).output::<City>().build().unwrap().run_stream("Go"))
            .await;

    assert_eq!(
        played.response().parse::<City>().unwrap(),
        City { name: "Oslo".into(), people: 700_000 }
    );
    assert_eq!(played.each("user_message", "/source"), json!(["runtime", "runtime"]));
    let last = model.requests().remove(2);
    assert!(last.instructions.contains(r#""required":["name","people"]"#));
    assert!(
        last.messages[2].text().contains("not JSON")
            && last.messages[4].text().contains("at /people")
    );
}

#[tokio::test]
async fn an_answer_that_never_fits_is_a_failure() {
    for (reply, steps) in
        [(Reply::new().text("{}"), 3), (Reply::new().text("{").finish(Finish::Length), 1)]
    {
        let agent = Agent::builder(Script::from_fn(move |_| reply.clone())).output::<City>();
        let played = play(agent.build().unwrap().run_stream("Go")).await;
        assert_eq!(
            (played.error().code(), played.response().summary.steps),
            ("invalid_output", steps)
        );
    }
}

#[tokio::test]
async fn an_answer_that_fits_the_schema_but_not_the_type_is_asked_for_again() {
    let city = |people| format!(r#"{{"name": "Oslo", "people": {people}}}"#);
    let model = Script::new().says(city("1.0")).says(city("2"));
    let response = Agent::builder(model).output::<City>().build().unwrap().run("Go").await.unwrap();
    assert_eq!(response.parse::<City>().unwrap().people, 2);
}

const OSLO: &str = r#"{"name": "Oslo", "people": 2}"#;

#[tokio::test]
async fn an_answer_in_a_code_fence_is_taken_without_it() {
    let inner_fence = r#"{"name": "```", "people": 2}"#;
    for (written, json) in [
        (format!("```json\n{OSLO}\n```"), OSLO),
        (format!("Here it is:\r\n````\r\n{OSLO}\r\n````\r\nAnything else?"), OSLO),
        (format!("```json {OSLO}```"), OSLO),
        (format!("```JSON\n{inner_fence}\n```"), inner_fence),
        (inner_fence.to_owned(), inner_fence),
    ] {
        let agent = Agent::builder(Script::new().says(written)).output::<City>().build().unwrap();
        let played = play(agent.run_stream("Go")).await;
        assert_eq!(
            (&*played.outcome.as_ref().unwrap().output, played.count("step_started")),
            (json, 1)
        );
    }
}

#[tokio::test]
async fn at_the_step_limit_one_more_step_with_no_tools_gives_the_answer_or_the_run_fails() {
    let act = || Reply::new().call("act", what("it"));
    for (last, fits) in
        [(Reply::new().text(OSLO), true), (Reply::new().text("Oslo"), false), (act(), false)]
    {
        let (model, effects) =
            (Script::new().reply(act()).reply(act()).reply(last), Effects::default());
        let agent = Agent::builder(model.clone()).tool(effects.tool("act")).max_steps(2);
        let played = play(agent.output::<City>().build().unwrap().run_stream("Go")).await;
        assert_eq!((effects.all().len(), model.requests().len()), (2, 3));
        assert_eq!(model.requests()[2].settings.tool_choice, ToolChoice::None);
        match fits {
            true => assert_eq!(
                (played.ending(), &*played.response().output),
                ((Status::Completed, StopReason::MaxSteps), OSLO)
            ),
            false => assert_eq!(played.error().code(), "invalid_output"),
        }
    }
}

#[tokio::test]
async fn calls_that_are_always_cut_off_do_not_complete_a_run_that_needs_json() {
    let cut = Reply::new().text("Let me").raw_call("act", "{").finish(Finish::Length);
    let agent = Agent::builder(Script::from_fn(move |_| cut.clone())).output::<City>();
    assert_eq!(agent.build().unwrap().run("Go").await.unwrap_err().code(), "invalid_output");
}
