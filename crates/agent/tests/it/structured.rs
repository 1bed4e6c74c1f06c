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
