use runstream_protocol::{Event, EventKind, LOG_VERSION, Message, RunOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::RunRequest;

/// All that is needed to continue a run in another process. It serialises as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The log format's version.
    pub version: u32,
    /// The history that the run started from.
    pub history: Vec<Message>,
    /// The run's events so far. Provisional ones may be left out, except at the very end.
    pub events: Vec<Event>,
}

impl Checkpoint {
    /// A checkpoint from events that the caller saved as they came, such as before a crash.
    pub fn new(history: Vec<Message>, events: Vec<Event>) -> Self {
        Self { version: LOG_VERSION, history, events }
    }

    /// Checks that it can be continued, and that `request` sets nothing which it has already fixed.
    pub(crate) fn check(&self, request: &RunRequest) -> Result<(), String> {
        let Some(Event {
            kind: EventKind::RunStarted { version, options, context, session_id, user, .. },
            run_id,
            ..
        }) = self.events.first()
        else {
            return Err("The checkpoint's events do not begin with run_started.".into());
        };
        let version = self.version.max(*version);
        if version > LOG_VERSION {
            return Err(format!(
                "The checkpoint has version {version}, and this Runstream continues only up to \
                 version {LOG_VERSION}. Upgrade it."
            ));
        }
        let mut last_seq = 0;
        for Event { seq, run_id: of, .. } in &self.events {
            if of != run_id || *seq <= std::mem::replace(&mut last_seq, *seq) {
                return Err(format!(
                    "The checkpoint's event {seq} is out of order, or not this run's."
                ));
            }
        }

        let mut changed = changed_options(&request.options, options);
        let others = [
            ("input", !request.input.is_empty()),
            ("history", !request.history.is_empty() && request.history != self.history),
            ("context", request.context.is_some() && request.context != *context),
            ("user", request.user.is_some() && request.user != *user),
            ("run_id", request.target.run_id.as_ref().is_some_and(|id| id != run_id)),
            ("session", request.session.is_some() && request.session != *session_id),
        ];
        changed.extend(others.iter().filter(|(_, differs)| *differs).map(|it| it.0.to_owned()));
        match changed.is_empty() {
            true => Ok(()),
            false => Err(format!(
                "A continued run keeps what it began with. Leave out `{}`.",
                changed.join("`, `")
            )),
        }
    }
}

/// The names of the options that `given` sets to something other than `logged` has.
fn changed_options(given: &RunOptions, logged: &RunOptions) -> Vec<String> {
    let mut given = given.clone();
    given.approved.retain(|rule| !logged.approved.contains(rule));
    // An option that is not set is left out of the JSON.
    let (Value::Object(given), logged) = (json!(given), json!(logged)) else { return Vec::new() };
    given.into_iter().filter(|(name, value)| logged[name] != *value).map(|(name, _)| name).collect()
}
