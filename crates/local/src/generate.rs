//! One response, from prompt to last token. All of it blocks, on a thread of its own.

use runstream_agent::{
    ModelError, ModelErrorKind, ModelEvent, ModelRequest, ModelSettings, ToolChoice,
};
use runstream_protocol::{Finish, Message, ToolDefinition, Usage};
use serde_json::Value;
use tokio::sync::mpsc::Sender;

use crate::{
    engine::Engine,
    error::{Cause, failed},
    grammar::Constraint,
    network::{CHUNK, Context},
    prompt::Prompt,
    reply::Reply,
};

/// A small model that starts to repeat itself rarely stops.
const DEFAULT_MAX_OUTPUT_TOKENS: u32 = 512;

type Events = Sender<Result<ModelEvent, ModelError>>;

/// A request that can move to another thread.
pub(crate) struct Job {
    pub(crate) instructions: String,
    pub(crate) messages: Vec<Message>,
    /// Those that `tool_choice` leaves.
    pub(crate) tools: Vec<ToolDefinition>,
    settings: ModelSettings,
    pub(crate) output_schema: Option<Value>,
}

impl Job {
    pub(crate) fn new(request: ModelRequest<'_>) -> Self {
        let is_offered = |tool: &&ToolDefinition| match &request.settings.tool_choice {
            ToolChoice::None => false,
            ToolChoice::Tool(name) => *name == tool.name,
            _ => true,
        };
        Self {
            instructions: request.instructions.into(),
            messages: request.messages.to_vec(),
            tools: request.tools.iter().filter(is_offered).cloned().collect(),
            settings: request.settings.clone(),
            output_schema: request.output_schema.cloned(),
        }
    }

    pub(crate) fn must_call(&self) -> bool {
        matches!(self.settings.tool_choice, ToolChoice::Required | ToolChoice::Tool(_))
    }

    /// Returns at the response's end, or within a token or a chunk of `events` being closed.
    pub(crate) fn run(&self, engine: &Engine, events: &Events) {
        if let Err(cause) = self.respond(engine, events) {
            let error = cause.downcast::<ModelError>().map_or_else(failed, |error| *error);
            let _ = events.blocking_send(Err(error));
        }
    }

    fn respond(&self, engine: &Engine, events: &Events) -> Result<(), Cause> {
        if self.must_call() && self.tools.is_empty() {
            return Err("tool_choice asks for a tool that is not on offer".into());
        }
        let send = |event| events.blocking_send(Ok(event));
        let prompt = engine.prompter.prompt(self, &engine.vocabulary)?;
        let tokens = encode(engine, &prompt.text)?;
        let room = engine.network.context_window - tokens.len();
        let limit = self.settings.max_output_tokens.unwrap_or(DEFAULT_MAX_OUTPUT_TOKENS);

        let mut context = engine.network.recall(&tokens);
        let mut usage = Usage::new(tokens.len() as u64, 0);
        usage.cache_read_tokens = context.len() as u64;
        send(ModelEvent::Usage(usage))?;
        let mut unread = read_whole_chunks(engine, &mut context, &tokens, events)?.to_vec();

        let mut writer = Writer::new(self, engine, &prompt)?;
        let mut finish = Finish::Length;
        for _ in 0..room.min(limit as usize) {
            let token = writer.choose(&engine.network.read(&mut context, &unread)?)?;
            usage.output_tokens += 1;
            send(ModelEvent::Usage(usage))?;
            let (written, is_over) = writer.write(token);
            written.into_iter().try_for_each(send)?;
            if is_over {
                finish = Finish::Stop;
                break;
            }
            unread = vec![token];
        }
        writer.reply.flush().into_iter().try_for_each(send)?;
        Ok(send(ModelEvent::Finish(finish))?)
    }
}

