//! Puts each of a response's citations on the part of its text that it supports.

use runstream_protocol::{Part, PartKind, Source};

use super::{Block, Content, ResponseBuilder};

impl Block {
    fn is_text(&self) -> bool {
        matches!(self.content, Content::Text)
    }
}

impl ResponseBuilder {
    /// Makes a whole part of each block of text that cites something.
    pub(super) fn attach_sources(&mut self) {
        let Some(sourcing) = self.sourcing.take() else { return };
        if sourcing.is_redacted {
            self.drop_copies();
        }
        let mut sources = sourcing.placed;
        if sources.is_empty() {
            return;
        }
        self.join_cited_blocks(&sources, sourcing.original.is_some());
        let mut texts =
            self.blocks.iter_mut().filter(|it| it.is_text() && !it.text.is_empty()).peekable();
        let mut end = 0;
        while let Some(block) = texts.next() {
            let (start, is_last) = (end, texts.peek().is_none());
            end += block.text.chars().count();
            // Words that still lie in two blocks belong to that which has their middle.
            let middle = |source: &Source| source.span().map(|it| (it.start + it.end).div_ceil(2));
            let own =
                sources.extract_if(.., |it| is_last || middle(it).is_some_and(|at| at <= end));
            let within = |at: usize| at.clamp(start, end) - start;
            let own = own.map(|source| {
                let span = source.span().map(|span| within(span.start)..within(span.end));
                source.with_span(span)
            });
            let own: Vec<_> = own.collect();
            if !own.is_empty() {
                block.content =
                    Content::Whole(Box::new(Part::cited(std::mem::take(&mut block.text), own)));
            }
        }
        if !sources.is_empty() {
            self.blocks.push(Block::whole(Part::cited("", sources)));
        }
    }

    /// Guardrails hold text back and so move it between blocks, whatever their providers' data.
    fn join_cited_blocks(&mut self, sources: &[Source], has_moved: bool) {
        let mut end = 0;
        self.blocks.dedup_by(|next, last| {
            let joint = if last.is_text() { end + last.text.chars().count() } else { end };
            let may_join = has_moved || last.provider.is_none() && next.provider.is_none();
            let mut spans = sources.iter().filter_map(Source::span);
            let joins = last.is_text()
                && next.is_text()
                && may_join
                && spans.any(|it| it.start < joint && joint < it.end);
            if joins {
                last.text += &next.text;
                last.provider = last.provider.take().or(next.provider.take());
            } else {
                end = joint;
            }
            joins
        });
    }

    /// Drops the provider's data wherever it may have a copy of what a guardrail has changed.
    fn drop_copies(&mut self) {
        for block in &mut self.blocks {
            match &mut block.content {
                Content::Text => block.provider = None,
                Content::Whole(part) if !matches!(part.kind, PartKind::File(_)) => {
                    part.provider = None
                }
                _ => {}
            }
        }
    }
}
