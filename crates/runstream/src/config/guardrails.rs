//! From a `[guardrails]` section to its checks.

use toml::Spanned;

use super::{
    Config, ConfigError,
    file::{Action, CheckedText, GuardrailSection, Name},
    set, suggest,
};
use crate::Patterns;

/// Needs no section.
const SECRETS: &str = "secrets";

impl Config {
    pub(super) fn guardrails(&self, name: &Name) -> Result<Vec<Patterns>, ConfigError> {
        let span = name.span();
        let name = name.get_ref();
        match self.file.guardrails.get(name) {
            Some(section) => self.declared_guardrails(name, section),
            None if name == SECRETS => Ok(vec![Patterns::secrets()]),
            None => {
                let known = self.file.guardrails.keys().map(String::as_str).chain([SECRETS]);
                let why = format!("There is no guardrail named `{name}`. {}", suggest(name, known));
                Err(self.source.at(span, why))
            }
        }
    }

    pub(super) fn declared_guardrails(
        &self,
        name: &str,
        section: &Spanned<GuardrailSection>,
    ) -> Result<Vec<Patterns>, ConfigError> {
        let given = section.get_ref();
        let mut checks = Vec::from_iter((given.secrets || name == SECRETS).then(Patterns::secrets));
        if let Some(patterns) = &given.patterns {
            let compiled = Patterns::new(patterns.get_ref());
            checks.push(compiled.map_err(|why| self.source.at(patterns.span(), why))?);
        }
        let fault = match given.action {
            _ if checks.is_empty() => "needs `patterns` or `secrets = true`",
            Action::Redact if given.reason.is_some() => {
                "has a `reason`, which needs `action = \"block\"`"
            }
            Action::Block if given.replacement.is_some() => {
                "blocks, so it has no use for a `replacement`"
            }
            _ => return Ok(checks.into_iter().map(|check| aim(check, name, given)).collect()),
        };
        Err(self.source.at(section.span(), format!("Guardrail `{name}` {fault}.")))
    }
}

fn aim(mut check: Patterns, name: &str, given: &GuardrailSection) -> Patterns {
    let reason =
        || given.reason.clone().unwrap_or_else(|| format!("It matches the guardrail `{name}`."));
    set!(check {
        replacement: &given.replacement,
        block: (given.action == Action::Block).then(reason)
    });
    for stage in &given.on {
        check = match stage {
            CheckedText::Input => check.on_input(),
            CheckedText::Answer => check.on_answer(),
            CheckedText::ToolOutput if given.tools.is_empty() => check.on_tool_output(),
            CheckedText::ToolOutput => check,
        };
    }
    given.tools.iter().map(Spanned::get_ref).fold(check, Patterns::on_output_of)
}
