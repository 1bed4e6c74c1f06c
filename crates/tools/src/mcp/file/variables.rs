//! The variables in an editor's file, and the `.env` files that it names.

use std::{
    collections::HashMap,
    env,
    path::{Path, PathBuf},
};

use encoding_rs::UTF_8;

use super::read_bytes;

pub(super) struct Variables {
    /// The project's.
    pub(super) folder: PathBuf,
    /// The defaults of VS Code's `inputs`, by their ids.
    pub(super) inputs: HashMap<String, String>,
    /// `$NAME` needs no braces.
    takes_bare_names: bool,
}

impl Variables {
    pub(super) fn new(folder: PathBuf, takes_bare_names: bool) -> Self {
        Self { folder, inputs: HashMap::new(), takes_bare_names }
    }

    pub(super) fn expand(&self, text: &str) -> Result<String, String> {
        self.substitute(text, |reference| self.value(reference))
    }

    /// Each reference in the text that has a value, with the variable that it names, if any.
    pub(super) fn references(&self, text: &str) -> Vec<(Option<String>, String)> {
        let mut found = Vec::new();
        // A text that is not well formed is refused when it is expanded.
        let _ = self.substitute(text, |reference| {
            let variable = match reference.strip_prefix("input:") {
                Some(id) => Some(variable_of_input(id)),
                None if reference.starts_with("file:") => None,
                None => Some(name_and_default(reference).0.to_owned()),
            };
            found.extend(self.value(reference).ok().map(|value| (variable, value)));
            Ok(String::new())
        });
        found
    }

    fn substitute(
        &self,
        mut text: &str,
        mut value_of: impl FnMut(&str) -> Result<String, String>,
    ) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some(at) = text.find(['$', '{']) {
            let (before, rest) = text.split_at(at);
            let is_opencodes = rest.starts_with("{env:") || rest.starts_with("{file:");
            let braced =
                rest.strip_prefix("${").or(rest.strip_prefix('{').filter(|_| is_opencodes));
            let bare = rest
                .strip_prefix('$')
                .filter(|it| self.takes_bare_names && it.starts_with(is_word));
            let (value, after) = match (braced, bare) {
                (Some(rest), _) => {
                    let (reference, after) = rest.split_once('}').ok_or("a ${ has no closing }")?;
                    (value_of(reference)?, after)
                }
                (None, Some(rest)) => {
                    let (name, after) =
                        rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
                    // Gemini CLI leaves one that is not set as it stands, as for a shell to read.
                    (value_of(name).unwrap_or(format!("${name}")), after)
                }
                (None, None) => (rest[..1].to_owned(), &rest[1..]),
            };
            expanded += &(before.to_owned() + &value);
            text = after;
        }
        Ok(expanded + text)
    }

    fn value(&self, reference: &str) -> Result<String, String> {
        if let Some(id) = reference.strip_prefix("input:") {
            let name = variable_of_input(id);
            let value = env::var(&name).ok().or_else(|| self.inputs.get(id).cloned());
            return value.ok_or(format!(
                "an editor would ask for the input {id:?}; set the variable {name} to it"
            ));
        }
        if let Some(path) = reference.strip_prefix("file:") {
            let in_home =
                path.strip_prefix("~/").and_then(|rest| Some(env::home_dir()?.join(rest)));
            return Ok(read_text(&in_home.unwrap_or_else(|| self.folder.join(path)))?
                .trim()
                .into());
        }
        let (name, default) = name_and_default(reference);
        let name = match name {
            "workspaceFolder" | "workspaceRoot" => return Ok(self.folder.to_string_lossy().into()),
            "workspaceFolderBasename" => {
                return Ok(self.folder.file_name().unwrap_or_default().to_string_lossy().into());
            }
            "pathSeparator" | "/" => return Ok("/".into()),
            "userHome" => "HOME",
            name => name,
        };
        let value = env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
        value.or(default.map(str::to_owned)).ok_or_else(|| {
            format!("the variable {name} is not set; set it, or write ${{{name}:-default}}")
        })
    }
}

pub(super) fn variable_of_input(id: &str) -> String {
    id.to_ascii_uppercase().replace(|c| !is_word(c), "_")
}

fn name_and_default(reference: &str) -> (&str, Option<&str>) {
    let reference = reference.strip_prefix("env:").unwrap_or(reference);
    reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)))
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn read_text(path: &Path) -> Result<String, String> {
    let bytes = read_bytes(path).map_err(|why| format!("cannot read {}: {why}", path.display()))?;
    match UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => {
            Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => Err(format!("{} is not UTF-8; save it as UTF-8", path.display())),
    }
}

/// Lines of `NAME=value`. A value in quotes may span lines. An error never quotes the file.
pub(super) fn env_file(path: &Path) -> Result<Vec<(String, String)>, String> {
    let (text, mut variables) = (read_text(path)?, Vec::new());
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let line = rest.lines().next().unwrap_or_default();
        let mut after = &rest[line.len()..];
        if !line.starts_with('#') {
            let wrong = || {
                let number = text[..text.len() - rest.len()].split('\n').count();
                format!("{}:{number}: expected NAME=value, with any quote closed", path.display())
            };
            let (name, value) = line.split_once('=').ok_or_else(wrong)?;
            let value = match value.trim_start().chars().next() {
                Some(quote @ ('"' | '\'' | '`')) => {
                    let start = line.len() - value.trim_start().len() + 1;
                    let (quoted, tail) = unquote(&rest[start..], quote).ok_or_else(wrong)?;
                    after = tail.split_once('\n').map_or("", |(_, after)| after);
                    quoted
                }
                _ => value.split(" #").next().unwrap_or_default().trim().to_owned(),
            };
            variables.push((name.strip_prefix("export ").unwrap_or(name).trim().to_owned(), value));
        }
        rest = after.trim_start();
    }
    Ok(variables)
}

/// The text up to the closing quote, and what follows that. Only double quotes have escapes.
fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut value, mut characters) = (String::new(), text.chars());
    loop {
        match characters.next()? {
            closing if closing == quote => return Some((value, characters.as_str())),
            '\\' if quote == '"' => match characters.next()? {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
}
