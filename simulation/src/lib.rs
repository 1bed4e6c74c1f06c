//! The simulated store, and the journal in which a history is told. The program that uses them is
//! `simulate`, which `docs/simulation.md` describes.

pub mod journal;
pub mod store;
