//! Putting a request for input to the person at the terminal.

use std::io::{self, Write};

use super::keyboard::Keyboard;
use crate::{Decision, InputReason, InputRequest, RenderOptions, format_input_request, sanitize};

/// A rule longer than this is not repeated under the call that it spells out.
const SHOWN_RULE_CHARS: usize = 60;
/// The columns before the meaning of a choice.
const CHOICE_MARGIN: usize = 5;

/// Puts a request to the person at the terminal, one at a time, or refuses it if there is none.
pub async fn ask_or_refuse(request: &InputRequest, options: &RenderOptions) -> Decision {
    static ASKING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let Some(keyboard) = Keyboard::open() else { return refuse(request, None) };
    let _alone = ASKING.lock().await;
    ask(&keyboard, request, None, options).await
}

pub(super) async fn ask(
    keyboard: &Keyboard,
    request: &InputRequest,
    sub_agent: Option<&str>,
    options: &RenderOptions,
) -> Decision {
    if let Some(name) = sub_agent {
        say(&format!("From the sub-agent {}:\n", sanitize(name).replace('\n', " ")));
    }
    say(&format_input_request(request, options));
    keyboard.discard_typed();
    let decision = match request.reason {
        InputReason::Approval => approval(keyboard, request).await,
        InputReason::Elicitation | InputReason::Authorization => {
            return super::form::ask(keyboard, request).await;
        }
        InputReason::Question => answer(keyboard, "Your answer (nothing to decline): ").await,
        _ => answer(keyboard, "Its result (nothing to decline): ").await,
    };
    decision.unwrap_or_else(|| {
        say("\n");
        Decision::deny("The user gave no answer.")
    })
}

async fn approval(keyboard: &Keyboard, request: &InputRequest) -> Option<Decision> {
    let room = keyboard.columns().saturating_sub(CHOICE_MARGIN);
    let is_plain = |rule: &str| {
        rule.len() <= SHOWN_RULE_CHARS.min(room) && rule.bytes().all(|b| (b' '..=b'~').contains(&b))
    };
    let scope = match request.rule.as_deref() {
        None => None,
        Some(rule) if is_plain(rule) => Some(rule),
        Some(rule) if rule == request.tool => Some("this tool"),
        Some(_) if request.arguments.get("path").is_some() => Some("this tool on this path"),
        Some(_) => Some("this very call"),
    };
    say(&choice('y', ["allow once"], room));
    if let Some(scope) = scope {
        say(&choice('a', ["always allow", scope, "in this conversation"], room));
    }
    say(&choice('n', ["deny,", "with any reason", "after it"], room));
    loop {
        say(if scope.is_some() { "Allow? [y/a/n] " } else { "Allow? [y/n] " });
        if let Some(decision) = read_choice(&keyboard.line().await?) {
            return Some(decision);
        }
        say("Type y or a alone, or n and any reason.\n");
    }
}

/// A key and its meaning, which goes on under itself if it is wider than `room`.
fn choice<'a>(key: char, meaning: impl IntoIterator<Item = &'a str>, room: usize) -> String {
    let (mut rows, mut used) = (format!("  {key} "), 0);
    for piece in meaning {
        if used > 0 && used + piece.len() > room {
            rows += "\n    ";
            used = 0;
        }
        rows += &format!(" {piece}");
        used += piece.len() + 1;
    }
    rows + "\n"
}

/// The decision that a typed line stands for. A yes with more words after it may be a condition, so it approves nothing.
pub fn read_choice(line: &str) -> Option<Decision> {
    let (word, rest) = line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
    match (word.to_lowercase().as_str(), rest.trim()) {
        ("y" | "yes", "") => Some(Decision::approve()),
        ("a" | "always", "") => Some(Decision::approve_always()),
        ("n" | "no", reason) => Some(Decision::deny(reason)),
        _ => None,
    }
}

async fn answer(keyboard: &Keyboard, prompt: &str) -> Option<Decision> {
    say(prompt);
    Some(match keyboard.line().await?.trim() {
        "" => Decision::deny("The user declined to answer."),
        answer => Decision::answer(answer),
    })
}

/// What becomes of a request when there is no terminal. `flag` is how this program takes a rule.
pub(super) fn refuse(request: &InputRequest, flag: Option<&str>) -> Decision {
    if request.reason == InputReason::Elicitation {
        return Decision::cancel();
    }
    const NOBODY: &str = "This call needs approval, and there is no terminal to ask on.";
    let nobody = request.caution.iter().fold(NOBODY.to_owned(), |text, why| text + " " + why);
    Decision::deny(match (request.reason, &request.rule, flag) {
        (InputReason::Approval, Some(rule), Some(flag)) => {
            let rule = shlex::try_quote(rule).unwrap_or(rule.into());
            format!("{nobody} The user can permit it with {flag} {rule}")
        }
        (InputReason::Approval, Some(rule), None) => {
            format!("{nobody} The allow rule `{rule}` would permit it.")
        }
        (InputReason::Approval, None, _) => nobody,
        (InputReason::Question, ..) => "There is nobody to ask. Use your own judgement.".into(),
        (InputReason::Authorization, ..) => "The user must sign in for this, and there is no \
            terminal to ask on. They can run `runstream mcp login` with the server's name."
            .into(),
        _ => "A client runs this tool, and there is none.".into(),
    })
}

pub(super) fn say(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
