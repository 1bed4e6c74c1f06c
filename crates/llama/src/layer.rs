//! One decoder layer: causal self-attention, and then a gated feed-forward network.

use ndarray::{Array1, Array2, Axis, parallel::prelude::*, s};

use crate::{
    Config,
    math::{Rotation, project, rms_norm, softmax},
    weights::Weights,
};

pub(crate) struct Layer {
    attention_norm: Array1<f32>,
    query: Array2<f32>,
    key: Array2<f32>,
    value: Array2<f32>,
    output: Array2<f32>,
    feed_forward_norm: Array1<f32>,
    gate: Array2<f32>,
    up: Array2<f32>,
    down: Array2<f32>,
}

/// A layer's keys and values, with a row for each token that it has read.
#[derive(Clone)]
pub(crate) struct Attended {
    keys: Array2<f32>,
    values: Array2<f32>,
}

impl Layer {
    pub(crate) fn new(
        config: &Config,
        weights: &mut Weights,
        index: usize,
    ) -> Result<Self, String> {
        let (hidden, inner) = (config.hidden_size, config.intermediate_size);
        let queries = config.head_size() * config.num_attention_heads;
        let keys = config.head_size() * config.key_value_heads();
        let name = |module: &str| format!("model.layers.{index}.{module}");
        Ok(Self {
            attention_norm: weights.take(&name("input_layernorm"), hidden)?,
            query: weights.take(&name("self_attn.q_proj"), (queries, hidden))?,
            key: weights.take(&name("self_attn.k_proj"), (keys, hidden))?,
            value: weights.take(&name("self_attn.v_proj"), (keys, hidden))?,
            output: weights.take(&name("self_attn.o_proj"), (hidden, queries))?,
            feed_forward_norm: weights.take(&name("post_attention_layernorm"), hidden)?,
            gate: weights.take(&name("mlp.gate_proj"), (inner, hidden))?,
            up: weights.take(&name("mlp.up_proj"), (inner, hidden))?,
            down: weights.take(&name("mlp.down_proj"), (hidden, inner))?,
        })
    }

    pub(crate) fn apply(
        &self,
        config: &Config,
        states: &mut Array2<f32>,
        rotation: &Rotation,
        attended: &mut Attended,
    ) -> Result<(), String> {
        let input = rms_norm(states.view(), &self.attention_norm, config.rms_norm_eps);
        attended.add(&rotation.apply(project(&input, &self.key)), &project(&input, &self.value))?;
        let mixed = attended.attend(config, &rotation.apply(project(&input, &self.query)));
        *states += &project(&mixed, &self.output);

        let input = rms_norm(states.view(), &self.feed_forward_norm, config.rms_norm_eps);
        let silu = |gate: f32| gate / (1.0 + (-gate).exp());
        let inner = project(&input, &self.gate).mapv_into(silu) * project(&input, &self.up);
        *states += &project(&inner, &self.down);
        Ok(())
    }
}

impl Attended {
    pub(crate) fn new(config: &Config) -> Self {
        let none = Array2::zeros((0, config.head_size() * config.key_value_heads()));
        Self { keys: none.clone(), values: none }
    }

    fn add(&mut self, keys: &Array2<f32>, values: &Array2<f32>) -> Result<(), String> {
        let added = self.keys.append(Axis(0), keys.view());
        added.and(self.values.append(Axis(0), values.view())).map_err(|error| error.to_string())
    }

    /// The queries are those of the latest tokens. Neighbouring heads share their keys and values.
    fn attend(&self, config: &Config, queries: &Array2<f32>) -> Array2<f32> {
        let (size, group) =
            (config.head_size(), config.num_attention_heads / config.key_value_heads());
        let earlier = self.keys.nrows() - queries.nrows();
        let mut mixed = queries / (size as f32).sqrt();
        let heads = mixed.axis_chunks_iter_mut(Axis(1), size).into_par_iter();
        heads.enumerate().for_each(|(index, mut head)| {
            let shared = s![.., index / group * size..(index / group + 1) * size];
            let mut weights = head.dot(&self.keys.slice(shared).t());
            for (token, row) in weights.rows_mut().into_iter().enumerate() {
                let (seen, mut later) = row.split_at(Axis(0), earlier + token + 1);
                softmax(seen);
                later.fill(0.0);
            }
            head.assign(&weights.dot(&self.values.slice(shared)));
        });
        mixed
    }
}
