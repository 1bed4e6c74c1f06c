//! The loop, driven by the scripted model. Every log passes the log checker on its way here.
#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod asking;
mod branches;
mod budgets;
mod cancelling;
mod compaction;
mod data;
mod delegation;
mod guardrails;
mod hooks;
mod options;
mod order;
mod outside;
mod pausing;
mod permissions;
mod recovery;
mod refusals;
mod retries;
mod secrets;
mod sessions;
mod sources;
mod spec;
mod steering;
mod steps;
mod structured;
mod support;
mod tools;
mod toolsets;
mod transcripts;
mod varying;
mod wire;
