//! The environment that a command gets.

use std::{collections::BTreeMap, env, ffi::OsString};

use crate::environment::Environment;

pub(crate) type Variables = BTreeMap<OsString, OsString>;

/// The variables that a command inherits. They say who and where the user is, and where toolchains
/// are.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "NO_COLOR", "CI", "TMPDIR",
    "LANG", "LANGUAGE", "LC_*", "TZ",
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL",
    "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "RUSTFLAGS", "RUST_BACKTRACE",
    "PYENV_ROOT", "PYENV_VERSION", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE",
    "NVM_DIR", "NVM_BIN", "VOLTA_HOME", "PNPM_HOME", "NODE_PATH", "NODE_ENV",
    "GOROOT", "GOPATH", "GOMODCACHE", "JAVA_HOME", "GEM_HOME", "GEM_PATH", "RBENV_ROOT",
    "ASDF_DIR", "ASDF_DATA_DIR", "DOTNET_ROOT",
    "CC", "CXX", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO", "PIP_CERT",
];
/// Inherited, in either case, by a command that has the network, unless they hold a password.
const PROXIES: &[&str] = &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

/// Nobody is there to close an editor or a pager, or to answer a prompt. An editor that is `true`
/// accepts the text as it stands. Each program's own variable is set, as it beats its settings.
const UNATTENDED: &[(&str, &str)] = &[
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GH_EDITOR", "true"),
    ("HGEDITOR", "true"),
    ("JJ_EDITOR", "true"),
    ("KUBE_EDITOR", "true"),
    ("SVN_EDITOR", "true"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("AWS_PAGER", ""),
    ("GIT_ASKPASS", ""),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("GH_PROMPT_DISABLED", "1"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    // Python would hold its output back until the end, since a pipe is not a terminal.
    ("PYTHONUNBUFFERED", "1"),
];

/// How much of our environment a command inherits, beside what its settings let through.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Inherit {
    Harmless,
    HarmlessAndProxies,
    AllButKeys,
}

pub(super) fn for_command(settings: &Environment, inherit: Inherit) -> Variables {
    let is_inherited = |(name, value): &(OsString, OsString)| {
        let name = name.to_string_lossy();
        let is_plain_proxy = PROXIES.iter().any(|it| it.eq_ignore_ascii_case(&name))
            && !value.as_encoded_bytes().contains(&b'@');
        let passed = settings.passed.iter().map(String::as_str);
        !settings.hides(&name)
            && (inherit == Inherit::AllButKeys
                || inherit == Inherit::HarmlessAndProxies && is_plain_proxy
                || HARMLESS.iter().copied().chain(passed).any(|it| fits(it, &name)))
    };
    let unattended = UNATTENDED.iter().map(|(name, value)| (name.into(), value.into()));
    let set = settings.set.iter().map(|(name, value)| (name.into(), value.clone()));
    env::vars_os().filter(is_inherited).chain(unattended).chain(set).collect()
}

/// The names of ours that a command with these variables lacks, and that `pass_env` is meant for.
pub(super) fn withheld(settings: &Environment, given: &Variables) -> Vec<String> {
    let names = env::vars_os().map(|(name, _)| name).filter(|name| !given.contains_key(name));
    let names = names.filter_map(|name| name.into_string().ok());
    let set_by_bash = ["_", "PWD", "OLDPWD", "SHLVL", "HOSTNAME"];
    names.filter(|name| !settings.hides(name) && !set_by_bash.contains(&name.as_str())).collect()
}

fn fits(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}
