//! Applying a run's guardrails, in order.

use std::{
    collections::HashSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use runstream_protocol::{Message, PartKind, Role};
use serde_json::Value;

use super::{Guardrail, Scanner, Stage, Verdict};
use crate::{
    AfterTool,
    hook::{Hook, PANICKED, catch_panic},
};

/// Guardrails that all apply to one stage.
#[derive(Clone, Default)]
pub(crate) struct Checks(Vec<Arc<dyn Guardrail>>);

impl Checks {
    fn matching(guardrails: &[Arc<dyn Guardrail>], stage: Stage<'_>) -> Self {
        Self(guardrails.iter().filter(|guardrail| guardrail.applies_to(stage)).cloned().collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The text as it may go on, or why it may not.
    pub(crate) async fn text(&self, mut text: String, stage: Stage<'_>) -> Result<String, String> {
        for guardrail in &self.0 {
            match catch_panic(async { guardrail.check(&text, stage).await }).await? {
                Verdict::Pass => {}
                Verdict::Redact(redacted) => text = redacted,
                Verdict::Block(reason) => return Err(reason),
            }
        }
        Ok(text)
    }

    /// Checks each string in a value.
    pub(crate) async fn json(&self, value: &mut Value, stage: Stage<'_>) -> Result<(), String> {
        let mut rest = Vec::from_iter((!self.is_empty()).then_some(value));
        while let Some(value) = rest.pop() {
            match value {
                Value::String(text) => *text = self.text(std::mem::take(text), stage).await?,
                Value::Array(items) => rest.extend(items),
                Value::Object(fields) => rest.extend(fields.values_mut()),
                _ => {}
            }
        }
        Ok(())
    }

    /// Guardrails on a tool's output, as the last of the hooks after its call.
    pub(crate) fn into_hook(self) -> Hook<AfterTool> {
        Hook::new(move |mut result: AfterTool| {
            let checks = self.clone();
            async move {
                let output = std::mem::take(&mut result.output);
                match checks.text(output, Stage::ToolOutput(&result.tool)).await {
                    Ok(output) => result.output = output,
                    Err(reason) => {
                        let blocked = "The call ran, and a guardrail blocked its output";
                        result.denial = Some(format!("{blocked}: {reason}"));
                    }
                }
                Ok(result)
            }
        })
    }

    /// Checks what a caller wrote. The model's own earlier messages may be signed, and stay.
    pub(crate) async fn input(&self, mut messages: Vec<Message>) -> Result<Vec<Message>, String> {
        let written = messages.iter_mut().filter(|message| message.role != Role::Assistant);
        let parts: Vec<_> = written.flat_map(|message| &mut message.parts).collect();
        for part in parts {
            let text = match &mut part.kind {
                PartKind::Text { text, .. } => text,
                PartKind::ToolResult(result) => &mut result.output,
                _ => continue,
            };
            *text = self.text(std::mem::take(text), Stage::Input).await?;
        }
        Ok(messages)
    }
}

/// The guardrails in force in one run: its agent's own, and those of the agents above it.
#[derive(Clone, Default)]
pub(crate) struct Guards {
    pub(crate) input: Checks,
    pub(crate) answer: Checks,
    all: Vec<Arc<dyn Guardrail>>,
}

impl Guards {
    pub(crate) fn with(mut self, own: &[Arc<dyn Guardrail>]) -> Self {
        self.input = Checks::matching(own, Stage::Input);
        self.answer.0.extend(Checks::matching(own, Stage::Answer).0);
        self.all.extend_from_slice(own);
        self
    }

    pub(crate) fn tool_output(&self, tool: &str) -> Checks {
        Checks::matching(&self.all, Stage::ToolOutput(tool))
    }

    /// Those that apply to the output of every tool, or of any of these.
    pub(crate) fn output_of_any(&self, tools: &HashSet<String>) -> Checks {
        let tools = || tools.iter().map(String::as_str).chain([""]);
        let applies =
            |it: &&Arc<dyn Guardrail>| tools().any(|tool| it.applies_to(Stage::ToolOutput(tool)));
        Checks(self.all.iter().filter(applies).cloned().collect())
    }

    /// What binds a sub-agent. Its answer is this run's tool output, and streams into this run's
    /// log, so the checks on that tool's output become checks on its answer.
    pub(crate) fn for_delegate(&self, name: &str) -> Self {
        let mut answer = self.answer.clone();
        for guardrail in self.tool_output(name).0 {
            if !answer.0.iter().any(|known| Arc::ptr_eq(known, &guardrail)) {
                answer.0.push(guardrail);
            }
        }
        Self { input: Checks::default(), answer, all: self.all.clone() }
    }
}

/// The answer guardrails at work on one stream of text.
pub(crate) struct Screen {
    scanners: Vec<Box<dyn Scanner>>,
    /// Guardrails that cannot scan, for which the text is held until it is whole.
    whole: Checks,
    held: String,
}

impl Screen {
    pub(crate) fn new(checks: &Checks) -> Self {
        let mut screen =
            Self { scanners: Vec::new(), whole: Checks::default(), held: String::new() };
        for guardrail in &checks.0 {
            match guardrail.scanner() {
                Some(scanner) => screen.scanners.push(scanner),
                None => screen.whole.0.push(guardrail.clone()),
            }
        }
        screen
    }

    /// A screen that never waits, for text that [`Screen::flush`] ends.
    pub(crate) fn scanners_only(checks: &Checks) -> Self {
        Self { whole: Checks::default(), ..Self::new(checks) }
    }

    pub(crate) fn push(&mut self, mut text: String) -> Result<String, String> {
        for scanner in &mut self.scanners {
            text = scan(|| scanner.push(&text))?;
        }
        if !self.whole.is_empty() {
            self.held.push_str(&std::mem::take(&mut text));
        }
        Ok(text)
    }

    pub(crate) fn flush(&mut self) -> Result<String, String> {
        let mut text = String::new();
        for scanner in &mut self.scanners {
            text = scan(|| Ok(scanner.push(&text)? + &scanner.finish()?))?;
        }
        Ok(text)
    }

    pub(crate) async fn finish(&mut self) -> Result<String, String> {
        let rest = std::mem::take(&mut self.held) + &self.flush()?;
        if rest.is_empty() { Ok(rest) } else { self.whole.text(rest, Stage::Answer).await }
    }
}

/// A scanner that panics blocks the text.
fn scan(step: impl FnOnce() -> Result<String, String>) -> Result<String, String> {
    catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|_| Err(PANICKED.into()))
}
