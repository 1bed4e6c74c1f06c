//! The gate that every call passes before it runs.

mod path;
mod reach;
mod rule;

use std::{cell::LazyCell, sync::Arc};

use runstream_protocol::CallId;
use serde_json::Value;

pub(crate) use reach::check_reach;
use rule::Scope;
pub(crate) use rule::{Rule, value_text};

use crate::{
    BuildError, Subject,
    agent::{Entry, Runner},
};

/// Whether a call may run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// It runs.
    Allow,
    /// It waits for approval.
    Ask,
    /// It is refused, and the model hears this reason.
    Deny(String),
}

/// What a permission callback is asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PermissionRequest {
    /// The call.
    pub call_id: CallId,
    /// The tool's name.
    pub tool: String,
    /// Its arguments, which fit its schema.
    pub arguments: Value,
    /// The user that the run is for.
    pub user: Option<String>,
    /// The data that the run's caller gave, such as who is logged in.
    pub context: Option<Value>,
    /// What the rules and any hooks say. Return it to leave the call to them.
    pub by_rules: Permission,
}

/// Why a call asks though its tool or a broad allow rule would let it run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Caution {
    pub(crate) consent: Consent,
    pub(crate) why: String,
}

/// The least that lets such a call run. Each is stricter than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Consent {
    NarrowRule,
    ExactRule,
    Person,
}

/// Checks the syntax of a permission rule.
pub fn check_rule(rule: &str) -> Result<(), BuildError> {
    rule.parse::<Rule>().map(drop).map_err(BuildError::without_path)
}

pub(crate) struct Gate {
    allow: Vec<Rule>,
    pub(crate) ask: Vec<Rule>,
    pub(crate) deny: Vec<Rule>,
}

pub(crate) fn parse_rules(rules: &[String]) -> Result<Vec<Rule>, String> {
    rules.iter().map(|rule| rule.parse()).collect()
}

impl Gate {
    pub(crate) fn new(allow: &[String], ask: &[String], deny: &[String]) -> Result<Self, String> {
        let (allow, ask, deny) = (parse_rules(allow)?, parse_rules(ask)?, parse_rules(deny)?);
        Ok(Self { allow, ask, deny })
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.allow.iter().chain(&self.ask).chain(&self.deny)
    }

    /// The rules that still bind a call once it is admitted: an ask rule that caught it is answered.
    pub(crate) fn restrictions(
        &self,
        entry: &Entry,
        arguments: &Value,
        inherited_deny: &[Rule],
    ) -> Arc<[Rule]> {
        let case = LazyCell::new(|| Case::new(entry, arguments));
        let unanswered = self.ask.iter().filter(|rule| !case.is_caught_by(rule));
        inherited_deny.iter().chain(&self.deny).chain(unanswered).cloned().collect()
    }

    /// The rule for every call of this one's kind, if the tool names one. An approval answers an ask
    /// rule, so there is none where it would answer one for calls that nobody has seen.
    pub(crate) fn rule_for_kind(&self, case: &Case<'_>) -> Option<String> {
        let pattern = case.subject.kind.as_ref()?;
        let rule: Rule = format!("{}({pattern})", case.tool).parse().ok()?;
        let start = pattern.split('*').next()?.trim_end_matches(':');
        let is_asked = |ask: &Rule| ask.may_match_from(case.tool, start) || case.is_caught_by(ask);
        let fits =
            !self.ask.iter().any(is_asked) && case.is_covered_by(std::slice::from_ref(&rule));
        fits.then(|| rule.to_string())
    }

    /// Deny wins, then ask, then allow, then the tool's own default.
    pub(crate) fn judge(&self, case: &Case<'_>, inherited_deny: &[Rule]) -> Permission {
        let deny = || inherited_deny.iter().chain(&self.deny);
        if let Some(rule) = deny().find(|rule| case.is_caught_by(rule)) {
            return Permission::Deny(format!("The rule `{rule}` forbids this call."));
        }
        let might_slip_past = case.subject.opaque
            && !self.allow.iter().any(|rule| case.is_spelled_out_by(rule))
            && deny().chain(&self.ask).any(|rule| rule.names(case.tool));
        if might_slip_past || self.ask.iter().any(|rule| case.is_caught_by(rule)) {
            Permission::Ask
        } else if !case.needs_approval || case.is_covered_by(&self.allow) {
            Permission::Allow
        } else {
            Permission::Ask
        }
    }
}

