//! Where a chat's conversation is kept, and moving to another.

use std::sync::{Arc, OnceLock};

use runstream::{
    Agent, Config, Message, Parent, Part, Session, SessionId, SessionInfo, Usage, client::Client,
    internal::Job,
};

use super::{Args, past::PastTurn};
use crate::{
    exit::{Exit, Outcome},
    remote,
    saved::{Entry, Saved},
    setup::start_agent,
};

pub(super) struct Conversation {
    pub(super) agent: String,
    pub(super) model: String,
    /// Of the turns taken in this process.
    pub(super) usage: Usage,
    pub(super) place: Place,
    /// The last turn's input, as it was logged.
    pub(super) input: Arc<OnceLock<Vec<Message>>>,
}

/// A file or a session on a server is made at the first turn.
pub(super) enum Place {
    Memory(Session, Option<PastTurn>),
    File(Agent, Option<Saved>),
    Server {
        client: Client,
        session: Option<SessionId>,
        /// The agent's own, which a run need not ask for.
        usual_model: String,
    },
}

impl Conversation {
    pub(super) async fn open(args: &Args, config: &Config) -> Outcome<Self> {
        if let Some(url) = &args.server.url {
            return Self::on_server(remote::connect(url)?, args).await;
        }
        let (name, earlier) = args.earlier.find(config, args.agent.as_deref())?;
        let agent = start_agent(config, &name).await?;
        let model = agent.model_name().to_owned();
        let place = match earlier {
            Some(entry) => Place::File(agent.clone(), Some(Saved::open(entry, agent).await?)),
            None if args.earlier.no_save => Place::Memory(Session::new(agent), None),
            None => Place::File(agent, None),
        };
        Ok(Self { agent: name, model, usage: Usage::default(), place, input: Arc::default() })
    }

    async fn on_server(client: Client, args: &Args) -> Outcome<Self> {
        let session = args.earlier.session.as_deref().map(SessionId::from);
        let agent = match &session {
            Some(id) => client.session(id).await?.agent,
            None => remote::agent_name(&client, args.agent.as_deref()).await?,
        };
        let offered = client.agents().await?.into_iter().find(|offered| offered.name == agent);
        let absent = || Exit::misused(format!("The server has no agent named `{agent}`."));
        let model = offered.ok_or_else(absent)?.model;
        let place = Place::Server { client, session, usual_model: model.clone() };
        Ok(Self { agent, model, usage: Usage::default(), place, input: Arc::default() })
    }

    /// Who answers, and what it has been told.
    pub(super) async fn banner(&self, config: &Config) -> String {
        let mut facts = vec![self.agent.clone(), self.model.clone()];
        if !matches!(self.place, Place::Server { .. })
            && let Ok(Some(briefing)) = config.briefing(&self.agent).await
        {
            facts.extend(match briefing.agents_md.files.len() {
                0 => None,
                1 => Some("AGENTS.md".into()),
                count => Some(format!("{count} AGENTS.md files")),
            });
            facts.extend(match briefing.skills.names().count() {
                0 => None,
                1 => Some("1 skill".into()),
                count => Some(format!("{count} skills")),
            });
        }
        format!("{} · /help for commands", facts.join(" · "))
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
            Place::Memory(session, last) => {
                (*session, *last) = (Session::new(session.agent().clone()), None);
            }
            Place::File(..) => self.close().await,
            Place::Server { session, .. } => *session = None,
        }
    }

    /// If the other cannot be opened, this one goes on.
    pub(super) async fn switch_to(&mut self, id: &str) -> Outcome {
        match &mut self.place {
            Place::Memory(..) => {}
            Place::File(agent, saved) => {
                let other = Saved::open(Entry::find(id)?, agent.clone()).await?;
                if let Some(left) = saved.replace(other) {
                    left.close().await;
                }
            }
            Place::Server { session, .. } => *session = Some(id.into()),
        }
        self.usage = Usage::default();
        Ok(())
    }

    /// Moves to a copy, and gives the id of the original if that is kept.
    pub(super) async fn fork(&mut self) -> Outcome<Option<String>> {
        let failed = |why: &dyn std::error::Error| Exit::Failed(format!("Cannot fork. {why}"));
        let (original, copy) = match &mut self.place {
            Place::Memory(session, _) => {
                *session = session.fork(Parent::Head).map_err(|why| failed(&why))?;
                return Ok(None);
            }
            Place::File(_, Some(saved)) => {
                (saved.entry.id(), saved.fork().map_err(|why| failed(&*why))?.id())
            }
            Place::Server { client, session: Some(id), .. } => {
                (id.to_string(), client.fork_session(id, None).await?.id.to_string())
            }
            Place::File(_, None) | Place::Server { session: None, .. } => return Ok(None),
        };
        self.switch_to(&copy).await.map(|()| Some(original))
    }

    /// A name without a provider keeps the current one. A server checks the name at the next turn.
    pub(super) async fn switch_model(&mut self, config: &Config, name: &str) -> Outcome {
        let model = match self.model.split_once(':') {
            Some((provider, _)) if !name.contains(':') => format!("{provider}:{name}"),
            _ => name.to_owned(),
        };
        if let Place::Server { .. } = self.place {
            self.model = model;
            return Ok(());
        }
        let agent = config.clone().switch_model(&self.agent, &model).agent(&self.agent).await?;
        self.model = agent.model_name().into();
        match &mut self.place {
            Place::Memory(session, _) => *session = session.clone().with_agent(agent),
            Place::File(current, saved) => {
                saved.iter_mut().for_each(|saved| saved.hand_to(agent.clone()));
                *current = agent;
            }
            Place::Server { .. } => {}
        }
        Ok(())
    }

    pub(super) async fn attach(&self, config: &Config, path: &str) -> Result<Part, String> {
        match self.place {
            Place::Server { .. } => remote::attach(path.as_ref()),
            _ => config.attach(&self.agent, path).await.map_err(|why| why.to_string()),
        }
    }

    /// Its commands that run in the background.
    pub(super) fn jobs(&self) -> Outcome<Vec<Arc<Job>>> {
        let scopes: Vec<_> = match &self.place {
            Place::Memory(session, _) => session.scope().into_iter().collect(),
            Place::File(_, saved) => saved.iter().flat_map(|saved| saved.host.scopes()).collect(),
            Place::Server { .. } => {
                return Err(Exit::misused("On a server, ask the agent about its jobs."));
            }
        };
        Ok(scopes.iter().flat_map(Job::running_in).collect())
    }

    /// `None` in memory, and before the first turn.
    pub(super) async fn stored_session(&self) -> Outcome<Option<SessionInfo>> {
        match &self.place {
            Place::File(_, Some(saved)) => saved.session().await,
            Place::Server { client, session: Some(id), .. } => Ok(Some(client.session(id).await?)),
            _ => Ok(None),
        }
    }

    pub(super) async fn title(&self) -> Outcome<Option<String>> {
        match &self.place {
            Place::File(_, Some(saved)) => Ok(saved.entry.title()),
            _ => Ok(self.stored_session().await?.and_then(|session| session.title)),
        }
    }
}
