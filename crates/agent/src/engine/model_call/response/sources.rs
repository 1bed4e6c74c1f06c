//! A response's sources, its files, and the calls that its provider ran.
//!
//! With no guardrail on the answer, a source is placed and shown as it comes. With one, the text is
//! final only at the end, and so are the places in it.

use std::{collections::HashMap, ops::Range};

use runstream_protocol::{EventKind, Part, PartKind, ProviderToolResult, Source};

use super::{
    AttemptError, Content, MAX_RESPONSE_BYTES, ResponseBuilder,
    rewrite::{Original, Rewrite},
    too_large,
};
use crate::{
    Span, Stage,
    excerpt::clip,
    guardrail::{Checks, Guards},
    ids::new_call_id,
    nesting::{MAX_NESTING, nests_too_deep},
};

/// Later citations of a response are left out, as are later findings of a call.
const MAX_CITATIONS: usize = 1024;
const MAX_FINDINGS: usize = 100;
/// A longer address is left out. Titles, quotes and outputs are cut.
const MAX_URL_BYTES: usize = 4096;
const MAX_TITLE_BYTES: usize = 512;
const MAX_QUOTE_BYTES: usize = 2048;
const MAX_OUTPUT_BYTES: usize = 16 << 10;

/// What few responses need.
#[derive(Default)]
pub(super) struct Sourcing {
    /// Present if guardrails may change the text.
    pub(super) original: Option<Original>,
    waiting: Vec<(Source, Span)>,
    /// Their places are counted in all of the shown text.
    pub(super) placed: Vec<Source>,
    /// A result that guardrails have yet to see.
    unscreened: Option<Box<Part>>,
    /// A guardrail has changed something of which the provider's data may have a copy.
    pub(super) is_redacted: bool,
    file_bytes: usize,
}

impl Sourcing {
    pub(super) fn for_checks(checks: &Checks) -> Option<Box<Self>> {
        let keeping = || Self { original: Some(Original::default()), ..Self::default() };
        (!checks.is_empty()).then(|| Box::new(keeping()))
    }
}

/// `None` if nothing is left to show. An address that is no link can still serve as a title.
fn tidy(source: Source) -> Option<Source> {
    let cut = |mut text: String, most: usize| {
        text.truncate(text.floor_char_boundary(most));
        text
    };
    let is_link = source.link().is_some_and(|url| url.len() <= MAX_URL_BYTES);
    let mut source = source.with_span(None);
    let other = source.url.take_if(|_| !is_link);
    source.title = source.title.or(other).map(|title| cut(title, MAX_TITLE_BYTES));
    source.quote = source.quote.map(|quote| cut(quote, MAX_QUOTE_BYTES));
    Some(source).filter(|source| !source.label().is_empty())
}

/// Checks the texts of sources, each only once.
struct SourceScreen<'a> {
    checks: &'a Checks,
    stage: Stage<'a>,
    known: HashMap<String, Option<String>>,
    has_changed: bool,
}

impl<'a> SourceScreen<'a> {
    fn new(checks: &'a Checks, stage: Stage<'a>) -> Self {
        Self { checks, stage, known: HashMap::new(), has_changed: false }
    }

    /// A text that is blocked is left out. So is an address that is changed, which leads nowhere.
    async fn check(&mut self, mut source: Source) -> Option<Source> {
        let url = source.url.clone();
        for field in [&mut source.url, &mut source.title, &mut source.quote] {
            let Some(text) = field.take() else { continue };
            *field = match self.known.get(&text) {
                Some(checked) => checked.clone(),
                None => self.checks.text(text.clone(), self.stage).await.ok(),
            };
            self.has_changed |= field.as_ref() != Some(&text);
            self.known.insert(text, field.clone());
        }
        source.url = source.url.filter(|checked| Some(checked) == url.as_ref());
        tidy(source)
    }
}

impl ResponseBuilder {
    fn sourcing(&mut self) -> &mut Sourcing {
        self.sourcing.get_or_insert_default()
    }

    pub(super) fn cite(&mut self, source: Source, span: Span) {
        let sourcing = self.sourcing();
        if sourcing.waiting.len() + sourcing.placed.len() >= MAX_CITATIONS {
            return;
        }
        sourcing.waiting.push((source, span));
        if self.checks.is_empty() && self.stops.is_none() {
            let waiting = std::mem::take(&mut self.sourcing().waiting);
            self.place(
                waiting.into_iter().filter_map(|(source, span)| Some((tidy(source)?, span))),
            );
        }
    }

    /// Checks and places the sources that have waited for the text to be final.
    pub(super) async fn release_sources(&mut self) {
        let waiting = std::mem::take(&mut self.sourcing().waiting);
        let (mut screen, mut passed) = (SourceScreen::new(&self.checks, Stage::Answer), Vec::new());
        for (source, span) in waiting {
            passed.extend(screen.check(source).await.map(|source| (source, span)));
        }
        let has_changed = screen.has_changed;
        self.sourcing().is_redacted |= has_changed;
        self.place(passed);
    }

