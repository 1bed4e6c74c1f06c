//! The `mcpServers` JSON file that editors and other agents share.

mod secrets;
mod variables;

use std::{
    collections::HashSet,
    fs, io,
    path::{self, Path, PathBuf},
    time::Duration,
};

use encoding_rs::UTF_8;
use jsonc_parser::{
    CollectOptions, ParseOptions,
    ast::{Object, ObjectProp, Value},
    common::Ranged,
    parse_to_ast,
};

use self::{
    secrets::Search,
    variables::{Variables, env_file, variable_of_input},
};
use super::{McpOAuth, McpServer};
use crate::{
    SetupError,
    content::{MIB, read_up_to},
};

const MAX_FILE_BYTES: usize = 16 * MIB;
const LISTS: [&str; 3] = ["mcpServers", "servers", "context_servers"];

/// What is wrong, and at which byte of the text.
struct Fault(usize, String);

fn fault<T>(place: &impl Ranged, message: impl Into<String>) -> Result<T, Fault> {
    Err(Fault(place.start(), message.into()))
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let bytes = read_up_to(fs::File::open(path)?, MAX_FILE_BYTES + 1)?;
    match bytes.len() > MAX_FILE_BYTES {
        true => Err(io::Error::other(format!("it is over {} MiB", MAX_FILE_BYTES / MIB))),
        false => Ok(bytes),
    }
}

/// The servers, and the variables in which the file finds credentials.
pub(super) fn read(path: &Path) -> Result<(Vec<McpServer>, Vec<String>), SetupError> {
    let loaded = read_bytes(path).and_then(|bytes| Ok((bytes, path::absolute(path)?)));
    let (bytes, place) = loaded.map_err(|error| {
        SetupError(format!("Cannot read the MCP servers in {}: {error}.", path.display()))
    })?;
    let is_geminis = place.parent().is_some_and(|folder| folder.ends_with(".gemini"));
    let reader =
        Reader { variables: Variables::new(project_folder(&place), is_geminis), is_geminis };
    let (text, _, is_damaged) = UTF_8.decode(&bytes);
    let describe = |Fault(at, message)| {
        let before = &text[..text.floor_char_boundary(at)];
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        format!("{}:{line}:{column}: {message}.", path.display())
    };
    let read = match text.find(|c| c == '\0' || is_damaged && c == char::REPLACEMENT_CHARACTER) {
        Some(at) => Err(Fault(at, "this is not UTF-8; save the file as UTF-8".to_owned())),
        None => reader.servers(&text, describe),
    };
    let (mut servers, secret_variables) = read.map_err(|fault| SetupError(describe(fault)))?;
    let workspace = workspace_of(&place);
    for server in &mut servers {
        server.environment.hidden.clone_from(&secret_variables);
        server.folder = server.folder.take().or_else(|| workspace.clone());
    }
    Ok((servers, secret_variables))
}

/// Where an editor would start the servers of a project's file. A user's own file serves every project.
fn workspace_of(file: &Path) -> Option<PathBuf> {
    let folder = project_folder(file);
    let is_editors = file.parent() != Some(&folder)
        || [".mcp.json", "opencode.json", "opencode.jsonc"].iter().any(|name| file.ends_with(name));
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_users = folder.canonicalize().ok() == home || folder.ends_with(".config/opencode");
    (is_editors && !is_users).then_some(folder)
}

/// The file's folder, or the one above if that is an editor's own.
fn project_folder(file: &Path) -> PathBuf {
    const EDITORS: [&str; 6] = [".vscode", ".cursor", ".gemini", ".zed", ".roo", ".claude"];
    let is_settings = |it: &Path| EDITORS.iter().any(|name| it.ends_with(name));
    file.ancestors().skip(1).find(|folder| !is_settings(folder)).unwrap_or(file).to_owned()
}

struct Reader {
    variables: Variables,
    /// Gemini CLI counts `timeout` in milliseconds. Others differ, so theirs is passed over.
    is_geminis: bool,
}

