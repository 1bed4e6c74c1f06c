//! The items of tools that the provider runs.

use runstream_protocol::{File, ProviderToolResult, Source};
use serde_json::{Value, json};

use crate::wire::{
    Output,
    json::{list, string},
    output::{findings, provider_call},
};

const IMAGE_CALL: &str = "image_generation_call";

/// Announces a call as it begins, if it is slow and its arguments are never told. False if not.
pub(super) fn announce(item: &Value, output: &mut Output) -> bool {
    let is_image = item["type"] == IMAGE_CALL;
    if is_image {
        output.part(provider_call("", "image_generation", Value::Null), Value::Null);
    }
    is_image
}

/// Gives out a whole item that is no message, reasoning or call of the agent's.
pub(super) fn item(mut item: Value, is_announced: bool, output: &mut Output) {
    let (id, mut files) = (string(&item["id"]).to_owned(), Vec::new());
    let (arguments, mut result) = match string(&item["type"]) {
        IMAGE_CALL => return image(item, is_announced, output),
        "web_search_call" => {
            let mut action = item["action"].as_object().cloned().unwrap_or_default();
            let (kind, sources) = (action.shift_remove("type"), action.shift_remove("sources"));
            // Opening a page that a search found is free.
            output.extras.web_searches += u64::from(kind.is_none_or(|kind| kind == "search"));
            let found = [&item["results"], &sources.unwrap_or_default()].map(sources_in).concat();
            (action.into(), findings(&id, "web_search", found))
        }
        "file_search_call" => {
            output.extras.file_searches += 1;
            let found = sources_in(&item["results"]);
            (json!({"queries": item["queries"]}), findings(&id, "file_search", found))
        }
        "code_interpreter_call" => {
            output.extras.containers = 1;
            // An image becomes a part of its own, and the log has no second copy of it.
            item["outputs"].as_array_mut().into_iter().for_each(|outputs| {
                outputs.retain(|it| {
                    File::from_data_url(string(&it["url"])).map(|file| files.push(file)).is_none()
                });
            });
            let logs: String =
                list(&item["outputs"]).iter().map(|it| string(&it["logs"])).collect();
            (
                json!({"code": item["code"]}),
                ProviderToolResult::new(&*id, "code_execution", logs, false),
            )
        }
        "mcp_call" => {
            let arguments = serde_json::from_str(string(&item["arguments"])).unwrap_or_default();
            let (tool, said) = (string(&item["name"]), string(&item["output"]));
            (arguments, ProviderToolResult::new(&*id, tool, said, false))
        }
        _ => return output.opaque(item),
    };
    note_failure(&item, &mut result);
    output.ran(arguments, result, item);
    files.into_iter().for_each(|file| output.part(file, Value::Null));
}

/// Nothing is stored at the provider, which would look the item's id up. So the item does not go
/// back, and the model is shown the image as an attachment.
fn image(mut item: Value, is_announced: bool, output: &mut Output) {
    if !is_announced {
        announce(&item, output);
    }
    let prompt = string(&item["revised_prompt"]);
    let mut result = ProviderToolResult::new("", "image_generation", prompt, false);
    note_failure(&item, &mut result);
    output.part(result, json!({"type": IMAGE_CALL}));
    let media_type = match string(&item["output_format"]) {
        "" => "image/png".to_owned(),
        "svg" => "image/svg+xml".to_owned(),
        format => format!("image/{format}"),
    };
    if let Value::String(data) = item["result"].take() {
        output.extras.images += 1;
        output.part(File::new(media_type, data), Value::Null);
    }
}

fn note_failure(item: &Value, result: &mut ProviderToolResult) {
    let error = &item["error"];
    let why = [error, &error["message"], &error["content"]].into_iter().find_map(Value::as_str);
    result.is_error = why.is_some() || matches!(string(&item["status"]), "failed" | "incomplete");
    why.into_iter().for_each(|why| why.clone_into(&mut result.output));
}

fn sources_in(found: &Value) -> Vec<Source> {
    let sources = list(found).iter().map(|it| {
        let title = ["title", "filename", "name"].into_iter().find_map(|field| it[field].as_str());
        Source::new(string(&it["url"]), title.unwrap_or_default(), "")
    });
    sources.collect()
}
