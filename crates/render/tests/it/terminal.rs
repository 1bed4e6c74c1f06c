//! A renderer that is connected to an emulated terminal, and events to give it.

use std::{
    io::{self, Write},
    mem,
    sync::{Arc, Mutex},
};

use proptest::test_runner::{Config, RngSeed};
use runstream_protocol::{Event, EventKind, Finish, Message, Timestamp, Usage};
use runstream_render::{RenderOptions, StreamRenderer};

/// Keeps each write apart.
#[derive(Clone, Default)]
pub(crate) struct Writes(Arc<Mutex<Vec<String>>>);

impl Writes {
    pub(crate) fn take(&self) -> Vec<String> {
        mem::take(&mut self.0.lock().unwrap())
    }
}

impl Write for Writes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().push(String::from_utf8(bytes.to_vec()).unwrap());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) struct Terminal {
    renderer: StreamRenderer<Writes>,
    writes: Writes,
    size: Arc<Mutex<(u16, u16)>>,
    pub(crate) emulator: avt::Terminal,
    /// All that the renderer has written.
    pub(crate) written: String,
}

impl Terminal {
    pub(crate) fn new(columns: u16, rows: u16) -> Self {
        Self::with(columns, rows, RenderOptions::new().color(true))
    }

    pub(crate) fn with(columns: u16, rows: u16, options: RenderOptions) -> Self {
        let (writes, size) = (Writes::default(), Arc::new(Mutex::new((columns, rows))));
        let read = Arc::clone(&size);
        let options = options.live(true).size_with(move || Some(*read.lock().unwrap()));
        let renderer = StreamRenderer::new(writes.clone(), options);
        let emulator = avt::Terminal::with_scrollback(columns.into(), rows.into(), None).unwrap();
        Self { renderer, writes, size, emulator, written: String::new() }
    }

    /// Every test checks here that a draw is at most one write.
    pub(crate) fn call(&mut self, action: impl Fn(&mut StreamRenderer<Writes>) -> io::Result<()>) {
        action(&mut self.renderer).unwrap();
        let writes = self.writes.take();
        assert!(writes.len() <= 1, "one draw made several writes: {writes:?}");
        for text in writes {
            self.emulator.feed(text.as_str());
            self.written.push_str(&text);
        }
    }

    /// Ticks too, so that the screen does not depend on how fast the test runs.
    pub(crate) fn feed(&mut self, event: &Event) {
        self.call(|renderer| renderer.feed(event));
        self.call(StreamRenderer::tick);
    }

    pub(crate) fn play(&mut self, events: &[Event]) -> String {
        events.iter().for_each(|event| self.feed(event));
        self.text()
    }

    pub(crate) fn resize(&mut self, columns: u16, rows: u16) {
        *self.size.lock().unwrap() = (columns, rows);
        self.emulator.resize(columns.into(), rows.into());
    }

    /// The scrollback and then the screen, with every spinner in the same position.
    pub(crate) fn rows(&self) -> Vec<String> {
        let spinner = |c| ('⠁'..='⠿').contains(&c);
        let text = |row: &avt::Row| row.text().trim_end().replace(spinner, "⠋");
        self.emulator.screen().all_rows().map(text).collect()
    }

    /// The rows above the cursor, which must never change.
    pub(crate) fn finished(&self) -> Vec<String> {
        let mut rows = self.rows();
        rows.truncate(rows.len() - self.emulator.size().1 + self.emulator.cursor().row);
        rows
    }

    pub(crate) fn text(&self) -> String {
        self.rows().join("\n").trim_end().to_owned()
    }

    /// Each visible character with its style.
    pub(crate) fn cells(&self) -> Vec<avt::Cell> {
        let cells = self.emulator.screen().all_rows().flat_map(avt::Row::cells);
        cells.filter(|cell| cell.char() != ' ').copied().collect()
    }

    /// The style of the first character of `text`, where that first shows.
    pub(crate) fn pen(&self, text: &str) -> avt::Pen {
        let find = |row: &avt::Row| {
            let row_text = row.text();
            Some(*row.cells()[row_text[..row_text.find(text)?].chars().count()].pen())
        };
        self.emulator.screen().all_rows().find_map(find).unwrap()
    }
}

pub(crate) fn at(ms: i64, kind: EventKind) -> Event {
    Event::new(1, "run".into(), Timestamp::from_unix_millis(ms), kind)
}

pub(crate) fn delta(text: &str) -> Event {
    at(0, EventKind::new_text_delta(text))
}

/// A step that streams these pieces.
pub(crate) fn step(pieces: &[&str]) -> Vec<Event> {
    let message = Message::assistant(pieces.concat());
    let end = EventKind::new_assistant_message(
        message,
        Finish::Stop,
        Usage::default(),
        false,
        Vec::new(),
        None,
    );
    let start = at(0, EventKind::new_step_started(1, "model", 0));
    [start].into_iter().chain(pieces.iter().map(|text| delta(text))).chain([at(0, end)]).collect()
}

/// A closed terminal that has shown an answer in these pieces.
pub(crate) fn answer(columns: u16, pieces: &[&str]) -> Terminal {
    let mut terminal = Terminal::new(columns, 8);
    terminal.play(&step(pieces));
    terminal.call(StreamRenderer::close);
    terminal
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(29), failure_persistence: None, ..Config::default() }
}
