use std::f32::consts::TAU;

use serde::Deserialize;

/// A model's sizes, by their names in the `config.json` of Transformers.
#[derive(Deserialize)]
pub struct Config {
    /// How many tokens it knows.
    pub vocab_size: usize,
    /// How many tokens it can read.
    pub max_position_embeddings: usize,
    pub(crate) hidden_size: usize,
    pub(crate) intermediate_size: usize,
    pub(crate) num_hidden_layers: usize,
    pub(crate) num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    pub(crate) rms_norm_eps: f32,
    rope_theta: Option<f32>,
    rope_scaling: Option<RopeScaling>,
    pub(crate) tie_word_embeddings: Option<bool>,
}

#[derive(Deserialize)]
#[serde(tag = "rope_type", rename_all = "lowercase")]
enum RopeScaling {
    Default,
    /// Slows the low frequencies by `factor`, keeps the high ones, and blends those between.
    Llama3 {
        factor: f32,
        low_freq_factor: f32,
        high_freq_factor: f32,
        original_max_position_embeddings: f32,
    },
}

impl Config {
    pub(crate) fn check(&self) -> Result<(), String> {
        let (heads, shared) = (self.num_attention_heads, self.key_value_heads());
        let is_possible = heads > 0
            && heads.is_multiple_of(shared)
            && self.head_size() > 0
            && self.head_size().is_multiple_of(2);
        match is_possible {
            true => Ok(()),
            false => Err("config.json has an impossible num_attention_heads, \
                num_key_value_heads or head_dim"
                .into()),
        }
    }

    pub(crate) fn key_value_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub(crate) fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    /// For each pair of a head's dimensions, the angle by which it turns from one position to the next.
    pub(crate) fn frequencies(&self) -> Vec<f32> {
        let (pairs, base) = (self.head_size() / 2, self.rope_theta.unwrap_or(10_000.0));
        (0..pairs).map(|pair| self.scaled(base.powf(-(pair as f32) / pairs as f32))).collect()
    }

    fn scaled(&self, frequency: f32) -> f32 {
        let Some(RopeScaling::Llama3 {
            factor,
            low_freq_factor: low,
            high_freq_factor: high,
            original_max_position_embeddings: trained_length,
        }) = self.rope_scaling
        else {
            return frequency;
        };
        let turns = trained_length * frequency / TAU;
        let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / factor)
    }
}
