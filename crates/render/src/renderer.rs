use std::{
    fmt,
    io::{self, Write},
    time::{Duration, Instant},
};

use runstream_protocol::{Event, EventKind, Status};

use crate::{
    RenderOptions,
    screen::Screen,
    text::{Line, Page},
    view::View,
};

/// The pace of redraws once a burst has used up its allowance.
const FRAME: Duration = Duration::from_millis(16);
/// How many redraws may come at once. Most bursts are shorter, so none of their text is put off.
const BURST_FRAMES: u32 = 32;
/// Finished rows that may wait for the next redraw.
const WAITING_ROWS: usize = 256;

/// Shows runs as they happen: Markdown, reasoning, tool calls, sub-agents and a summary.
///
/// Give it each event with [`feed`](Self::feed). Finished rows are written once and never touched
/// again; only an unfinished tail, shorter than the screen, is redrawn. Control sequences in the
/// events never reach the writer. One renderer can show several runs, one after another.
pub struct StreamRenderer<W: Write> {
    screen: Screen<W>,
    answer: Option<Box<dyn Write + Send>>,
    options: RenderOptions,
    view: View,
    page: Page,
    height: usize,
    /// When the last event came. The run's own clock is taken to have gone on since.
    fed_at: Instant,
    /// When the redraws so far will have been paid for, at one each `FRAME`.
    paid_at: Instant,
    /// The caller has the terminal until the next event.
    cleared: bool,
}

impl<W: Write> StreamRenderer<W> {
    /// Renders to `writer`, which is flushed after each draw.
    pub fn new(writer: W, options: RenderOptions) -> Self {
        let (columns, height) = options.read_size();
        let now = Instant::now();
        Self {
            screen: Screen::new(writer, &options),
            answer: None,
            view: View::new(options.clone()),
            page: Page::new(columns, options.has_color()),
            height,
            options,
            fed_at: now,
            paid_at: now,
            cleared: false,
        }
    }

    /// Sends each completed run's answer to `writer`, byte for byte, and leaves it out of the
    /// progress. A run that fails or is cancelled sends nothing there.
    #[must_use]
    pub fn answer_to(mut self, writer: impl Write + Send + 'static) -> Self {
        self.answer = Some(Box::new(writer));
        self.view.withhold_answers();
        self
    }

    /// The options in force, with whatever was detected.
    pub fn options(&self) -> &RenderOptions {
        &self.options
    }

    /// Shows one event. In a burst of deltas, drawing may be put off to the next event or tick.
    pub fn feed(&mut self, event: &Event) -> io::Result<()> {
        if matches!(event.kind, EventKind::Unknown(_)) {
            return Ok(());
        }
        self.fed_at = Instant::now();
        self.cleared = false;
        let due = !event.kind.is_provisional()
            || (self.options.is_live() && self.paid_at <= self.fed_at + FRAME * BURST_FRAMES);
        if due {
            self.measure();
        }
        self.view.apply(event, &mut self.page);
        let may_wait = if self.options.is_live() { WAITING_ROWS } else { 0 };
        let drawn = if due || self.page.len() > may_wait { self.draw() } else { Ok(()) };
        // The answer is delivered even if nobody is left to read the progress.
        if let EventKind::RunCompleted { status: Status::Completed, output, .. } = &event.kind
            && let Some(answer) = &mut self.answer
        {
            answer.write_all(output.as_bytes())?;
            answer.flush()?;
        }
        drawn
    }

    /// Moves spinners and timers, follows a resize, and draws what a burst put off. Call it about
    /// ten times a second.
    pub fn tick(&mut self) -> io::Result<()> {
        if self.cleared {
            return Ok(());
        }
        self.draw()
    }

    /// Takes the unfinished tail off the screen and leaves the cursor at the start of an empty row,
    /// so that the caller can print or prompt. The next event brings the tail back; ticks do not.
    pub fn clear_live(&mut self) -> io::Result<()> {
        self.cleared = true;
        self.measure();
        self.show(&[])
    }

    /// Writes out whatever is unfinished, and restores the cursor. Dropping the renderer does the
    /// same, but cannot report an error. More events can still be fed afterwards.
    pub fn close(&mut self) -> io::Result<()> {
        self.measure();
        self.view.close(&mut self.page);
        self.clear_live()
    }

    fn measure(&mut self) {
        (self.page.width, self.height) = self.options.read_size();
    }

    fn draw(&mut self) -> io::Result<()> {
        self.measure();
        let mut tail = Vec::new();
        if self.options.is_live() {
            let now = Instant::now();
            self.paid_at = self.paid_at.clamp(now, now + FRAME * BURST_FRAMES) + FRAME;
            tail = self.view.tail(&self.page, self.height - 1, now - self.fed_at);
        }
        self.show(&tail)
    }

    fn show(&mut self, tail: &[Line]) -> io::Result<()> {
        self.screen.draw(&self.page.take(), tail, (self.page.width, self.height))
    }
}

impl<W: Write> Drop for StreamRenderer<W> {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

impl<W: Write> fmt::Debug for StreamRenderer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamRenderer").field("options", &self.options).finish_non_exhaustive()
    }
}
