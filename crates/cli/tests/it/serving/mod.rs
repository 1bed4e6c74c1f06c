//! `runstream serve` as a real process, and the commands that talk to it.

mod chaos;
mod commands;
mod many;
mod node;
mod outside;
mod surviving;
mod waiting;
