//! What to try, and in which order, when a provider refuses a conversation.
//!
//! A refusal's wording cannot be relied on to name its cause. So the request is sent again without
//! one suspect after another, those that lose least first. A refused request costs nothing, and the
//! first that is accepted is the step's real answer. Nothing is lost unless leaving it out helped.

use std::ops::Range;

use runstream_protocol::{Message, Role, SetAside};

use crate::ModelErrorKind;

/// Up to this many old files are tried one by one, as many new ones, and as many kinds of file.
const SINGLY: usize = 6;
/// Unanswered text is a suspect for a prompt's size if it is at least this part of it.
const LARGE_SHARE: u64 = 10;

/// One way to make the request smaller.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Reduction {
    /// Ask without these parts. They are set aside for good if the model answers.
    Without(Vec<SetAside>),
    /// Find out whether the provider takes the request without these parts, and throw the response
    /// away. It comes before a reduction that cannot be taken back.
    Probe { without: Vec<SetAside>, accepted: Vec<Reduction>, refused: Vec<Reduction> },
    /// Summarise the older steps.
    Compact,
}

/// A conversation that was refused.
pub(super) struct RefusedRequest<'a> {
    pub(super) view: &'a [Message],
    /// The place of the message that the run is to answer.
    pub(super) turn: usize,
    pub(super) window: Option<u64>,
    /// Earlier turns may be summarised or left out.
    pub(super) may_shorten: bool,
    pub(super) may_compact: bool,
}

