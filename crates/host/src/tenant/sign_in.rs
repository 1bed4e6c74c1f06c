//! The end of a user's sign-in to an MCP server.

use runstream_protocol::{
    CallId, Decision, InputReason, InputRequest, RunId,
    api::{CallDecision, RunQuery},
};
use runstream_store::{SecretId, SecretWrite};

use super::{Tenant, checks::invalid};
use crate::{
    Host, HostError,
    vault::{ACCOUNT, State},
};

const MAX_QUERY_BYTES: usize = 16 << 10;

impl Host {
    /// Takes the query with which an OAuth server has sent a user's browser back, and has the runs
    /// that wait for this sign-in go on. It says whether the user consented.
    ///
    /// Whoever opens a link grants their own access, so add `user` to the query: the one who is
    /// logged in to your app in that browser. Add `owner` too if the host has several. The sign-in
    /// counts only if it was begun for that user.
    pub async fn finish_sign_in(&self, query: &str) -> Result<bool, HostError> {
        let value =
            |name| form_urlencoded::parse(query.as_bytes()).filter(move |(key, _)| key == name);
        let state = value("state").next().map(|(_, state)| state).unwrap_or_default();
        let opened =
            self.services().vaults.open_state(&state).filter(|_| query.len() <= MAX_QUERY_BYTES);
        let State { id, needs_user } =
            opened.ok_or_else(|| invalid("This is not the end of a sign-in that began here."))?;
        let needs_owner = needs_user && !self.services().workspaces.is_sole_owner(&id.owner);
        for (name, expected, is_needed) in
            [("user", &id.user, needs_user), ("owner", &id.owner, needs_owner)]
        {
            if value(name).any(|(_, given)| given != *expected) {
                return Err(invalid(format!("This sign-in was begun for another {name}.")));
            }
            if is_needed && value(name).next().is_none() {
                let why =
                    format!("The page at `oauth.redirect_url` must add `{name}` to the query.");
                return Err(invalid(why));
            }
        }
        let tenant = self.tenant(id.owner.as_str());
        let waiting = tenant.waiting_for(&id, &state).await?;
        if waiting.is_empty() {
            return Err(invalid("Nothing waits for this sign-in any more."));
        }
        let has_consented = value("error").next().is_none();
        let mut decision = Decision::deny("The user did not complete the sign-in.");
        if has_consented {
            let sealed = self.services().keyring.seal(&id, query)?;
            tenant.wrote(tenant.store().write_secret(id, SecretWrite::Set(sealed)).await)?;
            decision = Decision::approve();
        }
        for (run, call) in waiting {
            match tenant.decide(&run, vec![CallDecision::new(call, decision.clone())]).await {
                Ok(_) | Err(HostError::NotPending(_) | HostError::RunClosed) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(has_consented)
    }
}

impl Tenant {
    /// The user's calls whose link has this state.
    async fn waiting_for(
        &self,
        id: &SecretId,
        state: &str,
    ) -> Result<Vec<(RunId, CallId)>, HostError> {
        let has_link = |request: &InputRequest| {
            request.reason == InputReason::Authorization
                && request.prompt.url.as_ref().is_some_and(|url| url.contains(state))
        };
        let (mut query, mut waiting) = (RunQuery::default(), Vec::new());
        (query.pending, query.user) =
            (Some(true), Some(id.user.clone()).filter(|it| it != ACCOUNT));
        loop {
            let page = self.runs(query.clone()).await?;
            for run in page.data {
                let calls = run.pending.into_iter().filter(has_link);
                waiting.extend(calls.map(|request| (run.id.clone(), request.call_id)));
            }
            query.cursor = page.next_cursor;
            if query.cursor.is_none() {
                return Ok(waiting);
            }
        }
    }
}
