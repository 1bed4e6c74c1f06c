//! Saying what held a command back, and which setting would let it through.

use std::path::Path;

use crate::sandbox::{Ending, Limit};

const FILES_NAMED: usize = 5;

const NETWORK: &str = "The sandbox has no network, and its localhost is its own: a server there lasts \
                       past its call only if that sets `background`. The setting \
                       `shell.network = true` opens the network.";
const WRITING: &str = "The sandbox lets commands write only under the root and /tmp. The setting \
                       `shell.writable` adds a path that exists, but opens no file that holds keys \
                       or runs later.";
const PROTECTED: &str = "The sandbox keeps files that hold keys or run later from being replaced or \
                         deleted.";
const HALF_DONE: &str = "Git could not replace a file that the sandbox protects, so the work tree \
                         may not match the branch, and changes may be left in the stash. Before any \
                         commit, look at `git status` and `git stash list` outside the sandbox.";
const SUBFOLDER: &str = "The sandbox does not show the repository above the root. With `--root` or \
                         the setting `root` at its top, Git works.";
const READING: &str = "The sandbox shows only the system, toolchains and the root, and /tmp starts \
                       empty. The setting `shell.readable` adds a path.";

/// How programs report what the sandbox does, in lower case.
const SIGNS: &[(&str, &[&str])] = &[
    (
        NETWORK,
        &[
            "network is unreachable",
            "could not resolve",
            "couldn't resolve",
            "name resolution",
            "connection refused",
            "couldn't connect",
            "failed to connect",
            "eai_again",
            "enetunreach",
            "econnrefused",
        ],
    ),
    (WRITING, &["read-only file system", "erofs", "permission denied"]),
    (PROTECTED, &["resource busy"]),
    (READING, &["no such file", "enoent", "not a git repository"]),
];

/// For a command that ran in the sandbox, and whose output ended with `output`.
pub(super) fn on_sandbox(
    ending: &Ending,
    output: &str,
    root: &Path,
    has_network: bool,
    is_private: bool,
) -> Option<String> {
    let output = output.to_ascii_lowercase();
    let mut causes = Vec::new();
    match &ending.exceeded {
        Some(Limit::Exposed(path)) => {
            return Some(format!(
                "The command was stopped, as {path:?} holds keys and was replaced, so that the \
                 sandbox no longer hid it. Start the command again."
            ));
        }
        Some(Limit::Memory(bytes)) => causes.push(format!(
            "The command was stopped, as it took more than {} MiB of memory. The setting \
             `shell.memory` changes that.",
            bytes >> 20
        )),
        Some(Limit::Processes(count)) => causes.push(format!(
            "The command was stopped, as it had more than {count} processes and threads. The \
             setting `shell.processes` changes that."
        )),
        None => {}
    }
    if let Some(path) = &ending.refused {
        causes.push(format!(
            "The sandbox refused a change to {path:?}: files that run later or hold keys, and the \
             folders that hold them, must stay as they are."
        ));
    }
    // Git reports these, and goes on.
    if ["unable to unlink old", "warning: unable to unlink"].iter().any(|it| output.contains(it)) {
        causes.push(HALF_DONE.into());
    }
    let is_in_repository = || root.ancestors().skip(1).any(|it| it.join(".git").exists());
    if !is_private && output.contains("not a git repository") && is_in_repository() {
        causes.push(SUBFOLDER.into());
    }
    let has_failed = !ending.status.success() || output.contains("read-only file system");
    if causes.is_empty() && has_failed {
        let signs = SIGNS.iter().filter(|(cause, _)| !(has_network && *cause == NETWORK));
        let seen = signs.filter(|(_, signs)| signs.iter().any(|sign| output.contains(sign)));
        causes.extend(seen.map(|(cause, _)| (*cause).to_owned()));
    }
    let advice = match is_private {
        true => {
            "Commands start in a private workspace. The common files, which the file tools show \
             too, can be read under $COMMON_ROOT."
        }
        false => {
            "If the command needs more, call it with outside_sandbox set to true, and the user \
             will be asked."
        }
    };
    (!causes.is_empty()).then(|| format!("{} {advice}", causes.join(" ")))
}

/// Names the hidden files that the script may have needed. A program that reads settings from one
/// does not say so when it fails for lack of them.
pub(super) fn on_hidden_files(ending: &Ending, script: &str, root: &Path) -> Option<String> {
    let words: Vec<_> =
        script.split(|c: char| c.is_whitespace() || ";&|<>()'\"=/".contains(c)).collect();
    let commits = words.contains(&"git") && ["add", "commit"].iter().any(|it| words.contains(it));
    let is_concerned = |path: &&Path| {
        let is_named = path.file_name().is_some_and(|name| words.iter().any(|word| name == *word));
        let may_be_loaded = !ending.status.success() && *path == Path::new(".env");
        is_named || may_be_loaded || commits && !path.starts_with(".git")
    };
    let paths = ending.hidden.iter().filter_map(|path| path.strip_prefix(root).ok());
    let paths: Vec<_> = paths.filter(is_concerned).collect();
    let (first, shown) = (paths.first()?, &paths[..paths.len().min(FILES_NAMED)]);
    let more = if paths.len() > shown.len() { " and more" } else { "" };
    let effect =
        if commits { "Git leaves them out of commits" } else { "commands read blank lines there" };
    Some(format!(
        "The sandbox hides files that may hold keys, so {effect}: {shown:?}{more}. If one is \
         needed, a setting such as `shell.readable = [{first:?}]` shows it."
    ))
}

/// Names the `withheld` variables that the script uses, or that it complained of as it failed.
pub(super) fn on_variables(withheld: &[String], script: &str, complaint: &str) -> Option<String> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let used = script.split('$').skip(1).map(|rest| rest.trim_start_matches('{'));
    let used = used.filter_map(|rest| rest.split(|c| !is_word(c)).next());
    let mentioned: Vec<_> = used.chain(complaint.split(|c| !is_word(c))).collect();
    let missed = withheld.iter().map(String::as_str).filter(|name| mentioned.contains(name));
    let missed = missed.collect::<Vec<_>>().join(", ");
    (!missed.is_empty()).then(|| {
        format!("Commands do not inherit {missed}. The setting `shell.pass_env` lets one through.")
    })
}
