//! Reading one branch of a session.

use futures_util::{StreamExt, TryStreamExt, stream};
use runstream_protocol::{
    Message, Role, RunId, SessionId,
    api::{MessageQuery, Page, SessionMessage},
};
use runstream_store::{PathEnd, Refusal, Runs, SessionRow, StoreError, paging::page_size};

use super::Tenant;
use crate::{
    HostError,
    history::{self, CONCURRENT_READS},
    read::Redact,
};

/// A page ends early once it is this large.
const PAGE_BYTES: usize = 4 << 20;
/// How often a page is read, if its session keeps changing meanwhile.
const ATTEMPTS: usize = 3;

impl Tenant {
    /// The runs from the session's root to `head`, which is by default its own.
    pub async fn branch(
        &self,
        id: &SessionId,
        head: Option<RunId>,
    ) -> Result<Vec<RunId>, HostError> {
        let session = self.checked(self.view.open_session(id, Runs::All).await)?;
        self.checked(self.path(&session, head.as_ref(), PathEnd::Root).await)
    }

    /// A page of the messages on one branch, oldest first. An unfinished run gives its whole steps so
    /// far, and the messages that wait for it.
    pub async fn messages(
        &self,
        id: &SessionId,
        query: MessageQuery,
    ) -> Result<Page<SessionMessage>, HostError> {
        let mut session = self.checked(self.view.open_session(id, Runs::All).await)?;
        let mut page = self.checked(self.page(&session, &query).await)?;
        // The page lacks what was deleted meanwhile. And a message that moves into its log between two
        // reads is in neither, and changes the version.
        for _ in 1..ATTEMPTS {
            let now = self.checked(self.view.open_session(id, Runs::None).await)?;
            let had_commands = session.unfinished.iter().any(|run| !run.commands.is_empty());
            if now.info.head == session.info.head
                && (now.version == session.version || !had_commands)
            {
                break;
            }
            session = self.checked(self.view.open_session(id, Runs::All).await)?;
            page = self.checked(self.page(&session, &query).await)?;
        }
        match self.view.keeps_references {
            true => Ok(page),
            false => self.checked(self.view.source.blobs.load(page).await),
        }
    }

    async fn path(
        &self,
        session: &SessionRow,
        head: Option<&RunId>,
        end: PathEnd,
    ) -> Result<Vec<RunId>, StoreError> {
        if let Some(head) = head {
            self.store().run_in(self.owner(), session, head).await?;
        }
        match head.or(session.info.head.as_ref()) {
            Some(head) => self.store().path(head, end).await,
            None => Ok(Vec::new()),
        }
    }

    /// A cursor is the last run of the page before.
    async fn page(
        &self,
        session: &SessionRow,
        query: &MessageQuery,
    ) -> Result<Page<SessionMessage>, StoreError> {
        let cursor = query.cursor.as_deref().map(RunId::from);
        let end = cursor.clone().map_or(PathEnd::Root, PathEnd::Run);
        let mut path = self.path(session, query.head.as_ref(), end).await?.into_iter();
        if cursor.is_some() && path.next() != cursor {
            return Err(Refusal::BadCursor.into());
        }
        let (mut left, mut bytes, mut page) = (path.len(), 0, Page::new(Vec::new(), None));
        let runs = stream::iter(path.take(page_size(query.limit)));
        let runs = runs
            .map(|run| async move { self.messages_of(session, &run).await.map(|it| (run, it)) });
        let mut runs = runs.buffered(CONCURRENT_READS);
        while bytes < PAGE_BYTES
            && let Some((run, messages)) = runs.try_next().await?
        {
            bytes += self.view.source.blobs.expanded_size(&serde_json::to_vec(&messages)?);
            left -= 1;
            page.data.extend(messages);
            page.next_cursor = (left > 0).then(|| run.to_string());
        }
        Ok(page)
    }

    async fn messages_of(
        &self,
        session: &SessionRow,
        run: &RunId,
    ) -> Result<Vec<SessionMessage>, StoreError> {
        let store = &**self.store();
        let waiting = |steering_id, message: Message| {
            let mut entry = SessionMessage::new(run.clone(), message, false);
            (entry.waiting, entry.steering_id) = (true, steering_id);
            entry
        };
        let unfinished = session.unfinished.iter().find(|unfinished| unfinished.info.id == *run);
        let input = match unfinished.and_then(|run| run.request_bytes) {
            Some(_) => history::waiting_input(store, run).await?,
            None => None,
        };
        let mut messages = match input {
            Some(mut input) => {
                input.retain(|message| !self.view.redacts || message.role != Role::System);
                input.into_iter().map(|message| waiting(None, message)).collect()
            }
            None => {
                let mut outline = history::outline(store, run).await?;
                if self.view.redacts {
                    outline = outline.into_iter().map(Redact::redact).collect::<Result<_, _>>()?;
                }
                history::logged_messages(run, &history::parse(&outline)?)
            }
        };
        if unfinished.is_some_and(|run| run.steering().next().is_some()) {
            let steering = history::waiting_steering(store, run).await?.into_iter();
            messages.extend(steering.map(|(number, message)| waiting(Some(number), message)));
        }
        Ok(messages)
    }
}
