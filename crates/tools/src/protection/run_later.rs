//! Files whose content other programs act on later, outside the sandbox.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use crate::{
    content::{MIB, read_up_to},
    files::open_ambient,
    paths::{from_variable, home, is_within, spellings},
};

/// In any folder.
const NAMES: &[&str] = &["runstream.toml", ".mcp.json", ".git"];
/// In a Git directory. `commondir` and `gitdir` say where the others are found.
const IN_GIT_DIRECTORY: &[&str] = &["config", "config.worktree", "hooks", "commondir", "gitdir"];
/// In the root. Packages often ship these by mistake, so they do not count further down.
const IN_ROOT: &[&str] = &[
    ".claude",
    ".codex",
    ".cursor",
    ".githooks",
    ".husky",
    ".idea",
    ".pre-commit-config.yaml",
    ".vscode",
    "lefthook.yml",
];
/// In the home folder, which a root or a writable path may hold.
const IN_HOME: &[&str] = &[
    ".bash_aliases",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".cargo/bin",
    ".cargo/config",
    ".cargo/config.toml",
    ".cargo/env",
    ".config/autostart",
    ".config/environment.d",
    ".config/fish",
    ".config/git",
    ".config/systemd",
    ".gitconfig",
    ".local/bin",
    ".local/share/systemd",
    ".profile",
    ".ssh",
    ".xprofile",
    ".zlogin",
    ".zprofile",
    ".zshenv",
    ".zshrc",
];
/// How many of a repository's configuration files are read, since each can include more.
const MAX_CONFIG_FILES: usize = 32;

pub(super) fn usual_places(root: &Path) -> Vec<PathBuf> {
    let in_home = home().into_iter().flat_map(|home| IN_HOME.iter().map(move |it| home.join(it)));
    let git = from_variable("GIT_CONFIG_GLOBAL").into_iter();
    let git = git.chain(from_variable("XDG_CONFIG_HOME").map(|it| it.join("git")));
    IN_ROOT.iter().map(|name| root.join(name)).chain(in_home).chain(git).collect()
}

/// The files that run later: some by their names, and the others by their places.
#[derive(Debug, Default)]
pub(crate) struct RunLater {
    /// They need not exist.
    pub(crate) places: BTreeSet<PathBuf>,
}

impl RunLater {
    /// Adds a file or a folder, and whatever its links lead to.
    pub(crate) fn add(&mut self, path: &Path) {
        self.places.extend(spellings(path));
    }

    /// Adds what the files of a project in this folder link to or name.
    pub(crate) fn add_project(&mut self, folder: &Path) {
        for link in NAMES.iter().map(|name| folder.join(name)).filter(|it| it.is_symlink()) {
            if !link.is_dir() {
                self.add(&link);
            }
        }
        if let Some(git) = GitDirectories::of(folder) {
            self.add_git_directory(&git.own, folder);
            if git.common != git.own {
                self.add_git_directory(&git.common, folder);
            }
        }
    }

    fn add_git_directory(&mut self, directory: &Path, work_tree: &Path) {
        IN_GIT_DIRECTORY.iter().for_each(|name| self.add(&directory.join(name)));
        let mut hooks = vec![directory.join("hooks")];
        let mut configs = vec![directory.join("config"), directory.join("config.worktree")];
        for _ in 0..MAX_CONFIG_FILES {
            let Some(config) = configs.pop() else { break };
            self.add(&config);
            for line in read_small(&config).unwrap_or_default().lines() {
                let Some((key, value)) = line.split_once('=') else { continue };
                let key = key.rsplit(']').next().unwrap_or(key).trim().to_ascii_lowercase();
                match key.as_str() {
                    "hookspath" => hooks.push(setting_as_path(value, work_tree)),
                    "path" => configs.push(setting_as_path(value, &config.join(".."))),
                    _ => {}
                }
            }
        }
        // Hooks that lie loose in the project would otherwise make all of it read-only.
        hooks.retain(|folder| !work_tree.starts_with(folder));
        for folder in hooks {
            self.add(&folder);
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let links = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_symlink()));
            links.for_each(|link| self.add(&link.path()));
        }
    }

    /// Whether a file at this real path, which need not exist, would run later.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.places.iter().any(|place| is_within(path, place))
            || has_run_later_name(path)
            || path.ancestors().skip(1).any(is_read_by_git)
    }
}

