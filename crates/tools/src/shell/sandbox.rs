//! Limits on where a command can write.

use std::{io, path::PathBuf};

/// How far the kernel enforces the limits.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(super) enum Confinement {
    Full,
    Partial,
    Unavailable,
    Off,
}

impl Confinement {
    pub(super) fn limits_writes(self) -> bool {
        matches!(self, Self::Full | Self::Partial)
    }

    pub(super) fn warning(self) -> Option<&'static str> {
        match self {
            Self::Full | Self::Off => None,
            Self::Partial => Some(
                "This kernel's Landlock is older than that of Linux 6.2. Commands cannot write, \
                 create or delete files outside the writable paths, but they can truncate them.",
            ),
            Self::Unavailable => Some(
                "Landlock, which needs Linux 5.13 or later, is not available here. Commands can \
                 write wherever this user can.",
            ),
        }
    }
}

/// Lets this thread, and all that it starts, write only under `writable`. It cannot be undone.
#[cfg(target_os = "linux")]
pub(super) fn confine_thread(writable: &[PathBuf]) -> io::Result<Confinement> {
    use landlock::{
        ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus,
        path_beneath_rules,
    };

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
    let status = restrict().map_err(io::Error::other)?;
    drop_inspection_rights()?;
    Ok(match status.ruleset {
        RulesetStatus::FullyEnforced => Confinement::Full,
        RulesetStatus::PartiallyEnforced => Confinement::Partial,
        RulesetStatus::NotEnforced => Confinement::Unavailable,
    })
}

/// With these, a command run by root could read our keys from `/proc` in spite of Landlock. The
/// `no_new_privs` that Landlock sets keeps a new program from getting them back.
#[cfg(target_os = "linux")]
fn drop_inspection_rights() -> io::Result<()> {
    use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

    let rights = CapabilitySet::SYS_ADMIN | CapabilitySet::PERFMON;
    let mut held = capabilities(None)?;
    if held.permitted.intersects(rights) {
        held.effective -= rights;
        held.permitted -= rights;
        held.inheritable -= rights;
        set_capabilities(None, held)?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn confine_thread(_: &[PathBuf]) -> io::Result<Confinement> {
    Ok(Confinement::Unavailable)
}
