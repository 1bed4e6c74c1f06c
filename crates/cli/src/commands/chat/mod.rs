//! `runstream chat`

mod editor;

use std::io::{self, IsTerminal, Write};

use runstream::{AskMode, Config, Message, Part, RunRequest, Session, Usage};

use self::editor::Editor;
use crate::{
    exit::{Exit, Outcome, note},
    interrupts::Interrupts,
    setup::{Setup, agent_name, start_agent},
    view::View,
};

const HELP: &str = "\
/file PATH  attach a file to the next message
/usage      show the conversation's tokens and cost
/new        begin a new conversation
/exit       leave, as does Ctrl-D
Ctrl-C stops a turn and keeps the conversation. Alt-Enter begins a new line.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Which of the configuration's agents to talk to [default: default]
    #[arg(short, long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    view: View,
}

struct Chat<'a> {
    args: &'a Args,
    config: &'a Config,
    interrupts: Interrupts,
    session: Session,
    attachments: Vec<Part>,
}

pub(crate) async fn execute(args: Args) -> Outcome {
    let interrupts = Interrupts::listen()?;
    let config = args.setup.config()?;
    let outcome = async {
        let agent = start_agent(&config, &agent_name(&config, args.agent.as_deref())?).await?;
        if io::stdin().is_terminal() {
            note(format_args!("{} · {} · /help for commands", agent.name(), agent.model_name()));
        }
        let session = Session::new(agent);
        Chat { args: &args, config: &config, interrupts, session, attachments: Vec::new() }
            .converse()
            .await
    };
    let outcome = outcome.await;
    config.shutdown().await;
    outcome
}

impl Chat<'_> {
    async fn converse(mut self) -> Outcome {
        let mut editor = Editor::open(true)?;
        while let Some(line) = editor.read()? {
            let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
            match (word, rest.trim()) {
                ("/exit" | "/quit", "") => break,
                ("/help", "") => note(HELP),
                ("/usage", "") => note(describe(self.session.usage())),
                ("/new", "") => {
                    self.session = Session::new(self.session.agent().clone());
                    self.attachments.clear();
                    note("This is a new conversation.");
                }
                ("/file", "") => note("Name the file: /file PATH"),
                ("/file", path) => self.attach(path).await,
                // A message can begin with a path, which has more than letters in it.
                (_, "")
                    if word
                        .strip_prefix('/')
                        .is_some_and(|it| it.chars().all(char::is_alphabetic)) =>
                {
                    note(format_args!("There is no command {word}.\n{HELP}"));
                }
                _ => self.turn(&line).await?,
            }
        }
        if self.session.usage().total_tokens() > 0 {
            note(describe(self.session.usage()));
        }
        Ok(())
    }

    async fn attach(&mut self, path: &str) {
        // A file that is dragged onto a terminal arrives in quotes.
        let path = path.trim_matches(['\'', '"']);
        match self.config.attach(self.session.agent().name(), path).await {
            Ok(part) => {
                self.attachments.push(part);
                note(format_args!("{path} will go with your next message."));
            }
            Err(why) => note(why),
        }
    }

    async fn turn(&mut self, text: &str) -> Outcome {
        let message = self.attachments.drain(..).fold(Message::user(text), Message::with);
        let watch = async |token| {
            let request = RunRequest::new(message).ask(AskMode::Wait).cancel_token(token);
            let mut run = self.session.start(request);
            self.args.view.watcher(false, &self.args.setup.allow).follow(&mut run).await
        };
        self.interrupts.guard(watch).await?;
        writeln!(io::stdout())?;
        if self.interrupts.must_quit() { Err(Exit::Cancelled) } else { Ok(()) }
    }
}

fn describe(usage: Usage) -> String {
    let about = if usage.estimated { "about " } else { "" };
    let cost = match usage.cost_usd {
        Some(dollars) => format!(", ${dollars:.4}"),
        None if usage.total_tokens() == 0 => String::new(),
        None => ", price unknown".into(),
    };
    let (input, output) = (usage.input_tokens, usage.output_tokens);
    format!("In all: {about}{input} tokens in, {output} out{cost}.")
}
