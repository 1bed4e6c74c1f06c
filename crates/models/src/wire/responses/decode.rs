use runstream_agent::ModelErrorKind;
use runstream_protocol::Finish;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::hosted;
use crate::wire::{
    Decoder, Fault, Flow, Output,
    json::{Str, list, string, value},
    openai,
    pattern::{Match, Pattern},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Str<'a>,
    output_index: Option<u64>,
    item_id: Str<'a>,
    delta: Str<'a>,
    arguments: Str<'a>,
    item: Option<&'a RawValue>,
    annotation: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Message,
    Reasoning,
    Call,
    /// Run by the provider.
    Other,
}

struct Item {
    kind: Kind,
    index: Option<u64>,
    id: String,
    call_id: String,
    /// Set once the item has been announced.
    block: Option<usize>,
    /// Arguments that came before the call's name.
    early: String,
    /// Its content has been given out, so the copy in its closing event is not.
    has_content: bool,
    done: bool,
    /// The byte of the response's text at which a message begins.
    from: usize,
    /// Those that have streamed, which count unless the closing event has its own.
    annotations: Vec<Value>,
}

#[derive(Default)]
pub(crate) struct ResponsesDecoder {
    /// With the index of the item.
    pattern: Pattern<(Kind, u64)>,
    items: Vec<Item>,
    refused: bool,
}

impl Decoder for ResponsesDecoder {
    fn familiar_event(&mut self, data: &[u8], output: &mut Output) -> bool {
        let Some(Match { meaning: (kind, index), text, .. }) = self.pattern.read(data) else {
            return false;
        };
        let item = self.items.iter_mut().rfind(|it| it.kind == kind && it.index == Some(index));
        item.map(|item| item.add(text, output)).is_some()
    }

    fn event(&mut self, data: &str, output: &mut Output) -> Result<Flow, Fault> {
        if data == "[DONE]" {
            return Ok(Flow::End);
        }
        let event: Event<'_> = serde_json::from_str(data)?;
        Fault::check(event.error)?;
        let (index, id) = (event.output_index, &*event.item_id);
        match event.kind.strip_prefix("response.").unwrap_or(&event.kind) {
            "output_text.delta" => self.delta(Kind::Message, data, event, output),
            "output_text.annotation.added" => {
                self.item(Kind::Message, index, id).annotations.push(value(event.annotation)?);
            }
            "refusal.delta" => {
                self.refused = true;
                self.item(Kind::Message, index, id).add(event.delta.into_string(), output);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                self.delta(Kind::Reasoning, data, event, output);
            }
            "function_call_arguments.delta" => self.delta(Kind::Call, data, event, output),
            "function_call_arguments.done" => {
                self.item(Kind::Call, index, id).fill(|| event.arguments.into_string(), output);
            }
            "output_item.added" => self.added(index, &value(event.item)?, output),
            "output_item.done" => {
                let whole = value(event.item)?;
                let place = self.place(kind(&whole), index, string(&whole["id"]));
                self.done(place, whole, output);
            }
            status @ ("completed" | "done" | "incomplete" | "failed" | "cancelled") => {
                self.response(status, value(event.response)?, output)?;
                return Ok(Flow::End);
            }
            "error" => return Err(Fault::Reported(data.to_owned())),
            _ => {}
        }
        Ok(Flow::More)
    }

    fn document(&mut self, body: &str, output: &mut Output) -> Result<(), Fault> {
        let response: Value = serde_json::from_str(body)?;
        if response["output"].is_array() || !response["error"].is_null() {
            self.response("completed", response, output)?;
        }
        Ok(())
    }

    fn flush(&mut self, output: &mut Output) {
        self.items.iter_mut().for_each(|item| item.cite(&[], output));
    }
}

impl ResponsesDecoder {
    fn delta(&mut self, kind: Kind, data: &str, event: Event<'_>, output: &mut Output) {
        if let Some(index) = event.output_index {
            self.pattern.learn(data, &event.delta, (kind, index));
        }
        self.item(kind, event.output_index, &event.item_id).add(event.delta.into_string(), output);
    }

