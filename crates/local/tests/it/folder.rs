//! Loading from a folder.

use std::{collections::HashMap, fs};

use runstream_agent::Model;
use runstream_local::{LoadError, LoadOptions, LocalModel};
use serde_json::json;

use crate::{
    support::{ask, assert_says},
    toy::{self, Toy, WEIGHTS, WINDOW},
};

async fn answer(toy: &Toy) -> (Vec<String>, u64) {
    let written = ask(&toy.load().await.unwrap(), "Hi").await.unwrap();
    (written.texts, written.usage.input_tokens)
}

#[tokio::test]
async fn a_lazy_model_loads_at_its_first_request_and_tries_again_after_a_failure() {
    let toy = Toy::new();
    let model = LocalModel::lazy(toy.path("").to_str().unwrap(), LoadOptions::default());
    let config = toy.read("config.json");
    toy.write("config.json", "{");
    assert_says(ask(&model, "Hi").await.unwrap_err(), "config.json");
    assert_eq!(model.context_window(), None);

    toy.write("config.json", config);
    assert_eq!(ask(&model, "Hi").await.unwrap().texts, answer(&toy).await.0);
    assert_eq!(model.context_window(), Some(WINDOW as u64));
}

#[tokio::test]
async fn sharded_weights_give_the_same_answer() {
    let toy = Toy::new();
    let expected = answer(&toy).await;
    fs::remove_file(toy.path(WEIGHTS)).unwrap();
    let mut map = HashMap::new();
    for (name, tensor) in toy::weights() {
        let shard = format!("part-{}.safetensors", map.len());
        toy.save(&shard, [(name.clone(), tensor)]);
        map.insert(name, shard);
    }
    toy.write("model.safetensors.index.json", json!({"weight_map": map}).to_string());
    assert_eq!(answer(&toy).await, expected);

    toy.set("model.safetensors.index.json", "weight_map", json!({"a": "../elsewhere"}));
    assert_says(toy.load().await.unwrap_err(), "not a file beside it");
}

#[tokio::test]
async fn files_saved_by_a_windows_editor_give_the_same_answer() {
    let toy = Toy::new();
    toy.write("chat_template.jinja", "<|turn|>\n{{ messages[0].content }}\n<|turn|>");
    let expected = answer(&toy).await;
    assert_eq!(expected.1, 6, "the template file wins over tokenizer_config.json");
    let files = ["config.json", "chat_template.jinja"].map(|file| {
        let clean = String::from_utf8(toy.read(file)).unwrap();
        (file, format!("\u{feff}{}", clean.replace('\n', "\r\n")))
    });
    for (file, saved) in files {
        toy.write(file, &saved);
        assert_eq!(answer(&toy).await, expected);
        toy.write(file, saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
        assert_eq!(answer(&toy).await, expected);
    }
}

#[tokio::test]
async fn a_model_that_cannot_run_is_refused_with_the_reason() {
    for (file, key, value, reason) in [
        ("config.json", "model_type", json!("bert"), "architecture is \"bert\""),
        ("config.json", "quantization_config", json!({"bits": 4}), "are quantized"),
        ("config.json", "attention_bias", json!(true), "biases"),
        ("config.json", "hidden_act", json!("gelu"), "gelu"),
        ("config.json", "num_hidden_layers", json!(2), "model.layers.1"),
        ("config.json", "num_attention_heads", json!(0), "num_attention_heads"),
        ("config.json", "intermediate_size", json!(3), "shape mismatch"),
        ("tokenizer_config.json", "chat_template", json!(null), "no chat template"),
        ("tokenizer_config.json", "chat_template", json!("{% if"), "template is not valid"),
        ("tokenizer_config.json", "eos_token", json!(null), "no token ends a response"),
    ] {
        let toy = Toy::new();
        toy.set(file, key, value);
        assert_says(toy.load().await.unwrap_err(), reason);
    }
}

#[tokio::test]
async fn a_file_that_is_cut_short_or_missing_is_named() {
    for file in ["config.json", "tokenizer_config.json", "tokenizer.json", WEIGHTS] {
        let toy = Toy::new();
        let whole = toy.read(file);
        toy.write(file, &whole[..whole.len() / 2]);
        let error = toy.load().await.unwrap_err();
        assert!(matches!(error, LoadError::Invalid(_)), "{error:?}");
        assert_says(error, file);
        fs::remove_file(toy.path(file)).unwrap();
        assert_says(toy.load().await.unwrap_err(), file);
    }
}

#[tokio::test]
async fn what_is_neither_a_folder_nor_a_name_is_refused() {
    for name in ["", "./missing", "a/b/c", "a/..", "two words"] {
        assert_says(LocalModel::load(name).await.unwrap_err(), "neither a folder nor");
    }
    assert_says(LocalModel::load("model.gguf").await.unwrap_err(), "GGUF");
}
