//! Keys and headers that come from the secrets of each run's user.

use runstream_agent::{Agent, RunRequest, Secrets};
use runstream_testkit::{MockUpstream, Reply};

use crate::{
    setup::variables,
    support::{Finished, agent, provider, read},
};

async fn run_as(agent: &Agent, secrets: Secrets) -> Finished {
    read(agent.start(RunRequest::new("Go.").secrets(secrets)), |_| {}).await
}

#[tokio::test]
async fn each_user_s_key_is_sent_as_the_dialect_wants_it() {
    for (preset, header, prefix) in [
        ("openai-chat", "authorization", "Bearer "),
        ("anthropic", "x-api-key", ""),
        ("gemini", "x-goog-api-key", ""),
    ] {
        let mock = MockUpstream::with(|_| Reply::new().text("Done."));
        let provider = provider(preset, &mock).api_key_secret("KEY").header_secret("x-org", "ORG");
        let agent = agent(provider.model("mock").unwrap()).build().unwrap();
        for user in ["ada", "bob"] {
            let secrets =
                Secrets::of(user).with("KEY", format!("key-of-{user}\n")).with("ORG", user);
            assert_eq!(run_as(&agent, secrets).await.output(), "Done.");
            let request = mock.requests().pop().unwrap();
            assert_eq!(request.header(header).unwrap(), format!("{prefix}key-of-{user}"));
            assert_eq!(request.header("x-org"), Some(user));
            assert!(!request.mentions("key-of"));
        }
    }
}

#[tokio::test]
async fn without_the_user_s_key_nothing_is_sent_and_no_other_stands_in() {
    let mock = MockUpstream::with(|_| Reply::new().text("Done."));
    let own = provider("openai", &mock).environment(variables(&[("OPENAI_API_KEY", "operator")]));
    let theirs = own.clone().api_key_secret("KEY").model("mock").unwrap();
    let agent = agent(theirs).fallback(own.model("spare").unwrap()).build().unwrap();
    for (secrets, why) in [
        (Secrets::of("ada"), "The run's user has no secret `KEY`. The model openai:mock needs it."),
        (Secrets::of("ada").with("KEY", "one\r\nx-other: two"), "cannot be sent in a header"),
    ] {
        let run = run_as(&agent, secrets).await;
        assert_eq!(run.error().code(), "missing_secret");
        assert!(run.error().message().contains(why), "{}", run.error());
        assert_eq!(run.all("step_started", "/step").len(), 1);
    }
    assert!(mock.requests().is_empty());
    let error = own.api_key_secret("sk-live-key").model("mock").unwrap_err().to_string();
    assert!(error.contains("never the secret itself") && !error.contains("sk-live"), "{error}");
}

#[tokio::test]
async fn a_provider_that_echoes_the_key_is_not_quoted_with_it() {
    // The quotation of an error is cut at 1,000 bytes, which here is within the key.
    let padding = "x".repeat(980);
    let mock = MockUpstream::with(move |request| {
        Reply::error(401, format!("{padding} {}", request.header("authorization").unwrap()))
    });
    let model = provider("openai-chat", &mock).api_key_secret("KEY").model("mock").unwrap();
    let secrets = Secrets::of("ada").with("KEY", "marked-0123456789-0123456789");
    let run = run_as(&agent(model).build().unwrap(), secrets).await;
    assert!(run.error().message().contains("Check the user's secret `KEY`."), "{}", run.error());
    assert!(!format!("{:?}", run.events).contains("marked"));
}
