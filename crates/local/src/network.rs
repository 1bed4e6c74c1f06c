//! The neural network, and the prompts that it has read lately.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use runstream_llama::{Cache, Config, Llama};

use crate::error::Cause;

/// A prompt is read this many tokens at a time, which bounds memory and the wait for a cancel.
pub(crate) const CHUNK: usize = 64;

/// Calling and answering can have different prompts, and a chat goes back and forth between them.
const REMEMBERED_PROMPTS: usize = 4;

pub(crate) struct Network {
    pub(crate) context_window: usize,
    llama: Llama,
    remembered: Mutex<VecDeque<Arc<Context>>>,
}

/// The tokens read so far, and their attention cache.
#[derive(Clone, Default)]
pub(crate) struct Context {
    tokens: Vec<u32>,
    cache: Cache,
}

impl Context {
    pub(crate) fn len(&self) -> usize {
        self.tokens.len()
    }
}

impl Network {
    pub(crate) fn load(config: Config, shards: &[PathBuf]) -> Result<Self, Cause> {
        Ok(Self {
            context_window: config.max_position_embeddings,
            llama: Llama::load(config, shards)?,
            remembered: Mutex::default(),
        })
    }

    /// Adds `tokens` to the context, and scores every token that could come next.
    pub(crate) fn read(&self, context: &mut Context, tokens: &[u32]) -> Result<Vec<f32>, Cause> {
        let scores = self.llama.read(&mut context.cache, tokens)?;
        context.tokens.extend(tokens);
        Ok(scores)
    }

    /// The longest remembered context that `prompt` continues, or else an empty one.
    pub(crate) fn recall(&self, prompt: &[u32]) -> Context {
        let is_usable =
            |old: &&Arc<Context>| old.len() < prompt.len() && prompt.starts_with(&old.tokens);
        let longest =
            self.remembered().iter().filter(is_usable).max_by_key(|old| old.len()).cloned();
        longest.map_or_else(Context::default, |context| {
            self.put_first(context.clone());
            Context::clone(&context)
        })
    }

    /// How many tokens, in whole chunks, `prompt` shares with an earlier one. That part, such as
    /// the instructions and tools, is likely to come again.
    pub(crate) fn shared_length(&self, prompt: &[u32]) -> usize {
        let shared =
            |old: &Arc<Context>| old.tokens.iter().zip(prompt).take_while(|(a, b)| a == b).count();
        self.remembered().iter().map(shared).max().unwrap_or_default() / CHUNK * CHUNK
    }

    /// Keeps a context of whole chunks for later prompts. They are then cut into the same chunks
    /// as without it, so remembering never changes a response.
    pub(crate) fn remember(&self, context: &Context) {
        if !context.tokens.is_empty() {
            self.put_first(Arc::new(context.clone()));
        }
    }

    fn put_first(&self, context: Arc<Context>) {
        let mut remembered = self.remembered();
        remembered.retain(|old| old.tokens != context.tokens);
        remembered.push_front(context);
        remembered.truncate(REMEMBERED_PROMPTS);
    }

    fn remembered(&self) -> MutexGuard<'_, VecDeque<Arc<Context>>> {
        self.remembered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
