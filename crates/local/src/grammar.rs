//! Keeps calls and structured answers to their schemas.

use std::sync::Arc;

use llguidance::{
    Matcher, ParserFactory,
    api::TopLevelGrammar,
    toktrie::{ApproximateTokEnv, InferenceCapabilities, TokEnv, TokRxInfo, TokTrie},
};
use runstream_protocol::ToolDefinition;
use serde_json::{Value, json};

use crate::{
    error::Cause,
    prompt::CallFormat,
    vocabulary::{Vocabulary, special_text},
};

/// Makes constraints over one model's tokens.
pub(crate) struct Grammars {
    factory: ParserFactory,
    format: CallFormat,
}

/// Follows one call or answer, token by token.
pub(crate) struct Constraint(Matcher);

impl Grammars {
    pub(crate) fn new(vocabulary: &Vocabulary, format: &CallFormat) -> Result<Self, Cause> {
        // Special tokens that frame a call count as their text, so that a grammar can name them.
        let words = vocabulary.token_bytes.iter().map(|bytes| match special_text(bytes) {
            Some(text) if format.mentions(text) => text.as_bytes().to_vec(),
            _ => bytes.clone(),
        });
        let words: Vec<_> = words.collect();
        let info = TokRxInfo::new(words.len().try_into()?, vocabulary.stop_tokens[0]);
        let trie = TokTrie::from(&info, &words).with_eos_tokens(&vocabulary.stop_tokens);
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new(&tokens, InferenceCapabilities::default(), &[])?;
        factory.quiet();
        Ok(Self { factory, format: format.clone() })
    }

    /// What a token adds to a response: nothing, for a special token that is no part of a call.
    pub(crate) fn bytes(&self, token: u32) -> &[u8] {
        let trie = self.factory.tok_env().tok_trie();
        if trie.is_special_token(token) { &[] } else { trie.token(token) }
    }

    /// Allows one call to any of `tools`, or else an answer that fits `answer`. `written` is the
    /// start of it that the model has produced already.
    pub(crate) fn constraint(
        &self,
        tools: &[ToolDefinition],
        answer: Option<&Value>,
        written: &str,
    ) -> Result<Constraint, Cause> {
        let close = if self.format.close.is_empty() {
            String::new()
        } else {
            json!(self.format.close).to_string()
        };
        let calls = tools.iter().map(|tool| {
            let arguments = self.json_rule(&closed(&tool.parameters), json!({"type": "object"}));
            format!("{} {arguments} {close}", json!(self.format.head(&tool.name)))
        });
        let choices: Vec<_> =
            calls.chain(answer.map(|schema| self.json_rule(schema, json!({})))).collect();
        let grammar = TopLevelGrammar::from_lark(format!("start: {}", choices.join(" | ")));
        let mut matcher = Matcher::new(Ok(self.factory.create_parser(grammar)?));
        matcher.consume_tokens(&self.factory.tok_env().tokenize(written))?;
        Ok(Constraint(matcher))
    }

    /// A schema that cannot be made into a grammar gives way to `looser`, so that one odd tool does
    /// not break the others. The loop checks the result against the real schema in any case.
    fn json_rule(&self, schema: &Value, looser: Value) -> String {
        let styled = |mut schema: Value| {
            schema["x-guidance"] = json!({
                "item_separator": ", ",
                "key_separator": ": ",
                // With free whitespace, a small model can write it until it runs out of tokens.
                "whitespace_flexible": false,
                "coerce_one_of": true,
                "lenient": true,
            });
            schema
        };
        let compiles = |schema: &Value| {
            self.factory.create_parser(TopLevelGrammar::from_json_schema(schema.clone())).is_ok()
        };
        let exact = schema.is_object().then(|| styled(schema.clone())).filter(compiles);
        format!("%json {}", exact.unwrap_or_else(|| styled(looser)))
    }
}

/// Forbids the arguments that a tool does not list, unless its schema provides for more.
fn closed(parameters: &Value) -> Value {
    const OPENINGS: [&str; 6] =
        ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref"];
    let mut schema = parameters.clone();
    if schema["properties"].is_object() && OPENINGS.iter().all(|key| schema[key].is_null()) {
        schema["additionalProperties"] = false.into();
    }
    schema
}

impl Constraint {
    /// Takes the token if it may come next.
    pub(crate) fn accept(&mut self, token: u32) -> Result<bool, Cause> {
        Ok(self.0.try_consume_tokens(&[token])? == 1)
    }

    /// Rules out the tokens that may not come next.
    pub(crate) fn restrict(&mut self, scores: &[f32]) -> Result<Vec<f32>, Cause> {
        let mut kept = vec![f32::NEG_INFINITY; scores.len()];
        self.0.compute_mask_or_eos()?.iter_set_entries(|token| kept[token] = scores[token]);
        Ok(kept)
    }

    /// Whether the call or answer is whole, and nothing can be added to it.
    pub(crate) fn is_finished(&self) -> bool {
        self.0.is_stopped()
    }
}
