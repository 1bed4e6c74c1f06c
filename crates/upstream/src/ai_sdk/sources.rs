//! Sources and files, between the format's shapes and ours.

use runstream_agent::{Span, UpstreamEvent};
use runstream_protocol::{File, Source};
use serde_json::{Value, json};

use super::type_of;

fn source(fields: &Value, quote: &Value) -> Box<Source> {
    let [url, title, quote] = [&fields["url"], &fields["title"], quote].map(Value::as_str);
    Box::new(Source::new(url.unwrap_or(""), title.unwrap_or(""), quote.unwrap_or("")))
}

/// What a chunk for a source or a file says. A file at an address stays data: nothing is fetched.
pub(super) fn event_of(chunk: &Value) -> Option<UpstreamEvent> {
    match type_of(chunk) {
        "source-url" | "source-document" => {
            Some(UpstreamEvent::Source { source: source(chunk, &Value::Null), span: Span::All })
        }
        "file" => {
            Some(UpstreamEvent::Part(Box::new(File::from_data_url(chunk["url"].as_str()?)?.into())))
        }
        _ => None,
    }
}

/// The citations of a `text-end`, whose part began at the byte `from` of the response's text.
pub(super) fn citations(chunk: &Value, from: usize) -> impl Iterator<Item = UpstreamEvent> {
    chunk["citations"].as_array().into_iter().flatten().map(move |citation| {
        let at = |field: &str| citation[field].as_u64().map(|at| at as usize);
        let span = match (at("startIndex"), at("endIndex")) {
            (Some(start), Some(end)) => Span::Utf16 { from, range: start..end },
            _ => Span::All,
        };
        UpstreamEvent::Source { source: source(&citation["source"], &citation["citedText"]), span }
    })
}

/// A source's kind, `url` or `document`, and its fields. The format wants a document's media type,
/// which providers do not tell.
fn fields_of(source: &Source) -> (&'static str, Value) {
    match (source.link(), &source.title) {
        (Some(url), Some(title)) => ("url", json!({"url": url, "title": title})),
        (Some(url), None) => ("url", json!({"url": url})),
        (None, _) => ("document", json!({"mediaType": "text/plain", "title": source.label()})),
    }
}

fn id_of(source: &Source) -> &str {
    source.link().unwrap_or(source.label())
}

/// A source as a chunk, which is also its part.
pub fn source_chunk(source: &Source) -> Value {
    let (kind, mut chunk) = fields_of(source);
    (chunk["type"], chunk["sourceId"]) = (format!("source-{kind}").into(), id_of(source).into());
    chunk
}

/// One of a text part's `citations`. The source's place must be in UTF-16 code units already.
pub fn citation(source: &Source) -> Value {
    let (kind, mut fields) = fields_of(source);
    (fields["type"], fields["sourceType"]) = ("source".into(), kind.into());
    fields["id"] = id_of(source).into();
    let mut citation = json!({"source": fields});
    if let Some(span) = source.span() {
        (citation["startIndex"], citation["endIndex"]) = (span.start.into(), span.end.into());
    }
    if let Some(quote) = &source.quote {
        citation["citedText"] = quote.as_str().into();
    }
    citation
}
