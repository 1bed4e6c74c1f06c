//! The seccomp filter: which system calls go to the broker, and which are refused.

use std::mem::offset_of;

use libc::{c_long, seccomp_data, sock_filter};

/// The kernel's `AUDIT_ARCH_*` for this processor, if the filter is written for it.
const ARCHITECTURE: Option<u32> = match () {
    () if cfg!(all(target_arch = "x86_64", target_pointer_width = "64")) => Some(0xC000_003E),
    () if cfg!(all(target_arch = "aarch64", target_endian = "little")) => Some(0xC000_00B7),
    () => None,
};
/// Numbers from here on belong to x86's x32 interface.
const OTHER_INTERFACE: u32 = 0x4000_0000;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const ASK_BROKER: u32 = libc::SECCOMP_RET_USER_NOTIF;
const FORBID: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
/// Programs fall back on older calls when they hear this.
const ABSENT: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

/// Calls that always make a name.
const MAKING: &[c_long] = &[
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_symlinkat,
    libc::SYS_linkat,
    RENAMEAT,
    libc::SYS_renameat2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_creat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mknod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_symlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_link,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
];
/// The `libc` crate does not name it for every processor.
pub(super) const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
/// Calls that make a name if the argument of this number has `O_CREAT`.
const OPENING: &[(c_long, usize)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];
/// The first two would make files without the broker. The others reach the user's key rings, or
/// show the kernel's log and what other processes do.
const WITHHELD: &[c_long] = &[
    libc::SYS_openat2,
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_syslog,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
];
/// Others, such as that of a virtual machine's host, pay no heed to a network namespace.
const SOCKET_FAMILIES: [i32; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

/// With `brokers_writes`, the broker also opens each file that exists and is to be written.
pub(super) fn program(brokers_writes: bool) -> Option<Vec<sock_filter>> {
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        jump(libc::BPF_JEQ, ARCHITECTURE?, 1, 0),
        give(ABSENT),
        load(offset_of!(seccomp_data, nr)),
        jump(libc::BPF_JGE, OTHER_INTERFACE, 0, 1),
        give(ABSENT),
    ];
    let mut on = |call: c_long, verdict: &[sock_filter]| {
        program.push(jump(libc::BPF_JEQ, call as u32, 0, verdict.len() as u8));
        program.extend(verdict);
    };
    let brokered = libc::O_CREAT | if brokers_writes { libc::O_WRONLY | libc::O_RDWR } else { 0 };
    for (call, flags) in OPENING {
        let creates = jump(libc::BPF_JSET, brokered as u32, 0, 1);
        on(*call, &[argument(*flags), creates, give(ASK_BROKER), give(ALLOW)]);
    }
    MAKING.iter().for_each(|call| on(*call, &[give(ASK_BROKER)]));
    WITHHELD.iter().for_each(|call| on(*call, &[give(ABSENT)]));
    // The first process is what dies with us and takes the others along, so none may control it.
    for (call, process) in [(libc::SYS_ptrace, 1), (libc::SYS_process_vm_writev, 0)] {
        on(call, &[argument(process), jump(libc::BPF_JEQ, 1, 0, 1), give(FORBID), give(ALLOW)]);
    }
    let families = SOCKET_FAMILIES.map(|it| [jump(libc::BPF_JEQ, it as u32, 0, 1), give(ALLOW)]);
    let unsupported = give(libc::SECCOMP_RET_ERRNO | libc::EAFNOSUPPORT as u32);
    on(libc::SYS_socket, &[&[argument(0)], families.as_flattened(), &[unsupported]].concat());
    program.push(give(ALLOW));
    Some(program)
}

/// Loads the low half of an argument.
fn argument(number: usize) -> sock_filter {
    load(offset_of!(seccomp_data, args) + number * size_of::<u64>())
}

fn load(offset: usize) -> sock_filter {
    let code = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
    sock_filter { code: code as u16, jt: 0, jf: 0, k: offset as u32 }
}

/// Skips so many instructions if the test holds, and so many if it does not.
fn jump(test: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter {
        code: (libc::BPF_JMP | test | libc::BPF_K) as u16,
        jt: if_true,
        jf: if_false,
        k: value,
    }
}

fn give(verdict: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: verdict }
}
