//! The credentials that an editor's file takes from variables, inputs and other files.

use jsonc_parser::ast::Value;

use super::variables::Variables;
use crate::mcp::credentials;

/// These hold no credential, even as a part of one, such as `${USER}:${PASSWORD}`.
const COMMON: &str =
    "HOME PATH PWD TMPDIR USER userHome workspaceFolder workspaceFolderBasename workspaceRoot";

/// The credentials of one server's entry, which need not be enabled or sound.
#[derive(Default)]
pub(super) struct Found {
    pub(super) variables: Vec<String>,
    pub(super) values: Vec<String>,
}

pub(super) struct Search<'a> {
    pub(super) variables: &'a Variables,
    /// The variables of the inputs that are marked `password`.
    pub(super) passwords: &'a [String],
}

impl Search<'_> {
    pub(super) fn entry(&self, entry: &Value) -> Found {
        let mut found = Found::default();
        for setting in entry.as_object().iter().flat_map(|entry| &entry.properties) {
            let is_suspect = matches!(setting.name.as_str(), "headers" | "env" | "environment");
            self.visit("", &setting.value, is_suspect, &mut found);
        }
        found
    }

    fn visit(&self, name: &str, value: &Value, is_suspect: bool, found: &mut Found) {
        match value {
            Value::Object(object) => (object.properties.iter())
                .for_each(|it| self.visit(it.name.as_str(), &it.value, is_suspect, found)),
            Value::Array(list) => {
                list.elements.iter().for_each(|item| self.visit(name, item, is_suspect, found));
            }
            Value::StringLit(text) => {
                for (variable, value) in self.variables.references(&text.value) {
                    let source = variable.as_deref().unwrap_or_default();
                    let values = match self.passwords.iter().any(|it| it == source) {
                        true => vec![value],
                        false if COMMON.split(' ').any(|it| it == source) => continue,
                        false => credentials::within(&value, &[name, source], is_suspect),
                    };
                    found.variables.extend(variable.filter(|_| !values.is_empty()));
                    found.values.extend(values);
                }
            }
            _ => {}
        }
    }
}
