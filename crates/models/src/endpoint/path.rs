//! Where under a base URL each dialect takes its requests.

use reqwest::Url;

use crate::{
    Dialect,
    cloud::{self, Cloud},
    preset::Vendor,
    wire::Target,
};

pub(super) fn request_url(mut url: Url, target: &Target, cloud: &Cloud) -> Url {
    let base = url.path().trim_end_matches('/');
    let last = base.rsplit('/').next().unwrap_or_default();
    let versioned =
        last.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let path = match target.dialect {
        _ if let Cloud::Google { project, region } = cloud => {
            let (publisher, method) = match (target.dialect, target.streaming) {
                (Dialect::Anthropic, true) => ("anthropic", "streamRawPredict"),
                (Dialect::Anthropic, false) => ("anthropic", "rawPredict"),
                (_, true) => ("google", "streamGenerateContent"),
                (_, false) => ("google", "generateContent"),
            };
            let version = if versioned { "" } else { "/v1" };
            let place = format!("projects/{}/locations/{region}", cloud::escape(project));
            let model = cloud::escape(&target.model).replace("%40", "@");
            format!("{base}{version}/{place}/publishers/{publisher}/models/{model}:{method}")
        }
        Dialect::OpenAiChat | Dialect::OpenAiResponses => {
            let method = if target.dialect == Dialect::OpenAiChat {
                "/chat/completions"
            } else {
                "/responses"
            };
            let base = base.strip_suffix(method).unwrap_or(base);
            let version = match target.vendor {
                Vendor::Azure if base.is_empty() => "/openai/v1",
                Vendor::Azure if last == "openai" => "/v1",
                vendor if vendor.is_self_hosted() && base.is_empty() => "/v1",
                _ => "",
            };
            format!("{base}{version}{method}")
        }
        Dialect::Anthropic => {
            let root = base.strip_suffix("/v1/messages").or(base.strip_suffix("/v1"));
            format!("{}/v1/messages", root.unwrap_or(base))
        }
        Dialect::Gemini => {
            // Vertex AI has its version further up: `/v1/projects/…/publishers/google`.
            let version = if versioned || base.contains("/publishers/") { "" } else { "/v1beta" };
            let model = target.model.as_str();
            let named = ["models/", "tunedModels/"].iter().any(|kind| model.starts_with(kind));
            let model = if named { model.to_owned() } else { format!("models/{model}") };
            let model = model.replace('%', "%25").replace('\\', "%5C").replace("./", ".%2F");
            let method = if target.streaming { "streamGenerateContent" } else { "generateContent" };
            format!("{base}{version}/{model}:{method}")
        }
        Dialect::Bedrock => {
            let method = if target.streaming { "converse-stream" } else { "converse" };
            format!("{base}/model/{}/{method}", cloud::escape(&target.model))
        }
    };
    url.set_path(&path);
    url.set_fragment(None);
    if target.dialect == Dialect::Gemini && target.streaming {
        url.query_pairs_mut().append_pair("alt", "sse");
    }
    url
}
