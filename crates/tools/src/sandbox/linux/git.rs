//! Git's settings in the sandbox: the user's harmless ones, and those that keep the stand-ins for
//! hidden files out of commits.

use std::{
    env,
    fmt::Write,
    fs,
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
};

use super::layout::{Layout, Mount};
use crate::{
    content::MIB,
    paths::{from_variable, home, resolve},
    protection::{GitDirectories, read_small, setting_as_path},
    sandbox::Policy,
    shell::Variables,
};

const PATIENCE: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };
const FOLDER: &str = "/dev/.git-settings";
/// The keys that are passed on, or how they start. Others, such as `http.*` and `url.*`, can hold
/// logins. Signing stays on, so a commit that must be signed fails rather than goes unsigned.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "user.", "author.", "committer.", "init.defaultbranch", "safe.", "commit.gpgsign", "tag.gpgsign",
    "gpg.format", "core.autocrlf", "core.eol", "core.safecrlf", "core.whitespace", "core.quotepath",
    "core.hookspath", "filter.", "merge.conflictstyle", "merge.ff", "pull.", "rebase.", "rerere.",
];
/// Git reads a hidden file as the index has it, and refuses to add one that is not there.
const FILTER: &str = "[filter \"hidden\"]\nclean = git cat-file blob :%f\nsmudge = cat\nrequired\n";

const UNSEEN_HOOK: &str = "#!/bin/sh\necho \"The sandbox does not show the hook $0. The setting \
                           shell.readable adds its folder.\" >&2\nexit 1\n";

#[derive(Default)]
pub(super) struct Settings {
    config: String,
    ignore: String,
    attributes: String,
}

impl Settings {
    /// Asks Git, which knows what applies to this root. Shows any hooks that the settings name.
    pub(super) fn read(policy: &Policy, layout: &mut Layout) -> Self {
        let own = from_variable("XDG_CONFIG_HOME").or_else(|| Some(home()?.join(".config")));
        let [mut ignore, mut attributes] =
            ["git/ignore", "git/attributes"].map(|name| own.as_ref().map(|it| it.join(name)));
        let mut config = String::new();
        let mut hooks = GitDirectories::of(&policy.root).map(|git| git.common.join("hooks"));
        for Setting { key, value, is_users } in list(&policy.root, layout).unwrap_or_default() {
            let path = setting_as_path(&format!("\"{value}"), &policy.root);
            if key == "core.hookspath" {
                hooks = Some(path.clone());
            }
            match key.as_str() {
                _ if !is_users => continue,
                "core.excludesfile" => ignore = Some(path),
                "core.attributesfile" => attributes = Some(path),
                "core.hookspath" => layout.show(&path, Mount::Read, usize::MAX),
                _ => {}
            }
            if HARMLESS.iter().any(|start| key.starts_with(start)) {
                write_setting(&mut config, &key, &value);
            }
        }
        hooks.into_iter().for_each(|folder| fail_unseen_hooks(&folder, layout));
        let read = |path: Option<PathBuf>| {
            // One that commands can write could be made a link to any file.
            let links = crate::paths::trace(path.as_ref()?).ok()?.1;
            links.iter().all(|it| !layout.is_writable(&it.at)).then(|| read_small(&path?))?
        };
        let [ignore, attributes] = [ignore, attributes].map(|it| read(it).unwrap_or_default());
        Self { config, ignore, attributes }
    }

    pub(super) fn install(mut self, layout: &mut Layout, variables: &mut Variables) {
        let hidden = layout.mounts.iter().filter(|(_, mount)| matches!(mount, Mount::File(..)));
        for pattern in hidden.filter_map(|(path, _)| pattern_for(path)) {
            let _ = write!(self.ignore, "\n{pattern}\n");
            let _ = write!(self.attributes, "\n{pattern} filter=hidden\n");
        }
        write_setting(&mut self.config, "core.excludesfile", &format!("{FOLDER}/ignore"));
        write_setting(&mut self.config, "core.attributesfile", &format!("{FOLDER}/attributes"));
        self.config += FILTER;
        let files =
            [("config", self.config), ("ignore", self.ignore), ("attributes", self.attributes)];
        for (name, text) in files {
            layout.mounts.insert(Path::new(FOLDER).join(name), Mount::File(text.into(), 0o444));
        }
        variables.entry("GIT_CONFIG_SYSTEM".into()).or_insert(format!("{FOLDER}/config").into());
    }
}

