//! `cargo xtask picture`: the README's first command on a pseudo-terminal, and its screen as SVG.

use std::{fmt::Write, fs, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use avt::{Color, Pen};
use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use crate::shell::{cargo, run, target};

const COLUMNS: u16 = 100;
const ROWS: u16 = 40;
const CELL_WIDTH: f32 = 8.4;
const LINE_HEIGHT: usize = 20;
const MARGIN: usize = 18;
const FOREGROUND: &str = "#d8dee4";
const PALETTE: [&str; 8] =
    ["#768390", "#f47067", "#57ab5a", "#daaa3f", "#539bf5", "#b083f0", "#39c5cf", FOREGROUND];

pub(crate) fn execute(flags: &[String]) -> Result<()> {
    let readme = fs::read_to_string("README.md")?;
    let prompt = readme.lines().find_map(|line| line.strip_prefix("cargo run -- run "));
    let prompt = prompt.context("the README has no first command")?;
    let binary = match std::env::var_os("RUNSTREAM_BIN") {
        Some(built) => built.into(),
        None => run(&mut cargo("build -p runstream-cli")).map(|()| target("debug/runstream"))?,
    };

    let mut terminal = avt::Terminal::with_scrollback(COLUMNS.into(), ROWS.into(), None)?;
    terminal
        .feed(format!("\x1b[2m$\x1b[0m runstream run {prompt} {}\r\n", flags.join(" ")).as_str());
    terminal.feed(record(&binary, prompt.trim_matches('"'), flags)?.as_str());
    Ok(fs::write("docs/run.svg", draw(&terminal)?)?)
}

fn record(binary: &Path, prompt: &str, flags: &[String]) -> Result<String> {
    let pair =
        native_pty_system().openpty(PtySize { rows: ROWS, cols: COLUMNS, ..PtySize::default() })?;
    let mut command = CommandBuilder::new(binary);
    command.args(["run", prompt]);
    command.args(flags);
    command.cwd(std::env::current_dir()?);
    command.env("TERM", "xterm-256color");
    command.env_remove("NO_COLOR");
    let mut child = pair.slave.spawn_command(command)?;
    drop(pair.slave);
    let mut output = String::new();
    pair.master.try_clone_reader()?.read_to_string(&mut output)?;
    ensure!(child.wait()?.success(), "the run failed:\n{output}");
    Ok(output)
}

fn draw(terminal: &avt::Terminal) -> Result<String> {
    let rows: Vec<_> = terminal.screen().all_rows().collect();
    let used =
        rows.iter().rposition(|row| !row.text().trim().is_empty()).map_or(0, |last| last + 1);
    let width = (f32::from(COLUMNS) * CELL_WIDTH) as usize + 2 * MARGIN;
    let height = used * LINE_HEIGHT + 2 * MARGIN;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-size=\"14\" fill=\"{FOREGROUND}\" \
         font-family=\"ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"#1c2128\"/>\n"
    );
    for (index, row) in rows[..used].iter().enumerate() {
        let y = MARGIN + index * LINE_HEIGHT + 14;
        write!(svg, "<text x=\"{MARGIN}\" y=\"{y}\" xml:space=\"preserve\">")?;
        let cells: Vec<_> = row.cells().iter().filter(|cell| cell.width() > 0).collect();
        let end = cells.iter().rposition(|cell| cell.char() != ' ').map_or(0, |last| last + 1);
        for span in cells[..end].chunk_by(|a, b| a.pen() == b.pen()) {
            let text: String = span.iter().map(|cell| cell.char()).collect();
            let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            write!(svg, "<tspan{}>{text}</tspan>", attributes(span[0].pen()))?;
        }
        svg += "</text>\n";
    }
    Ok(svg + "</svg>\n")
}

fn attributes(pen: &Pen) -> String {
    let fill = match pen.foreground() {
        Some(Color::Indexed(index)) => format!(" fill=\"{}\"", PALETTE[usize::from(index % 8)]),
        _ => String::new(),
    };
    let styles = [
        (pen.is_bold(), " font-weight=\"bold\""),
        (pen.is_italic(), " font-style=\"italic\""),
        (pen.is_faint(), " fill-opacity=\"0.6\""),
    ];
    styles.iter().filter(|(is_on, _)| *is_on).fold(fill, |all, (_, style)| all + style)
}
