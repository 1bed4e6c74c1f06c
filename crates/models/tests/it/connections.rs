//! Connections that are kept for the next request, and that a server closes meanwhile.

use std::time::Duration;

use runstream_agent::ModelErrorKind;
use runstream_models::HttpModel;
use runstream_testkit::{Dialect, MockUpstream, Reply};

use crate::support::{agent, failure, model, run};

/// A model that has answered once, so that its connection is kept.
async fn connected(mock: &MockUpstream) -> HttpModel {
    let model = model(Dialect::Chat, mock);
    mock.push(Reply::new().text("First").plain_json());
    assert_eq!(run(agent(model.clone())).await.output(), "First");
    tokio::task::yield_now().await;
    model
}

#[tokio::test]
async fn a_request_that_meets_the_closing_of_a_kept_connection_costs_no_retry() {
    let mock = MockUpstream::start([]);
    let model = connected(&mock).await;
    mock.push(Reply::hang_up());
    mock.push(Reply::new().text("Second"));
    assert_eq!(run(agent(model).max_retries(0)).await.output(), "Second");
    let requests = mock.requests();
    assert_eq!(
        (&requests[1].headers, &requests[1].body),
        (&requests[2].headers, &requests[2].body)
    );
    assert_eq!((requests.len(), mock.connections()), (3, 2));
}

#[tokio::test]
async fn a_request_that_a_new_connection_loses_is_not_sent_again() {
    let mock = MockUpstream::with(|_| Reply::hang_up());
    assert_eq!(failure(&model(Dialect::Chat, &mock)).await.kind, ModelErrorKind::Connection);
    assert_eq!(mock.requests().len(), 1);

    let model = connected(&mock).await;
    assert_eq!(failure(&model).await.kind, ModelErrorKind::Connection);
    assert_eq!((mock.requests().len(), mock.connections()), (4, 3));
}

#[tokio::test]
async fn a_request_that_the_server_had_time_to_work_on_is_not_sent_again() {
    let mock = MockUpstream::with(|_| {
        std::thread::sleep(Duration::from_millis(2_100));
        Reply::hang_up()
    });
    assert_eq!(failure(&connected(&mock).await).await.kind, ModelErrorKind::Connection);
    assert_eq!((mock.requests().len(), mock.connections()), (2, 1));
}
