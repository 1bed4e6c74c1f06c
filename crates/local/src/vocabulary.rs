//! Text to tokens and back.

use llguidance::toktrie::TokTrie;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use crate::{checkpoint::Checkpoint, error::Cause};

/// A Unicode noncharacter. The tokenizer looks for control tokens first and is then told to drop
/// this, so a control token with it inside is read as plain text.
const BREAK: char = '\u{FDD0}';

pub(crate) struct Vocabulary {
    tokenizer: Tokenizer,
    /// The first characters of all control tokens.
    control_starts: Vec<char>,
    /// Each token's bytes. A special token's start with [`TokTrie::SPECIAL_TOKEN_MARKER`].
    pub(crate) token_bytes: Vec<Vec<u8>>,
    /// The tokens that end a response. Never empty.
    pub(crate) stop_tokens: Vec<u32>,
}

impl Vocabulary {
    pub(crate) fn load(checkpoint: &Checkpoint) -> Result<Self, Cause> {
        let mut spec: Value = serde_json::from_slice(&std::fs::read(&checkpoint.tokenizer)?)?;
        let mut token_bytes = llguidance::token_bytes_from_tokenizer_json(&spec)?;
        // The network often scores more tokens than the tokenizer has.
        token_bytes.resize(checkpoint.config.vocab_size, Vec::new());

        let mut control_starts = Vec::new();
        for token in spec["added_tokens"].as_array_mut().into_iter().flatten() {
            let first = token["content"].as_str().and_then(|text| text.chars().next());
            if token["special"] == true || matches!(first, Some('<' | '[')) {
                token["normalized"] = false.into();
                control_starts.extend(first.filter(|first| !control_starts.contains(first)));
            }
        }
        let drop_breaks = json!({"type": "Replace", "pattern": {"String": BREAK}, "content": ""});
        spec["normalizer"] = match spec["normalizer"].take() {
            Value::Null => drop_breaks,
            own => json!({"type": "Sequence", "normalizers": [drop_breaks, own]}),
        };
        spec["truncation"] = Value::Null;
        spec["padding"] = Value::Null;
        let tokenizer = Tokenizer::from_bytes(serde_json::to_vec(&spec)?)?;

        let mut stop_tokens = checkpoint.stop_tokens.clone();
        stop_tokens.extend(tokenizer.token_to_id(&checkpoint.eos_token));
        stop_tokens.retain(|token| (*token as usize) < token_bytes.len());
        if stop_tokens.is_empty() {
            return Err("no token ends a response".into());
        }
        Ok(Self { tokenizer, control_starts, token_bytes, stop_tokens })
    }

    /// Rewrites text so that [`encode`](Self::encode) finds no control token in it.
    pub(crate) fn escape(&self, text: &str) -> String {
        let mut escaped = String::with_capacity(text.len());
        for character in text.chars() {
            escaped.push(character);
            if self.control_starts.contains(&character) {
                escaped.push(BREAK);
            }
        }
        escaped
    }

    /// Adds no tokens of its own: a chat template writes those itself.
    pub(crate) fn encode(&self, prompt: &str) -> Result<Vec<u32>, Cause> {
        Ok(self.tokenizer.encode_fast(prompt, false)?.get_ids().to_vec())
    }

    /// How the tokens that end a response are written in a template.
    pub(crate) fn stop_texts(&self) -> impl Iterator<Item = String> {
        self.stop_tokens.iter().filter_map(|token| self.tokenizer.id_to_token(*token))
    }

    /// A bound from below on the tokens in `prompt`, found without the work of encoding it.
    pub(crate) fn fewest_tokens(&self, prompt: &str) -> usize {
        let longest = self.token_bytes.iter().map(Vec::len).max().unwrap_or_default();
        prompt.chars().filter(|character| *character != BREAK).count() / longest.max(1)
    }
}

/// The text of a special token, or `None` for an ordinary one.
pub(crate) fn special_text(bytes: &[u8]) -> Option<&str> {
    let text = bytes.strip_prefix(&[TokTrie::SPECIAL_TOKEN_MARKER])?;
    str::from_utf8(text).ok().filter(|text| !text.is_empty())
}
