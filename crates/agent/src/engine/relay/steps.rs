//! Logging an outside agent's text and calls as steps.
//!
//! The agent runs a call as soon as it has written it, so the call is logged at once, where a crash
//! cannot lose it. If the step then goes on, the rest is logged as another piece of the same step.

use runstream_protocol::{CallId, EventKind, Finish, Message, Part, ProviderData, Role, Usage};
use serde_json::Value;

use super::{Failure, Response, response::too_large};
use crate::{
    ModelEvent, UpstreamEvent, endpoint_id,
    engine::{Engine, model_call::ResponseBuilder, unless},
    nesting::nests_too_deep,
    upstream::with_suffix,
};

const MAX_OPEN_CALLS: usize = 256;
const MAX_NAME_BYTES: usize = 1024;

/// What lies between a `step_started` and its `assistant_message`.
pub(super) struct Piece {
    message: ResponseBuilder,
    /// Its blocks, in the order in which they began.
    blocks: Vec<(usize, Block)>,
    /// The bytes of text in the response's earlier pieces.
    said_before: usize,
}

#[derive(PartialEq)]
enum Block {
    Text { is_whole: bool },
    Reasoning,
    Call { id: CallId, is_whole: bool },
    Opaque,
}

impl Piece {
    fn block(&mut self, number: usize) -> Option<&mut Block> {
        self.blocks.iter_mut().rfind(|it| it.0 == number).map(|it| &mut it.1)
    }

    fn has_call(&self, whole: bool) -> bool {
        self.blocks
            .iter()
            .any(|it| matches!(it.1, Block::Call { is_whole, .. } if is_whole == whole))
    }

    fn last_content(&self) -> Option<&Block> {
        self.blocks.iter().map(|it| &it.1).rfind(|block| **block != Block::Opaque)
    }
}

impl Response {
    /// Whether this is the latest block of the piece in flight, as it is for nearly every delta.
    pub(super) fn is_writing(&self, block: usize) -> bool {
        self.piece.as_ref().and_then(|piece| piece.blocks.last()).is_some_and(|it| it.0 == block)
    }

    /// Whether the piece in flight has a call with this id of the agent's.
    pub(super) fn is_unlogged(&self, id: &str) -> bool {
        let mut blocks = self.piece.iter().flat_map(|piece| &piece.blocks);
        blocks.any(|it| matches!(&it.1, Block::Call { id: ours, .. } if endpoint_id(ours) == id))
    }

    fn block(&mut self, number: usize) -> Option<&mut Block> {
        self.piece.as_mut()?.block(number)
    }

    /// Whether the piece could end here, with no call half written, and passes `test`.
    fn can_split(&self, test: impl FnOnce(&Piece) -> bool) -> bool {
        self.piece.as_ref().is_some_and(|piece| test(piece) && !piece.has_call(false))
    }
}

