//! How each API is asked to run tools of its own. The table of profiles says which a model has.

use runstream_agent::{
    ModelRequest, ProviderTool,
    ProviderToolName::{CodeExecution, ImageGeneration, WebFetch, WebSearch},
    ToolChoice,
};
use runstream_protocol::Role;
use serde_json::{Value, json};

use super::{Target, bedrock::system_tools, set};
use crate::{Dialect, preset::Vendor};

/// The ways to ask. Each vendor of Chat Completions has its own.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Anthropic,
    Responses,
    Gemini,
    Bedrock,
    OpenRouter,
    Perplexity,
    GroqCompound,
    Groq,
    SearchModel,
}

impl Target {
    fn form(&self) -> Form {
        match (self.dialect, self.vendor, self.traits.family.as_str()) {
            (Dialect::Anthropic, ..) => Form::Anthropic,
            (Dialect::OpenAiResponses, ..) => Form::Responses,
            (Dialect::Gemini, ..) => Form::Gemini,
            (Dialect::Bedrock, ..) => Form::Bedrock,
            (_, Vendor::OpenRouter, _) => Form::OpenRouter,
            (_, Vendor::Groq, "compound") => Form::GroqCompound,
            (_, Vendor::Groq, _) => Form::Groq,
            (_, _, "sonar") => Form::Perplexity,
            _ => Form::SearchModel,
        }
    }

    /// The options that it is sure to keep to. `None` if the API has no way to ask for the tool.
    fn options_of(&self, tool: &ProviderTool) -> Option<&'static [&'static str]> {
        const DOMAINS: &[&str] = &["allowed_domains", "blocked_domains"];
        Some(match (self.form(), tool.name) {
            (Form::Anthropic, WebSearch) => {
                &["allowed_domains", "blocked_domains", "max_uses", "country"]
            }
            (Form::Anthropic | Form::OpenRouter, WebFetch) => {
                &["allowed_domains", "blocked_domains", "max_uses"]
            }
            (Form::Responses, WebSearch) if self.vendor == Vendor::XAi => &["allowed_domains"],
            (Form::Responses, WebSearch) => &["allowed_domains", "country"],
            (Form::Gemini, WebSearch) if self.vendor == Vendor::Vertex => &["blocked_domains"],
            (Form::OpenRouter | Form::Perplexity, WebSearch) => {
                &["allowed_domains", "blocked_domains", "country"]
            }
            (Form::GroqCompound, WebSearch) => DOMAINS,
            (Form::SearchModel, WebSearch) => &["country"],
            (_, WebSearch)
            | (Form::Gemini | Form::GroqCompound, WebFetch)
            | (Form::Responses | Form::Gemini | Form::OpenRouter, ImageGeneration) => &[],
            (Form::OpenRouter | Form::Perplexity | Form::SearchModel, CodeExecution) => {
                return None;
            }
            (_, CodeExecution) => &[],
            _ => return None,
        })
    }

    pub(crate) fn check_provider_tool(
        &self,
        tool: &ProviderTool,
        beside_tools: bool,
    ) -> Result<(), String> {
        let listed =
            |names: Vec<&str>| if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        let has = &self.traits.provider_tools;
        let Some(options) = self.options_of(tool).filter(|_| has.contains(&tool.name)) else {
            let has = listed(has.iter().map(Into::into).collect());
            return Err(format!(
                "The tools that its provider runs for it are: {has}. If it has more, list them as \
                 `provider_tools` in its `profile`."
            ));
        };
        if let Some(option) = tool.options().find(|option| !options.contains(option)) {
            let takes = listed(options.to_vec());
            return Err(format!("It has no option `{option}` for that tool. It has: {takes}."));
        }
        match beside_tools && self.traits.provider_tools_alone {
            true => Err("It takes that tool only from an agent with no tools of its own. In a file, set `tools = []`.".into()),
            false => Ok(()),
        }
    }

    /// Adds the provider's tools to a body that has all else.
    pub(super) fn add_provider_tools(&self, request: ModelRequest<'_>, body: &mut Value) {
        let (tools, form) = (&request.settings.provider_tools, self.form());
        let may_call = request.settings.tool_choice != ToolChoice::None;
        // Anthropic needs the tools of a turn that goes on, and can be told to call none.
        if tools.is_empty() || !may_call && form != Form::Anthropic {
            return;
        }
        let declared = tools.iter().filter_map(|tool| match form {
            Form::Anthropic => Some(anthropic(tool, request)),
            Form::Responses => Some(responses(tool, self.vendor, body)),
            Form::Gemini => gemini(tool, body),
            Form::Bedrock => Some(bedrock(tool)),
            _ => chat(form, tool, body),
        });
        let declared: Vec<_> = declared.collect();
        if !declared.is_empty() {
            let holder = if form == Form::Bedrock { &mut body["toolConfig"] } else { &mut *body };
            // They go first, since a mark for the cache is on the last tool.
            prepend(&mut holder["tools"], declared);
        }
        match form {
            Form::Anthropic => {
                if request.tools.is_empty() {
                    body["tool_choice"] = json!({"type": if may_call { "auto" } else { "none" }});
                }
                set(body, "container", self.container(request));
            }
            // Without this, Gemini takes its own tools only alone. Vertex AI has no such field.
            Form::Gemini if !self.traits.provider_tools_alone && self.vendor != Vendor::Vertex => {
                body["toolConfig"]["includeServerSideToolInvocations"] = true.into();
            }
            _ => {}
        }
    }

    /// Where this turn's code has run. An earlier turn's container may have expired.
    fn container(&self, request: ModelRequest<'_>) -> Option<Value> {
        let (turn, origin) = (request.messages.iter().rev(), self.origin());
        let mut parts = turn.take_while(|it| it.role != Role::User).flat_map(|it| &it.parts);
        parts.find_map(|part| part.data_from(&origin)?.get("container").cloned())
    }
}

