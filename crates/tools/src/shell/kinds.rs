//! Which commands a person means by "always".
//!
//! Whoever allows `cargo test -p a` for good also means `cargo test -p b`. Whoever allows `rm a` does
//! not mean `rm b`. So only the commands that are listed here stand for more than themselves.

/// Builds, tests and looks at a repository. None takes another command as its argument, deletes
/// files that it is told of, installs or publishes.
#[rustfmt::skip]
const ROUTINE: &[(&str, &[&str])] = &[
    ("cargo", &["bench", "build", "check", "clippy", "doc", "fmt", "nextest run", "test", "tree"]),
    ("go", &["build", "fmt", "test", "vet"]),
    ("npm", &["test"]), ("pnpm", &["build", "lint", "test"]), ("yarn", &["build", "lint", "test"]),
    ("bun", &["test"]), ("deno", &["check", "fmt", "lint", "test"]), ("node", &["--test"]),
    ("npx", &["eslint", "jest", "prettier", "tsc", "vitest"]),
    ("python", &["-m mypy", "-m pytest", "-m unittest"]),
    ("python3", &["-m mypy", "-m pytest", "-m unittest"]),
    ("uv", &["run mypy", "run pytest", "run ruff"]), ("poetry", &["run pytest"]),
    ("ruff", &["check", "format"]), ("bundle", &["exec rspec", "exec rubocop"]),
    ("dotnet", &["build", "test"]), ("swift", &["build", "test"]), ("mix", &["compile", "test"]),
    ("git", &["blame", "diff", "log", "show", "status"]),
];
/// The same, with no subcommand.
const PROGRAMS: &[&str] = &["ctest", "eslint", "jest", "mypy", "pytest", "rspec", "tsc", "vitest"];
/// Without the sandbox, these would read any file, with its keys.
const READERS: &[&str] = &["cat", "git", "grep", "head", "ls", "tail", "wc"];
/// `run` and one of [`SCRIPTS`] follow these.
const SCRIPT_RUNNERS: &[&str] = &["bun", "npm", "pnpm", "yarn"];
const SCRIPTS: &[&str] = &["build", "check", "dev", "format", "lint", "test", "typecheck"];
/// A `*` after these would also match other commands, such as `git difftool` and `lsof`, or for `npx`
/// other packages.
const WHOLE_WORDS: &[&str] = &["cat", "git", "grep", "head", "ls", "npx", "tail", "wc"];

/// The pattern of a rule for a command line of these parts, if it is one routine command.
pub(super) fn pattern(parts: &[String], is_sandboxed: bool) -> Option<String> {
    let [command] = parts else { return None };
    let words: Vec<_> = command.split(' ').collect();
    let program = words[0];
    let starts_with = |rest: &&&str| words[1..].starts_with(&rest.split(' ').collect::<Vec<_>>());
    let listed = ROUTINE.iter().find(|(name, _)| *name == program);
    Some(match (listed.and_then(|(_, rests)| rests.iter().find(starts_with)), &words[1..]) {
        _ if READERS.contains(&program) && !is_sandboxed => return None,
        (Some(rest), _) if WHOLE_WORDS.contains(&program) => format!("{program} {rest}:*"),
        (Some(rest), _) => format!("{program} {rest}*"),
        (None, ["run", script, ..])
            if SCRIPT_RUNNERS.contains(&program) && SCRIPTS.contains(script) =>
        {
            format!("{program} run {script}*")
        }
        _ if PROGRAMS.contains(&program) => format!("{program}*"),
        _ if READERS.contains(&program) && listed.is_none() => format!("{program}:*"),
        _ => return None,
    })
}
