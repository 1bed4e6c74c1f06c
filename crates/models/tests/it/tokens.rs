//! When tokens are fetched, which is the same for every cloud.

use std::{collections::HashMap, time::Duration};

use futures_util::future::join_all;
use percent_encoding::percent_decode_str;
use runstream_agent::{ModelError, ModelErrorKind as Kind};
use runstream_models::HttpModel;
use runstream_testkit::{Gate, MockUpstream, Reply, Request};
use serde_json::json;

use crate::{
    asking::Asking,
    support::{agent, model, run},
};

pub(crate) fn token(text: &str) -> Reply {
    Reply::raw(json!({"access_token": text, "expires_in": 3600}).to_string())
}

pub(crate) fn answering() -> MockUpstream {
    MockUpstream::with(|_| Reply::new().text("Hi"))
}

/// The `authorization` header of one more request.
pub(crate) async fn sent(model: &HttpModel, mock: &MockUpstream) -> Result<String, ModelError> {
    Asking::new().to(model).await?;
    Ok(mock.requests().pop().unwrap().header("authorization").unwrap_or_default().into())
}

pub(crate) fn form(request: &Request) -> HashMap<String, String> {
    let fields = request.body.as_str().unwrap().split('&').map(|it| it.split_once('=').unwrap());
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    fields.map(|(name, value)| (name.into(), decode(value))).collect()
}

async fn pass(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn all_runs_and_models_share_one_fetch_and_its_failure() {
    let mock = answering();
    let models: Vec<_> = (0..16).map(|_| model("vertex", &mock)).collect();
    let all = || join_all(models.iter().map(|model| sent(model, &mock)));
    mock.page(MockUpstream::GOOGLE_TOKEN, Reply::raw("Busy").status(503));
    assert!(all().await.into_iter().all(|outcome| outcome.unwrap_err().kind == Kind::Server));
    assert_eq!((mock.other_targets().len(), mock.requests().len()), (1, 0));

    mock.page(MockUpstream::GOOGLE_TOKEN, token("first"));
    assert!(all().await.into_iter().all(|outcome| outcome.unwrap() == "Bearer first"));
    assert_eq!(mock.other_targets().len(), 2);
}

#[tokio::test]
async fn a_token_is_renewed_before_its_end_and_only_one_run_waits_for_that() {
    let (mock, gate) = (answering(), Gate::new());
    let model = model("vertex", &mock);
    assert_eq!(sent(&model, &mock).await.unwrap(), "Bearer hush-0");
    mock.page(MockUpstream::GOOGLE_TOKEN, token("second").after(&gate));
    pass(3000).await;
    assert_eq!(sent(&model, &mock).await.unwrap(), "Bearer hush-0");
    pass(400).await;
    let (renewing, other) = tokio::join!(sent(&model, &mock), async {
        let other = sent(&model, &mock).await;
        gate.open();
        other
    });
    assert_eq!([renewing.unwrap(), other.unwrap()], ["Bearer second", "Bearer hush-0"]);
    assert_eq!(mock.other_targets().len(), 2);
}

#[tokio::test]
async fn when_renewal_fails_the_old_token_serves_until_its_end() {
    let mock = answering();
    let model = model("vertex", &mock);
    sent(&model, &mock).await.unwrap();
    mock.page(MockUpstream::GOOGLE_TOKEN, Reply::raw("Busy").status(503));
    pass(3400).await;
    assert_eq!(sent(&model, &mock).await.unwrap(), "Bearer hush-0");
    assert_eq!(mock.other_targets().len(), 2);
    pass(200).await;
    assert_eq!(sent(&model, &mock).await.unwrap_err().kind, Kind::Server);
}

#[tokio::test]
async fn a_refused_token_is_not_shown_and_not_used_again() {
    let mock = MockUpstream::with(|request| match request.header("authorization").unwrap() {
        "Bearer second" => Reply::new().text("Hi"),
        other => Reply::error(401, other),
    });
    let model = model("vertex", &mock);
    let refused = run(agent(model.clone())).await;
    let shown = format!("{} {:?} {model:?}", json!(refused.events), refused.outcome);
    assert!(shown.contains("Bearer [redacted]") && !shown.contains("hush"), "{shown}");
    mock.page(MockUpstream::GOOGLE_TOKEN, token("second"));
    assert_eq!(run(agent(model)).await.output(), "Hi");
}
