//! `runstream chat`

mod conversation;
mod editor;
mod line;
mod past;
mod turns;

use std::{
    io::{self, IsTerminal, Write},
    sync::Arc,
};

use runstream::{Config, Message, NewRun, Part, PartKind, Usage, internal::Job, sanitize};

use self::{conversation::Conversation, editor::Editor, line::Line, past::PastTurn};
use crate::{
    exit::{Exit, Outcome, note},
    interrupts::Interrupts,
    remote::Elsewhere,
    setup::{Earlier, Setup, mention_narrow_root},
    view::View,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Which of the configuration's agents to talk to [default: default]
    #[arg(short, long, value_name = "NAME")]
    agent: Option<String>,
    /// Pick an earlier conversation from a list
    #[arg(long, conflicts_with_all = ["continue", "session", "no_save"])]
    resume: bool,
    #[command(flatten)]
    earlier: Earlier,
    #[command(flatten)]
    server: Elsewhere,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    view: View,
}

struct Chat<'a> {
    args: &'a Args,
    config: &'a Config,
    interrupts: Interrupts,
    editor: Editor,
    conversation: Conversation,
    attachments: Vec<Part>,
}

pub(crate) async fn execute(args: Args) -> Outcome {
    let interrupts = Interrupts::listen()?;
    let config = match args.server.url {
        Some(_) => Config::from_env(),
        None => args.setup.config()?.at_terminal(),
    };
    let outcome = async {
        let mut chat = Chat {
            args: &args,
            config: &config,
            interrupts,
            editor: Editor::open(!args.earlier.no_save)?,
            conversation: Conversation::open(&args, &config).await?,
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
        if io::stdin().is_terminal() {
            note(self.conversation.banner(self.config).await);
            if self.args.server.url.is_none() {
                mention_narrow_root(self.config, &self.conversation.agent).await;
            }
        }
        if self.args.resume {
            self.resume("").await?
        } else {
            self.go_on().await?
        }
        while let Some(line) = self.editor.read()? {
            let may_be_kept = match Line::read(&line) {
                Line::Message(text) => {
                    let message =
                        self.attachments.drain(..).fold(Message::user(text), Message::with);
                    self.take(NewRun::default().input(message)).await?;
                    self.conversation.has_logged(text)
                }
                Line::Command("/exit" | "/quit", "") => {
                    self.editor.remember();
                    break;
                }
                Line::Command(name, rest) => {
                    match self.obey(name, rest).await {
                        Err(Exit::Failed(why) | Exit::Misused(why)) => note(why),
                        other => other?,
                    }
                    name != "/edit" || self.conversation.has_logged(rest)
                }
            };
            if may_be_kept {
                self.editor.remember();
            }
        }
        if self.conversation.usage.total_tokens() > 0 {
            note(describe(self.conversation.usage));
        }
        Ok(())
    }

    /// A command that fails ends nothing.
    async fn obey(&mut self, name: &str, rest: &str) -> Outcome {
        match (name, rest) {
            ("/help" | "/" | "/?", "") => note(line::HELP),
            ("/usage", "") => note(describe(self.conversation.usage)),
            ("/new", "") => {
                let jobs = self.conversation.jobs().unwrap_or_default();
                self.conversation.begin_again().await;
                mention_stopped(&jobs);
                self.attachments.clear();
                note("This is a new conversation.");
            }
            ("/file", "") => note("Name the file: /file PATH"),
            ("/file", path) => {
                // A file that is dragged onto a terminal arrives in quotes.
                let path = path.trim_matches(['\'', '"']);
                let part = self.conversation.attach(self.config, path).await;
                self.attachments.push(part.map_err(Exit::Misused)?);
                note(format_args!("{path} will go with your next message."));
            }
            ("/model", "") => {
                let model = &self.conversation.model;
                note(format_args!("The model is {model}. To change it: /model [PROVIDER:]NAME"));
            }
            ("/model", model) => {
                self.conversation.switch_model(self.config, model).await?;
                note(format_args!("The model is now {}.", self.conversation.model));
            }
            ("/compact", focus) => {
                self.conversation.last_turn().await?;
                self.take(turns::compaction(focus)).await?;
            }
            ("/retry", "") => {
                let last = self.conversation.last_turn().await?;
                self.replace(last).await?;
            }
            ("/edit", text) => self.edit(text).await?,
            ("/fork", "") => {
                self.conversation.last_turn().await?;
                let jobs = self.conversation.jobs().unwrap_or_default();
                let original = self.conversation.fork().await?;
                mention_stopped(&jobs);
                note(match original {
                    Some(id) => format!("This is a copy. /resume {id} goes back to the original."),
                    None => "This is a copy. With --no-save, the original is gone.".into(),
                });
            }
            ("/jobs", "") | ("/stop", _) => self.manage_jobs(name == "/stop", rest).await?,
            ("/resume", words) => self.resume(words).await?,
            _ => note(line::complaint(name)),
        }
        Ok(())
    }

    /// With no `id`, it means all of them.
    async fn manage_jobs(&self, stops: bool, id: &str) -> Outcome {
        let mut jobs = self.conversation.jobs()?;
        jobs.retain(|job| id.is_empty() || job.id == id);
        if jobs.is_empty() {
            note(if id.is_empty() { "No job is running." } else { "No such job is running." });
        }
        for job in jobs {
            if stops {
                job.kill().await;
            }
            note(job_row(&job, if stops { "stopped" } else { "running" }));
        }
        Ok(())
    }

    /// The message keeps its files, and gains any that wait.
    async fn edit(&mut self, text: &str) -> Outcome {
        let mut last = self.conversation.last_turn().await?;
        let Some(message) = last.input.last_mut() else { return Ok(()) };
        let is_typed = |part: &Part| match &part.kind {
            PartKind::Text { text, .. } => !text.starts_with("\n<file name=\""),
            _ => false,
        };
        let text = match text {
            "" => self.editor.ask("edit> ", &sanitize(&message.typed_text()))?,
            text => Some(text.to_owned()),
        };
        let text = text.ok_or_else(|| Exit::misused("The message stays as it was."))?;
        message.parts.retain(|part| !is_typed(part));
        message.parts.insert(0, Part::text(text));
        message.parts.append(&mut self.attachments);
        self.replace(last).await
    }

    /// Takes a turn in the place of this one.
    async fn replace(&mut self, last: PastTurn) -> Outcome {
        if last.is_compacted {
            note("This goes back to before /compact, so the summary is dropped.");
        }
        self.take(NewRun::default().input(last.input).parent(last.parent)).await
    }

    async fn resume(&mut self, words: &str) -> Outcome {
        let earlier = self.conversation.others(words).await?;
        let Some(id) = past::pick(&earlier, words, &mut self.editor)? else { return Ok(()) };
        let jobs = self.conversation.jobs().unwrap_or_default();
        self.conversation.switch_to(&id).await?;
        mention_stopped(&jobs);
        self.attachments.clear();
        self.go_on().await
    }

    /// Shows where an earlier conversation stands, and sees its last turn through.
    async fn go_on(&mut self) -> Outcome {
        if let Some(title) = self.conversation.title().await? {
            note(format_args!("Continuing: {title}"));
        }
        if let Ok(last) = self.conversation.last_turn().await
            && io::stdin().is_terminal()
        {
            note(last.recap());
        }
        self.conversation.catch_up(self.args, &self.interrupts).await
    }

    async fn take(&mut self, turn: NewRun) -> Outcome {
        self.conversation.take(turn, self.args, &self.interrupts).await?;
        writeln!(io::stdout())?;
        if self.interrupts.must_quit() { Err(Exit::Cancelled) } else { Ok(()) }
    }
}

/// Names the jobs of a conversation that was left, which end with it.
fn mention_stopped(jobs: &[Arc<Job>]) {
    if !jobs.is_empty() {
        note("Leaving a conversation stops its jobs:");
    }
    for job in jobs {
        note(job_row(job, "stopped"));
    }
}

fn job_row(job: &Job, state: &str) -> String {
    past::row(&format!("{}  {state}  {}", job.id, job.command))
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