impl RefusedRequest<'_> {
    /// The text of the message that the run is to answer is never left out, and nor are the calls
    /// that it has made, which the model would otherwise make again.
    pub(super) fn plan(&self, kind: ModelErrorKind) -> Vec<Reduction> {
        let mut plan = match kind {
            ModelErrorKind::ContextTooLong => self.for_size(),
            ModelErrorKind::ContentFilter => self.for_filter(),
            ModelErrorKind::InvalidRequest => self.for_anything(),
            ModelErrorKind::Quota => self.texts_by_size(self.large_abandoned()).into(),
            _ => self.for_failing_server(),
        };
        drop_repeats(&mut plan, &mut Vec::new());
        // A refusal that names no cause may be a fluke, and is believed when it has come twice.
        if kind == ModelErrorKind::InvalidRequest && !plan.is_empty() {
            plan.insert(0, Reduction::Without(Vec::new()));
        }
        plan
    }

    fn for_size(&self) -> Vec<Reduction> {
        let abandoned = self.abandoned();
        let mut plan = vec![Reduction::Without(self.files(abandoned.clone()))];
        plan.extend(self.texts_by_size(self.large_abandoned()));
        plan.push(Reduction::Without(self.content(abandoned.start..self.large_abandoned().end)));
        plan.push(Reduction::Without(self.files(0..self.turn.max(self.answered()))));

        let results = self.latest_results();
        let if_latest_is_too_large = vec![
            Reduction::Without(self.files(results.clone())),
            Reduction::Without(self.content(results.clone())),
            Reduction::Without([self.content(results), self.earlier_turns()].concat()),
        ];
        let latest = [self.turn..self.turn + 1, self.latest_step()];
        let size: u64 = latest.iter().map(|range| self.tokens(range.clone())).sum();
        let has_files = latest.iter().any(|range| !self.files(range.clone()).is_empty());
        if self.window.is_some_and(|window| size > window) {
            plan.extend(if_latest_is_too_large.into_iter().take(2));
        } else if has_files || size > self.tokens(0..self.view.len()) / 2 {
            plan.extend(self.probe(Vec::new(), self.shortenings(), if_latest_is_too_large));
        } else {
            plan.extend(self.shortenings());
        }
        plan
    }

    /// Each try shows the provider what it objects to once more, so there are few. All earlier turns
    /// go only if one was refused before too: this turn's message alone is then not the cause.
    fn for_filter(&self) -> Vec<Reduction> {
        let abandoned = self.abandoned();
        let was_refused_before = !abandoned.is_empty();
        let mut plan = vec![
            self.content(abandoned),
            self.content(self.latest_results()),
            self.last_exchange(),
        ];
        plan.extend(was_refused_before.then(|| self.earlier_turns()));
        plan.into_iter().map(Reduction::Without).collect()
    }

    fn for_anything(&self) -> Vec<Reduction> {
        let new_files = self.answered()..self.view.len();
        let (mut plan, signatures) =
            (self.files_by_age(), Reduction::Without(self.provider_data()));
        plan.insert(if self.files(new_files).is_empty() { 0 } else { plan.len() }, signatures);
        plan.extend(self.texts_by_size(self.abandoned()));
        let attached = [self.files(0..self.view.len()), self.provider_data()].concat();
        plan.push(Reduction::Without([attached.clone(), self.texts(self.abandoned())].concat()));

        let results = self.texts(self.latest_results());
        let all = [attached.clone(), results.clone(), self.earlier_turns()].concat();
        let mut if_older = self.shortenings();
        let is_result = |place: &usize| self.view[*place].role == Role::Tool;
        let old_results =
            (0..self.turn).filter(is_result).map(|message| SetAside::Text { message });
        if_older.insert(usize::from(self.may_compact), Reduction::Without(old_results.collect()));
        if_older.push(Reduction::Without([attached.clone(), self.earlier_turns()].concat()));
        let if_latest = vec![Reduction::Without(results), Reduction::Without(all)];
        plan.extend(self.probe(attached, if_older, if_latest));
        plan
    }

    /// Some servers fail, or hang up, on what they cannot take. That looks like an outage, so the
    /// whole request gets one more try once the server is known to be up.
    fn for_failing_server(&self) -> Vec<Reduction> {
        let without = [self.files(0..self.view.len()), self.texts(self.large_abandoned())].concat();
        if without.is_empty() {
            return Vec::new();
        }
        let mut accepted = self.files_by_age();
        accepted.extend(self.texts_by_size(self.large_abandoned()));
        accepted.push(Reduction::Without(without.clone()));
        drop_repeats(&mut accepted, &mut Vec::new());
        accepted.insert(0, Reduction::Without(Vec::new()));
        vec![Reduction::Probe { without, accepted, refused: Vec::new() }]
    }

    /// Tells whether the cause lies before the user's message and the latest step.
    fn probe(
        &self,
        also_without: Vec<SetAside>,
        mut accepted: Vec<Reduction>,
        mut refused: Vec<Reduction>,
    ) -> Vec<Reduction> {
        let older = [self.steps(self.turn + 1..self.latest_step().start), self.earlier_turns()];
        if older.iter().all(Vec::is_empty) {
            return [refused, accepted].concat();
        }
        let without = [also_without, older.concat()].concat();
        drop_repeats(&mut accepted, &mut Vec::new());
        drop_repeats(&mut refused, &mut vec![without.clone()]);
        match accepted.is_empty() {
            true => refused,
            false => vec![Reduction::Probe { without, accepted, refused }],
        }
    }

    /// A summary, and if none can be had, ever more of the earlier turns.
    fn shortenings(&self) -> Vec<Reduction> {
        let is_step = |place: &usize| self.view[*place].role != Role::Tool;
        let half = (self.turn / 2..self.turn).find(is_step).unwrap_or(self.turn);
        let spans = [self.steps(0..half), self.last_exchange(), self.earlier_turns()]
            .map(Reduction::Without);
        self.may_compact.then_some(Reduction::Compact).into_iter().chain(spans).collect()
    }

    /// Too many files are made few enough by leaving out the old ones, which the model has seen.
    fn files_by_age(&self) -> Vec<Reduction> {
        let (answered, end) = (self.answered(), self.view.len());
        let singly = |range: Range<usize>| {
            let files: Vec<_> = self.each_file(range).map(|one| group([one])).collect();
            if files.len() <= SINGLY { files } else { Vec::new() }
        };
        let has_new = self.each_file(answered..end).next().is_some();
        let mut tries = singly(0..answered);
        tries.extend(has_new.then(|| self.files(0..answered)));
        tries.extend(singly(answered..end));
        let mut kinds = Vec::new();
        for (.., kind) in self.each_file(0..end) {
            kinds.extend((!kinds.contains(&kind) && kinds.len() < SINGLY).then_some(kind));
        }
        tries.push(self.files(answered..end));
        let of_kind = |kind| group(self.each_file(0..end).filter(|file| file.2 == kind));
        tries.extend(kinds.into_iter().map(of_kind).chain([self.files(0..end)]));
        tries.into_iter().map(Reduction::Without).collect()
    }

    /// The largest text alone, and then all of them.
    fn texts_by_size(&self, range: Range<usize>) -> [Reduction; 2] {
        let largest = range.clone().max_by_key(|place| self.view[*place].estimated_tokens());
        let largest = largest.map_or(0..0, |place| place..place + 1);
        [largest, range].map(|range| Reduction::Without(self.texts(range)))
    }

    /// Where the messages begin that no model has answered.
    fn answered(&self) -> usize {
        let last = self.view.iter().rposition(|message| message.role == Role::Assistant);
        last.map_or(0, |place| place + 1)
    }

    /// What earlier turns left without an answer.
    fn abandoned(&self) -> Range<usize> {
        self.answered().min(self.turn)..self.turn
    }

    fn large_abandoned(&self) -> Range<usize> {
        let range = self.abandoned();
        let is_large = self.tokens(range.clone()) * LARGE_SHARE >= self.tokens(0..self.view.len());
        range.start..if is_large { range.end } else { range.start }
    }

    /// This turn's latest response, and all that follows it.
    fn latest_step(&self) -> Range<usize> {
        self.answered().saturating_sub(1).max(self.turn + 1).min(self.view.len())..self.view.len()
    }

    fn latest_results(&self) -> Range<usize> {
        let place = self.answered();
        let has_results = self.view.get(place).is_some_and(|message| message.role == Role::Tool);
        place..place + usize::from(has_results && place > self.turn)
    }

    fn tokens(&self, range: Range<usize>) -> u64 {
        self.view[range].iter().map(Message::estimated_tokens).sum()
    }

    fn each_file(&self, range: Range<usize>) -> impl Iterator<Item = (usize, usize, &str)> {
        range.flat_map(|message| {
            let files = self.view[message].files().enumerate();
            files.map(move |(number, file)| (message, number, file.media_type.as_str()))
        })
    }

    fn files(&self, range: Range<usize>) -> Vec<SetAside> {
        group(self.each_file(range))
    }

    fn texts(&self, range: Range<usize>) -> Vec<SetAside> {
        let said = range.filter(|place| self.view[*place].role != Role::System);
        said.map(|message| SetAside::Text { message }).collect()
    }

    fn content(&self, range: Range<usize>) -> Vec<SetAside> {
        [self.texts(range.clone()), self.files(range)].concat()
    }

    fn provider_data(&self) -> Vec<SetAside> {
        let mut parts = self.view.iter().flat_map(|message| &message.parts);
        parts
            .any(|part| part.provider.is_some())
            .then_some(SetAside::ProviderData)
            .into_iter()
            .collect()
    }

    fn steps(&self, Range { start, end }: Range<usize>) -> Vec<SetAside> {
        let mut span = self.view.get(start..end).into_iter().flatten();
        let wanted = self.may_shorten && span.any(|message| message.role != Role::System);
        wanted.then_some(SetAside::Messages { start, end }).into_iter().collect()
    }

    /// The latest message that got an answer, and all from there to this turn.
    fn last_exchange(&self) -> Vec<SetAside> {
        let is_question = |place: &usize| self.view[*place].role == Role::User;
        self.steps((0..self.abandoned().start).rfind(is_question).unwrap_or(0)..self.turn)
    }

    fn earlier_turns(&self) -> Vec<SetAside> {
        self.steps(0..self.turn)
    }
}

/// One entry for each message, from its files' places in order.
pub(super) fn group<T>(places: impl IntoIterator<Item = (usize, usize, T)>) -> Vec<SetAside> {
    let mut grouped = Vec::new();
    for (place, number, _) in places {
        match grouped.last_mut() {
            Some(SetAside::Files { message, files }) if *message == place => files.push(number),
            _ => grouped.push(SetAside::Files { message: place, files: vec![number] }),
        }
    }
    grouped
}

/// Leaves out the tries that would send a request which has been refused already.
fn drop_repeats(plan: &mut Vec<Reduction>, tried: &mut Vec<Vec<SetAside>>) {
    plan.retain(|reduction| match reduction {
        Reduction::Without(parts) if parts.is_empty() || tried.contains(parts) => false,
        Reduction::Without(parts) => {
            tried.push(parts.clone());
            true
        }
        _ => true,
    });
}
