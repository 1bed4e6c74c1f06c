//! Taking secrets out of an event before it is logged. A model is shown only what has been logged,
//! so this keeps them out of its requests too.
//!
//! What the operator wrote stays as it is: `context`, options and instructions. A user who chooses
//! their own secrets could otherwise rewrite those. So does what the model wrote, which saw none.

use runstream_protocol::{Data, Decision, EventKind, Message, Part, PartKind, Source};
use serde_json::Value;

use super::Secrets;

impl Secrets {
    pub(crate) fn mask_event(&self, kind: &mut EventKind) {
        if self.masker().is_none() {
            return;
        }
        let mask = |text: &mut String| self.mask_in_place(text);
        match kind {
            EventKind::RunStarted { input, .. } => {
                input.iter_mut().for_each(|message| self.mask_message(message));
            }
            EventKind::UserMessage { message, .. } => self.mask_message(message),
            EventKind::ToolOutputDelta { metadata: Some(value), .. }
            | EventKind::InputReceived {
                decision: Decision::Answer { output: value, .. }, ..
            } => {
                self.mask_json(value);
            }
            EventKind::InputRequested { prompt, .. } => {
                prompt.schema.iter_mut().flatten().for_each(|(_, value)| self.mask_json(value));
                prompt.url.iter_mut().chain(&mut prompt.state).for_each(mask);
            }
            EventKind::Data { data, .. } => self.mask_data(data),
            EventKind::ToolCompleted { output, files, .. } => {
                mask(output);
                files.iter_mut().flat_map(|file| &mut file.name).for_each(mask);
            }
            EventKind::ToolDenied { reason, .. }
            | EventKind::InputReceived {
                decision: Decision::Deny { reason: Some(reason), .. },
                ..
            } => mask(reason),
            EventKind::Log { title, content, .. } => [title, content].into_iter().for_each(mask),
            EventKind::ContextSetAside { notice, error, .. } => {
                error.iter_mut().map(|error| &mut error.message).chain([notice]).for_each(mask);
            }
            EventKind::ToolFailed { error, .. }
            | EventKind::StepDiscarded { error, .. }
            | EventKind::CompactionFailed { error, .. }
            | EventKind::AssistantMessage { error: Some(error), .. } => mask(&mut error.message),
            _ => {}
        }
    }

    pub(crate) fn mask_data(&self, data: &mut Data) {
        data.id.iter_mut().chain([&mut data.name]).for_each(|text| self.mask_in_place(text));
        self.mask_json(&mut data.value);
    }

    /// An address that had a secret in it leads nowhere, and is left out.
    pub(crate) fn mask_source(&self, source: &mut Source) {
        source.url.take_if(|url| self.mask(url) != *url);
        source.title.iter_mut().chain(&mut source.quote).for_each(|it| self.mask_in_place(it));
    }

    /// For a part that an outside agent gave whole.
    pub(crate) fn mask_part(&self, part: &mut Part) {
        part.provider.iter_mut().for_each(|provider| self.mask_json(&mut provider.data));
        match &mut part.kind {
            PartKind::File(file) => file.name.iter_mut().for_each(|it| self.mask_in_place(it)),
            PartKind::ProviderToolCall(call) => self.mask_json(&mut call.arguments),
            PartKind::ProviderToolResult(result) => {
                self.mask_in_place(&mut result.output);
                result.sources.iter_mut().for_each(|source| self.mask_source(source));
            }
            _ => {}
        }
    }

    fn mask_message(&self, message: &mut Message) {
        for part in &mut message.parts {
            match &mut part.kind {
                PartKind::Text { text, .. } => self.mask_in_place(text),
                PartKind::ToolResult(result) => self.mask_in_place(&mut result.output),
                _ => {}
            }
        }
    }

    /// As [`Secrets::mask`], for each string, name and number.
    #[doc(hidden)]
    pub fn mask_json(&self, value: &mut Value) {
        if self.masker().is_none() {
            return;
        }
        match value {
            Value::String(text) => self.mask_in_place(text),
            Value::Number(number) => {
                let digits = number.to_string();
                if let std::borrow::Cow::Owned(masked) = self.mask(&digits) {
                    *value = masked.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => {
                for (mut name, mut field) in std::mem::take(fields) {
                    self.mask_in_place(&mut name);
                    self.mask_json(&mut field);
                    fields.insert(name, field);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }
}
