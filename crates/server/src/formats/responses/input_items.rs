//! The conversation that a response was given, as pages of items.

use axum::response::Response;
use runstream_protocol::{File, Message, PartKind, Role, RunId, ToolResult};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Target, ids::item_id, request::refuse};
use crate::{
    auth::Scope,
    error::ApiError,
    extract::Query,
    formats::log::{Load, load_strings},
};

const DEFAULT_LIMIT: usize = 20;
const MAX_LIMIT: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub(super) struct InputItemsQuery {
    /// The id of the last item of the page before.
    after: Option<String>,
    /// How many items a page has, by default 20.
    #[schemars(range(min = 1, max = 100))]
    limit: Option<usize>,
    /// By default `desc`, the last item first.
    order: Option<Order>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Order {
    Asc,
    Desc,
}

pub(super) async fn list(
    target: Target,
    Query(query): Query<InputItemsQuery>,
) -> Result<Response, ApiError> {
    let tenant = target.tenant(Scope::Read).await?.clone().by_reference();
    let limit = query.limit.unwrap_or(DEFAULT_LIMIT);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(refuse("limit", format_args!("must be from 1 to {MAX_LIMIT}")));
    }
    let (history, input) = tenant.input_of(&target.run).await?;
    let mut items = numbered(&target.run, history.iter().chain(&input).flat_map(items_of));
    if query.order != Some(Order::Asc) {
        items.reverse();
    }
    if let Some(after) = &query.after {
        let at = items.iter().position(|item| item["id"] == **after);
        items.drain(..=at.ok_or_else(|| refuse("after", "names no input item of this response"))?);
    }
    let (has_more, expander) = (items.len() > limit, target.caller.expander());
    items.truncate(limit);
    // Arguments go out as JSON within a string, where no reference can stand.
    for call in items.iter_mut().filter(|item| item["type"] == "function_call") {
        load_strings(&expander, call, Load::AllText).await?;
        call["arguments"] = call["arguments"].to_string().into();
    }
    let [first, last] = [items.first(), items.last()].map(|item| item.map(|item| &item["id"]));
    let page = json!({
        "object": "list", "data": items, "first_id": first, "last_id": last, "has_more": has_more,
    });
    Ok(expander.json_response(page.to_string()))
}

fn numbered(run: &RunId, items: impl Iterator<Item = Value>) -> Vec<Value> {
    let number = |(index, mut item): (usize, Value)| {
        (item["id"], item["status"]) = (item_id("in", run, index, true).into(), "completed".into());
        item
    };
    items.enumerate().map(number).collect()
}

/// A message's text and files are one item, and each of its calls and results is another.
fn items_of(message: &Message) -> Vec<Value> {
    let (mut content, mut items) = (Vec::new(), Vec::new());
    let is_answer = message.role == Role::Assistant;
    for part in &message.parts {
        match &part.kind {
            PartKind::Text { text, .. } if is_answer => {
                content.push(json!({"type": "output_text", "text": text, "annotations": []}));
            }
            PartKind::Text { text, .. } => content.push(text_part(text)),
            PartKind::File(file) if !is_answer => content.push(file_part(file)),
            PartKind::ToolCall(call) => items.push(json!({
                "type": "function_call",
                "call_id": call.call_id,
                "name": call.tool,
                "arguments": call.arguments,
            })),
            PartKind::ToolResult(result) => items.push(output_item(result)),
            _ => {}
        }
    }
    if !content.is_empty() {
        items.insert(0, json!({"type": "message", "role": message.role, "content": content}));
    }
    items
}

fn output_item(result: &ToolResult) -> Value {
    let parts = [text_part(&result.output)].into_iter().chain(result.files.iter().map(file_part));
    let output = if result.files.is_empty() { json!(result.output) } else { parts.collect() };
    json!({"type": "function_call_output", "call_id": result.call_id, "output": output})
}

fn text_part(text: &str) -> Value {
    json!({"type": "input_text", "text": text})
}

fn file_part(file: &File) -> Value {
    let url = file.data_url();
    match file.media_type.starts_with("image/") {
        true => json!({"type": "input_image", "image_url": url, "detail": "auto"}),
        false => json!({"type": "input_file", "file_data": url, "filename": file.name}),
    }
}
