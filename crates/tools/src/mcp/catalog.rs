//! What a server offers: its tools, its instructions, and whether it has resources.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
    time::Duration,
};

use rmcp::{
    Peer, RoleClient,
    model::{
        ClientRequest, ListResourceTemplatesRequest, ListResourcesRequest, ListToolsRequest,
        PaginatedRequestParams, ServerResult, SubscriptionFilter, Tool,
    },
};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::fault::Fault;

const MAX_TOOLS: usize = 10_000;
const MAX_INSTRUCTIONS_BYTES: usize = 4096;
const MAX_PAGES: usize = 1_000;
/// How long a server has for what its tools can do without.
const OPTIONAL_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Catalog {
    pub(super) tools: Vec<Tool>,
    pub(super) has_resources: bool,
    /// Each line is marked as a quotation, so that none can pass for ours.
    pub(super) instructions: Option<String>,
    /// The same for equal catalogs, so that users who are offered the same tools share them.
    pub(super) fingerprint: u64,
}

impl Catalog {
    /// The MCP client's own listing would answer from its cache.
    pub(super) async fn read(peer: &Peer<RoleClient>) -> Result<Arc<Self>, Fault> {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let capabilities = peer.peer_info().map(|it| it.capabilities.clone()).unwrap_or_default();
        let tools = match list_tools(peer).await {
            Err(Fault::Error { .. })
                if capabilities.tools.is_none() && capabilities.resources.is_some() =>
            {
                Vec::new()
            }
            listed => listed?,
        };
        let has_resources = capabilities.resources.is_some()
            && timeout(OPTIONAL_TIMEOUT, has_resources(peer)).await.unwrap_or(true);
        let instructions = peer.peer_info().and_then(|it| quoted(it.instructions.as_deref()?));
        let fingerprint =
            HASHER.hash_one((serde_json::json!(tools).to_string(), has_resources, &instructions));
        Ok(Arc::new(Self { tools, has_resources, instructions, fingerprint }))
    }
}

fn quoted(text: &str) -> Option<String> {
    let text = Some(text.trim()).filter(|text| !text.is_empty())?;
    let kept = &text[..text.floor_char_boundary(MAX_INSTRUCTIONS_BYTES)];
    let is_break = |c: char| c.is_control() && c != '\t' || matches!(c, '\u{2028}' | '\u{2029}');
    let lines = kept.split(is_break).filter(|line| !line.is_empty());
    let mut lines: Vec<_> = lines.map(|line| format!("> {line}")).collect();
    lines.extend((kept.len() < text.len()).then(|| "[The rest is left out.]".to_owned()));
    Some(lines.join("\n"))
}

pub(super) fn page(cursor: Option<String>) -> Option<PaginatedRequestParams> {
    cursor.map(|cursor| PaginatedRequestParams::default().with_cursor(Some(cursor)))
}

async fn list_tools(peer: &Peer<RoleClient>) -> Result<Vec<Tool>, Fault> {
    let (mut tools, mut cursor) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let request = ListToolsRequest { params: page(cursor.clone()), ..Default::default() };
        let answer = peer.send_request(ClientRequest::ListToolsRequest(request)).await?;
        let ServerResult::ListToolsResult(listed) = answer else {
            return Err(Fault::Unreadable("it is not a list of tools".into()));
        };
        tools.extend(listed.tools);
        if tools.len() > MAX_TOOLS {
            break;
        }
        cursor =
            listed.next_cursor.filter(|next| !next.is_empty() && Some(next) != cursor.as_ref());
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(Fault::Unreadable(format!("it has over {MAX_TOOLS} tools, or {MAX_PAGES} pages")))
}

/// Many servers declare resources and have none.
async fn has_resources(peer: &Peer<RoleClient>) -> bool {
    let fixed = ClientRequest::ListResourcesRequest(ListResourcesRequest::default());
    let templates =
        ClientRequest::ListResourceTemplatesRequest(ListResourceTemplatesRequest::default());
    for request in [fixed, templates] {
        match peer.send_request(request).await {
            Ok(ServerResult::ListResourcesResult(it)) if !it.resources.is_empty() => return true,
            Ok(ServerResult::ListResourceTemplatesResult(it))
                if !it.resource_templates.is_empty() =>
            {
                return true;
            }
            _ => {}
        }
    }
    false
}

/// From 2026-07-28, a server tells of changes only those who ask. The notices are read off the
/// transport, so the task has only to keep the subscription open.
pub(super) async fn subscribe(peer: &Peer<RoleClient>) -> Option<AbortOnDropHandle<()>> {
    let server = peer.peer_info().filter(|server| !server.protocol_version.has_initialize())?;
    let (offers, mut wanted) = (&server.capabilities, SubscriptionFilter::default());
    wanted.tools_list_changed =
        offers.tools.as_ref().and_then(|it| it.list_changed).filter(|it| *it);
    wanted.resources_list_changed =
        offers.resources.as_ref().and_then(|it| it.list_changed).filter(|it| *it);
    wanted.tools_list_changed.or(wanted.resources_list_changed)?;
    let mut subscription = timeout(OPTIONAL_TIMEOUT, peer.listen(wanted)).await.ok()?.ok()?;
    let draining = async move { while let Ok(Some(_)) = subscription.next().await {} };
    Some(AbortOnDropHandle::new(tokio::spawn(draining)))
}
