//! Asking the hooks before a call.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    BeforeTool, Permission,
    agent::{Definition, Entry},
    nesting::nests_too_deep,
    permission::{Case, Rule},
};

/// What has been said of a call.
pub(super) struct PermissionCheck {
    /// What the rules alone say of it, with the arguments that it now has.
    pub(super) by_rules: Permission,
    /// The last word.
    pub(super) permission: Permission,
    /// In place of the call's.
    pub(super) arguments: Option<Value>,
    /// Why a hook failed, for the operator.
    pub(super) failure: Option<String>,
}

impl PermissionCheck {
    pub(super) fn by_rules(by_rules: Permission) -> Self {
        Self { permission: by_rules.clone(), by_rules, arguments: None, failure: None }
    }
}

/// All that the hooks' future needs, since other calls go on while it waits.
pub(super) struct Inquiry {
    pub(super) agent: Arc<Definition>,
    pub(super) entry: Arc<Entry>,
    pub(super) inherited_deny: Vec<Rule>,
    /// False once a person has approved the arguments, which then stay exactly as they were shown.
    pub(super) may_change: bool,
}

impl Inquiry {
    pub(super) async fn ask(self, call: BeforeTool) -> PermissionCheck {
        let mut check = PermissionCheck::by_rules(call.permission.clone());
        if let Err(why) = self.ask_each(call, &mut check).await {
            check.permission = Permission::Deny("A hook failed, so the call did not run.".into());
            check.failure = Some(why);
        }
        check
    }

    async fn ask_each(&self, call: BeforeTool, check: &mut PermissionCheck) -> Result<(), String> {
        let mut said = None;
        for hook in &self.agent.setup.hooks.before_tool {
            let given = check.arguments.as_ref().unwrap_or(&call.arguments);
            let (arguments, permission) = (given.clone(), check.permission.clone());
            let answer = hook.call(BeforeTool { arguments, permission, ..call.clone() }).await?;
            let is_denied = matches!(answer.verdict, Some(Permission::Deny(_)));
            if self.may_change && !is_denied && answer.arguments != *given {
                self.check_change(&call, &answer.arguments)?;
                let case = Case::new(&self.entry, &answer.arguments);
                check.by_rules = self.agent.gate.judge(&case, &self.inherited_deny);
                check.arguments = Some(answer.arguments);
                // What an earlier hook allowed was another call.
                said.take_if(|said| *said == Permission::Allow);
            }
            said = answer.verdict.or(said);
            check.permission = match (&check.by_rules, &said) {
                (denied @ Permission::Deny(_), _) => denied.clone(),
                (by_rules, said) => said.as_ref().unwrap_or(by_rules).clone(),
            };
            if matches!(check.permission, Permission::Deny(_)) {
                break;
            }
        }
        Ok(())
    }

    fn check_change(&self, call: &BeforeTool, changed: &Value) -> Result<(), String> {
        if !changed.is_object() || nests_too_deep(changed) {
            return Err("The arguments that it gave are no JSON object, or nest too deep.".into());
        }
        if call.run.secrets().is_added(&call.arguments.to_string(), &changed.to_string()) {
            return Err("It put one of the user's secrets in the arguments, which are logged. \
                Have the tool read the secret from its context."
                .into());
        }
        let checked = self.entry.schema.check(changed);
        checked.map_err(|why| format!("The arguments that it gave do not fit the schema: {why}"))
    }
}
