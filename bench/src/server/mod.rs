//! The shipped `runstream serve`, with its default settings and fsynced commits.

pub(crate) mod cluster;
pub(crate) mod floods;
pub(crate) mod growth;
mod load;
pub(crate) mod paced;
pub(crate) mod reading;
pub(crate) mod relay;
pub(crate) mod resumable;
mod services;
pub(crate) mod takeover;
