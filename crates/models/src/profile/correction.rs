//! What a refusal says is wrong with a profile.
//!
//! These are only guesses from a provider's words. One is tried only if it changes the request, and
//! kept only if that request is accepted.

use super::{AnswerSchema, CacheField, Effort, OutputLimitField, Profile, Temperature, Traits};
use crate::failure::{Words, phrases::UNSUPPORTED};

#[derive(PartialEq)]
pub(crate) struct Correction {
    pub(crate) profile: Profile,
    /// False if the refusal was about this request rather than about the model.
    pub(crate) lasts: bool,
}

const EFFORT: &[&str] = &["effort", "thinking level", "thinking_level", "thinkinglevel"];
const ANSWER_SCHEMA: &[&str] = &[
    "response_format",
    "json_schema",
    "text.format",
    "output_config.format",
    "output_format",
    "outputconfig",
    "responsejsonschema",
    "response_json_schema",
    "response mime type",
    "json mode",
    "structured output",
];
const SCHEMA_AT_FAULT: &[&str] = &["invalid schema", "too complex", "compil", "too many states"];
const SYSTEM_PROMPT: &[&str] =
    &["'system'", "system role", "developer instruction", "system messages"];

/// The corrections that the words suggest, the likeliest first.
pub(crate) fn corrections(traits: &Traits, words: &Words) -> Vec<Correction> {
    let mut found = Vec::new();
    macro_rules! suggest {
        ($applies:expr => $key:ident = $value:expr $(, lasts: $lasts:expr)?) => {
            if $applies {
                let profile = Profile { $key: Some($value), ..Profile::default() };
                found.push(Correction { profile, lasts: true $(&& $lasts)? });
            }
        };
    }
    let names = |fields: &[&str]| words.has(fields);
    let unsupported = words.has(UNSUPPORTED);

    suggest!(names(&["prompt_cache_key", "session_id"]) => cache_key = CacheField::None);
    suggest!(names(&["cache_control", "cachepoint"]) => cache_marks = false);
    suggest!(names(&["stream_options", "include_usage"]) => stream_usage = false);
    // A stale signature's message advises the binding, and bad encrypted content is the history's.
    suggest!(names(&["block_binding", "anthropic-beta", "beta flag"]) && !names(&["signature"])
        => thinking_binding = false);
    suggest!((names(&["encrypted"]) || words.has_word("include")) && unsupported
        => encrypted_reasoning = false);
    suggest!(names(&["reasoning.summary", "reasoning summar", ".display", "include_thoughts"])
        || names(&["summary", "display", "includethoughts"]) && unsupported
        => reasoning_summary = false);
    suggest!(names(&["property keys"]) => plain_property_names = true);
    suggest!(names(SYSTEM_PROMPT) && unsupported => system_prompt = false);
    let this_schema = names(SCHEMA_AT_FAULT);
    suggest!(names(ANSWER_SCHEMA) || this_schema
        => answer_schema = AnswerSchema::Never, lasts: unsupported && !this_schema);
    suggest!(names(&["temperature"]) && unsupported && traits.temperature == Temperature::Optional
        => temperature = Temperature::Never);

    if names(&["max_tokens", "max_completion_tokens"]) {
        let other = match traits.output_limit_field {
            OutputLimitField::MaxTokens => OutputLimitField::MaxCompletionTokens,
            OutputLimitField::MaxCompletionTokens => OutputLimitField::MaxTokens,
        };
        suggest!(unsupported => output_limit_field = other);
        let numbers = words.numbers().filter_map(|number| u32::try_from(number).ok());
        let most = numbers.filter(|most| (256..traits.output_limit).contains(most)).max();
        suggest!(most.is_some() => output_limit = most.unwrap_or_default());
    }
    if names(EFFORT) {
        let listed = listed_efforts(words);
        suggest!(names(&["function tools"]) => tools_stop_reasoning = true);
        suggest!(!listed.is_empty() => efforts = listed);
        suggest!(true => tools_stop_reasoning = false);
    }
    found
}

/// The levels that a provider names as the ones that it takes.
fn listed_efforts(words: &Words) -> Vec<Effort> {
    let list = words.after(&["supported values", "supported levels", "one of", "should be"]);
    let is_listed = |effort: &Effort| list.as_ref().is_some_and(|it| it.has_word(effort.name()));
    let listed: Vec<_> = Effort::ALL.into_iter().filter(is_listed).collect();
    // With no level but `none`, the effort that was asked for would be lost.
    if listed == [Effort::None] { Vec::new() } else { listed }
}

/// What to do about a setting of the user's that a refusal names.
pub(crate) fn advice(words: &Words) -> Option<&'static str> {
    Some(if words.has(&["function tools"]) && words.has(EFFORT) {
        "Use this model through `openai-responses`, or leave `reasoning_effort` out."
    } else if words.has(&["temperature"]) {
        "Change `temperature` or leave it out, or set `temperature = \"never\"` in the model's profile."
    } else if words.has(&["tool_choice"]) {
        "Leave `tool_choice` out, or set `forced_tools` in the model's profile."
    } else if words.has(EFFORT) || words.has(&["does not support thinking"]) {
        "Change `reasoning_effort` or leave it out, or set `efforts` in the model's profile."
    } else {
        return None;
    })
}
