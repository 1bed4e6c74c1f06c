//! The neural network: tokens in, scores for the next token out.

use std::{
    collections::{HashMap, VecDeque},
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Config, Llama, LlamaConfig};

use crate::error::Cause;

/// A prompt is read this many tokens at a time, which bounds memory and the wait for a cancel.
pub(crate) const CHUNK: usize = 64;

/// Calling and answering can have different prompts, and a chat goes back and forth between them.
const REMEMBERED_PROMPTS: usize = 4;

pub(crate) struct Network {
    pub(crate) context_window: usize,
    llama: Llama,
    blank: Context,
    remembered: Mutex<VecDeque<Context>>,
}

/// The tokens read so far, and their attention cache. Clones share its tensors.
#[derive(Clone)]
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
    pub(crate) fn load(config: LlamaConfig, shards: &[PathBuf]) -> Result<Self, Cause> {
        let config = config.into_config(false);
        let mut tensors = HashMap::new();
        for shard in shards {
            let loaded = candle_core::safetensors::load(shard, &Device::Cpu)
                .map_err(|cause| format!("{}: {cause}", shard.display()))?;
            for (name, tensor) in loaded {
                // Candle's CPU kernels for 16-bit floats are slow or missing.
                tensors.insert(name, tensor.to_dtype(DType::F32)?);
            }
        }
        let weights = VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu);
        check_layers(&config, &weights)?;
        let cache = Cache::new(true, DType::F32, &config, &Device::Cpu)?;
        Ok(Self {
            context_window: config.max_position_embeddings,
            llama: Llama::load(weights, &config)?,
            blank: Context { tokens: Vec::new(), cache },
            remembered: Mutex::default(),
        })
    }

    /// Adds `tokens` to the context, and scores every token that could come next.
    pub(crate) fn read(
        &self,
        context: &mut Context,
        tokens: &[u32],
    ) -> candle_core::Result<Tensor> {
        let input = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?;
        let scores = self.llama.forward(&input, context.len(), &mut context.cache)?;
        context.tokens.extend(tokens);
        scores.squeeze(0)
    }

    /// The longest remembered context that `prompt` continues, or else an empty one.
    pub(crate) fn recall(&self, prompt: &[u32]) -> Context {
        let is_usable =
            |old: &&Context| old.len() < prompt.len() && prompt.starts_with(&old.tokens);
        let longest =
            self.remembered().iter().filter(is_usable).max_by_key(|old| old.len()).cloned();
        longest.inspect(|context| self.remember(context)).unwrap_or_else(|| self.blank.clone())
    }

    /// How many tokens, in whole chunks, `prompt` shares with an earlier one. That part, such as
    /// the instructions and tools, is likely to come again.
    pub(crate) fn shared_length(&self, prompt: &[u32]) -> usize {
        let shared =
            |old: &Context| old.tokens.iter().zip(prompt).take_while(|(a, b)| a == b).count();
        self.remembered().iter().map(shared).max().unwrap_or_default() / CHUNK * CHUNK
    }

    /// Keeps a context of whole chunks for later prompts. They are then cut into the same chunks
    /// as without it, so remembering never changes a response.
    pub(crate) fn remember(&self, context: &Context) {
        if context.tokens.is_empty() {
            return;
        }
        let mut remembered = self.remembered();
        remembered.retain(|old| old.tokens != context.tokens);
        remembered.push_front(context.clone());
        remembered.truncate(REMEMBERED_PROMPTS);
    }

    fn remembered(&self) -> MutexGuard<'_, VecDeque<Context>> {
        self.remembered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `Llama::load` panics if a layer's tensor is missing or has the wrong shape.
fn check_layers(config: &Config, weights: &VarBuilder<'_>) -> Result<(), Cause> {
    let (hidden, inner) = (config.hidden_size, config.intermediate_size);
    let head = hidden.checked_div(config.num_attention_heads).filter(|size| *size > 0);
    let head = head.ok_or("config.json has an impossible num_attention_heads")?;
    let (queries, keys) = (head * config.num_attention_heads, head * config.num_key_value_heads);
    let shapes: [(&str, &[usize]); 9] = [
        ("input_layernorm", &[hidden]),
        ("self_attn.q_proj", &[queries, hidden]),
        ("self_attn.k_proj", &[keys, hidden]),
        ("self_attn.v_proj", &[keys, hidden]),
        ("self_attn.o_proj", &[hidden, queries]),
        ("post_attention_layernorm", &[hidden]),
        ("mlp.gate_proj", &[inner, hidden]),
        ("mlp.up_proj", &[inner, hidden]),
        ("mlp.down_proj", &[hidden, inner]),
    ];
    for layer in 0..config.num_hidden_layers {
        for (name, shape) in shapes {
            weights.get(shape, &format!("model.layers.{layer}.{name}.weight"))?;
        }
    }
    Ok(())
}
