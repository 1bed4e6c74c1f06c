//! Each history runs in a fork of this process. So it begins with every global as every other does,
//! such as Tokio's seed for `select!` and the counter in ids, and can stop wherever a promise breaks.

#![expect(unsafe_code, reason = "the standard library cannot fork")]

use std::{
    collections::BTreeMap,
    io::{self, PipeReader, Write},
    num::NonZero,
    ops::Range,
    time::Instant,
};

use runstream_simulation::journal;

use crate::{agents::Agents, history};

/// A history that takes this many seconds of CPU is going round in a circle.
const CPU_LIMIT: libc::rlimit = libc::rlimit { rlim_cur: 30, rlim_max: 30 };
const PROGRESS_EVERY: u64 = 10_000;

/// Runs histories until one fails, and then tells the failed one with the lowest seed. True if none did.
pub(crate) fn run_all(mut seeds: Range<u64>) -> io::Result<bool> {
    let (agents, began) = (Agents::new(), Instant::now());
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let (mut running, mut totals) = (BTreeMap::new(), BTreeMap::<String, u64>::new());
    let (mut passed, mut failed) = (0, Vec::new());
    loop {
        while running.len() < cores
            && failed.is_empty()
            && let Some(seed) = seeds.next()
        {
            let (child, counts) = fork(seed, &agents, false)?;
            running.insert(child, (seed, counts));
        }
        if running.is_empty() {
            break;
        }
        let (child, has_passed) = wait()?;
        let Some((seed, counts)) = running.remove(&child) else { continue };
        if !has_passed {
            failed.push(seed);
            continue;
        }
        for (count, what) in io::read_to_string(counts)?.lines().filter_map(|it| it.split_once(' '))
        {
            *totals.entry(what.into()).or_default() += count.parse().unwrap_or(0);
        }
        passed += 1;
        if passed % PROGRESS_EVERY == 0 {
            eprintln!("{passed} histories in {:.0?}", began.elapsed());
        }
    }
    if let Some(seed) = failed.into_iter().min() {
        if tell_with(seed, &agents)? {
            println!("Seed {seed} failed and then passed, so something is not simulated.");
        }
        return Ok(false);
    }
    totals.iter().for_each(|(what, count)| println!("{count:>10} {what}"));
    println!("{passed} histories kept every promise, in {:.1?} on {cores} cores.", began.elapsed());
    Ok(true)
}

/// Runs one history aloud. True if it kept every promise.
pub(crate) fn tell(seed: u64) -> io::Result<bool> {
    tell_with(seed, &Agents::new())
}

fn tell_with(seed: u64, agents: &Agents) -> io::Result<bool> {
    // SAFETY: It takes no pointer. A pager or `head` that stops reading so ends the program.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let _counts = fork(seed, agents, true)?;
    let (_, has_passed) = wait()?;
    match has_passed {
        true => println!("Seed {seed} kept every promise."),
        false => println!("Seed {seed} failed. To see it again: cargo xtask simulate {seed}"),
    }
    Ok(has_passed)
}

/// Starts a history. Once it has passed, the pipe says how often each thing happened in it.
fn fork(seed: u64, agents: &Agents, is_aloud: bool) -> io::Result<(libc::pid_t, PipeReader)> {
    let (reader, mut writer) = io::pipe()?;
    // SAFETY: This process has one thread, so the child finds no lock held.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        0 => {
            // SAFETY: The limit outlives the call.
            unsafe { libc::setrlimit(libc::RLIMIT_CPU, &CPU_LIMIT) };
            std::panic::set_hook(Box::new(|panic| fail("Nothing panics", &panic.to_string())));
            let counts = history::run(seed, agents, is_aloud)?;
            let lines = counts.iter().map(|(what, count)| format!("{count} {what}\n"));
            exit(writer.write_all(lines.collect::<String>().as_bytes()).is_ok())
        }
        child => Ok((child, reader)),
    }
}

/// The next child to end, and whether it has passed.
fn wait() -> io::Result<(libc::pid_t, bool)> {
    let mut status = 0;
    // SAFETY: The status outlives the call.
    let child = unsafe { libc::wait(&mut status) };
    if libc::WIFSIGNALED(status) {
        eprintln!("A history was ended by signal {}. It may have spun.", libc::WTERMSIG(status));
    }
    if child < 0 { Err(io::Error::last_os_error()) } else { Ok((child, status == 0)) }
}

/// Ends the history, in which this promise has been broken.
pub(crate) fn fail(promise: &str, how: &str) -> ! {
    if journal::is_open() {
        println!("\nBROKEN: {promise}.\n{}", journal::with_short_ids(how));
    }
    exit(false)
}

fn exit(has_passed: bool) -> ! {
    // SAFETY: It takes no pointer, and nothing of a history needs to be tidied.
    unsafe { libc::_exit(i32::from(!has_passed)) }
}

/// Ends the history unless the condition holds, with the promise and how it was broken.
macro_rules! ensure {
    ($holds:expr, $promise:expr, $($how:tt)*) => {
        if !$holds {
            $crate::runner::fail($promise, &format!($($how)*))
        }
    };
}
pub(crate) use ensure;
