//! `runstream run`

use std::{
    io::{self, IsTerminal, Read, Write},
    path::{Path, PathBuf},
};

use runstream::{AskMode, Config, Message, NewRun, RunRequest, inline_attachment};

use crate::{
    exit::{Exit, Outcome, note},
    interrupts::Interrupts,
    remote::{self, Elsewhere, Stake},
    saved::{Saved, TurnLog},
    setup::{Earlier, Setup, mention_narrow_root, start_agent},
    view::{Pauses, View},
};

const MAX_INPUT_BYTES: u64 = 32 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to do. Without it, or with -, it is read from standard input
    prompt: Option<String>,
    /// Attach a text file, an image or a PDF, or standard input as -; can be repeated
    #[arg(short, long, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Which of the configuration's agents to run [default: default]
    #[arg(short, long, value_name = "NAME")]
    agent: Option<String>,
    /// Print one event a line, and nothing else, on standard output
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    earlier: Earlier,
    #[command(flatten)]
    server: Elsewhere,
    /// Print the run's id, and leave it going on the server
    #[arg(long, requires = "server", conflicts_with = "json")]
    detach: bool,
    /// The user that the run is for on the server, whose secrets and quota it then has
    #[arg(long, value_name = "USER", requires = "server")]
    user: Option<String>,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    view: View,
}

pub(crate) async fn execute(args: Args) -> Outcome {
    let interrupts = Interrupts::listen()?;
    if let Some(url) = &args.server.url {
        run_on_server(&args, url, &interrupts).await?;
    } else {
        let config = args.setup.config()?.at_terminal();
        let outcome = run(&args, &config, &interrupts).await;
        config.shutdown().await;
        outcome?;
    }
    args.view.check_files_were_saved()
}

async fn run(args: &Args, config: &Config, interrupts: &Interrupts) -> Outcome {
    let (name, earlier) = args.earlier.find(config, args.agent.as_deref())?;
    let mut message = Message::user(args.prompt()?);
    for path in &args.file {
        message = message.with(match is_dash(path) {
            true => config.attach_bytes(&name, "standard input", &read_standard_input()?).await?,
            false => config.attach(&name, path).await?,
        });
    }
    let agent = start_agent(config, &name).await?;
    if io::stderr().is_terminal() {
        mention_narrow_root(config, &name).await;
    }
    let request = RunRequest::new(message).ask(AskMode::Wait);
    let (request, mut log) = match earlier {
        Some(entry) => {
            let (request, log) =
                Saved::open(entry, agent.clone()).await?.into_turn(request).await?;
            (request, Some(log))
        }
        None if args.earlier.no_save => (request, None),
        None => {
            let unsaved = |why: &io::Error| note(format_args!("This run will not be saved. {why}"));
            (request, TurnLog::begin(&name).inspect_err(unsaved).ok())
        }
    };
    let request = log.iter().fold(request, |request, log| request.session(log.entry.id()));
    let watch = async |token| {
        let mut run = agent.start(request.cancel_token(token));
        let watcher = args.view.watcher(args.json, &args.setup.allow);
        watcher.follow(&mut TurnLog::record(log.as_mut(), &mut run)).await?;
        match run.finish().await {
            Ok(_) => Ok(()),
            Err(error) if error.is_cancelled() => Err(Exit::Cancelled),
            Err(error) if args.json || error.code() == "invalid_run" => {
                Err(Exit::Failed(error.to_string()))
            }
            Err(_) => Err(Exit::FailedAsShown),
        }
    };
    interrupts.guard(watch).await
}

async fn run_on_server(args: &Args, url: &str, interrupts: &Interrupts) -> Outcome {
    let (client, mut message) = (remote::connect(url)?, Message::user(args.prompt()?));
    for path in &args.file {
        message = message.with(match is_dash(path) {
            true => inline_attachment("standard input", &read_standard_input()?)
                .map_err(Exit::misused)?,
            false => remote::attach(path).map_err(Exit::Misused)?,
        });
    }
    let request = match &args.earlier.session {
        Some(id) => NewRun::in_session(id.as_str(), message),
        None => NewRun::new(remote::agent_name(&client, args.agent.as_deref()).await?, message),
    };
    let request = request.options(args.setup.run_options());
    let run = client.start(args.user.iter().fold(request, NewRun::user)).await?;
    if args.detach {
        return Ok(writeln!(io::stdout(), "{}", runstream::sanitize(run.id().as_str()))?);
    }
    let watcher = args.view.watcher(args.json, &args.setup.allow);
    let pauses = if args.json { Pauses::Shown } else { Pauses::Hidden };
    remote::follow(&client, run, Stake::Owner, watcher, pauses, interrupts).await.outcome
}

impl Args {
    fn prompt(&self) -> Outcome<String> {
        let attached = self.file.iter().filter(|path| is_dash(path)).count();
        let given = self.prompt.as_deref().filter(|prompt| *prompt != "-");
        if attached + usize::from(given.is_none()) > 1 {
            return Err(Exit::misused(
                "Standard input can be read only once. Give the prompt as an argument, and \
                 `--file -` once.",
            ));
        }
        let prompt = match given {
            Some(prompt) => {
                let has_input =
                    rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0);
                if attached == 0 && has_input && !io::stdin().is_terminal() {
                    note(
                        "Standard input is not read, as there is a prompt. Attach it with `--file -`.",
                    );
                }
                prompt.to_owned()
            }
            None if self.prompt.is_none() && io::stdin().is_terminal() => String::new(),
            None => match encoding_rs::UTF_8.decode(&read_standard_input()?) {
                (text, _, false) => text.replace("\r\n", "\n").trim_end().to_owned(),
                _ => return Err(Exit::misused("The prompt on standard input is not UTF-8 text.")),
            },
        };
        match prompt.trim() {
            "" => Err(Exit::misused(
                "There is no prompt. Give one as an argument or on standard input, such as: \
                 runstream run \"What is the capital of Norway?\"",
            )),
            _ => Ok(prompt),
        }
    }
}

fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn read_standard_input() -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    match io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 <= MAX_INPUT_BYTES => Ok(bytes),
        Ok(_) => Err(Exit::misused("Standard input is over the limit of 32 MiB.")),
        Err(why) => Err(Exit::misused(format!("Cannot read standard input: {why}."))),
    }
}
