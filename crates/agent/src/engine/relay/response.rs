//! Reading one response of an outside agent, however it ends.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    future::poll_fn,
    pin::{Pin, pin},
    task::Poll,
};

use runstream_protocol::{
    CallId, CallPhase, Data, Ending, ErrorInfo, Finish, Message, StopReason, Usage, estimate_tokens,
};
use tokio::time::Sleep;

use super::{Failure, screening::Masking, steps::Piece};
use crate::{
    ModelErrorKind, Upstream, UpstreamEvent, endpoint_id,
    engine::{Engine, Stop, model_call::PollOnWake},
    upstream_code::INTERRUPTED,
};

/// What is known of the response so far, beside what the log says.
pub(super) struct Response {
    /// The part of a step that is in flight.
    pub(super) piece: Option<Piece>,
    /// The next piece goes on with the step of the last.
    pub(super) continues: bool,
    /// The blocks that take nothing more: those in a logged message, and calls that were sent again.
    pub(super) closed: HashSet<usize>,
    /// The log's id for the latest call of the run with each of the agent's ids.
    pub(super) ids: HashMap<String, CallId>,
    /// The tools that the run has called.
    pub(super) tools: HashSet<String>,
    /// What has been said of calls that are not logged yet.
    pub(super) held: VecDeque<UpstreamEvent>,
    /// Fires when the new calls count as started.
    pub(super) start_timer: Option<Pin<Box<Sleep>>>,
    /// The bytes of text, reasoning and arguments.
    pub(super) written: usize,
    /// The bytes of text alone.
    pub(super) said: usize,
    reported: Option<Usage>,
    prompt_tokens: u64,
    has_begun: bool,
}

impl Response {
    pub(super) fn new(engine: &Engine) -> Self {
        let state = &engine.state;
        let earlier = state.new_messages().iter().flat_map(Message::tool_calls);
        let calls = earlier.chain(state.calls().iter().map(|call| &call.request));
        Self {
            piece: None,
            continues: false,
            closed: HashSet::new(),
            tools: calls.clone().map(|call| call.tool.clone()).collect(),
            ids: calls.map(|it| (endpoint_id(&it.call_id).into(), it.call_id.clone())).collect(),
            held: VecDeque::new(),
            start_timer: None,
            written: 0,
            said: 0,
            reported: None,
            prompt_tokens: state.view_tokens(),
            has_begun: false,
        }
    }

    /// What the agent reported, or else an estimate. A request that got nothing back is free.
    pub(super) fn usage(&self) -> Usage {
        self.reported.unwrap_or_else(|| {
            let prompt = if self.has_begun { self.prompt_tokens } else { 0 };
            let mut usage = Usage::new(prompt, estimate_tokens(self.written));
            usage.estimated = true;
            usage
        })
    }
}

pub(super) fn too_large(what: &str) -> Failure {
    let code = ModelErrorKind::ResponseTooLarge.to_string();
    Failure::Upstream(ErrorInfo::new(code, format!("The agent's response has {what}.")))
}

impl Engine {
    /// Sends the request, and logs the response. The request is closed on return.
    pub(super) async fn read(
        &mut self,
        upstream: &dyn Upstream,
        response: &mut Response,
    ) -> Result<(), Failure> {
        self.check_terminated()?;
        let mut stream = Masking::wrap(self.send_request(upstream), &self.resources.secrets);
        let termination = pin!(self.termination());
        let mut termination = PollOnWake::new(termination);
        loop {
            let next = poll_fn(|cx| {
                if let Poll::Ready(event) = stream.as_mut().poll_next(cx) {
                    return Poll::Ready(Ok(Some(event)));
                }
                let timer = response.start_timer.as_mut();
                match timer.is_some_and(|timer| timer.as_mut().poll(cx).is_ready()) {
                    true => Poll::Ready(Ok(None)),
                    false => termination.poll(cx).map(Err),
                }
            });
            let Some(event) = next.await? else {
                response.start_timer = None;
                Box::pin(self.start_unasked_calls()).await;
                continue;
            };
            let cut =
                || ErrorInfo::new(INTERRUPTED, "The agent's response stopped before its end.");
            let event = event.unwrap_or_else(|| Err(cut())).map_err(Failure::Upstream)?;
            response.has_begun = true;
            match event {
                UpstreamEvent::Text { block, text } if response.is_writing(block) => {
                    self.write_text(response, block, text).await?;
                }
                UpstreamEvent::Finish(finish) => {
                    drop(stream);
                    return Box::pin(self.conclude(response, finish)).await;
                }
                event => Box::pin(self.take(response, event)).await?,
            }
            if termination.may_be_ready() || self.config.budget.time_ms.is_some() {
                self.check_terminated()?;
            }
        }
    }

    fn check_terminated(&self) -> Result<(), Stop> {
        match self.check_interrupted() {
            Err(Stop::Suspend) => Ok(()),
            checked => checked,
        }
    }

    async fn take(&mut self, response: &mut Response, event: UpstreamEvent) -> Result<(), Failure> {
        match event {
            UpstreamEvent::Usage(usage) => response.reported = Some(usage),
            UpstreamEvent::Data(data) => self.take_data(response, data).await?,
            UpstreamEvent::Progress { .. }
            | UpstreamEvent::Result { .. }
            | UpstreamEvent::Ask { .. } => self.take_report(response, event).await?,
            event => self.take_content(response, event).await?,
        }
        Ok(())
    }

    async fn take_data(&mut self, response: &mut Response, data: Data) -> Result<(), Failure> {
        let Some(mut data) = self.screen_data(data, &response.tools).await? else { return Ok(()) };
        data.call_id = data.call_id.map(|id| response.ids.get(id.as_str()).cloned().unwrap_or(id));
        if !data.transient {
            self.add_to_piece(response, data.clone().into()).await?;
        }
        self.emit(data.into()).await;
        Ok(())
    }

    /// The last message says that the response was whole, and has its usage.
    async fn conclude(&mut self, response: &mut Response, finish: Finish) -> Result<(), Failure> {
        self.log_whole_calls(response).await?;
        if finish == Finish::Cancelled {
            return Err(Stop::because(StopReason::Cancelled).into());
        }
        if !self.state.calls().iter().any(|call| matches!(call.phase, CallPhase::Waiting(_))) {
            self.fail_calls(|_| true).await;
        }
        self.open_piece(response).await;
        self.close_piece(response, finish, response.usage()).await
    }

    /// Keeps what was said. Closing the log then answers the calls that are open.
    pub(super) async fn break_off(
        &mut self,
        mut response: Response,
        failure: Failure,
    ) -> Result<(), Stop> {
        let stop = match failure {
            Failure::Upstream(error) => Stop::End(Ending::failed(error)),
            Failure::Stopped(stop) => stop,
        };
        self.log_whole_calls(&mut response).await.ok();
        self.open_piece(&mut response).await;
        let (usage, said) = (response.usage(), self.abandon_piece(&mut response).await);
        self.abort_step(stop, said, usage).await
    }
}
