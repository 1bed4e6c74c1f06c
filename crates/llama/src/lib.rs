//! The forward pass of a Llama model: tokens in, scores for the next token out.
//!
//! It is a crate of its own so that a debug build can optimise this arithmetic and nothing else.
//! A general tensor library takes minutes to build, for the one architecture that is used here.
//!
//! This crate is internal; use it through `runstream`.

mod config;
mod layer;
mod math;
mod weights;

use std::path::PathBuf;

use ndarray::{Array1, Array2, Axis, s};

pub use config::Config;
use layer::{Attended, Layer};
use math::{Rotation, project, rms_norm};
use weights::Weights;

/// A model in memory.
pub struct Llama {
    config: Config,
    frequencies: Vec<f32>,
    embeddings: Array2<f32>,
    layers: Vec<Layer>,
    norm: Array1<f32>,
    /// `None` if the embeddings serve for this too.
    output: Option<Array2<f32>>,
}

/// The keys and values of the tokens that have been read, for each layer.
#[derive(Clone, Default)]
pub struct Cache {
    length: usize,
    layers: Vec<Attended>,
}

impl Llama {
    /// Reads these safetensors files. An error names the file, setting or tensor at fault.
    pub fn load(config: Config, files: &[PathBuf]) -> Result<Self, String> {
        config.check()?;
        let mut weights = Weights::read(files)?;
        let table = (config.vocab_size, config.hidden_size);
        let layers = (0..config.num_hidden_layers).map(|it| Layer::new(&config, &mut weights, it));
        Ok(Self {
            layers: layers.collect::<Result<_, _>>()?,
            embeddings: weights.take("model.embed_tokens", table)?,
            norm: weights.take("model.norm", config.hidden_size)?,
            output: match config.tie_word_embeddings {
                Some(true) => None,
                _ => Some(weights.take("lm_head", table)?),
            },
            frequencies: config.frequencies(),
            config,
        })
    }

    /// Adds `tokens` to the cache, and scores every token that could come next.
    pub fn read(&self, cache: &mut Cache, tokens: &[u32]) -> Result<Vec<f32>, String> {
        let rows: Vec<_> = tokens.iter().map(|token| *token as usize).collect();
        if rows.is_empty() || rows.iter().any(|row| *row >= self.config.vocab_size) {
            return Err("the prompt is empty, or has a token beyond vocab_size".into());
        }
        let rotation = Rotation::new(&self.frequencies, cache.length..cache.length + rows.len());
        let mut states = self.embeddings.select(Axis(0), &rows);
        cache.layers.resize_with(self.layers.len(), || Attended::new(&self.config));
        for (layer, attended) in self.layers.iter().zip(&mut cache.layers) {
            layer.apply(&self.config, &mut states, &rotation, attended)?;
        }
        cache.length += rows.len();
        let last = rms_norm(states.slice(s![-1.., ..]), &self.norm, self.config.rms_norm_eps);
        Ok(project(&last, self.output.as_ref().unwrap_or(&self.embeddings)).into_iter().collect())
    }
}

/// Picks a token by its scores: the likeliest at a temperature of zero, and otherwise the one that
/// `chance`, from 0 up to 1, falls on. A token that scores minus infinity is never picked.
pub fn sample(scores: &[f32], temperature: f32, chance: f32) -> u32 {
    let places = || scores.iter().copied().zip(0..);
    let (top, likeliest) = places().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    if temperature <= 0.0 {
        return likeliest;
    }
    let weight = |score: f32| f64::from(((score - top) / temperature).exp());
    let mut left = scores.iter().copied().map(weight).sum::<f64>() * f64::from(chance);
    let picked = places().find(|(score, _)| {
        left -= weight(*score);
        left < 0.0
    });
    picked.map_or(likeliest, |(_, token)| token)
}
