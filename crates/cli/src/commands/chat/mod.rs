//! `runstream chat`

mod conversation;
mod editor;
mod saved;

use std::io::{self, IsTerminal, Write};

use runstream::{Config, Message, Part, Usage};

use self::{conversation::Conversation, editor::Editor};
use crate::{
    exit::{Exit, Outcome, note},
    interrupts::Interrupts,
    remote::Elsewhere,
    setup::Setup,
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
    /// Go on with the latest conversation that was saved in this folder
    #[arg(long, conflicts_with_all = ["server", "no_save"])]
    r#continue: bool,
    /// Keep neither the conversation nor the lines typed
    #[arg(long, conflicts_with = "server")]
    no_save: bool,
    #[command(flatten)]
    server: Elsewhere,
    /// Go on with this session of the server
    #[arg(long, value_name = "ID", requires = "server", conflicts_with = "agent")]
    session: Option<String>,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    view: View,
}

struct Chat<'a> {
    args: &'a Args,
    config: &'a Config,
    interrupts: Interrupts,
    conversation: Conversation,
    attachments: Vec<Part>,
}

pub(crate) async fn execute(args: Args) -> Outcome {
    let interrupts = Interrupts::listen()?;
    let config =
        if args.server.url.is_some() { Config::from_env() } else { args.setup.config()? };
    let outcome = async {
        let conversation = Conversation::open(&args, &config).await?;
        if io::stdin().is_terminal() {
            note(format_args!(
                "{} · {} · /help for commands",
                conversation.agent, conversation.model
            ));
        }
        let mut chat = Chat {
            args: &args,
            config: &config,
            interrupts,
            conversation,
            attachments: Vec::new(),
        };
        let outcome = chat.converse().await;
        chat.conversation.close().await;
        outcome
    };
    let outcome = outcome.await;
    config.shutdown().await;
    outcome
}

impl Chat<'_> {
    async fn converse(&mut self) -> Outcome {
        let mut editor = Editor::open(!self.args.no_save)?;
        self.conversation.catch_up(self.args, &self.interrupts).await?;
        while let Some(line) = editor.read()? {
            let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
            match (word, rest.trim()) {
                ("/exit" | "/quit", "") => {
                    editor.remember();
                    break;
                }
                ("/help", "") => note(HELP),
                ("/usage", "") => note(describe(self.conversation.usage)),
                ("/new", "") => {
                    self.conversation.begin_again().await;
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
                _ => {
                    self.turn(&line).await?;
                    if !self.conversation.has_logged(&line) {
                        continue;
                    }
                }
            }
            editor.remember();
        }
        if self.conversation.usage.total_tokens() > 0 {
            note(describe(self.conversation.usage));
        }
        Ok(())
    }

    async fn attach(&mut self, path: &str) {
        // A file that is dragged onto a terminal arrives in quotes.
        let path = path.trim_matches(['\'', '"']);
        match self.conversation.attach(self.config, path).await {
            Ok(part) => {
                self.attachments.push(part);
                note(format_args!("{path} will go with your next message."));
            }
            Err(why) => note(why),
        }
    }

    async fn turn(&mut self, text: &str) -> Outcome {
        let message = self.attachments.drain(..).fold(Message::user(text), Message::with);
        self.conversation.turn(message, self.args, &self.interrupts).await?;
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
