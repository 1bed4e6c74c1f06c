//! The files that get more care than the rest of a workspace. The file tools and the sandbox both
//! ask here, so that they agree.

mod run_later;
mod secrets;
mod stores;

use std::path::{Path, PathBuf};

pub(crate) use run_later::*;
pub(crate) use secrets::*;

use crate::paths::{from_variable, home, is_within, resolve};

#[derive(Clone, Debug)]
pub(crate) struct Protection {
    root: PathBuf,
    pub(crate) secrets: Secrets,
    /// What runs later because of where it is, and not because of its name.
    run_later: Vec<PathBuf>,
    /// What no tool may read or write, by its real path.
    pub(crate) private: Vec<PathBuf>,
    /// What becomes private for a run in a private workspace.
    pub(crate) operators_own: Vec<PathBuf>,
}

impl Protection {
    pub(crate) fn new(root: &Path) -> Self {
        let mut protection = Self {
            root: root.to_owned(),
            secrets: Secrets::new(root),
            run_later: usual_places(root),
            private: Vec::new(),
            operators_own: Vec::new(),
        };
        // These hold the record of trusted folders, and what was typed in chats.
        let at_home = [".local/state", ".config"].map(|it| home().map(|home| home.join(it)));
        let named = ["XDG_STATE_HOME", "XDG_CONFIG_HOME"].map(from_variable);
        for folder in at_home.into_iter().chain(named).flatten() {
            protection.add_private(&folder.join("runstream"));
        }
        // A server's store holds approved commands, which run when it next starts.
        protection.add_private(&root.join(".runstream"));
        protection
    }

    /// The same, for a private workspace over this root.
    pub(crate) fn for_workspace(&self, folder: &Path) -> Self {
        let mut own = Self::new(folder);
        own.run_later.retain(|place| place.starts_with(folder));
        own.secrets = self.secrets.also_from(folder);
        own.private.extend(self.private.iter().cloned());
        own
    }

    pub(crate) fn add_run_later(&mut self, path: PathBuf) {
        self.run_later.push(path);
    }

    /// A root that lies inside it stays in reach of its own tools.
    pub(crate) fn add_private(&mut self, path: &Path) {
        let real = resolve(path).unwrap_or_else(|_| path.to_owned());
        if !self.root.starts_with(&real) {
            self.run_later.push(path.to_owned());
        }
        self.private.push(real);
    }

    /// Whether no tool may read or write it.
    pub(crate) fn is_private(&self, real: &Path) -> bool {
        self.is_private_place(real) || stores::is_store(real)
    }

    /// The same, whatever the file there holds, and even if there is none.
    pub(crate) fn is_private_place(&self, real: &Path) -> bool {
        let holds =
            |private: &Path, path: &Path| is_within(path, private) || is_companion(path, private);
        let is_own = |private: &Path| {
            real.starts_with(&self.root) && self.root.parent().is_some_and(|it| holds(private, it))
        };
        self.private.iter().any(|private| holds(private, real) && !is_own(private))
    }

    /// What runs later as things stand, with what the repositories that hold `path` refer to.
    pub(crate) fn runs_later_near(&self, path: &Path) -> RunLater {
        let mut found = RunLater::default();
        self.run_later.iter().for_each(|place| found.add(place));
        path.ancestors().for_each(|folder| found.add_project(folder));
        found
    }
}

/// SQLite keeps a file's latest changes in others whose names start with its name.
fn is_companion(path: &Path, of: &Path) -> bool {
    let [bytes, start] = [path, of].map(|it| it.as_os_str().as_encoded_bytes());
    let is_suffix = |rest: &[u8]| rest.starts_with(b"-") || rest.starts_with(b".rescued-");
    bytes.strip_prefix(start).is_some_and(is_suffix) && of.is_file()
}
