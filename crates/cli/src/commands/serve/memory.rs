//! Has the allocator give large buffers back to the system.

/// By default glibc raises its threshold for mapping memory to the largest buffer that has been freed,
/// up to 32 MiB, and each thread's arena then keeps twice that. Large requests would so leave the
/// server several times the size of what it holds.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "the allocator's settings have no safe interface")]
pub(super) fn return_large_buffers() {
    const LARGE: libc::c_int = 2 << 20;
    // SAFETY: `mallopt` takes no pointer, and sets these two numbers under the allocator's lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 * LARGE);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn return_large_buffers() {}
