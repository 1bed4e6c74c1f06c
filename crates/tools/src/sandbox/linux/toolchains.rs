//! Where compilers, interpreters and their packages are, outside the system's folders.
//!
//! Tools keep logins beside their programs, as Cargo does in `~/.cargo/credentials.toml`, so these
//! lists name the parts that are needed and not the folders that hold them.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use crate::{
    paths::{home, resolve},
    shell::Variables,
};

/// A variable that names a tool's folder, where that is in the home folder by default, and the
/// parts to show. No parts means all of it.
#[rustfmt::skip]
const TOOLS: &[(&str, &str, &[&str])] = &[
    ("CARGO_HOME", ".cargo", &["bin", "registry", "git", "config", "config.toml", "env"]),
    ("RUSTUP_HOME", ".rustup", &[]),
    ("PYENV_ROOT", ".pyenv", &[]),
    ("NVM_DIR", ".nvm", &[]),
    ("VOLTA_HOME", ".volta", &[]),
    ("PNPM_HOME", ".local/share/pnpm", &[]),
    ("RBENV_ROOT", ".rbenv", &[]),
    ("ASDF_DIR", ".asdf", &[]),
    ("GOPATH", "go", &["bin", "pkg"]),
];
#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    ".tool-versions", ".python-version", ".nvmrc", ".config/mise/config.toml",
    ".local/lib", ".local/pipx", ".local/share/pipx", ".local/share/uv/python", ".local/share/uv/tools",
    ".local/share/virtualenvs", ".virtualenvs", ".cache/pypoetry/virtualenvs", ".local/share/pypoetry",
    ".local/share/mise", ".local/share/fnm", ".cache/node/corepack", ".cache/ms-playwright",
    ".local/share/gem/ruby", ".gem/ruby", ".sdkman/candidates", ".m2/repository", ".nuget/packages",
];
/// Each names a folder or a file that is shown whole.
#[rustfmt::skip]
const NAMED: &[&str] = &[
    "VIRTUAL_ENV", "CONDA_PREFIX", "ASDF_DATA_DIR", "GOROOT", "GOMODCACHE", "JAVA_HOME", "DOTNET_ROOT",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO", "PIP_CERT",
];
/// What the programs in a `bin` folder look for beside it.
const BESIDE_PROGRAMS: &[&str] = &["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// A toolchain is too large to scan for secrets at each command, and those deep in it are test data.
const TOP: usize = 2;

/// The real folders of `PATH`.
pub(super) fn search_path(variables: &Variables) -> impl Iterator<Item = PathBuf> {
    listed(variables, "PATH").into_iter().filter_map(|folder| resolve(&folder).ok())
}

fn listed(variables: &Variables, name: &str) -> Vec<PathBuf> {
    let paths = variables.get(OsStr::new(name)).into_iter().flat_map(env::split_paths);
    paths.filter(|path| path.is_absolute()).collect()
}

/// The paths to show, which may not exist, and how many levels of each to scan.
pub(super) fn find(variables: &Variables) -> Vec<(PathBuf, usize)> {
    let in_home = |path: &str| home().map(|home| home.join(path));
    let mut found = Vec::new();
    for (variable, usual, parts) in TOOLS {
        let Some(folder) = listed(variables, variable).into_iter().next().or(in_home(usual)) else {
            continue;
        };
        found.extend(parts.iter().map(|part| folder.join(part)));
        found.extend(parts.is_empty().then_some(folder));
    }
    found.extend(IN_HOME.iter().filter_map(|path| in_home(path)));
    found.extend(NAMED.iter().flat_map(|variable| listed(variables, variable)));
    let mut found: Vec<_> = found.into_iter().map(|path| (path, TOP)).collect();

    // What holds the home folder is no toolchain, whatever a variable says.
    let real_home = home().and_then(|home| resolve(&home).ok());
    let holds_home = |path: &Path| {
        let is_above = |real: &Path| real_home.iter().any(|home| home.starts_with(real));
        resolve(path).map_or(true, |real| real.parent().is_none() || is_above(&real))
    };
    for folder in listed(variables, "PATH") {
        if let Some(prefix) =
            folder.parent().filter(|it| folder.ends_with("bin") && !holds_home(it))
        {
            found.extend(BESIDE_PROGRAMS.iter().map(|name| (prefix.join(name), TOP)));
        }
        found.push((folder, usize::MAX));
    }
    found.retain(|(path, _)| path.exists() && !holds_home(path));
    found
}

/// Where a prefix such as `~/.nvm/versions/node/v22` keeps settings, which can hold logins.
pub(super) fn settings_folders(variables: &Variables) -> impl Iterator<Item = PathBuf> {
    search_path(variables).map(|programs| programs.with_file_name("etc"))
}