    fn item(&mut self, kind: Kind, index: Option<u64>, id: &str) -> &mut Item {
        let place = self.place(kind, index, id);
        &mut self.items[place]
    }

    /// Some servers change an item's id from event to event, and others give no index.
    fn place(&mut self, kind: Kind, index: Option<u64>, id: &str) -> usize {
        let latest = |test: &dyn Fn(&Item) -> bool| {
            self.items.iter().rposition(|item| item.kind == kind && test(item))
        };
        let found = match index {
            Some(_) => latest(&|item| item.index == index),
            None => latest(&|item| !id.is_empty() && item.id == id),
        };
        found
            .or_else(|| latest(&|item| !item.done && (index.is_none() || item.index.is_none())))
            .unwrap_or_else(|| self.push(kind, index, id))
    }

    fn push(&mut self, kind: Kind, index: Option<u64>, id: &str) -> usize {
        let (id, call_id, early) = (id.to_owned(), String::new(), String::new());
        self.items.push(Item {
            kind,
            index,
            id,
            call_id,
            block: None,
            early,
            has_content: false,
            done: false,
            from: 0,
            annotations: Vec::new(),
        });
        self.items.len() - 1
    }

    fn added(&mut self, index: Option<u64>, start: &Value, output: &mut Output) {
        let place = self.push(kind(start), index, string(&start["id"]));
        let item = &mut self.items[place];
        match item.kind {
            // Reasoning may be all encrypted, and closed only at the end, yet must keep its place.
            Kind::Reasoning => item.open_reasoning(output),
            Kind::Call if !string(&start["name"]).is_empty() => item.open_call(start, output),
            Kind::Other => item.has_content = hosted::announce(start, output),
            _ => {}
        }
    }

    fn done(&mut self, place: usize, mut whole: Value, output: &mut Output) {
        let item = &mut self.items[place];
        if std::mem::replace(&mut item.done, true) {
            return;
        }
        let texts = |field: &str| -> String {
            list(&whole[field])
                .iter()
                .flat_map(|part| [string(&part["text"]), string(&part["refusal"])])
                .collect()
        };
        let data = match item.kind {
            Kind::Other => return hosted::item(whole, item.has_content, output),
            Kind::Message => {
                self.refused |=
                    list(&whole["content"]).iter().any(|part| part["type"] == "refusal");
                item.fill(|| texts("content"), output);
                item.cite(list(&whole["content"]), output);
                json!({"item": whole["id"], "phase": whole["phase"]})
            }
            Kind::Call => {
                if item.block.is_none() {
                    item.open_call(&whole, output);
                }
                let arguments = &whole["arguments"];
                item.fill(
                    || {
                        if arguments.is_object() {
                            arguments.to_string()
                        } else {
                            string(arguments).into()
                        }
                    },
                    output,
                );
                let id = whole["call_id"].as_str().unwrap_or(&item.call_id);
                json!({"id": id, "item": whole["id"], "namespace": whole["namespace"]})
            }
            Kind::Reasoning => {
                item.fill(
                    || {
                        Some(texts("content"))
                            .filter(|text| !text.is_empty())
                            .unwrap_or_else(|| texts("summary"))
                    },
                    output,
                );
                if item.block.is_none() {
                    item.open_reasoning(output);
                }
                if string(&whole["encrypted_content"]).is_empty() {
                    // Nothing seals the text, so the part's own copy is the one to send back.
                    json!({"id": whole["id"], "readable": !list(&whole["content"]).is_empty()})
                } else {
                    let [id, summary, content, sealed] =
                        ["id", "summary", "content", "encrypted_content"]
                            .map(|field| whole[field].take());
                    json!({"id": id, "summary": summary, "content": content,
                        "encrypted_content": sealed})
                }
            }
        };
        let Some(block) = item.block else { return };
        output.data(block, data);
        // Some servers call every item completed, so a call with no arguments proves nothing.
        if item.kind != Kind::Call || item.has_content && whole["status"] != "incomplete" {
            output.end(block);
        }
    }

