//! What a tool asks of the person at the terminal: a form, a page to open, or a sign-in.

use std::process::{Command, Stdio};

use runstream_agent::check_answer;
use serde_json::{Map, Value, json};

use super::{keyboard::Keyboard, prompt::say};
use crate::{Decision, InputReason, InputRequest, sanitize};

/// The end of input dismisses the request.
pub(super) async fn ask(keyboard: &Keyboard, request: &InputRequest) -> Decision {
    let decision = match &request.prompt.url {
        Some(url) => visit(keyboard, url, request.reason == InputReason::Authorization).await,
        None => fill_in(keyboard, request).await,
    };
    decision.unwrap_or_else(|| {
        say("\n");
        Decision::cancel()
    })
}

/// Has the desktop open a web page, and says whether there was anything to ask.
pub fn open_in_browser(url: &str) -> bool {
    let is_set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let has_desktop = is_set("DISPLAY").or(is_set("WAYLAND_DISPLAY")).is_some();
    let usual =
        if cfg!(target_os = "macos") { Some("open") } else { has_desktop.then_some("xdg-open") };
    let program = is_set("BROWSER").or(usual.map(Into::into));
    let is_page = url.starts_with("https://") || url.starts_with("http://");
    let Some(mut command) = program.filter(|_| is_page).map(Command::new) else { return false };
    let started =
        command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    started.map(|mut child| std::thread::spawn(move || child.wait())).is_ok()
}

/// The first letter of one of these words.
async fn choose(keyboard: &Keyboard, question: &str, words: &[&str]) -> Option<char> {
    let letters: Vec<_> = words.iter().map(|word| &word[..1]).collect();
    loop {
        say(&format!("{question} [{}] ", letters.join("/")));
        let typed = keyboard.line().await?.trim().to_lowercase();
        if words.iter().chain(&letters).any(|word| *word == typed) {
            return typed.chars().next();
        }
    }
}

async fn visit(keyboard: &Keyboard, url: &str, is_sign_in: bool) -> Option<Decision> {
    say("  o  open it in your browser\n");
    say(match is_sign_in {
        true => "  n  do not sign in\nThe run goes on by itself once you have signed in.\n",
        false => "  y  I have done what the page asks\n  n  decline\n  c  cancel\n",
    });
    let words: &[&str] =
        if is_sign_in { &["open", "no"] } else { &["open", "yes", "no", "cancel"] };
    loop {
        match choose(keyboard, "Your choice?", words).await? {
            'o' if open_in_browser(url) => {}
            'o' => say("There is no browser here. Open the link yourself.\n"),
            'y' => return Some(Decision::approve()),
            'n' if is_sign_in => return Some(Decision::deny("The user chose not to sign in.")),
            'n' => return Some(Decision::deny("")),
            _ => return Some(Decision::cancel()),
        }
    }
}

async fn fill_in(keyboard: &Keyboard, request: &InputRequest) -> Option<Decision> {
    let schema = Value::from(request.prompt.schema.clone()?);
    let fields = schema["properties"].as_object().cloned().unwrap_or_default();
    say(if fields.is_empty() { "  y  accept\n" } else { "  y  fill in the form\n" });
    say("  n  decline\n  c  cancel\n");
    let mut choice = choose(keyboard, "Answer?", &["yes", "no", "cancel"]).await?;
    while matches!(choice, 'y' | 'e') {
        let mut content = Map::new();
        for (name, field) in &fields {
            let is_required =
                schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            let value = read_field(keyboard, request, name, field, is_required).await?;
            content.extend(value.map(|value| (name.clone(), value)));
        }
        if !fields.is_empty() {
            choice = choose(keyboard, "Send (y), edit (e) or decline (n)?", &["yes", "edit", "no"])
                .await?;
        }
        let answer = Decision::answer(content);
        match check_answer(request, &answer) {
            Ok(()) if choice == 'y' => return Some(answer),
            Err(_) if fields.is_empty() => return None,
            Err(why) => say(&format!("That does not fit: {}\n", one_line(&json!(why)))),
            Ok(()) => {}
        }
    }
    Some(if choice == 'n' { Decision::deny("") } else { Decision::cancel() })
}

/// Asks until the value fits. The inner `None` leaves the field out.
async fn read_field(
    keyboard: &Keyboard,
    request: &InputRequest,
    name: &str,
    field: &Value,
    is_required: bool,
) -> Option<Option<Value>> {
    let (title, options) = (field.get("title").cloned().unwrap_or(json!(name)), options(field));
    let about =
        field.get("description").map(|text| format!(": {}", one_line(text))).unwrap_or_default();
    say(&format!("  │ {}{about}\n", one_line(&title)));
    for (at, (_, label)) in options.iter().enumerate() {
        say(&format!("  │   {}  {}\n", at + 1, one_line(label)));
    }
    let kind = match field["type"].as_str() {
        Some("array") => "Numbers, with commas between",
        _ if !options.is_empty() => "Its number",
        Some("boolean") => "y or n",
        Some("number" | "integer") => "A number",
        _ => "Text",
    };
    let fallback = match field.get("default") {
        Some(default) => format!(" [{}]", one_line(default)),
        None if is_required => String::new(),
        None => " (optional)".into(),
    };
    let mut alone = request.clone();
    alone.prompt.schema = json!({"properties": {name: field}}).as_object().cloned();
    loop {
        say(&format!("{kind}{fallback}: "));
        let value = match keyboard.line().await?.trim() {
            "" if fallback.is_empty() => continue,
            "" => return Some(field.get("default").cloned()),
            typed => parse(typed, field, &options),
        };
        match check_answer(&alone, &Decision::answer(json!({name: value}))) {
            Ok(()) => return Some(Some(value)),
            Err(why) => say(&format!("That does not fit: {}\n", one_line(&json!(why)))),
        }
    }
}

/// The values to choose from, each with its label.
fn options(field: &Value) -> Vec<(Value, Value)> {
    let field = field.get("items").unwrap_or(field);
    if let Some(titled) = field["oneOf"].as_array().or(field["anyOf"].as_array()) {
        let pair =
            |it: &Value| (it["const"].clone(), it.get("title").unwrap_or(&it["const"]).clone());
        return titled.iter().map(pair).collect();
    }
    let values = field["enum"].as_array().into_iter().flatten().enumerate();
    values.map(|(at, it)| (it.clone(), field["enumNames"].get(at).unwrap_or(it).clone())).collect()
}

/// What cannot be read as the field's type stays text, for the schema to refuse.
fn parse(typed: &str, field: &Value, options: &[(Value, Value)]) -> Value {
    let chosen = |typed: &str| {
        let numbered =
            typed.parse::<usize>().ok().and_then(|number| options.get(number.checked_sub(1)?));
        numbered.map_or_else(|| json!(typed), |(value, _)| value.clone())
    };
    match (field["type"].as_str(), typed.to_lowercase().as_str()) {
        (Some("array"), _) => typed.split(',').map(|one| chosen(one.trim())).collect(),
        (Some("boolean"), "y" | "yes" | "true") => true.into(),
        (Some("boolean"), "n" | "no" | "false") => false.into(),
        (Some("number" | "integer"), _) if options.is_empty() => {
            typed.parse().map_or(json!(typed), Value::Number)
        }
        _ => chosen(typed),
    }
}

fn one_line(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    sanitize(&text).replace('\n', " ")
}
