//! Landlock and capabilities.

use std::{
    ffi::CStr,
    io,
    os::fd::{AsRawFd, OwnedFd, RawFd},
    path::PathBuf,
};

use landlock::{
    ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
    path_beneath_rules,
};
use rustix::{
    fs::{Mode, OFlags},
    thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities},
};

use super::spawn::checked;

/// What root keeps in the sandbox: enough to work on a project that another account owns.
pub(super) const ROOTS_RIGHTS: CapabilitySet =
    CapabilitySet::CHOWN.union(CapabilitySet::DAC_OVERRIDE).union(CapabilitySet::FOWNER);

/// A Landlock ruleset under which no file, folder or link can be made. Since Linux 6.12 it also
/// closes the abstract sockets that a command with the machine's network could reach.
///
/// With `brokers_writes`, no file can be opened for writing either. A mount guards a file only until
/// someone outside replaces it, as Git does its configuration, so then the broker must judge each.
pub(super) fn no_new_files(brokers_writes: bool) -> io::Result<OwnedFd> {
    let making =
        make_bitflags!(AccessFs::{MakeReg | MakeDir | MakeSym | MakeFifo | MakeChar | MakeBlock});
    let handled = if brokers_writes { making | AccessFs::WriteFile } else { making };
    let create = || -> Result<_, RulesetError> {
        Ruleset::default().handle_access(handled)?.scope(Scope::AbstractUnixSocket)?.create()
    };
    Option::from(create().map_err(io::Error::other)?)
        .ok_or_else(|| io::Error::other("the kernel's Landlock is missing or turned off"))
}

/// Lets a ruleset's processes open for writing what lies at or under a path. It does not allocate.
#[expect(unsafe_code, reason = "the `landlock` crate may allocate")]
pub(super) fn allow_writing(ruleset: &OwnedFd, path: &CStr) -> rustix::io::Result<()> {
    /// `struct landlock_path_beneath_attr`.
    #[repr(C, packed)]
    struct PathBeneath(u64, RawFd);
    const PATH_BENEATH: libc::c_int = 1;

    let place = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let rule = PathBeneath(AccessFs::WriteFile as u64, place.as_raw_fd());
    let (call, ruleset) = (libc::SYS_landlock_add_rule, ruleset.as_raw_fd());
    // SAFETY: the kernel only reads the rule.
    checked(unsafe { libc::syscall(call, ruleset, PATH_BENEATH, &raw const rule, 0) }).map(drop)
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
