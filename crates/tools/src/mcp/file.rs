//! The `mcpServers` JSON file that editors and other agents share.

use std::{
    collections::HashSet,
    env, fs, io,
    path::{self, Path, PathBuf},
};

use encoding_rs::UTF_8;
use jsonc_parser::{
    CollectOptions, ParseOptions,
    ast::{Object, ObjectProp, Value},
    common::Ranged,
    parse_to_ast,
};

use super::McpServer;
use crate::{
    SetupError,
    content::{MIB, read_up_to},
};

const MAX_FILE_BYTES: usize = 16 * MIB;

/// What is wrong, and at which byte of the text.
struct Fault(usize, String);

fn fault<T>(place: &impl Ranged, message: impl Into<String>) -> Result<T, Fault> {
    Err(Fault(place.start(), message.into()))
}

pub(super) fn read(path: &Path) -> Result<Vec<McpServer>, SetupError> {
    let load = || -> io::Result<_> {
        let bytes = read_up_to(fs::File::open(path)?, MAX_FILE_BYTES + 1)?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("it is over {} MiB", MAX_FILE_BYTES / MIB)));
        }
        Ok((bytes, project_folder(&path::absolute(path)?)))
    };
    let (bytes, folder) = load().map_err(|error| {
        SetupError(format!("Cannot read the MCP servers in {}: {error}.", path.display()))
    })?;
    let (text, _, is_damaged) = UTF_8.decode(&bytes);
    let servers = match text.find(|c| c == '\0' || is_damaged && c == char::REPLACEMENT_CHARACTER) {
        Some(at) => Err(Fault(at, "this is not UTF-8; save the file as UTF-8".to_owned())),
        None => Reader { folder }.servers(&text),
    };
    servers.map_err(|Fault(at, message)| {
        let before = &text[..text.floor_char_boundary(at)];
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        SetupError(format!("{}:{line}:{column}: {message}.", path.display()))
    })
}

/// The file's folder, or the one above if that is an editor's own.
fn project_folder(file: &Path) -> PathBuf {
    let is_settings = |it: &Path| [".vscode", ".cursor"].iter().any(|name| it.ends_with(name));
    file.ancestors().skip(1).find(|folder| !is_settings(folder)).unwrap_or(file).to_owned()
}

struct Reader {
    folder: PathBuf,
}

