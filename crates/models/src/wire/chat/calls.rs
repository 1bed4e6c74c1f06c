//! Sorts fragments of tool calls into calls. Servers repeat, omit and reuse both index and id, so
//! each is only a hint.

use std::{
    collections::{BTreeMap, HashMap},
    mem::take,
};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::wire::{Output, json::Str};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fragment<'a> {
    pub(super) index: Option<i64>,
    #[serde(borrow)]
    id: Str<'a>,
    function: Option<Function<'a>>,
    /// Where Gemini's compatible API puts a thought signature.
    extra_content: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Function<'a> {
    #[serde(borrow)]
    name: Str<'a>,
    /// JSON text in a string, or on some servers the object itself.
    arguments: Option<&'a RawValue>,
}

impl Fragment<'_> {
    /// One that says nothing but its index.
    pub(super) fn at(index: Option<i64>) -> Self {
        Self { index, ..Self::default() }
    }

    pub(super) fn arguments(&self) -> serde_json::Result<String> {
        match self.function.as_ref().and_then(|it| it.arguments).map_or("", RawValue::get) {
            string if string.starts_with('"') => serde_json::from_str(string),
            object => Ok(object.to_owned()),
        }
    }

    /// Its arguments as they stand between their quotes, if it has only them and its index.
    pub(super) fn only_arguments(&self) -> Option<&str> {
        let Self {
            index: _,
            id,
            function: Some(Function { name, arguments }),
            extra_content: None,
        } = self
        else {
            return None;
        };
        let quoted = arguments.filter(|_| id.is_empty() && name.is_empty())?.get();
        quoted.strip_prefix('"')?.strip_suffix('"')
    }
}

#[derive(Default)]
pub(super) struct Calls {
    calls: Vec<Call>,
    by_index: BTreeMap<i64, usize>,
    by_id: HashMap<String, usize>,
    latest: Option<usize>,
}

#[derive(Default)]
struct Call {
    id: String,
    name: String,
    extra_content: Option<Box<Value>>,
    /// Set once the name is known.
    block: Option<usize>,
    /// Arguments that came before the name.
    early: String,
    nesting: Nesting,
}

impl Calls {
    pub(super) fn push(&mut self, fragment: Fragment<'_>, arguments: String, output: &mut Output) {
        let Fragment { index, id, function, extra_content } = fragment;
        let name = function.unwrap_or_default().name;
        let place = self.continued(index, &id, &name, &arguments).unwrap_or_else(|| {
            self.calls.push(Call::default());
            self.calls.len() - 1
        });
        self.latest = Some(place);
        self.by_index.extend(index.map(|index| (index, place)));

        let call = &mut self.calls[place];
        let mut has_news = extra_content.is_some();
        call.extra_content = extra_content.or(call.extra_content.take());
        if call.id.is_empty() && !id.is_empty() {
            (call.id, has_news) = (id.into_string(), true);
            self.by_id.insert(call.id.clone(), place);
        }
        call.nesting.read(&arguments);
        match call.block {
            Some(block) => {
                if has_news {
                    call.describe(block, output);
                }
                output.input(block, arguments);
            }
            None => {
                call.early.push_str(&arguments);
                if let Some(name) = name.filled() {
                    call.name = name;
                    call.open(output);
                }
            }
        }
    }

    /// The call that a fragment belongs to; `None` if it starts one.
    fn continued(
        &self,
        index: Option<i64>,
        id: &str,
        name: &str,
        arguments: &str,
    ) -> Option<usize> {
        let placed = index.map_or(self.latest, |index| self.by_index.get(&index).copied());
        let known = if id.is_empty() { None } else { self.by_id.get(id).copied() };
        let is_nameless_sequel = |place: &usize| {
            name.is_empty() && !arguments.is_empty() && self.calls[*place].nesting.depth > 0
        };
        let Some(place) = placed else {
            // A new index starts a call, unless the fragment can only be the rest of another.
            let unnamed = known.filter(|_| name.is_empty());
            return unnamed.or(self.latest.filter(|_| id.is_empty()).filter(is_nameless_sequel));
        };
        let call = &self.calls[place];
        if !id.is_empty() && !call.id.is_empty() && id != call.id {
            return known.or(placed.filter(is_nameless_sequel));
        }
        let is_identified = index.is_some() && !id.is_empty() && id == call.id;
        let starts_again = call.nesting.is_whole() && arguments.trim_start().starts_with('{');
        let is_another =
            !name.is_empty() && call.block.is_some() && (name != call.name || starts_again);
        let is_repeat = is_identified && (name == call.name || !call.nesting.is_whole());
        (is_repeat || !is_another).then_some(place)
    }

    /// Reports calls that never got a name, so that the model hears of its mistake.
    pub(super) fn flush(&mut self, output: &mut Output) {
        for call in self.calls.iter_mut().filter(|call| !call.early.is_empty()) {
            call.open(output);
        }
    }
}

impl Call {
    fn open(&mut self, output: &mut Output) {
        let block = output.call(self.name.clone());
        self.block = Some(block);
        self.describe(block, output);
        output.input(block, take(&mut self.early));
    }

    fn describe(&self, block: usize, output: &mut Output) {
        let id = Some(&self.id).filter(|id| !id.is_empty());
        output.data(block, json!({"id": id, "extra_content": self.extra_content}));
    }
}

/// Follows the braces of JSON text without keeping it.
#[derive(Default)]
struct Nesting {
    depth: usize,
    opened: bool,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    fn read(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if take(&mut self.escaped) => {}
                b'"' => self.in_string = !self.in_string,
                b'\\' => self.escaped = true,
                _ if self.in_string => {}
                b'{' => (self.depth, self.opened) = (self.depth + 1, true),
                b'}' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    fn is_whole(&self) -> bool {
        self.opened && self.depth == 0
    }
}
