//! A user who edits, regenerates, switches, forks and deletes, and knows what the tree should be.

use std::collections::BTreeMap;

use fastrand::Rng;
use runstream::{NewRun, RunId, SessionId, SessionQuery, SessionUpdate, client::Client};
use runstream_testkit::Request;
use serde_json::{Value, json};

use super::insist;

#[derive(Clone)]
struct Turn {
    run: RunId,
    parent: Option<RunId>,
    /// The names of the messages from the start of its branch to its own.
    path: Vec<String>,
}

pub(super) struct Chat<'a> {
    client: &'a Client,
    /// Marks this user's sessions, even a fork whose answer was lost.
    context: Value,
    session: SessionId,
    turns: Vec<Turn>,
    head: Option<Turn>,
    /// A switch whose answer was lost can still arrive later, so from then on parents are named.
    has_switched: bool,
    pub(super) deleted: Vec<RunId>,
    pub(super) actions: BTreeMap<&'static str, u64>,
}

/// What the next run is to be.
pub(super) struct Expected {
    parent: Option<RunId>,
    path: Vec<String>,
}

/// Each prompt names the messages that should come before it. True if the model was sent just those.
pub(super) fn has_only_its_branch(request: &Request) -> bool {
    let messages = request.body["messages"].as_array().unwrap().iter();
    let prompts = messages.filter(|it| it["role"] == "user").map(|it| it["content"].to_string());
    let text: String = prompts.collect();
    let after = |mark| text.split(mark).skip(1).map(|rest| rest.split(' ').next().unwrap());
    let sent: Vec<_> = after("name:").collect();
    after("path:").last().is_none_or(|path| path == sent.join(","))
}

impl<'a> Chat<'a> {
    pub(super) async fn open(client: &'a Client, driver: u64) -> Self {
        let context = json!({"driver": driver});
        let create = async || client.create_session("default", Some(context.clone())).await;
        Self {
            client,
            session: insist(create).await.unwrap().id,
            context,
            turns: Vec::new(),
            head: None,
            has_switched: false,
            deleted: Vec::new(),
            actions: BTreeMap::new(),
        }
    }

    /// Takes its actions in turn, so that even a short round has each of them.
    pub(super) async fn next(
        &mut self,
        number: usize,
        plan: &str,
        random: &mut Rng,
    ) -> (NewRun, Expected) {
        let Some(chosen) = random.choice(&self.turns).cloned() else {
            return self.message(number, plan, None);
        };
        let action = ["fork", "edit", "regenerate", "switch", "send", "send"][number % 6];
        *self.actions.entry(action).or_default() += 1;
        match action {
            "fork" => self.fork(chosen, random.bool()).await,
            "edit" => {
                let (request, expected) = self.message(number, plan, self.parent_of(&chosen));
                return (request.parent(chosen.parent), expected);
            }
            "regenerate" => {
                let request = NewRun::regenerate(chosen.run).session(self.session.clone());
                return (request, Expected { parent: chosen.parent, path: chosen.path });
            }
            "switch" => {
                let update = SessionUpdate::new().head(chosen.run.clone());
                let switch =
                    async || self.client.update_session(&self.session, update.clone()).await;
                assert_eq!(insist(switch).await.unwrap().head.as_ref(), Some(&chosen.run));
                (self.head, self.has_switched) = (Some(chosen), true);
            }
            _ => {}
        }
        match self.message(number, plan, self.head.clone()) {
            (request, expected) if self.has_switched => {
                (request.parent(expected.parent.clone()), expected)
            }
            at_the_head => at_the_head,
        }
    }

    pub(super) async fn started(&mut self, run: &RunId, Expected { parent, path }: Expected) {
        assert_eq!(insist(async || self.client.run(run).await).await.unwrap().parent, parent);
        self.turns.push(Turn { run: run.clone(), parent, path });
        self.head = self.turns.last().cloned();
    }

    /// Deletes all of this user's sessions but the one in use.
    pub(super) async fn delete_others(&self) {
        let query = SessionQuery::default();
        for session in insist(async || self.client.sessions(&query).await).await.unwrap().data {
            if session.context.as_ref() == Some(&self.context) && session.id != self.session {
                let deleted = insist(async || self.client.delete_session(&session.id).await).await;
                assert!(
                    deleted.as_ref().err().is_none_or(|it| it.status() == Some(404)),
                    "{deleted:?}"
                );
            }
        }
    }

    fn parent_of(&self, turn: &Turn) -> Option<Turn> {
        self.turns.iter().find(|other| Some(&other.run) == turn.parent.as_ref()).cloned()
    }

    fn message(&self, number: usize, plan: &str, parent: Option<Turn>) -> (NewRun, Expected) {
        let (parent, path) = parent.map(|turn| (turn.run, turn.path)).unzip();
        let path = [path.unwrap_or_default(), vec![number.to_string()]].concat();
        let prompt = format!("name:{number} path:{} plan:{plan}", path.join(","));
        (NewRun::in_session(self.session.clone(), prompt), Expected { parent, path })
    }

    /// Goes on in one of the two sessions, and deletes the other while it has a run that never ends.
    async fn fork(&mut self, from: Turn, keeps_fork: bool) {
        let fork = async || self.client.fork_session(&self.session, Some(from.run.clone())).await;
        let mut other = insist(fork).await.unwrap().id;
        if keeps_fork {
            std::mem::swap(&mut self.session, &mut other);
            let branch = std::iter::successors(Some(from.clone()), |turn| self.parent_of(turn));
            let branch: Vec<_> = branch.collect();
            let left = self.turns.drain(..).map(|turn| turn.run);
            self.deleted.extend(left.filter(|run| branch.iter().all(|kept| kept.run != *run)));
            (self.turns, self.head, self.has_switched) = (branch, Some(from), false);
        }
        let endless = NewRun::in_session(other.clone(), "plan:w").parent(None);
        let endless = endless.idempotency_key(other.to_string());
        let run = insist(async || self.client.start(endless.clone()).await).await.unwrap();
        self.deleted.push(run.id().clone());
        self.delete_others().await;
    }
}