/// One call, as the rules see it.
pub(crate) struct Case<'a> {
    tool: &'a str,
    arguments: &'a Value,
    needs_approval: bool,
    subject: Subject,
    /// The tool worked out the subject itself, so its raw arguments can be deceptive.
    parsed: bool,
    /// The argument that is the subject, if the tool gave none.
    first: Option<&'a Value>,
}

impl<'a> Case<'a> {
    pub(crate) fn new(entry: &'a Entry, arguments: &'a Value) -> Self {
        let definition = &entry.spec.definition;
        let own = match &entry.runner {
            Runner::Tool(tool) => tool.subject(arguments),
            Runner::Agent(_) => None,
        };
        let parsed = own.is_some();
        let first = definition.parameters["required"][0].as_str().filter(|_| !parsed);
        let first = first.and_then(|name| arguments.get(name));
        let subject =
            own.unwrap_or_else(|| Subject::new(first.map(value_text).unwrap_or_default()));
        let needs_approval = entry.spec.needs_approval || subject.caution.is_some();
        Self { tool: &definition.name, arguments, needs_approval, subject, parsed, first }
    }

    /// The narrowest rule that is sure to say what a person means by allowing this call, if any
    /// rule could allow it.
    pub(crate) fn rule(&self) -> Option<String> {
        match &self.subject.caution {
            Some(Caution { consent: Consent::Person, .. }) => None,
            _ if self.parsed => Some(Rule::exactly(self.tool, &self.subject.text)),
            _ => Some(self.tool.into()),
        }
    }

    /// Why it asks though a rule may seem to allow it.
    pub(crate) fn caution(&self) -> Option<String> {
        self.subject.caution.as_ref().map(|caution| caution.why.clone())
    }

    /// Whether the rules together permit everything that the call does.
    pub(crate) fn is_covered_by(&self, rules: &[Rule]) -> bool {
        let consent = self.subject.caution.as_ref().map(|caution| caution.consent);
        let counts = |rule: &&Rule| consent.is_none_or(|consent| rule.can_give(consent));
        let rules = || rules.iter().filter(|rule| rule.names(self.tool)).filter(counts);
        let whole = rules().any(|rule| match &rule.scope {
            Scope::EveryCall => true,
            Scope::Subject(pattern) => {
                pattern.is_exactly(&self.subject.text) || self.argument_matches(&rule.scope)
            }
            Scope::Argument(..) => !self.parsed && self.argument_matches(&rule.scope),
        });
        let Subject { parts, exceeds_parts, opaque, .. } = &self.subject;
        let covers = |part: &String| rules().any(|rule| rule.covers(part, &self.subject));
        whole || !(*exceeds_parts || *opaque || parts.is_empty()) && parts.iter().all(covers)
    }

    fn is_spelled_out_by(&self, rule: &Rule) -> bool {
        rule.names(self.tool)
            && matches!(&rule.scope, Scope::Subject(p) if p.is_exactly(&self.subject.text))
    }

    /// Whether the rule matches anything that the call does, under any spelling.
    fn is_caught_by(&self, rule: &Rule) -> bool {
        rule.catches(self.tool, &self.subject)
            || rule.names(self.tool) && self.argument_matches(&rule.scope)
    }

    fn argument_matches(&self, scope: &Scope) -> bool {
        let (value, pattern) = match scope {
            Scope::EveryCall => return false,
            Scope::Subject(pattern) => (self.first, pattern),
            Scope::Argument(name, pattern) => (self.arguments.get(name), pattern),
        };
        value.is_some_and(|value| pattern.matches_value(value))
    }
}