    pub(super) fn has_waiting_sources(&self) -> bool {
        self.sourcing.as_ref().is_some_and(|sourcing| !sourcing.waiting.is_empty())
    }

    fn place(&mut self, sources: impl IntoIterator<Item = (Source, Span)>) {
        let texts = self.blocks.iter().filter(|block| matches!(block.content, Content::Text));
        let shown: String = texts.map(|block| block.text.as_str()).collect();
        let sourcing = self.sourcing.get_or_insert_default();
        let written = sourcing.original.as_ref().map(|original| original.text(&shown));
        let rewrite = written.as_ref().map(|written| Rewrite::new(written, &shown));
        let locate = |bytes: Range<usize>| {
            let bytes = rewrite.as_ref().map_or(Some(bytes.clone()), |it| it.range(bytes))?;
            let start = shown[..bytes.start].chars().count();
            Some(start..start + shown[bytes].chars().count())
        };
        for (source, span) in sources {
            let room = MAX_CITATIONS.saturating_sub(sourcing.placed.len());
            let found = span.find(written.as_deref().unwrap_or(&shown)).into_iter().take(room);
            let mut places: Vec<_> = found.filter_map(locate).map(Some).collect();
            places.extend((places.is_empty() && room > 0).then_some(None));
            for place in places {
                let source = source.clone().with_span(place);
                sourcing.placed.push(source.clone());
                self.events.push_back(EventKind::new_source_cited(Box::new(source)));
            }
        }
    }

    /// A result goes no further until [`Self::screen_result`] has been called.
    pub(super) fn take_part(&mut self, mut part: Box<Part>) -> Result<(), AttemptError> {
        let too_deep = || too_large(format!("{MAX_NESTING} levels of JSON in a block"));
        if part.provider.as_ref().is_some_and(|provider| nests_too_deep(&provider.data)) {
            return Err(too_deep());
        }
        if let Some(last) = self.blocks.len().checked_sub(1) {
            self.end_reasoning(last)?;
        }
        match &mut part.kind {
            PartKind::File(file) => {
                self.sourcing().file_bytes += file.data.len();
                if self.sourcing().file_bytes > MAX_RESPONSE_BYTES {
                    return Err(too_large(format!("{} MiB of files", MAX_RESPONSE_BYTES >> 20)));
                }
            }
            PartKind::ProviderToolCall(call) if nests_too_deep(&call.arguments) => {
                return Err(too_deep());
            }
            PartKind::ProviderToolCall(call) if call.call_id.as_str().is_empty() => {
                call.call_id = new_call_id();
            }
            PartKind::ProviderToolCall(_) => {}
            PartKind::ProviderToolResult(result) => {
                self.identify(result);
                self.sourcing().unscreened = Some(part);
                return Ok(());
            }
            _ => return Ok(()),
        }
        self.events.extend(part.provider_event());
        self.add_part(*part)
    }

    fn identify(&self, result: &mut ProviderToolResult) {
        if !result.call_id.as_str().is_empty() {
            return;
        }
        let mut open = Vec::new();
        for part in self.whole_parts() {
            match &part.kind {
                PartKind::ProviderToolCall(it) if it.tool == result.tool => open.push(&it.call_id),
                PartKind::ProviderToolResult(it) => open.retain(|id| **id != it.call_id),
                _ => {}
            }
        }
        result.call_id = open.first().map_or_else(new_call_id, |id| (*id).clone());
    }

    pub(super) fn whole_parts(&self) -> impl Iterator<Item = &Part> {
        self.blocks.iter().filter_map(|block| match &block.content {
            Content::Whole(part) => Some(&**part),
            _ => None,
        })
    }

    pub(crate) fn has_unscreened_result(&self) -> bool {
        self.sourcing.as_ref().is_some_and(|sourcing| sourcing.unscreened.is_some())
    }

    /// The model has seen the result already. Guardrails decide what the log has of it.
    pub(crate) async fn screen_result(&mut self, guards: &Guards) -> Result<(), AttemptError> {
        let Some(mut part) = self.sourcing().unscreened.take() else { return Ok(()) };
        let PartKind::ProviderToolResult(result) = &mut part.kind else { return Ok(()) };
        let ProviderToolResult { tool, output, is_error, sources, .. } = &mut **result;
        let (checks, stage) = (guards.tool_output(tool), Stage::ToolOutput(tool));
        let mut screen = SourceScreen::new(&checks, stage);
        for source in std::mem::take(sources).into_iter().take(MAX_FINDINGS) {
            sources.extend(screen.check(source).await);
        }
        let checked = match checks.text(output.clone(), stage).await {
            Ok(checked) => checked,
            Err(why) => {
                (*is_error, *sources) = (true, Vec::new());
                format!("The call ran, and a guardrail blocked its output: {why}")
            }
        };
        self.sourcing().is_redacted |= screen.has_changed || checked != *output;
        *output = clip(checked, MAX_OUTPUT_BYTES, 0);
        self.events.extend(part.provider_event());
        self.add_part(*part)
    }
}
