//! The binary under a pseudo-terminal, and the screen that an emulator makes of its output.

use std::{
    io::{Read, Write},
    process::Command,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use regex::Regex;
use rustix::{
    process::{Pid, Signal, kill_process},
    termios::LocalModes,
};

pub(crate) struct Terminal {
    master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    output: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
    columns: u16,
}

const ROWS: u16 = 24;

impl Terminal {
    pub(crate) fn open(command: &Command, columns: u16) -> Self {
        let size = PtySize { rows: ROWS, cols: columns, ..PtySize::default() };
        let pair = native_pty_system().openpty(size).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap()));
        let child = pair.slave.spawn_command(builder).unwrap();

        let output = Arc::<Mutex<Vec<u8>>>::default();
        let (mut source, sink) = (pair.master.try_clone_reader().unwrap(), output.clone());
        let reader = thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = source.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        let keys = pair.master.take_writer().unwrap();
        Self { master: pair.master, keys, child, output, reader: Some(reader), columns }
    }

    pub(crate) fn press(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Every byte so far, control sequences included.
    pub(crate) fn raw(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
    }

    /// The scrollback and the screen, with times and spinners made constant.
    pub(crate) fn screen(&self) -> String {
        let mut emulator =
            avt::Terminal::with_scrollback(self.columns.into(), ROWS.into(), None).unwrap();
        emulator.feed(self.raw().as_str());
        let rows = emulator.screen().all_rows().map(|row| row.text().trim_end().to_owned());
        let text = rows.collect::<Vec<_>>().join("\n").replace(|c| ('⠁'..='⠿').contains(&c), "⠋");
        let times = Regex::new(r"( ·)? +\d+(\.\d)?m?s\b").unwrap();
        times.replace_all(text.trim_end(), "").into_owned()
    }

    #[track_caller]
    pub(crate) fn wait_until(&mut self, shows: impl Fn(&str) -> bool) -> &mut Self {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !shows(&self.screen()) {
            assert!(Instant::now() < deadline, "the screen stays at:\n{}", self.screen());
            thread::sleep(Duration::from_millis(10));
        }
        self
    }

    #[track_caller]
    pub(crate) fn wait_for(&mut self, text: &str) -> &mut Self {
        self.wait_until(|screen| screen.contains(text))
    }

    /// Waits for a prompt at the end of the screen, and types a line.
    #[track_caller]
    pub(crate) fn answer(&mut self, prompt: &str, line: &str) -> &mut Self {
        self.wait_until(|screen| screen.ends_with(prompt));
        let before = self.screen();
        self.press(&format!("{line}\r")).wait_until(|screen| screen != before)
    }

    /// As `kill -9`.
    pub(crate) fn kill(&mut self) {
        let pid = Pid::from_raw(self.child.process_id().unwrap() as i32).unwrap();
        kill_process(pid, Signal::KILL).unwrap();
        self.child.wait().unwrap();
        self.reader.take().unwrap().join().unwrap();
    }

    /// Waits for the exit, and checks that the terminal was left fit for the shell.
    #[track_caller]
    pub(crate) fn exited(&mut self, status: u32) -> &mut Self {
        let found = self.child.wait().unwrap();
        let modes = self.master.get_termios().unwrap().local_flags.bits();
        self.reader.take().unwrap().join().unwrap();
        assert_eq!((found.exit_code(), found.signal()), (status, None), "{}", self.screen());
        assert!(
            LocalModes::from_bits_retain(modes).contains(LocalModes::ECHO | LocalModes::ICANON)
        );
        let raw = self.raw();
        assert!(raw.rfind("\x1b[?25l") <= raw.rfind("\x1b[?25h"), "the cursor was left hidden");
        self
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.reader.is_some() {
            let _ = self.child.kill();
        }
    }
}
