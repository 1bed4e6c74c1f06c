//! Starting processes, and reading what they cost. Memory and others' CPU come from Linux's /proc.

use std::{
    fmt::Display,
    fs,
    io::{BufRead, BufReader},
    net::{SocketAddr, TcpStream},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::{time::clock_getcpuclockid, unistd};
use rustix::{
    process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit},
    time::{ClockId, clock_gettime},
};
use serde::{Deserialize, Serialize};
use tokio::{
    net::{TcpListener, TcpSocket},
    runtime::Runtime,
};

/// /proc gives a process's CPU time in hundredths of a second.
const MICROS_A_TICK: f64 = 10_000.0;

/// What a subject reports of its own work, with its start-up left out.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Cost {
    pub(crate) cpu_micros: f64,
    pub(crate) peak_kb: f64,
    /// How much text it got, so that a subject which skips work is caught.
    pub(crate) text_bytes: u64,
}

impl Cost {
    pub(crate) fn so_far() -> Result<Self> {
        let cpu_micros = micros(ClockId::ProcessCPUTime) as f64;
        Ok(Self { cpu_micros, peak_kb: memory_kb("self")?, text_bytes: 0 })
    }

    pub(crate) fn print_since(self, text_bytes: u64) -> Result<()> {
        let now = Self::so_far()?;
        let (cpu_micros, peak_kb) = (now.cpu_micros - self.cpu_micros, now.peak_kb - self.peak_kb);
        println!("{}", serde_json::to_string(&Self { cpu_micros, peak_kb, text_bytes })?);
        Ok(())
    }

    pub(crate) fn of(subject: &mut Command) -> Result<Self> {
        let output = subject.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start {subject:?}"))?;
        ensure!(output.status.success(), "{subject:?} failed");
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

fn micros(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000 + time.tv_nsec / 1000
}

/// The same in every process of this machine.
pub(crate) fn clock_micros() -> i64 {
    micros(ClockId::Monotonic)
}

/// The peak of resident memory, in units of 1,000 bytes.
fn memory_kb(process: impl Display) -> Result<f64> {
    Ok(figure(process, "status", "VmHWM:")? * 1.024)
}

fn figure(process: impl Display, file: &str, field: &str) -> Result<f64> {
    let text = fs::read_to_string(format!("/proc/{process}/{file}"))?;
    let line = text.lines().find_map(|line| line.strip_prefix(field)).context("no such field")?;
    Ok(line.trim().trim_end_matches(" kB").parse()?)
}

/// User and system time, with that of the children that it has waited for, which no clock gives.
fn cpu_micros(process: impl Display) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let after_name = stat.rsplit(") ").next().unwrap_or_default();
    let times = after_name.split(' ').skip(11).take(4).map(str::parse::<f64>);
    Ok(times.sum::<Result<f64, _>>()? * MICROS_A_TICK)
}

/// The CPU time of a process and its children, live or ended.
pub(crate) fn family_cpu_micros(parent: u32) -> Result<f64> {
    let processes = fs::read_dir("/proc")?.filter_map(|it| it.ok()?.file_name().into_string().ok());
    let is_child =
        |id: &String| figure(id, "status", "PPid:").is_ok_and(|it| it == f64::from(parent));
    let children: f64 = processes.filter(is_child).filter_map(|id| cpu_micros(id).ok()).sum();
    Ok(children + cpu_micros(parent)?)
}

pub(crate) fn this(arguments: &[&str]) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments);
    Ok(command)
}

pub(crate) fn one_thread() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

pub(crate) fn allow_many_sockets() -> Result<()> {
    let limit = getrlimit(Resource::Nofile);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?)
}

/// Listens on a free port, and announces it as [`Service::start`] expects.
pub(crate) fn listen() -> Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    println!("Listening on http://{}", socket.local_addr()?);
    Ok(socket.listen(4096)?)
}

/// A server process, killed when this is dropped.
pub(crate) struct Service {
    child: Child,
    pub(crate) url: String,
}

impl Service {
    pub(crate) fn start(mut command: Command) -> Result<Self> {
        let started = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let child = started.with_context(|| format!("cannot start {:?}", command.get_program()))?;
        let (mut service, mut line) = (Self { child, url: String::new() }, String::new());
        BufReader::new(service.child.stdout.take().context("no pipe")?).read_line(&mut line)?;
        let url = line.trim().strip_prefix("Listening on ");
        service.url = url.with_context(|| format!("{command:?} did not listen"))?.into();
        Ok(service)
    }

    /// For a program that does not say where it listens.
    pub(crate) fn start_on(mut command: Command, address: SocketAddr) -> Result<Self> {
        let child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
        let mut service = Self { child, url: format!("http://{address}") };
        while TcpStream::connect(address).is_err() {
            ensure!(service.child.try_wait()?.is_none(), "{command:?} did not listen");
            thread::sleep(Duration::from_millis(10));
        }
        Ok(service)
    }

    /// The user and system time of all its threads, exactly.
    pub(crate) fn cpu_micros(&self) -> Result<f64> {
        let clock = clock_getcpuclockid(unistd::Pid::from_raw(self.child.id().try_into()?))?;
        Ok(Duration::from(clock.now()?).as_secs_f64() * 1e6)
    }

    pub(crate) fn peak_kb(&self) -> Result<f64> {
        memory_kb(self.child.id())
    }

    /// What it has sent to the disk, in whole pages.
    pub(crate) fn written_bytes(&self) -> Result<f64> {
        figure(self.child.id(), "io", "write_bytes:")
    }

    /// Stops it as a deploy would.
    pub(crate) fn stop(mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        Ok(self.child.wait().map(drop)?)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
