//! A Llama with random weights and one token for each byte. It writes nonsense, so whatever is
//! well formed in its responses is the work of the grammar.

use std::{collections::HashMap, fs, path::PathBuf};

use runstream_local::{LoadError, LocalModel};
use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const WINDOW: usize = 1024;
pub(crate) const WEIGHTS: &str = "model.safetensors";

/// Adds three tokens to a prompt of one message.
const TEMPLATE: &str = "{% for m in messages %}\n<|turn|>{{ m.content }}<|end|>{% endfor %}\n\
    {% if add_generation_prompt %}<|turn|>{% endif %}";

const WIDTH: usize = 16;
const TOKENS: usize = 258;

pub(crate) struct Toy(TempDir);

impl Toy {
    pub(crate) fn new() -> Self {
        let toy = Self(tempfile::tempdir().unwrap());
        let config = json!({
            "model_type": "llama", "hidden_size": WIDTH, "intermediate_size": WIDTH,
            "vocab_size": TOKENS, "num_hidden_layers": 1, "num_attention_heads": 2,
            "rms_norm_eps": 1e-5, "max_position_embeddings": WINDOW,
        });
        toy.write("config.json", format!("{config:#}"));
        let settings = json!({"eos_token": "<|end|>", "chat_template": TEMPLATE});
        toy.write("tokenizer_config.json", settings.to_string());
        toy.write("tokenizer.json", tokenizer().to_string());
        toy.save(WEIGHTS, weights());
        toy
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub(crate) fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(file), content).unwrap();
    }

    pub(crate) fn save(&self, file: &str, tensors: impl IntoIterator<Item = (String, Vec<f32>)>) {
        let encode =
            |values: Vec<f32>| Vec::from_iter(values.into_iter().flat_map(f32::to_le_bytes));
        let tensors: Vec<_> = tensors.into_iter().map(|(name, it)| (name, encode(it))).collect();
        let views = tensors.iter().map(|(name, bytes)| {
            let rows = Some(bytes.len() / 4 / WIDTH).filter(|rows| *rows > 1);
            let shape = rows.into_iter().chain([WIDTH]).collect();
            (name, TensorView::new(Dtype::F32, shape, bytes).unwrap())
        });
        self.write(file, safetensors::serialize(views, None).unwrap());
    }

    pub(crate) fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.path(file)).unwrap()
    }

    pub(crate) fn set(&self, file: &str, key: &str, value: Value) {
        let mut content: Value = serde_json::from_slice(&self.read(file)).unwrap();
        content[key] = value;
        self.write(file, content.to_string());
    }

    pub(crate) async fn load(&self) -> Result<LocalModel, LoadError> {
        LocalModel::load(self.0.path().to_str().unwrap()).await
    }
}

pub(crate) fn weights() -> HashMap<String, Vec<f32>> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut matrix = |rows| Vec::from_iter((0..rows * WIDTH).map(|_| random.f32() - 0.5));
    let mut tensors = HashMap::new();
    tensors.insert("model.embed_tokens.weight".into(), matrix(TOKENS));
    // The two control tokens always score zero, so it never stops by choice.
    tensors.insert("lm_head.weight".into(), [matrix(TOKENS - 2), vec![0.0; 2 * WIDTH]].concat());
    for (part, kinds) in
        [("self_attn", &["q", "k", "v", "o"][..]), ("mlp", &["gate", "up", "down"])]
    {
        for kind in kinds {
            tensors.insert(format!("model.layers.0.{part}.{kind}_proj.weight"), matrix(WIDTH));
        }
    }
    for name in ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"] {
        tensors.insert(format!("model.{name}.weight"), vec![1.0; WIDTH]);
    }
    tensors
}

fn tokenizer() -> Value {
    let mut alphabet =
        Vec::from_iter(tokenizers::pre_tokenizers::byte_level::ByteLevel::alphabet());
    alphabet.sort_unstable();
    let vocabulary: Value = alphabet.iter().map(char::to_string).zip(0..).collect();
    let control = |id, content| {
        json!({
            "id": id, "content": content, "special": true, "normalized": false,
            "single_word": false, "lstrip": false, "rstrip": false,
        })
    };
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
    json!({
        "added_tokens": [control(256, "<|turn|>"), control(257, "<|end|>")],
        "pre_tokenizer": bytes,
        "decoder": bytes,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    })
}
