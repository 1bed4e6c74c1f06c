//! Reading what a run was asked for, whether or not it has begun.

use runstream_protocol::{Message, Role, RunId, RunOptions};

use super::Tenant;
use crate::HostError;

impl Tenant {
    /// What was set for this run alone.
    pub async fn options_of(&self, id: &RunId) -> Result<RunOptions, HostError> {
        self.checked(self.view.run(id).await)?;
        let (request, _) = self.checked(self.request_of(id).await)?;
        self.view.show(self.view.source.blobs.load(request.options).await)
    }

    /// The history that came with a run, and its input. A turn of a session comes with no history,
    /// and an end user is shown none.
    pub async fn input_of(&self, id: &RunId) -> Result<(Vec<Message>, Vec<Message>), HostError> {
        self.checked(self.view.run(id).await)?;
        let (mut request, mut history) = self.checked(self.request_of(id).await)?;
        if self.view.redacts {
            history.clear();
            request.input.retain(|message| message.role != Role::System);
        }
        match self.view.keeps_references {
            true => Ok((history, request.input)),
            false => self.checked(self.view.source.blobs.load((history, request.input)).await),
        }
    }
}
