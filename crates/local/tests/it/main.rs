//! `starter` runs the real starter model, which the first run downloads. The other suites use a
//! model of a few kilobytes with random weights, and a hub on loopback.

#![allow(clippy::unwrap_used)]

mod folder;
mod hub;
mod mock_hub;
mod responses;
mod starter;
mod support;
mod toy;
