//! Which files make up a model, and whether it is one that can run here.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use runstream_llama::Config;
use serde_json::Value;

use crate::{LoadError, hub::is_plain_name, source::Source};

const WEIGHTS: &str = "model.safetensors";
const WEIGHTS_INDEX: &str = "model.safetensors.index.json";

/// A model whose files are all on this machine.
pub(crate) struct Checkpoint {
    pub(crate) config: Config,
    pub(crate) stop_tokens: Vec<u32>,
    pub(crate) chat_template: String,
    pub(crate) bos_token: String,
    pub(crate) eos_token: String,
    pub(crate) tokenizer: PathBuf,
    pub(crate) weights: Vec<PathBuf>,
}

impl Checkpoint {
    /// The weights come last, so that a model which cannot run costs no large download.
    pub(crate) async fn gather(source: &mut Source) -> Result<Self, LoadError> {
        let raw_config = required_json(source, "config.json").await?;
        let config = llama_config(raw_config.clone())
            .map_err(|why| LoadError::unsupported(&source.name, why))?;
        let tokenizer_config = required_json(source, "tokenizer_config.json").await?;
        let generation_config = match source.optional("generation_config.json").await? {
            Some(path) => read_json(source, &path).await?,
            None => Value::Null,
        };
        let stop_tokens = [&raw_config["eos_token_id"], &generation_config["eos_token_id"]]
            .into_iter()
            .flat_map(|ids| ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice))
            .filter_map(|id| id.as_u64()?.try_into().ok())
            .collect();
        let token = |key: &str| {
            let token = &tokenizer_config[key];
            token.as_str().or(token["content"].as_str()).unwrap_or_default().to_owned()
        };
        Ok(Self {
            config,
            stop_tokens,
            bos_token: token("bos_token"),
            eos_token: token("eos_token"),
            chat_template: chat_template(source, &tokenizer_config["chat_template"]).await?,
            tokenizer: source.required("tokenizer.json").await?,
            weights: weights(source).await?,
        })
    }
}

/// Refuses what would load and then compute wrongly.
fn llama_config(mut config: Value) -> Result<Config, String> {
    match config["model_type"].as_str() {
        Some("llama") => {}
        Some(other) => return Err(format!("its architecture is {other:?}")),
        None => return Err("its config.json names no model_type".into()),
    }
    if !config["quantization_config"].is_null() {
        return Err("its weights are quantized".into());
    }
    if config["attention_bias"] == true || config["mlp_bias"] == true {
        return Err("its layers have biases".into());
    }
    if let Some(activation) = config["hidden_act"].as_str().filter(|name| *name != "silu") {
        return Err(format!("its activation is {activation:?}"));
    }
    // Transformers 5 saves both rotary settings in one object.
    let rope = config["rope_parameters"].take();
    if rope["rope_theta"].is_number() {
        config["rope_theta"] = rope["rope_theta"].clone();
    }
    if rope["rope_type"].as_str().is_some_and(|kind| kind != "default") {
        config["rope_scaling"] = rope;
    }
    serde_json::from_value(config).map_err(|error| format!("its config.json is unusual ({error})"))
}

/// As in Transformers, a file of its own wins over the entry in tokenizer_config.json.
async fn chat_template(source: &mut Source, entry: &Value) -> Result<String, LoadError> {
    const FILE: &str = "chat_template.jinja";
    let default = entry.as_array().and_then(|all| all.iter().find(|one| one["name"] == "default"));
    let inline = default.map_or(entry, |named| &named["template"]).as_str();
    let path = match (source.at_hand(FILE).await, inline) {
        (Some(path), _) => path,
        (None, Some(template)) => return Ok(template.into()),
        (None, None) => {
            source.optional(FILE).await?.ok_or_else(|| source.lacks("chat template"))?
        }
    };
    read_text(source, &path).await
}

async fn weights(source: &mut Source) -> Result<Vec<PathBuf>, LoadError> {
    let known_to_be_sharded =
        source.at_hand(WEIGHTS).await.is_none() && source.at_hand(WEIGHTS_INDEX).await.is_some();
    if !known_to_be_sharded && let Some(path) = source.optional(WEIGHTS).await? {
        return Ok(vec![path]);
    }
    let index = source.optional(WEIGHTS_INDEX).await?.ok_or_else(|| source.lacks(WEIGHTS))?;
    let index = read_json(source, &index).await?;
    let entries = index["weight_map"].as_object().into_iter().flat_map(|map| map.values());
    let mut shards = Vec::new();
    for shard in entries.filter_map(Value::as_str).collect::<BTreeSet<_>>() {
        if !is_plain_name(shard) {
            let cause = format!("{WEIGHTS_INDEX} names {shard:?}, which is not a file beside it");
            return Err(LoadError::invalid(&source.name, cause));
        }
        shards.push(source.required(shard).await?);
    }
    Ok(shards)
}

async fn required_json(source: &mut Source, file: &str) -> Result<Value, LoadError> {
    let path = source.required(file).await?;
    read_json(source, &path).await
}

async fn read_json(source: &Source, path: &Path) -> Result<Value, LoadError> {
    serde_json::from_str(&read_text(source, path).await?)
        .map_err(|error| damaged(source, path, error))
}

async fn read_text(source: &Source, path: &Path) -> Result<String, LoadError> {
    let bytes = tokio::fs::read(path).await.map_err(|error| damaged(source, path, error))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n")),
        (_, _, true) => Err(damaged(source, path, "not UTF-8 text")),
    }
}

fn damaged(source: &Source, path: &Path, cause: impl std::fmt::Display) -> LoadError {
    LoadError::invalid(&source.name, format_args!("{}: {cause}", path.display()))
}
