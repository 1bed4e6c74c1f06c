//! `runstream serve` as a real process, and the commands that talk to it.

mod accounts;
mod chaos;
mod commands;
mod many;
mod node;
mod outside;
mod owners;
mod responses;
mod secrets;
mod surviving;
mod upstream;
mod users;
mod waiting;
mod workspaces;
