//! Commands that run other commands.

/// What a command runs beside itself, as far as its words tell.
#[derive(Default)]
pub(super) struct Wrapped {
    /// The indexes of the words at which another command may start.
    pub(super) commands: Vec<usize>,
    /// Text that a shell will read.
    pub(super) scripts: Vec<String>,
    /// What it runs gets more arguments than are written.
    pub(super) adds_arguments: bool,
    /// Running something else is not what the command is known for.
    pub(super) is_unexpected: bool,
    pub(super) is_opaque: bool,
}

/// `words[0]` is the program, and `name` is that without its folder.
pub(super) fn wrapped(name: &str, words: &[String]) -> Wrapped {
    let arguments = words.get(1..).unwrap_or_default();
    let any = |test: fn(&str) -> bool| arguments.iter().any(|word| test(word));
    let mut found = Wrapped::default();
    match name {
        "env" if any(|word| has_flag(word, 'S') || word.starts_with("--s")) => {
            (found.scripts, found.is_opaque) = (arguments.to_vec(), true);
        }
        "env" | "sudo" | "doas" | "command" | "builtin" | "exec" | "nohup" | "time" | "timeout"
        | "nice" | "ionice" | "chrt" | "stdbuf" | "setsid" | "busybox" | "strace" | "unshare"
        | "nsenter" | "setpriv" | "prlimit" | "caffeinate" | "!" => {
            found.commands = command_starts(words);
            // Alone, these start a shell, which reads its commands from its input.
            found.is_opaque = matches!(name, "unshare" | "nsenter")
                || matches!(name, "sudo" | "doas")
                    && any(|word| has_flag(word, 's') || has_flag(word, 'i'));
        }
        "xargs" => {
            found.commands = command_starts(words);
            (found.adds_arguments, found.is_opaque) = (true, true);
        }
        "taskset" | "chroot" => found.commands = (2..words.len()).collect(),
        "find" => {
            let runs = |word: &str| matches!(word, "-exec" | "-execdir" | "-ok" | "-okdir");
            found.commands = (1..words.len()).filter(|at| runs(&words[at - 1])).collect();
            found.is_unexpected = !found.commands.is_empty();
        }
        "sh" | "bash" | "dash" | "ash" | "ksh" | "zsh" | "fish" => {
            let mut operands = arguments.iter().filter(|word| !word.starts_with(['-', '+']));
            if any(|word| has_flag(word, 'c')) {
                found.scripts = operands.cloned().collect();
                found.is_opaque = matches!(name, "zsh" | "fish");
            } else {
                // A script in a file is a program like any other; one on the input is hidden.
                found.is_opaque = operands.next().is_none_or(|file| is_stream(file))
                    || any(|word| word.starts_with(['-', '+']) && word.contains(['s', 'o', 'O']));
            }
        }
        "source" | "." => found.is_opaque = any(is_stream),
        "eval" | "watch" | "trap" | "alias" | "su" | "runuser" | "flock" | "script"
        | "parallel" | "coproc" | "hash" | "enable" | "mapfile" | "readarray" | "compgen"
        | "fc" => {
            found.scripts = arguments.to_vec();
            found.commands = (1..words.len()).collect();
            found.is_opaque = true;
        }
        // These take variable names, and bash runs a substitution in an index even if it is quoted.
        "printf" | "test" | "[" | "read" | "let" | "wait" | "getopts" | "declare" | "local"
        | "typeset" | "export" | "readonly" | "unset" => {
            found.is_opaque = any(|word| word.contains('[') && word.contains(['$', '`']));
            found.is_unexpected = name == "printf" && any(|word| word.starts_with("-v"));
        }
        _ => {}
    }
    found
}

/// Where the wrapped command may start. Which options take a value differs between programs and
/// systems, so a word after an option counts as a start, and the search goes on.
fn command_starts(words: &[String]) -> Vec<usize> {
    let mut starts = Vec::new();
    for (at, word) in words.iter().enumerate().skip(1) {
        if word.starts_with('-') {
            continue;
        }
        starts.push(at);
        let is_setting = word.contains('=') || word.starts_with(|c: char| c.is_ascii_digit());
        let is_duration = word.starts_with('.') && !word.contains('/') || word.starts_with("inf");
        if !is_setting && !is_duration && !words[at - 1].starts_with('-') {
            break;
        }
    }
    starts
}

fn has_flag(word: &str, flag: char) -> bool {
    word.strip_prefix('-').is_some_and(|flags| !flags.starts_with('-') && flags.contains(flag))
}

fn is_stream(file: &str) -> bool {
    file.contains("/dev/") || file.contains("/proc/")
}
