//! Tests of the shipped binary, against a mock provider on a real socket.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod chat;
mod configuration;
mod continuing;
mod going_on;
mod live;
mod mcp;
mod models;
mod replay;
mod repository;
mod rules;
mod run;
mod sandbox;
mod screens;
mod serving;
mod starter;
mod support;
mod terminal;
mod trust;
mod work;
