//! The size of a prompt's text, with no tokenizer.

use runstream_agent::ModelRequest;
use runstream_protocol::PartKind;

#[derive(Clone, Copy, Default)]
pub(crate) struct PromptSize {
    /// No tokenizer and no chat template makes fewer tokens of it.
    pub(crate) at_least: u64,
    pub(crate) likely: u64,
}

impl PromptSize {
    /// Leaves out files, and reasoning, which many templates drop.
    pub(crate) fn of(request: ModelRequest<'_>) -> Self {
        let mut size = Self::default();
        size.add(request.instructions, true);
        for tool in request.tools {
            size.add(&tool.description, false);
            size.add(&tool.parameters.to_string(), false);
        }
        for message in request.messages {
            // Some templates show only the text of a message with calls, and some only the calls.
            let is_shown = message.tool_calls().next().is_none();
            for part in &message.parts {
                match &part.kind {
                    PartKind::Text { text, .. } => size.add(text, is_shown),
                    PartKind::ToolResult(result) => size.add(&result.output, true),
                    PartKind::ToolCall(call) => size.add(&call.arguments.to_string(), false),
                    _ => {}
                }
            }
        }
        size
    }

    /// Tokenizers split text into runs of letters and groups of digits first, and join none of them.
    fn add(&mut self, text: &str, always_shown: bool) {
        let (mut pieces, mut characters) = (0, 0);
        let (mut last, mut run) = (Class::Space, 0_u64);
        for character in text.chars() {
            let class = Class::of(character);
            run = if class == last { run + 1 } else { 0 };
            last = class;
            let longest_token = match class {
                Class::Letter => 16,
                Class::Digit | Class::Ideograph => 3,
                Class::Space | Class::Mark => 0,
            };
            pieces += u64::from(longest_token > 0 && run % longest_token == 0);
            // Indentation and ruled lines are a few tokens, however long they are.
            characters += u64::from(longest_token > 0 || run < 4);
        }
        self.at_least += if always_shown { pieces } else { 0 };
        self.likely += pieces.max(characters / 4);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Letter,
    Digit,
    Ideograph,
    Space,
    Mark,
}

impl Class {
    fn of(character: char) -> Self {
        match character {
            '0'..='9' => Self::Digit,
            _ if character.is_whitespace() => Self::Space,
            // An accent or an apostrophe does not end a word.
            '\'' | '\u{80}'..'\u{2000}' => Self::Letter,
            _ if !character.is_alphabetic() => Self::Mark,
            '\u{2000}'.. => Self::Ideograph,
            _ => Self::Letter,
        }
    }
}
