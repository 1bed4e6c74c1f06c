//! Saying what held a command back, and which setting would let it through.

use crate::sandbox::{Ending, Limit};

const NETWORK: &str = "The sandbox has no network, and its localhost is its own. The setting \
                       `shell.network = true` opens it.";
const WRITING: &str = "The sandbox lets commands write only under the root and /tmp, and not to \
                       files that hold keys or run later. The setting `shell.writable` adds a path.";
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
    (WRITING, &["read-only file system", "erofs", "resource busy", "permission denied"]),
    (READING, &["no such file", "enoent", "not a git repository"]),
];

/// For a command that ran in the sandbox, and whose output ended with `output`.
pub(super) fn on_sandbox(
    ending: &Ending,
    output: &str,
    has_network: bool,
    is_private: bool,
) -> Option<String> {
    let output = output.to_ascii_lowercase();
    let mut causes = Vec::new();
    match ending.exceeded {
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