/// Whether this file, or for `.git` this entry, runs later wherever its folder is.
pub(crate) fn has_run_later_name(path: &Path) -> bool {
    is_among(path.file_name(), NAMES) || is_read_by_git(path) || makes_git_directory(path)
}

/// Whether the answer for this name depends on the files beside it.
#[cfg(target_os = "linux")]
pub(crate) fn depends_on_neighbours(name: &OsStr) -> bool {
    name == "HEAD" || is_among(Some(name), IN_GIT_DIRECTORY)
}

/// Git takes any folder with a `HEAD` for a repository, whatever its name.
fn is_read_by_git(path: &Path) -> bool {
    is_among(path.file_name(), IN_GIT_DIRECTORY)
        && (is_among(path.parent().and_then(Path::file_name), &[".git"])
            || path.with_file_name("HEAD").symlink_metadata().is_ok())
}

/// A new `HEAD` beside a `config` would do what a new `config` beside a `HEAD` does.
fn makes_git_directory(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == "HEAD")
        && !path.symlink_metadata().is_ok_and(|it| it.is_file() || it.is_symlink())
        && IN_GIT_DIRECTORY.iter().any(|it| path.with_file_name(it).symlink_metadata().is_ok())
}

fn is_among(name: Option<&OsStr>, names: &[&str]) -> bool {
    name.is_some_and(|name| names.iter().any(|it| name.eq_ignore_ascii_case(it)))
}

/// Where Git keeps the data of a work tree, by real paths.
pub(crate) struct GitDirectories {
    pub(crate) own: PathBuf,
    /// For a linked worktree, that of the repository. Otherwise the same.
    pub(crate) common: PathBuf,
}

impl GitDirectories {
    pub(crate) fn of(work_tree: &Path) -> Option<Self> {
        let entry = work_tree.join(".git");
        let own = match entry.is_dir() {
            true => entry,
            false => work_tree.join(read_small(&entry)?.strip_prefix("gitdir:")?.trim()),
        };
        let common = own.join(read_small(&own.join("commondir")).unwrap_or_default().trim());
        Some(Self { own: own.canonicalize().ok()?, common: common.canonicalize().ok()? })
    }

    /// Whether they name this work tree as theirs. A `.git` that came in an archive could otherwise
    /// open any repository to commands.
    #[cfg(target_os = "linux")]
    pub(crate) fn belong_to(&self, work_tree: &Path) -> bool {
        let leads_to = |written: &str, place: &Path| {
            self.own.join(written.trim()).canonicalize().is_ok_and(|real| real == place)
        };
        if self.own != self.common {
            let back = read_small(&self.own.join("gitdir")).unwrap_or_default();
            return self.own.parent() == Some(&self.common.join("worktrees"))
                && leads_to(&back, &work_tree.join(".git"));
        }
        let config = read_small(&self.own.join("config")).unwrap_or_default();
        let mut settings = config.lines().filter_map(|line| line.split_once('='));
        settings.any(|(key, value)| key.trim() == "worktree" && leads_to(value, work_tree))
    }
}

/// A path as Git's configuration writes it.
pub(crate) fn setting_as_path(value: &str, base: &Path) -> PathBuf {
    let value = match value.trim().strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => value.split(['#', ';']).next().map(str::trim),
    };
    let value = value.unwrap_or_default();
    match (value.strip_prefix("~/"), home()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => crate::paths::tidy(base).join(value),
    }
}

/// The start of a regular file, as text.
pub(crate) fn read_small(path: &Path) -> Option<String> {
    let bytes = read_up_to(open_ambient(path).ok()?, MIB).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