impl Engine {
    pub(super) async fn take_content(
        &mut self,
        response: &mut Response,
        event: UpstreamEvent,
    ) -> Result<(), Failure> {
        match event {
            UpstreamEvent::Step => self.begin_step(response).await?,
            UpstreamEvent::Text { block, text } => {
                // Deltas name no block, so only a new piece keeps two texts apart.
                let follows_text =
                    |it: &Piece| it.last_content() == Some(&Block::Text { is_whole: true });
                if response.block(block).is_none() && response.can_split(follows_text) {
                    self.split(response).await?;
                }
                self.open_block(response, block, Block::Text { is_whole: false }).await;
                self.write_text(response, block, text).await?;
            }
            UpstreamEvent::Reasoning { block, text } => {
                self.open_block(response, block, Block::Reasoning).await;
                response.written += text.len();
                self.write(response, ModelEvent::Reasoning { block, text }).await?;
            }
            UpstreamEvent::Call { block, id, tool } => {
                self.open_call(response, block, id, tool).await?
            }
            UpstreamEvent::Arguments { block, text } if response.block(block).is_some() => {
                response.written += text.len();
                self.write(response, ModelEvent::ToolInput { block, text }).await?;
            }
            UpstreamEvent::CallEnd { block, arguments } => {
                self.end_call(response, block, arguments).await?;
            }
            UpstreamEvent::Provider { block, data }
                if response.block(block).is_some() || !response.closed.contains(&block) =>
            {
                self.open_block(response, block, Block::Opaque).await;
                let data = ProviderData::new(self.agent.setup.model.name(), data);
                self.write(response, ModelEvent::ProviderData { block, data }).await?;
            }
            UpstreamEvent::Part(mut part) => {
                let origin = self.agent.setup.model.name();
                part.provider.iter_mut().for_each(|data| origin.clone_into(&mut data.origin));
                self.open_piece(response).await;
                self.write(response, ModelEvent::Part(part)).await?;
                self.screen_provider_result(response).await?;
            }
            UpstreamEvent::Source { source, span } => {
                self.open_piece(response).await;
                let span =
                    span.without_first(response.piece.as_ref().map_or(0, |it| it.said_before));
                self.write(response, ModelEvent::Source { source, span }).await?;
            }
            UpstreamEvent::BlockEnd { block } => {
                self.write(response, ModelEvent::BlockEnd { block }).await?;
                if let Some(Block::Text { is_whole }) = response.block(block) {
                    *is_whole = true;
                    // Guardrails hold the end of a text until its piece ends, and what follows
                    // the text must not overtake that.
                    if !self.guards.answer.is_empty() && response.can_split(|_| true) {
                        self.split(response).await?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The hot path.
    pub(super) async fn write_text(
        &mut self,
        response: &mut Response,
        block: usize,
        text: String,
    ) -> Result<(), Failure> {
        response.written += text.len();
        response.said += text.len();
        self.write(response, ModelEvent::Text { block, text }).await
    }

    async fn write(&mut self, response: &mut Response, event: ModelEvent) -> Result<(), Failure> {
        let Some(piece) = &mut response.piece else { return Ok(()) };
        piece.message.push(event)?;
        while let Some(kind) = piece.message.next_event() {
            self.emit(kind).await;
        }
        Ok(())
    }

    async fn screen_provider_result(&mut self, response: &mut Response) -> Result<(), Failure> {
        let Some(piece) = &mut response.piece else { return Ok(()) };
        unless(self.termination(), piece.message.screen_result(&self.guards)).await??;
        while let Some(kind) = piece.message.next_event() {
            self.emit(kind).await;
        }
        Ok(())
    }

    async fn begin_step(&mut self, response: &mut Response) -> Result<(), Failure> {
        let continues = response.continues;
        if response.can_split(|piece| continues || piece.last_content().is_some()) {
            self.split(response).await?;
        }
        response.continues &= response.piece.is_some();
        Ok(())
    }

    /// Does nothing if a piece is in flight.
    pub(super) async fn open_piece(&mut self, response: &mut Response) {
        if response.piece.is_some() {
            return;
        }
        let step = self.state.steps_answered() + u32::from(!response.continues);
        let (name, tokens) = (self.agent.setup.model.name(), self.state.view_tokens());
        let mut started = EventKind::step(step, name, 0, tokens, self.is_top);
        if let EventKind::StepStarted { continues, .. } = &mut started {
            *continues = response.continues;
        }
        let message = ResponseBuilder::new(&self.guards.answer);
        response.piece = Some(Piece { message, blocks: Vec::new(), said_before: response.said });
        self.emit(started).await;
    }

    async fn open_block(&mut self, response: &mut Response, number: usize, block: Block) {
        self.open_piece(response).await;
        if let Some(piece) = &mut response.piece
            && piece.block(number).is_none()
        {
            piece.blocks.push((number, block));
        }
    }

    /// Gives a part its place in the message, if one is being written.
    pub(super) async fn add_to_piece(
        &mut self,
        response: &mut Response,
        part: Part,
    ) -> Result<(), Failure> {
        if response.can_split(|piece| piece.message.is_crowded()) {
            self.split(response).await?;
            self.open_piece(response).await;
        }
        response.piece.as_mut().map_or(Ok(()), |piece| Ok(piece.message.add_part(part)?))
    }

    async fn open_call(
        &mut self,
        response: &mut Response,
        block: usize,
        id: String,
        tool: String,
    ) -> Result<(), Failure> {
        if response.is_unlogged(&id) || self.open_call_named(&id).is_some() {
            response.closed.insert(block);
            return Ok(());
        } else if response.block(block).is_some() {
            return Ok(());
        } else if self.state.calls().len() >= MAX_OPEN_CALLS {
            return Err(too_large(&format!("more than {MAX_OPEN_CALLS} calls under way together")));
        } else if id.len().max(tool.len()) > MAX_NAME_BYTES {
            return Err(too_large(&format!("a call's id or name of over {MAX_NAME_BYTES} bytes")));
        }
        // A sub-agent's ids share a log with those of other agents.
        let plain = CallId::from(id.as_str());
        let is_unique = self.is_top && !response.ids.contains_key(&id) && endpoint_id(&plain) == id;
        let call_id = if is_unique && !id.is_empty() { plain } else { with_suffix(&id) };
        response.tools.insert(tool.clone());
        response.ids.insert(id, call_id.clone());
        self.open_block(response, block, Block::Call { id: call_id.clone(), is_whole: false })
            .await;
        if let Some(piece) = &mut response.piece {
            piece.message.open_call(block, call_id, tool)?;
        }
        Ok(())
    }

    async fn end_call(
        &mut self,
        response: &mut Response,
        block: usize,
        arguments: Option<Value>,
    ) -> Result<(), Failure> {
        let Some(piece) = &mut response.piece else { return Ok(()) };
        let Some(Block::Call { is_whole, .. }) = piece.block(block) else { return Ok(()) };
        *is_whole = true;
        if let Some(arguments) = arguments {
            if nests_too_deep(&arguments) {
                return Err(too_large("arguments that are nested too deeply"));
            }
            piece.message.replace_arguments(block, arguments.to_string());
        }
        match piece.has_call(false) {
            true => Ok(()),
            false => self.split(response).await,
        }
    }

    /// At the end of a response, logs the calls that still wait for another to be written.
    pub(super) async fn log_whole_calls(&mut self, response: &mut Response) -> Result<(), Failure> {
        match response.piece.as_ref().is_some_and(|piece| piece.has_call(true)) {
            true => self.split(response).await,
            false => Ok(()),
        }
    }

    async fn split(&mut self, response: &mut Response) -> Result<(), Failure> {
        self.close_piece(response, Finish::Continue, Usage::default()).await?;
        self.follow_new_calls(response).await
    }

    /// A call that is only half written has not run, and is left out.
    pub(super) async fn close_piece(
        &mut self,
        response: &mut Response,
        finish: Finish,
        usage: Usage,
    ) -> Result<(), Failure> {
        let Some(piece) = &mut response.piece else { return Ok(()) };
        piece.message.push(ModelEvent::Finish(finish))?;
        unless(self.termination(), piece.message.complete()).await??;
        let Some(Piece { mut message, blocks, .. }) = response.piece.take() else { return Ok(()) };
        while let Some(kind) = message.next_event() {
            self.emit(kind).await;
        }
        for (number, block) in blocks {
            if matches!(block, Block::Call { is_whole: false, .. }) {
                message.remove(number);
            }
            response.closed.insert(number);
        }
        response.continues = true;
        self.emit(message.into_response(usage, false)).await;
        Ok(())
    }

    /// What was shown of a piece that is broken off.
    pub(super) async fn abandon_piece(&mut self, response: &mut Response) -> Message {
        let Some(Piece { mut message, .. }) = response.piece.take() else {
            return Message::new(Role::Assistant, Vec::new());
        };
        while let Some(kind) = message.next_event() {
            self.emit(kind).await;
        }
        message.into_partial_as_sent()
    }
}