fn prepend(list: &mut Value, mut items: Vec<Value>) {
    if let Value::Array(others) = list {
        items.append(others);
    }
    *list = items.into();
}

/// Sets the fields for the allowed domains and for the blocked ones.
fn set_domains(object: &mut Value, [allowed, blocked]: [&str; 2], tool: &ProviderTool) {
    for (field, domains) in [(allowed, &tool.allowed_domains), (blocked, &tool.blocked_domains)] {
        set(object, field, (!domains.is_empty()).then(|| domains.clone()));
    }
}

fn location(tool: &ProviderTool) -> Option<Value> {
    tool.country.as_ref().map(|country| json!({"type": "approximate", "country": country}))
}

/// These are the versions that every model has. Later ones search from inside code.
fn anthropic(tool: &ProviderTool, request: ModelRequest<'_>) -> Value {
    let version = match tool.name {
        WebSearch => "20250305",
        WebFetch => "20250910",
        _ => "20250825",
    };
    let mut declared =
        json!({"type": format!("{}_{version}", tool.name), "name": tool.name.to_string()});
    set_domains(&mut declared, ["allowed_domains", "blocked_domains"], tool);
    set(&mut declared, "max_uses", tool.max_uses);
    set(&mut declared, "user_location", location(tool));
    // Citations of documents are refused beside a schema for the answer.
    let cites = tool.name == WebFetch && request.output_schema.is_none();
    set(&mut declared, "citations", cites.then(|| json!({"enabled": true})));
    declared
}

fn responses(tool: &ProviderTool, vendor: Vendor, body: &mut Value) -> Value {
    let (mut declared, wanted) = match tool.name {
        WebSearch => (json!({"type": "web_search"}), "web_search_call.action.sources"),
        CodeExecution => (json!({"type": "code_interpreter"}), "code_interpreter_call.outputs"),
        _ => return json!({"type": "image_generation"}),
    };
    prepend(&mut body["include"], vec![wanted.into()]);
    if !tool.allowed_domains.is_empty() {
        declared["filters"] = json!({"allowed_domains": tool.allowed_domains});
    }
    set(&mut declared, "user_location", location(tool));
    let has_container = tool.name == CodeExecution && vendor != Vendor::XAi;
    set(&mut declared, "container", has_container.then(|| json!({"type": "auto"})));
    declared
}

fn gemini(tool: &ProviderTool, body: &mut Value) -> Option<Value> {
    let field = match tool.name {
        WebSearch => "googleSearch",
        WebFetch => "urlContext",
        CodeExecution => "codeExecution",
        _ => {
            body["generationConfig"]["responseModalities"] = json!(["TEXT", "IMAGE"]);
            return None;
        }
    };
    let mut options = json!({});
    set(
        &mut options,
        "excludeDomains",
        Some(tool.blocked_domains.clone()).filter(|it| !it.is_empty()),
    );
    Some(json!({field: options}))
}

fn bedrock(tool: &ProviderTool) -> Value {
    let name =
        if tool.name == WebSearch { system_tools::GROUNDING } else { system_tools::INTERPRETER };
    json!({"systemTool": {"name": name}})
}

fn chat(form: Form, tool: &ProviderTool, body: &mut Value) -> Option<Value> {
    let mut options = json!({});
    match (form, tool.name) {
        (Form::OpenRouter, ImageGeneration) => body["modalities"] = json!(["image", "text"]),
        (Form::OpenRouter, name) => {
            let blocked = if name == WebSearch { "excluded_domains" } else { "blocked_domains" };
            set_domains(&mut options, ["allowed_domains", blocked], tool);
            set(&mut options, "max_uses", tool.max_uses);
            set(&mut options, "user_location", location(tool));
            return Some(json!({"type": format!("openrouter:{name}"), "parameters": options}));
        }
        (Form::Groq, WebSearch) => return Some(json!({"type": "browser_search"})),
        (Form::Groq, _) => return Some(json!({"type": "code_interpreter"})),
        (Form::GroqCompound, name) => {
            let name = match name {
                WebSearch => "web_search",
                WebFetch => "visit_website",
                _ => "code_interpreter",
            };
            prepend(&mut body["compound_custom"]["tools"]["enabled_tools"], vec![name.into()]);
            set_domains(&mut options, ["include_domains", "exclude_domains"], tool);
            set(body, "search_settings", Some(options).filter(|it| *it != json!({})));
        }
        (Form::Perplexity, _) => {
            let blocked = tool.blocked_domains.iter().map(|domain| format!("-{domain}"));
            let filter: Vec<_> = tool.allowed_domains.iter().cloned().chain(blocked).collect();
            set(body, "search_domain_filter", Some(filter).filter(|it| !it.is_empty()));
            let place = tool.country.as_ref().map(|it| json!({"user_location": {"country": it}}));
            set(body, "web_search_options", place);
        }
        _ => {
            let place =
                |country| json!({"type": "approximate", "approximate": {"country": country}});
            set(&mut options, "user_location", tool.country.as_ref().map(place));
            body["web_search_options"] = options;
        }
    }
    None
}
