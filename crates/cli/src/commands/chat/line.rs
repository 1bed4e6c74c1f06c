//! What a typed line asks for.

pub(super) const HELP: &str = "\
/file PATH       attach a file to the next message
/retry           answer your last message again
/edit [TEXT]     change your last message, and go on from there
/model [NAME]    show the model, or go on with another
/compact [KEEP]  replace the conversation with a summary
/jobs            list the commands that run in the background
/stop [ID]       stop one of them, or all
/usage           show the conversation's tokens and cost
/new             begin a new conversation
/fork            go on in a copy, and keep this one's messages
/resume [WORDS]  pick an earlier conversation
/help            show this list
/exit            leave, as does Ctrl-D
Ctrl-C stops a turn. Alt-Enter begins a new line. Tab completes a command.";

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    HELP.lines().filter_map(|line| line.split(' ').next()).filter(|word| word.starts_with('/'))
}

pub(super) enum Line<'a> {
    Message(&'a str),
    /// With its `/`, and what follows it. There may be no such command.
    Command(&'a str, &'a str),
}

impl<'a> Line<'a> {
    /// A message can begin with a path, which has more in it than a name has, or with a space.
    pub(super) fn read(line: &'a str) -> Self {
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "-_:?".contains(c));
        match word.strip_prefix('/').is_some_and(is_name) {
            true => Self::Command(word, rest.trim()),
            false => Self::Message(line.trim()),
        }
    }
}

/// Says why a command was not carried out.
pub(super) fn complaint(command: &str) -> String {
    match names().any(|name| name == command) || command == "/quit" {
        true => format!("{command} takes nothing after it."),
        false => format!(
            "There is no command {command}. /help lists them. To send this as a message, begin it \
             with a space."
        ),
    }
}
