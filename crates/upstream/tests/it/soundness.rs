//! What must hold for any response body in any format: how it is split changes nothing, it makes a
//! sound log, and every format can send the history that it leaves. The fuzz target shares this file.

use runstream_agent::{Agent, RunRequest, Upstream, UpstreamRequest, UpstreamStream};
use runstream_protocol::{Decision, Event, InputReason, Message, check_log};
use runstream_testkit::{Dialect, assert_legal_request};
use runstream_upstream::Format;

/// Gives each request the events that its format makes of this body.
struct Played(Format, Vec<u8>);

impl Upstream for Played {
    fn format(&self) -> &str {
        self.0.name()
    }

    fn is_retry_safe(&self) -> bool {
        false
    }

    fn stream(&self, request: UpstreamRequest<'_>) -> UpstreamStream {
        self.0.request(&request).ok();
        Box::pin(futures_util::stream::iter(self.0.play(&request, [&self.1])))
    }
}

pub(crate) async fn check(format: Format, body: &[u8], read: usize) {
    let messages = [Message::user("Go.")];
    let request = UpstreamRequest::new(&messages);
    let whole = format.play(&request, [body]);
    assert_eq!(whole, format.play(&request, body.chunks(read)));

    let agent = Agent::outside(Played(format, body.into())).build().unwrap();
    let (mut request, mut log) = (RunRequest::new("Go."), Vec::new());
    let mut history = Vec::new();
    for _ in 0..2 {
        let mut run = agent.start(request);
        while let Some(Ok(event)) = run.next().await {
            log.push(event);
        }
        let response = run.finish().await.unwrap_or_else(|error| error.partial().clone());
        history = response.history;
        let Some(checkpoint) = response.checkpoint else { break };
        request =
            response.pending.into_iter().fold(RunRequest::resume(checkpoint), |request, it| {
                let is_approval = it.reason == InputReason::Approval;
                request.decide(
                    it.call_id,
                    if is_approval { Decision::approve() } else { Decision::answer(1) },
                )
            });
    }
    check_log(&log).unwrap();
    let stored = serde_json::to_string(&log).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Event>>(&stored).unwrap(), log);

    history.push(Message::user("More."));
    for other in Format::ALL {
        let body = other.request(&UpstreamRequest::new(&history)).unwrap();
        match other {
            Format::OpenAiChat => assert_legal_request(Dialect::Chat, &body),
            Format::OpenAiResponses => assert_legal_request(Dialect::Responses, &body),
            _ => {}
        }
    }
}
