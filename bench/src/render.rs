//! How the renderer's cost grows with the answer.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use runstream::{
    Event, EventKind, Finish, Message, RenderOptions, StreamRenderer, Timestamp, Usage,
};

use crate::{
    Bench,
    process::{Cost, this},
    report::Series,
    workload::WORDS,
};

/// Deltas for each forced redraw, so that redraws grow with the text and not with the machine's speed.
const DELTAS_A_TICK: usize = 10;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Text {
    /// Headings, paragraphs, lists and tables.
    Answer,
    /// One fenced block of Rust.
    Code,
}

pub(crate) fn measure(bench: &mut Bench) -> Result<()> {
    for (text, name) in [("answer", "answer"), ("code", "code block")] {
        let cpu =
            |bytes: u64| Cost::of(&mut this(&["draw", text, &(bytes / bench.shrink).to_string()])?);
        let (mut large, mut small) = (Series::default(), Series::default());
        for _ in 0..bench.rounds * 3 {
            large.0.push(cpu(1_000_000)?.cpu_micros / 1000.0);
            small.0.push(cpu(100_000)?.cpu_micros / 1000.0);
        }
        bench.report.show(&format!("Renderer: a 1 MB {name}, ms"), &large);
        bench.report.judge(&format!("Renderer: a 1 MB {name} ÷ 100 KB"), &large.over(&small), 11.0);
    }
    Ok(())
}

/// The subject's side: a live view in colour, fed five bytes at a time.
pub(crate) fn draw(kind: Text, bytes: u64) -> Result<()> {
    let (warm_up, text) = (compose(kind, 1000), compose(kind, bytes as usize));
    render(&warm_up)?;
    let before = Cost::so_far()?;
    render(&text)?;
    before.print_since(text.len() as u64)
}

fn compose(kind: Text, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(2);
    let mut words =
        |count| (0..count).map(|_| &*WORDS[random.usize(..WORDS.len())]).collect::<String>();
    let mut text = String::from(if matches!(kind, Text::Code) { "```rust\n" } else { "" });
    while text.len() < bytes {
        let [a, b, c] = [2, 30, 6].map(&mut words);
        text += &match kind {
            Text::Answer => format!(
                "##{a}\n\nThe{b} **bold**{b} `code`.\n\n-{c}\n-{c}\n\n|{a}|{a}|\n|-|-|\n|{c}|{a}|\n\n"
            ),
            Text::Code => {
                format!("fn main() {{\n    let text = \"{c}\"; //{a}\n    run(text, 42);\n}}\n")
            }
        };
    }
    text
}

fn render(text: &str) -> Result<()> {
    let event = |kind| Event::new(1, "run".into(), Timestamp::from_unix_millis(0), kind);
    let mut written = Counter(0);
    let options = RenderOptions::new().live(true).color(true).size(100, 40);
    let mut renderer = StreamRenderer::new(&mut written, options);
    for (index, piece) in text.as_bytes().chunks(5).enumerate() {
        renderer.feed(&event(EventKind::new_text_delta(str::from_utf8(piece)?)))?;
        if index % DELTAS_A_TICK == 0 {
            renderer.tick()?;
        }
    }
    let (message, usage) = (Message::assistant(text), Usage::default());
    renderer.feed(&event(EventKind::new_assistant_message(
        message,
        Finish::Stop,
        usage,
        false,
        Vec::new(),
        None,
    )))?;
    renderer.close()?;
    drop(renderer);
    ensure!(written.0 > text.len() / 2, "only {} bytes were drawn", written.0);
    Ok(())
}

struct Counter(usize);

impl std::io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