    fn response(
        &mut self,
        event: &str,
        mut response: Value,
        output: &mut Output,
    ) -> Result<(), Fault> {
        self.add_missed_items(
            response.get_mut("output").map(Value::take).unwrap_or_default(),
            output,
        );
        output.usage(openai::usage(&response["usage"]));
        if response["error"].is_string()
            || response["error"].as_object().is_some_and(|error| !error.is_empty())
        {
            return Err(Fault::Reported(response["error"].to_string()));
        }
        let status = response["status"]
            .as_str()
            .filter(|_| matches!(event, "completed" | "done"))
            .unwrap_or(event);
        output.finish = Some(match status {
            "failed" | "cancelled" | "queued" | "in_progress" => {
                return Err(Fault::GaveUp(
                    ModelErrorKind::Server,
                    format!("its status is {status}"),
                ));
            }
            "incomplete" if response["incomplete_details"]["reason"] == "content_filter" => {
                Finish::Refusal
            }
            "incomplete" => Finish::Length,
            _ if self.refused => Finish::Refusal,
            _ => Finish::Stop,
        });
        Ok(())
    }

    /// The final list may be empty or have new ids, so its items are paired with the streamed ones
    /// by their order within each kind, and only fill in what the stream left out.
    fn add_missed_items(&mut self, listed: Value, output: &mut Output) {
        let Value::Array(listed) = listed else { return };
        let mut next = [0; 4];
        for whole in listed {
            let kind = kind(&whole);
            let from = next[kind as usize];
            let streamed = self.items[from..].iter().position(|item| item.kind == kind);
            let place = streamed.map_or_else(|| self.push(kind, None, ""), |offset| from + offset);
            next[kind as usize] = place + 1;
            self.done(place, whole, output);
        }
    }
}

impl Item {
    fn add(&mut self, text: String, output: &mut Output) {
        if text.is_empty() {
            return;
        }
        if !std::mem::replace(&mut self.has_content, true) {
            self.from = output.said;
        }
        match (self.kind, self.block) {
            (Kind::Call, Some(block)) => output.input(block, text),
            (Kind::Call, None) => self.early.push_str(&text),
            (kind, _) => {
                let block = *self.block.get_or_insert_with(|| output.new_block());
                if kind == Kind::Reasoning {
                    output.reasoning(block, text)
                } else {
                    output.text(block, text)
                }
            }
        }
    }

    /// Gives out the whole content if no delta did.
    fn fill(&mut self, whole: impl FnOnce() -> String, output: &mut Output) {
        if !self.has_content {
            self.add(whole(), output);
        }
    }

    /// Each of a message's parts counts its annotations' places from its own start.
    fn cite(&mut self, parts: &[Value], output: &mut Output) {
        let (streamed, mut from) = (std::mem::take(&mut self.annotations), self.from);
        let mut cited = Vec::new();
        for part in parts {
            cited.extend(
                list(&part["annotations"]).iter().filter_map(|it| openai::citation(it, from)),
            );
            from += string(&part["text"]).len() + string(&part["refusal"]).len();
        }
        if cited.is_empty() {
            cited.extend(streamed.iter().filter_map(|it| openai::citation(it, self.from)));
        }
        cited.into_iter().for_each(|(source, span)| output.cite(source, span));
    }

    fn open_reasoning(&mut self, output: &mut Output) {
        let block = *self.block.insert(output.new_block());
        output.reasoning(block, String::new());
    }

    fn open_call(&mut self, call: &Value, output: &mut Output) {
        let block = *self.block.insert(output.call(string(&call["name"]).to_owned()));
        self.call_id = string(&call["call_id"]).to_owned();
        output.data(block, json!({"id": call["call_id"]}));
        output.input(block, std::mem::take(&mut self.early));
    }
}

fn kind(item: &Value) -> Kind {
    match string(&item["type"]) {
        "message" => Kind::Message,
        "reasoning" => Kind::Reasoning,
        "function_call" => Kind::Call,
        _ => Kind::Other,
    }
}
