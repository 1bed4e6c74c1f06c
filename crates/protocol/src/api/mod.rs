//! What a host says about its runs and sessions, in process and over HTTP.

mod lists;
mod runs;
mod sessions;
mod steps;
mod usage;
mod users;

pub use lists::{MessageQuery, Page, RunQuery, SessionQuery};
pub use runs::{AgentInfo, CallDecision, RunInfo, RunStatus, WaitingFor};
pub use sessions::{
    OnBusy, Parent, SessionEvent, SessionInfo, SessionMessage, SessionUpdate, WaitingMessage,
};
pub use steps::{StepQuery, StepRequest};
pub use usage::{UsageQuery, UsageSort, UsageTotal};
pub use users::{FileInfo, SecretInfo};
