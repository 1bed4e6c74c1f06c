//! Taking a turn, wherever the conversation is kept.

use std::io::{self, Write};

use runstream::{AskMode, NewRun, RunId, RunRequest, Session};

use super::{
    Args,
    conversation::{Conversation, Place},
    past::PastTurn,
};
use crate::{
    exit::{Exit, Outcome, note},
    interrupts::Interrupts,
    remote::{self, Stake},
    saved::Saved,
    view::Pauses,
};

/// A turn that only summarises. `focus` says what the summary must keep, and may be empty.
pub(super) fn compaction(focus: &str) -> NewRun {
    let mut turn = NewRun::default();
    turn.options.compact = true;
    if focus.is_empty() { turn } else { turn.instructions(focus) }
}

impl Conversation {
    /// Follows the session's unfinished runs to their end, as a new message would wait behind them.
    pub(super) async fn catch_up(&mut self, args: &Args, interrupts: &Interrupts) -> Outcome {
        while let Some(run) = self.stored_session().await?.and_then(|it| it.active_run_id) {
            note("An earlier turn is unfinished, and comes first. Ctrl-C cancels it.");
            self.follow(run, args, interrupts).await?;
            writeln!(io::stdout())?;
            if interrupts.must_quit() {
                return Err(Exit::Cancelled);
            }
        }
        Ok(())
    }

    /// Whether the last turn took this text as it is: no guardrail changed or blocked it.
    pub(super) fn has_logged(&self, text: &str) -> bool {
        self.input.get().into_iter().flatten().any(|message| message.text().starts_with(text))
    }

    /// A run that fails or is cancelled has said so, and the conversation goes on.
    pub(super) async fn take(
        &mut self,
        mut turn: NewRun,
        args: &Args,
        interrupts: &Interrupts,
    ) -> Outcome {
        self.catch_up(args, interrupts).await?;
        if let Place::File(agent, saved @ None) = &mut self.place {
            match Saved::create(agent.clone()).await {
                Ok(created) => *saved = Some(created),
                Err(why) => {
                    note(format_args!("This conversation will not be saved. {why}"));
                    self.place = Place::Memory(Session::new(agent.clone()), None);
                }
            }
        }
        let run = match &mut self.place {
            Place::Memory(session, last) => {
                let NewRun { parent, input, options, .. } = turn;
                let (watcher, is_message) =
                    (args.view.watcher(false, &args.setup.allow), !options.compact);
                self.input = watcher.input.clone();
                let before = parent.resolve(session.head().as_ref()).into();
                let request =
                    RunRequest::new(input).parent(parent).options(options).ask(AskMode::Wait);
                let watch = async |token| {
                    let mut run = session.start(request.cancel_token(token));
                    watcher.follow(&mut run).await?;
                    Outcome::Ok(run.finish().await.is_ok())
                };
                let has_completed = interrupts.guard(watch).await?;
                if is_message {
                    let input = self.input.get().cloned().unwrap_or_default();
                    *last =
                        Some(PastTurn { parent: before, input, output: None, is_compacted: false });
                } else if let Some(last) = last {
                    last.is_compacted |= has_completed;
                }
                self.usage = session.usage();
                return Ok(());
            }
            Place::File(_, None) => return Ok(()),
            Place::File(_, Some(saved)) => saved.send(turn).await?,
            Place::Server { client, session, usual_model } => {
                let id = match session {
                    Some(id) => id,
                    None => {
                        let id = client.create_session(&self.agent, None).await?.id;
                        note(format_args!("Come back to this conversation with --session {id}"));
                        session.insert(id)
                    }
                };
                let (options, by_flags) = (&mut turn.options, args.setup.run_options());
                (options.max_steps, options.approved) = (by_flags.max_steps, by_flags.approved);
                options.model = Some(self.model.clone()).filter(|model| model != usual_model);
                match client.start(turn.session(id.clone())).await {
                    Err(why) if why.status() == Some(400) && self.model != *usual_model => {
                        note(format_args!("{why} The model is {usual_model} again."));
                        self.model.clone_from(usual_model);
                        return Ok(());
                    }
                    started => started?.id().clone(),
                }
            }
        };
        self.follow(run, args, interrupts).await
    }

    async fn follow(&mut self, run: RunId, args: &Args, interrupts: &Interrupts) -> Outcome {
        let watcher = args.view.watcher(false, &args.setup.allow);
        self.input = watcher.input.clone();
        match &self.place {
            Place::File(_, Some(saved)) => {
                let watch = async |token| saved.follow(run, watcher, token).await;
                self.usage += interrupts.guard(watch).await?;
            }
            Place::Server { client, .. } => {
                let (run, pauses) = (client.attach(&run), Pauses::Hidden);
                let seen =
                    remote::follow(client, run, Stake::Owner, watcher, pauses, interrupts).await;
                self.usage += seen.usage;
                if let Err(Exit::Failed(_) | Exit::Misused(_)) = seen.outcome {
                    return seen.outcome;
                }
            }
            Place::File(_, None) | Place::Memory(..) => {}
        }
        Ok(())
    }
}
