//! The conversations whose tools may have left something going on this host, such as a command in
//! the background. It outlasts pauses and turns, and ends with its session, or with a run that has none.

use std::collections::HashMap;

use parking_lot::Mutex;
use runstream_agent::ConversationScope;
use runstream_protocol::{RunId, SessionId};
use runstream_store::{Claimed, Refusal, Runs, Store, StoreError};

#[derive(Default)]
pub(crate) struct Scopes(Mutex<HashMap<Key, ConversationScope>>);

/// Runs share a scope only if they also share their user and workspace.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    owner: String,
    conversation: Conversation,
    user: Option<String>,
    workspace: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Conversation {
    Session(SessionId),
    Run(RunId),
}

impl Scopes {
    pub(crate) fn of(
        &self,
        id: &RunId,
        run: &Claimed,
        workspace: Option<&str>,
    ) -> ConversationScope {
        let alone = || Conversation::Run(id.clone());
        let key = Key {
            owner: run.owner.to_string(),
            conversation: run.session.clone().map_or_else(alone, Conversation::Session),
            user: run.user.clone(),
            workspace: workspace.map(Into::into),
        };
        self.0.lock().entry(key).or_default().clone()
    }

    pub(crate) fn all(&self) -> Vec<ConversationScope> {
        self.0.lock().values().cloned().collect()
    }

    pub(crate) fn end_session(&self, owner: &str, id: &SessionId) {
        let session = Conversation::Session(id.clone());
        self.end_those(|key| key.owner == owner && key.conversation == session);
    }

    pub(crate) fn end_all(&self) {
        self.end_those(|_| true);
    }

    fn end_those(&self, is_over: impl Fn(&Key) -> bool) {
        self.0.lock().extract_if(|key, _| is_over(key)).for_each(|(_, scope)| scope.end());
    }

    /// Forgets those that nothing uses, and ends those whose conversation has ended out of our sight:
    /// on another host, by retention, or by a cancel during a pause.
    pub(crate) async fn sweep(&self, store: &dyn Store) {
        let in_use: Vec<_> = {
            let mut all = self.0.lock();
            all.retain(|_, scope| scope.is_shared() || scope.has_state());
            all.iter().filter(|(_, scope)| scope.has_state()).map(|(key, _)| key.clone()).collect()
        };
        for key in in_use {
            let is_over = match &key.conversation {
                Conversation::Session(id) => {
                    matches!(store.session(&key.owner, id, Runs::None).await, Ok(None))
                }
                Conversation::Run(id) => match store.run(&key.owner, id).await {
                    Ok(run) => run.info.status.is_finished(),
                    Err(error) => matches!(error, StoreError::Refused(Refusal::UnknownRun(_))),
                },
            };
            if is_over {
                self.end_those(|other| *other == key);
            }
        }
    }
}
