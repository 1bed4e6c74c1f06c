use std::{fmt, sync::Arc};

use super::{
    Guardrail, GuardrailFuture, Scanner, Stage, Verdict,
    scan::{Matcher, Scan},
};
use crate::BuildError;

/// Shapes that vendors give their keys. Each starts with a literal, so that ordinary text is
/// hardly ever held back.
const SECRETS: &[&str] = &[
    // OpenAI, Anthropic, OpenRouter and DeepSeek
    r"(?-u:\b)sk-[A-Za-z0-9_-]{20,}",
    // Google
    r"AIza[A-Za-z0-9_-]{35}",
    // Groq, xAI and Hugging Face
    r"(?-u:\b)(?:gsk_|xai-|hf_)[A-Za-z0-9]{30,}",
    // AWS key ids, and secret keys where they are labelled
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r#"(?i-u:aws_secret_access_key)["']?[ \t]*[=:][ \t]*["']?[A-Za-z0-9/+]{40}"#,
    // GitHub, GitLab, npm and PyPI
    r"gh[pousr]_[A-Za-z0-9]{36,}",
    r"(?:github_pat_|glpat-|pypi-AgE)[A-Za-z0-9_-]{20,}",
    r"npm_[A-Za-z0-9]{36}",
    // Slack, Stripe and webhook signing secrets
    r"xox[abeprs]-[A-Za-z0-9-]{10,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    r"whsec_[A-Za-z0-9+/=]{24,}",
    // JSON Web Tokens
    r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
    // Private keys, also when their end is missing
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[^-]|-[^-])*(?:-----END [A-Z ]*-----)?",
];

/// The lines of a private key before its END line, with any prefix that a search gave them. Any
/// word might begin one, so it is not looked for in a stream.
const HEADLESS_KEY: &str = concat!(
    r"[A-Za-z0-9+/]{60}(?:.*\n(?:.*[A-Za-z0-9+/]{60}.*\n)*(?:.*\n)?)?",
    r".*-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----",
);

/// A guardrail that redacts, or blocks, whatever matches its regular expressions.
///
/// It checks the input, all tool output and the answer unless told otherwise. The answer keeps
/// streaming: only text that may yet turn out to be part of a match is held back.
#[derive(Clone)]
#[must_use]
pub struct Patterns {
    matcher: Arc<Matcher>,
    /// Also applied to input and tool output, which are checked whole.
    second_pass: Option<Arc<Matcher>>,
    on_match: OnMatch,
    stages: Option<Stages>,
}

#[derive(Clone, Debug)]
pub(super) enum OnMatch {
    Replace(String),
    Block(String),
}

#[derive(Clone, Debug, Default)]
struct Stages {
    input: bool,
    answer: bool,
    all_tools: bool,
    tools: Vec<String>,
}

impl Patterns {
    /// Redacts matches of these expressions, which are in the syntax of the `regex` crate.
    pub fn new<S: AsRef<str>>(patterns: impl IntoIterator<Item = S>) -> Result<Self, BuildError> {
        let patterns: Vec<_> = patterns.into_iter().collect();
        let matcher = Arc::new(Matcher::new(&patterns).map_err(BuildError::without_path)?);
        Ok(Self {
            matcher,
            second_pass: None,
            on_match: OnMatch::Replace("[REDACTED]".into()),
            stages: None,
        })
    }

    /// Redacts API keys, tokens and private keys that have a well-known shape.
    #[expect(clippy::expect_used, reason = "the patterns are constant, and tested")]
    pub fn secrets() -> Self {
        let compile =
            |patterns: &[&str]| Self::new(patterns).expect("the built-in patterns are valid");
        Self { second_pass: Some(compile(&[HEADLESS_KEY]).matcher), ..compile(SECRETS) }
    }

    /// Sets what stands in place of a match. The default is `[REDACTED]`.
    pub fn replacement(self, text: impl Into<String>) -> Self {
        Self { on_match: OnMatch::Replace(text.into()), ..self }
    }

    /// Blocks a text that has a match, for this reason, instead of redacting it.
    pub fn block(self, reason: impl Into<String>) -> Self {
        Self { on_match: OnMatch::Block(reason.into()), ..self }
    }

    /// Checks the input. Once any `on_` method is used, only the stages named are checked.
    pub fn on_input(mut self) -> Self {
        self.stages.get_or_insert_default().input = true;
        self
    }

    /// Checks the answer.
    pub fn on_answer(mut self) -> Self {
        self.stages.get_or_insert_default().answer = true;
        self
    }

    /// Checks the output of every tool.
    pub fn on_tool_output(mut self) -> Self {
        self.stages.get_or_insert_default().all_tools = true;
        self
    }

    /// Checks the output of one tool.
    pub fn on_output_of(mut self, tool: impl Into<String>) -> Self {
        self.stages.get_or_insert_default().tools.push(tool.into());
        self
    }

    fn scan(&self) -> Scan {
        Scan::new(self.matcher.clone(), self.on_match.clone())
    }
}

impl Guardrail for Patterns {
    fn applies_to(&self, stage: Stage<'_>) -> bool {
        self.stages.as_ref().is_none_or(|stages| match stage {
            Stage::Input => stages.input,
            Stage::Answer => stages.answer,
            Stage::ToolOutput(tool) => {
                stages.all_tools || stages.tools.iter().any(|named| named == tool)
            }
        })
    }

    fn check<'a>(&'a self, text: &'a str, stage: Stage<'a>) -> GuardrailFuture<'a> {
        Box::pin(async move {
            let mut checked = self.scan().whole(text);
            if let Some(matcher) =
                self.second_pass.clone().filter(|_| !matches!(stage, Stage::Answer))
            {
                checked =
                    checked.and_then(|text| Scan::new(matcher, self.on_match.clone()).whole(&text));
            }
            match checked {
                Ok(checked) if checked == text => Verdict::Pass,
                Ok(redacted) => Verdict::Redact(redacted),
                Err(reason) => Verdict::Block(reason),
            }
        })
    }

    fn scanner(&self) -> Option<Box<dyn Scanner>> {
        Some(Box::new(self.scan()))
    }
}

impl fmt::Debug for Patterns {
    /// A pattern may spell out the secret that it guards, so none is shown.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Patterns").field("on_match", &self.on_match).finish_non_exhaustive()
    }
}