impl Reader {
    fn servers(&self, text: &str) -> Result<Vec<McpServer>, Fault> {
        let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        let parsed = parse_to_ast(text, &CollectOptions::default(), &options)
            .map_err(|error| Fault(error.range().start, error.kind().to_string()))?;
        let expected = || Fault(0, r#"expected {"mcpServers": {"NAME": {…}}}"#.to_owned());
        let top = parsed.value.as_ref().and_then(Value::as_object).ok_or_else(expected)?;
        let top = top.get_object("mcp").filter(|_| top.get("mcpServers").is_none()).unwrap_or(top);
        let list = field(top, &["mcpServers", "servers"])?.ok_or_else(expected)?;

        let mut servers = Vec::new();
        for ObjectProp { name, value, .. } in entries(list)? {
            let name = name.as_str();
            let server = self.server(name, value);
            let named = |Fault(at, message)| Fault(at, format!("server {name:?}: {message}"));
            servers.extend(server.map_err(named)?);
        }
        Ok(servers)
    }

    /// `None` if it is disabled.
    fn server(&self, name: &str, value: &Value) -> Result<Option<McpServer>, Fault> {
        let Value::Object(settings) = value else {
            return fault(value, r#"expected an object with a "command" or a "url""#);
        };
        let get = |names: &[&str]| field(settings, names);
        if flag(get(&["disabled"])?)? == Some(true) || flag(get(&["enabled"])?)? == Some(false) {
            return Ok(None);
        }
        if let Some(file) = get(&["envFile"])? {
            return fault(
                file,
                r#""envFile" is not supported; use "env", with ${NAME} for secrets"#,
            );
        }
        if let Some(kind) = get(&["type"])?
            && self.text(kind)? == "sse"
        {
            let advice = r#"use the server's streamable HTTP URL, with "type": "http""#;
            return fault(kind, format!("the older SSE transport is not supported; {advice}"));
        }
        let mut server = match (get(&["command"])?, get(&["url", "serverUrl", "httpUrl"])?) {
            (Some(command), None) => McpServer::stdio(name, self.text(command)?),
            (None, Some(url)) => McpServer::http(name, self.text(url)?),
            (Some(_), Some(url)) => return fault(url, r#"give a "command" or a "url", not both"#),
            (None, None) => return fault(value, r#"it needs a "command" or a "url""#),
        };
        if let Some(arguments) = get(&["args"])? {
            server = server.args(self.texts(arguments)?);
        }
        if let Some(folder) = get(&["cwd"])? {
            server = server.cwd(self.folder.join(self.text(folder)?));
        }
        for entry in get(&["env"])?.map(entries).transpose()?.unwrap_or_default() {
            server = server.env(entry.name.as_str(), self.text(&entry.value)?);
        }
        for entry in get(&["headers"])?.map(entries).transpose()?.unwrap_or_default() {
            server = server.header(entry.name.as_str(), self.text(&entry.value)?);
        }
        if let Some(names) = get(&["includeTools"])? {
            server = server.only_tools(self.texts(names)?);
        }
        if let Some(names) = get(&["excludeTools", "disabledTools"])? {
            server = server.except_tools(self.texts(names)?);
        }
        Ok(Some(server))
    }

    fn texts(&self, value: &Value) -> Result<Vec<String>, Fault> {
        match value {
            Value::Array(list) => list.elements.iter().map(|item| self.text(item)).collect(),
            _ => fault(value, r#"expected a list, such as ["a", "b"]"#),
        }
    }

    /// A number or a boolean stands for its spelling, as in `"PORT": 8080`.
    fn text(&self, value: &Value) -> Result<String, Fault> {
        match value {
            Value::StringLit(text) => self.expand(&text.value).or_else(|why| fault(value, why)),
            Value::NumberLit(number) => Ok(number.value.to_owned()),
            Value::BooleanLit(flag) => Ok(flag.value.to_string()),
            _ => fault(value, "expected a string"),
        }
    }

    fn expand(&self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            let (reference, after) = rest.split_once('}').ok_or("a ${ has no closing }")?;
            expanded.push_str(before);
            expanded.push_str(&self.variable(reference)?);
            text = after;
        }
        Ok(expanded + text)
    }

    fn variable(&self, reference: &str) -> Result<String, String> {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        let name = match name.strip_prefix("env:").unwrap_or(name) {
            "workspaceFolder" => return Ok(self.folder.to_string_lossy().into_owned()),
            "userHome" => "HOME",
            name if name.starts_with("input:") => {
                return Err(format!("only an editor can ask for ${{{name}}}; use ${{VARIABLE}}"));
            }
            name => name,
        };
        let value = env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
        value.or(default.map(str::to_owned)).ok_or_else(|| {
            format!("the variable {name} is not set; set it, or write ${{{name}:-default}}")
        })
    }
}

/// The value of the one property that has any of these names. Null counts as absent.
fn field<'a>(object: &'a Object<'a>, names: &[&str]) -> Result<Option<&'a Value<'a>>, Fault> {
    let mut found = object.properties.iter().filter(|it| {
        names.contains(&it.name.as_str()) && !matches!(it.value, Value::NullKeyword(_))
    });
    match (found.next(), found.next()) {
        (Some(first), Some(second)) => {
            fault(second, format!("{:?} is already given; keep one", first.name.as_str()))
        }
        (only, _) => Ok(only.map(|property| &property.value)),
    }
}

fn entries<'a>(value: &'a Value<'a>) -> Result<&'a [ObjectProp<'a>], Fault> {
    let Value::Object(object) = value else {
        return fault(value, r#"expected an object, such as {"NAME": …}"#);
    };
    let mut seen = HashSet::new();
    match object.properties.iter().find(|property| !seen.insert(property.name.as_str())) {
        Some(again) => {
            fault(again, format!("{:?} is already given; keep one", again.name.as_str()))
        }
        None => Ok(&object.properties),
    }
}

fn flag(value: Option<&Value>) -> Result<Option<bool>, Fault> {
    match value {
        None => Ok(None),
        Some(Value::BooleanLit(flag)) => Ok(Some(flag.value)),
        Some(other) => fault(other, "expected true or false, without quotes"),
    }
}
