use std::cell::Cell;

use runstream_protocol::{Event, EventKind, Finish, Message, PartialOutput, Usage};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value, json};

/// TypeScript and Python are checked against the same file.
fn cases() -> Value {
    serde_json::from_str(include_str!("../../../../testkit/partial.json")).unwrap()
}

fn event(fields: Value) -> Event {
    let mut event = json!({"seq": 1, "run_id": "run", "time": "2030-01-01T00:00:00.000Z"});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(event).unwrap()
}

fn delta(text: impl ToString) -> Event {
    event(json!({"type": "text_delta", "text": text.to_string()}))
}

fn begun<T: DeserializeOwned>() -> PartialOutput<T> {
    let mut partial = PartialOutput::new();
    partial.update(&event(json!({"type": "step_started", "step": 1, "model": "m"})));
    partial
}

struct Seeded(usize);

impl Seeded {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0 * 48_271 % 2_147_483_647;
        self.0 % bound
    }

    fn pick(&mut self, list: &[&'static str]) -> &'static str {
        list[self.below(list.len())]
    }

    fn string(&mut self, start: &str) -> String {
        let texts = ["a", "é", "🙂", "\"", "\\", "\n", "```", "__proto__", "/", "\u{1}\u{8}\t"];
        let text = (0..self.below(5)).fold(start.to_owned(), |text, _| text + self.pick(&texts));
        let escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect();
        if self.below(2) == 0 { json!(text).to_string() } else { format!("\"{escaped}\"") }
    }

    /// With any spacing, and with any characters escaped. No object has a key twice.
    fn json(&mut self, depth: usize) -> String {
        let words = ["0", "-12", "3.25e+2", "1E-2", "1234567", "true", "false", "null"];
        let some = 0..self.below(5);
        let json = match self.below(if depth > 3 { 2 } else { 5 }) {
            0 => self.pick(&words).to_owned(),
            1 => self.string(""),
            2 => format!("[{}]", some.map(|_| self.json(depth + 1)).collect::<Vec<_>>().join(",")),
            _ => {
                let field = |n: usize| self.string(&n.to_string()) + ":" + &self.json(depth + 1);
                format!("{{{}}}", some.map(field).collect::<Vec<_>>().join(", "))
            }
        };
        [self.pick(&["", " ", "\r\n\t"]), &json, self.pick(&["", " "])].concat()
    }
}

fn is_prefix(part: &Value, whole: &Value) -> bool {
    let goes_on = |ours: Vec<&Value>, theirs: Vec<&Value>| {
        ours.split_last().is_none_or(|(last, before)| {
            theirs.starts_with(before)
                && theirs.get(before.len()).is_some_and(|theirs| is_prefix(last, theirs))
        })
    };
    match (part, whole) {
        (Value::String(ours), Value::String(theirs)) => theirs.starts_with(ours),
        (Value::Array(ours), Value::Array(theirs)) => {
            goes_on(ours.iter().collect(), theirs.iter().collect())
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.keys().eq(theirs.keys().take(ours.len()))
                && goes_on(ours.values().collect(), theirs.values().collect())
        }
        _ => part == whole,
    }
}

#[test]
fn any_split_of_any_json_ends_in_the_whole_value_by_prefixes() {
    let mut random = Seeded(7);
    for _ in 0..600 {
        let (json, mut partial, mut seen) = (random.json(0), begun::<Value>(), Vec::new());
        let mut rest = &*json;
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.ceil_char_boundary(1 + random.below(6)));
            rest = after;
            let is_new = partial.update(&delta(piece));
            assert!(is_new || partial.get() == seen.last(), "{json}");
            seen.extend(partial.get().cloned());
        }
        let (said, usage, mut end) = (Message::assistant(&*json), Usage::default(), delta(" "));
        end.kind = EventKind::new_assistant_message(said, Finish::Stop, usage, false, vec![], None);
        partial.update(&end);
        assert_eq!(partial.get(), Some(&serde_json::from_str(&json).unwrap()), "{json}");
        seen.extend(partial.get().cloned());
        assert!(seen.is_sorted_by(is_prefix), "{json}");
    }
}

#[test]
fn each_text_has_its_value() {
    let own = [
        json!({"text": r#"["\ud83d", "\ud83dx\ude42\ud83d\n"#, "value": ["�", "�x��\n"]}),
        json!({"text": "[".repeat(10_000)}),
    ];
    for case in cases()["texts"].as_array().unwrap().iter().chain(&own) {
        let (mut at_once, mut in_pieces) = (begun::<Value>(), begun::<Value>());
        let text = case["text"].as_str().unwrap();
        at_once.update(&delta(text));
        for c in text.chars() {
            in_pieces.update(&delta(c));
        }
        assert_eq!([at_once.get(), in_pieces.get()], [case.get("value"); 2], "{text}");
    }
}

#[test]
fn each_log_has_its_values() {
    let cases = cases();
    for log in cases["logs"].as_array().unwrap() {
        let mut partial: PartialOutput =
            log["tool"].as_str().map_or_else(PartialOutput::new, PartialOutput::of_tool);
        let mut shown = None;
        for entry in log["events"].as_array().unwrap() {
            let usual = cases["defaults"][entry[0]["type"].as_str().unwrap()].as_object();
            let fields = usual.into_iter().chain(entry[0].as_object()).flat_map(Clone::clone);
            if partial.update(&event(fields.collect())) {
                shown = partial.get().cloned();
            }
            assert_eq!(shown.as_ref(), entry.get(1), "{}: {entry}", log["name"]);
        }
    }
}

#[test]
fn what_the_type_does_not_accept_yet_is_left_out() {
    #[derive(Debug, Deserialize)]
    enum Kind {
        Park,
    }
    #[derive(Debug, Deserialize)]
    struct Plan {
        kind: Option<Kind>,
        #[serde(default)]
        stops: Vec<(String, u8)>,
    }
    let mut partial = begun::<Plan>();
    for (text, shown) in [
        (r#"{"kind": "Pa"#, "None []"),
        (r#"rk", "stops": [["Fort", 1"#, "Some(Park) []"),
        (r#"2], ["Fj"#, r#"Some(Park) [("Fort", 12)]"#),
        (r#"ord", 3]]}"#, r#"Some(Park) [("Fort", 12), ("Fjord", 3)]"#),
    ] {
        partial.update(&delta(text));
        let Plan { kind, stops } = partial.get().unwrap();
        assert_eq!(format!("{kind:?} {stops:?}"), shown);
    }
}

#[test]
fn the_work_is_in_line_with_the_length() {
    thread_local!(static MADE: Cell<usize> = const { Cell::new(0) });
    struct Counted;
    impl<'de> Deserialize<'de> for Counted {
        fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            MADE.set(MADE.get() + 1);
            <(u32, String)>::deserialize(from).map(|_| Self)
        }
    }
    for count in [500, 8_000] {
        let json = json!((0..count).map(|id| (id, "item")).collect::<Vec<_>>()).to_string();
        let mut partial = begun::<Vec<Counted>>();
        MADE.set(0);
        let pieces = json.as_bytes().chunks(4).map(String::from_utf8_lossy);
        let updates = pieces.filter(|piece| partial.update(&delta(piece))).count();
        assert_eq!(partial.get().unwrap().len(), count);
        assert!(updates > 100 && MADE.get() < 8 * json.len(), "{updates} {}", MADE.get());
    }
}