/// Git passes over a hook that is not there, and so would pass over a check that the repository
/// relies on. What a repository names is not shown, as it could name any folder.
fn fail_unseen_hooks(folder: &Path, layout: &mut Layout) {
    for hook in fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()) {
        let runs =
            hook.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
        if let Some(real) = resolve(&hook).ok().filter(|real| runs && !layout.is_real(real)) {
            layout.follow(&hook);
            layout.mounts.insert(real, Mount::File(UNSEEN_HOOK.into(), 0o555));
        }
    }
}

struct Setting {
    key: String,
    value: String,
    /// It is the system's or the user's, and not the repository's.
    is_users: bool,
}

/// Git's settings, the one that counts last. This runs outside the sandbox, so it takes no `git` that
/// a command could have written.
fn list(root: &Path, layout: &Layout) -> Option<Vec<Setting>> {
    let is_safe = |program: &PathBuf| {
        let writable = |path: &PathBuf| layout.is_writable(path);
        program.is_absolute()
            && program.is_file()
            && !crate::paths::spellings(program).iter().any(writable)
    };
    let path = env::var_os("PATH")?;
    let git = env::split_paths(&path).map(|folder| folder.join("git")).find(is_safe)?;
    let safe_path = env::split_paths(&path)
        .filter(|it| it.is_absolute() && resolve(it).is_ok_and(|real| !layout.is_writable(&real)));
    let mut command = Command::new(git);
    command.args(["config", "--list", "--show-scope", "-z"]).current_dir(root);
    command.env("PATH", env::join_paths(safe_path).ok()?).stdin(Stdio::null());
    let output = output_of(&mut command)?;
    let output = String::from_utf8_lossy(&output);
    let mut fields = output.split('\0');
    let mut settings = Vec::new();
    while let (Some(scope), Some(setting)) = (fields.next(), fields.next()) {
        let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
        let is_users = matches!(scope, "system" | "global" | "command");
        settings.push(Setting { key: key.to_owned(), value: value.to_owned(), is_users });
    }
    Some(settings)
}

/// Git waits for ever on a repository that has a pipe in the place of a file.
fn output_of(command: &mut Command) -> Option<Vec<u8>> {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let output = child.stdout.take().and_then(|mut pipe| {
        let (mut output, mut buffer) = (Vec::new(), [0; 4096]);
        while output.len() < MIB {
            let mut events = [PollFd::new(&pipe, PollFlags::IN)];
            retry_on_intr(|| poll(&mut events, Some(&PATIENCE))).ok().filter(|ready| *ready > 0)?;
            match pipe.read(&mut buffer).ok()? {
                0 => break,
                length => output.extend(&buffer[..length]),
            }
        }
        Some(output)
    });
    let _ = child.kill();
    let _ = child.wait();
    output
}

fn write_setting(config: &mut String, key: &str, value: &str) {
    let quoted = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let Some((section, name)) = key.rsplit_once('.') else { return };
    let section = match section.split_once('.') {
        Some((section, part)) => format!("{section} \"{}\"", quoted(part)),
        None => section.to_owned(),
    };
    let _ = writeln!(config, "[{section}]\n{name} = \"{}\"", quoted(value));
}

/// Matches a file from the top of its repository.
fn pattern_for(path: &Path) -> Option<String> {
    let top = path.ancestors().skip(1).find(|folder| folder.join(".git").exists())?;
    let bytes = path.strip_prefix(top).ok()?.as_os_str().as_encoded_bytes().iter();
    let plain = |byte: &u8| match byte.is_ascii_alphanumeric() || b"._-/".contains(byte) {
        true => char::from(*byte),
        false => '?',
    };
    Some(format!("/{}", bytes.map(plain).collect::<String>()))
}
