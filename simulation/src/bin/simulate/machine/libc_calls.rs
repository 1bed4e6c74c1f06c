//! The three functions of the C library by which time and chance reach a Rust program. The linker
//! takes these in their place, so the code that ships runs as it is, with every library that it uses.

#![expect(unsafe_code, reason = "they are called as the C library's are")]

use std::{
    ffi::{c_int, c_uint, c_void},
    sync::atomic::Ordering::Relaxed,
};

use runstream_simulation::store::EPOCH_MILLIS;

use super::{CURRENT, ENTROPY, NEVER, NOW, WAKES_AT, YIELD};

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    let Some(now) = NOW.get() else {
        // SAFETY: The caller's arguments are passed on as they are.
        return unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) } as c_int;
    };
    let skew = || CURRENT.with_borrow(|it| it.as_ref().map_or(0, |it| it.0.skew_ms.load(Relaxed)));
    let millis = now as i64 + if clock == libc::CLOCK_REALTIME { EPOCH_MILLIS + skew() } else { 0 };
    // SAFETY: The caller gives a place for the time.
    unsafe {
        time.write(libc::timespec { tv_sec: millis / 1000, tv_nsec: millis % 1000 * 1_000_000 })
    };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: usize, _flags: c_uint) -> isize {
    let mut random = fastrand::Rng::with_seed(ENTROPY.get());
    for place in 0..length {
        // SAFETY: The caller gives a place for this many bytes.
        unsafe { buffer.cast::<u8>().add(place).write(random.u8(..)) };
    }
    ENTROPY.set(random.get_seed());
    length as isize
}

/// A runtime calls this when it has nothing to do until its next timer. No process has a socket.
#[unsafe(no_mangle)]
extern "C" fn epoll_wait(
    _: c_int,
    _: *mut libc::epoll_event,
    _: c_int,
    timeout_ms: c_int,
) -> c_int {
    if timeout_ms != 0 {
        let wakes_at = NOW.get().zip(u64::try_from(timeout_ms).ok()).map(|(now, wait)| now + wait);
        WAKES_AT.set(Some(wakes_at.unwrap_or(NEVER)));
        YIELD.take().into_iter().for_each(|waker| waker.wake());
    }
    0
}
