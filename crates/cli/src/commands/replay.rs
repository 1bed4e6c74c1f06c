//! `runstream replay`

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::PathBuf,
    thread,
    time::Duration,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use runstream::{Event, EventKind, StandardStream, StreamRenderer};

use crate::{
    exit::{Exit, Outcome},
    view::View,
};

const LONGEST_WAIT: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The log, or - for standard input
    file: PathBuf,
    /// Play it at this many times its real speed, with waits cut to 2 s [default: all at once]
    #[arg(long, value_name = "FACTOR", value_parser = speed)]
    speed: Option<f64>,
    #[command(flatten)]
    view: View,
}

fn speed(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|speed| *speed >= 0.01).ok_or("give a number from 0.01 up, such as 2")
}

pub(crate) fn execute(args: &Args) -> Outcome {
    let name = args.file.display();
    let bytes: Box<dyn Read> = match args.file.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(
            File::open(&args.file)
                .map_err(|why| Exit::misused(format!("Cannot read {name}: {why}.")))?,
        ),
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut renderer = StreamRenderer::stdio(args.view.options().show_input(true));
    let (saver, mut last) = (args.view.saver(), None::<Event>);
    for event in serde_json::Deserializer::from_reader(BufReader::new(text)).into_iter::<Event>() {
        let event = event.map_err(|why| match why.classify() {
            serde_json::error::Category::Io => Exit::misused(format!("Cannot read {name}: {why}.")),
            serde_json::error::Category::Eof if last.is_some() => {
                Exit::Failed(format!("{name} is cut off in the middle of line {}.", why.line()))
            }
            _ => Exit::misused(format!("{name} is no log from `runstream run --json`: {why}.")),
        })?;
        if let (Some(speed), Some(last)) = (args.speed, &last) {
            let gap = Duration::from_millis(event.time.millis_since(last.time));
            wait(gap.div_f64(speed).min(LONGEST_WAIT), &mut renderer)?;
        }
        renderer.feed(&event)?;
        for note in saver.save(&event) {
            renderer.feed(&note)?;
        }
        last = Some(event);
    }
    renderer.close()?;
    match last.map(|event| event.kind) {
        None => Err(Exit::misused(format!("{name} holds no events."))),
        Some(EventKind::RunCompleted { .. } | EventKind::RunPaused { .. }) => {
            args.view.check_files_were_saved()
        }
        Some(_) => Err(Exit::Failed(format!("{name} ends before its run did."))),
    }
}

fn wait(mut time: Duration, renderer: &mut StreamRenderer<StandardStream>) -> io::Result<()> {
    while !time.is_zero() {
        renderer.tick()?;
        thread::sleep(time.min(TICK));
        time = time.saturating_sub(TICK);
    }
    Ok(())
}
