//! What an answer rests on: its sources, and the calls that its provider ran.

use std::{collections::HashSet, ops::Range};

use derive_new::new;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CallId, EventKind, Message, Part, PartKind, is_default};

/// A page or document that a text cites, or that a search found. All of it is untrusted text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Source {
    /// Where it is on the web. A run logs only `http` and `https` addresses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The page's title, or the document's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The words of it that are cited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
    /// Where the words that it supports begin, in Unicode code points. Absent if it supports the
    /// text as a whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<usize>,
    /// Where they end. If that is at `start`, it marks a place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<usize>,
}

impl Source {
    /// A source with these details. One that is empty is left out.
    pub fn new(url: &str, title: &str, quote: &str) -> Self {
        let filled = |text: &str| (!text.trim().is_empty()).then(|| text.to_owned());
        Self { url: filled(url), title: filled(title), quote: filled(quote), ..Self::default() }
    }

    /// Its address, if that is safe to make a link of: `http` or `https`, with no hidden characters.
    pub fn link(&self) -> Option<&str> {
        let url = self.url.as_deref()?;
        let (scheme, rest) = url.split_once("://")?;
        let is_web = ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web));
        let is_hidden = |c: char| {
            c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        (is_web && !rest.is_empty() && !rest.contains(is_hidden)).then_some(url)
    }

    /// Its title, or else its address or its quote.
    pub fn label(&self) -> &str {
        [&self.title, &self.url, &self.quote].into_iter().flatten().next().map_or("", |it| it)
    }

    /// The code points that it supports, unless that is the text as a whole.
    pub fn span(&self) -> Option<Range<usize>> {
        Some(self.start?..self.end?).filter(|span| span.start <= span.end)
    }

    /// The same source, for these code points.
    #[must_use]
    pub fn with_span(self, span: Option<Range<usize>>) -> Self {
        let (start, end) = span.map(|span| (span.start, span.end)).unzip();
        Self { start, end, ..self }
    }

    /// The same source, once that many code points have been put before its text.
    #[must_use]
    pub fn after(self, before: usize) -> Self {
        let shift = |at: usize| at.saturating_add(before);
        let span = self.span().map(|span| shift(span.start)..shift(span.end));
        self.with_span(span)
    }

    /// The words of `text` that it supports.
    pub fn supported<'a>(&self, text: &'a str) -> &'a str {
        let Some(span) = self.span() else { return text };
        let byte = |at: usize| text.char_indices().nth(at).map_or(text.len(), |(byte, _)| byte);
        &text[byte(span.start)..byte(span.end)]
    }

    /// The first citation of each page or document, in order.
    pub fn distinct(sources: &[Self]) -> impl Iterator<Item = &Self> {
        let mut seen = HashSet::new();
        sources.iter().filter(move |it| seen.insert(it.url.as_deref().unwrap_or(it.label())))
    }
}

/// A call that the model's provider runs itself, such as a web search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ProviderToolCall {
    /// The provider's id for the call, or the runtime's if it gave none.
    #[new(into)]
    pub call_id: CallId,
    /// `web_search`, `web_fetch`, `code_execution`, `image_generation`, or the provider's own name.
    #[new(into)]
    pub tool: String,
    /// A JSON object. It is empty if the provider does not tell.
    pub arguments: Value,
}

/// What came of a call that the provider ran. It may be in a later response than its call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ProviderToolResult {
    /// The call.
    #[new(into)]
    pub call_id: CallId,
    /// The tool's name.
    #[new(into)]
    pub tool: String,
    /// What can be read of its output, or why it failed. Often empty.
    #[new(into)]
    pub output: String,
    /// The call failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_error: bool,
    /// What it found or read. The answer need not cite all of it.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
}

impl ProviderToolResult {
    /// Its output and sources as one value, for a format in which a result is just that.
    #[doc(hidden)]
    pub fn to_json(&self) -> Value {
        serde_json::json!({"output": self.output, "sources": self.sources})
    }
}

impl From<ProviderToolCall> for Part {
    fn from(call: ProviderToolCall) -> Self {
        PartKind::ProviderToolCall(Box::new(call)).into()
    }
}

impl From<ProviderToolResult> for Part {
    fn from(result: ProviderToolResult) -> Self {
        PartKind::ProviderToolResult(Box::new(result)).into()
    }
}

impl Part {
    /// A text part with the sources that it cites.
    pub fn cited(text: impl Into<String>, sources: Vec<Source>) -> Self {
        PartKind::Text { text: text.into(), sources }.into()
    }

    /// The provisional event that shows it, if it is a provider's call or the result of one.
    #[doc(hidden)]
    pub fn provider_event(&self) -> Option<EventKind> {
        match &self.kind {
            PartKind::ProviderToolCall(call) => {
                Some(EventKind::new_provider_tool_called(call.clone()))
            }
            PartKind::ProviderToolResult(result) => {
                Some(EventKind::new_provider_tool_completed(result.clone()))
            }
            _ => None,
        }
    }
}

impl Message {
    /// What its text cites, with places counted in [`Message::text`].
    pub fn sources(&self) -> Vec<Source> {
        let (mut all, mut uncounted, mut before) = (Vec::new(), Vec::<&str>::new(), 0);
        for part in &self.parts {
            let PartKind::Text { text, sources } = &part.kind else { continue };
            if !sources.is_empty() {
                before += uncounted.drain(..).map(|it| it.chars().count()).sum::<usize>();
                all.extend(sources.iter().map(|source| source.clone().after(before)));
            }
            uncounted.push(text);
        }
        all
    }
}
