//! The process's own streams, and what they can do.

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use terminal_size::terminal_size_of;

use crate::{RenderOptions, StreamRenderer};

/// Standard output or standard error, as [`StreamRenderer::stdio`] chose.
#[derive(Clone, Copy, Debug)]
pub struct StandardStream {
    is_stdout: bool,
}

impl StandardStream {
    fn size(self) -> Option<(u16, u16)> {
        let (columns, rows) = match self.is_stdout {
            true => terminal_size_of(io::stdout()),
            false => terminal_size_of(io::stderr()),
        }?;
        Some((columns.0, rows.0))
    }
}

impl Write for StandardStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_stdout { write_stdout(bytes) } else { io::stderr().write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.is_stdout { io::stdout().flush() } else { Ok(()) }
    }
}

/// Goes round the standard library's line buffer, which would cut a frame at its last newline.
#[cfg(unix)]
fn write_stdout(bytes: &[u8]) -> io::Result<usize> {
    use std::{fs::File, os::fd::AsFd};
    let mut stdout = io::stdout().lock();
    stdout.flush()?;
    File::from(stdout.as_fd().try_clone_to_owned()?).write(bytes)
}

#[cfg(not(unix))]
fn write_stdout(bytes: &[u8]) -> io::Result<usize> {
    io::stdout().write(bytes)
}

impl StreamRenderer<StandardStream> {
    /// Renders to the process's own streams.
    ///
    /// If standard output is a terminal, everything goes there. Otherwise it gets only the answer,
    /// as [`answer_to`](Self::answer_to) describes, and progress goes to standard error: live if
    /// that is a terminal, and as plain lines if not. `NO_COLOR` turns styles off, and `TERM=dumb`
    /// every control sequence. Whatever `options` sets wins over what is detected.
    pub fn stdio(mut options: RenderOptions) -> Self {
        let stream = StandardStream { is_stdout: io::stdout().is_terminal() };
        let capable = (stream.is_stdout || io::stderr().is_terminal())
            && env::var_os("TERM").is_none_or(|term| term != "dumb")
            && anstyle_query::windows::enable_ansi_colors().unwrap_or(true);
        options.live.get_or_insert(capable);
        options.color.get_or_insert(capable && !anstyle_query::no_color());
        if options.size.is_none() {
            options = options.size_with(move || stream.size());
        }
        let renderer = Self::new(stream, options);
        if stream.is_stdout { renderer } else { renderer.answer_to(io::stdout()) }
    }
}
