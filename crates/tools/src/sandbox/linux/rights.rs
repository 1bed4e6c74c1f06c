//! Landlock and capabilities.

use std::{io, os::fd::OwnedFd, path::PathBuf};

use landlock::{
    ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
    path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

/// What root keeps in the sandbox: enough to work on a project that another account owns.
pub(super) const ROOTS_RIGHTS: CapabilitySet =
    CapabilitySet::CHOWN.union(CapabilitySet::DAC_OVERRIDE).union(CapabilitySet::FOWNER);

/// A Landlock ruleset under which no file, folder or link can be made. Since Linux 6.12 it also
/// closes the abstract sockets that a command with the machine's network could reach.
pub(super) fn no_new_files() -> io::Result<OwnedFd> {
    let making =
        make_bitflags!(AccessFs::{MakeReg | MakeDir | MakeSym | MakeFifo | MakeChar | MakeBlock});
    let create = || -> Result<_, RulesetError> {
        Ruleset::default().handle_access(making)?.scope(Scope::AbstractUnixSocket)?.create()
    };
    Option::from(create().map_err(io::Error::other)?)
        .ok_or_else(|| io::Error::other("the kernel's Landlock is missing or turned off"))
}

/// Leaves this thread no more capabilities than a command has.
pub(super) fn match_command() -> rustix::io::Result<()> {
    let is_root = rustix::process::geteuid().is_root();
    let kept =
        if is_root { capabilities(None)?.permitted & ROOTS_RIGHTS } else { CapabilitySet::empty() };
    let inheritable = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })
}

/// For a system with no sandbox: lets this thread, and all that it starts, write only under
/// `writable`, as far as the kernel's Landlock can. It cannot be undone.
pub(crate) fn limit_writes_of_thread(writable: &[PathBuf]) -> io::Result<()> {
    /// Test suites need shared memory and pseudo-terminals as well as the usual sinks.
    const DEVICES: [&str; 6] =
        ["/dev/null", "/dev/zero", "/dev/full", "/dev/shm", "/dev/ptmx", "/dev/pts"];

    // The third version is the first that covers every way to change a file's content.
    let write = AccessFs::from_write(ABI::V3);
    // A new device file would be a way to write to the disk beneath.
    let granted = write & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let restrict = || -> Result<_, RulesetError> {
        Ruleset::default()
            .handle_access(write)?
            .create()?
            .add_rules(path_beneath_rules(writable, granted))?
            .add_rules(path_beneath_rules(DEVICES, granted))?
            .restrict_self()
    };
    restrict().map_err(io::Error::other)?;
    // With more, root could read our keys from /proc in spite of Landlock. The `no_new_privs` that
    // Landlock sets keeps a new program from getting them back.
    Ok(match_command()?)
}
