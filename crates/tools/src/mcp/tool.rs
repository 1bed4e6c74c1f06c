//! The tools that an agent gets from an MCP server: the server's own, and ours for its resources
//! and for signing in.

use std::{collections::HashSet, sync::Arc};

use rmcp::model::{
    self, CallToolRequest, CallToolRequestParams, ClientRequest, ListResourceTemplatesRequest,
    ListResourcesRequest, ReadResourceRequest, ReadResourceRequestParams,
};
use runstream_agent::{Listing, Tool, ToolContext, ToolFuture, ToolSpec};
use serde_json::{Value, json};

use super::{
    call::Call,
    catalog::{Catalog, page},
    pool::Pool,
};

/// The longest name that every provider takes.
const MAX_NAME_BYTES: usize = 64;
pub(super) const RESOURCE_TOOLS: [&str; 2] = ["list_resources", "read_resource"];
const SIGN_IN: &str = "sign_in_to_server";

struct McpTool {
    spec: ToolSpec,
    action: Action,
    pool: Arc<Pool>,
}

enum Action {
    /// With the name that the server gives the tool.
    Call(String),
    ListResources,
    ReadResource,
    SignIn,
}

/// The tools for a catalog, or for a server that shows none until the user has signed in.
pub(super) fn tools_of(
    pool: &Arc<Pool>,
    catalog: Option<&Catalog>,
    is_signed_in: bool,
) -> Vec<Arc<dyn Tool>> {
    let server = &pool.shared.server;
    let Some(catalog) = catalog else {
        return vec![Arc::new(McpTool::sign_in(pool, Listing::Always))];
    };
    // A run that paused for the sign-in still has that call open.
    let mut tools = Vec::from_iter(is_signed_in.then(|| McpTool::sign_in(pool, Listing::Never)));
    let mut seen = HashSet::from_iter(is_signed_in.then_some(SIGN_IN));
    let mut is_wanted = |name| server.uses(name) && HashSet::<&str>::insert(&mut seen, name);
    let listed = catalog.tools.iter().filter(|tool| is_wanted(&tool.name));
    tools.extend(listed.map(|tool| McpTool::of_server(pool, tool)));
    let [list, read] = RESOURCE_TOOLS;
    tools.extend((catalog.has_resources && is_wanted(list)).then(|| McpTool::list_resources(pool)));
    tools.extend((catalog.has_resources && is_wanted(read)).then(|| McpTool::read_resource(pool)));
    tools.into_iter().map(|tool| Arc::new(tool) as _).collect()
}

impl McpTool {
    /// One that only reads.
    fn new(
        pool: &Arc<Pool>,
        name: &str,
        description: String,
        schema: Value,
        action: Action,
    ) -> Self {
        let server = &pool.shared.server;
        let mut spec = ToolSpec::new(legal_name(&server.name, name), description, schema);
        (spec.read_only, spec.retry_safe, spec.listing) = (true, true, Listing::Searchable);
        (spec.timeout, spec.progress_extends_timeout) = (server.timeout, true);
        Self { spec, action, pool: pool.clone() }
    }

    fn of_server(pool: &Arc<Pool>, tool: &model::Tool) -> Self {
        let schema = super::schema::usable((*tool.input_schema).clone());
        let description = tool.description.as_deref().or(tool.title.as_deref()).unwrap_or_default();
        let action = Action::Call(tool.name.to_string());
        let mut new = Self::new(pool, &tool.name, description.into(), schema, action);
        let only_reads =
            tool.annotations.as_ref().is_some_and(|it| it.read_only_hint == Some(true));
        (new.spec.read_only, new.spec.retry_safe) = (only_reads, only_reads);
        new.spec.needs_approval = !only_reads;
        new
    }

    fn list_resources(pool: &Arc<Pool>) -> Self {
        let description =
            format!("Lists the resources (documents and data) of {}.", pool.shared.server.name);
        let schema = json!({"type": "object", "properties": {
            "templates": {"type": "boolean", "description": "List the URI templates of further resources instead."},
            "cursor": {"type": "string", "description": "From the page before."},
        }});
        Self::new(pool, RESOURCE_TOOLS[0], description, schema, Action::ListResources)
    }

    fn read_resource(pool: &Arc<Pool>) -> Self {
        let description = format!("Reads a resource of {} by its URI.", pool.shared.server.name);
        let schema = json!({"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]});
        Self::new(pool, RESOURCE_TOOLS[1], description, schema, Action::ReadResource)
    }

    fn sign_in(pool: &Arc<Pool>, listing: Listing) -> Self {
        let name = &pool.shared.server.name;
        let description = format!(
            "Asks the user to sign in to {name}, whose tools you then get. Call it when the task needs {name}."
        );
        let schema = json!({"type": "object", "properties": {}, "additionalProperties": true});
        let mut new = Self::new(pool, SIGN_IN, description, schema, Action::SignIn);
        new.spec.listing = listing;
        new.spec.stands_in_for =
            (listing != Listing::Never).then(|| with_legal_characters(&format!("{name}__")));
        new
    }

    /// `None` where a session is all that is wanted.
    fn request(&self, arguments: Value) -> Option<ClientRequest> {
        let params = page(arguments["cursor"].as_str().map(String::from));
        Some(match &self.action {
            Action::Call(name) => {
                let mut parameters = CallToolRequestParams::new(name.clone());
                parameters.arguments = serde_json::from_value(arguments).ok();
                CallToolRequest::new(parameters).into()
            }
            Action::ListResources if arguments["templates"] == true => {
                ListResourceTemplatesRequest { params, ..Default::default() }.into()
            }
            Action::ListResources => ListResourcesRequest { params, ..Default::default() }.into(),
            Action::ReadResource => {
                let uri = arguments["uri"].as_str().unwrap_or_default();
                ReadResourceRequest::new(ReadResourceRequestParams::new(uri)).into()
            }
            Action::SignIn => return None,
        })
    }
}

impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_> {
        let (pool, request) = (self.pool.clone(), self.request(arguments));
        Box::pin(Call { pool, request, only_reads: self.spec.read_only }.run(context))
    }
}

/// `SERVER__TOOL`. A name that has to be changed, or could be another pair's, ends in a hash of
/// the pair, so that it is the same in every process and whatever other tools there are.
fn legal_name(server: &str, tool: &str) -> String {
    let wanted = format!("{server}__{tool}");
    let mut name = with_legal_characters(&wanted);
    if name == wanted && name.len() <= MAX_NAME_BYTES && name.find("__") == Some(server.len()) {
        return name;
    }
    let suffix = format!("_{:08x}", hash_of_pair(server, tool));
    name.truncate(MAX_NAME_BYTES - suffix.len());
    name + &suffix
}

fn with_legal_characters(wanted: &str) -> String {
    let mut name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        name.insert(0, '_');
    }
    name
}

/// FNV-1a, which stays the same from release to release.
pub(super) fn hash_of_pair(first: &str, second: &str) -> u32 {
    let bytes = first.bytes().chain([0]).chain(second.bytes());
    bytes.fold(0x811C_9DC5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
