//! A small model with made-up weights, beside the scores that candle 0.11 gives for the same one.

#![allow(clippy::unwrap_used)]

use runstream_llama::{Cache, Llama, sample};
use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};

const PROMPT: [u32; 9] = [3, 1, 4, 1, 5, 0, 2, 5, 3];

/// Two layers, in which four heads share two. Every weight is exact in each type of float.
fn load(dtype: Dtype, more: Value) -> Result<Llama, String> {
    let mut config = json!({
        "vocab_size": 6, "max_position_embeddings": 64, "hidden_size": 32,
        "intermediate_size": 100, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "rms_norm_eps": 1e-5,
    });
    config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let whole =
        [("model.embed_tokens", &[6, 32][..]), ("model.norm", &[32]), ("lm_head", &[6, 32])];
    let of_layer = [
        ("input_layernorm", &[32][..]),
        ("self_attn.q_proj", &[32, 32]),
        ("self_attn.k_proj", &[16, 32]),
        ("self_attn.v_proj", &[16, 32]),
        ("self_attn.o_proj", &[32, 32]),
        ("post_attention_layernorm", &[32]),
        ("mlp.gate_proj", &[100, 32]),
        ("mlp.up_proj", &[100, 32]),
        ("mlp.down_proj", &[32, 100]),
    ];
    let layers = (0..2).flat_map(|layer| {
        of_layer.map(|(name, shape)| (format!("model.layers.{layer}.{name}"), shape))
    });
    let mut state = 1_u32;
    let mut next = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let value = (state >> 26) as f32 / 32.0 - 1.0;
        match dtype {
            Dtype::F16 => half::f16::from_f32(value).to_le_bytes().to_vec(),
            Dtype::BF16 => half::bf16::from_f32(value).to_le_bytes().to_vec(),
            _ => value.to_le_bytes().to_vec(),
        }
    };
    let tensors = whole.map(|(name, shape)| (name.to_owned(), shape)).into_iter().chain(layers);
    let tensors: Vec<(String, &[usize], Vec<u8>)> = tensors
        .map(|(name, shape)| {
            (name, shape, (0..shape.iter().product()).flat_map(|_: usize| next()).collect())
        })
        .collect();
    let views = tensors.iter().map(|(name, shape, bytes)| {
        (format!("{name}.weight"), TensorView::new(dtype, shape.to_vec(), bytes).unwrap())
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, safetensors::serialize(views, None).unwrap()).unwrap();
    Llama::load(serde_json::from_value(config).unwrap(), &[file.path().into()])
}

#[test]
fn scores_are_those_of_another_implementation_however_the_prompt_is_cut() {
    let llama3 = json!({
        "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    });
    let cases = [
        (json!({}), [-0.0097, -0.8736, 3.3825, -1.9204, -3.6732, 1.3303]),
        (
            json!({"tie_word_embeddings": true, "rope_theta": 50.0}),
            [-1.7269, 0.7499, 2.2784, 0.3464, -0.4836, 2.6285],
        ),
        (
            json!({"rope_scaling": llama3, "rope_theta": 50.0}),
            [-0.4101, -0.7130, 3.1721, -1.7938, -3.6902, 1.6674],
        ),
    ];
    for (settings, expected) in cases {
        for (dtype, chunk) in [(Dtype::F32, 9), (Dtype::F16, 4), (Dtype::BF16, 1)] {
            let (llama, mut cache) = (load(dtype, settings.clone()).unwrap(), Cache::default());
            let mut scores = Vec::new();
            PROMPT
                .chunks(chunk)
                .for_each(|tokens| scores = llama.read(&mut cache, tokens).unwrap());
            assert_eq!(scores.len(), expected.len());
            let is_close = scores.iter().zip(expected).all(|(got, it)| (got - it).abs() < 1e-3);
            assert!(is_close, "{settings} in {dtype}: {scores:?}");
        }
    }
}

#[test]
fn what_cannot_be_computed_is_named() {
    let error = |dtype, more| load(dtype, more).err().unwrap();
    assert!(error(Dtype::I32, json!({})).contains("type I32"));
    assert!(error(Dtype::F32, json!({"num_key_value_heads": 3})).contains("num_key_value_heads"));
    assert!(error(Dtype::F32, json!({"num_key_value_heads": 0})).contains("num_key_value_heads"));
    assert!(error(Dtype::F32, json!({"head_dim": 4})).contains("q_proj.weight is [32, 32]"));
    let llama = load(Dtype::F32, json!({})).unwrap();
    assert!(llama.read(&mut Cache::default(), &[6]).unwrap_err().contains("vocab_size"));
}

#[test]
fn a_token_is_picked_as_often_as_its_score_says() {
    let scores = [f32::NEG_INFINITY, 0.0, 3_f32.ln(), f32::NEG_INFINITY];
    let picks = |temperature| {
        let mut counts = [0; 4];
        let chances = (0..100).map(|step| (step as f32 + 0.5) / 100.0);
        chances.for_each(|chance| counts[sample(&scores, temperature, chance) as usize] += 1);
        counts
    };
    assert_eq!(
        [picks(0.0), picks(0.5), picks(1.0)],
        [[0, 0, 100, 0], [0, 10, 90, 0], [0, 25, 75, 0]]
    );
    assert_eq!([0.0, 1.0].map(|chance| sample(&scores, 1.0, chance)), [1, 2]);
}