/// The prompt's tokens, if they leave room for a response.
fn encode(engine: &Engine, prompt: &str) -> Result<Vec<u32>, Cause> {
    let window = engine.network.context_window;
    let mut count = engine.vocabulary.fewest_tokens(prompt);
    if count < window {
        let tokens = engine.vocabulary.encode(prompt)?;
        count = tokens.len();
        if count < window {
            return Ok(tokens);
        }
    }
    let message = format!(
        "the prompt has at least {count} tokens, and this model holds {window} with its response. \
         Shorten the prompt, or choose a model with a larger context window"
    );
    Err(ModelError::new(ModelErrorKind::ContextTooLong, message).into())
}

/// Reads all of the prompt but its last chunk, which it returns.
fn read_whole_chunks<'a>(
    engine: &Engine,
    context: &mut Context,
    prompt: &'a [u32],
    events: &Events,
) -> Result<&'a [u32], Cause> {
    let mut chunks = prompt[context.len()..].chunks(CHUNK);
    let last = chunks.next_back().ok_or("the prompt is empty")?;
    let shared = engine.network.shared_length(prompt);
    for chunk in chunks {
        engine.network.read(context, chunk)?;
        if context.len() == shared {
            engine.network.remember(context);
        }
        if events.is_closed() {
            return Err("the response was dropped".into());
        }
    }
    engine.network.remember(context);
    Ok(last)
}

/// Chooses tokens. Text is free; a call, once begun, and a structured answer are constrained.
struct Writer<'a> {
    engine: &'a Engine,
    tools: &'a [ToolDefinition],
    /// Whether text and calls may follow each other, or the response is just one of them.
    mixes: bool,
    temperature: f32,
    constraint: Option<Constraint>,
    reply: Reply<'a>,
}

impl<'a> Writer<'a> {
    fn new(job: &'a Job, engine: &'a Engine, prompt: &Prompt<'a>) -> Result<Self, Cause> {
        let (format, tools) = (&engine.prompter.format, prompt.tools);
        let answer = job.output_schema.as_ref().filter(|_| !job.must_call());
        let constraint = (job.must_call() || answer.is_some())
            .then(|| engine.grammars.constraint(tools, answer, ""))
            .transpose()?;
        let mixes = format.is_native && job.output_schema.is_none();
        Ok(Self {
            engine,
            tools,
            mixes,
            temperature: job.settings.temperature.unwrap_or(0.0) as f32,
            constraint,
            reply: Reply::new(format, tools, mixes),
        })
    }

    /// Finding every allowed token is slow, so it is done only when the model's first choice is
    /// refused. Each allowed token is as likely as if it had always been done.
    fn choose(&mut self, scores: &[f32]) -> Result<u32, Cause> {
        let temperature = self.temperature;
        let sample = |scores: &[f32]| runstream_llama::sample(scores, temperature, fastrand::f32());
        let grammars = &self.engine.grammars;
        let token = sample(scores);
        if self.constraint.is_none()
            && let Some(written) = self.reply.call_begun_by(grammars.bytes(token))
        {
            self.constraint = Some(grammars.constraint(self.tools, None, written)?);
        }
        let Some(constraint) = &mut self.constraint else { return Ok(token) };
        if constraint.accept(token)? {
            return Ok(token);
        }
        let token = sample(&constraint.restrict(scores)?);
        if constraint.accept(token)? { Ok(token) } else { Err("no token fits the schema".into()) }
    }

    /// What the token adds to the response, and whether that is now over.
    fn write(&mut self, token: u32) -> (Vec<ModelEvent>, bool) {
        if self.engine.vocabulary.stop_tokens.contains(&token) {
            return (self.reply.end_call().into_iter().collect(), true);
        }
        let mut events = self.reply.push(self.engine.grammars.bytes(token));
        let is_whole = self.constraint.take_if(|constraint| constraint.is_finished()).is_some();
        if is_whole {
            events.extend(self.reply.end_call());
        }
        (events, is_whole && !self.mixes)
    }
}
