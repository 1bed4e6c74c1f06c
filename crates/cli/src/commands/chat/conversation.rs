//! Where a chat's turns run, and where they are kept.

use std::{
    io::{self, Write},
    sync::{Arc, OnceLock},
};

use runstream::{
    Agent, AskMode, Config, Message, Part, RunId, RunRequest, Session, SessionId, Usage,
    client::{Client, RemoteRequest},
};

use super::{Args, saved::Saved};
use crate::{
    exit::{Exit, Outcome, note},
    interrupts::Interrupts,
    remote::{self, Stake},
    setup::{agent_name, start_agent},
    view::Pauses,
};

pub(super) struct Conversation {
    pub(super) agent: String,
    pub(super) model: String,
    /// Of the turns taken in this process.
    pub(super) usage: Usage,
    place: Place,
    /// The last turn's input, as it was logged.
    input: Arc<OnceLock<Vec<Message>>>,
}

/// A file or a session on a server is made at the first turn.
enum Place {
    Memory(Session),
    File(Agent, Option<Saved>),
    Server(Client, Option<SessionId>),
}

impl Conversation {
    pub(super) async fn open(args: &Args, config: &Config) -> Outcome<Self> {
        if let Some(url) = &args.server.url {
            return Self::on_server(remote::connect(url)?, args).await;
        }
        let agent = start_agent(config, &agent_name(config, args.agent.as_deref())?).await?;
        let (name, model) = (agent.name().to_owned(), agent.model_name().to_owned());
        let place = match (args.no_save, args.r#continue) {
            (true, _) => Place::Memory(Session::new(agent)),
            (_, true) => Place::File(agent.clone(), Some(Saved::latest(agent).await?)),
            _ => Place::File(agent, None),
        };
        Ok(Self { agent: name, model, usage: Usage::default(), place, input: Arc::default() })
    }

    async fn on_server(client: Client, args: &Args) -> Outcome<Self> {
        let session = args.session.as_deref().map(SessionId::from);
        let agent = match &session {
            Some(id) => client.session(id).await?.agent,
            None => remote::agent_name(&client, args.agent.as_deref()).await?,
        };
        let offered = client.agents().await?.into_iter().find(|offered| offered.name == agent);
        let absent = || Exit::misused(format!("The server has no agent named `{agent}`."));
        let model = offered.ok_or_else(absent)?.model;
        Ok(Self {
            agent,
            model,
            usage: Usage::default(),
            place: Place::Server(client, session),
            input: Arc::default(),
        })
    }

    pub(super) async fn close(&mut self) {
        if let Place::File(_, saved) = &mut self.place
            && let Some(saved) = saved.take()
        {
            saved.close().await;
        }
    }

    pub(super) async fn begin_again(&mut self) {
        self.usage = Usage::default();
        match &mut self.place {
            Place::Memory(session) => *session = Session::new(session.agent().clone()),
            Place::File(..) => self.close().await,
            Place::Server(_, session) => *session = None,
        }
    }

    pub(super) async fn attach(&self, config: &Config, path: &str) -> Result<Part, String> {
        match self.place {
            Place::Server(..) => remote::attach(path.as_ref()),
            _ => config.attach(&self.agent, path).await.map_err(|why| why.to_string()),
        }
    }

    /// Follows the session's unfinished runs to their end, as a new message would wait behind them.
    pub(super) async fn catch_up(&mut self, args: &Args, interrupts: &Interrupts) -> Outcome {
        loop {
            let unfinished = match &self.place {
                Place::File(_, Some(saved)) => saved.unfinished().await?,
                Place::Server(client, Some(id)) => client.session(id).await?.active_run_id,
                _ => None,
            };
            let Some(run) = unfinished else { return Ok(()) };
            note("An earlier turn is unfinished, and comes first. Ctrl-C cancels it.");
            self.follow(run, args, interrupts).await?;
            writeln!(io::stdout())?;
            if interrupts.must_quit() {
                return Err(Exit::Cancelled);
            }
        }
    }

    /// Whether the last turn took this text as it is: no guardrail changed or blocked it.
    pub(super) fn has_logged(&self, text: &str) -> bool {
        self.input.get().into_iter().flatten().any(|message| message.text().starts_with(text))
    }

    /// A run that fails or is cancelled has said so, and the conversation goes on.
    pub(super) async fn turn(
        &mut self,
        message: Message,
        args: &Args,
        interrupts: &Interrupts,
    ) -> Outcome {
        self.catch_up(args, interrupts).await?;
        if let Place::File(agent, saved @ None) = &mut self.place {
            match Saved::create(agent.clone()).await {
                Ok(created) => *saved = Some(created),
                Err(why) => {
                    note(format_args!("This conversation will not be saved. {why}"));
                    self.place = Place::Memory(Session::new(agent.clone()));
                }
            }
        }
        let run = match &mut self.place {
            Place::Memory(session) => {
                let watcher = args.view.watcher(false, &args.setup.allow);
                self.input = watcher.input.clone();
                let watch = async |token| {
                    let request = RunRequest::new(message).ask(AskMode::Wait).cancel_token(token);
                    watcher.follow(&mut session.start(request)).await
                };
                interrupts.guard(watch).await?;
                self.usage = session.usage();
                return Ok(());
            }
            Place::File(_, None) => return Ok(()),
            Place::File(_, Some(saved)) => saved.start(message).await?,
            Place::Server(client, session) => {
                let id = match session {
                    Some(id) => id,
                    None => {
                        let id = client.create_session(&self.agent, None).await?.id;
                        note(format_args!("Come back to this conversation with --session {id}"));
                        session.insert(id)
                    }
                };
                let request = RemoteRequest::in_session(id.clone(), message);
                client.start(request.options(args.setup.run_options())).await?.id().clone()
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
            Place::Server(client, _) => {
                let (run, pauses) = (client.attach(&run), Pauses::Hidden);
                let seen =
                    remote::follow(client, run, Stake::Owner, watcher, pauses, interrupts).await;
                self.usage += seen.usage;
                if let Err(Exit::Failed(_) | Exit::Misused(_)) = seen.outcome {
                    return seen.outcome;
                }
            }
            Place::File(_, None) | Place::Memory(_) => {}
        }
        Ok(())
    }
}
