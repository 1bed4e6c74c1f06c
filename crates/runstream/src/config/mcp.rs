//! MCP servers, from `[mcp]` sections and from `mcpServers` files.

use toml::Spanned;

use super::{
    Config, ConfigError,
    file::{File, McpSection},
    set,
    source::Source,
};
use crate::{McpConnection, McpOAuth, McpServer};

/// What the `mcp_files` give.
#[derive(Default)]
pub(super) struct Imported {
    pub(super) servers: Vec<McpServer>,
    pub(super) secret_variables: Vec<String>,
}

pub(super) fn import(source: &Source, file: &File) -> Result<Imported, ConfigError> {
    let (mut imported, mut secret_variables) = (Vec::<McpServer>::new(), Vec::new());
    for path in &file.mcp_files {
        let read = McpServer::with_secret_variables(&source.resolve(path.get_ref()));
        let (servers, variables) = read.map_err(|why| source.at(path.span(), why))?;
        secret_variables.extend(variables);
        for server in servers {
            let name = server.name();
            if file.mcp.contains_key(name) || imported.iter().any(|other| other.name() == name) {
                let why = format!("Two MCP servers are named `{name}`. Rename one.");
                return Err(source.at(path.span(), why));
            }
            imported.push(server);
        }
    }
    Ok(Imported { servers: imported, secret_variables })
}

impl Config {
    pub(super) fn server_names(&self) -> impl Iterator<Item = &str> {
        self.file
            .mcp
            .keys()
            .map(String::as_str)
            .chain(self.imported.servers.iter().map(McpServer::name))
    }

    /// One of the MCP servers that the file names or imports. It is not started.
    pub fn mcp_server(&self, name: &str) -> Result<McpServer, ConfigError> {
        let server = match self.file.mcp.get(name) {
            Some(section) => self.server(name, section.get_ref())?,
            None => self
                .imported
                .servers
                .iter()
                .find(|server| server.name() == name)
                .cloned()
                .ok_or_else(|| {
                    let hint = super::suggest(name, self.server_names());
                    ConfigError::new(format!("There is no MCP server named `{name}`. {hint}"))
                })?,
        };
        let server = self.overrides.found_in.iter().fold(server, McpServer::default_cwd);
        Ok(self.secret_variables().into_iter().fold(server, McpServer::hide_env))
    }

    /// The variables that hold a credential for one server, and so are kept from all else.
    pub(super) fn servers_secret_variables(&self) -> impl Iterator<Item = String> {
        let passed = self.file.mcp.values().flat_map(|section| &section.get_ref().pass_env);
        let passed = passed.map(|variable| &variable.get_ref().0).filter(|name| {
            (self.environment)(name).is_some_and(|it| McpServer::is_secret_variable(name, &it))
        });
        passed.chain(&self.imported.secret_variables).cloned()
    }

    pub(super) async fn connection(&self, name: &str) -> Result<McpConnection, ConfigError> {
        let mut connections = self.started.connections.lock().await;
        if let Some(connection) = connections.get(name) {
            return Ok(connection.clone());
        }
        let (section, server) = (self.file.mcp.get(name), self.mcp_server(name)?);
        let connection = server.connect().await.map_err(|why| match section {
            Some(section) => self.connection_fault(name, section, why.to_string()),
            None => ConfigError::new(why),
        })?;
        connections.insert(name.into(), connection.clone());
        Ok(connection)
    }

    fn connection_fault(
        &self,
        name: &str,
        section: &Spanned<McpSection>,
        mut why: String,
    ) -> ConfigError {
        let command = section.get_ref().command.as_deref();
        if why.contains("cannot run") && command.is_some_and(|it| it.trim().contains(' ')) {
            why += " `command` is the program alone: list its arguments in `args`.";
        }
        let setting = match command {
            _ if why.contains("has no tool named") => "only_tools",
            Some(_) => "command",
            None => "url",
        };
        let path = crate::SettingPath::from("mcp").key(name).key(setting);
        self.source.at(self.source.find(&path).unwrap_or(section.span()), why)
    }

    fn server(&self, name: &str, given: &McpSection) -> Result<McpServer, ConfigError> {
        let mut server = match (&given.command, &given.url) {
            (Some(command), _) => {
                let folder = self.source.resolve(given.cwd.as_deref().unwrap_or(".".as_ref()));
                McpServer::stdio(name, command).args(&given.args).cwd(folder)
            }
            (None, url) => McpServer::http(name, url.clone().unwrap_or_default()),
        };
        for (name, value) in &given.env {
            server = server.env(name, value);
        }
        for variable in &given.pass_env {
            server = server.env(&variable.get_ref().0, self.secret(variable)?);
        }
        for variable in given.pass_env.iter().chain(given.headers_env.values()) {
            server = server.note_variable(&variable.get_ref().0, &self.secret(variable)?);
        }
        for (name, value) in self.headers(&given.headers, &given.headers_env)? {
            server = server.header(name, value);
        }
        for (name, secret) in &given.headers_secret {
            server = server.header_secret(name, &secret.0);
        }
        if let Some(given) = &given.oauth {
            let mut oauth = McpOAuth::new().scopes(&given.scopes).shared(given.shared);
            set!(oauth {
                client_id: &given.client_id,
                client_secret: given
                    .client_secret_env
                    .as_ref()
                    .map(|it| self.secret(it))
                    .transpose()?,
                client_metadata_url: &given.client_metadata_url,
                issuer: &given.issuer,
                callback_port: given.callback_port,
                redirect_url: &given.redirect_url,
            });
            server = server.oauth(oauth.private_network(given.private_network));
        }
        set!(server {
            timeout: given.timeout.map(|time| time.0),
            startup_timeout: given.startup_timeout.map(|time| time.0),
            only_tools: &given.only_tools,
        });
        Ok(server.except_tools(&given.except_tools))
    }
}