impl Reader {
    fn servers(
        mut self,
        text: &str,
        describe: impl Fn(Fault) -> String,
    ) -> Result<(Vec<McpServer>, Vec<String>), Fault> {
        let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        let parsed = parse_to_ast(text, &CollectOptions::default(), &options)
            .map_err(|error| Fault(error.range().start, error.kind().to_string()))?;
        let expected = || Fault(0, r#"expected {"mcpServers": {"NAME": {…}}}"#.to_owned());
        let top = parsed.value.as_ref().and_then(Value::as_object).ok_or_else(expected)?;
        let has_list = |object: &Object| LISTS.iter().any(|name| object.get(name).is_some());
        let top = top.get_object("mcp").filter(|it| has_list(it) && !has_list(top)).unwrap_or(top);
        // Claude Code keeps each project's own servers in the user's file.
        let here = std::env::current_dir().unwrap_or_default();
        let project = top.get_object("projects").and_then(|all| all.get_object(here.to_str()?));
        let of_project = project.map(|it| field(it, &LISTS)).transpose()?.flatten();
        let of_project = of_project.map(entries).transpose()?.unwrap_or_default();
        let common = match field(top, &LISTS)? {
            None if top.get("projects").is_some() => &[],
            list => entries(list.or(field(top, &["mcp"])?).ok_or_else(expected)?)?,
        };
        let is_replaced =
            |it: &&ObjectProp| of_project.iter().any(|own| own.name.as_str() == it.name.as_str());
        let mut passwords = Vec::new();
        for input in
            top.get_array("inputs").iter().flat_map(|it| &it.elements).filter_map(Value::as_object)
        {
            let Some(id) = input.get_string("id") else { continue };
            if let Some(default) = input.get_string("default") {
                self.variables.inputs.insert(id.value.to_string(), default.value.to_string());
            }
            if input.get_boolean("password").is_some_and(|flag| flag.value) {
                passwords.push(variable_of_input(&id.value));
            }
        }

        // Gemini CLI chooses among its servers by name.
        let chosen =
            |list| top.get_object("mcp").and_then(|it| it.get(list)).filter(|_| self.is_geminis);
        let names = |list| {
            chosen(list).map(|it| self.texts(&it.value)).transpose().map(Option::unwrap_or_default)
        };
        let (allowed, excluded) = (names("allowed")?, names("excluded")?);

        let search = Search { variables: &self.variables, passwords: &passwords };
        let (mut servers, mut secret_variables) = (Vec::new(), passwords.clone());
        for ObjectProp { name, value, .. } in
            common.iter().filter(|it| !is_replaced(it)).chain(of_project)
        {
            let (name, found) = (name.as_str(), search.entry(value));
            secret_variables.extend(found.variables);
            let has = |names: &[String]| names.iter().any(|it| it == name);
            if has(&excluded) || !allowed.is_empty() && !has(&allowed) {
                continue;
            }
            let server = self.server(name, value).unwrap_or_else(|Fault(at, message)| {
                let fault = Some(describe(Fault(at, format!("server {name:?}: {message}"))));
                Some(McpServer { fault, ..McpServer::stdio(name, "") })
            });
            servers.extend(server.map(|server| McpServer { credentials: found.values, ..server }));
        }
        Ok((servers, secret_variables))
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
        if let Some(helper) = get(&["headersHelper"])? {
            return fault(helper, r#""headersHelper" is not supported; use "headers", or OAuth"#);
        }
        let mut server = match (get(&["command"])?, get(&["url", "serverUrl", "httpUrl"])?) {
            (Some(line @ Value::Array(_)), None) => match self.texts(line)?.split_first() {
                Some((command, arguments)) => McpServer::stdio(name, command).args(arguments),
                None => return fault(line, "expected a program, and then its arguments"),
            },
            (Some(command), None) => McpServer::stdio(name, self.text(command)?),
            (None, Some(url)) => McpServer::http(name, self.text(url)?),
            (Some(_), Some(url)) => return fault(url, r#"give a "command" or a "url", not both"#),
            (None, None) => return fault(value, r#"it needs a "command" or a "url""#),
        };
        if let Some(arguments) = get(&["args"])? {
            server = server.args(self.texts(arguments)?);
        }
        if let Some(folder) = get(&["cwd"])? {
            server = server.cwd(self.variables.folder.join(self.text(folder)?));
        }
        if let Some(file) = get(&["envFile"])? {
            let variables = env_file(&self.variables.folder.join(self.text(file)?));
            for (name, value) in variables.or_else(|why| fault(file, why))? {
                server = server.env(name, value);
            }
        }
        for entry in get(&["env", "environment"])?.map(entries).transpose()?.unwrap_or_default() {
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
        if let Some(timeout) = get(&["timeout"])?.filter(|_| self.is_geminis) {
            let millis =
                self.text(timeout)?.parse().or_else(|_| fault(timeout, "expected milliseconds"))?;
            server = server.timeout(Duration::from_millis(millis));
        }
        if let Some(Value::Object(settings)) = get(&["oauth", "auth"])? {
            server.oauth = self.oauth(settings)?;
        }
        Ok(Some(server))
    }

    fn oauth(&self, settings: &Object) -> Result<Option<McpOAuth>, Fault> {
        let (get, mut oauth) = (|names: &[&str]| field(settings, names), McpOAuth::new());
        if flag(get(&["enabled"])?)? == Some(false) {
            return Ok(None);
        }
        if let Some(id) = get(&["clientId", "CLIENT_ID"])? {
            oauth = oauth.client_id(self.text(id)?);
        }
        if let Some(secret) = get(&["clientSecret", "CLIENT_SECRET"])? {
            oauth = oauth.client_secret(self.text(secret)?);
        }
        oauth = match get(&["scopes", "scope"])? {
            Some(list @ Value::Array(_)) => oauth.scopes(self.texts(list)?),
            Some(words) => oauth.scopes(self.text(words)?.split_whitespace()),
            None => oauth,
        };
        if let Some(port) = get(&["callbackPort"])? {
            oauth = oauth.callback_port(
                self.text(port)?.parse().or_else(|_| fault(port, "expected a port"))?,
            );
        }
        Ok(Some(oauth))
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
            Value::StringLit(text) => {
                self.variables.expand(&text.value).or_else(|why| fault(value, why))
            }
            Value::NumberLit(number) => Ok(number.value.to_owned()),
            Value::BooleanLit(flag) => Ok(flag.value.to_string()),
            _ => fault(value, "expected a string"),
        }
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
