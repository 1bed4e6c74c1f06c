//! The list of files that hold keys.

use std::{
    fmt,
    io::ErrorKind,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;

use crate::{
    content::{MIB, read_up_to},
    files::open_ambient,
    paths::{home, resolve},
};

pub(crate) const SECRET_FILES: &[&str] = &[
    // Settings of applications
    "{.env,.env.*,*.env,.envrc,.dev.vars}",
    "{secrets,.secrets,credentials}.{json,yaml,yml,toml}",
    "{*.tfstate,*.tfstate.backup,client_secret*.json,service-account*.json,service_account*.json}",
    // Private keys
    "id_{rsa,dsa,ecdsa,ecdsa_sk,ed25519,ed25519_sk}",
    "*.{key,p8,p12,pfx,ppk,jks,keystore,kdbx}",
    "*.pem:(?s-u)-----BEGIN [A-Z ]*PRIVATE KEY.*",
    "*key.pem",
    // Logins of tools
    "{.netrc,.pgpass,.my.cnf,.pypirc,.git-credentials,.htpasswd,.vault-token,.s3cfg,.*_history}",
    "{.ssh,.gnupg,.aws,.azure,.kube,.password-store,.mozilla}/",
    "{.config/gh,.config/gcloud,.config/google-chrome,.config/chromium,.local/share/keyrings}/",
    "{.cargo/credentials,.gem/credentials,.docker/config.json,.m2/settings.xml,huggingface/token}",
    "{.claude/.credentials.json,.codex/auth.json,.terraform.d/credentials.tfrc.json}",
    "runstream/mcp-logins/",
    // Settings that only sometimes hold a login
    r"{.npmrc,npmrc,.yarnrc.yml,pip.conf,.condarc,.cargo/config,.cargo/config.toml}:(?im)^.*((auth|token|password)\w*\W?\s*[=:]|://[^/\s]*:[^/\s]*@).*",
    r"{.gitconfig,*.git/config,.bare/config,.git/modules/**/config}:(?im)^.*(extraheader|password|https?://[^/\s]*@).*",
    // Samples, and the test data of dependencies
    "!*.{example,sample,template,dist,defaults}",
    "!{example,sample,template,.example,.sample,.template}.env",
    "!{node_modules,site-packages,.cargo/registry,go/pkg/mod}/",
];

/// Of a file whose entry has an expression, this much is searched. A longer one is all secret.
pub(crate) const MAX_SEARCHED_BYTES: usize = 4 * MIB;

static USUAL: LazyLock<Result<Arc<List>, String>> =
    LazyLock::new(|| List::new(SECRET_FILES.iter().map(|it| (*it).to_owned()).collect()));

#[derive(Clone)]
pub(crate) struct Secrets {
    /// Where paths start: at the first of these that holds them.
    roots: Vec<PathBuf>,
    /// `None` for the usual list, which is compiled when it is first needed.
    list: Option<Arc<List>>,
}

struct List {
    written: Vec<String>,
    verdicts: Vec<Verdict>,
    /// For a path from the root, or a full path outside it.
    relative: Globs,
    absolute: Globs,
}

/// With the number of each glob's entry.
type Globs = (GlobSet, Vec<usize>);

enum Verdict {
    Public,
    Secret,
    SecretWhere(RegexMatcher),
}

/// How much of a file is secret.
pub(crate) enum Secrecy {
    Whole,
    /// The file's content, and its secret parts.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    Parts(Vec<u8>, Vec<Range<usize>>),
}

impl Secrets {
    pub(super) fn new(root: &Path) -> Self {
        Self { roots: vec![root.to_owned()], list: None }
    }

    pub(super) fn also_from(&self, root: &Path) -> Self {
        Self { roots: [&[root.to_owned()], &self.roots[..]].concat(), list: self.list.clone() }
    }

    pub(crate) fn with(
        &self,
        entries: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, String> {
        let mut more = entries.into_iter().map(|it| it.as_ref().to_owned()).peekable();
        if more.peek().is_none() {
            return Ok(self.clone());
        }
        let written = self.list()?.written.iter().cloned().chain(more).collect();
        Ok(Self { roots: self.roots.clone(), list: Some(List::new(written)?) })
    }

    fn list(&self) -> Result<&List, String> {
        self.list.as_deref().map_or_else(|| USUAL.as_deref().map_err(String::clone), Ok)
    }

    /// Whether a file, or all that a folder holds, is on the list.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        if path.is_dir() { self.covers_folder(path) } else { self.of_file(path).is_some() }
    }

    pub(crate) fn covers_folder(&self, folder: &Path) -> bool {
        // No entry can match this name, but for one that matches every name.
        matches!(self.verdict(&folder.join("\0")), Verdict::Secret)
    }

    /// Whether the user has taken anything off the list.
    #[cfg(target_os = "linux")]
    pub(crate) fn has_own_exceptions(&self) -> bool {
        let own = self.list.iter().flat_map(|list| &list.written[SECRET_FILES.len()..]);
        own.into_iter().any(|entry| entry.starts_with('!'))
    }

    pub(crate) fn of_file(&self, path: &Path) -> Option<Secrecy> {
        let expression = match self.verdict(path) {
            Verdict::Public => return None,
            Verdict::Secret => return Some(Secrecy::Whole),
            Verdict::SecretWhere(expression) => expression,
        };
        let content = match open_ambient(path) {
            // A command could give itself the right to read it.
            Err(error) if error.kind() != ErrorKind::PermissionDenied => return None,
            opened => opened.and_then(|file| read_up_to(file, MAX_SEARCHED_BYTES + 1)),
        };
        let Some(content) = content.ok().filter(|it| it.len() <= MAX_SEARCHED_BYTES) else {
            return Some(Secrecy::Whole);
        };
        let mut parts = Vec::new();
        let _ = expression.find_iter(&content, |part| {
            parts.push(part.start()..part.end());
            true
        });
        (!parts.is_empty()).then_some(Secrecy::Parts(content, parts))
    }

    fn verdict(&self, path: &Path) -> &Verdict {
        let Ok(list) = self.list() else { return &Verdict::Secret };
        let last = |(globs, entries): &Globs, path: &Path| {
            globs.matches(path).into_iter().map(|glob| entries[glob]).max()
        };
        let from_root = self.roots.iter().find_map(|it| path.strip_prefix(it).ok()).unwrap_or(path);
        let entry = last(&list.relative, from_root).max(last(&list.absolute, path));
        entry.map_or(&Verdict::Public, |entry| &list.verdicts[entry])
    }
}

pub(crate) fn check_entry(entry: &str) -> Result<(), String> {
    List::new(vec![entry.to_owned()]).map(drop)
}

impl List {
    fn new(written: Vec<String>) -> Result<Arc<Self>, String> {
        let mut sets = [(); 2].map(|()| (GlobSetBuilder::new(), Vec::new()));
        let mut verdicts = Vec::new();
        for (number, entry) in written.iter().enumerate() {
            let wrong = |why: &dyn fmt::Display| {
                format!("{entry:?} cannot be an entry of `secret_files`: {why}.")
            };
            let (glob, verdict) = match (entry.strip_prefix('!'), entry.split_once(':')) {
                (Some(_), Some(_)) => return Err(wrong(&"one with `!` takes no expression")),
                (Some(glob), None) => (glob, Verdict::Public),
                (None, None) => (entry.as_str(), Verdict::Secret),
                (None, Some((glob, expression))) => {
                    let expression = RegexMatcher::new(expression).map_err(|why| wrong(&why))?;
                    (glob, Verdict::SecretWhere(expression))
                }
            };
            if glob.trim().is_empty() || glob.starts_with("../") {
                return Err(wrong(&"write a name, or a path that starts with `./`, `~/` or `/`"));
            }
            let glob = anchored(glob).ok_or_else(|| wrong(&"the home folder is not known"))?;
            let (set, entries) = &mut sets[usize::from(glob.starts_with('/'))];
            let mut glob = GlobBuilder::new(&glob);
            let glob = glob.literal_separator(true).case_insensitive(true).build();
            set.add(glob.map_err(|why| wrong(why.kind()))?);
            entries.push(number);
            verdicts.push(verdict);
        }
        let [relative, absolute] = sets.map(|(set, entries)| match set.build() {
            Ok(set) => Ok((set, entries)),
            Err(why) => Err(format!("`secret_files` cannot be used: {why}.")),
        });
        Ok(Arc::new(Self { written, verdicts, relative: relative?, absolute: absolute? }))
    }
}

/// The glob that matches the whole of a path.
fn anchored(written: &str) -> Option<String> {
    let below = if written.ends_with('/') { "**" } else { "" };
    Some(if let Some(rest) = written.strip_prefix("~/") {
        let home = resolve(&home()?).ok()?;
        format!("{}/{rest}{below}", globset::escape(home.to_string_lossy().trim_end_matches('/')))
    } else if written.starts_with('/') || written.starts_with("./") {
        format!("{}{below}", written.trim_start_matches("./"))
    } else {
        format!("**/{written}{below}")
    })
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.list.iter().flat_map(|list| &list.written)).finish()
    }
}
